//! A sandbox's processes: its contexts and their programs, its commands, and the limits on them all.

mod activity;
mod commands;
mod context;
mod descriptors;
pub mod group_entry;
mod limiter;
mod log;
mod pipes;
pub mod proc_watch;
mod process;
mod readers;
mod request;
mod run;
mod running;
mod spawn;
mod terminal;
mod thrashing;
mod trace;
mod trust;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rung_wire::{FromGuest, Setup};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use self::commands::Commands;
pub use self::context::Context;
use self::context::{Contexts, Interpreter};
use self::limiter::Limiter;
pub use self::log::Reader;
use self::request::Variables;
pub use self::running::Running;
pub use self::spawn::reserve_descriptors;
use self::trace::Trace;
use crate::error::{Doing, Result};
use crate::init::overlay;
use crate::workspace::Workspace;

/// Where a program's messages go. It is bounded, which is what holds a flood of output back.
type Events = mpsc::Sender<FromGuest>;

/// What the contexts and commands of one sandbox share.
pub struct Sandbox {
    setup: Mutex<Setup>,
    /// How many times the host has sent a [`Setup`]. Each starts a new input.
    setup_count: AtomicU64,
    pub limiter: Limiter,
    pub contexts: Contexts,
    pub commands: Commands,
    workspace: Workspace,
    prestarted: Mutex<Option<Prestarted>>,
    /// Whether any of the job's programs has run.
    has_served: AtomicBool,
    /// Whether any of the job's processes has started, and so could have installed something.
    has_started_process: AtomicBool,
    trace: Trace,
}

/// A Python that was started ahead of the job, for the first context that can use it.
struct Prestarted {
    interpreter: Interpreter,
    /// The environment variables that it was started with.
    env: Variables,
}

impl Sandbox {
    pub fn new(workspace: Workspace) -> Result<Self> {
        Ok(Self {
            setup: Mutex::default(),
            setup_count: AtomicU64::new(0),
            limiter: Limiter::new()?,
            contexts: Contexts::default(),
            commands: Commands::default(),
            workspace,
            prestarted: Mutex::default(),
            has_served: AtomicBool::new(false),
            has_started_process: AtomicBool::new(false),
            trace: Trace::default(),
        })
    }

    /// Takes on a job's settings.
    pub async fn open(&self, setup: Setup) -> Result<()> {
        self.limiter.limit(setup.memory, setup.pids)?;
        trust::install(&setup.authority)?;
        // An interpreter that is running already would escape the trace.
        if setup.trace && self.trace.start() {
            self.end_prestarted().await?;
        }
        // The process tier's jail forbids this, so there the host starts it with the right limit.
        if setup.open_files != self.setup.lock().open_files
            && let Some(prestarted) = &*self.prestarted.lock()
        {
            descriptors::limit(prestarted.interpreter.process.main.id(), setup.open_files)
                .doing("limit the interpreter's open files")?;
        }
        self.workspace.plan(&setup.mounts, self.has_served.load(Relaxed));
        *self.setup.lock() = setup;
        self.setup_count.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Has the next program look at the workspace afresh.
    pub fn forget_files(&self) {
        self.workspace.plan(&self.setup.lock().mounts, self.has_served.load(Relaxed));
    }

    /// Returns the paths at which the workspace's trees are mounted, besides `/workspace`.
    pub fn mount_paths(&self) -> Vec<String> {
        self.setup.lock().mounts.iter().map(|mount| mount.path.clone()).collect()
    }

    /// Ends the prestarted Python if packages have been installed since it read its paths.
    async fn end_prestarted_if_outdated(&self) -> Result<()> {
        if self.prestarted.lock().is_none() || !self.has_started_process.load(Relaxed) {
            return Ok(());
        }
        let mounts = self.mount_paths();
        let has_installs = spawn_blocking(move || overlay::has_python_installs(&mounts));
        if has_installs.await.doing("look for installed packages")? {
            self.end_prestarted().await?;
        }
        Ok(())
    }

    async fn end_prestarted(&self) -> Result<()> {
        let prestarted = self.prestarted.lock().take();
        match prestarted {
            Some(prestarted) => prestarted.interpreter.group.empty().await,
            None => Ok(()),
        }
    }
}
