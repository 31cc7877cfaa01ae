//! The worker process: many sandboxes on one thread, one for each stream that the parent opens.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rung_wire::Channel;
use tokio::sync::Mutex;
use wasmtime::Module;

use crate::host::Host;
use crate::instance::{BaselineMemory, Spare};
use crate::kernel::{MAX_INTERPRETERS, Shell, ShellFiles};
use crate::linked::Linked;
use crate::pack::Pack;
use crate::page_map::PageMap;
use crate::ticker::Ticker;
use crate::{engine, sandbox};

/// The most memory that a job can have in wasm32, leaving room for the interpreter's own.
pub const MAX_MEMORY: u64 = 3968 << 20;

/// Why a worker cannot serve.
#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    /// wasmtime refused the settings or the module.
    #[error("cannot load the wasm runtime: {0:#}")]
    Load(wasmtime::Error),
    /// A system call failed.
    #[error("the wasm worker cannot start: {0}")]
    Io(#[from] io::Error),
}

/// A loaded runtime.
pub struct Worker {
    interpreter: Linked,
    pack: Arc<Pack>,
    shell: Option<Shell>,
    page_map: PageMap,
    capacity: u32,
}

/// The files that a [`Worker`] maps.
pub struct WorkerFiles {
    /// The interpreter's code, [compiled](crate::ModuleKind::compile).
    pub code: File,
    /// The interpreter's memory after start-up, compiled.
    pub memory: File,
    /// The pack of the interpreter's own files.
    pub stdlib: File,
    /// The packs of Python's packages: any bundle of the job's, and then the environment's.
    pub packages: Vec<File>,
    /// What commands run with. Without it, starting any program climbs.
    pub shell: Option<ShellFiles>,
}

/// What the sandboxes of one worker share.
pub(crate) struct Shared {
    pub interpreter: Linked,
    pub pack: Arc<Pack>,
    pub shell: Option<Shell>,
    pub page_map: PageMap,
    pub ticker: Ticker,
    pub baseline: Mutex<BaselineMemory>,
    /// An instance that is ready for the next sandbox.
    pub spare: Mutex<Option<Spare>>,
}

impl Worker {
    /// Maps an interpreter's files, and reserves room for `capacity` sandboxes. It starts no thread,
    /// and afterwards the worker opens no file.
    pub fn load(files: WorkerFiles, capacity: u32) -> Result<Self, WorkerError> {
        let WorkerFiles { code, memory, stdlib, packages, shell } = files;
        let instances = if shell.is_some() { 1 + MAX_INTERPRETERS } else { 1 };
        let load = || {
            // The baseline memory and the spare instance have a slot each.
            let engine = engine::pooled(capacity * instances + 2)?;
            // SAFETY: the files are wasmtime's own output, from a cache that only this user can
            // write and whose entries are never changed.
            let map = |file| unsafe { Module::deserialize_open_file(&engine, file) };
            Linked::new(map(code)?, map(memory)?)
        };
        let interpreter = load().map_err(WorkerError::Load)?;
        let mut pack = Pack::map(&stdlib, &packages)?;
        if let Some(shell) = &shell {
            pack = pack.with_system(&shell.system)?;
        }
        let shell =
            shell.map(|files| Shell::new(files, capacity, interpreter.code.engine().clone()));
        Ok(Self { interpreter, pack: pack.into(), shell, page_map: PageMap::open(), capacity })
    }

    /// Serves until the parent closes the channel.
    pub fn serve(self, parent: UnixStream) -> Result<(), WorkerError> {
        let Self { interpreter, pack, shell, page_map, capacity } = self;
        let ticker = Ticker::start(interpreter.code.engine().clone())?;
        let baseline = BaselineMemory::new(&interpreter, Host::detached(pack.clone())).into();
        let spare = None.into();
        let shared =
            Arc::new(Shared { interpreter, pack, shell, page_map, ticker, baseline, spare });
        parent.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let slots = Arc::new(tokio::sync::Semaphore::new(capacity as usize));
        let served = runtime.block_on(async {
            let parent = tokio::net::UnixStream::from_std(parent)?;
            // A stream that the parent has closed counts here until its sandbox is gone.
            let (_channel, mut incoming) = Channel::guest(parent, 4 * capacity as usize);
            while let Some(stream) = incoming.recv().await {
                let shared = shared.clone();
                let slots = slots.clone();
                tokio::spawn(async move {
                    let _slot = slots.acquire().await;
                    sandbox::serve(&shared, stream).await;
                });
            }
            Ok(())
        });
        // The process is about to end, which is quicker than resetting its instances.
        std::mem::forget(runtime);
        served
    }
}
