//! Everything that an instance can call.
//!
//! wasmtime-wasi defines the interface and serves its variables. Files and standard streams are
//! rung's own, because they lead to the parent; so are clocks and entropy, which go on record.

mod climb;
mod command;
mod descriptors;
mod extensions;
pub(crate) mod input;
mod interrupt;
mod journal;
mod limits;
mod link;
mod linux_changes;
mod mounts;
mod paths;
mod poll;
pub mod preview2;
mod process;
mod readings;
mod search;
pub(crate) mod tree;
pub(crate) mod walk;
mod wasi;

use std::sync::Arc;

use bincode::{Decode, Encode};
use rung_wire::Setup;
use rung_wire::layout::SOFT_OPEN_FILES;
use wasmtime::{Engine, Linker, Memory, Store, UpdateDeadline};
use wasmtime_wasi::WasiCtx;
use wasmtime_wasi::p1::{WasiP1Ctx, types, wasi_snapshot_preview1};
use wiggle::GuestMemory;

pub use self::climb::Climb;
pub use self::command::Command;
use self::descriptors::Descriptors;
pub use self::journal::{Journal, JournalEntry, MAX_JOURNAL};
pub use self::limits::CpuClock;
use self::limits::MemoryLimit;
pub use self::link::{InstanceSender, ParentLink};
pub use self::linux_changes::LinuxChanges;
use self::readings::Readings;
pub use self::readings::record;
use self::tree::Tree;
use crate::kernel::Kernel;
use crate::kernel::interpreters::InterpreterProcess;
use crate::pack::Pack;

/// A WASI error number for the guest, or a [`Halt`].
pub(crate) type Result<T> = std::result::Result<T, types::Error>;

/// Ends an instance from inside a host call. The guest cannot intercept it.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    #[error("exit with status {0}")]
    Exit(u8),
    #[error("{}", .0.reason)]
    Climb(Climb),
}

/// The host's side of one instance.
pub struct Host {
    wasi: WasiP1Ctx,
    tree: Tree,
    descriptors: Descriptors,
    open_files: usize,
    /// Whether it serves a [`Command`], which never climbs, and not one of rung's interpreters.
    is_command: bool,
    /// The folders that a command starts with, and their names.
    preopens: Vec<(types::Fd, String)>,
    /// What the instance is about to read: a request, or a tool's answer.
    request: Vec<u8>,
    pub memory: MemoryLimit,
    pub cpu: Arc<CpuClock>,
    pub readings: Readings,
    pub linear_memory: Option<Memory>,
    /// Where the guest lists what an interrupt must write.
    pub interrupt_words: u32,
    /// The kernel of the running script or cell.
    kernel: Option<Arc<Kernel>>,
    /// The interpreter's process, while it is one.
    process: Option<Box<InterpreterProcess>>,
}

/// What a [`Host`] holds of its instance's state between two cells.
#[derive(Clone, Default, Encode, Decode)]
pub struct SavedHost {
    descriptors: Descriptors,
    pub stdin: Vec<u8>,
    /// The monotonic and the processor clock, in nanoseconds.
    pub clocks: [i64; 2],
}

impl Host {
    pub fn new(setup: &Setup, pack: Arc<Pack>, link: ParentLink) -> Self {
        Self {
            wasi: WasiCtx::builder().envs(&setup.env).build_p1(),
            tree: Tree::new(pack, link, &setup.mounts),
            descriptors: Descriptors::default(),
            // rung's own instances have no set-up.
            open_files: match setup.open_files {
                0 => SOFT_OPEN_FILES,
                count => count.min(SOFT_OPEN_FILES),
            } as usize,
            is_command: false,
            preopens: Vec::new(),
            request: Vec::new(),
            memory: MemoryLimit::new(setup.memory),
            cpu: Arc::default(),
            readings: Readings::new(),
            linear_memory: None,
            interrupt_words: 0,
            kernel: None,
            process: None,
        }
    }

    /// A host with no parent, for an instance that runs no code.
    pub fn detached(pack: Arc<Pack>) -> Self {
        Self::new(&Setup::default(), pack, ParentLink::new().0)
    }

    pub fn into_store(mut self, engine: &Engine) -> Store<Self> {
        self.memory.reset();
        let mut store = Store::new(engine, self);
        store.limiter(|host| &mut host.memory);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|mut store| {
            if let Some(memory) = store.data().linear_memory {
                let (bytes, host) = memory.data_and_store_mut(&mut store);
                host.deliver_interrupt(&mut GuestMemory::Unshared(bytes));
            }
            // Tokio's own yield also polls the channel, which is how a busy loop gets the parent's messages.
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        store
    }

    pub fn journal(&mut self) -> &mut Journal {
        &mut self.tree.link.journal
    }

    /// Gets ready for a call of `rung_run`, during which the session's VM has these `changes`.
    pub fn begin(&mut self, request: Vec<u8>, changes: Arc<LinuxChanges>) {
        self.tree.link.begin(&changes);
        self.tree.linux_changes = changes;
        self.request = request;
    }

    pub fn save(&mut self) -> SavedHost {
        let stdin = self.tree.link.unread_input();
        SavedHost { descriptors: self.descriptors.clone(), stdin, clocks: self.clocks() }
    }

    /// Gets ready for a new instance, which is to have the state that was saved, or else none. The
    /// clocks go on as they are.
    pub fn restore(&mut self, saved: Option<&SavedHost>) {
        let SavedHost { descriptors, stdin, .. } = saved.cloned().unwrap_or_default();
        let link = &mut self.tree.link;
        link.drop_pending_requests();
        self.descriptors = descriptors;
        link.set_unread_input(stdin);
        link.journal = Journal::Off;
        self.linear_memory = None;
    }

    /// Lets the interpreter's start-up search for files that only the VM has, and find none.
    pub fn treat_vm_files_as_absent(&mut self) {
        self.tree.has_no_vm = true;
    }
}

pub fn linker(engine: &Engine) -> wasmtime::Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    wasi_snapshot_preview1::add_to_linker(&mut linker, |host: &mut Host| host)?;
    extensions::add_to_linker(&mut linker)?;
    Ok(linker)
}
