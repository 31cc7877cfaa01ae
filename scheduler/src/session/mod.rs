//! A session: one workspace, several contexts, commands, and perhaps one VM.
//!
//! Each context and each command is placed by itself. A command that needs Linux starts the VM and
//! leaves the interpreters in wasm; a context climbs into that same VM when one of its own cells does.
//!
//! Whatever uses the workspace or a wasm sandbox holds the session's [`Turn`]. A cell in the VM does
//! not: its file requests come on the VM's stream, which the holder of the turn serves, or else
//! [`Session::serve`].

mod cell;
mod changes;
mod checkpoints;
mod climb;
mod command;
mod context;
mod databases;
mod installs;
mod lease;
mod rest;
mod restart;
mod saving;
mod script;
mod serving;
mod status;
mod tmp_changes;
mod turn;
mod uploads;
mod vm;
mod wasm_context;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use rung_tiers::{
    Error, Event, Input, Interrupter, Job, JobContext, JobSettings, JobUsage, Language, Outcome,
    Result, Script, Stdin, TierName, Visit, Workspace,
};
use tokio::sync::{mpsc, watch};

pub(crate) use self::cell::CellOptions;
pub use self::command::{CommandOptions, Following};
pub(crate) use self::command::{CommandPlace, EndedCommand, EndedCommands, KeptOutput, TURN_WAIT};
pub(crate) use self::context::Contexts;
pub use self::context::{ContextId, ContextStatus, MAX_CONTEXTS};
use self::lease::Lease;
use self::rest::RestSignal;
pub use self::saving::Paused;
pub(crate) use self::status::{Phase, SessionStatus};
pub(crate) use self::turn::Turn;
use self::turn::Turns;
pub(crate) use self::vm::{Activity, ActivityGuard, Vm, VmActivity};
use crate::handover::OnHandover;
use crate::{Cell, Scheduler, languages};

/// The bytes of a script's first two lines that are kept, for the coding line.
const MAX_HEAD: usize = 1024;

/// Files and interpreters that are kept from cell to cell. Dropping the session ends them.
pub struct Session {
    scheduler: Scheduler,
    settings: JobSettings,
    /// The language of cells that name none. Its default context gets the session's input.
    language: Language,
    /// The name, the arguments and the coding line of every cell.
    script: Script,
    job_context: JobContext,
    contexts: Arc<Contexts>,
    ended_commands: Arc<EndedCommands>,
    turns: Turns,
    /// Reaches the workspace without waiting for the turn.
    visitor: mpsc::UnboundedSender<Visit>,
    status: watch::Sender<SessionStatus>,
    activity: Arc<VmActivity>,
    lease: Lease,
    rest: RestSignal,
    interrupter: Interrupter,
    unfinished_files: BTreeSet<PathBuf>,
}

impl Scheduler {
    /// Returns a session with the settings and the language of `job`, whose script supplies only a
    /// name, arguments and a coding line. Nothing starts until the first cell or command.
    pub fn session(&self, job: Job, input: Input) -> Result<Session> {
        self.session_after(job, input, JobUsage::default())
    }

    /// Returns a session that has already used `usage` of its quotas.
    fn session_after(&self, job: Job, input: Input, usage: JobUsage) -> Result<Session> {
        let job_context = JobContext::new(&job, self.config(), usage);
        if let Err(error) = job_context.admit(&job) {
            let (language, code) = job.work.code();
            let record = std::mem::take(&mut *job_context.record());
            job_context.begin(language, &code, None).finish(&mut error.clone().into(), &record);
            return Err(error);
        }
        languages::script_syntax(&job.work)?;
        let script = job.work.script().ok_or_else(|| Error::failed("the job has no script"))?;
        let head = script.source.split_inclusive(|byte| *byte == b'\n').take(2).flatten();
        let script = Script {
            source: head.take(MAX_HEAD).copied().collect(),
            origin: script.origin.clone(),
            args: script.args.clone(),
        };
        let language = languages::of(&job.work);
        Ok(Session::new(self, job.settings, language, script, job_context, input))
    }
}

impl Session {
    fn new(
        scheduler: &Scheduler,
        settings: JobSettings,
        language: Language,
        script: Script,
        job_context: JobContext,
        input: Input,
    ) -> Self {
        let tier = scheduler.tiers.ladder(&settings, language, None).first_tier();
        let stdin =
            if settings.has_input { Stdin::new(input, &settings.policy) } else { Stdin::absent() };
        let contexts = Contexts::new(language, tier, stdin);
        let (visitor, visits) = mpsc::unbounded_channel();
        let turns = Turns::new(scheduler.new_workspace(&settings), visits, contexts.own_id());
        Self {
            scheduler: scheduler.clone(),
            language,
            script,
            job_context,
            contexts: contexts.into(),
            ended_commands: Arc::default(),
            turns,
            visitor,
            status: watch::Sender::new(SessionStatus::new(tier, scheduler.tiers.is_linux(tier))),
            activity: Arc::default(),
            lease: Lease::new(&settings.policy),
            rest: RestSignal::default(),
            interrupter: Interrupter::default(),
            unfinished_files: BTreeSet::new(),
            settings,
        }
    }

    /// Returns what interrupts the cell that [`run`](Self::run) is running.
    pub fn interrupter(&self) -> Interrupter {
        self.interrupter.clone()
    }

    /// Returns the files that the caller has marked as half written. A pause and a fork keep the marks.
    pub fn unfinished_files(&mut self) -> &mut BTreeSet<PathBuf> {
        &mut self.unfinished_files
    }

    /// Whether the session has ever had a sandbox. If a cell leaves this false, so will the next.
    pub fn has_started(&self) -> bool {
        self.status.borrow().has_started
    }

    /// Whether the session's lifetime or idle timeout has run out. If so, it runs no more cells.
    pub fn has_expired(&self) -> bool {
        self.lease.expired().is_some()
    }

    /// Stops the idle clock until the next cell or pause has ended.
    pub fn stay_awake(&mut self) {
        self.lease.stay_awake();
    }

    /// Returns what can [`apply`](JobContext::apply) the session's files to its `rw` mounts.
    pub fn job_context(&self) -> JobContext {
        self.job_context.clone()
    }

    /// Returns the session's files as they are now, to [`save`](Workspace::save) and compare.
    pub fn workspace(&mut self) -> &mut Workspace {
        let workspace = &mut self.turns.files_mut().workspace;
        workspace.keep_changes();
        workspace
    }

    /// Returns the contexts that have run a cell, and the tier of each.
    pub fn contexts(&self) -> Vec<ContextStatus> {
        self.contexts.statuses()
    }

    /// Runs a cell, and tells `events` what happens meanwhile. If the future is dropped, the next
    /// cell of that context gets a new interpreter.
    pub async fn run(&mut self, cell: &Cell, events: &mut (dyn FnMut(Event) + Send)) -> Outcome {
        let options =
            CellOptions { interrupter: self.interrupter.clone(), on_handover: OnHandover::Refuse };
        let outcome = match self.queue_cell(cell).await {
            Ok(queued) => self.run_cell(queued, cell, options, events).await.0,
            Err(error) => cell.refused(error),
        };
        self.start_idling();
        outcome
    }

    /// Starts the idle clock, at whose end the sandboxes are freed even if nobody calls.
    fn start_idling(&self) {
        self.lease.start_idling(self.turns.sandboxes());
    }

    pub(crate) fn settings(&self) -> &JobSettings {
        &self.settings
    }

    pub(crate) fn language(&self) -> Language {
        self.language
    }

    /// Returns the tier on which a new context in `language` starts.
    pub(crate) fn first_tier(&self, language: Language) -> TierName {
        self.scheduler.tiers.ladder(&self.settings, language, None).first_tier()
    }

    /// Returns the session's Linux tier, whether or not it has started.
    fn linux_tier(&self) -> TierName {
        self.scheduler.tiers.linux_of(&self.settings)
    }

    /// Whether the session has a VM that takes requests at this moment.
    pub(crate) fn has_live_vm(&self) -> bool {
        self.status.borrow().vm_link().is_some()
    }

    /// Whether the session has had a VM that takes no requests at this moment.
    pub(crate) fn has_lost_vm(&self) -> bool {
        let status = self.status.borrow();
        status.has_vm() && status.vm_link().is_none()
    }

    /// Has a command in wasm know that work waits for it, until the guard is dropped.
    pub(crate) fn begin_waiting(&self) -> ActivityGuard {
        self.activity.begin(Activity::WaitForCommand)
    }

    pub(crate) async fn take_turn(&self) -> Turn<'_> {
        self.turns.take().await
    }

    /// Turns the idle timeout off, and returns what callers can reach without the turn.
    pub(crate) fn share(&mut self) -> SharedState {
        self.lease.never_idle();
        SharedState {
            status: self.status.clone(),
            visitor: self.visitor.clone(),
            contexts: Arc::downgrade(&self.contexts),
            ended_commands: self.ended_commands.clone(),
            activity: self.activity.clone(),
        }
    }
}

/// The parts of a session that its [`SessionHandle`](crate::SessionHandle) reaches from any task.
/// They keep no sandbox alive.
pub(crate) struct SharedState {
    pub status: watch::Sender<SessionStatus>,
    pub visitor: mpsc::UnboundedSender<Visit>,
    pub contexts: Weak<Contexts>,
    pub ended_commands: Arc<EndedCommands>,
    pub activity: Arc<VmActivity>,
}
