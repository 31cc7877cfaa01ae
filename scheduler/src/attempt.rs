//! The steps that a job and a session's cell share: getting a sandbox, running in it, and judging.

use std::time::{Duration, Instant};

use rung_tiers::{
    Calls, Continuation, Entry, Error, Escalation, Event, Interrupts, Job, JobError, Limits,
    Outcome, Program, Ran, Result, Sandbox, Status, Streams, Tier, When, Workspace,
};

use crate::Scheduler;
use crate::verdict::{self, Circumstances};

/// The readings and the calls of an attempt, which its rerun is given.
pub type Seen = (Vec<u8>, Calls);

/// The exit status of a program that SIGINT has ended.
const INTERRUPTED: u8 = 130;

/// One job or cell, over all of its tries.
pub struct Attempts<'a> {
    pub job: &'a Job,
    pub streams: Streams<'a>,
    pub outcome: Outcome,
    /// How long its own code has run.
    time_spent: Duration,
    /// Its line of the audit log.
    entry: Entry,
    /// When its session's life is over.
    pub end_of_life: Option<Instant>,
    /// Whether the last try saw that code to an end.
    is_judged: bool,
    /// For a cell: what hears of interrupts, from its start on.
    pub interrupts: Option<Interrupts>,
}

impl<'a> Attempts<'a> {
    pub fn new(job: &'a Job, mut streams: Streams<'a>, entry: Entry) -> Self {
        (streams.window, streams.job_context) = (job.terminal.clone(), entry.job_context().clone());
        streams.follow(job);
        let (outcome, time_spent) = (Outcome::new(Status::Failed), Duration::ZERO);
        Self {
            job,
            streams,
            outcome,
            time_spent,
            entry,
            end_of_life: None,
            is_judged: false,
            interrupts: None,
        }
    }

    /// Fails if a cell has been interrupted, so that no further step is taken for it.
    pub fn check_interrupts(&self) -> Result<()> {
        if self.interrupts.as_ref().is_some_and(Interrupts::have_come) {
            return Err(interrupted());
        }
        Ok(())
    }

    /// Ends a cell whose interrupt came while none of its own code was running.
    pub fn end_interrupted(&mut self, (name, message): (&str, &str)) {
        let outcome = &mut self.outcome;
        (outcome.status, outcome.exit_code) = (Status::Error, Some(INTERRUPTED));
        outcome.error =
            Some(JobError { name: name.into(), message: message.into(), traceback: None });
    }

    /// Says that it leaves wasm before its code has run, unless it cannot do so on this host.
    pub fn climb_before(&mut self, scheduler: &Scheduler, reason: String) -> Result<()> {
        scheduler.check_linux(&reason).map(|()| self.escalate(When::Before, reason))
    }

    /// The same after an attempt, whose readings and calls it gives back or hands over.
    pub fn climb_during(
        &mut self,
        scheduler: &Scheduler,
        reason: String,
        (readings, calls): Seen,
    ) -> Result<Seen> {
        let Err(error) = scheduler.check_linux(&reason) else {
            self.escalate(When::During, reason);
            return Ok((readings, calls));
        };
        if error.status == Status::HandedOver {
            self.outcome.abandoned = Some(Box::new(Continuation {
                reason,
                readings,
                calls,
                sent: self.streams.hand_over(),
                time_spent: self.time_spent,
                usage: self.outcome.usage,
                has_lost_variables: false,
            }));
        }
        Err(error)
    }

    /// Goes on as if another host's attempt had been made here.
    pub fn take_over(&mut self, abandoned: &Continuation) -> Seen {
        let Continuation { reason, readings, calls, sent, time_spent, usage, .. } =
            abandoned.clone();
        (self.time_spent, self.outcome.usage) = (time_spent, usage);
        self.streams.take_over(sent);
        self.escalate(When::During, reason);
        (readings, calls)
    }

    fn escalate(&mut self, when: When, reason: String) {
        let escalation = Escalation { when, reason };
        self.streams.tell(Event::Climbed(escalation.clone()));
        self.outcome.escalation = Some(escalation);
    }

    /// A new sandbox, with the declared packages.
    pub async fn open(&mut self, tier: &dyn Tier) -> Result<Sandbox> {
        self.open_for(tier, self.job).await
    }

    /// A new sandbox for a `job` that is its own but for a limit.
    pub async fn open_for(&mut self, tier: &dyn Tier, job: &Job) -> Result<Sandbox> {
        self.streams.warn();
        tier.prepare(&job.policy).await?;
        let start = Instant::now();
        let opened = tier.open(job, &mut self.streams).await;
        self.outcome.usage.wall += start.elapsed();
        opened.inspect(|sandbox| self.note_place(sandbox))
    }

    /// Runs the job's own code.
    pub async fn run(
        &mut self,
        sandbox: &mut Sandbox,
        program: Program,
        workspace: &mut Workspace,
    ) -> Result<Ran> {
        self.note_place(sandbox);
        self.streams.tell(Event::Started);
        // The deadline is the job's, so an abandoned attempt's time is not given back.
        let (policy, backend) = (&self.job.policy, sandbox.backend());
        let (start, waited) = (Instant::now(), self.streams.job_context.waited());
        let left = policy.timeout_on(backend).saturating_sub(self.time_spent);
        let limits = Limits {
            cpu: policy.cpu_time_on(backend).saturating_sub(self.outcome.usage.cpu),
            ..Limits::new(self.end_of_life.map_or(left, |end| left.min(end - start)), policy)
        };
        let ran = sandbox.run(program, limits, workspace, &mut self.streams).await;
        let (usage, time) = (&mut self.outcome.usage, start.elapsed());
        self.time_spent += time.saturating_sub(self.streams.job_context.waited() - waited);
        usage.wall += time;
        ran.inspect(|ran| {
            usage.cpu += ran.cpu;
            usage.peak_memory = usage.peak_memory.max(ran.peak_memory);
        })
    }

    /// Fills in how the job's own code ended.
    pub fn judge(&mut self, ran: Ran, sandbox: &Sandbox, workspace: &mut Workspace) {
        let mut record = self.streams.job_context.record();
        let quota = if workspace.hit_bytes() { "disk" } else { "inodes" };
        record.limits_hit.extend(workspace.hit_quota().then_some(quota));
        let circumstances = Circumstances {
            policy: &self.job.policy,
            backend: sandbox.backend(),
            is_life_over: self.end_of_life.is_some_and(|end| end <= Instant::now()),
            record: &mut record,
            scratch_failure: workspace.scratch_failure(),
            index_failure: sandbox.index_failure(),
        };
        verdict::judge(ran, circumstances, &mut self.outcome);
        self.outcome.files = workspace.new_changes();
        self.outcome.hidden.extend(workspace.take_hidden());
        workspace.forget_refusals();
        self.is_judged = true;
    }

    pub fn finish(self, result: Result<()>) -> Outcome {
        let Self { mut streams, mut outcome, entry, is_judged, .. } = self;
        if let Err(error) = result {
            outcome.fail(error);
        }
        streams.warn();
        streams.job_context.owe(Default::default(), true);
        streams.finish(&mut outcome, is_judged);
        let mut record = std::mem::take(&mut *entry.job_context().record());
        record.limits_hit.extend(outcome.truncated.then_some("max-output"));
        outcome.denied_hosts = record.hosts_denied.keys().cloned().collect();
        outcome.warnings.clone_from(&record.warnings);
        entry.finish(&mut outcome, &record);
        outcome
    }

    fn note_place(&mut self, sandbox: &Sandbox) {
        self.outcome.backend = Some(sandbox.backend());
        self.outcome.weakened = sandbox.weakened().into();
    }
}

/// What cuts a step short when its cell is interrupted. No caller sees it.
pub fn interrupted() -> Error {
    Error::failed("the cell was interrupted")
}

pub fn pinned(reason: &str) -> Error {
    Error::unsupported(format!("{reason}, and the job may not leave its tier"))
        .hint("use --tier auto to let it climb to the VM")
}
