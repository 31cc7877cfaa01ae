//! Driving one sandbox, whatever its tier.

use std::sync::Arc;
use std::time::Duration;

use rung_egress::Gateway;
use rung_wire::{CodecError, Exit, FromGuest, Receiver, Sender, ToGuest};
use tokio::time::timeout;

use crate::child::Child;
use crate::error::Doing;
use crate::runner::{MAX_REPORT, Report};
use crate::{Backend, Ending, Error, Layer, Policy, Program, Result, Streams, Workspace};

/// How long a guest has to obey a stop, before its process is killed.
const GRACE: Duration = Duration::from_secs(2);
/// The characters of a guest's reason that are passed on.
const MAX_REASON: usize = 500;

/// A fresh place to run programs in. Dropping it ends them.
pub struct Sandbox {
    sender: Sender<ToGuest>,
    receiver: Receiver<FromGuest>,
    child: Arc<Child>,
    backend: Backend,
    pub(crate) gateway: Option<Gateway>,
}

/// How a program ended.
#[derive(Debug)]
pub struct Ran {
    /// [`Ending::Stopped`] means that its time ran out.
    pub ending: Ending,
    /// Its processor time.
    pub cpu: Duration,
    /// The sandbox's peak memory, in bytes.
    pub peak_memory: u64,
    /// What the Python runner said.
    pub report: Report,
}

/// What is known of the running program, kept outside the futures that a deadline cancels.
#[derive(Default)]
struct Progress {
    report: Vec<u8>,
    wants_stdin: bool,
}

impl Sandbox {
    /// Asks `child` for a sandbox, without waiting for it.
    pub(crate) async fn open(child: Arc<Child>, backend: Backend, policy: &Policy) -> Result<Self> {
        let Ok(stream) = child.channel.open().await else { return Err(child.lost().await) };
        let (mut sender, receiver) = rung_wire::split(stream);
        sender.queue(&ToGuest::Open(policy.setup())).map_err(Error::denied)?;
        Ok(Self { sender, receiver, child, backend, gateway: None })
    }

    /// Waits until the guest has set the sandbox up.
    pub(crate) async fn ready(&mut self, limit: Duration) -> Result<()> {
        let answer = timeout(limit, async {
            self.sender.flush().await?;
            self.receiver.receive().await
        });
        match answer.await {
            Ok(Ok(Some(FromGuest::Ready))) => Ok(()),
            Ok(_) => Err(self.child.lost().await),
            Err(_) => Err(self.child.stop(&format!("did not start in {limit:?}")).await),
        }
    }

    /// What it runs on.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// The layers that its jail lacks.
    pub fn weakened(&self) -> &[Layer] {
        &self.child.weakened
    }

    /// Why the package index last failed it, if it has. pip shows that as a missing package.
    pub fn index_failure(&self) -> Option<Error> {
        self.gateway.as_ref()?.last_failure().map(Into::into)
    }

    /// Runs a program to its end, or for `limit`.
    pub async fn run(
        &mut self,
        program: Program,
        limit: Duration,
        workspace: &mut Workspace,
        streams: &mut Streams<'_>,
    ) -> Result<Ran> {
        self.sender.queue(&ToGuest::Run(program)).map_err(Error::denied)?;
        let mut progress = Progress::default();
        let exit = match timeout(limit, self.serve(&mut progress, workspace, streams)).await {
            Ok(exit) => exit?,
            Err(_) => {
                self.sender.queue(&ToGuest::Stop).doing("stop the job")?;
                let rest = timeout(GRACE, self.serve(&mut progress, workspace, streams)).await;
                let exit = rest.ok().and_then(Result::ok).unwrap_or_else(|| {
                    self.child.kill();
                    Exit { ending: Ending::Stopped, cpu: limit, peak_memory: 0 }
                });
                Exit { ending: Ending::Stopped, ..exit }
            }
        };
        let ending = match exit.ending {
            Ending::Escalate(reason) => Ending::Escalate(printable(&reason, MAX_REASON)),
            Ending::Failed(reason) => Ending::Failed(printable(&reason, MAX_REASON)),
            other => other,
        };
        let report = Report::parse(&progress.report);
        Ok(Ran { ending, cpu: exit.cpu, peak_memory: exit.peak_memory, report })
    }

    /// Answers the guest until its program ends. Cancelling it loses nothing.
    async fn serve(
        &mut self,
        progress: &mut Progress,
        workspace: &mut Workspace,
        streams: &mut Streams<'_>,
    ) -> Result<Exit> {
        loop {
            // A guest that does not read its answers is not heard either, so they cannot pile up.
            if self.sender.flush().await.is_err() {
                return Err(self.child.lost().await);
            }
            let answer = tokio::select! {
                biased;
                bytes = streams.stdin.next(), if progress.wants_stdin => {
                    progress.wants_stdin = false;
                    ToGuest::Stdin(bytes?)
                }
                message = self.receiver.receive() => match message {
                    Ok(Some(FromGuest::Ended(exit))) => return Ok(exit),
                    Ok(Some(FromGuest::File(request))) => ToGuest::File(workspace.handle(request)),
                    Ok(Some(message)) => {
                        progress.note(message, streams);
                        continue;
                    }
                    Ok(None) | Err(CodecError::Io(_)) => return Err(self.child.lost().await),
                    Err(error) => return Err(self.child.stop(&format!("sent nonsense: {error}")).await),
                },
            };
            self.sender.queue(&answer).doing("answer the guest")?;
        }
    }
}

impl Progress {
    /// Takes in a message that has no answer yet.
    fn note(&mut self, message: FromGuest, streams: &mut Streams<'_>) {
        match message {
            FromGuest::Stdout(bytes) => streams.write_stdout(bytes),
            FromGuest::Stderr(bytes) => streams.write_stderr(bytes),
            FromGuest::WantStdin => self.wants_stdin = true,
            FromGuest::Report(bytes) => {
                self.report.extend(&bytes[..bytes.len().min(MAX_REPORT - self.report.len())]);
            }
            FromGuest::Ready | FromGuest::File(_) | FromGuest::Ended(_) => {}
        }
    }
}

/// A guest's text, made safe to show as part of one of rung's own lines.
pub(crate) fn printable(text: &str, length: usize) -> String {
    text.chars().take(length).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect()
}
