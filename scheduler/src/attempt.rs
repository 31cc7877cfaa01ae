//! The steps that a job and a session's cell share: getting a sandbox, running in it, and judging.

use std::time::{Duration, Instant};

use rung_tiers::{
    Abandoned, Calls, Entry, Error, Escalation, Event, Job, Limits, Outcome, Program, Ran, Result,
    Sandbox, Status, Streams, Tier, When, Workspace,
};

use crate::Scheduler;
use crate::verdict::{self, Circumstances};

/// The readings and the calls of an attempt, which its rerun is given.
pub type Seen = (Vec<u8>, Calls);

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
}

impl<'a> Attempts<'a> {
    pub fn new(job: &'a Job, mut streams: Streams<'a>, entry: Entry) -> Self {
        (streams.window, streams.warden) = (job.terminal.clone(), entry.warden().clone());
        streams.follow(job);
        let (outcome, time_spent) = (Outcome::new(Status::Failed), Duration::ZERO);
        Self { job, streams, outcome, time_spent, entry, end_of_life: None, is_judged: false }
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
            self.outcome.abandoned = Some(Box::new(Abandoned {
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
    pub fn take_over(&mut self, abandoned: &Abandoned) -> Seen {
        let Abandoned { reason, readings, calls, sent, time_spent, usage, .. } = abandoned.clone();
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
        self.streams.warn();
        tier.prepare(&self.job.policy).await?;
        let start = Instant::now();
        let opened = tier.open(self.job, &mut self.streams).await;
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
        let (start, waited) = (Instant::now(), self.streams.warden.waited());
        let left = policy.timeout_on(backend).saturating_sub(self.time_spent);
        let limits = Limits {
            cpu: policy.cpu_time_on(backend).saturating_sub(self.outcome.usage.cpu),
            ..Limits::new(self.end_of_life.map_or(left, |end| left.min(end - start)), policy)
        };
        let ran = sandbox.run(program, limits, workspace, &mut self.streams).await;
        let (usage, time) = (&mut self.outcome.usage, start.elapsed());
        self.time_spent += time.saturating_sub(self.streams.warden.waited() - waited);
        usage.wall += time;
        ran.inspect(|ran| {
            usage.cpu += ran.cpu;
            usage.peak_memory = usage.peak_memory.max(ran.peak_memory);
        })
    }

    /// Fills in how the job's own code ended.
    pub fn judge(&mut self, ran: Ran, sandbox: &Sandbox, workspace: &mut Workspace) {
        let mut record = self.streams.warden.record();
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
        streams.warden.owe(Default::default(), true);
        streams.finish(&mut outcome, is_judged);
        let mut record = std::mem::take(&mut *entry.warden().record());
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

pub fn pinned(reason: &str) -> Error {
    Error::unsupported(format!("{reason}, and the job may not leave its tier"))
        .hint("use --tier auto to let it climb to the VM")
}
