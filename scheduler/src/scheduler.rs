//! The scheduler: running one-shot jobs, and setting its tiers up.

use std::future::pending;
use std::sync::Arc;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use rung_store::Store;
use rung_tiers::{
    Cache, Config, Error, Event, Input, Job, JobContext, JobSettings, Layer, Outcome, Policy,
    Result, Tier, TierName, TierServices, Workspace,
};

use crate::builtin::LinuxTiers;
use crate::handover::OnHandover;
use crate::placement::Tiers;
use crate::{LinuxPlacement, Placed, Session, languages};

/// Runs any number of jobs and sessions at once. It needs a Tokio runtime with I/O and timers.
/// Clones share their tiers.
#[derive(Clone)]
pub struct Scheduler {
    pub(crate) tiers: Tiers,
    pub(crate) services: Arc<TierServices>,
    pub(crate) linux_placement: Arc<Mutex<LinuxPlacement>>,
    pub(crate) builtin_linux: LinuxTiers,
}

/// A job that is over.
pub struct Finished {
    /// How the job ended.
    pub outcome: Outcome,
    /// The job's files, to [`save`](Workspace::save) and compare. `None` if its code never ran to an
    /// end.
    pub workspace: Option<Workspace>,
    /// Can [`apply`](JobContext::apply) the files to the job's `rw` mounts.
    pub job_context: JobContext,
}

impl Scheduler {
    /// Returns a scheduler that has only these tiers.
    ///
    /// A tier that supports [`Need::Linux`](crate::Need::Linux) is a Linux tier, and a job climbs
    /// to the one that its `native` setting names. Work starts on the first other tier that runs its
    /// language.
    pub fn with_tiers(services: TierServices, tiers: Vec<Arc<dyn Tier>>) -> Self {
        Self {
            tiers: Tiers::new(tiers),
            services: services.into(),
            linux_placement: Arc::default(),
            builtin_linux: Default::default(),
        }
    }

    /// Returns the host's settings that the scheduler was made with.
    pub fn config(&self) -> &Config {
        &self.services.config
    }

    /// Returns the folder in which the tiers keep what they build.
    pub fn store(&self) -> &Store {
        &self.services.store
    }

    /// Returns the cache of the scheduler's tiers.
    pub fn cache(&self) -> Cache<'_> {
        Cache::new(&self.services.store, self.tiers.all())
    }

    /// Returns a workspace that has only what `settings` grant.
    pub(crate) fn new_workspace(&self, settings: &JobSettings) -> Workspace {
        let scratch = self.services.store.scratch_path();
        Workspace::new(&settings.grants, settings.policy.quota(), scratch)
    }

    /// Whether the scheduler has a tier of this name.
    pub fn has_tier(&self, tier: TierName) -> bool {
        self.tiers.named(tier).is_ok()
    }

    /// Builds what `tier` lacks for its first language, so that its jobs do not have to wait.
    pub async fn set_up(&self, tier: TierName) -> Result<()> {
        self.tiers.named(tier)?.prepare(&Policy::default()).await
    }

    /// Builds the tiers below Linux for every language and for commands, side by side.
    pub async fn set_up_languages(&self) -> Result<()> {
        let policy = Policy::default();
        try_join_all(self.tiers.all_lower().map(|tier| tier.prepare(&policy))).await.map(drop)
    }

    /// Whether `tier` has been set up. This reads the disk.
    pub fn is_set_up(&self, tier: TierName) -> Result<bool> {
        self.tiers.named(tier)?.is_prepared()
    }

    /// Fails if this host cannot run `tier`, as far as that can be told without setting it up.
    pub async fn check_host(&self, tier: TierName) -> Result<()> {
        self.tiers.named(tier)?.check_host().await
    }

    /// Fails if a session on `tier` could not be paused or forked. No session gets to a tier that
    /// the scheduler lacks, so that passes.
    pub fn check_saving(&self, tier: TierName) -> Result<()> {
        self.tiers.named(tier).map_or(Ok(()), |tier| tier.check_saving())
    }

    /// Returns the layers of the jail that this host lacks.
    pub async fn check_jail(&self) -> Result<Vec<Layer>> {
        self.services.children.probe_jail().await
    }

    /// Begins to start what a first job will need, while that job is still being put together.
    pub fn expect_job(&self) {
        if let Some(tier) = self.tiers.all_lower().next() {
            tier.expect_job();
        }
    }

    /// Sets how many Linux sandboxes wait for each of the last few kinds of job. It starts at one.
    pub fn keep_warm(&self, count: usize) {
        for tier in self.tiers.all() {
            tier.keep_warm(count);
        }
    }

    /// Starts sandboxes of the default Linux tier for jobs with this policy and no packages, unless
    /// that needs any set-up.
    pub async fn warm_up(&self, policy: &Policy) -> Result<()> {
        match self.tiers.named(JobSettings::default().native) {
            Ok(tier) => tier.warm_up(policy).await,
            Err(_) => Ok(()),
        }
    }

    /// Ends idle workers that are in excess. A process that lives long should call it now and then.
    pub async fn tidy(&self) {
        for tier in self.tiers.all() {
            tier.tidy().await;
        }
    }

    /// Refuses a job that the lower tier of its language rules out, and that no climb could help.
    pub fn check(&self, job: &Job) -> Result<()> {
        self.tiers.lower(languages::of(&job.work)).map_or(Ok(()), |tier| tier.check(job))
    }

    /// Runs a job that has no input.
    pub async fn run(&self, job: &Job) -> Finished {
        let mut job = job.clone();
        job.has_input = false;
        self.run_streaming(&job, Box::pin(tokio::io::empty()), &mut drop).await
    }

    /// Runs a job, and tells `events` what happens meanwhile. Dropping the future ends the job.
    pub async fn run_streaming(
        &self,
        job: &Job,
        input: Input,
        events: &mut (dyn FnMut(Event) + Send),
    ) -> Finished {
        self.run_until(job, input, events, pending()).await
    }

    /// Runs a job as [`run_streaming`](Self::run_streaming) does, but if `stop` returns first, the job
    /// ends with that error, and with the files that it had by then. The audit log calls it cancelled.
    pub async fn run_until(
        &self,
        job: &Job,
        input: Input,
        events: &mut (dyn FnMut(Event) + Send),
        stop: impl Future<Output = Error>,
    ) -> Finished {
        let session = Session::for_one_run(self, job, input);
        session.run_script(job, OnHandover::Refuse, events, stop).await.0
    }

    /// Runs a job as [`run_streaming`](Self::run_streaming) does, but hands it over if it needs a Linux
    /// tier and that is [remote](LinuxPlacement::Remote).
    pub async fn run_or_hand_over(
        &self,
        job: &Job,
        input: Input,
        events: &mut (dyn FnMut(Event) + Send),
    ) -> Placed<Finished> {
        let session = Session::for_one_run(self, job, input);
        match session.run_script(job, OnHandover::Return, events, pending()).await {
            (_, Some(handover)) => Placed::HandedOver(handover),
            (finished, None) => Placed::Here(finished),
        }
    }

    /// Ends every child process, and waits until they and any cancelled set-up are gone, which
    /// is not before the scheduler's clones and sessions have been dropped.
    pub async fn shut_down(self) {
        let children = self.services.children.clone();
        drop(self);
        children.gone().await;
    }
}
