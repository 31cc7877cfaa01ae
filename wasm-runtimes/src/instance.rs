//! One interpreter, which can be taken back to where its last finished cell left it.
//!
//! That costs a cell almost nothing: cells are kept with their [`Journal`]s, and going back repeats
//! them in a new instance. Once repeating would be slow, memory is copied instead.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use wasmtime::{InstancePre, Result, Store, TypedFunc, ensure, format_err};

use crate::host::{Heard, Host, Journal, MAX_JOURNAL, Saved};

/// How long cells may take to repeat, for each MiB of memory that a copy would have. Copying takes
/// about a tenth of that.
const REPEAT_PER_MIB: Duration = Duration::from_millis(4);
const PAGE: usize = 64 << 10;

pub struct Instance<'a> {
    python: &'a InstancePre<Host>,
    pub store: Store<Host>,
    entry: Option<TypedFunc<u32, u32>>,
    past: Past,
}

/// The way from a new instance to this one.
#[derive(Default)]
struct Past {
    copy: Option<(Vec<u8>, Saved)>,
    cells: Vec<(Vec<u8>, Vec<Heard>)>,
    bytes: usize,
    /// The instance's processor time when the copy was made.
    since: Duration,
}

impl<'a> Instance<'a> {
    /// Takes no slot of the pool until its first call.
    pub fn new(python: &'a InstancePre<Host>, host: Host) -> Self {
        let store = host.into_store(python.module().engine());
        Self { python, store, entry: None, past: Past::default() }
    }

    /// Serves a request, and gives its status.
    pub async fn call(&mut self, request: Vec<u8>) -> Result<u8> {
        let cpu = self.store.data().cpu.clone();
        let mut call = pin!(async {
            let entry = self.entry().await?;
            let size = u32::try_from(request.len())?;
            self.store.data_mut().request = request;
            Ok(entry.call_async(&mut self.store, size).await?.to_le_bytes()[0])
        });
        poll_fn(|context| cpu.measure(|| call.as_mut().poll(context))).await
    }

    /// Like [`call`](Self::call), and remembers a cell that returns.
    pub async fn call_cell(&mut self, request: Vec<u8>) -> Result<u8> {
        *self.store.data_mut().journal() = Journal::Writing(Vec::new(), request.len());
        let status = self.call(request.clone()).await?;
        let host = self.store.data_mut();
        let (journal, spent) = (std::mem::take(host.journal()), host.cpu.used());
        let memory = self.memory()?.data(&self.store);
        let patience = REPEAT_PER_MIB * u32::try_from(memory.len() >> 20)?;
        match journal {
            Journal::Writing(heard, bytes)
                if self.past.bytes + bytes <= MAX_JOURNAL && spent - self.past.since < patience =>
            {
                self.past.cells.push((request, heard));
                self.past.bytes += bytes;
            }
            _ => {
                // The old copy goes first, so that there are never two.
                self.past = Past { since: spent, ..Past::default() };
                self.past.copy = Some((memory.into(), self.store.data().save()));
            }
        }
        Ok(status)
    }

    /// Drops what the last cell, which did not return, has done.
    pub async fn rewind(self) -> Result<Self> {
        let Self { python, store, mut past, .. } = self;
        let mut host = store.into_data();
        host.restore(past.copy.as_ref().map(|(_, saved)| saved));
        let mut new = Self::new(python, host);
        if let Some((bytes, _)) = &past.copy {
            new.entry().await?;
            let memory = new.memory()?;
            let missing = bytes.len() - memory.data_size(&new.store);
            memory.grow_async(&mut new.store, (missing / PAGE) as u64).await?;
            memory.data_mut(&mut new.store).copy_from_slice(bytes);
        }
        for (request, heard) in &past.cells {
            *new.store.data_mut().journal() = Journal::Reading(heard.iter().cloned().collect());
            new.call(request.clone()).await?;
            let left = std::mem::take(new.store.data_mut().journal()).recall();
            ensure!(left.is_none(), "an earlier cell took another course when it was repeated");
        }
        new.store.data_mut().readings.take();
        past.since = new.store.data().cpu.used();
        Ok(Self { past, ..new })
    }

    async fn entry(&mut self) -> Result<TypedFunc<u32, u32>> {
        let store = &mut self.store;
        store.set_epoch_deadline(1);
        if let Some(entry) = &self.entry {
            return Ok(entry.clone());
        }
        let instance = self.python.instantiate_async(&mut *store).await?;
        let words = instance.get_global(&mut *store, "rung_interrupt_words");
        let words = words.and_then(|address| address.get(&mut *store).i32());
        let memory = instance.get_memory(&mut *store, "memory");
        let host = store.data_mut();
        (host.interrupt_words, host.linear_memory) = (words.unwrap_or(0).cast_unsigned(), memory);
        Ok(self.entry.insert(instance.get_typed_func(store, "rung_run")?).clone())
    }

    fn memory(&self) -> Result<wasmtime::Memory> {
        self.store.data().linear_memory.ok_or_else(|| format_err!("the module has no memory"))
    }
}
