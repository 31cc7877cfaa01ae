//! The part of a sandbox that differs from tier to tier.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use rung_egress::Gateway;

use crate::{
    AgentClient, Backend, Connection, Error, Hint, Language, LinuxState, Result, Sandbox,
    SavedSandbox,
};

/// What a [`Sandbox`] runs on. It lives as long as the sandbox, and may own its resources.
#[async_trait]
pub trait SandboxBackend: Any + Send + Sync {
    /// Returns the back end's name in results.
    fn kind(&self) -> Backend;

    /// Saves the sandbox in `folder`, between programs. Also returns the sandbox, put together
    /// again with [`Sandbox::from_parts`], unless it broke.
    async fn save(
        self: Box<Self>,
        connection: Connection,
        folder: &Path,
    ) -> (Result<SavedSandbox>, Option<Sandbox>);

    /// Whether the guest's process holds other sandboxes too, so that killing it is a last resort.
    fn shares_process(&self) -> bool {
        false
    }

    /// Whether the guest is rung's Linux agent, which takes [agent requests](AgentClient) and
    /// makes its tool calls through the gateway. Any other guest makes them on its own stream.
    fn has_agent(&self) -> bool {
        false
    }

    /// Returns why the package gateway last failed or refused the guest, if it has.
    fn index_failure(&self) -> Option<Error> {
        None
    }

    /// Returns what runs further contexts in the same guest, if it can hold any.
    fn context_host(&self) -> Option<Arc<dyn ContextHost>> {
        None
    }
}

/// Runs further contexts in a guest that has an agent. It must not keep that guest alive.
#[async_trait]
pub trait ContextHost: Send + Sync {
    /// Returns a sandbox for the context that `spec` names. Dropping that leaves the context as it is.
    async fn open_context(&self, agent: &AgentClient, spec: &ContextSpec) -> Result<Sandbox>;

    /// Returns what the guest has beyond its image, or `None` if its agent is too old to say.
    async fn linux_state(&self, agent: &AgentClient) -> Result<Option<LinuxState>>;
}

/// Names a further context in a guest, and says how its interpreter starts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ContextSpec {
    /// After a save or a restore, the same id leads to the same interpreter.
    pub id: String,
    /// The interpreter's language.
    pub language: Language,
    /// The folder in which the interpreter starts, if that is not the job's.
    pub cwd: Option<String>,
    /// Whether the interpreter runs as root.
    pub as_root: bool,
}

/// Returns why `gateway` last failed or refused its guest, if it has. pip shows either as a missing
/// package.
pub fn index_failure(gateway: &Gateway) -> Option<Error> {
    let refusal = |why| Error::denied(why).hint(Hint::DeclarePackages);
    gateway.last_failure().map(Error::from).or_else(|| gateway.refusal().map(refusal))
}
