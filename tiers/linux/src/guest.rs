//! A running agent as a sandbox's back end, in a machine or not: its channel, its connections to the
//! gateway, and parking it so that it can be saved.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use rung_egress::Gateway;
use rung_tiers::{
    Backend, Child, Connection, ContextHost, Doing, Error, JobNetwork, Link, Pipe, Result, Sandbox,
    SandboxBackend, SavedSandbox, tier_cannot,
};
use rung_wire::agent::MAX_STREAMS;
use rung_wire::{Channel, FromGuest, Incoming, Setup, ToGuest};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use crate::contexts::Contexts;
use crate::hosted::HostedProcess;
use crate::vm::{Machine, ReadyMachine};

/// How long an agent may take to start, and to answer between programs.
pub const START_TIMEOUT: Duration = Duration::from_secs(120);

/// What an agent runs in. Dropping it kills the agent.
pub enum Platform {
    Machine(Box<Machine>),
    Hosted(HostedProcess),
}

/// The back end of a sandbox that has an agent.
pub struct Guest {
    platform: Platform,
    gateway: watch::Sender<Gateway>,
    channel: ChannelGuard,
    /// Serves the guest's connections to the gateway, and ends with the channel.
    serving: JoinHandle<()>,
}

/// Closes a guest's channel when dropped, even if the sandboxes of its contexts still hold the link.
struct ChannelGuard(Weak<Link>);

impl Drop for ChannelGuard {
    fn drop(&mut self) {
        if let Some(link) = self.0.upgrade() {
            link.channel.close();
        }
    }
}

impl Platform {
    pub fn child(&self) -> &Arc<Child> {
        match self {
            Self::Machine(machine) => &machine.child,
            Self::Hosted(process) => &process.child,
        }
    }
}

impl Guest {
    /// Makes a sandbox of an agent that has answered a greeting on `pipe`. Without a `setup`, the job
    /// that the agent had goes on.
    pub async fn open(
        platform: Platform,
        pipe: Pipe,
        gateway: Gateway,
        setup: Option<Setup>,
    ) -> Result<Sandbox> {
        let (channel, incoming) = Channel::host(pipe, MAX_STREAMS);
        let gateway = watch::Sender::new(gateway);
        let serving = tokio::spawn(serve_connections(incoming, gateway.subscribe()));
        let link = Link::new(platform.child().clone(), channel);
        let may_be_restored = matches!(platform, Platform::Machine(_));
        let channel = ChannelGuard(Arc::downgrade(&link));
        let mut sandbox = Sandbox::open(link, Self { platform, gateway, channel, serving }).await?;

        if may_be_restored {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            sandbox.queue(&ToGuest::Wake { now, seed: rung_tiers::entropy()? })?;
        }
        let mut answer = None;
        if let Some(setup) = setup {
            sandbox.queue(&ToGuest::Open(setup))?;
            answer = Some(FromGuest::Ready);
        }
        sandbox.await_answer(answer, START_TIMEOUT).await?;
        Ok(sandbox)
    }

    /// Gives a job a sandbox that has run only rung's own steps.
    pub async fn assign(mut sandbox: Sandbox, gateway: Gateway, setup: Setup) -> Result<Sandbox> {
        let guest = sandbox.backend_as::<Self>().ok_or_else(has_no_agent)?;
        guest.gateway.send_replace(gateway);
        sandbox.queue(&ToGuest::Open(setup))?;
        sandbox.await_answer(Some(FromGuest::Ready), START_TIMEOUT).await?;
        Ok(sandbox)
    }

    /// Makes a sandbox's agent freeze its processes, write out its disk and leave its channel.
    pub async fn park(sandbox: Sandbox) -> Result<(Platform, Gateway)> {
        let (connection, backend) = sandbox.into_parts();
        let backend: Box<dyn std::any::Any + Send> = backend;
        let guest = backend.downcast::<Self>().map_err(|_| has_no_agent())?;
        guest.park_on(connection).await
    }

    async fn park_on(self, mut connection: Connection) -> Result<(Platform, Gateway)> {
        connection.queue(&ToGuest::Park)?;
        connection.await_answer(Some(FromGuest::Parked), START_TIMEOUT).await?;
        // The old channel must not read the answer to the next greeting.
        drop(self.channel);
        self.serving.await.doing("close the VM's channel")?;
        let gateway = self.gateway.borrow().clone();
        Ok((self.platform, gateway))
    }
}

#[async_trait]
impl SandboxBackend for Guest {
    fn kind(&self) -> Backend {
        match &self.platform {
            Platform::Machine(machine) => machine.spec.backend(),
            Platform::Hosted(process) => process.backend,
        }
    }

    async fn save(
        self: Box<Self>,
        connection: Connection,
        folder: &Path,
    ) -> (Result<SavedSandbox>, Option<Sandbox>) {
        if matches!(self.platform, Platform::Hosted(_)) {
            let error = cannot_save(self.kind());
            return (Err(error), Some(Sandbox::from_parts(connection, self)));
        }
        let backend = self.kind();
        let (mut machine, gateway) = match self.park_on(connection).await {
            Ok((Platform::Machine(machine), gateway)) => (*machine, gateway),
            Ok((Platform::Hosted(_), _)) => return (Err(cannot_save(backend)), None),
            Err(error) => return (Err(error), None),
        };
        let saved = machine.save(folder).await;
        let saved = saved.and_then(|()| crate::vm::describe(&machine.spec, folder));
        let reopened = async { ReadyMachine::greet(machine).await?.open(gateway, None).await };
        let reopened = reopened.await.inspect_err(|error| {
            tracing::warn!(error = error.message, "a VM did not go on after it was saved");
        });
        (saved, reopened.ok())
    }

    fn has_agent(&self) -> bool {
        true
    }

    fn index_failure(&self) -> Option<Error> {
        rung_tiers::index_failure(&self.gateway.borrow())
    }

    fn context_host(&self) -> Option<Arc<dyn ContextHost>> {
        Some(Arc::new(Contexts::new(self.gateway.subscribe())))
    }
}

/// Returns the error for a back end whose sandboxes cannot be saved.
pub fn cannot_save(backend: Backend) -> Error {
    tier_cannot(backend.tier(), "pause or fork a session")
}

fn has_no_agent() -> Error {
    Error::failed("the sandbox has no agent")
}

/// Hands each stream that the guest opens to the gateway that it has at that time.
async fn serve_connections(mut incoming: Incoming, gateway: watch::Receiver<Gateway>) {
    let mut connections = JoinSet::new();
    while let Some(stream) = incoming.recv().await {
        while connections.try_join_next().is_some() {}
        let gateway = gateway.borrow().clone();
        connections.spawn(async move { JobNetwork::serve(&gateway, stream).await });
    }
}
