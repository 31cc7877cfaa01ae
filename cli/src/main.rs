//! The `rung` command: arguments in, text or JSON out.
//!
//! Data goes to stdout, and rung's own messages go to stderr. It trusts its user, and no job.

#![forbid(unsafe_code)]

mod approver;
mod args;
#[cfg(feature = "bench")]
mod bench;
mod cache;
mod cells;
#[cfg(feature = "cluster")]
mod cluster;
mod config;
mod console;
mod discarded;
mod doctor;
mod grants;
mod host;
mod job;
mod keys;
mod lines;
mod logging;
mod manual;
mod notebook;
mod options;
mod output;
mod printer;
mod progress;
mod repl;
mod reporter;
mod run;
mod runtime;
mod serve;
mod session_store;
mod setup;
mod signals;
mod source;
mod stdin;
mod stop;
mod stored;
mod terminal;
mod undo;

use rung_api::{Error, Result};
use rung_scheduler::{Data, Outcome};

use crate::args::Command;
use crate::config::CliConfig;
use crate::runtime::{CliRuntime, Task};

fn main() {
    rung_scheduler::child_main();
    if cfg!(target_feature = "crt-static") {
        rung_jail::use_built_in_name_services();
    }
    let config = CliConfig::from_env();
    let mut early = args::suggest_wasm().then(|| CliRuntime::expecting_job(&config).ok()).flatten();
    let ended = args::parse().and_then(|command| start(command, &config, &mut early));
    if let Some(runtime) = early {
        runtime.shut_down();
    }
    let status = ended.unwrap_or_else(report);
    logging::flush();
    // Not by returning, which would wait for a thread that may be reading stdin.
    std::process::exit(status.into());
}

/// Does what needs no sandbox at once, and the rest on a runtime. Returns the exit status.
fn start(command: Command, config: &CliConfig, early: &mut Option<CliRuntime>) -> Result<u8> {
    let (profile, format) = command.log_settings();
    logging::start(config, profile, format)?;
    // These may wait on a terminal or a pipe, so they come while Ctrl-C still kills.
    let task = match command {
        Command::Explain(explain) => return run::explain(explain, config),
        Command::Run(run) => Task::Run(Box::new(job::from_source(run, config)?)),
        Command::Exec(exec) => Task::Run(Box::new(job::from_command(exec, config)?)),
        Command::Repl(repl) => Task::Run(Box::new(job::from_prompt(repl, config)?)),
        Command::Serve(options) => return serve::serve(options, config),
        #[cfg(feature = "cluster")]
        Command::Worker(options) => return cluster::work(options, config),
        Command::Mcp(options) => return serve::mcp(*options, config),
        Command::Key(command) => return keys::run(command, config),
        Command::Cache(cache) => return cache::run(cache, config),
        Command::Completions { shell } => return manual::completions(shell),
        Command::Man { folder } => return manual::pages(&folder),
        Command::Undo(undo) => return undo::run(&undo, &config.data()?),
        Command::Session(session) => return stored::session(session, &config.data()?),
        Command::Template(args::Template::Build(build)) => Task::Build(build),
        Command::Template(args::Template::List(list)) => {
            return stored::list(&config.data()?, Data::TEMPLATE, list.json);
        }
        Command::Template(args::Template::Remove(names)) => {
            return stored::remove(&config.data()?, Data::TEMPLATE, &names.names);
        }
        Command::Setup(setup) => Task::Setup(setup),
        Command::Doctor(doctor) => Task::Doctor(doctor),
        #[cfg(feature = "bench")]
        Command::Bench(bench) => Task::Bench(bench),
    };
    early.take().map_or_else(|| CliRuntime::new(config), Ok)?.perform(task)
}

/// Prints an error that ended the command, and returns the exit status.
fn report(error: Error) -> u8 {
    let outcome = Outcome::from(error);
    if args::asks_for_json() {
        console::print_json(&console::result(&outcome));
    } else {
        for line in console::explanation(&outcome) {
            console::say(line);
        }
    }
    outcome.process_status()
}
