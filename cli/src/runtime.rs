//! The runtime of the subcommands that run sandboxes in this process, and are not servers.

use std::sync::Arc;

use rung_api::{Error, Result};
use rung_scheduler::Scheduler;

use crate::config::CliConfig;
use crate::progress::ProgressDisplay;
use crate::{args, doctor, job, run, setup, signals, stored};

/// A subcommand that needs a scheduler.
pub enum Task {
    Run(Box<job::Request>),
    Build(Box<args::Build>),
    Setup(args::Setup),
    Doctor(args::Doctor),
    #[cfg(feature = "bench")]
    Bench(crate::bench::Bench),
}

/// A scheduler on a runtime with one thread.
pub struct CliRuntime {
    runtime: tokio::runtime::Runtime,
    progress: Arc<ProgressDisplay>,
    scheduler: Scheduler,
}

impl CliRuntime {
    pub fn new(config: &CliConfig) -> Result<Self> {
        let progress = Arc::new(ProgressDisplay::default());
        let scheduler = config.scheduler(progress.clone())?;
        // One command has one job.
        scheduler.keep_warm(0);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::failed(format!("cannot start: {error}")))?;
        Ok(Self { runtime, progress, scheduler })
    }

    /// Returns a runtime whose wasm worker loads on another processor, while the arguments are parsed.
    pub fn expecting_job(config: &CliConfig) -> Result<Self> {
        let early = Self::new(config)?;
        early.runtime.block_on(async { early.scheduler.expect_job() });
        Ok(early)
    }

    /// Runs `task` until it ends or a signal ends it, and then ends every child process. Returns the
    /// exit status.
    pub fn perform(self, task: Task) -> Result<u8> {
        let Self { runtime, progress, scheduler } = self;
        let status = runtime.block_on(async {
            let interrupted = match &task {
                // A job ends in good order on SIGTERM, and a session passes Ctrl-C on to its cell.
                Task::Run(request) => signals::watch_for(request.mode == job::Mode::Once, false)?,
                _ => signals::watch_for(true, true)?,
            };
            let ended = tokio::select! {
                status = task.run(&scheduler, &progress) => Ok(status),
                signal = interrupted => Err(signal),
            };
            progress.cancel();
            scheduler.shut_down().await;
            ended.unwrap_or_else(|signal| Ok(signals::status_for(signal)))
        });
        runtime.shutdown_background();
        status
    }

    /// Ends the child processes of a runtime that has had no task.
    pub fn shut_down(self) {
        self.runtime.block_on(self.scheduler.shut_down());
    }
}

impl Task {
    async fn run(self, scheduler: &Scheduler, progress: &ProgressDisplay) -> Result<u8> {
        match self {
            Self::Run(request) => run::run(scheduler, progress, *request).await,
            Self::Build(build) => stored::build(scheduler, progress, *build).await,
            Self::Doctor(doctor) => doctor::run(scheduler, &doctor).await,
            #[cfg(feature = "bench")]
            Self::Bench(bench) => crate::bench::run(scheduler, progress, &bench).await,
            Self::Setup(setup) => setup::run(scheduler, progress, &setup).await.map(|()| 0),
        }
    }
}
