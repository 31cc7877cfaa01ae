//! `rung key`.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Subcommand};
use rung_cluster::{Bus, SharedKeys};
use rung_scheduler::{ByteSize, Data, Result};
use rung_server::{Keys, Quotas, StoredKey};

use crate::cluster::Nats;
use crate::host::on_threads;
use crate::words::{print, say};

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: Nats,
}

/// Where keys are kept.
enum Place {
    Here(Keys),
    Cluster(Arc<Bus>),
}

#[derive(Subcommand)]
enum Command {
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

pub fn run(Options { command, cluster }: Options) -> Result<u8> {
    on_threads(async {
        let place = match cluster.login() {
            Some(login) => Place::Cluster(Bus::connect(&login).await?),
            None => Place::Here(Keys::stored(&Data::from_env()?, None)?),
        };
        match command {
            Command::New {
                name,
                policy,
                max_running: running,
                max_sessions: sessions,
                max_paused: paused,
                max_memory: memory,
            } => {
                let quotas = Quotas { running, sessions, paused, memory };
                let (key, secret) = StoredKey::new(&name, policy.as_deref(), quotas)?;
                match &place {
                    Place::Here(keys) => keys.add(&name, &key)?,
                    Place::Cluster(bus) => SharedKeys::add(bus, &name, &key).await?,
                }
                print(secret);
                say("keep it now: only its hash is stored");
            }
            Command::List { json } => match &place {
                Place::Here(keys) => {
                    keys.names()?
                        .iter()
                        .try_for_each(|name| keys.read(name).map(|it| show(name, &it, json)))?;
                }
                Place::Cluster(bus) => {
                    SharedKeys::read(bus).await?.iter().for_each(|(name, it)| show(name, it, json));
                }
            },
            Command::Remove { name } => match &place {
                Place::Here(keys) => keys.remove(&name)?,
                Place::Cluster(bus) => SharedKeys::remove(bus, &name).await?,
            },
        }
        Ok(())
    })
}

fn show(name: &str, key: &StoredKey, as_json: bool) {
    let Quotas { running, sessions, paused, memory } = key.quotas;
    let memory = memory.map(|it| format!(", {it} of memory")).unwrap_or_default();
    let policy = if key.policy.is_some() { "its own" } else { "the server's" };
    match as_json {
        true => {
            print(serde_json::json!({"name": name, "quotas": key.quotas, "policy": key.policy}))
        }
        false => print(format_args!(
            "{name}: {running} running, {sessions} live, {paused} paused{memory}; {policy} policy"
        )),
    };
}
