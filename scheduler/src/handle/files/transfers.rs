//! What a session's uploads and downloads share: their limits, and the way to its agent.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use rung_tiers::agent::{AgentRequest, Report};
use rung_tiers::{AgentStream, Error, PathError, Policy, Result, os_error, unanswered};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::Files;
use crate::handle::agent::{ANSWER_TIMEOUT, is_broken, silence};

/// How often a transfer is begun, if a write or a fork gets in its way.
pub const ATTEMPTS: usize = 3;
/// The most downloads at once. It is fewer than an agent's requests, so that slow readers leave room for commands.
const MAX_DOWNLOADS: usize = 32;

/// One session's limits on its uploads and downloads.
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

    pub(super) async fn download_permit(&self) -> Result<OwnedSemaphorePermit> {
        match timeout(ANSWER_TIMEOUT, self.downloads.clone().acquire_owned()).await {
            Ok(Ok(permit)) => Ok(permit),
            _ => Err(Error::quota(format!("the session has {MAX_DOWNLOADS} downloads already"))
                .hint("finish some")),
        }
    }
}

impl Files {
    /// Sends an agent request, and returns the first answer. `None` if the agent is older than that
    /// kind of request, which it shows by closing the stream.
    pub(super) async fn begin(
        &self,
        request: &AgentRequest,
    ) -> Result<Option<(AgentStream, Report)>> {
        let too_slow = |_| silence(ANSWER_TIMEOUT);
        for _ in 0..ATTEMPTS {
            let agent = self.session.agent().await?;
            self.session.0.session.activity.wait_for_tmp().await;
            let mut stream =
                timeout(ANSWER_TIMEOUT, agent.send(request)).await.map_err(too_slow)??;
            match timeout(ANSWER_TIMEOUT, stream.receive()).await.map_err(too_slow)? {
                Ok(report) => return Ok(Some((stream, report))),
                Err(error) if !is_broken(&error) => return Err(error),
                Err(_) if agent.is_open() && self.session.is_connected() => return Ok(None),
                // The VM was being saved.
                Err(_) => {}
            }
        }
        Err(unanswered())
    }
}

/// Returns the error for a request that the host could not serve from the workspace.
pub fn host_error(error: PathError) -> Error {
    match error {
        PathError::Os(errno) => os_error(errno, ""),
        PathError::Outside => unanswered(),
    }
}
