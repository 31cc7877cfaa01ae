//! The traits that a tier implements.

use async_trait::async_trait;
use rung_store::CacheEntry;

use crate::{
    Error, Foundations, Hint, Installed, Job, JobContext, JobSettings, Language, Need, Policy,
    Result, Sandbox, SavedSandbox, Streams, TierName, Work,
};

/// A way to run jobs. Several tiers may share a [name](Self::name), each for its own languages.
#[async_trait]
pub trait Tier: Send + Sync {
    /// Returns the tier's name in options and results.
    fn name(&self) -> TierName;

    /// Whether the tier runs code in `language`.
    fn runs(&self, language: Language) -> bool;

    /// Whether work that has `need` can stay on this tier.
    fn supports(&self, need: &Need) -> bool;

    /// Whether work that has `need` can stay on this tier under `settings`.
    fn supports_under(&self, need: &Need, _settings: &JobSettings) -> bool {
        self.supports(need)
    }

    /// Whether this is a Linux tier, which work climbs to, and not a lower one, which it starts on.
    fn is_linux(&self) -> bool {
        self.supports(&Need::Linux)
    }

    /// Returns what would make the tier support `need`, if it does not and a user can see to that.
    fn remedy(&self, _need: &Need) -> Option<Hint> {
        None
    }

    /// Whether an [`upgrade`](Self::upgrade) may follow the sandbox that a script has been given.
    fn may_upgrade(&self, _: &JobContext) -> bool {
        false
    }

    /// Has a script's next sandbox meet `need`, if the tier has a kind that does and the script's last
    /// was not of that kind. Returns whether it has.
    async fn upgrade(&self, _need: &Need, _: &JobSettings, _: &JobContext) -> Result<bool> {
        Ok(false)
    }

    /// Returns what `settings` need that the tier lacks, whatever the code does.
    fn unmet_need(&self, _settings: &JobSettings) -> Option<UnmetNeed> {
        None
    }

    /// Refuses a job that is meant for this tier, and that no climb could help.
    fn check(&self, _job: &Job) -> Result<()> {
        Ok(())
    }

    /// Fails if the tier's sandboxes cannot be saved.
    fn check_saving(&self) -> Result<()> {
        Ok(())
    }

    /// Whether [`prepare`](Self::prepare) would have nothing to build.
    fn is_prepared(&self) -> Result<bool> {
        Ok(true)
    }

    /// Fails if this host cannot run the tier, as far as that can be told without building it.
    async fn check_host(&self) -> Result<()> {
        Ok(())
    }

    /// Builds whatever the tier lacks. Later calls cost nothing.
    async fn prepare(&self, _policy: &Policy) -> Result<()> {
        Ok(())
    }

    /// Gets a job's packages ready for [`open`](Self::open), through `installer` if the tier cannot
    /// install them itself. Returns any need that the installed packages turn out to have.
    async fn prepare_packages(
        &self,
        _settings: &JobSettings,
        _installer: Option<&dyn Installer>,
        _streams: &mut Streams<'_>,
    ) -> Result<Option<UnmetNeed>> {
        Ok(None)
    }

    /// Opens a fresh sandbox that has the job's packages, and that no other job has used.
    ///
    /// `work` is given if it is all that the sandbox will run. `streams` is told of an install, and
    /// gets the installer's output if that fails.
    async fn open(
        &self,
        settings: &JobSettings,
        work: Option<&Work>,
        streams: &mut Streams<'_>,
    ) -> Result<Sandbox>;

    /// Starts a live copy of a sandbox that this tier has saved.
    async fn restore(
        &self,
        _saved: &SavedSandbox,
        _settings: &JobSettings,
        _job_context: &JobContext,
        _scope: RestoreScope,
    ) -> Result<Sandbox> {
        Err(tier_cannot(self.name(), "resume a session"))
    }

    /// Returns the template and packages of a sandbox that this tier has saved.
    fn foundations(&self, _saved: &SavedSandbox) -> Result<Foundations> {
        Ok(Foundations::default())
    }

    /// Returns the tier's installer, if it can install packages for other tiers.
    fn installer(&self) -> Option<&dyn Installer> {
        None
    }

    /// Begins to start what a first job will need, while that job is still being put together.
    fn expect_job(&self) {}

    /// Sets how many sandboxes wait for each of the last few kinds of job.
    fn keep_warm(&self, _count: usize) {}

    /// Starts sandboxes for jobs with `policy` and no packages, unless anything has to be built.
    async fn warm_up(&self, _policy: &Policy) -> Result<()> {
        Ok(())
    }

    /// Ends idle processes that are not likely to be needed.
    async fn tidy(&self) {}

    /// Returns the names of the cache entries that the tier is made of, built or not.
    fn cache_entries(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Describes a cache entry for people, if only this tier can read it.
    fn describe_cache_entry(&self, _entry: &CacheEntry) -> Option<String> {
        None
    }
}

/// A tier that can install a job's packages, in a sandbox that does nothing else.
#[async_trait]
pub trait Installer: Tier {
    /// Installs the packages of `settings`, unless the cache has them.
    async fn install(&self, settings: &JobSettings, streams: &mut Streams<'_>)
    -> Result<Installed>;
}

/// Why work cannot stay on a tier.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnmetNeed {
    /// What the tier lacks.
    pub need: Need,
    /// The reason that users see.
    pub reason: String,
}

impl UnmetNeed {
    /// Pairs a need with the reason that users see.
    pub fn new(need: Need, reason: impl Into<String>) -> Self {
        Self { need, reason: reason.into() }
    }
}

/// How much of a saved sandbox to restore.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RestoreScope {
    /// The sandbox's files and its memory.
    Whole,
    /// Only the sandbox's files, which any host can restore. Its processes are gone.
    Files,
}

/// Returns the error for a `tier` that was asked to do `what` only the VM tier can.
pub fn tier_cannot(tier: TierName, what: &str) -> Error {
    Error::unsupported(format!("the {} tier cannot {what}", tier.as_str())).hint(Hint::UseVmTier)
}
