//! `rung serve` and `rung mcp`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use rung_api::{Error, Result, TierName};
use rung_scheduler::PolicyFile;
use rung_server::{App, Capacity, Environment, Key, KeyFolder, Keys};

use crate::config::CliConfig;
use crate::console::{print, say};
use crate::host::{Limits, host, listen, routes, say_where, second_signal};
use crate::logging::LogOptions;
use crate::options::Options;
use crate::{job, signals};

/// The key id that the paused sessions of private servers are kept under. No stored key can have it.
const LOCAL: &str = "(local)";

#[derive(Args)]
pub struct Serve {
    /// Where to listen; put TLS in front of any address but loopback
    #[arg(
        long,
        value_name = "IP:PORT",
        default_value = "127.0.0.1:7864",
        conflicts_with = "private"
    )]
    listen: SocketAddr,
    #[command(flatten)]
    limits: Limits,
    /// For a program's own use: print a new URL and key as JSON, and end when stdin does
    #[arg(long)]
    #[cfg_attr(feature = "cluster", arg(conflicts_with = "cluster"))]
    pub private: bool,
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    cluster: crate::cluster::ClusterOptions,
    #[command(flatten)]
    pub log: LogOptions,
}

#[derive(Args)]
pub struct Mcp {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    pub log: LogOptions,
}

pub fn serve(options: Serve, config: &CliConfig) -> Result<u8> {
    #[cfg(feature = "cluster")]
    if let Some(login) = options.cluster.login() {
        return crate::cluster::serve(&login, options.listen, &options.limits);
    }
    let data = config.data()?;
    let policy = options.limits.policy.as_deref();
    let environment = Environment::of_process();
    let (keys, secret) = if options.private {
        let (keys, secret) = Keys::only(Arc::new(private_key(policy, &environment)?));
        (keys, Some(secret))
    } else {
        (Keys::stored(&data, policy, environment)?, None)
    };
    let key_file = if options.private { None } else { KeyFolder::of(&data).add_first()? };
    host(config, keys, options.limits.capacity(), data, async |app| {
        options.limits.apply(app);
        let stopped = signals::watch(options.private)?;
        let listener =
            listen(if options.private { ([127, 0, 0, 1], 0).into() } else { options.listen })?;
        let address = listener.local_addr().map_err(Error::failed)?;
        match &secret {
            Some(key) => {
                print(serde_json::json!({"url": format!("http://{address}"), "key": key}));
            }
            None => announce(app, address, key_file),
        }
        let mut drained = Ok(());
        let stop = async {
            let mut stdin = tokio::io::stdin();
            let mut nowhere = tokio::io::sink();
            let time = tokio::select! {
                _ = stopped => options.limits.drain,
                _ = tokio::io::copy(&mut stdin, &mut nowhere), if options.private => {
                    app.remove_transient_sessions().await;
                    Duration::ZERO
                }
            };
            tokio::select! {
                result = app.drain(time) => drained = result,
                () = second_signal(options.private) => {}
            }
        };
        let counted = app.clone();
        rung_server::serve(
            listener,
            routes(app),
            move |status| counted.count_response(status),
            stop,
        )
        .await;
        drained
    })
}

/// Returns the one key of a private server. Without a policy file, it has no ceiling.
fn private_key(policy: Option<&Path>, environment: &Environment) -> Result<Key> {
    let Some(path) = policy else {
        return Key::from_policy(LOCAL, "", Path::new("."), environment).map(Key::trusted);
    };
    let folder = path.parent().unwrap_or(Path::new("."));
    Key::from_policy(LOCAL, &PolicyFile::text(path)?, folder, environment)
}

/// Tells the operator how to reach the server, and has the tiers set up ahead of their first jobs.
fn announce(app: &Arc<App>, address: SocketAddr, key_file: Option<PathBuf>) {
    say_where(address);
    if let Some(path) = key_file {
        say(format_args!("the key \"default\" is in {}", path.display()));
    }
    let app = app.clone();
    tokio::spawn(async move {
        for tier in [TierName::Wasm, TierName::Vm] {
            if app.scheduler().has_tier(tier)
                && let Err(why) = app.ready(tier).await
            {
                say(format_args!("the {} tier is not ready: {why}", tier.as_str()));
            }
        }
    });
}

pub fn mcp(Mcp { options, .. }: Mcp, config: &CliConfig) -> Result<u8> {
    let key = Arc::new(Key::new("(mcp)", job::server_defaults(options, config)?));
    host(config, Keys::only(key.clone()).0, Capacity::of_this_host(), config.data()?, async |app| {
        // One model seldom needs a second VM.
        app.scheduler().keep_warm(0);
        let stopped = signals::watch(false)?;
        let served = tokio::select! {
            served = rung_mcp::serve_stdio(app.clone(), key) => served,
            _ = stopped => Ok(()),
        };
        // No later process could tell whose they were.
        app.remove_transient_sessions().await;
        served
    })
}
