//! Reaching the agent in a shared session's VM, which is started for the first request.

use std::pin::pin;
use std::time::Duration;

use rung_tiers::agent::{AgentRequest, Report};
use rung_tiers::{AgentClient, AgentStream, Error, ErrorCode, Result};
use tokio::task::unconstrained;
use tokio::time::timeout;

use super::SessionHandle;
use crate::session::{Activity, SessionStatus};

/// How long an agent may take over a request that waits for no program.
pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);

impl SessionHandle {
    /// Whether the VM takes requests at this moment.
    pub(super) fn is_connected(&self) -> bool {
        self.read_status(|status| status.vm_link().is_some())
    }

    /// Returns the client of the VM's agent, after starting the VM if it must.
    pub(super) async fn agent(&self) -> Result<AgentClient> {
        let mut connected = pin!(self.until_connected());
        // A running cell may climb, and so start the VM long before this gets the turn.
        tokio::select! {
            biased;
            agent = &mut connected => agent,
            placed = self.start_vm() => {
                placed?;
                connected.await
            }
        }
    }

    /// Waits until the session has a VM that takes requests, and returns the client of its agent.
    pub(super) async fn until_connected(&self) -> Result<AgentClient> {
        let mut status = self.0.session.status.subscribe();
        let is_settled = |status: &SessionStatus| status.has_ended() || status.vm_link().is_some();
        let status = status.wait_for(is_settled).await.map_err(|_| Error::ended())?;
        let link = status.vm_link().filter(|_| !status.has_ended());
        link.map(|link| link.agent).ok_or_else(Error::ended)
    }

    async fn start_vm(&self) -> Result<()> {
        let cells = self.0.cells.clone();
        let placed = self.order(move |session, mut answer| {
            Box::pin(async move {
                // Yielding on the way to the queue would let a later order overtake this one.
                let mut turn = tokio::select! {
                    biased;
                    () = unconstrained(answer.closed()) => return,
                    turn = unconstrained(session.take_turn_for_vm()) => turn,
                };
                let placed = tokio::select! {
                    placed = session.place_agent_request(&mut turn) => placed,
                    error = cells.given_up() => {
                        cells.note_dropped_work(session);
                        Err(error)
                    }
                };
                drop(answer.send(placed));
            })
        });
        placed.await?
    }

    /// Sends an agent request, and returns its stream and the first answer.
    pub(super) async fn begin(&self, request: AgentRequest) -> Result<(AgentStream, Report)> {
        let agent = self.agent().await?;
        let activity = match &request {
            AgentRequest::Start(_) => Some(Activity::Command),
            AgentRequest::Path(request) if request.action.writes() => Some(Activity::FileRequest),
            _ => None,
        };
        if activity == Some(Activity::Command) {
            self.0.job_context.network().log_in_current_span();
        }
        let _active = activity.map(|activity| self.0.session.activity.begin(activity));
        self.0.session.activity.wait_for_tmp().await;
        // A command's input waits for room.
        let limit =
            if matches!(request, AgentRequest::Input(..)) { Duration::MAX } else { ANSWER_TIMEOUT };
        let asking = async {
            let mut stream = agent.send(&request).await?;
            stream.receive().await.map(|report| (stream, report))
        };
        match timeout(limit, asking).await.map_err(|_| silence(limit))? {
            Err(error) if is_broken(&error) && self.has_ended() => Err(Error::ended()),
            answer => answer,
        }
    }

    /// Sends an agent request that has one answer.
    pub(super) async fn ask(&self, request: AgentRequest) -> Result<Report> {
        self.begin(request).await.map(|(_, report)| report)
    }
}

/// Whether a request failed on its way, and was neither refused by the sandbox nor too late for the
/// session.
pub(super) fn is_broken(error: &Error) -> bool {
    error.errno.is_none() && error.code != ErrorCode::Ended
}

/// Waits up to `limit` for an agent's next report.
pub(super) async fn receive(stream: &mut AgentStream, limit: Duration) -> Result<Report> {
    timeout(limit, stream.receive()).await.map_err(|_| silence(limit))?
}

pub(super) fn silence(limit: Duration) -> Error {
    Error::failed(format!("the sandbox did not answer in {limit:?}"))
}
