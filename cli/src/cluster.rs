//! `rung worker` and `rung serve --cluster`.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use rung_api::{Error, Result, TierName};
use rung_cluster::{Bus, Gateway, Login, SharedKeys, Tiers, Worker, WorkerOptions};
use rung_server::{App, Environment, Keys, token};
use tokio::sync::oneshot;

use crate::config::CliConfig;
use crate::console::say;
use crate::host::{Limits, host, listen, on_threads, routes, say_where, second_signal};
use crate::logging::LogOptions;
use crate::signals;

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterOptions {
    /// The cluster's NATS servers, as nats:// or tls://[USER:PASSWORD@]HOST:PORT, with commas between
    #[arg(long, value_name = "URL", env = "RUNG_CLUSTER", hide_env_values = true, global = true)]
    cluster: Option<String>,
    /// A NATS credentials file
    #[arg(long, value_name = "FILE", env = "RUNG_NATS_CREDS", global = true)]
    nats_creds: Option<PathBuf>,
    /// The authority of NATS's certificate, in place of the host's
    #[arg(long, value_name = "FILE", env = "RUNG_NATS_CA", global = true)]
    nats_ca: Option<PathBuf>,
    /// A certificate to show NATS
    #[arg(long, value_name = "FILE", env = "RUNG_NATS_CERT", requires = "nats_key", global = true)]
    nats_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", env = "RUNG_NATS_KEY", requires = "nats_cert", global = true)]
    nats_key: Option<PathBuf>,
    /// The copies of each stream, if this command is the one that makes them
    #[arg(long, value_name = "N", env = "RUNG_NATS_REPLICAS", default_value_t = 1, global = true)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=5))]
    nats_replicas: u8,
}

#[derive(Args)]
pub struct Work {
    /// What it serves: wasm takes new work, and vm what needs Linux [default: wasm, and vm with KVM]
    #[arg(long, value_name = "TIERS", value_delimiter = ',')]
    tiers: Vec<Tier>,
    /// What answers and metrics call it [default: the host's name]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    pub log: LogOptions,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Tier {
    Wasm,
    Vm,
}

fn parse_name(name: &str) -> std::result::Result<String, &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let is_fit = (1..=64).contains(&name.len()) && name.chars().all(is_plain);
    is_fit.then(|| name.into()).ok_or("use 1 to 64 letters, digits, `.`, `_` and `-`")
}

impl ClusterOptions {
    pub fn login(&self) -> Option<Login> {
        Some(Login {
            urls: self.cluster.clone().filter(|urls| !urls.is_empty())?,
            credentials: self.nats_creds.clone(),
            authority: self.nats_ca.clone(),
            identity: self.nats_cert.clone().zip(self.nats_key.clone()),
            replicas: self.nats_replicas.into(),
        })
    }
}

pub fn serve(login: &Login, address: SocketAddr, limits: &Limits) -> Result<u8> {
    if limits.are_for_jobs() {
        return Err(Error::denied("a gateway runs no jobs").hint(
            "give --policy, --max-running, --max-memory, --retention and --warm to `rung worker`",
        ));
    }
    on_threads(async {
        let bus = Bus::connect(login).await?;
        let gateway = Gateway::start(bus.clone(), limits.capacity().queue).await?;
        let stopped = signals::watch(false)?;
        let listener = listen(address)?;
        say_where(listener.local_addr().map_err(Error::failed)?);
        if SharedKeys::read(&bus).await.is_ok_and(|keys| keys.is_empty()) {
            say("the cluster has no key yet: make one with `rung key new NAME --cluster URL`");
        }
        let stop = async {
            stopped.await;
            tokio::select! {
                () = gateway.drain(limits.drain) => {}
                () = second_signal(false) => {}
            }
        };
        rung_server::serve(listener, gateway.routes(), drop, stop).await;
        Ok(())
    })
}

pub fn work(Work { tiers, name, limits, cluster, .. }: Work, config: &CliConfig) -> Result<u8> {
    let login = cluster.login().ok_or_else(|| {
        Error::denied("a worker needs a cluster").hint("give --cluster URL, or set RUNG_CLUSTER")
    })?;
    let own_name = || parse_name(&rustix::system::uname().nodename().to_string_lossy()).ok();
    let name = name.or_else(own_name).unwrap_or("worker".into());
    // The object store has the copies that last.
    let (paused_sessions, _held) =
        config.data()?.temporary(&format!("worker-{}", &token()[..8]))?;
    let keys = Keys::given(limits.policy.as_deref(), Environment::of_process())?;
    let capacity = limits.capacity();
    host(config, keys, capacity, paused_sessions, async |app| {
        let tiers = Tiers {
            wasm: tiers.is_empty() || tiers.contains(&Tier::Wasm),
            vm: if tiers.is_empty() { !app.is_emulated() } else { tiers.contains(&Tier::Vm) },
        };
        limits.apply(app);
        let bus = Bus::connect(&login).await?;
        let mut stopped = Box::pin(signals::watch(false)?);
        tokio::select! {
            ready = set_up(app, tiers) => ready?,
            _ = &mut stopped => return Ok(()),
        }
        let options = WorkerOptions { name: name.clone(), tiers, max_jobs: capacity.running };
        let worker = Worker::join(bus, app.clone(), routes(app), options).await?;
        say(format_args!("{name} has joined, {}", describe(tiers, app)));
        let (draining, is_draining) = oneshot::channel();
        let stop = async {
            stopped.await;
            let _ = draining.send(());
            limits.drain
        };
        let second = async {
            is_draining.await.ok()?;
            second_signal(false).await;
            Some(())
        };
        tokio::select! {
            served = worker.serve(stop) => served,
            Some(()) = second => Ok(()),
        }
    })
}

/// Builds a worker's tiers before it joins, so that no job waits for it while another has room.
async fn set_up(app: &App, tiers: Tiers) -> Result<()> {
    let vm = async { if tiers.vm { app.ready(TierName::Vm).await } else { Ok(()) } };
    tokio::try_join!(app.scheduler().set_up_languages(), vm).map(drop)
}

fn describe(tiers: Tiers, app: &App) -> &'static str {
    if !tiers.vm {
        "with wasm alone: it hands over what needs Linux"
    } else if app.is_emulated() {
        "with VMs on software emulation, which is slow"
    } else {
        "with VMs on KVM"
    }
}
