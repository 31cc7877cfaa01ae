//! Further contexts in a Linux sandbox: each is an interpreter of the agent's, on a stream of its own.

mod old_agent;
#[cfg(test)]
mod tests;

use std::path::Path;

use async_trait::async_trait;
use rung_egress::Gateway;
use rung_tiers::{
    AgentClient, Backend, Connection, ContextHost, ContextSpec, Error, Result, Sandbox,
    SandboxBackend, SavedSandbox, os_error, unanswered,
};
use rung_wire::LinuxState;
use rung_wire::agent::{AgentRequest, ContextOptions, Report};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::guest::START_TIMEOUT;

/// Opens the contexts of one guest.
pub struct Contexts {
    gateway: watch::Receiver<Gateway>,
}

/// The back end of a context's sandbox. The guest belongs to the sandbox that it was opened from.
struct ContextBackend {
    kind: Backend,
    gateway: watch::Receiver<Gateway>,
}

impl Contexts {
    pub fn new(gateway: watch::Receiver<Gateway>) -> Self {
        Self { gateway }
    }
}

#[async_trait]
impl ContextHost for Contexts {
    async fn open_context(&self, agent: &AgentClient, spec: &ContextSpec) -> Result<Sandbox> {
        let backend = ContextBackend { kind: agent.backend(), gateway: self.gateway.clone() };
        let options =
            ContextOptions { id: spec.id.clone(), folder: spec.cwd.clone(), as_root: spec.as_root };
        // An open context does not count among the agent requests that are under way.
        let link = agent.link()?;
        let stream = link.channel.open().await.map_err(|_| unanswered())?;
        let (mut sender, mut receiver) = rung_wire::split(stream);
        sender.send(&AgentRequest::OpenContext(options.clone())).await.map_err(|_| unanswered())?;
        match timeout(START_TIMEOUT, receiver.receive()).await {
            Ok(Ok(Some(Report::Done))) => {
                let (sender, receiver) = rung_wire::retype(sender, receiver);
                let connection = Connection::with_stream(link, sender, receiver);
                Ok(Sandbox::from_parts(connection, Box::new(backend)))
            }
            Ok(Ok(Some(Report::Refused(errno, why)))) => Err(os_error(errno, &why)),
            Ok(Ok(None)) if agent.is_open() => {
                tracing::debug!("the agent has no contexts, so a command stands in for one");
                let (sandbox, guest) = Sandbox::in_memory(backend).await?;
                tokio::spawn(old_agent::serve(guest, agent.clone(), options));
                Ok(sandbox)
            }
            _ => Err(unanswered()),
        }
    }

    async fn linux_state(&self, agent: &AgentClient) -> Result<Option<LinuxState>> {
        let mut stream = agent.send(&AgentRequest::Inspect).await?;
        match timeout(START_TIMEOUT, stream.receive()).await.map_err(|_| unanswered())? {
            Ok(Report::State(state)) => Ok(Some(state.bounded())),
            // An agent that is older than the request closes the stream.
            Err(error) if error.errno.is_none() && agent.is_open() => Ok(None),
            Err(error) => Err(error),
            Ok(_) => Err(unanswered()),
        }
    }
}

#[async_trait]
impl SandboxBackend for ContextBackend {
    fn kind(&self) -> Backend {
        self.kind
    }

    async fn save(
        self: Box<Self>,
        connection: Connection,
        _folder: &Path,
    ) -> (Result<SavedSandbox>, Option<Sandbox>) {
        let error = Error::failed("a context is saved only with the sandbox that holds it");
        (Err(error), Some(Sandbox::from_parts(connection, self)))
    }

    fn shares_process(&self) -> bool {
        true
    }

    fn has_agent(&self) -> bool {
        true
    }

    fn index_failure(&self) -> Option<Error> {
        rung_tiers::index_failure(&self.gateway.borrow())
    }
}
