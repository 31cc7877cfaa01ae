//! One interpreter, which can be taken back to where its last finished cell left it.
//!
//! That costs a cell almost nothing: cells are kept with their [`Journal`]s, and going back repeats
//! them in a new instance. Once repeating would be slow, memory is copied instead.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use rung_wire::Need;
use wasmtime::{Result, Store, TypedFunc, ensure, format_err};

use crate::host::{Climb, Halt, Host, Journal, JournalEntry, LinuxChanges, MAX_JOURNAL};
use crate::linked::Linked;
use crate::state::{PAGES_PER_TURN, State, TURN};
use crate::worker::Shared;

/// How long cells may take to repeat, for each MiB of memory that a copy would have. Copying takes
/// about a tenth of that.
const REPEAT_PER_MIB: Duration = Duration::from_millis(4);
/// The most MiB of its snapshot that a copy is taken to have, beside all that the instance has grown
/// by. A larger snapshot costs no more, since only its written pages are read.
const WRITTEN_MIB: u64 = 28;

pub struct Instance<'a> {
    shared: &'a Shared,
    /// The worker's own interpreter, unless this is `node` in a command.
    interpreter: &'a Linked,
    pub store: Store<Host>,
    entry: Option<TypedFunc<u32, u32>>,
    rewind_log: RewindLog,
}

/// What brings a new instance to the end of the last cell that returned.
#[derive(Default)]
struct RewindLog {
    copy: Option<State>,
    /// The cells that have returned since the copy was made.
    cells: Vec<RecordedCell>,
    /// The size of those cells' records.
    bytes: usize,
    /// The instance's processor time when the copy was made.
    since: Duration,
    /// Whether a cell has returned that is neither in the copy nor among the cells.
    needs_copy: bool,
}

/// All that is needed to repeat one cell.
struct RecordedCell {
    request: Vec<u8>,
    changes: Arc<LinuxChanges>,
    journal: Vec<JournalEntry>,
}

impl<'a> Instance<'a> {
    /// A new instance, which takes no slot of the pool until its first call.
    pub fn new(shared: &'a Shared, host: Host) -> Self {
        Self::of(shared, &shared.interpreter, host)
    }

    /// A new instance of any `interpreter`. Only one of the worker's own can be copied or rewound.
    pub fn of(shared: &'a Shared, interpreter: &'a Linked, host: Host) -> Self {
        let store = host.into_store(interpreter.code.engine());
        Self { shared, interpreter, store, entry: None, rewind_log: RewindLog::default() }
    }

    /// Takes over a store that was made ahead of need.
    pub fn from_spare(shared: &'a Shared, Spare { mut store, entry }: Spare, host: Host) -> Self {
        let detached = std::mem::replace(store.data_mut(), host);
        let host = store.data_mut();
        host.linear_memory = detached.linear_memory;
        host.interrupt_words = detached.interrupt_words;
        let interpreter = &shared.interpreter;
        Self { shared, interpreter, store, entry: Some(entry), rewind_log: RewindLog::default() }
    }

    /// Serves a request, and returns its status.
    pub async fn call(&mut self, request: Vec<u8>, changes: Arc<LinuxChanges>) -> Result<u8> {
        let cpu = self.store.data().cpu.clone();
        let mut call = pin!(async {
            let entry = self.entry().await?;
            let size = u32::try_from(request.len())?;
            self.store.data_mut().begin(request, changes);
            Ok(entry.call_async(&mut self.store, size).await?.to_le_bytes()[0])
        });
        poll_fn(|context| cpu.measure(|| call.as_mut().poll(context))).await
    }

    /// Serves a cell, and records it if it returns. [`copy_if_needed`](Self::copy_if_needed) must
    /// follow.
    pub async fn call_cell(&mut self, request: Vec<u8>, changes: Arc<LinuxChanges>) -> Result<u8> {
        if changes.affects_start && self.is_fresh() {
            let reason = "a new Python after an install needs the VM's packages";
            return Err(Halt::Climb(Climb::new(Need::Files, reason)).into());
        }
        *self.store.data_mut().journal() =
            Journal::Writing(Vec::new(), request.len() + changes.size);
        let status = self.call(request.clone(), changes.clone()).await?;
        let host = self.store.data_mut();
        host.finish_cell()?;
        let journal = std::mem::take(host.journal());
        let spent = host.cpu.used();
        let most_written = WRITTEN_MIB + (host.memory.peak() >> 20);
        let size = self.memory()?.data_size(&self.store) as u64 >> 20;
        let repeat_budget = REPEAT_PER_MIB * u32::try_from(size.min(most_written))?;
        match journal {
            Journal::Writing(journal, bytes)
                if self.rewind_log.bytes + bytes <= MAX_JOURNAL
                    && spent - self.rewind_log.since < repeat_budget =>
            {
                self.rewind_log.cells.push(RecordedCell { request, changes, journal });
                self.rewind_log.bytes += bytes;
            }
            _ => self.rewind_log.needs_copy = true,
        }
        Ok(status)
    }

    /// Copies the instance's memory, if the last cell cannot be repeated or would be slow to.
    pub async fn copy_if_needed(&mut self) -> Result<()> {
        if self.rewind_log.needs_copy {
            self.copy().await?;
        }
        Ok(())
    }

    /// Copies the instance's state, which is also what a rewind goes back to from now on.
    pub async fn copy(&mut self) -> Result<&State> {
        self.entry().await?;
        // The old copy goes first, so that there are never two.
        self.rewind_log = RewindLog { since: self.store.data().cpu.used(), ..RewindLog::default() };
        let mut state = State::new(self.store.data_mut().save());
        let memory = self.memory()?.data(&self.store);
        let mut compared = 0;
        for piece in memory.chunks(TURN) {
            let written = self.shared.page_map.may_be_written(piece);
            let mut baseline = self.shared.baseline.lock().await;
            state.add(piece, &written, baseline.memory(&self.shared.interpreter).await?)?;
            drop(baseline);
            compared += written.iter().filter(|is_written| **is_written).count();
            if compared >= PAGES_PER_TURN {
                compared = 0;
                tokio::task::yield_now().await;
            }
        }
        Ok(self.rewind_log.copy.insert(state))
    }

    /// Takes on the state of another sandbox's interpreter, but not its unread input.
    pub async fn load(mut self, mut state: State) -> Result<Self> {
        state.host.stdin.clear();
        self.store.data_mut().continue_clocks(state.host.clocks);
        self.rewind_log = RewindLog { copy: Some(state), ..RewindLog::default() };
        self.rewind().await
    }

    /// Drops what the last cell, which did not return, has done.
    pub async fn rewind(self) -> Result<Self> {
        let Self { shared, store, mut rewind_log, .. } = self;
        let mut host = store.into_data();
        host.restore(rewind_log.copy.as_ref().map(|state| &state.host));
        let mut new = Self::new(shared, host);
        if let Some(state) = &rewind_log.copy {
            new.entry().await?;
            state.fill(new.memory()?, &mut new.store).await?;
        }
        for cell in &rewind_log.cells {
            *new.store.data_mut().journal() =
                Journal::Reading(cell.journal.iter().cloned().collect());
            new.call(cell.request.clone(), cell.changes.clone()).await?;
            let left = std::mem::take(new.store.data_mut().journal()).replay();
            ensure!(left.is_none(), "an earlier cell took another course when it was repeated");
        }
        new.store.data_mut().readings.take();
        rewind_log.since = new.store.data().cpu.used();
        Ok(Self { rewind_log, ..new })
    }

    /// Whether no cell has returned in this interpreter, or in the one that it was loaded from.
    fn is_fresh(&self) -> bool {
        self.rewind_log.copy.is_none() && self.rewind_log.cells.is_empty()
    }

    async fn entry(&mut self) -> Result<TypedFunc<u32, u32>> {
        let store = &mut self.store;
        store.set_epoch_deadline(1);
        if let Some(entry) = &self.entry {
            return Ok(entry.clone());
        }
        let (instance, memory) = self.interpreter.instantiate(store).await?;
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
        let mut instance = Instance::new(shared, Host::detached(shared.pack.clone()));
        let entry = instance.entry().await?;
        Ok(Self { store: instance.store, entry })
    }
}

/// A memory in which no code runs, to compare the instances' memories with.
pub struct BaselineMemory {
    store: Store<Host>,
    memory: Option<wasmtime::Memory>,
}

impl BaselineMemory {
    /// A baseline that takes no slot of the pool until it is first read.
    pub fn new(interpreter: &Linked, host: Host) -> Self {
        Self { store: host.into_store(interpreter.code.engine()), memory: None }
    }

    async fn memory(&mut self, interpreter: &Linked) -> Result<&[u8]> {
        let memory = match self.memory {
            Some(memory) => memory,
            None => *self.memory.insert(interpreter.memory(&mut self.store).await?),
        };
        Ok(memory.data(&self.store))
    }
}
