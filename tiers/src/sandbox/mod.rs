//! Driving one sandbox, whatever its tier.

mod agent_client;
mod backend;
mod files;
mod link;
mod run;
mod run_state;
mod serve;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rung_wire::{FromGuest, Setup, ToGuest};

pub use self::agent_client::{AgentClient, AgentStream, Tunnel, os_error, unanswered};
pub use self::backend::{ContextHost, ContextSpec, SandboxBackend, index_failure};
pub use self::files::serve_file_request;
pub use self::link::{Connection, Link, MemoryGuest};
pub use self::run::{Limits, Ran};
pub(crate) use self::run_state::DetachedProgram;
use crate::{Backend, Error, Layer, Result, SavedSandbox};

/// A place to run programs in, one at a time. Dropping it ends them.
pub struct Sandbox {
    connection: Connection,
    backend: Box<dyn SandboxBackend>,
}

impl Sandbox {
    /// Opens a sandbox's stream on `link`. Nothing is sent yet.
    pub async fn open(link: Arc<Link>, backend: impl SandboxBackend) -> Result<Self> {
        Ok(Self::from_parts(Connection::open(link).await?, Box::new(backend)))
    }

    /// Opens a sandbox whose guest is played by the caller, with no child process.
    pub async fn in_memory(backend: impl SandboxBackend) -> Result<(Self, MemoryGuest)> {
        let (link, guest) = Link::in_memory();
        Ok((Self::open(link, backend).await?, guest))
    }

    /// Puts a sandbox together from its stream and its back end.
    pub fn from_parts(connection: Connection, backend: Box<dyn SandboxBackend>) -> Self {
        Self { connection, backend }
    }

    /// Takes the sandbox apart into its stream and its back end.
    pub fn into_parts(self) -> (Connection, Box<dyn SandboxBackend>) {
        (self.connection, self.backend)
    }

    /// Returns the back end, if its type is `T`.
    pub fn backend_as<T: SandboxBackend>(&self) -> Option<&T> {
        let backend: &dyn Any = &*self.backend;
        backend.downcast_ref()
    }

    /// Returns the link that carries the sandbox's stream.
    pub fn link(&self) -> &Arc<Link> {
        self.connection.link()
    }

    /// Holds a message until the sandbox is next served.
    pub fn queue(&mut self, message: &ToGuest) -> Result<()> {
        self.connection.queue(message)
    }

    /// Between programs: sends what is queued, and waits for `answer` if there is to be one.
    pub async fn await_answer(&mut self, answer: Option<FromGuest>, limit: Duration) -> Result<()> {
        self.connection.await_answer(answer, limit).await
    }

    /// Returns what the sandbox runs on.
    pub fn backend(&self) -> Backend {
        self.backend.kind()
    }

    /// Whether the sandbox has an [agent](Self::agent_client), for commands, files and ports.
    pub fn has_agent(&self) -> bool {
        self.backend.has_agent()
    }

    /// Whether the sandbox can run another program.
    pub fn is_alive(&self) -> bool {
        !self.connection.is_broken && !self.link().channel.is_closed()
    }

    /// Returns the layers that the sandbox's jail lacks.
    pub fn weakened(&self) -> &[Layer] {
        self.link().weakened()
    }

    /// Returns why the package gateway last failed or refused the sandbox, if it has.
    pub fn index_failure(&self) -> Option<Error> {
        self.backend.index_failure()
    }

    /// Changes how much memory a wasm interpreter may grow by, from its next program on.
    pub fn limit_memory(&mut self, memory: u64) -> Result<()> {
        self.queue(&ToGuest::Open(Setup { memory, ..Setup::default() }))
    }

    /// Saves the sandbox in `folder`, between programs. Also returns the sandbox, unless it broke.
    pub async fn save(self, folder: &Path) -> (Result<SavedSandbox>, Option<Self>) {
        let (saved, sandbox) = self.backend.save(self.connection, folder).await;
        (saved, sandbox.filter(Self::is_alive))
    }

    /// Returns the error for a stream that has broken. A shared process that lives on keeps its
    /// other sandboxes.
    async fn lost(&mut self) -> Error {
        self.connection.is_broken = true;
        let link = self.link().clone();
        if self.backend.shares_process() && !link.ends_soon().await {
            tracing::warn!("a shared process dropped one of its sandboxes");
            return Error::failed("the process that held this sandbox dropped it");
        }
        link.lost().await
    }

    /// Kills the guest's process, and returns an error that says that it `did` something.
    async fn stop(&mut self, did: &str) -> Error {
        self.connection.is_broken = true;
        self.link().clone().stop(did).await
    }
}

/// Returns at most `length` characters of a guest's text, made safe to show in one of rung's lines.
pub fn printable(text: &str, length: usize) -> String {
    text.chars().take(length).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect()
}
