//! `rung key`.

use std::path::PathBuf;

use clap::Subcommand;
use rung_scheduler::{ByteSize, Data, Result};
use rung_server::{Keys, Quotas};

use crate::words::{print, say};

#[derive(Subcommand)]
pub enum Command {
    /// Make a key and print it, this once. A running server takes it at once
    New {
        /// What its sessions are kept under
        name: String,
        /// What its jobs get, and the most that they may ask for. The key keeps a copy
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
        /// Its jobs that run at once
        #[arg(long, value_name = "N", default_value_t = Quotas::default().running)]
        max_running: usize,
        /// Its live sessions
        #[arg(long, value_name = "N", default_value_t = Quotas::default().sessions)]
        max_sessions: usize,
        /// Its paused sessions
        #[arg(long, value_name = "N", default_value_t = Quotas::default().paused)]
        max_paused: usize,
        /// What its jobs and sessions may take of the server's memory [default: all]
        #[arg(long, value_name = "SIZE")]
        max_memory: Option<ByteSize>,
    },
    /// List the keys by name
    List {
        /// Print one line of JSON for each
        #[arg(long)]
        json: bool,
    },
    /// Remove a key, and end its live sessions
    Remove {
        /// As it was made
        name: String,
    },
}

pub fn run(command: Command) -> Result<u8> {
    let keys = Keys::stored(&Data::from_env()?, None)?;
    match command {
        Command::New {
            name,
            policy,
            max_running: running,
            max_sessions: sessions,
            max_paused: paused,
            max_memory: memory,
        } => {
            print(keys.add(
                &name,
                policy.as_deref(),
                Quotas { running, sessions, paused, memory },
            )?);
            say("keep it now: only its hash is stored");
        }
        Command::List { json } => {
            for name in keys.names()? {
                let key = keys.read(&name)?;
                let Quotas { running, sessions, paused, memory } = key.quotas;
                let memory = memory.map(|it| format!(", {it} of memory")).unwrap_or_default();
                let policy = if key.policy.is_some() { "its own" } else { "the server's" };
                match json {
                    true => print(
                        serde_json::json!({"name": name, "quotas": key.quotas, "policy": key.policy}),
                    ),
                    false => print(format_args!(
                        "{name}: {running} running, {sessions} live, {paused} paused{memory}; {policy} policy"
                    )),
                };
            }
        }
        Command::Remove { name } => keys.remove(&name)?,
    }
    Ok(0)
}
