//! The `rung` command: arguments in, text or JSON out.
//!
//! Data goes to stdout, and rung's own words go to stderr. It trusts its user, and no job.

#![forbid(unsafe_code)]

mod args;
mod ask;
mod bench;
mod cache;
mod cells;
mod cluster;
mod deliver;
mod discarded;
mod doctor;
mod grants;
mod host;
mod job;
mod keeper;
mod keys;
mod lines;
mod manual;
mod options;
mod printer;
mod progress;
mod repl;
mod run;
mod serve;
mod setup;
mod show;
mod signals;
mod stdin;
mod stop;
mod stored;
mod terminal;
mod undo;
mod words;

use std::sync::Arc;

use rung_scheduler::{Data, Error, Outcome, Result, Scheduler, Store};

use crate::args::Command;
use crate::progress::Meter;

fn main() {
    rung_scheduler::child_main();
    if cfg!(target_feature = "crt-static") {
        rung_jail::use_built_in_name_services();
    }
    let json = args::asks_for_json();
    let mut early = args::suggest_wasm().then(Stage::expecting_a_job).and_then(Result::ok);
    let status = args::parse().and_then(|it| start(it, &mut early)).unwrap_or_else(|error| {
        if let Some(Stage { runtime, scheduler, .. }) = early {
            runtime.block_on(scheduler.shut_down());
        }
        let outcome = Outcome::from(error);
        match json {
            true => drop(words::print_json(&outcome)),
            false => words::explanation(&outcome).for_each(words::say),
        }
        outcome.process_status()
    });
    // Not by returning, which would wait for a thread that may be reading stdin.
    std::process::exit(status.into());
}

/// Does what needs no sandbox at once, and the rest under a runtime. Gives the exit status.
fn start(command: Command, early: &mut Option<Stage>) -> Result<u8> {
    // These may wait on a terminal or a pipe, so they come while Ctrl-C still kills.
    let task = match command {
        Command::Explain(explain) => return run::explain(explain),
        Command::Run(run) => Task::Run(Box::new(job::from_source(run)?)),
        Command::Exec(exec) => Task::Run(Box::new(job::from_command(exec)?)),
        Command::Repl(repl) => Task::Run(Box::new(job::from_prompt(repl)?)),
        Command::Serve(options) => return serve::serve(options),
        Command::Worker(options) => return cluster::work(options),
        Command::Mcp(options) => return serve::mcp(*options),
        Command::Key(command) => return keys::run(command),
        Command::Cache(cache) => return cache::run(cache),
        Command::Completions { shell } => return manual::completions(shell),
        Command::Man { folder } => return manual::pages(&folder),
        Command::Undo(undo) => return undo::run(&undo),
        Command::Session(session) => return stored::session(session),
        Command::Template(args::Template::Build(build)) => Task::Build(build),
        Command::Template(args::Template::List(list)) => {
            return stored::list(&Data::from_env()?, Data::TEMPLATE, list.json);
        }
        Command::Template(args::Template::Remove(names)) => {
            return stored::remove(&Data::from_env()?, Data::TEMPLATE, &names.names);
        }
        Command::Setup(setup) => Task::Setup(setup),
        Command::Doctor(doctor) => Task::Doctor(doctor),
        Command::Bench(bench) => Task::Bench(bench),
    };
    let Stage { runtime, meter, scheduler } = early.take().map_or_else(Stage::new, Ok)?;
    let status = runtime.block_on(async {
        let interrupted = match &task {
            // A job ends in good order on SIGTERM, and a session passes Ctrl-C on to its cell.
            Task::Run(request) => signals::watch_for(request.mode == job::Mode::Once, false)?,
            _ => signals::watch_for(true, true)?,
        };
        let ended = tokio::select! {
            status = task.perform(&scheduler, &meter) => Ok(status),
            signal = interrupted => Err(signal),
        };
        meter.cancel();
        scheduler.shut_down().await;
        ended.unwrap_or_else(|signal| Ok(signals::status_for(signal)))
    });
    runtime.shutdown_background();
    status
}

/// What a [`Task`] is performed on.
struct Stage {
    runtime: tokio::runtime::Runtime,
    meter: Arc<Meter>,
    scheduler: Scheduler,
}

impl Stage {
    fn new() -> Result<Self> {
        let meter = Arc::new(Meter::default());
        let scheduler = Scheduler::new(Store::from_env()?, meter.clone());
        // One command has one job.
        scheduler.keep_warm(0);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::failed(format!("cannot start: {error}")))?;
        Ok(Self { runtime, meter, scheduler })
    }

    /// The worker's program then loads on another processor, while the arguments are parsed.
    fn expecting_a_job() -> Result<Self> {
        let stage = Self::new()?;
        stage.runtime.block_on(async { stage.scheduler.expect_a_job() });
        Ok(stage)
    }
}

enum Task {
    Run(Box<job::Request>),
    Build(Box<args::Build>),
    Setup(args::Setup),
    Doctor(args::Doctor),
    Bench(args::Bench),
}

impl Task {
    async fn perform(self, scheduler: &Scheduler, meter: &Meter) -> Result<u8> {
        match self {
            Self::Run(request) => run::run(scheduler, meter, *request).await,
            Self::Build(build) => stored::build(scheduler, meter, *build).await,
            Self::Doctor(doctor) => doctor::run(scheduler, &doctor).await,
            Self::Bench(bench) => bench::run(scheduler, meter, &bench).await,
            Self::Setup(setup) => setup::run(scheduler, &setup).await.map(|()| 0),
        }
    }
}
