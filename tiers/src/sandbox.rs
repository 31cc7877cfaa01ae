//! Driving one sandbox, whatever its tier.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rung_egress::Gateway;
use rung_wire::{CodecError, Exit, FromGuest, Receiver, Sender, ToGuest};
use tokio::time::timeout;

use crate::child::Child;
use crate::error::Doing;
use crate::{
    Backend, Ending, Error, Job, Layer, Policy, Program, Report, Result, Streams, Workspace,
};

/// How long a guest has to obey a stop, before its process is killed.
const GRACE: Duration = Duration::from_secs(2);
/// How long a cell that is out of time has to end on an interrupt, which spares its session.
const WARNING: Duration = Duration::from_secs(1);
/// The bytes of a guest's readings that are kept. The wasm worker sends fewer.
const MAX_READINGS: usize = 11 << 20;
/// The characters of a guest's reason that are passed on.
const MAX_REASON: usize = 500;

/// A fresh place to run programs in. Dropping it ends them.
pub struct Sandbox {
    sender: Sender<ToGuest>,
    receiver: Receiver<FromGuest>,
    child: Arc<Child>,
    backend: Backend,
    was_killed: bool,
    pub(crate) gateway: Option<Gateway>,
}

/// What one program may take.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Its wall time.
    pub time: Duration,
    /// The bytes of its report that are read.
    pub report: u64,
}

impl Limits {
    /// Room for a report with as many outputs as `policy` allows.
    pub fn new(time: Duration, policy: &Policy) -> Self {
        Self { time, report: Report::ROOM.saturating_add(policy.max_output.0) }
    }
}

/// How a program ended.
#[derive(Debug)]
pub struct Ran {
    /// What its sandbox said.
    pub ending: Ending,
    /// Whether its time ran out. A cell may still have returned.
    pub timed_out: bool,
    /// Whether it was sent an interrupt.
    pub interrupted: bool,
    /// What it read of clocks and entropy in wasm, for the runner to give a rerun.
    pub readings: Vec<u8>,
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
    report_room: usize,
    readings: Vec<u8>,
    wants_stdin: bool,
    interrupted: bool,
}

impl Sandbox {
    /// Asks `child` for a sandbox, without waiting for it.
    pub(crate) async fn open(child: Arc<Child>, backend: Backend, job: &Job) -> Result<Self> {
        let Ok(stream) = child.channel.open().await else { return Err(child.lost().await) };
        let (mut sender, receiver) = rung_wire::split(stream);
        sender.queue(&ToGuest::Open(job.setup())).map_err(Error::denied)?;
        Ok(Self { sender, receiver, child, backend, was_killed: false, gateway: None })
    }

    /// Waits until the guest has set the sandbox up, and sets its clock.
    pub(crate) async fn ready(&mut self, limit: Duration) -> Result<()> {
        let answer = timeout(limit, async {
            self.sender.flush().await?;
            self.receiver.receive().await
        });
        match answer.await {
            Ok(Ok(Some(FromGuest::Ready))) => {
                let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                self.sender.queue(&ToGuest::SetClock(now)).doing("set the guest's clock")
            }
            Ok(_) => Err(self.child.lost().await),
            Err(_) => Err(self.child.stop(&format!("did not start in {limit:?}")).await),
        }
    }

    /// What it runs on.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Whether it can run another program.
    pub fn is_alive(&self) -> bool {
        !self.was_killed && !self.child.channel.is_closed()
    }

    /// The layers that its jail lacks.
    pub fn weakened(&self) -> &[Layer] {
        &self.child.weakened
    }

    /// Why the package index last failed it, if it has. pip shows that as a missing package.
    pub fn index_failure(&self) -> Option<Error> {
        self.gateway.as_ref()?.last_failure().map(Into::into)
    }

    /// Runs a program to its end, or until its time is up.
    pub async fn run(
        &mut self,
        program: Program,
        limits: Limits,
        workspace: &mut Workspace,
        streams: &mut Streams<'_>,
    ) -> Result<Ran> {
        let is_cell = matches!(program, Program::Cell(_));
        let report_room = limits.report.try_into().unwrap_or(usize::MAX);
        let mut progress = Progress { report_room, ..Progress::default() };
        let stages = [
            Some((ToGuest::Run(program), limits.time)),
            is_cell.then_some((ToGuest::Interrupt, self.backend.stretch(WARNING))),
            Some((ToGuest::Stop, GRACE)),
        ];
        let (mut exit, mut timed_out) = (None, false);
        for (message, time) in stages.into_iter().flatten() {
            self.sender.queue(&message).map_err(Error::denied)?;
            match timeout(time, self.serve(&mut progress, workspace, streams)).await {
                Ok(Err(_)) if timed_out => {}
                Ok(ended) => exit = Some(ended?),
                Err(_) => {
                    timed_out = true;
                    continue;
                }
            }
            break;
        }
        let exit = exit.unwrap_or_else(|| {
            self.child.kill();
            self.was_killed = true;
            Exit { ending: Ending::Stopped, cpu: limits.time, peak_memory: 0 }
        });
        let ending = match exit.ending {
            Ending::Escalate(_) if timed_out => Ending::Stopped,
            Ending::Escalate(reason) => Ending::Escalate(printable(&reason, MAX_REASON)),
            Ending::Failed(reason) => Ending::Failed(printable(&reason, MAX_REASON)),
            other => other,
        };
        Ok(Ran {
            ending,
            timed_out,
            interrupted: progress.interrupted || timed_out,
            readings: progress.readings,
            cpu: exit.cpu,
            peak_memory: exit.peak_memory,
            report: Report::parse(&progress.report),
        })
    }

    /// Answers the guest until its program ends. Cancelling it loses nothing.
    async fn serve(
        &mut self,
        progress: &mut Progress,
        workspace: &mut Workspace,
        streams: &mut Streams<'_>,
    ) -> Result<Exit> {
        let interrupter = streams.interrupter.0.clone();
        let mut interrupt = std::pin::pin!(interrupter.notified());
        loop {
            // A guest that does not read its answers is not heard either, so they cannot pile up.
            if self.sender.flush().await.is_err() {
                return Err(self.child.lost().await);
            }
            let answer = tokio::select! {
                biased;
                () = &mut interrupt => {
                    interrupt.set(interrupter.notified());
                    (progress.interrupted, progress.wants_stdin) = (true, false);
                    ToGuest::Interrupt
                }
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
            FromGuest::Report(bytes) => append(&mut self.report, &bytes, self.report_room),
            FromGuest::Readings(bytes) => append(&mut self.readings, &bytes, MAX_READINGS),
            FromGuest::Ready | FromGuest::File(_) | FromGuest::Ended(_) => {}
        }
    }
}

fn append(all: &mut Vec<u8>, more: &[u8], room: usize) {
    all.extend(&more[..more.len().min(room - all.len())]);
}

/// A guest's text, made safe to show as part of one of rung's own lines.
pub(crate) fn printable(text: &str, length: usize) -> String {
    text.chars().take(length).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect()
}
