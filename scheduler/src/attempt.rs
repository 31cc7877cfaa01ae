//! The steps that a job and a session's cell share: getting a sandbox, running in it, and judging.

use std::path::Path;
use std::time::{Duration, Instant};

use rung_tiers::{
    Error, Escalation, Event, Job, Limits, Origin, Outcome, Program, Ran, Request, Result, Sandbox,
    Script, Status, Streams, Tier, When, Workspace,
};

use crate::imports;
use crate::verdict::{self, Circumstances};

/// One job or cell, over all of its tries.
pub struct Attempts<'a> {
    pub job: &'a Job,
    pub streams: Streams<'a>,
    pub outcome: Outcome,
    /// How long its own code has run.
    time_spent: Duration,
    /// Whether the last try saw that code to an end.
    is_judged: bool,
}

impl<'a> Attempts<'a> {
    pub fn new(job: &'a Job, mut streams: Streams<'a>) -> Self {
        streams.window = job.terminal.clone();
        let outcome = Outcome::new(Status::Failed);
        Self { job, streams, outcome, time_spent: Duration::ZERO, is_judged: false }
    }

    pub fn escalate(&mut self, when: When, reason: String) {
        let escalation = Escalation { when, reason };
        self.streams.tell(Event::Climbed(escalation.clone()));
        self.outcome.escalation = Some(escalation);
    }

    /// A new sandbox, with the declared packages.
    pub async fn open(&mut self, tier: &dyn Tier) -> Result<Sandbox> {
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
        let policy = &self.job.policy;
        let left = policy.timeout_on(sandbox.backend()).saturating_sub(self.time_spent);
        let start = Instant::now();
        let ran =
            sandbox.run(program, Limits::new(left, policy), workspace, &mut self.streams).await;
        let (usage, time) = (&mut self.outcome.usage, start.elapsed());
        self.time_spent += time;
        usage.wall += time;
        ran.inspect(|ran| {
            usage.cpu += ran.cpu;
            usage.peak_memory = usage.peak_memory.max(ran.peak_memory);
        })
    }

    /// Fills in how the job's own code ended.
    pub fn judge(&mut self, ran: Ran, sandbox: &Sandbox, workspace: &mut Workspace) {
        let circumstances = Circumstances {
            policy: &self.job.policy,
            timeout: self.job.policy.timeout_on(sandbox.backend()),
            hit_quota: workspace.hit_quota(),
            scratch_failure: workspace.scratch_failure(),
            index_failure: sandbox.index_failure(),
        };
        verdict::judge(ran, circumstances, &mut self.outcome);
        self.outcome.files = workspace.new_changes();
        workspace.forget_refusals();
        self.is_judged = true;
    }

    pub fn finish(mut self, result: Result<()>) -> Outcome {
        if let Err(error) = result {
            self.outcome.fail(error);
        }
        self.streams.finish(&mut self.outcome, self.is_judged);
        self.outcome
    }

    fn note_place(&mut self, sandbox: &Sandbox) {
        self.outcome.backend = Some(sandbox.backend());
        self.outcome.weakened = sandbox.weakened().into();
    }
}

/// Tells a wasm runner of the granted modules beside `script`. One that hides a preloaded module
/// makes it climb.
pub fn with_neighbours(request: Request, job: &Job, script: &Script, source: &[u8]) -> Request {
    if job.grants.is_empty() {
        return request;
    }
    let path = if let Origin::File(path) = &script.origin { path } else { Path::new("") };
    let mut names = job.grants.modules(path.parent().unwrap_or(path), || imports::named(source));
    // A script may have a standard module's name, as long as it does not import that.
    names.retain(|name| {
        path.file_stem() != Some(name.as_ref()) || imports::named(source).contains(name)
    });
    request.with("neighbours", names.join("/"))
}

pub fn pinned(reason: &str) -> Error {
    Error::unsupported(format!("{reason}, and the job may not leave its tier"))
        .hint("use --tier auto to let it climb to the VM")
}
