//! Running one program in a sandbox, within its time.

use std::pin::Pin;
use std::time::{Duration, Instant};

use rung_wire::{CodecError, Exit, FromGuest, Setup, ToGuest, Window};
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::{Home, Sandbox, printable};
use crate::error::Doing;
use crate::{
    Calls, Ending, JobContext, Outcome, Policy, Program, Report, Result, Status, Stdin, Streams,
    Workspace,
};

/// How long a guest has to obey a stop, before its process is killed.
const GRACE: Duration = Duration::from_secs(2);
/// The same for a wasm worker, which stops its guests itself. It is late only if the host holds it
/// up, and killing it would end all of its sandboxes.
const WORKER_GRACE: Duration = Duration::from_secs(60);
/// How long a cell that is out of time has to end on an interrupt, which spares its session.
const WARNING: Duration = Duration::from_secs(1);
/// How often a guest is asked for its processor time: the more often, the less of it is left.
const SHORTEST_TURN: Duration = Duration::from_millis(10);
const LONGEST_TURN: Duration = Duration::from_secs(1);
/// The bytes of a guest's readings that are kept. The wasm worker sends fewer.
const MAX_READINGS: usize = 11 << 20;
/// The characters of a guest's reason that are passed on.
const MAX_REASON: usize = 500;

/// What one program may take.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Its wall time.
    pub time: Duration,
    /// Its processor time.
    pub cpu: Duration,
    /// The bytes of its report that are read.
    pub report: u64,
}

impl Limits {
    /// Room for a report with as many outputs as `policy` allows.
    pub fn new(time: Duration, policy: &Policy) -> Self {
        Self { time, cpu: Duration::MAX, report: Report::ROOM.saturating_add(policy.max_output.0) }
    }
}

/// How a program ended.
#[derive(Debug)]
pub struct Ran {
    /// What its sandbox said.
    pub ending: Ending,
    /// Whether its time ran out. A cell may still have returned.
    pub timed_out: bool,
    /// Whether that was its processor time.
    pub out_of_cpu: bool,
    /// Whether it was sent an interrupt.
    pub interrupted: bool,
    /// What it read of clocks and entropy in wasm, for the runner to give a rerun.
    pub readings: Vec<u8>,
    /// Its calls to tools in wasm, likewise.
    pub calls: Calls,
    /// Its processor time.
    pub cpu: Duration,
    /// The sandbox's peak memory, in bytes.
    pub peak_memory: u64,
    /// What the Python runner said.
    pub report: Report,
}

type Answer = Pin<Box<dyn Future<Output = Vec<u8>> + Send>>;

/// What is known of the running program, kept outside the futures that a deadline cancels.
#[derive(Default)]
struct Progress {
    report: Vec<u8>,
    report_room: usize,
    readings: Vec<u8>,
    calls: Calls,
    /// The number of the call that is under way, and its answer.
    calling: Option<(u32, Answer)>,
    wants_stdin: bool,
    interrupted: bool,
    cpu: Duration,
    /// The processor time at which it is stopped, while that applies.
    cpu_limit: Option<Duration>,
}

impl Sandbox {
    /// Changes how much memory a wasm interpreter may grow by, from its next program on.
    pub fn limit_wasm_memory(&mut self, memory: u64) -> Result<()> {
        self.queue(&ToGuest::Open(Setup { memory, ..Setup::default() }))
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
        let is_cell = matches!(program, Program::Cell(_) | Program::CellOf(..));
        let report_room = limits.report.try_into().unwrap_or(usize::MAX);
        let mut progress = Progress { report_room, ..Progress::default() };
        progress.cpu_limit = Some(limits.cpu);
        let grace = if matches!(self.home, Home::Wasm(_)) { WORKER_GRACE } else { GRACE };
        let stages = [
            Some((ToGuest::Run(program), limits.time)),
            is_cell.then_some((ToGuest::Interrupt, self.backend().stretch(WARNING))),
            Some((ToGuest::Stop, grace)),
        ];
        let (mut exit, mut timed_out) = (None, false);
        let stops = streams.interrupter.stops();
        for (message, time) in stages.into_iter().flatten() {
            // A cell that is stopped has had its interrupts.
            if matches!(message, ToGuest::Interrupt) && streams.interrupter.stops() != stops {
                continue;
            }
            self.queue(&message)?;
            match self.serve_for(time, &mut progress, workspace, streams).await {
                Some(Err(_)) if timed_out => {}
                Some(ended) => exit = Some(ended?),
                None => {
                    (timed_out, progress.cpu_limit) = (true, None);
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
            out_of_cpu: timed_out && progress.cpu >= limits.cpu,
            interrupted: progress.interrupted || timed_out,
            readings: progress.readings,
            calls: progress.calls,
            cpu: exit.cpu,
            peak_memory: exit.peak_memory,
            report: Report::parse(&progress.report),
        })
    }

    /// `None` if the program runs out of wall or processor time. A wait for approval does not count.
    async fn serve_for(
        &mut self,
        time: Duration,
        progress: &mut Progress,
        workspace: &mut Workspace,
        streams: &mut Streams<'_>,
    ) -> Option<Result<Exit>> {
        let interrupter = streams.interrupter.running.clone();
        let mut interrupt = (&*interrupter, std::pin::pin!(interrupter.notified()));
        let (start, waited) = (Instant::now(), streams.job_context.waited());
        let stops = streams.interrupter.stops();
        let mut left = time;
        loop {
            let cpu_left = progress.cpu_limit.map_or(left, |it| it.saturating_sub(progress.cpu));
            let turn = left.min((cpu_left / 4).clamp(SHORTEST_TURN, LONGEST_TURN));
            match timeout(turn, self.serve(&mut interrupt, progress, workspace, streams)).await {
                Ok(ended) => return ended.transpose(),
                Err(_) => streams.warn(),
            }
            if progress.cpu_limit.is_some() && streams.interrupter.stops() != stops {
                return None;
            }
            let excused = progress
                .cpu_limit
                .map_or(Duration::ZERO, |_| streams.job_context.waited().saturating_sub(waited));
            left = time.saturating_add(excused).checked_sub(start.elapsed())?;
            // A guest that reads nothing is not asked again.
            if progress.cpu_limit.is_some_and(|it| it < Duration::MAX) && self.sender.queued() == 0
            {
                self.queue(&ToGuest::Measure).ok()?;
            }
        }
    }

    /// Answers the guest until its program ends, or is out of processor time. Cancelling it loses
    /// nothing.
    async fn serve<'a>(
        &mut self,
        (interrupter, interrupt): &mut (&'a Notify, Pin<&mut Notified<'a>>),
        progress: &mut Progress,
        workspace: &mut Workspace,
        streams: &mut Streams<'_>,
    ) -> Result<Option<Exit>> {
        loop {
            // A guest that does not read its answers is not heard either, so they cannot pile up.
            if self.sender.flush().await.is_err() {
                return Err(self.lost().await);
            }
            let room = streams.room(progress.interrupted || progress.cpu_limit.is_none());
            let answer = tokio::select! {
                biased;
                () = interrupt.as_mut() => {
                    interrupt.set(interrupter.notified());
                    (progress.interrupted, progress.wants_stdin) = (true, false);
                    ToGuest::Interrupt
                }
                bytes = streams.stdin.next(), if progress.wants_stdin => {
                    progress.wants_stdin = false;
                    ToGuest::Stdin(bytes?)
                }
                Some((number, answer)) = answered(&mut progress.calling) => {
                    progress.calls.end(&answer);
                    ToGuest::Result(number, answer)
                }
                Some(visit) = async { streams.visits.as_mut()?.recv().await } => {
                    visit(workspace);
                    continue;
                }
                Some(size) = resized(&mut streams.window) => ToGuest::Resize(size),
                message = async { room.await; self.receiver.receive().await } => match message {
                    Ok(Some(FromGuest::Ended(exit))) => return Ok(Some(exit)),
                    Ok(Some(FromGuest::File(request))) => ToGuest::File(workspace.handle(request)),
                    Ok(Some(FromGuest::Call(number, request))) if matches!(self.home, Home::Wasm(_)) => {
                        match progress.call(number, request, &streams.job_context) {
                            Some(refusal) => ToGuest::Result(number, refusal),
                            None => continue,
                        }
                    }
                    Ok(Some(message)) => {
                        progress.note(message, streams);
                        if progress.cpu_limit.is_some_and(|limit| progress.cpu >= limit) {
                            return Ok(None);
                        }
                        continue;
                    }
                    Ok(None) | Err(CodecError::Io(_)) => return Err(self.lost().await),
                    Err(error) => return Err(self.link.child.stop(&format!("sent nonsense: {error}")).await),
                },
            };
            self.sender.queue(&answer).doing("answer the guest")?;
        }
    }
}

impl Progress {
    /// Starts a call, in place of any that was interrupted; or gives its refusal.
    fn call(&mut self, number: u32, request: Vec<u8>, job_context: &JobContext) -> Option<Vec<u8>> {
        let (call, job_context) = match job_context.switchboard().parse(&request) {
            Ok(call) => (call, job_context.clone()),
            Err(refusal) => return Some(refusal),
        };
        self.calls.begin(call.name.clone(), request.clone());
        let answer = async move { job_context.switchboard().answer(call, &request).await };
        self.calling = Some((number, Box::pin(answer)));
        None
    }

    /// Takes in a message that has no answer yet.
    fn note(&mut self, message: FromGuest, streams: &mut Streams<'_>) {
        match message {
            FromGuest::Stdout(bytes) => streams.write_stdout(bytes),
            FromGuest::Stderr(bytes) => streams.write_stderr(bytes),
            FromGuest::WantStdin => self.wants_stdin = true,
            FromGuest::WantNoStdin => self.wants_stdin = false,
            FromGuest::StdinRead(count) => streams.stdin.note_read(count),
            FromGuest::Report(bytes) => append(&mut self.report, &bytes, self.report_room),
            FromGuest::Readings(bytes) => append(&mut self.readings, &bytes, MAX_READINGS),
            FromGuest::Cpu(time) => self.cpu = time,
            FromGuest::Executed(words) => streams.job_context.record().note_program(&words),
            FromGuest::Call(..)
            | FromGuest::Ready
            | FromGuest::Parked
            | FromGuest::File(_)
            | FromGuest::Ended(_) => {}
        }
    }
}

async fn answered(calling: &mut Option<(u32, Answer)>) -> Option<(u32, Vec<u8>)> {
    let answer = calling.as_mut()?.1.as_mut().await;
    Some((calling.take()?.0, answer))
}

async fn resized(window: &mut Option<watch::Receiver<Window>>) -> Option<Window> {
    let window = window.as_mut()?;
    window.changed().await.ok().map(|()| *window.borrow())
}

fn append(all: &mut Vec<u8>, more: &[u8], room: usize) {
    all.extend(&more[..more.len().min(room - all.len())]);
}
