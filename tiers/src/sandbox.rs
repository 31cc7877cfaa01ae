//! Driving one sandbox, whatever its tier.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rung_wire::{CodecError, Exit, FromGuest, Receiver, Sender, ToGuest, Window};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::child::Link;
use crate::error::Doing;
use crate::frozen::Kind;
use crate::{
    Backend, Ending, Error, Frozen, Layer, Outcome, Policy, Program, Report, Result, Shape, Status,
    Stdin, Streams, Workspace, vm, wasm,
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
    link: Arc<Link>,
    home: Home,
    was_killed: bool,
}

/// What a sandbox stands on.
pub(crate) enum Home {
    Wasm(Arc<wasm::Runtime>),
    Vm(Box<vm::Guest>),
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
    /// Opens its stream, on which nothing has been said yet.
    pub(crate) async fn new(link: Arc<Link>, home: Home) -> Result<Self> {
        let Ok(stream) = link.channel.open().await else { return Err(link.child.lost().await) };
        let (sender, receiver) = rung_wire::split(stream);
        Ok(Self { sender, receiver, link, home, was_killed: false })
    }

    pub(crate) fn into_home(self) -> Home {
        self.home
    }

    pub(crate) fn queue(&mut self, message: &ToGuest) -> Result<()> {
        self.sender.queue(message).map_err(Error::denied)
    }

    /// Sends what is queued, between programs, and waits for `answer` if there is to be one.
    pub(crate) async fn await_answer(
        &mut self,
        answer: Option<FromGuest>,
        limit: Duration,
    ) -> Result<()> {
        let Self { sender, receiver, link, .. } = self;
        let answered = timeout(limit, async {
            sender.flush().await.ok()?;
            // A guest that parks asks its file requests again, once it is next told to run.
            while answer.is_some() && Some(receiver.receive().await.ok()??) != answer {}
            Some(())
        });
        match answered.await {
            Ok(Some(())) => Ok(()),
            Ok(None) => Err(link.child.lost().await),
            Err(_) => Err(link.child.stop(&format!("did not answer in {limit:?}")).await),
        }
    }

    /// What it runs on.
    pub fn backend(&self) -> Backend {
        match &self.home {
            Home::Wasm(_) => Backend::Wasmtime,
            Home::Vm(guest) => guest.machine.spec.backend(),
        }
    }

    /// Whether it can run another program.
    pub fn is_alive(&self) -> bool {
        !self.was_killed && !self.link.channel.is_closed()
    }

    /// The layers that its jail lacks.
    pub fn weakened(&self) -> &[Layer] {
        &self.link.child.weakened
    }

    /// Why the gateway last failed or refused it, if it has. pip shows either as a missing package.
    pub fn index_failure(&self) -> Option<Error> {
        let Home::Vm(guest) = &self.home else { return None };
        let refusal = |why| Error::denied(why).hint("declare them, or use --packages allow");
        guest
            .gateway
            .last_failure()
            .map(Into::into)
            .or_else(|| guest.gateway.refusal().map(refusal))
    }

    /// Saves it in `folder`, between programs. Gives it back too, unless it broke.
    pub async fn freeze(mut self, folder: &Path) -> (Result<Frozen>, Option<Self>) {
        let (kind, parts) = match &self.home {
            Home::Wasm(runtime) => (Kind::Wasm, runtime.parts.to_vec()),
            Home::Vm(guest) => {
                let spec = &guest.machine.spec;
                (Kind::Vm(vm::Saved::of(spec).into()), spec.parts())
            }
        };
        let (saved, sandbox) = match kind {
            Kind::Wasm => (wasm::save(&mut self, folder).await, Some(self)),
            Kind::Vm(_) => vm::Guest::save(self, folder).await,
        };
        let frozen = saved.map(|()| Frozen { folder: folder.into(), shape: Shape(kind), parts });
        (frozen, sandbox.filter(Self::is_alive))
    }

    /// Runs a program whose output goes to nobody but the caller.
    pub async fn run_unseen(
        &mut self,
        program: Program,
        limits: Limits,
        workspace: &mut Workspace,
        stdin: &mut Stdin,
    ) -> Result<(Ran, Outcome)> {
        let mut events = drop;
        let mut streams = Streams::new(&Policy::default(), stdin, &mut events);
        let ran = self.run(program, limits, workspace, &mut streams).await?;
        let mut log = Outcome::new(Status::Ok);
        streams.finish(&mut log, true);
        Ok((ran, log))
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
            is_cell.then_some((ToGuest::Interrupt, self.backend().stretch(WARNING))),
            Some((ToGuest::Stop, GRACE)),
        ];
        let (mut exit, mut timed_out) = (None, false);
        for (message, time) in stages.into_iter().flatten() {
            self.queue(&message)?;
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
            self.link.child.kill();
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
                return Err(self.link.child.lost().await);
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
                Some(size) = resized(&mut streams.window) => ToGuest::Resize(size),
                message = self.receiver.receive() => match message {
                    Ok(Some(FromGuest::Ended(exit))) => return Ok(exit),
                    Ok(Some(FromGuest::File(request))) => ToGuest::File(workspace.handle(request)),
                    Ok(Some(message)) => {
                        progress.note(message, streams);
                        continue;
                    }
                    Ok(None) | Err(CodecError::Io(_)) => return Err(self.link.child.lost().await),
                    Err(error) => return Err(self.link.child.stop(&format!("sent nonsense: {error}")).await),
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
            FromGuest::WantNoStdin => self.wants_stdin = false,
            FromGuest::Report(bytes) => append(&mut self.report, &bytes, self.report_room),
            FromGuest::Readings(bytes) => append(&mut self.readings, &bytes, MAX_READINGS),
            FromGuest::Ready | FromGuest::Parked | FromGuest::File(_) | FromGuest::Ended(_) => {}
        }
    }
}

async fn resized(window: &mut Option<watch::Receiver<Window>>) -> Option<Window> {
    let window = window.as_mut()?;
    window.changed().await.ok().map(|()| *window.borrow())
}

fn append(all: &mut Vec<u8>, more: &[u8], room: usize) {
    all.extend(&more[..more.len().min(room - all.len())]);
}

/// A guest's text, made safe to show as part of one of rung's own lines.
pub(crate) fn printable(text: &str, length: usize) -> String {
    text.chars().take(length).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect()
}
