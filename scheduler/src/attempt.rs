//! One try at a job, in one sandbox.

use std::time::{Duration, Instant};

use rung_tiers::{
    Ending, Error, Event, Job, Outcome, Policy, Program, Result, Sandbox, Status, Streams, Tier,
    Workspace,
};

use crate::verdict::{self, Circumstances};

/// The time for installing a job's declared packages, which is apart from its own.
const INSTALL_LIMIT: Duration = Duration::from_secs(600);

/// The tier cannot finish the job, for this reason.
pub struct Climb(pub String);

pub struct Attempt<'a, 'b> {
    pub job: &'a Job,
    pub workspace: Workspace,
    pub streams: &'a mut Streams<'b>,
    /// Holds what earlier attempts used.
    pub outcome: &'a mut Outcome,
    /// How long the job's own code has run.
    pub time_spent: &'a mut Duration,
}

/// The workspace, if the job's own code ran; or the need to climb.
type Attempted = std::result::Result<Option<Workspace>, Climb>;

impl Attempt<'_, '_> {
    pub async fn run(
        mut self,
        tier: &dyn Tier,
        installer: Option<Program>,
        program: Program,
    ) -> Result<Attempted> {
        tier.prepare(&self.job.policy).await?;
        let start = Instant::now();
        let result = self.in_sandbox(tier, installer, program).await;
        self.outcome.usage.wall += start.elapsed();
        Ok(result?.map(|ran| ran.then_some(self.workspace)))
    }

    async fn in_sandbox(
        &mut self,
        tier: &dyn Tier,
        installer: Option<Program>,
        program: Program,
    ) -> Result<std::result::Result<bool, Climb>> {
        let policy = &self.job.policy;
        let mut sandbox = tier.open(policy).await?;
        self.outcome.backend = Some(sandbox.backend());
        self.outcome.weakened = sandbox.weakened().into();
        if let Some(installer) = installer
            && !self.install(&mut sandbox, installer).await?
        {
            return Ok(Ok(false));
        }

        // The deadline is the job's, so an abandoned attempt's time is not given back.
        let timeout = policy.timeout_on(sandbox.backend());
        let left = timeout.saturating_sub(*self.time_spent);
        let start = Instant::now();
        let ran = sandbox.run(program, left, &mut self.workspace, self.streams).await?;
        *self.time_spent += start.elapsed();
        self.outcome.usage.cpu += ran.cpu;
        self.outcome.usage.peak_memory = self.outcome.usage.peak_memory.max(ran.peak_memory);
        if let Ending::Escalate(reason) = ran.ending {
            return Ok(Err(Climb(reason)));
        }
        let circumstances = Circumstances {
            policy,
            timeout,
            hit_quota: self.workspace.hit_quota(),
            index_failure: sandbox.index_failure(),
        };
        verdict::judge(ran, circumstances, self.outcome);
        self.outcome.files = self.workspace.changes();
        Ok(Ok(true))
    }

    /// Installs the declared packages. If that fails, gives false, and the outcome says why.
    async fn install(&mut self, sandbox: &mut Sandbox, installer: Program) -> Result<bool> {
        self.streams.tell(Event::Installing);
        let (input, mut events) = (Box::pin(tokio::io::empty()), drop);
        let mut streams = Streams::new(&Policy::default(), input, &mut events);
        let limit = sandbox.backend().stretch(INSTALL_LIMIT);
        let ran = sandbox.run(installer, limit, &mut self.workspace, &mut streams).await?;
        if ran.ending == Ending::Code(0) {
            return Ok(true);
        }
        let mut log = Outcome::new(Status::Error);
        streams.finish(&mut log, true);
        self.streams.write_stderr([log.stdout, log.stderr].concat());
        let what = format!("installing {}", self.job.pip.join(", "));
        if let Some(failure) = sandbox.index_failure() {
            return Err(Error {
                message: format!("{what} failed: {}", failure.message),
                ..failure
            });
        }
        verdict::judge_install(ran.ending, &what, limit, self.outcome);
        Ok(false)
    }
}
