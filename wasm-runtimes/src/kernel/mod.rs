//! A small Linux kernel, under which a command's programs run side by side in the worker.
//!
//! A process is an instance of one of the shell's [programs](program), or an
//! [interpreter](interpreters). It makes x86-64's system calls. Whatever is not modelled exactly is
//! an [`Error::Climb`], which abandons all of the processes. `docs/shell-kernel.md` has the rules.

mod budget;
mod call;
mod calls;
mod command;
mod error;
mod exec;
pub mod files;
pub mod interpreters;
mod limits;
mod memory;
mod process;
mod program;
mod scheduler;
mod shebang;
mod shell;
mod signals;
mod table;
mod timers;

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rung_wire::{Need, Setup};

pub use self::budget::{MemoryBudget, Reservation};
pub use self::call::{Call, int};
pub use self::error::{Errno, Error, Result};
pub use self::exec::{Executable, Image};
use self::files::{FileSystem, ProcessFiles};
pub use self::memory::ProcessMemory;
pub use self::process::{Outcome, Process};
use self::scheduler::Scheduler;
pub use self::shell::{InterpreterFiles, ProgramFile, Shell, ShellFiles};
pub use self::signals::{Action, Signals};
pub use self::table::Pid;
use self::table::ProcessTable;
use crate::host::{LinuxChanges, ParentLink};
use crate::worker::Shared;

/// The processes that one sandbox may have running. The worker keeps so many slots for each.
pub const MAX_RUNNING: u32 = 32;
/// How many of those may be interpreters, whose slots are larger.
pub const MAX_INTERPRETERS: u32 = 4;
/// The process id that an interpreter which no kernel has started takes for its own.
const INTERPRETER_PID: Pid = 42;

/// What the parent has said about a sandbox's next program.
#[derive(Clone)]
pub struct Settings {
    pub setup: Arc<Setup>,
    /// What the session's VM has changed.
    pub linux_changes: Arc<LinuxChanges>,
    /// Where a command starts, if not in the working directory.
    pub folder: Option<String>,
    /// A command's process id, if the parent has chosen one.
    pub pid: Option<u32>,
    /// The processors that the job's VM has.
    pub cpus: u8,
    /// The release and the version of that VM's kernel, if the parent knows them.
    pub kernel_names: Option<Arc<[String; 2]>>,
}

/// The kernel of one command, script or cell. It costs little until it has a process.
pub struct Kernel {
    pub worker: Arc<Shared>,
    pub setup: Arc<Setup>,
    pub linux_changes: Arc<LinuxChanges>,
    pub link: ParentLink,
    /// Whether standard input is `/dev/null`.
    pub has_no_input: bool,
    pub memory: Arc<MemoryBudget>,
    pub cpus: u8,
    kernel_names: Option<Arc<[String; 2]>>,
    folder: Option<String>,
    file_system: OnceLock<FileSystem>,
    table: Mutex<ProcessTable>,
    scheduler: Scheduler,
    started: Instant,
    /// The processes that are interpreters now.
    interpreters: AtomicU32,
}

impl Kernel {
    pub fn new(
        worker: Arc<Shared>,
        settings: Settings,
        link: ParentLink,
        has_no_input: bool,
    ) -> Arc<Self> {
        let Settings { setup, linux_changes, folder, pid, cpus, kernel_names } = settings;
        Arc::new(Self {
            memory: MemoryBudget::new(setup.memory),
            table: Mutex::new(ProcessTable::new(setup.pids, pid)),
            scheduler: Scheduler::new(worker.ticker.ticks()),
            worker,
            setup,
            linux_changes,
            link,
            has_no_input,
            cpus,
            kernel_names,
            folder,
            file_system: OnceLock::new(),
            started: Instant::now(),
            interpreters: AtomicU32::new(0),
        })
    }

    /// Returns the shell's programs, or climbs if the worker was given none.
    pub fn shell(&self) -> Result<&Shell> {
        let missing = || Error::needs(Need::Process, "another program needs a process");
        self.worker.shell.as_ref().ok_or_else(missing)
    }

    /// Returns the processes' file system, which is made at its first use.
    pub fn files(&self) -> Result<&FileSystem> {
        if let Some(file_system) = self.file_system.get() {
            return Ok(file_system);
        }
        let file_system = FileSystem::new(self)?;
        Ok(self.file_system.get_or_init(|| file_system))
    }

    /// Returns the absolute path at which a command starts.
    pub fn folder(&self) -> &str {
        self.folder.as_deref().unwrap_or(self.setup.folder())
    }

    /// Runs `main`, and beside it every process that is started meanwhile. They are all gone when it
    /// returns or is dropped. The caller must poll this after it delivers any answer to the link.
    pub async fn run<T>(&self, main: impl Future<Output = T>) -> Result<T> {
        self.scheduler.run(main, || self.link.awaits_answer()).await
    }

    /// Makes the interpreter of a script or a cell the first process. It goes on running by itself.
    pub fn adopt(self: &Arc<Self>, files: ProcessFiles) -> Result<Process> {
        self.shell()?;
        Process::first(self, Some(INTERPRETER_PID), files)
    }

    /// Whether any process but the first is running, or has not been waited for.
    pub fn has_other_processes(&self) -> bool {
        self.table.lock().has_others()
    }

    /// Does what Ctrl-C would to the first process's group. An adopted interpreter is left out.
    pub fn interrupt(&self) {
        self.table.lock().interrupt();
    }

    /// Returns the processor time of every process but an adopted one.
    pub fn cpu(&self) -> Duration {
        self.scheduler.cpu()
    }

    /// Whether a fork has failed at the job's limit on processes.
    pub fn has_refused_fork(&self) -> bool {
        self.table.lock().has_refused_fork
    }
}
