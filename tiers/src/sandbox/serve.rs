//! Exchanging messages with a guest while its program runs.

use std::pin::Pin;
use std::time::{Duration, Instant};

use rung_wire::{CodecError, Exit, FromGuest, ToGuest, Window, file};
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, oneshot, watch};

use super::{Limits, Sandbox, printable, serve_file_request};
use crate::runner::ReportReader;
use crate::tools::OpenCall;
use crate::{
    Doing, EffectLog, Interrupts, JobContext, Need, Result, Streams, UnmetNeed, Workspace,
};

/// The file requests that a guest may make while an earlier one is held back.
const MAX_HELD_REQUESTS: usize = 128;
/// The characters of a package's name that are taken from a guest.
const MAX_PACKAGE_NAME: usize = 100;
/// How long an idle program may keep other work waiting. Its processor time is known a second late.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
/// The processor time that a program can use within that time, and count as idle.
const MAX_IDLE_CPU: Duration = Duration::from_millis(100);
/// How often [`Streams::on_measure`] is called.
const MEASURE_INTERVAL: Duration = Duration::from_millis(100);

/// What is known of the running program. It is kept outside the futures that a deadline cancels.
pub(super) struct RunState<'a> {
    pub workspace: Option<&'a mut Workspace>,
    pub report: ReportReader,
    pub effects: EffectLog,
    /// The tool call that has no answer yet, after its number.
    pub tool_call: Option<(u32, OpenCall)>,
    wants_stdin: bool,
    pub interrupted: bool,
    pub cpu: Duration,
    /// The processor time at which the program is stopped. `None` once its time has run out.
    pub cpu_limit: Option<Duration>,
    time_limit: Duration,
    /// When the guest is next asked for its processor time, for [`Streams::on_measure`].
    next_measure: tokio::time::Instant,
    /// What the guest has said that it needs.
    pub need: Option<Need>,
    /// Why the host has told the guest to stop, so that the program can climb.
    pub abandoned_for: Option<UnmetNeed>,
    /// The file request that the attempt was abandoned for, and those after it.
    pub held_requests: Vec<file::Request>,
    /// Since when the program has been idle while other work waits, and its processor time by then.
    idle_since: Option<(Instant, Duration)>,
    /// Once the guest has been told to detach the program: hears of the interrupts since then.
    detaching: Option<Interrupts>,
}

/// Waits for interrupts, and misses none between two waits.
pub(super) struct Interruption<'a, 'b> {
    pub source: &'a Notify,
    pub next: Pin<&'b mut Notified<'a>>,
}

/// Why serving a program is over.
pub(super) enum Served {
    Exited(Exit),
    OutOfCpu,
    Detached,
}

/// What is known of a program that goes on without a stream.
pub(crate) struct DetachedProgram {
    report: ReportReader,
    wants_stdin: bool,
    interrupted: bool,
    /// Hears of the interrupts that the program has yet to be sent.
    interrupts: Interrupts,
}

impl Sandbox {
    /// Answers the guest until its program exits, or is out of processor time. It is cancel-safe.
    pub(super) async fn serve(
        &mut self,
        interruption: &mut Interruption<'_, '_>,
        state: &mut RunState<'_>,
        streams: &mut Streams<'_>,
    ) -> Result<Served> {
        let takes_tool_calls = !self.has_agent();
        loop {
            // A guest that does not read its answers is not heard either, so they cannot pile up.
            if self.connection.sender.flush().await.is_err() {
                return Err(self.lost().await);
            }
            let room = streams.room(state.interrupted || state.is_out_of_time());
            let may_detach = self.connection.can_detach && !state.is_out_of_time();
            let answer = tokio::select! {
                biased;
                () = interruption.next.as_mut() => {
                    interruption.next.set(interruption.source.notified());
                    state.interrupted = true;
                    state.wants_stdin = false;
                    Some(ToGuest::Interrupt)
                }
                Some(need) = abandoned(&mut streams.abandon) => state.abandon(need),
                Some(()) = detach_wanted(&mut streams.detach), if may_detach => {
                    state.detaching = Some(streams.interrupter.listen());
                    Some(ToGuest::Detach)
                }
                bytes = streams.stdin.next(), if state.wants_stdin => {
                    state.wants_stdin = false;
                    Some(ToGuest::Stdin(bytes?))
                }
                Some((number, answer)) = answered(&mut state.tool_call) => {
                    state.effects.tool_calls.end(&answer);
                    Some(ToGuest::Result(number, answer))
                }
                Some(visit) = async { streams.visits.as_mut()?.recv().await }, if state.workspace.is_some() => {
                    if let Some(workspace) = &mut state.workspace {
                        crate::block_in_place(|| visit(workspace));
                    }
                    None
                }
                Some(()) = reached(streams.hold.next_review()) => {
                    streams.review_hold();
                    Some(ToGuest::Measure)
                }
                Some(()) = reached(Some(state.next_measure)), if streams.on_measure.is_some() => {
                    state.next_measure = tokio::time::Instant::now() + MEASURE_INTERVAL;
                    Some(ToGuest::Measure)
                }
                Some(size) = resized(&mut streams.window) => Some(ToGuest::Resize(size)),
                message = async { room.await; self.connection.receiver.receive().await } => match message {
                    Ok(Some(FromGuest::Ended(exit))) => return Ok(Served::Exited(exit)),
                    Ok(Some(FromGuest::Parked)) if state.detaching.is_some() => return Ok(Served::Detached),
                    Ok(Some(FromGuest::Ready)) => {
                        self.connection.can_detach = !takes_tool_calls;
                        None
                    }
                    Ok(Some(FromGuest::File(_))) if state.held_requests.len() >= MAX_HELD_REQUESTS => {
                        return Err(self.stop("did not wait for its file requests").await);
                    }
                    Ok(Some(FromGuest::File(request))) => state.take_file_request(request, streams),
                    Ok(Some(FromGuest::Call(number, request))) if takes_tool_calls => {
                        match streams.hold.need("calling a tool") {
                            Some(need) => state.abandon(need),
                            None => state.start_tool_call(number, request, &streams.job_context),
                        }
                    }
                    Ok(Some(FromGuest::Executed(words))) if takes_tool_calls => {
                        streams.note_program(&words);
                        None
                    }
                    Ok(Some(message)) => {
                        let need = state.note(message, streams);
                        if state.cpu_limit.is_some_and(|limit| state.cpu >= limit) {
                            return Ok(Served::OutOfCpu);
                        }
                        need.filter(|_| !state.interrupted).and_then(|need| state.abandon(need))
                    }
                    Ok(None) | Err(CodecError::Io(_)) => return Err(self.lost().await),
                    Err(error) => return Err(self.stop(&format!("sent nonsense: {error}")).await),
                },
            };
            if let Some(answer) = answer {
                self.connection.sender.queue(&answer).doing("answer the guest")?;
            }
        }
    }
}

impl<'a> RunState<'a> {
    pub fn new(limits: Limits, workspace: Option<&'a mut Workspace>, input_position: u64) -> Self {
        Self {
            workspace,
            report: ReportReader::new(limits.report),
            effects: EffectLog::starting_at(input_position),
            tool_call: None,
            wants_stdin: false,
            interrupted: false,
            cpu: Duration::ZERO,
            cpu_limit: Some(limits.cpu),
            time_limit: limits.time,
            next_measure: tokio::time::Instant::now() + MEASURE_INTERVAL,
            need: None,
            abandoned_for: None,
            held_requests: Vec::new(),
            idle_since: None,
            detaching: None,
        }
    }

    /// Returns what the next run needs to go on, once the guest has been told to detach the program.
    pub fn into_detached(self) -> Option<DetachedProgram> {
        let Self { report, wants_stdin, interrupted, detaching, .. } = self;
        Some(DetachedProgram { report, wants_stdin, interrupted, interrupts: detaching? })
    }

    /// Goes on with a program that was detached, and returns the messages that its guest needs.
    pub fn attach(&mut self, detached: DetachedProgram) -> Vec<ToGuest> {
        let is_interrupted = detached.interrupts.have_come();
        self.report = detached.report;
        self.wants_stdin = detached.wants_stdin && !is_interrupted;
        self.interrupted = detached.interrupted || is_interrupted;
        [ToGuest::Attach].into_iter().chain(is_interrupted.then_some(ToGuest::Interrupt)).collect()
    }

    pub fn is_out_of_time(&self) -> bool {
        self.cpu_limit.is_none()
    }

    /// Returns the message that stops the program, unless it has been abandoned already.
    fn abandon(&mut self, need: UnmetNeed) -> Option<ToGuest> {
        if self.abandoned_for.is_some() {
            return None;
        }
        self.abandoned_for = Some(need);
        Some(ToGuest::Stop)
    }

    /// Returns the message that stops the program, if it has kept other work waiting for
    /// [`IDLE_TIMEOUT`] and hardly used its processor meanwhile.
    pub fn abandon_if_idle(&mut self, streams: &Streams<'_>) -> Option<ToGuest> {
        let Some(need) = streams.waiting_work.as_ref().and_then(|waiting| waiting()) else {
            self.idle_since = None;
            return None;
        };
        let (since, cpu_by_then) = *self.idle_since.get_or_insert((Instant::now(), self.cpu));
        if self.cpu.saturating_sub(cpu_by_then) > MAX_IDLE_CPU {
            self.idle_since = Some((Instant::now(), self.cpu));
            return None;
        }
        if since.elapsed() < IDLE_TIMEOUT { None } else { self.abandon(need) }
    }

    /// Answers a file request, or holds it back if it shows that the program must climb.
    fn take_file_request(
        &mut self,
        request: file::Request,
        streams: &mut Streams<'_>,
    ) -> Option<ToGuest> {
        let Some(workspace) = &mut self.workspace else {
            return Some(ToGuest::File(Err(file::Errno::Io)));
        };
        // Answers must keep the order of their requests.
        if !self.held_requests.is_empty() {
            self.held_requests.push(request);
            return None;
        }
        if let Some(need) = streams.file_check.as_mut().and_then(|check| check(workspace, &request))
        {
            self.held_requests.push(request);
            return self.abandon(need);
        }
        Some(ToGuest::File(serve_file_request(workspace, request)))
    }

    /// Starts a tool call, in place of any that was interrupted; or returns its refusal.
    fn start_tool_call(
        &mut self,
        number: u32,
        request: Vec<u8>,
        job_context: &JobContext,
    ) -> Option<ToGuest> {
        let tools = job_context.tools().clone();
        let call = match tools.parse(&request) {
            Ok(call) => call,
            Err(refusal) => return Some(ToGuest::Result(number, refusal)),
        };
        self.effects.tool_calls.begin(call.name.clone(), request.clone());
        let caller = job_context.caller();
        let asked = request.clone();
        let answer = Box::pin(async move { tools.answer(call, &asked, caller).await });
        self.tool_call = Some((number, OpenCall { request, answer }));
        None
    }

    /// Takes in a message that needs no answer yet. Returns why the program must climb, if its output
    /// can be held no longer.
    fn note(&mut self, message: FromGuest, streams: &mut Streams<'_>) -> Option<UnmetNeed> {
        match message {
            FromGuest::Stdout(bytes) => streams.write_stdout(bytes),
            FromGuest::Stderr(bytes) => streams.write_stderr(bytes),
            FromGuest::WantStdin => self.wants_stdin = true,
            FromGuest::WantNoStdin => self.wants_stdin = false,
            FromGuest::StdinRead(count) => streams.stdin.note_read(count),
            FromGuest::Report(bytes) => self.report.extend(&bytes),
            FromGuest::Readings(bytes) => self.effects.add_readings(&bytes),
            FromGuest::Need(need) => self.need = Some(need_of(need)),
            FromGuest::Cpu(time) => {
                self.cpu = time;
                let need = streams.on_measure.as_mut().and_then(|check| check(time));
                let now = Instant::now().into();
                return need.or_else(|| streams.hold.check_wait(time, self.time_limit, now));
            }
            FromGuest::Executed(words) => streams.job_context.record().note_program(&words),
            FromGuest::Call(..)
            | FromGuest::Ready
            | FromGuest::Parked
            | FromGuest::File(_)
            | FromGuest::Ended(_) => {}
        }
        streams.hold.check_size()
    }
}

fn need_of(need: rung_wire::Need) -> Need {
    match need {
        rung_wire::Need::Process => Need::Process,
        rung_wire::Need::Socket => Need::Socket,
        rung_wire::Need::Thread => Need::Thread,
        rung_wire::Need::Memory => Need::Memory,
        rung_wire::Need::Files => Need::Files,
        rung_wire::Need::Package(name) => Need::Package(printable(&name, MAX_PACKAGE_NAME)),
    }
}

async fn abandoned(receiver: &mut Option<oneshot::Receiver<UnmetNeed>>) -> Option<UnmetNeed> {
    let need = receiver.as_mut()?.await;
    *receiver = None;
    need.ok()
}

async fn detach_wanted(wanted: &mut Option<impl Future<Output = ()> + Unpin>) -> Option<()> {
    wanted.as_mut()?.await;
    *wanted = None;
    Some(())
}

async fn answered(call: &mut Option<(u32, OpenCall)>) -> Option<(u32, Vec<u8>)> {
    let (number, open) = call.as_mut()?;
    let answered = (*number, open.answer.as_mut().await);
    *call = None;
    Some(answered)
}

async fn reached(time: Option<tokio::time::Instant>) -> Option<()> {
    tokio::time::sleep_until(time?).await;
    Some(())
}

async fn resized(window: &mut Option<watch::Receiver<Window>>) -> Option<Window> {
    let window = window.as_mut()?;
    window.changed().await.ok().map(|()| *window.borrow())
}
