//! `rung serve` and `rung mcp`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use rung_scheduler::{ByteSize, Data, Error, Result, Store, TierName, parse_duration};
use rung_server::{App, Capacity, Key, Keys};
use tokio::net::TcpListener;

use crate::options::Options;
use crate::progress::Meter;
use crate::words::{print, say};
use crate::{job, signals};

/// The name that the paused sessions of private servers are kept under. No stored key can have it.
const LOCAL: &str = "(local)";
/// The wait for child processes to end.
const LAST_WAIT: Duration = Duration::from_secs(10);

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
    /// The policy of each key that has none of its own
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The jobs that run at once [default: 8 for each processor]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_running: Option<u16>,
    /// The memory that jobs and sessions may take together [default: 80% of the host's]
    #[arg(long, value_name = "SIZE")]
    max_memory: Option<ByteSize>,
    /// The requests that may wait for room [default: 256]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    max_queue: Option<u16>,
    /// The restored VMs that wait for each recent kind of job
    #[arg(long, value_name = "N", default_value_t = 1)]
    warm: u8,
    /// How long running jobs get after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    drain: Duration,
    /// For a program's own use: print a new URL and key as JSON, and end when stdin does
    #[arg(long)]
    private: bool,
}

#[derive(Args)]
pub struct Mcp {
    #[command(flatten)]
    options: Options,
}

pub fn serve(options: Serve) -> Result<u8> {
    let (keys, secret) = match options.private {
        true => {
            let text =
                options.policy.as_deref().map(rung_scheduler::PolicyFile::text).transpose()?;
            let folder =
                options.policy.as_deref().and_then(|it| it.parent()).unwrap_or(".".as_ref());
            let key = Key::from_policy(LOCAL, text.as_deref().unwrap_or(""), folder)?;
            let (keys, secret) =
                Keys::only(Arc::new(if text.is_some() { key } else { key.trusted() }));
            (keys, Some(secret))
        }
        false => (Keys::stored(&Data::from_env()?, options.policy.as_deref())?, None),
    };
    let usual = Capacity::of_this_host();
    let capacity = Capacity {
        running: options.max_running.map_or(usual.running, usize::from),
        memory: options.max_memory.unwrap_or(usual.memory),
        queue: options.max_queue.map_or(usual.queue, usize::from),
    };
    let key_file = match secret {
        None => keys.add_first().map(|_| keys.first_secret())?,
        Some(_) => None,
    };
    host(keys, capacity, async |app| {
        app.scheduler().keep_warm(options.warm.into());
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
        let routes = rung_server::routes(app.clone()).merge(rung_mcp::routes(app.clone()));
        let stop = async {
            let (mut stdin, mut nowhere) = (tokio::io::stdin(), tokio::io::sink());
            let time = tokio::select! {
                _ = stopped => options.drain,
                _ = tokio::io::copy(&mut stdin, &mut nowhere), if options.private => Duration::ZERO,
            };
            if !options.private {
                say("draining; a second signal ends the server at once");
            }
            let again = async { signals::watch(options.private).ok()?.await.into() };
            tokio::select! {
                () = app.drain(time) => {}
                Some::<i32>(_) = again => {}
            }
        };
        rung_server::serve(app, listener, rung_e2b::wrap(app.clone(), routes), stop).await;
        Ok(())
    })
}

fn listen(address: SocketAddr) -> Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() {
            tokio::net::TcpSocket::new_v4()
        } else {
            tokio::net::TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    bind().map_err(|why: std::io::Error| {
        Error::denied(format!("cannot listen on {address}: {why}"))
            .hint("choose another with --listen")
    })
}

/// Tells the operator how to reach it, and has both tiers set up ahead of their first jobs.
fn announce(app: &Arc<App>, address: SocketAddr, key_file: Option<PathBuf>) {
    say(format_args!("listening on http://{address}"));
    if let Some(path) = key_file {
        say(format_args!("the key \"default\" is in {}", path.display()));
    }
    if !address.ip().is_loopback() {
        say("keys and jobs cross the network in the clear, unless a proxy adds TLS");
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
    host(Keys::only(key.clone()).0, Capacity::of_this_host(), async |app| {
        // One model seldom needs a second VM.
        app.scheduler().keep_warm(0);
        let stopped = signals::watch(false)?;
        let served = tokio::select! {
            served = rung_mcp::serve_stdio(app.clone(), key) => served,
            _ = stopped => Ok(()),
        };
        app.drain(Duration::ZERO).await;
        served
    })
}

/// Does `work` with a server's state, and then ends all that it started.
fn host(
    keys: Keys,
    capacity: Capacity,
    work: impl AsyncFnOnce(&Arc<App>) -> Result<()>,
) -> Result<u8> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::failed(format!("cannot start: {error}")))?;
    let meter = Arc::new(Meter::default());
    let ended = runtime.block_on(async {
        let app = App::start(Store::from_env()?, Data::from_env()?, keys, capacity, meter.clone())?;
        let (ended, scheduler) = (work(&app).await, app.scheduler().clone());
        meter.cancel();
        drop(app);
        let _ = tokio::time::timeout(LAST_WAIT, scheduler.shut_down()).await;
        ended
    });
    runtime.shutdown_background();
    ended.map(|()| 0)
}
