//! What the commands that serve have in common: their limits, their port, and their life.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use clap::Args;
use rung_api::{ByteSize, Error, Result, parse_duration};
use rung_scheduler::Data;
use rung_server::{App, Capacity, Keys};
use tokio::net::{TcpListener, TcpSocket};

use crate::config::CliConfig;
use crate::console::say;
use crate::progress::ProgressDisplay;
use crate::signals;

/// How long a server that has stopped waits for its child processes to end.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Limits {
    /// The policy of each key that has none of its own
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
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
    pub drain: Duration,
    /// The longest that a session is kept after it was paused for being idle [default: 7d]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    retention: Option<Duration>,
}

impl Limits {
    pub fn capacity(&self) -> Capacity {
        let usual = Capacity::of_this_host();
        Capacity {
            running: self.max_running.map_or(usual.running, usize::from),
            memory: self.max_memory.unwrap_or(usual.memory),
            queue: self.max_queue.map_or(usual.queue, usize::from),
        }
    }

    /// Sets the limits that a server does not start with.
    pub fn apply(&self, app: &App) {
        app.scheduler().keep_warm(self.warm.into());
        if let Some(time) = self.retention {
            app.set_retention(time);
        }
    }

    /// Returns whether a limit is given that only means something where jobs run.
    #[cfg(feature = "cluster")]
    pub fn are_for_jobs(&self) -> bool {
        self.policy.is_some()
            || self.max_running.is_some()
            || self.max_memory.is_some()
            || self.retention.is_some()
            || self.warm != 1
    }
}

/// Returns the routes of rung's own API, E2B's and MCP.
pub fn routes(app: &Arc<App>) -> Router {
    let own = rung_server::routes(app.clone()).merge(rung_mcp::routes(app.clone()));
    rung_e2b::wrap(app.clone(), own)
}

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    bind().map_err(|why: std::io::Error| {
        Error::denied(format!("cannot listen on {address}: {why}"))
            .hint("choose another with --listen")
    })
}

pub fn say_where(address: SocketAddr) {
    say(format_args!("listening on http://{address}"));
    if !address.ip().is_loopback() {
        say("keys and jobs cross the network in the clear, unless a proxy adds TLS");
    }
}

/// Waits for the signal that cuts draining short.
pub async fn second_signal(is_private: bool) {
    if !is_private {
        say("draining; a second signal ends it at once");
    }
    match signals::watch(is_private) {
        Ok(signal) => drop(signal.await),
        Err(_) => std::future::pending().await,
    }
}

/// Does `work` on a runtime with a thread for each processor.
pub fn on_threads(work: impl Future<Output = Result<()>>) -> Result<u8> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::failed(format!("cannot start: {error}")))?;
    let ended = runtime.block_on(work);
    runtime.shutdown_background();
    ended.map(|()| 0)
}

/// Does `work` with a server that keeps paused sessions in `paused_sessions`, and then ends all
/// that the server started.
pub fn host(
    config: &CliConfig,
    keys: Keys,
    capacity: Capacity,
    paused_sessions: Data,
    work: impl AsyncFnOnce(&Arc<App>) -> Result<()>,
) -> Result<u8> {
    let progress = Arc::new(ProgressDisplay::default());
    on_threads(async {
        let app = App::start(
            config.store()?,
            config.core()?,
            paused_sessions,
            keys,
            capacity,
            progress.clone(),
        )?;
        let ended = work(&app).await;
        let scheduler = app.scheduler().clone();
        progress.cancel();
        drop(app);
        let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, scheduler.shut_down()).await;
        ended
    })
}
