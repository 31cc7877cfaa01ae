//! What a session's uploads and downloads share: their limits, and the way to its agent.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use rung_tiers::agent::{AgentRequest, Report};
use rung_tiers::{AgentStream, Error, PathError, Policy, Refusal, Status};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::Files;
use crate::handle::{PATIENCE, Result};

/// How often a transfer is begun, if a write or a fork gets in its way.
pub const ATTEMPTS: usize = 3;
/// Fewer than an agent's errands, so that slow readers leave room for commands.
const MAX_DOWNLOADS: usize = 32;

pub struct Transfers {
    /// The bytes of the uploads that have not been finished.
    pub(super) gathered: AtomicU64,
    pub(super) max_gathered: u64,
    /// Held while an old agent writes a file in place.
    pub(super) in_place: Mutex<()>,
    downloads: Arc<Semaphore>,
}

impl Transfers {
    pub fn new(policy: &Policy) -> Self {
        Self {
            gathered: AtomicU64::new(0),
            max_gathered: policy.disk.0.saturating_mul(2),
            in_place: Mutex::new(()),
            downloads: Semaphore::new(MAX_DOWNLOADS).into(),
        }
    }

    pub(super) async fn turn_to_download(&self) -> Result<OwnedSemaphorePermit> {
        let Ok(Ok(turn)) = timeout(PATIENCE, self.downloads.clone().acquire_owned()).await else {
            let error = Error::denied(format!("the session has {MAX_DOWNLOADS} downloads already"));
            return Err(Error { status: Status::Quota, ..error.hint("finish some") }.into());
        };
        Ok(turn)
    }
}

impl Files {
    /// Sends an errand, and gives the first answer. `None` if the agent is older than that kind of
    /// errand, which it shows by closing the stream.
    pub(super) async fn begin(
        &self,
        errand: &AgentRequest,
    ) -> Result<Option<(AgentStream, Report)>> {
        for _ in 0..ATTEMPTS {
            let door = self.live.door().await?;
            let mut conversation =
                timeout(PATIENCE, door.send(errand)).await.map_err(|_| silence(PATIENCE))??;
            match timeout(PATIENCE, conversation.hear()).await.map_err(|_| silence(PATIENCE))? {
                Err(Refusal::Rung(_)) if door.is_open() && self.live.has_door() => return Ok(None),
                // The machine was being saved.
                Err(Refusal::Rung(_)) => {}
                heard => return Ok(Some((conversation, heard?))),
            }
        }
        Err(Refusal::unanswered())
    }
}

pub async fn hear(conversation: &mut AgentStream, patience: Duration) -> Result<Report> {
    timeout(patience, conversation.hear()).await.map_err(|_| silence(patience))?
}

fn silence(patience: Duration) -> Refusal {
    Error::failed(format!("the sandbox did not answer in {patience:?}")).into()
}

pub fn refusal(error: PathError) -> Refusal {
    match error {
        PathError::Os(errno) => Refusal::os(errno, ""),
        PathError::Outside => Refusal::unanswered(),
    }
}
