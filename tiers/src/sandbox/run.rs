//! Running one program in a sandbox, within its limits.

use std::pin::pin;
use std::time::{Duration, Instant};

use rung_wire::{Exit, ToGuest};
use tokio::time::timeout;

use super::run_state::RunState;
use super::serve::{Interruption, Served};
use super::{Sandbox, printable};
use crate::runner::add_readings;
use crate::{
    EffectLog, Ending, Need, Outcome, Policy, Program, Report, Result, Status, Stdin, Streams,
    UnmetNeed, Workspace, serve_file_request,
};

/// How long a guest has to obey a stop, before its process is killed.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a process that holds many sandboxes has to obey a stop. A wasm worker and an agent stop
/// their programs themselves, so one is late only under load, and killing it would end all of them.
const SHARED_STOP_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a cell that is out of time has to end on an interrupt, which spares its context.
const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(1);
/// How often a guest is asked for its processor time: the less of that is left, the more often.
const MIN_MEASURE_INTERVAL: Duration = Duration::from_millis(10);
const MAX_MEASURE_INTERVAL: Duration = Duration::from_secs(1);
/// The characters of a guest's reason that are passed on.
const MAX_REASON: usize = 500;

/// What one program may take.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The program's wall time.
    pub time: Duration,
    /// The program's processor time.
    pub cpu: Duration,
    /// The bytes of the runner's report that are kept.
    pub report: u64,
}

impl Limits {
    /// Allows `time`, any processor time, and a report with as many outputs as `policy` allows.
    pub fn new(time: Duration, policy: &Policy) -> Self {
        Self { time, cpu: Duration::MAX, report: Report::ROOM.saturating_add(policy.max_output.0) }
    }
}

/// How a program ended.
#[derive(Debug)]
pub struct Ran {
    /// The ending that the sandbox reported.
    pub ending: Ending,
    /// What the program needs of another tier, if its ending is [`Ending::Escalate`].
    pub need: Option<UnmetNeed>,
    /// Whether the program's time ran out. A cell may still have returned.
    pub timed_out: bool,
    /// Whether the program had a need once its time had run out. Its ending is [`Ending::Stopped`], and
    /// its sandbox is as after [`Ending::Escalate`].
    pub had_late_need: bool,
    /// Whether the time that ran out was its processor time.
    pub out_of_cpu: bool,
    /// Whether the program was sent an interrupt.
    pub interrupted: bool,
    /// What a rerun must see again. A guest that has an agent is never rerun, and records no
    /// readings or tool calls.
    pub effects: EffectLog,
    /// The program's processor time.
    pub cpu: Duration,
    /// The sandbox's peak memory, in bytes.
    pub peak_memory: u64,
    /// What the cell runner reported.
    pub report: Report,
    /// Whether the program has not ended, but has left its stream at [`Streams::detach`]. The next run
    /// on those streams, in a new sandbox of the same context, goes on with it.
    pub is_detached: bool,
}

impl Ran {
    /// Describes a program that came to `ending`, and used and reported nothing.
    pub fn new(ending: Ending) -> Self {
        let need = match &ending {
            Ending::Escalate(reason) => Some(UnmetNeed::new(Need::Other, reason)),
            _ => None,
        };
        Self {
            ending,
            need,
            timed_out: false,
            had_late_need: false,
            out_of_cpu: false,
            interrupted: false,
            effects: EffectLog::default(),
            cpu: Duration::ZERO,
            peak_memory: 0,
            report: Report::default(),
            is_detached: false,
        }
    }
}

impl Sandbox {
    /// Runs a program to its end, or until its time is up.
    pub async fn run(
        &mut self,
        program: Program,
        limits: Limits,
        workspace: &mut Workspace,
        streams: &mut Streams<'_>,
    ) -> Result<Ran> {
        self.run_with(program, limits, Some(workspace), streams).await
    }

    /// Runs a program in a [further context](crate::AgentClient::open_context), whose file requests
    /// come on another sandbox's stream.
    pub async fn run_without_workspace(
        &mut self,
        program: Program,
        limits: Limits,
        streams: &mut Streams<'_>,
    ) -> Result<Ran> {
        self.run_with(program, limits, None, streams).await
    }

    /// Runs a program whose output is sent to nobody, and returns that in an outcome.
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

    async fn run_with(
        &mut self,
        mut program: Program,
        limits: Limits,
        workspace: Option<&mut Workspace>,
        streams: &mut Streams<'_>,
    ) -> Result<Ran> {
        if let Some(readings) = streams.take_replayed_readings() {
            add_readings(&mut program, &readings);
        } else if self.has_agent() && matches!(program, Program::JavaScript(..)) {
            // node's runner expects the record even when there is nothing to replay.
            add_readings(&mut program, &[]);
        }
        if streams.stdin.is_absent() {
            program.declare_no_input();
        }
        let mut state = RunState::new(limits, workspace, streams.stdin.position());
        let is_cell = program.is_cell();
        match streams.detached.take() {
            Some(detached) => state.attach(detached).iter().try_for_each(|it| self.queue(it))?,
            None => self.queue(&ToGuest::Run(program))?,
        }
        let Some((exit, timed_out)) =
            self.run_to_exit(is_cell, limits, &mut state, streams).await?
        else {
            streams.detached = state.into_detached();
            return Ok(Ran { is_detached: true, ..Ran::new(Ending::Stopped) });
        };

        let mut need = state.need.unwrap_or(Need::Other);
        let had_late_need = timed_out && matches!(exit.ending, Ending::Escalate(_));
        let ending = match (exit.ending, state.abandoned_for) {
            _ if had_late_need => Ending::Stopped,
            (Ending::Escalate(reason), _) => Ending::Escalate(printable(&reason, MAX_REASON)),
            (Ending::Failed(reason), _) => Ending::Failed(printable(&reason, MAX_REASON)),
            (Ending::Stopped, Some(unmet)) if !timed_out => {
                need = unmet.need;
                Ending::Escalate(unmet.reason)
            }
            (ending, _) => ending,
        };
        // A guest does not wait for every answer, so a program may have ended before its stop came.
        if matches!(ending, Ending::Code(_) | Ending::Returned(_))
            && let Some(workspace) = state.workspace
        {
            for request in state.held_requests {
                self.answer_file_request(serve_file_request(workspace, request))?;
            }
        }
        let is_abandoned = matches!(ending, Ending::Escalate(_));
        streams.end_program(is_abandoned);
        if is_abandoned {
            streams.open_call = state.tool_call.map(|(_, call)| call);
        }
        let ran = Ran::new(ending);
        Ok(Ran {
            need: ran.need.map(|unmet| UnmetNeed { need, ..unmet }),
            ending: ran.ending,
            timed_out,
            had_late_need,
            out_of_cpu: timed_out && state.cpu >= limits.cpu,
            interrupted: state.interrupted || timed_out,
            effects: state.effects,
            cpu: exit.cpu,
            peak_memory: exit.peak_memory,
            report: state.report.finish(),
            is_detached: false,
        })
    }

    /// Serves a program. Once its time is up, a cell is interrupted, then any program is stopped, and
    /// at last the guest is killed. Returns its exit, and whether its time ran out; or `None` if
    /// it has been detached.
    async fn run_to_exit(
        &mut self,
        is_cell: bool,
        limits: Limits,
        state: &mut RunState<'_>,
        streams: &mut Streams<'_>,
    ) -> Result<Option<(Exit, bool)>> {
        let stops = streams.interrupter.stops();
        match self.serve_for(limits.time, state, streams).await? {
            Some(Served::Exited(exit)) => return Ok(Some((exit, false))),
            Some(Served::Detached) => return Ok(None),
            Some(Served::OutOfCpu) | None => {}
        }
        state.cpu_limit = None;

        // A cell that its caller has stopped has had its interrupts.
        let may_interrupt = is_cell && streams.interrupter.stops() == stops;
        let interrupt = (ToGuest::Interrupt, self.backend().stretch(INTERRUPT_TIMEOUT));
        let stop_timeout =
            if self.backend.shares_process() { SHARED_STOP_TIMEOUT } else { STOP_TIMEOUT };
        let stages = may_interrupt.then_some(interrupt).into_iter();
        for (message, time) in stages.chain([(ToGuest::Stop, stop_timeout)]) {
            self.queue(&message)?;
            match self.serve_for(time, state, streams).await {
                Ok(Some(Served::Exited(exit))) => return Ok(Some((exit, true))),
                Ok(Some(Served::Detached)) => return Ok(None),
                Ok(Some(Served::OutOfCpu) | None) => {}
                Err(_) => break,
            }
        }
        tracing::warn!("killing a guest that did not stop its program");
        self.link().kill();
        self.connection.is_broken = true;
        Ok(Some((Exit { ending: Ending::Stopped, cpu: limits.time, peak_memory: 0 }, true)))
    }

    /// Serves the running program for as long as that goes on. Returns `None` if it runs out of wall
    /// time first. A wait for approval does not count.
    async fn serve_for(
        &mut self,
        time: Duration,
        state: &mut RunState<'_>,
        streams: &mut Streams<'_>,
    ) -> Result<Option<Served>> {
        let source = streams.interrupter.running.clone();
        let mut interruption = Interruption { source: &source, next: pin!(source.notified()) };
        let start = Instant::now();
        let waited_before = streams.job_context.waited();
        let stops = streams.interrupter.stops();
        let mut left = time;
        loop {
            let cpu_left = state.cpu_limit.map_or(left, |limit| limit.saturating_sub(state.cpu));
            let turn = left.min((cpu_left / 4).clamp(MIN_MEASURE_INTERVAL, MAX_MEASURE_INTERVAL));
            match timeout(turn, self.serve(&mut interruption, state, streams)).await {
                Ok(served) => return served.map(Some),
                Err(_) => streams.warn(),
            }
            let mut allowed = time;
            if !state.is_out_of_time() {
                if streams.interrupter.stops() != stops {
                    return Ok(None);
                }
                let excused = streams.job_context.waited().saturating_sub(waited_before);
                allowed = time.saturating_add(excused);
                if let Some(stop) = state.abandon_if_idle(streams) {
                    self.queue(&stop)?;
                }
            }
            let Some(rest) = allowed.checked_sub(start.elapsed()) else { return Ok(None) };
            left = rest;
            let has_cpu_limit = state.cpu_limit.is_some_and(|limit| limit < Duration::MAX);
            let needs_cpu = has_cpu_limit || streams.waiting_work.is_some();
            // A guest that reads nothing is not asked again.
            if needs_cpu && self.connection.sender.queued() == 0 {
                self.queue(&ToGuest::Measure)?;
            }
        }
    }
}
