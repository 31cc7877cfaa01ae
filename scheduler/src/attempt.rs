//! What all the attempts at one piece of work share: its streams, its deadline and its outcome.

use std::borrow::Cow;
use std::fmt;
use std::time::{Duration, Instant};

use rung_tiers::{
    AuditEntry, Continuation, EffectLog, Ending, Error, Escalation, Event, Hint, Id, Interrupter,
    Interrupts, JobContext, JobError, JobSettings, Limit, Limits, NewCalls, Outcome, Program, Ran,
    Result, Sandbox, Status, Stdin, Streams, Tier, When, Work, Workspace,
};
use tracing::{Instrument, Span, debug, error, info_span, warn};

use crate::Placed;
use crate::handover::{Handover, OnHandover};
use crate::verdict::{self, Circumstances};

/// The exit status of a program that SIGINT has ended.
const INTERRUPTED: u8 = 130;

/// One script, cell or command, over all of its attempts.
pub(crate) struct Attempts<'a> {
    pub settings: &'a JobSettings,
    pub streams: Streams<'a>,
    pub outcome: Outcome,
    /// When the life of the work's session is over.
    pub end_of_life: Option<Instant>,
    /// For a cell: hears of every interrupt since the cell began.
    pub interrupts: Option<Interrupts>,
    /// The modules that the work is likely to import. A cell has none until it is on its way to Linux.
    pub expected_imports: Vec<String>,
    /// What would have let the work stay on its first tier.
    pub remedy: Option<Hint>,
    /// How long the work's own code has run.
    time_spent: Duration,
    audit_entry: AuditEntry,
    /// Whether the last attempt saw the work's code to an end.
    is_judged: bool,
}

impl<'a> Attempts<'a> {
    pub fn new(
        id: Id,
        settings: &'a JobSettings,
        stdin: &'a mut Stdin,
        events: &'a mut (dyn FnMut(Event) + Send),
        interrupter: Interrupter,
        audit_entry: AuditEntry,
    ) -> Self {
        let job_context = audit_entry.job_context().clone();
        let mut streams =
            Streams::for_job(&settings.policy, stdin, events, job_context, interrupter);
        streams.window.clone_from(&settings.terminal);
        streams.follow(settings);
        let mut outcome = Outcome::new(Status::Failed);
        outcome.id = id;
        Self {
            settings,
            streams,
            outcome,
            end_of_life: None,
            interrupts: None,
            expected_imports: Vec::new(),
            remedy: None,
            time_spent: Duration::ZERO,
            audit_entry,
            is_judged: false,
        }
    }

    /// Returns the attempts at a step of rung's own, which has no id and no line in the audit log.
    pub fn unlogged(
        settings: &'a JobSettings,
        stdin: &'a mut Stdin,
        events: &'a mut (dyn FnMut(Event) + Send),
        job_context: &JobContext,
    ) -> Self {
        let audit_entry = job_context.begin_unlogged();
        Self::new(Id::default(), settings, stdin, events, Interrupter::default(), audit_entry)
    }

    /// Fails if a cell has been interrupted, so that no further step is taken for it.
    pub fn check_interrupts(&self) -> Result<()> {
        if self.interrupts.as_ref().is_some_and(Interrupts::have_come) {
            return Err(Interrupted.into());
        }
        Ok(())
    }

    /// Ends a cell whose interrupt came while none of its own code was running.
    pub fn end_interrupted(&mut self, error: JobError) {
        self.outcome.status = Status::Error;
        self.outcome.exit_code = Some(INTERRUPTED);
        self.outcome.error = Some(error);
    }

    /// Tells the caller that the work climbs.
    pub fn note_climb(&mut self, when: When, reason: String) {
        let escalation = Escalation { when, reason };
        self.streams.tell(Event::Climbed(escalation.clone()));
        self.outcome.escalation = Some(escalation);
    }

    /// Returns all that another host needs to go on from an abandoned attempt.
    pub fn hand_over(&mut self, reason: &str, effects: EffectLog) -> Continuation {
        Continuation {
            reason: reason.into(),
            effects,
            sent: self.streams.hand_over(),
            time_spent: self.time_spent,
            usage: self.outcome.usage,
            has_lost_variables: false,
        }
    }

    /// Goes on as if another host's attempt had been made here, and returns its effects.
    pub fn take_over(&mut self, continuation: &Continuation) -> EffectLog {
        self.time_spent = continuation.time_spent;
        self.outcome.usage = continuation.usage;
        self.outcome.restarted |= continuation.has_lost_variables;
        self.streams.take_over(continuation.sent.clone());
        self.note_climb(When::During, continuation.reason.clone());
        continuation.effects.clone()
    }

    /// Has the next attempt see `effects` again, and repeat none of the output so far.
    pub fn prepare_rerun(&mut self, effects: EffectLog) -> Result<()> {
        self.streams.rewind_output();
        // The input was rewound when the attempt was abandoned. Since then a move may have gone
        // further back, to what the old interpreter had buffered.
        let position = self.streams.stdin.position();
        self.streams.replay(effects, NewCalls::Allow)?;
        self.streams.stdin.return_to(position)
    }

    /// Returns `settings` with the modules that the work is likely to import.
    pub fn expecting_imports<'b>(&self, settings: &'b JobSettings) -> Cow<'b, JobSettings> {
        let mut settings = Cow::Borrowed(settings);
        if !self.expected_imports.is_empty() {
            settings.to_mut().expected_imports.extend_from_slice(&self.expected_imports);
        }
        settings
    }

    /// Opens a sandbox that has the declared packages. `settings` are the work's own, or differ from
    /// those in a limit. `work` is given if it is all that the sandbox will run.
    pub async fn open(
        &mut self,
        tier: &dyn Tier,
        settings: &JobSettings,
        work: Option<&Work>,
    ) -> Result<Sandbox> {
        self.streams.warn();
        let settings = self.expecting_imports(settings);
        let opening = async {
            tier.prepare(&settings.policy).await?;
            let start = Instant::now();
            let opened = tier.open(&settings, work, &mut self.streams).await;
            self.outcome.usage.wall += start.elapsed();
            opened
        };
        let sandbox = step(info_span!("open"), opening).await?;
        self.note_place(&sandbox);
        Ok(sandbox)
    }

    /// Runs the work's own code. Without a `workspace`, someone else must serve the sandbox's files.
    pub async fn run(
        &mut self,
        sandbox: &mut Sandbox,
        program: Program,
        workspace: Option<&mut Workspace>,
    ) -> Result<Ran> {
        self.note_place(sandbox);
        if sandbox.has_agent() {
            self.streams.job_context.network().log_in_current_span();
        }
        if !self.streams.has_detached_program() {
            self.streams.tell(Event::Started);
        }
        let start = Instant::now();
        let waited_before = self.streams.job_context.waited();
        let limits = self.limits(sandbox, start);
        let running = async {
            let ran = match workspace {
                Some(workspace) => {
                    sandbox.run(program, limits, workspace, &mut self.streams).await?
                }
                None => sandbox.run_without_workspace(program, limits, &mut self.streams).await?,
            };
            if let Ending::Failed(cause) = &ran.ending {
                error!(error = cause, "the sandbox broke");
            }
            Ok(ran)
        };
        let ran = step(info_span!("run"), running).await;

        let elapsed = start.elapsed();
        let waited = self.streams.job_context.waited() - waited_before;
        self.time_spent = self.time_spent.saturating_add(elapsed.saturating_sub(waited));
        self.count_usage(elapsed, ran.as_ref().ok());
        ran
    }

    /// Counts a run of the work's own code that has gone through other streams. It takes `charged` off
    /// the time limit.
    pub fn count_run(&mut self, elapsed: Duration, charged: Duration, ran: &Ran) {
        self.time_spent = self.time_spent.saturating_add(charged);
        self.count_usage(elapsed, Some(ran));
    }

    fn count_usage(&mut self, elapsed: Duration, ran: Option<&Ran>) {
        let usage = &mut self.outcome.usage;
        usage.wall += elapsed;
        if let Some(ran) = ran {
            usage.cpu += ran.cpu;
            usage.peak_memory = usage.peak_memory.max(ran.peak_memory);
        }
    }

    /// Returns what is left of the work's limits. An abandoned attempt's time is not given back.
    pub fn limits(&self, sandbox: &Sandbox, now: Instant) -> Limits {
        let policy = &self.settings.policy;
        let backend = sandbox.backend();
        let mut time = policy.timeout_on(backend).saturating_sub(self.time_spent);
        if let Some(end_of_life) = self.end_of_life {
            time = time.min(end_of_life - now);
        }
        let cpu = policy.cpu_time_on(backend).saturating_sub(self.outcome.usage.cpu);
        Limits { cpu, ..Limits::new(time, policy) }
    }

    /// Fills in how the work's own code ended, apart from its changes to files.
    pub fn judge(&mut self, ran: Ran, sandbox: &Sandbox, mut workspace: Option<&mut Workspace>) {
        let mut record = self.streams.job_context.record();
        if let Some(workspace) = &workspace
            && workspace.hit_quota()
        {
            let limit = if workspace.hit_bytes() { Limit::Disk } else { Limit::Inodes };
            record.limits_hit.insert(limit);
        }
        let circumstances = Circumstances {
            policy: &self.settings.policy,
            backend: sandbox.backend(),
            is_life_over: self.end_of_life.is_some_and(|end| end <= Instant::now()),
            record: &mut record,
            scratch_failure: workspace.as_ref().and_then(|files| files.scratch_failure()),
            index_failure: sandbox.index_failure(),
        };
        verdict::judge(ran, circumstances, &mut self.outcome);
        if let Some(workspace) = &mut workspace {
            self.outcome.hidden.extend(workspace.take_hidden());
            workspace.forget_refusals();
        }
        self.is_judged = true;
    }

    /// Ends the work, and writes its line of the audit log. Also returns any hand-over, unless
    /// `on_handover` refuses that.
    pub fn finish(
        self,
        result: Result<Placed<()>>,
        on_handover: OnHandover,
    ) -> (Outcome, Option<Handover>) {
        let Self { mut streams, mut outcome, audit_entry, is_judged, remedy, .. } = self;
        let mut handover = None;
        match result {
            Ok(Placed::Here(())) => {}
            Ok(Placed::HandedOver(passed)) if on_handover == OnHandover::Return => {
                outcome.fail(passed.to_error());
                handover = Some(passed);
            }
            Ok(Placed::HandedOver(Handover { reason, .. })) => {
                outcome.fail(Error::unsupported(format!("{reason}, and this worker has no VM")));
            }
            Err(error) => outcome.fail(error),
        }
        streams.warn();
        streams.finish(&mut outcome, is_judged);
        outcome.hint = outcome.hint.take().into_iter().chain(remedy).reduce(Hint::and);

        let mut record = std::mem::take(&mut *audit_entry.job_context().record());
        if outcome.truncated {
            record.limits_hit.insert(Limit::MaxOutput);
        }
        outcome.denied_hosts = record.hosts_denied.keys().cloned().collect();
        outcome.warnings.clone_from(&record.warnings);
        audit_entry.finish(&mut outcome, &record);
        log_ending(&outcome);
        // Work whose line could not be written has failed, and goes nowhere.
        let handover = handover.filter(|_| outcome.status == Status::HandedOver);
        (outcome, handover)
    }

    fn note_place(&mut self, sandbox: &Sandbox) {
        self.outcome.backend = Some(sandbox.backend());
        self.outcome.weakened = sandbox.weakened().into();
    }
}

fn log_ending(outcome: &Outcome) {
    match &outcome.error {
        Some(error) if outcome.status == Status::Failed => {
            error!(error = error.message, "the job failed");
        }
        _ => debug!(status = outcome.status.as_str(), "the job ended"),
    }
}

/// Takes one step of an attempt inside `span`, and logs its failure there.
pub(crate) fn step<T>(
    span: Span,
    work: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<T>> {
    // Steps nest, and an unoptimised build copies a future onto the stack at each level.
    let work = Box::pin(work);
    let logged = async {
        let result = work.await;
        match &result {
            Err(error) if Interrupted::is(error) => {}
            Err(error) if error.status == Status::Failed => {
                error!(error = error.message, "the step failed");
            }
            Err(error) => warn!(error = error.message, "the step failed"),
            Ok(_) => {}
        }
        result
    };
    logged.instrument(span)
}

/// Cuts a step short when its cell is interrupted. No caller sees it.
#[derive(Debug)]
pub(crate) struct Interrupted;

impl Interrupted {
    pub fn is(error: &Error) -> bool {
        error.source.as_ref().is_some_and(|source| source.is::<Self>())
    }
}

impl fmt::Display for Interrupted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the cell was interrupted")
    }
}

impl std::error::Error for Interrupted {}

impl From<Interrupted> for Error {
    fn from(interrupted: Interrupted) -> Self {
        Self::wrap(Status::Failed, interrupted)
    }
}
