//! The steps that a job and a session's cell share: getting a sandbox, running in it, and judging.

use std::path::Path;
use std::time::{Duration, Instant};

use rung_tiers::{
    Ending, Error, Escalation, Event, Job, Limits, Origin, Outcome, Policy, Program, Ran, Request,
    Result, Sandbox, Script, Status, Stdin, Streams, Tier, When, Workspace,
};

use crate::imports;
use crate::verdict::{self, Circumstances};

/// The time for installing a job's declared packages, which is apart from its own.
const INSTALL_LIMIT: Duration = Duration::from_secs(600);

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
    pub fn new(job: &'a Job, streams: Streams<'a>) -> Self {
        let outcome = Outcome::new(Status::Failed);
        Self { job, streams, outcome, time_spent: Duration::ZERO, is_judged: false }
    }

    pub fn escalate(&mut self, when: When, reason: String) {
        let escalation = Escalation { when, reason };
        self.streams.tell(Event::Climbed(escalation.clone()));
        self.outcome.escalation = Some(escalation);
    }

    /// A sandbox with the declared packages. If they cannot be installed, the outcome says why.
    pub async fn open(
        &mut self,
        tier: &dyn Tier,
        workspace: &mut Workspace,
    ) -> Result<Option<Sandbox>> {
        let installer = self.job.installer()?;
        tier.prepare(&self.job.policy).await?;
        let start = Instant::now();
        let opened = async {
            let mut sandbox = tier.open(self.job).await?;
            self.note_place(&sandbox);
            let Some(installer) = installer else { return Ok(Some(sandbox)) };
            Ok(self.install(&mut sandbox, installer, workspace).await?.then_some(sandbox))
        }
        .await;
        self.outcome.usage.wall += start.elapsed();
        opened
    }

    /// Runs the job's own code.
    pub async fn run(
        &mut self,
        sandbox: &mut Sandbox,
        program: Program,
        workspace: &mut Workspace,
    ) -> Result<Ran> {
        self.note_place(sandbox);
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

    async fn install(
        &mut self,
        sandbox: &mut Sandbox,
        installer: Program,
        workspace: &mut Workspace,
    ) -> Result<bool> {
        self.streams.tell(Event::Installing);
        let limit = sandbox.backend().stretch(INSTALL_LIMIT);
        let limits = Limits::new(limit, &Policy::default());
        let (ran, log) = unseen(sandbox, installer, limits, workspace, &mut Stdin::empty()).await?;
        if ran.ending == Ending::Code(0) && !ran.timed_out {
            return Ok(true);
        }
        self.streams.write_stderr([log.stdout, log.stderr].concat());
        let what = format!("installing {}", self.job.pip.join(", "));
        if let Some(failure) = sandbox.index_failure() {
            let message = format!("{what} failed: {}", failure.message);
            return Err(Error { message, ..failure });
        }
        verdict::judge_install(ran.ending, &what, limit, &mut self.outcome);
        Ok(false)
    }
}

/// Runs a program whose output goes to nobody but the caller.
pub async fn unseen(
    sandbox: &mut Sandbox,
    program: Program,
    limits: Limits,
    workspace: &mut Workspace,
    stdin: &mut Stdin,
) -> Result<(Ran, Outcome)> {
    let mut events = drop;
    let mut streams = Streams::new(&Policy::default(), stdin, &mut events);
    let ran = sandbox.run(program, limits, workspace, &mut streams).await?;
    let mut log = Outcome::new(Status::Ok);
    streams.finish(&mut log, true);
    Ok((ran, log))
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
