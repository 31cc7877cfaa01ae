//! `rung key`.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};
use rung_api::{ByteSize, Result};
#[cfg(feature = "cluster")]
use rung_cluster::{Bus, SharedKeys};
use rung_server::{KeyFolder, Quotas, StoredKey};

use crate::config::CliConfig;
use crate::console::{print, say};
use crate::host::on_threads;

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    cluster: crate::cluster::ClusterOptions,
}

/// Where keys are kept.
enum KeyStore {
    Folder(KeyFolder),
    #[cfg(feature = "cluster")]
    Cluster(std::sync::Arc<Bus>),
}

#[derive(Subcommand)]
enum Command {
    /// Make a key and print it, this once. A running server takes it at once
    New {
        /// What the other `rung key` commands know it by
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
    /// Give a key a new secret and print it, this once. The old one stops working; its sessions go on
    Rotate {
        /// As it was made
        name: String,
    },
    /// Change a key's policy or quotas. Its secret stays, and its sessions go on
    Update(Update),
    /// List the keys by name
    List {
        /// Print one line of JSON for each
        #[arg(long)]
        json: bool,
    },
    /// Remove a key, and pause its live sessions. No later key gets them
    Remove {
        /// As it was made
        name: String,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
struct Update {
    /// As it was made
    name: String,
    /// What its jobs get, and the most that they may ask for. The key keeps a copy
    #[arg(long, value_name = "FILE", group = "change")]
    policy: Option<PathBuf>,
    /// Drop its own policy, for the server's
    #[arg(long, group = "change", conflicts_with = "policy")]
    no_policy: bool,
    /// Its jobs that run at once
    #[arg(long, value_name = "N", group = "change")]
    max_running: Option<usize>,
    /// Its live sessions
    #[arg(long, value_name = "N", group = "change")]
    max_sessions: Option<usize>,
    /// Its paused sessions
    #[arg(long, value_name = "N", group = "change")]
    max_paused: Option<usize>,
    /// What its jobs and sessions may take of the server's memory
    #[arg(long, value_name = "SIZE", group = "change")]
    max_memory: Option<ByteSize>,
    /// Let it take all of the server's memory
    #[arg(long, group = "change", conflicts_with = "max_memory")]
    no_max_memory: bool,
}

impl Update {
    fn apply(&self, key: &mut StoredKey) -> Result<()> {
        if self.policy.is_some() || self.no_policy {
            key.set_policy(self.policy.as_deref())?;
        }
        let quotas = &mut key.quotas;
        quotas.running = self.max_running.unwrap_or(quotas.running);
        quotas.sessions = self.max_sessions.unwrap_or(quotas.sessions);
        quotas.paused = self.max_paused.unwrap_or(quotas.paused);
        if self.max_memory.is_some() || self.no_max_memory {
            quotas.memory = self.max_memory;
        }
        Ok(())
    }
}

pub fn run(options: Options, config: &CliConfig) -> Result<u8> {
    on_threads(async {
        #[cfg(feature = "cluster")]
        if let Some(login) = options.cluster.login() {
            return KeyStore::Cluster(Bus::connect(&login).await?).run(options.command).await;
        }
        KeyStore::Folder(KeyFolder::of(&config.data()?)).run(options.command).await
    })
}

impl KeyStore {
    async fn run(self, command: Command) -> Result<()> {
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
                match &self {
                    Self::Folder(keys) => keys.add(&name, &key)?,
                    #[cfg(feature = "cluster")]
                    Self::Cluster(bus) => SharedKeys::add(bus, &name, &key).await?,
                }
                show_secret(&secret);
            }
            Command::Rotate { name } => show_secret(&match &self {
                Self::Folder(keys) => keys.rotate(&name)?,
                #[cfg(feature = "cluster")]
                Self::Cluster(bus) => SharedKeys::edit(bus, &name, |key| Ok(key.rotate())).await?,
            }),
            Command::Update(update) => {
                let apply = |key: &mut StoredKey| update.apply(key);
                match &self {
                    Self::Folder(keys) => keys.edit(&update.name, apply)?,
                    #[cfg(feature = "cluster")]
                    Self::Cluster(bus) => SharedKeys::edit(bus, &update.name, apply).await?,
                }
            }
            Command::List { json } => match &self {
                Self::Folder(keys) => {
                    for name in keys.names()? {
                        show(&name, &keys.read(&name)?, json);
                    }
                }
                #[cfg(feature = "cluster")]
                Self::Cluster(bus) => {
                    for (name, key) in SharedKeys::read(bus).await?.iter() {
                        show(name, key, json);
                    }
                }
            },
            Command::Remove { name } => match &self {
                Self::Folder(keys) => keys.remove(&name)?,
                #[cfg(feature = "cluster")]
                Self::Cluster(bus) => SharedKeys::remove(bus, &name).await?,
            },
        }
        Ok(())
    }
}

fn show_secret(secret: &str) {
    print(secret);
    say("keep it now: only its hash is stored");
}

fn show(name: &str, key: &StoredKey, as_json: bool) {
    let Quotas { running, sessions, paused, memory } = key.quotas;
    let memory = memory.map(|size| format!(", {size} of memory")).unwrap_or_default();
    let policy = if key.policy.is_some() { "its own" } else { "the server's" };
    if as_json {
        print(serde_json::json!({"name": name, "quotas": key.quotas, "policy": key.policy}))
    } else {
        print(format_args!(
            "{name}: {running} running, {sessions} live, {paused} paused{memory}; {policy} policy"
        ))
    };
}
