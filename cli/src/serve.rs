//! `rung serve` and `rung mcp`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use rung_scheduler::{Data, Error, Result, TierName};
use rung_server::{App, Capacity, Key, KeyFolder, Keys};

use crate::cluster::{self, Nats};
use crate::host::{Limits, host, listen, routes, say_where, second_signal};
use crate::options::Options;
use crate::words::{print, say};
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
    #[arg(long, conflicts_with = "cluster")]
    private: bool,
    #[command(flatten)]
    cluster: Nats,
}

#[derive(Args)]
pub struct Mcp {
    #[command(flatten)]
    options: Options,
}

pub fn serve(options: Serve) -> Result<u8> {
    if let Some(login) = options.cluster.login() {
        return cluster::serve(&login, options.listen, &options.limits);
    }
    let (keys, secret) = match options.private {
        true => {
            let text = options
                .limits
                .policy
                .as_deref()
                .map(rung_scheduler::PolicyFile::text)
                .transpose()?;
            let folder =
                options.limits.policy.as_deref().and_then(|it| it.parent()).unwrap_or(".".as_ref());
            let key = Key::from_policy(LOCAL, text.as_deref().unwrap_or(""), folder)?;
            let (keys, secret) =
                Keys::only(Arc::new(if text.is_some() { key } else { key.trusted() }));
            (keys, Some(secret))
        }
        false => (Keys::stored(&Data::from_env()?, options.limits.policy.as_deref())?, None),
    };
    let key_file = match secret {
        None => KeyFolder::of(&Data::from_env()?).add_first()?,
        Some(_) => None,
    };
    host(keys, options.limits.capacity(), Data::from_env()?, async |app| {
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
            let (mut stdin, mut nowhere) = (tokio::io::stdin(), tokio::io::sink());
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
        rung_server::serve(listener, routes(app), move |it| counted.count_response(it), stop).await;
        drained
    })
}

/// Tells the operator how to reach it, and has both tiers set up ahead of their first jobs.
fn announce(app: &Arc<App>, address: SocketAddr, key_file: Option<PathBuf>) {
    say_where(address);
    if let Some(path) = key_file {
        say(format_args!("the key \"default\" is in {}", path.display()));
    }
    let app = app.clone();
    tokio::spawn(async move {
        for tier in [TierName::Wasm, TierName::Vm] {
            if let Err(why) = app.ready(tier).await {
                say(format_args!("the {} tier is not ready: {why}", tier.as_str()));
            }
        }
    });
}

pub fn mcp(Mcp { options }: Mcp) -> Result<u8> {
    let key = Arc::new(Key::new("(mcp)", job::base(options)?));
    host(Keys::only(key.clone()).0, Capacity::of_this_host(), Data::from_env()?, async |app| {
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
