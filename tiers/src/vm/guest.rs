//! An agent as a sandbox, in a machine or not: its channel, and parking it so that it can be saved.

use std::path::Path;
use std::sync::Arc;

use rung_egress::Gateway;
use rung_wire::agent::MAX_STREAMS;
use rung_wire::{Channel, FromGuest, Setup, ToGuest};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use super::machine::{Machine, START_LIMIT};
use super::spec::Spec;
use crate::child::{Child, Link, Pipe};
use crate::error::Doing;
use crate::sandbox::Home;
use crate::{Backend, Error, Result, Sandbox};

/// A machine whose agent has answered, and that has been told nothing yet.
pub struct Greeted(Machine, Pipe);

/// What an agent runs in.
pub enum Base {
    Machine(Box<Machine>),
    Native(Backend, Arc<Child>),
}

/// What a sandbox with an agent stands on.
pub struct Guest {
    pub base: Base,
    gateway: watch::Sender<Gateway>,
    /// Ends with the channel.
    serving: JoinHandle<()>,
}

impl Base {
    pub fn backend(&self) -> Backend {
        match self {
            Self::Machine(machine) => machine.spec.backend(),
            Self::Native(backend, _) => *backend,
        }
    }

    pub fn child(&self) -> &Arc<Child> {
        match self {
            Self::Machine(machine) => &machine.child,
            Self::Native(_, child) => child,
        }
    }

    /// Only a machine can be saved.
    pub fn machine(&self) -> Result<&Machine> {
        match self {
            Self::Machine(machine) => Ok(machine),
            Self::Native(backend, _) => Err(backend.tier().cannot("pause or fork a session")),
        }
    }
}

impl Greeted {
    pub async fn new(machine: Machine) -> Result<Self> {
        machine.greet().await.map(|pipe| Self(machine, pipe))
    }

    pub fn spec(&self) -> &Spec {
        &self.0.spec
    }

    /// Wakes the guest. Without a `setup`, the job that it had goes on.
    pub async fn open(self, gateway: Gateway, setup: Option<Setup>) -> Result<Sandbox> {
        Guest::open(Base::Machine(self.0.into()), self.1, gateway, setup).await
    }
}

impl Guest {
    /// Makes a sandbox of an agent that has answered a greeting on `pipe`.
    pub async fn open(
        base: Base,
        pipe: Pipe,
        gateway: Gateway,
        setup: Option<Setup>,
    ) -> Result<Sandbox> {
        let (channel, mut incoming) = Channel::host(pipe, MAX_STREAMS);
        let (gateway, served) = watch::channel(gateway);
        let serving = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Some(stream) = incoming.recv().await {
                while connections.try_join_next().is_some() {}
                let gateway = served.borrow().clone();
                connections.spawn(async move { gateway.serve(stream).await });
            }
        });
        let link = Arc::new(Link { child: base.child().clone(), channel });
        let may_have_slept = base.machine().is_ok();
        let home = Home::Vm(Box::new(Guest { base, gateway, serving }));
        let mut sandbox = Sandbox::new(link, home).await?;

        if may_have_slept {
            let now = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            sandbox.queue(&ToGuest::Wake { now, seed: crate::entropy()? })?;
        }
        let answer = setup.is_some().then_some(FromGuest::Ready);
        setup.map_or(Ok(()), |setup| sandbox.queue(&ToGuest::Open(setup)))?;
        sandbox.await_answer(answer, START_LIMIT).await?;
        Ok(sandbox)
    }

    /// Gives a job a sandbox that has run only rung's own steps.
    pub async fn assign(mut sandbox: Sandbox, gateway: Gateway, setup: Setup) -> Result<Sandbox> {
        let Home::Vm(guest) = sandbox.home() else {
            return Err(Error::failed("only an agent can take on a job"));
        };
        guest.gateway.send_replace(gateway);
        sandbox.queue(&ToGuest::Open(setup))?;
        sandbox.await_answer(Some(FromGuest::Ready), START_LIMIT).await?;
        Ok(sandbox)
    }

    /// What serves its connections.
    pub fn gateway(&self) -> Gateway {
        self.gateway.borrow().clone()
    }

    /// Makes the guest write out its disk and leave its channel.
    pub async fn leave(mut sandbox: Sandbox) -> Result<(Base, Gateway)> {
        sandbox.queue(&ToGuest::Park)?;
        sandbox.await_answer(Some(FromGuest::Parked), START_LIMIT).await?;
        let Home::Vm(guest) = sandbox.into_home() else {
            return Err(Error::failed("only an agent can be parked"));
        };
        // The old channel must not read the answer to the next greeting.
        guest.serving.await.doing("close the VM's channel")?;
        let gateway = guest.gateway.borrow().clone();
        Ok((guest.base, gateway))
    }

    /// As [`leave`](Self::leave), for a machine that is to be saved.
    pub async fn park(sandbox: Sandbox) -> Result<(Machine, Gateway)> {
        match Self::leave(sandbox).await? {
            (Base::Machine(machine), gateway) => Ok((*machine, gateway)),
            (Base::Native(..), _) => Err(Error::failed("only a VM can be saved")),
        }
    }

    /// Saves a sandbox's machine in `folder`, and gives the sandbox back unless it broke.
    pub async fn save(sandbox: Sandbox, folder: &Path) -> (Result<()>, Option<Sandbox>) {
        let (mut machine, gateway) = match Self::park(sandbox).await {
            Ok(parked) => parked,
            Err(error) => return (Err(error), None),
        };
        let saved = machine.save(folder).await;
        let again = async { Greeted::new(machine).await?.open(gateway, None).await };
        (saved, again.await.ok())
    }
}
