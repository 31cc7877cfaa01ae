//! Reading a command's output, on whichever tier it ran.

use std::time::Duration;

use futures_util::future::BoxFuture;
use rung_tiers::agent::{AgentRequest, Output, Report};
use rung_tiers::{AgentStream, Ending, Error, Escalation, Result, TierName, unanswered};
use tokio::time::Instant;

use super::SessionHandle;
use super::agent::is_broken;
use crate::session::{EndedCommand, KeptOutput};

/// How long past a command's timeout the host waits to hear that it has ended.
const EXIT_GRACE: Duration = Duration::from_secs(60);

/// Reads one command's output. Dropping it leaves the command running.
pub struct Follower {
    pid: u32,
    position: u64,
    tier: TierName,
    escalation: Option<Escalation>,
    /// When the guest should long have ended the command.
    deadline: Option<Instant>,
    source: Source,
    has_gap: bool,
}

enum Source {
    /// The command has ended in wasm, and this is the rest of its output.
    Ended(KeptOutput, Ending),
    Agent(SessionHandle, Connection),
}

enum Connection {
    Open(AgentStream),
    /// Saving a machine closes its streams.
    Reopening(BoxFuture<'static, Result<(AgentStream, Report)>>),
}

/// What a command has done.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CommandEvent {
    /// The command wrote this.
    Output(Output),
    /// The command is over. [`Ending::Stopped`] means that its time ran out.
    Exited(Ending),
}

impl Follower {
    /// Reads from `from`, or the oldest output that is kept; or else only the ending.
    pub(super) fn of_ended(
        session: &SessionHandle,
        ended: EndedCommand,
        from: Option<u64>,
    ) -> Self {
        let EndedCommand { pid, ending, mut output, .. } = ended;
        let tier = session.0.lower_tier_of_commands.unwrap_or_else(|| session.tier());
        let position = output.skip_to(from);
        let source = Source::Ended(output, ending);
        Self { pid, position, tier, escalation: None, deadline: None, source, has_gap: false }
    }

    /// Has the agent start a command, or follow one.
    pub(super) async fn attach(session: &SessionHandle, request: AgentRequest) -> Result<Self> {
        let (stream, Report::Started(pid, position)) = session.begin(request).await? else {
            return Err(unanswered());
        };
        let tier = session.tier();
        let source = Source::Agent(session.clone(), Connection::Open(stream));
        Ok(Self { pid, position, tier, escalation: None, deadline: None, source, has_gap: false })
    }

    /// Takes note of a new command's time limit, and of why it is in Linux.
    pub(super) fn started_with(
        self,
        timeout: Option<Duration>,
        escalation: Option<Escalation>,
    ) -> Self {
        let limit = timeout.map(|timeout| timeout.saturating_add(EXIT_GRACE));
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        Self { deadline, escalation, ..self }
    }

    /// Returns the tier that runs the command, or has run it.
    pub fn tier(&self) -> TierName {
        self.tier
    }

    /// Returns why the command left wasm, or never entered it. Only its first follower knows.
    pub fn escalation(&self) -> Option<&Escalation> {
        self.escalation.as_ref()
    }

    /// Returns the command's process id in its sandbox.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Returns where the next output begins.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Whether output was lost while the VM was being saved. A line on standard error says where.
    pub fn has_gap(&self) -> bool {
        self.has_gap
    }

    /// Waits for what the command does next. It is cancel-safe.
    pub async fn next(&mut self) -> Result<CommandEvent> {
        let Some(deadline) = self.deadline else { return self.receive().await };
        tokio::select! {
            biased;
            () = tokio::time::sleep_until(deadline) => Ok(CommandEvent::Exited(Ending::Stopped)),
            event = self.receive() => event,
        }
    }

    async fn receive(&mut self) -> Result<CommandEvent> {
        let mut has_reopened = false;
        loop {
            let (session, connection) = match &mut self.source {
                Source::Agent(session, connection) => (session, connection),
                Source::Ended(output, ending) => {
                    let Some(piece) = output.next_piece() else {
                        return Ok(CommandEvent::Exited(ending.clone()));
                    };
                    return Ok(self.pass_on(piece));
                }
            };
            let report = match connection {
                Connection::Open(stream) => stream.receive().await,
                Connection::Reopening(reopening) => {
                    let reopened = reopening.await;
                    *connection = Connection::Reopening(Box::pin(async { Err(Error::ended()) }));
                    let (stream, started) = reopened?;
                    *connection = Connection::Open(stream);
                    has_reopened = true;
                    match started {
                        Report::Started(_, next) if next > self.position => {
                            return Ok(self.skip_to(next));
                        }
                        _ => continue,
                    }
                }
            };
            match report {
                Ok(Report::Output(output)) => return Ok(self.pass_on(output)),
                Ok(Report::Exited(ending)) => return Ok(CommandEvent::Exited(ending)),
                Err(error) if is_broken(&error) && (!has_reopened || !session.is_connected()) => {
                    let session = session.clone();
                    let again = AgentRequest::Follow(self.pid, Some(self.position));
                    let reopening = async move { session.begin(again).await };
                    *connection = Connection::Reopening(Box::pin(reopening));
                }
                _ => return Err(unanswered()),
            }
        }
    }

    fn pass_on(&mut self, output: Output) -> CommandEvent {
        self.position = output.position.saturating_add(output.bytes.len() as u64);
        CommandEvent::Output(output)
    }

    /// Goes on from a later position, and returns the line that tells of the gap.
    fn skip_to(&mut self, next: u64) -> CommandEvent {
        let position = std::mem::replace(&mut self.position, next);
        self.has_gap = true;
        let bytes = format!("\nrung: {} bytes of output were lost here\n", next - position).into();
        CommandEvent::Output(Output { position, is_stderr: true, bytes })
    }
}
