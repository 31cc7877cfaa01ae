//! What is known of a running program, and what each of its guest's messages changes.

use std::time::{Duration, Instant};

use rung_wire::{FromGuest, ToGuest, file};

use super::{Limits, printable, serve_file_request};
use crate::runner::ReportReader;
use crate::tools::OpenCall;
use crate::{EffectLog, Interrupts, JobContext, Need, Streams, UnmetNeed, Workspace};

/// The file requests that a guest may make while an earlier one is held back.
const MAX_HELD_REQUESTS: usize = 128;
/// The held requests up to which it may still close files, as it does with all when its program ends.
const MAX_HELD_CLOSES: usize = 1 << 18;
/// The characters of a package's name that are taken from a guest.
const MAX_PACKAGE_NAME: usize = 100;
/// How long an idle program may keep other work waiting. Its processor time is known a second late.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
/// The processor time that a program can use within that time, and count as idle.
const MAX_IDLE_CPU: Duration = Duration::from_millis(100);
/// How often [`Streams::on_measure`] is called.
pub(super) const MEASURE_INTERVAL: Duration = Duration::from_millis(100);

/// What is known of the running program. It is kept outside the futures that a deadline cancels.
pub(super) struct RunState<'a> {
    pub workspace: Option<&'a mut Workspace>,
    pub report: ReportReader,
    pub effects: EffectLog,
    /// The tool call that has no answer yet, after its number.
    pub tool_call: Option<(u32, OpenCall)>,
    pub wants_stdin: bool,
    pub interrupted: bool,
    pub cpu: Duration,
    /// The processor time at which the program is stopped. `None` once its time has run out.
    pub cpu_limit: Option<Duration>,
    time_limit: Duration,
    /// When the guest is next asked for its processor time, for [`Streams::on_measure`].
    pub next_measure: tokio::time::Instant,
    /// What the guest has said that it needs.
    pub need: Option<Need>,
    /// Why the host has told the guest to stop, so that the program can climb.
    pub abandoned_for: Option<UnmetNeed>,
    /// The file request that the attempt was abandoned for, and those after it.
    pub held_requests: Vec<file::Request>,
    /// Since when the program has been idle while other work waits, and its processor time by then.
    idle_since: Option<(Instant, Duration)>,
    /// Once the guest has been told to detach the program: hears of the interrupts since then.
    pub detaching: Option<Interrupts>,
}

/// What is known of a program that goes on without a stream.
pub(crate) struct DetachedProgram {
    report: ReportReader,
    wants_stdin: bool,
    interrupted: bool,
    /// Hears of the interrupts that the program has yet to be sent.
    interrupts: Interrupts,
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
    pub fn abandon(&mut self, need: UnmetNeed) -> Option<ToGuest> {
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

    /// Whether there is room to hold `request` back.
    pub fn can_hold(&self, request: &file::Request) -> bool {
        let is_close = matches!(request, file::Request::Close(_));
        self.held_requests.len() < if is_close { MAX_HELD_CLOSES } else { MAX_HELD_REQUESTS }
    }

    /// Answers a file request, or holds it back if it shows that the program must climb.
    pub fn take_file_request(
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
        // A Linux tier has a `/tmp` of its own, whose folders are listed in another order.
        if let file::Request::List { node, .. } = request
            && streams.hold.is_repeatable()
            && let Ok(file::Reply::Attr(folder)) =
                serve_file_request(workspace, file::Request::GetAttr(node))
            && folder.root == file::NodeId::TMP
        {
            streams.note_varying("a listing under /tmp");
        }
        Some(ToGuest::File(serve_file_request(workspace, request)))
    }

    /// Starts a tool call, in place of any that was interrupted; or returns its refusal.
    pub fn start_tool_call(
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
    pub fn note(&mut self, message: FromGuest, streams: &mut Streams<'_>) -> Option<UnmetNeed> {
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
