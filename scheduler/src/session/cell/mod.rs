//! Running one cell of a session, wherever its context is.

mod bash;
mod linux;
mod restart;
mod wasm;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use rung_tiers::{
    AuditEntry, Event, Field, Id, Interrupter, JobSettings, Language, Need, Outcome, Request,
    Result, Script, Status, Stdin, Streams, Tier, UnmetNeed, Visit, Workspace,
};
use tokio::sync::{OwnedMutexGuard, mpsc};
use tracing::{Instrument, info_span};

pub(super) use self::bash::BashState;
use super::checkpoints::CheckpointCommand;
use super::climb::NO_ROOM;
use super::context::{Context, Interpreter};
use super::serving::STOPPED_BETWEEN_CELLS;
use super::{Phase, Session, Turn};
use crate::attempt::{Attempts, Interrupted};
use crate::escalation::{Attempted, Placeable, Rung, Supports};
use crate::handover::{Handover, OnHandover};
use crate::languages::{self, CellDriver};
use crate::{Cell, Placed, expected_imports};

/// A cell whose context has run all the cells before it.
pub(crate) struct QueuedCell<'a> {
    context: Arc<Context>,
    input: OwnedMutexGuard<Stdin>,
    /// `None` if the cell is expected to run in the VM, where it needs no turn, or may go there to do without.
    turn: Option<Turn<'a>>,
}

/// How the caller of a cell takes part in it.
pub(crate) struct CellOptions {
    pub interrupter: Interrupter,
    pub on_handover: OnHandover,
}

/// One cell on its way through the escalation loop.
struct CellRun<'a> {
    session: &'a Session,
    context: &'a Context,
    cell: &'a Cell,
    language: Language,
    driver: &'static dyn CellDriver,
    /// What the interpreter is told on any tier.
    request: Request,
    turn: Option<Turn<'a>>,
    /// Reaches the workspace while the cell's program has it.
    visitor: mpsc::UnboundedSender<Visit>,
}

impl Session {
    /// Waits until `cell` can begin, after making its context if that is new.
    pub(crate) async fn queue_cell(&self, cell: &Cell) -> Result<QueuedCell<'_>> {
        let id = cell.context_id(self.language);
        loop {
            let language = cell.language.unwrap_or(self.language);
            let context = self.contexts.get_or_add(&id, language, || self.first_tier(language))?;
            if let Some(language) = cell.language {
                context.check_language(language)?;
            }
            let input = context.input.clone().lock_owned().await;
            // The context may have been removed meanwhile.
            if !self.contexts.get(&id).is_some_and(|current| Arc::ptr_eq(&current, &context)) {
                continue;
            }
            let status = context.status();
            let needs_turn = (!self.scheduler.tiers.is_linux(status.tier)
                && status.language != Language::Bash)
                || context.is_on_vm_stream()
                || CheckpointCommand::parse(&cell.source).is_some();
            let turn = if needs_turn { Some(self.take_turn().await) } else { None };
            return Ok(QueuedCell { context, input, turn });
        }
    }

    /// Runs a cell that has been [queued](Self::queue_cell). Also returns any hand-over.
    pub(crate) async fn run_cell(
        &self,
        queued: QueuedCell<'_>,
        cell: &Cell,
        options: CellOptions,
        events: &mut (dyn FnMut(Event) + Send),
    ) -> (Outcome, Option<Handover>) {
        if self.status.borrow().phase == Phase::HandingOver {
            let handover = Handover::new("an earlier cell needs Linux");
            return (cell.refused(handover.to_error()), Some(handover));
        }
        self.lease.stay_awake();
        let language = cell.language.unwrap_or_else(|| queued.context.state.lock().language);
        let number = self.contexts.count_cells() + 1;
        let job_context = self.job_context.for_context(queued.context.id.as_str());
        let audit_entry = job_context.begin(language.as_str(), &cell.source, Some(number));
        self.run_queued(queued, cell, Author::Caller(options), audit_entry, events).await
    }

    /// Starts the interpreter of the session's own context, even if the session has expired.
    pub(super) async fn start_interpreter(&self) -> Result<()> {
        let cell = Cell::new("");
        let queued = self.queue_cell(&cell).await?;
        let audit_entry = self.job_context.begin_unlogged();
        let mut events = drop;
        // A resume awaits this deep inside a request, whose type would be too deep for the compiler.
        let running =
            self.run_queued(queued, &cell, Author::Rung, audit_entry, &mut events).boxed();
        running.await.0.into_result()
    }

    async fn run_queued(
        &self,
        queued: QueuedCell<'_>,
        cell: &Cell,
        author: Author,
        audit_entry: AuditEntry,
        events: &mut (dyn FnMut(Event) + Send),
    ) -> (Outcome, Option<Handover>) {
        let QueuedCell { context, mut input, turn } = queued;
        let language = cell.language.unwrap_or_else(|| context.state.lock().language);
        let driver = match languages::cell_driver(language) {
            Ok(driver) => driver,
            Err(error) => return (cell.refused(error), None),
        };
        let id = cell.id.unwrap_or_else(Id::random);
        let span = info_span!("job", %id, context = context.id.as_str());
        let settings = self.settings_for(cell);
        let (visitor, mut visits) = mpsc::unbounded_channel();
        let interrupter = match &author {
            Author::Caller(options) => options.interrupter.clone(),
            Author::Rung => Interrupter::default(),
        };
        let mut attempts =
            Attempts::new(id, &settings, &mut input, events, interrupter, audit_entry);
        attempts.streams.visits = Some(&mut visits);
        attempts.streams.is_shown |= cell.is_streamed;
        let request = Request::default();
        let mut run = CellRun {
            session: self,
            context: &context,
            cell,
            language,
            driver,
            request,
            turn,
            visitor,
        };
        let Author::Caller(options) = author else {
            let result = run.escalate(&mut attempts).instrument(span.clone()).await;
            return span.in_scope(|| attempts.finish(result, OnHandover::Return));
        };

        attempts.end_of_life = Some(self.lease.end_of_life());
        attempts.interrupts = Some(options.interrupter.listen());
        let result = run.run(&mut attempts).instrument(span.clone()).await;
        let (outcome, mut handover) =
            span.in_scope(|| attempts.finish(result, options.on_handover));
        if let Some(handover) = &mut handover {
            self.status.send_modify(|status| {
                if status.phase == Phase::Open {
                    status.phase = Phase::HandingOver;
                }
            });
            if let Some(continuation) = &mut handover.continuation {
                continuation.has_lost_variables = !run.has_interpreter();
            }
        }
        (outcome, handover)
    }

    /// Returns the session's settings, with the cell's own time limit.
    fn settings_for(&self, cell: &Cell) -> Cow<'_, JobSettings> {
        let mut settings = Cow::Borrowed(&self.settings);
        if cell.timeout.is_some() {
            settings.to_mut().policy.timeout = cell.timeout;
        }
        settings
    }
}

/// Who wrote a cell.
enum Author {
    Caller(CellOptions),
    /// The cell is empty, and only starts an interpreter. It is not counted or interrupted.
    Rung,
}

impl<'a> CellRun<'a> {
    /// Runs a caller's cell, and says in the outcome whether that cost the context its variables.
    async fn run(&mut self, attempts: &mut Attempts<'_>) -> Result<Placed<()>> {
        let session = self.session;
        if session.lease.expired().is_some() {
            session.check_expiry(self.turn().await)?;
        }
        self.check(attempts.settings)?;
        self.notice_death();
        let had_interpreter = self.has_interpreter();
        let result = match CheckpointCommand::parse(&self.cell.source) {
            Some(command) => self.run_checkpoint_command(command, attempts).await,
            None if self.is_restart() => self.restart(attempts).boxed().await,
            None => self.escalate(attempts).await,
        };

        attempts.outcome.restarted |= had_interpreter && !self.has_interpreter();
        if let Some(turn) = &self.turn
            && attempts.outcome.backend.is_some()
        {
            session.count_memory(turn);
        }
        if !matches!(result, Ok(Placed::HandedOver(_))) {
            let mut state = self.context.state.lock();
            state.cells += 1;
            state.language = self.language;
            attempts.outcome.restarted |= std::mem::take(&mut state.has_lost_variables);
            if let Some((escalation, moved)) = state.unreported_climb.take() {
                attempts.outcome.escalation = Some(escalation);
                attempts.outcome.moved = moved;
            }
        }
        match result {
            Err(error) if Interrupted::is(&error) => {
                attempts.end_interrupted(self.driver.interruption());
                Ok(Placed::Here(()))
            }
            result => result,
        }
    }

    fn check(&self, settings: &JobSettings) -> Result<()> {
        Script::check_size(&self.cell.source)?;
        if self.cell.env.is_empty() && self.cell.timeout.is_none() {
            return Ok(());
        }
        let mut policy = settings.policy.clone();
        policy.env = self.cell.env.iter().cloned().collect();
        policy.check()
    }

    /// Takes note of a wasm sandbox that has died since the last cell, if nobody has yet.
    fn notice_death(&mut self) {
        let id = &self.context.id;
        if let Some(turn) = &mut self.turn
            && let Some(sandbox) =
                turn.sandboxes.wasm.get(id).and_then(|wasm| wasm.sandbox.as_ref())
            && !sandbox.is_alive()
        {
            self.session.lose_wasm_sandbox(turn, id, STOPPED_BETWEEN_CELLS);
        }
    }

    fn has_interpreter(&self) -> bool {
        if self.context.state.lock().bash.is_some() {
            return true;
        }
        let in_linux = self.context.in_linux(|linux| linux.interpreter == Interpreter::Idle);
        in_linux.unwrap_or_else(|| {
            let wasm =
                self.turn.as_ref().and_then(|turn| turn.sandboxes.wasm.get(&self.context.id));
            wasm.is_some_and(|wasm| wasm.sandbox.is_some())
        })
    }

    /// Returns the session's turn, after waiting for it if the cell does not hold it.
    async fn turn(&mut self) -> &mut Turn<'a> {
        let turn = self.take_turn().await;
        self.turn.insert(turn)
    }

    async fn take_turn(&mut self) -> Turn<'a> {
        match self.turn.take() {
            Some(turn) => turn,
            None => self.session.take_turn().await,
        }
    }

    async fn escalate(&mut self, attempts: &mut Attempts<'_>) -> Result<Placed<()>> {
        self.escalate_source(self.cell, attempts).await
    }

    /// Takes the code of `cell` through the escalation loop.
    async fn escalate_source(
        &mut self,
        cell: &Cell,
        attempts: &mut Attempts<'_>,
    ) -> Result<Placed<()>> {
        let session = self.session;
        let scheduler = &session.scheduler;
        let code = self.driver.translate(cell, self.language, &scheduler.services.children).await?;
        self.request = self.request_for(cell, &code, attempts.settings);
        let need = if cell.as_root && !self.has_interpreter() {
            Some(UnmetNeed::new(Need::Other, "running as root needs Linux"))
        } else if cell.avoids_wasm {
            Some(UnmetNeed::new(Need::Memory, NO_ROOM))
        } else {
            None
        };
        let ladder = scheduler.tiers.ladder(&session.settings, self.language, need);
        scheduler.escalate(self, &ladder, cell.continuation.as_deref(), attempts).await
    }

    fn request_for(&self, cell: &Cell, code: &[u8], settings: &JobSettings) -> Request {
        let script = &self.session.script;
        let state = self.context.state.lock();
        let fields = [
            Some(Field::Cell(state.cells + 1)),
            Some(Field::Head(&script.source)),
            Some(Field::Line(cell.line.unwrap_or(0))),
            Some(Field::Source(code)),
            state.restored.as_deref().map(Field::Restored),
            cell.cwd.as_deref().map(Field::Folder),
            cell.wants_charts.then_some(Field::Charts),
            cell.skips_tables.then_some(Field::NoTables),
            cell.is_notebook.then_some(Field::Notebook),
        ];
        let variables = cell.env.iter().map(|(name, value)| Field::Local(name, value));
        let fields = fields.into_iter().flatten().chain(variables);
        fields.fold(Request::about(script, settings), Request::with)
    }

    async fn run_checkpoint_command(
        &mut self,
        command: CheckpointCommand<'_>,
        attempts: &mut Attempts<'_>,
    ) -> Result<Placed<()>> {
        let session = self.session;
        let context = self.context;
        // A session that has no sandbox is not worth pausing, and would lose the checkpoint.
        if !session.has_started()
            && let Placed::HandedOver(handover) =
                self.escalate_source(&Cell::new(""), attempts).await?
        {
            return Ok(Placed::HandedOver(handover));
        }
        let turn = self.turn().await;
        session.reach_vm(turn).await;
        turn.refresh_files();
        turn.apply(command)?;
        // A command may come before the next cell.
        session.reach_vm(turn).await;

        let in_wasm = turn.sandboxes.wasm.get(&context.id).and_then(|wasm| wasm.sandbox.as_ref());
        let sandbox = in_wasm.or(turn.sandboxes.vm.as_ref().map(|vm| &vm.sandbox));
        let outcome = &mut attempts.outcome;
        outcome.status = Status::Ok;
        outcome.exit_code = Some(0);
        outcome.backend = sandbox.map(|sandbox| sandbox.backend());
        outcome.files = turn.report_changes(&context.id);
        Ok(Placed::Here(()))
    }
}

#[async_trait]
impl Placeable for CellRun<'_> {
    fn is_in_linux(&self) -> bool {
        self.context.is_in_linux()
    }

    fn source_need(&self, supports: Supports<'_>) -> Option<UnmetNeed> {
        if self.language == Language::Bash {
            return bash::source_need(self.cell, supports);
        }
        let driver = languages::driver(self.language);
        driver.source_need(&self.session.settings, &self.cell.source, supports)
    }

    fn can_start_over(&self) -> bool {
        self.language == Language::Bash
    }

    fn expected_imports(&self) -> Vec<String> {
        if self.language != Language::Python || self.session.has_live_vm() {
            return Vec::new();
        }
        let wasm = self.turn.as_ref().and_then(|turn| turn.sandboxes.wasm.get(&self.context.id));
        let earlier = wasm.into_iter().flat_map(|wasm| wasm.history.sources());
        let sources = earlier.chain([&self.cell.source[..]]);
        let modules: BTreeSet<_> = sources.flat_map(expected_imports::of).collect();
        modules.into_iter().collect()
    }

    async fn attempt(&mut self, rung: Rung<'_>, attempts: &mut Attempts<'_>) -> Result<Attempted> {
        match rung {
            Rung::Lower { tier, may_climb } if self.language == Language::Bash => {
                Box::pin(self.run_bash_in_wasm(tier, may_climb, attempts)).await
            }
            Rung::Lower { tier, may_climb } => {
                let mut turn = self.take_turn().await;
                let attempted = self.run_in_wasm(&mut turn, tier, may_climb, attempts).await;
                self.turn = Some(turn);
                attempted
            }
            Rung::Linux(tier) => {
                Box::pin(self.run_in_linux(tier, attempts)).await.map(|()| Attempted::Finished)
            }
        }
    }

    async fn climb(&mut self, linux: &dyn Tier, attempts: &mut Attempts<'_>) -> Result<()> {
        // Without the turn, the context is one that never starts in wasm. bash's state goes with its cell.
        let turn = self.turn.take_if(|_| self.language != Language::Bash);
        let Some(mut turn) = turn else { return Ok(()) };
        let climbing = async {
            self.session.make_way_for_vm(&mut turn, linux, Some(&self.context.id)).await?;
            self.session.move_to_linux(&mut turn, self.context, linux, attempts).await
        };
        let climbed = climbing.await;
        self.turn = Some(turn);
        climbed
    }
}

/// Carries out the visits that a program's driver had not got to when the program ended.
fn finish_visits(streams: &mut Streams<'_>, workspace: &mut Workspace) {
    while let Some(Ok(visit)) = streams.visits.as_mut().map(|visits| visits.try_recv()) {
        rung_tiers::block_in_place(|| visit(workspace));
    }
}
