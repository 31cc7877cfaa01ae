//! One interpreter, which can be taken back to where its last finished cell left it.
//!
//! That costs a cell almost nothing: cells are kept with their [`Journal`]s, and going back repeats
//! them in a new instance. Once repeating would be slow, memory is copied instead.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use wasmtime::{Result, Store, TypedFunc, ensure, format_err};

use crate::host::{Heard, Host, Journal, MAX_JOURNAL};
use crate::linked::Linked;
use crate::state::{State, TURN};
use crate::worker::Shared;

/// How long cells may take to repeat, for each MiB of memory that a copy would have. Copying takes
/// about a tenth of that.
const REPEAT_PER_MIB: Duration = Duration::from_millis(4);

pub struct Instance<'a> {
    shared: &'a Shared,
    pub store: Store<Host>,
    entry: Option<TypedFunc<u32, u32>>,
    past: Past,
}

/// The way from a new instance to this one.
#[derive(Default)]
struct Past {
    copy: Option<State>,
    cells: Vec<(Vec<u8>, Vec<Heard>)>,
    bytes: usize,
    /// The instance's processor time when the copy was made.
    since: Duration,
    /// Whether a cell has returned that is neither in the copy nor among the cells.
    needs_copy: bool,
}

impl<'a> Instance<'a> {
    /// Takes no slot of the pool until its first call.
    pub fn new(shared: &'a Shared, host: Host) -> Self {
        let store = host.into_store(shared.interpreter.code.engine());
        Self { shared, store, entry: None, past: Past::default() }
    }

    /// Takes over a store that was made ahead of need.
    pub fn from_spare(shared: &'a Shared, Spare { mut store, entry }: Spare, host: Host) -> Self {
        let nobody = std::mem::replace(store.data_mut(), host);
        let host = store.data_mut();
        (host.linear_memory, host.interrupt_words) = (nobody.linear_memory, nobody.interrupt_words);
        Self { shared, store, entry: Some(entry), past: Past::default() }
    }

    /// Serves a request, and gives its status.
    pub async fn call(&mut self, request: Vec<u8>) -> Result<u8> {
        let cpu = self.store.data().cpu.clone();
        let mut call = pin!(async {
            let entry = self.entry().await?;
            let size = u32::try_from(request.len())?;
            self.store.data_mut().begin(request);
            Ok(entry.call_async(&mut self.store, size).await?.to_le_bytes()[0])
        });
        poll_fn(|context| cpu.measure(|| call.as_mut().poll(context))).await
    }

    /// Like [`call`](Self::call), and remembers a cell that returns. [`settle`](Self::settle) must
    /// follow.
    pub async fn call_cell(&mut self, request: Vec<u8>) -> Result<u8> {
        *self.store.data_mut().journal() = Journal::Writing(Vec::new(), request.len());
        let status = self.call(request.clone()).await?;
        let host = self.store.data_mut();
        let (journal, spent) = (std::mem::take(host.journal()), host.cpu.used());
        let patience = REPEAT_PER_MIB * u32::try_from(self.memory()?.data_size(&self.store) >> 20)?;
        match journal {
            Journal::Writing(heard, bytes)
                if self.past.bytes + bytes <= MAX_JOURNAL && spent - self.past.since < patience =>
            {
                self.past.cells.push((request, heard));
                self.past.bytes += bytes;
            }
            _ => self.past.needs_copy = true,
        }
        Ok(status)
    }

    /// Copies its memory, if the last cell cannot be repeated or would be slow to.
    pub async fn settle(&mut self) -> Result<()> {
        if self.past.needs_copy {
            self.copy().await?;
        }
        Ok(())
    }

    /// Its state, which is also what it goes back to from now on.
    pub async fn copy(&mut self) -> Result<&State> {
        self.entry().await?;
        // The old copy goes first, so that there are never two.
        self.past = Past { since: self.store.data().cpu.used(), ..Past::default() };
        let mut state = State::new(self.store.data_mut().save());
        let memory = self.memory()?.data(&self.store);
        for piece in memory.chunks(TURN) {
            let mut unused = self.shared.unused.lock().await;
            state.add(piece, unused.memory(&self.shared.interpreter).await?)?;
            drop(unused);
            tokio::task::yield_now().await;
        }
        Ok(self.past.copy.insert(state))
    }

    /// Becomes another sandbox's interpreter, with an input of its own.
    pub async fn load(mut self, mut state: State) -> Result<Self> {
        state.host.stdin.clear();
        self.store.data_mut().continue_clocks(state.host.clocks);
        self.past = Past { copy: Some(state), ..Past::default() };
        self.rewind().await
    }

    /// Drops what the last cell, which did not return, has done.
    pub async fn rewind(self) -> Result<Self> {
        let Self { shared, store, mut past, .. } = self;
        let mut host = store.into_data();
        host.restore(past.copy.as_ref().map(|state| &state.host));
        let mut new = Self::new(shared, host);
        if let Some(state) = &past.copy {
            new.entry().await?;
            state.fill(new.memory()?, &mut new.store).await?;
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
        let (instance, memory) = self.shared.interpreter.instantiate(store).await?;
        let words = instance.get_global(&mut *store, "rung_interrupt_words");
        let words = words.and_then(|address| address.get(&mut *store).i32());
        let host = store.data_mut();
        host.interrupt_words = words.unwrap_or(0).cast_unsigned();
        host.linear_memory = Some(memory);
        Ok(self.entry.insert(instance.get_typed_func(store, "rung_run")?).clone())
    }

    fn memory(&self) -> Result<wasmtime::Memory> {
        self.store.data().linear_memory.ok_or_else(|| format_err!("the module has no memory"))
    }
}

/// An instance in which no code has run.
pub struct Spare {
    store: Store<Host>,
    entry: TypedFunc<u32, u32>,
}

impl Spare {
    pub async fn new(shared: &Shared) -> Result<Self> {
        let mut instance = Instance::new(shared, Host::for_nobody(shared.pack.clone()));
        let entry = instance.entry().await?;
        Ok(Self { store: instance.store, entry })
    }
}

/// A memory that is never used, to compare the others with.
pub struct Unused(Store<Host>, Option<wasmtime::Memory>);

impl Unused {
    /// Takes no slot of the pool until it is first looked at.
    pub fn new(interpreter: &Linked, host: Host) -> Self {
        Self(host.into_store(interpreter.code.engine()), None)
    }

    async fn memory(&mut self, interpreter: &Linked) -> Result<&[u8]> {
        let memory = match self.1 {
            Some(memory) => memory,
            None => *self.1.insert(interpreter.memory(&mut self.0).await?),
        };
        Ok(memory.data(&self.0))
    }
}
