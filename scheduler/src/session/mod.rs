//! Cells that share one interpreter, and climb with its state.

mod beside;
mod checkpoints;
mod copies;
mod lease;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use rung_tiers::{
    ByteSize, Ending, Entry, Error, Escalation, Event, Input, Interrupter, Job, JobContext, Limits,
    Moved, Outcome, Past, Program, Request, Result, Sandbox, Script, Status, Stdin, Streams,
    TierName, Visit, Work, Workspace,
};

use tokio::sync::{mpsc, watch};

pub(crate) use self::beside::SessionStatus;
use self::checkpoints::Order;
pub use self::copies::Paused;
use self::lease::Lease;
use crate::attempt::{Attempts, Seen, interrupted, pinned};
use crate::history::History;
use crate::languages::{self, Cells};
use crate::moving::{self, Move};
use crate::route::beyond_wasm;
use crate::{Cell, Scheduler};

/// The time for an interpreter to end in good order.
const CLOSING: Duration = Duration::from_secs(3);

/// An interpreter and its files, kept from cell to cell. Dropping it ends them.
pub struct Session {
    job: Job,
    stdin: Stdin,
    interrupter: Interrupter,
    job_context: JobContext,
    lease: Lease,
    /// The time limit of a cell that has none of its own.
    timeout: Option<Duration>,
    visits: Option<mpsc::UnboundedReceiver<Visit>>,
    /// Whether a cell has been handed over, which no later one may overtake.
    is_leaving: bool,
    state: State,
}

struct State {
    scheduler: Scheduler,
    cells: &'static dyn Cells,
    script: Script,
    tier: TierName,
    /// Only while a cell runs; then it goes back to the lease.
    sandbox: Option<Sandbox>,
    workspace: Workspace,
    /// Whether the files have changed in a way that the sandbox has not been told of.
    files_changed: bool,
    history: History,
    cells_begun: usize,
    has_started: bool,
    /// After a restore, until a cell has run: a seed for the job's generators, or nothing to leave them.
    woken: Option<Vec<u8>>,
    /// Where its agent's door is shown, if it is [`SessionHandle`](crate::SessionHandle).
    doorway: Option<watch::Sender<SessionStatus>>,
    /// A climb that no cell has reported yet.
    untold: Option<(Option<Escalation>, Option<Moved>)>,
    /// Whether its sandbox has died since the last cell.
    has_lost_variables: bool,
    /// Whether a climb has been refused since a cell last ran in wasm, for the state's sake.
    has_failed_to_move: bool,
    /// The memory that its Linux sandbox may use, if a climb has made that more than the policy's.
    linux_memory: Option<ByteSize>,
    unfinished_files: BTreeSet<PathBuf>,
}

impl Scheduler {
    /// A session with the grants, policy, packages and tier of `job`, in its language. Its script gives
    /// only a name, arguments and a coding line. Nothing starts until the first cell.
    pub fn session(&self, job: Job, input: Input) -> Result<Session> {
        self.session_after(job, input, Past::default())
    }

    fn session_after(&self, mut job: Job, input: Input, past: Past) -> Result<Session> {
        let job_context = JobContext::new(&job, past);
        if let Err(error) = job_context.admit(&job) {
            let ((language, code), record) =
                (job.work.code(), std::mem::take(&mut *job_context.record()));
            job_context.begin(language, &code, None).finish(&mut error.clone().into(), &record);
            return Err(error);
        }
        let cells = languages::cells(&job.work)?;
        let script = job.work.script_mut().ok_or_else(|| Error::failed("the job has no script"))?;
        let head = script.source.split_inclusive(|byte| *byte == b'\n').take(2).flatten();
        script.source = head.take(1024).copied().collect();
        let state = State {
            scheduler: self.clone(),
            cells,
            script: script.clone(),
            tier: job.tier.unwrap_or(TierName::Wasm),
            sandbox: None,
            workspace: self.workspace(&job),
            files_changed: false,
            history: History::default(),
            cells_begun: 0,
            has_started: false,
            woken: None,
            doorway: None,
            untold: None,
            has_lost_variables: false,
            has_failed_to_move: false,
            linux_memory: None,
            unfinished_files: BTreeSet::new(),
        };
        let (stdin, interrupter) = (Stdin::new(input, &job.policy), Interrupter::default());
        let (lease, timeout) = (Lease::new(&job.policy), job.policy.timeout);
        let (visits, is_leaving) = Default::default();
        Ok(Session {
            job,
            stdin,
            interrupter,
            job_context,
            lease,
            timeout,
            visits,
            is_leaving,
            state,
        })
    }
}

impl Session {
    /// What interrupts this session's cells.
    pub fn interrupter(&self) -> Interrupter {
        self.interrupter.clone()
    }

    /// The files that its caller has marked as half written. A pause and a fork keep the marks.
    pub fn unfinished_files(&mut self) -> &mut BTreeSet<PathBuf> {
        &mut self.state.unfinished_files
    }

    /// Whether it has ever had a sandbox. If a cell leaves this false, so will the next.
    pub fn has_started(&self) -> bool {
        self.state.has_started
    }

    /// Whether its lifetime or its idle timeout has run out. If so, it runs no more cells.
    pub fn has_expired(&self) -> bool {
        self.lease.expired().is_some()
    }

    /// Stops its idle clock until its next cell or pause has ended.
    pub fn stay_awake(&mut self) {
        self.lease.stay_awake();
    }

    /// What can [`apply`](JobContext::apply) its files to its `rw` mounts.
    pub fn job_context(&self) -> JobContext {
        self.job_context.clone()
    }

    /// Its files as they are now, to [`save`](Workspace::save) and compare.
    pub fn workspace(&mut self) -> &mut Workspace {
        self.state.workspace.keep_changes();
        &mut self.state.workspace
    }

    /// Runs a cell, and tells `events` what happens meanwhile. If the future is dropped, the next
    /// cell gets a new interpreter.
    pub async fn run(&mut self, cell: &Cell, events: &mut (dyn FnMut(Event) + Send)) -> Outcome {
        if self.is_leaving {
            return Outcome::new(Status::HandedOver);
        }
        let has_lost_variables = match self.speak(cell.language).await {
            Ok(has_lost) => has_lost,
            Err(error) => return error.into(),
        };
        self.prepare_to_climb().await;
        let entry = self.job_context.begin(
            self.job.work.code().0,
            &cell.source,
            Some(self.state.cells_begun + 1),
        );
        let mut outcome = self.run_as(entry, Some(cell), events).await;
        if let Some(untold) = self.state.untold.take() {
            (outcome.escalation, outcome.moved) = untold;
        }
        outcome.restarted |= has_lost_variables;
        outcome.restarted |= std::mem::take(&mut self.state.has_lost_variables);
        outcome.restarted |= cell.abandoned.as_ref().is_some_and(|it| it.has_lost_variables);
        if outcome.status == Status::HandedOver {
            (self.is_leaving, self.state.cells_begun) = (true, self.state.cells_begun - 1);
            let has_lost = self.lease.is_empty();
            outcome.abandoned.iter_mut().for_each(|it| it.has_lost_variables = has_lost);
        }
        outcome
    }

    /// Takes on another language, and gives whether that ended an interpreter that had run cells.
    async fn speak(&mut self, language: Option<&str>) -> Result<bool> {
        let Some(language) = language else { return Ok(false) };
        let work = Work::named(language, self.state.script.clone())?;
        let cells = languages::cells(&work)?;
        let is_other = languages::position(&work) != languages::position(&self.job.work);
        let has_run = self.state.cells_begun > 0;
        // An agent replaces an interpreter by itself.
        if is_other && (has_run || self.state.tier == TierName::Wasm) {
            self.restart().await;
        }
        (self.job.work, self.state.cells) = (work, cells);
        Ok(is_other && has_run)
    }

    /// Without a cell, it only makes sure that there is an agent.
    async fn run_as(
        &mut self,
        entry: Entry,
        cell: Option<&Cell>,
        events: &mut (dyn FnMut(Event) + Send),
    ) -> Outcome {
        self.job.policy.timeout = cell.and_then(|cell| cell.timeout).or(self.timeout);
        let mut streams = Streams::new(&self.job.policy, &mut self.stdin, events);
        (streams.interrupter, streams.visits) = (self.interrupter.clone(), self.visits.as_mut());
        streams.is_shown = cell.is_some_and(|cell| cell.is_streamed);
        let mut attempts = Attempts::new(&self.job, streams, entry);
        attempts.end_of_life = Some(self.lease.end_of_life());
        // An empty cell is rung's own way to start an interpreter.
        if cell.is_some_and(|cell| !cell.source.is_empty()) {
            attempts.interrupts = Some(self.interrupter.listen());
        }
        self.state.sandbox = self.lease.take();
        if self.state.sandbox.take_if(|sandbox| !sandbox.is_alive()).is_some() {
            self.state.note_death("the sandbox stopped between cells", &self.job_context);
        }
        let had_interpreter = self.state.sandbox.is_some();
        let result = match (self.lease.expired(), cell) {
            (Some(expired), _) => {
                self.job_context.record().limits_hit.insert(expired.0);
                expired.refuse()
            }
            (None, Some(cell)) => match self.state.run(cell, &mut attempts).await {
                Err(error) if error.message == interrupted().message => {
                    attempts.end_interrupted(self.state.cells.interruption());
                    Ok(())
                }
                result => result,
            },
            (None, None) => self.state.find_agent(&mut attempts).await,
        };
        attempts.outcome.restarted |= had_interpreter && self.state.sandbox.is_none();
        self.lease.put(self.state.sandbox.take());
        attempts.finish(result)
    }

    /// Ends the interpreter in good order, so that exit handlers run and open files are written
    /// out. Gives the files, unless it never started.
    pub async fn close(mut self, events: &mut (dyn FnMut(Event) + Send)) -> Option<Workspace> {
        let State { cells, mut workspace, has_started, files_changed, .. } = self.state;
        workspace.keep_changes();
        if let Some(mut sandbox) = self.lease.take() {
            let _ = files_changed.then(|| sandbox.forget_files());
            let (program, limits) = closing(cells, &sandbox, &self.job);
            let mut streams = Streams::new(&self.job.policy, &mut self.stdin, events);
            streams.job_context = self.job_context.clone();
            streams.follow(&self.job);
            // However that goes, the files are as the cells left them.
            let _ = sandbox.run(program, limits, &mut workspace, &mut streams).await;
            streams.finish(&mut Outcome::new(Status::Ok), true);
        }
        if let Err(error) = self.job_context.log_the_rest() {
            events(Event::Note(error.message));
        }
        has_started.then_some(workspace)
    }
}

/// What ends an interpreter in good order, and the time for that.
fn closing(cells: &dyn Cells, sandbox: &Sandbox, job: &Job) -> (Program, Limits) {
    let program = cells.program(Request::default().with("action", "close").into_bytes());
    (program, Limits::new(sandbox.backend().stretch(CLOSING), &job.policy))
}

impl State {
    async fn run(&mut self, cell: &Cell, attempts: &mut Attempts<'_>) -> Result<()> {
        Script::check_size(&cell.source)?;
        let job = attempts.job;
        if !cell.env.is_empty() || cell.timeout.is_some() {
            let mut policy = job.policy.clone();
            policy.env = cell.env.iter().cloned().collect();
            policy.check()?;
        }
        self.cells_begun += 1;
        if self.tier == TierName::Wasm {
            self.workspace.refresh();
        } else {
            self.files_changed |= self.workspace.refresh_for_old_agent();
        }
        if let Some(order) = Order::of(&cell.source) {
            if !self.has_started {
                // So that there is an interpreter to pause or to move.
                self.cells_begun -= 1;
                Box::pin(self.run(&Cell::new(""), attempts)).await?;
            }
            self.obey(order)?;
            // A command may come before the next cell.
            if let Some(sandbox) = self.sandbox.as_mut().filter(|_| self.files_changed) {
                sandbox.forget_files()?;
            }
            let outcome = &mut attempts.outcome;
            (outcome.status, outcome.exit_code) = (Status::Ok, Some(0));
            outcome.backend = self.sandbox.as_ref().map(Sandbox::backend);
            outcome.files = self.workspace.new_changes();
            return Ok(());
        } else if let Some(sandbox) = self.sandbox.as_mut().filter(|_| self.files_changed) {
            sandbox.forget_files()?;
        }
        self.files_changed = false;
        let code = self.cells.translate(job, cell, &self.scheduler.children).await?.into_owned();
        let mut request = Request::about(&self.script, job)
            .with("cell", self.cells_begun.to_string())
            .with("head", &self.script.source)
            .with("line", cell.line.unwrap_or(0).to_string())
            .with("source", code);
        if let Some(seed) = &self.woken {
            request = request.with("woken", seed);
        }
        for (name, value) in &cell.env {
            request = request.with("local", format!("{name}={value}"));
        }
        if cell.wants_charts {
            request = request.with("charts", "");
        }
        if cell.skips_tables {
            request = request.with("no_tables", "");
        }
        let mut seen = cell.abandoned.as_ref().map(|it| attempts.take_over(it));

        if self.tier == TierName::Wasm && seen.is_none() {
            let from_source =
                || languages::of(job).need(job, &cell.source, self.scheduler.provided(job));
            let need = beyond_wasm(job).or_else(|| job.tier.is_none().then(from_source)?);
            if let Some(reason) = self.scheduler.furnish_wasm(attempts, need).await? {
                if job.tier.is_some() {
                    return Err(pinned(&reason));
                }
                attempts.climb_before(&self.scheduler, reason)?;
                self.climb(attempts).await?;
            }
        }
        if self.tier == TierName::Wasm {
            if seen.is_none() {
                let Some(own) = self.run_in_wasm(cell, &request, attempts).await? else {
                    return Ok(());
                };
                seen = Some(own);
            }
            self.climb(attempts).await?;
            attempts.streams.rewind_output();
        }
        let (readings, owed) = seen.unzip();
        if let Some(readings) = readings {
            request = request.with("readings", readings);
        }
        attempts.streams.job_context.owe(owed.unwrap_or_default(), true);

        attempts.streams.stdin.stop_recording();
        let mut sandbox = self.take_sandbox(attempts).await?;
        self.show_door(&mut sandbox).await?;
        if let Err(interrupted) = attempts.check_interrupts() {
            self.sandbox = Some(sandbox);
            return Err(interrupted);
        }
        let program = self.cells.program(request.into_bytes());
        let ran = attempts.run(&mut sandbox, program, &mut self.workspace).await?;
        self.woken = None;
        attempts.outcome.restarted |= !matches!(ran.ending, Ending::Returned(_));
        attempts.judge(ran, &sandbox, &mut self.workspace);
        // The agent starts a new interpreter by itself, and what was installed stays.
        self.sandbox = Some(sandbox).filter(Sandbox::is_alive);
        Ok(())
    }

    async fn take_sandbox(&mut self, attempts: &mut Attempts<'_>) -> Result<Sandbox> {
        if let Some(kept) = self.sandbox.take() {
            return Ok(kept);
        } else if self.has_started {
            self.history.start_over();
        }
        self.linux_memory = None;
        let sandbox = attempts.open(self.scheduler.tier(self.tier, attempts.job)?).await?;
        self.has_started = true;
        Ok(sandbox)
    }

    /// If the cell must climb, undoes it and gives its readings and calls.
    async fn run_in_wasm(
        &mut self,
        cell: &Cell,
        request: &Request,
        attempts: &mut Attempts<'_>,
    ) -> Result<Option<Seen>> {
        let job = attempts.job;
        let whole = self.cells.for_wasm(request.clone(), job, &cell.source, self.sandbox.is_none());
        let mut sandbox = self.take_sandbox(attempts).await?;
        if let Err(interrupted) = attempts.check_interrupts() {
            self.sandbox = Some(sandbox);
            return Err(interrupted);
        }
        self.workspace.checkpoint();
        let position = attempts.streams.stdin.position();
        let program = self.cells.program(whole.into_bytes());
        let ran = attempts.run(&mut sandbox, program, &mut self.workspace).await?;

        let Ending::Escalate(reason) = ran.ending else {
            let stays = matches!(ran.ending, Ending::Returned(_));
            (self.woken, self.has_failed_to_move) = (None, false);
            self.history.add(request, &ran, attempts.streams.stdout());
            attempts.judge(ran, &sandbox, &mut self.workspace);
            if !stays {
                (attempts.outcome.restarted, self.history) = (true, History::default());
            }
            self.sandbox = stays.then_some(sandbox);
            return Ok(None);
        };
        self.workspace.roll_back();
        if moving::rewind(&mut sandbox, job, &mut self.workspace).await {
            self.sandbox = Some(sandbox);
        }
        attempts.streams.stdin.return_to(position)?;
        attempts.check_interrupts()?;
        if job.tier.is_some() {
            return Err(pinned(&reason));
        }
        attempts.climb_during(&self.scheduler, reason, (ran.readings, ran.calls)).map(Some)
    }

    /// Moves to Linux. If that fails or is interrupted, the session stays in wasm as it was.
    async fn climb(&mut self, attempts: &mut Attempts<'_>) -> Result<()> {
        self.workspace.keep_changes();
        if !self.has_started {
            let job = attempts.job;
            self.scheduler.tier(job.native, job)?.prepare(&job.policy).await?;
        } else {
            let mut moving = Move {
                scheduler: &self.scheduler,
                memory: attempts.job.policy.memory,
                attempts,
                workspace: &mut self.workspace,
                history: &self.history,
                cells: self.cells,
                has_failed: &mut self.has_failed_to_move,
            };
            let moved = moving.make(&mut self.sandbox).await;
            let memory = moving.memory;
            if moved.is_err() {
                attempts.outcome.escalation = None;
                attempts.outcome.backend = self.sandbox.as_ref().map(Sandbox::backend);
            }
            self.sandbox = Some(moved?);
            self.linux_memory = Some(memory).filter(|it| *it > attempts.job.policy.memory);
        }
        (self.tier, self.history) = (attempts.job.native, History::default());
        Ok(())
    }
}
