//! A machine as a sandbox: its channel, and parking it so that it can be saved.

use std::path::Path;
use std::sync::Arc;

use rung_egress::Gateway;
use rung_wire::{Channel, FromGuest, Setup, ToGuest};
use tokio::task::{JoinHandle, JoinSet};

use super::machine::{Machine, START_LIMIT};
use super::spec::Spec;
use crate::child::{Link, Pipe};
use crate::error::Doing;
use crate::sandbox::Home;
use crate::{Result, Sandbox};

/// The streams of one VM: its sandbox and its connections to the gateway. The agent has the same.
const MAX_STREAMS: usize = 64;

/// A machine whose agent has answered, and that has been told nothing yet.
pub struct Greeted(Machine, Pipe);

/// What a sandbox in a VM stands on.
pub struct Guest {
    pub machine: Machine,
    pub gateway: Gateway,
    /// Ends with the channel.
    serving: JoinHandle<()>,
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
        let Self(machine, pipe) = self;
        let (channel, mut incoming) = Channel::host(pipe, MAX_STREAMS);
        let served = gateway.clone();
        let serving = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Some(stream) = incoming.recv().await {
                while connections.try_join_next().is_some() {}
                let gateway = served.clone();
                connections.spawn(async move { gateway.serve(stream).await });
            }
        });
        let link = Arc::new(Link { child: machine.child.clone(), channel });
        let home = Home::Vm(Box::new(Guest { machine, gateway, serving }));
        let mut sandbox = Sandbox::new(link, home).await?;

        let now = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        sandbox.queue(&ToGuest::Wake { now, seed: crate::entropy()? })?;
        let answer = setup.is_some().then_some(FromGuest::Ready);
        setup.map_or(Ok(()), |setup| sandbox.queue(&ToGuest::Open(setup)))?;
        sandbox.await_answer(answer, START_LIMIT).await?;
        Ok(sandbox)
    }
}

impl Guest {
    /// Makes the guest write out its disk and leave its channel.
    pub async fn park(mut sandbox: Sandbox) -> Result<(Machine, Gateway)> {
        sandbox.queue(&ToGuest::Park)?;
        sandbox.await_answer(Some(FromGuest::Parked), START_LIMIT).await?;
        let Home::Vm(guest) = sandbox.into_home() else {
            return Err(crate::Error::failed("only a VM can be parked"));
        };
        // The old channel must not read the answer to the next greeting.
        guest.serving.await.doing("close the VM's channel")?;
        Ok((guest.machine, guest.gateway))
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
