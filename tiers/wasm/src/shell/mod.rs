//! The wasm tier of commands and shell scripts, which run as processes on Python's workers.

mod built;
mod mapped;
mod needs;

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use rung_store::CacheEntry;
use rung_tiers::{
    CommandHint, Hint, JobContext, JobSettings, Language, Need, Policy, Result, Sandbox, Streams,
    Tier, TierName, UnmetNeed, Work,
};
use rung_wasm_recipes::shell::ShellPrograms;

pub use self::built::Shell;
pub use self::mapped::{MappedShell, inherit};
pub use self::needs::unmet_need;
use crate::interpreter::InterpreterTier;

/// Runs bash, the GNU tools, `python3` and `node` on wasmtime.
pub struct ShellTier {
    shell: Shell,
    python: Arc<InterpreterTier>,
}

impl ShellTier {
    /// Starts nothing until the first job.
    pub fn new(shell: Shell, python: Arc<InterpreterTier>) -> Self {
        Self { shell, python }
    }
}

#[async_trait]
impl Tier for ShellTier {
    fn name(&self) -> TierName {
        TierName::Wasm
    }

    fn runs(&self, language: Language) -> bool {
        language == Language::Bash
    }

    /// Work that may climb does not wait for the shell, or for its interpreters, to be built.
    fn supports(&self, need: &Need) -> bool {
        match need {
            Need::Process => self.python.needs_no_build() && self.shell.is_ready(),
            _ => self.python.supports(need),
        }
    }

    fn remedy(&self, need: &Need) -> Option<Hint> {
        match need {
            Need::Process => (!self.supports(need)).then(|| CommandHint::BuildShell.into()),
            _ => self.python.remedy(need),
        }
    }

    fn may_upgrade(&self, job_context: &JobContext) -> bool {
        self.python.may_upgrade(job_context)
    }

    async fn upgrade(
        &self,
        need: &Need,
        settings: &JobSettings,
        job_context: &JobContext,
    ) -> Result<bool> {
        if !matches!(need, Need::Package(_)) {
            return Ok(false);
        }
        self.python.upgrade(need, settings, job_context).await
    }

    fn unmet_need(&self, settings: &JobSettings) -> Option<UnmetNeed> {
        unmet_need(settings)
    }

    fn is_prepared(&self) -> Result<bool> {
        Ok(self.shell.is_built() && self.python.is_prepared()?)
    }

    async fn prepare(&self, policy: &Policy) -> Result<()> {
        tokio::try_join!(self.python.prepare(policy), self.shell.ensure()).map(drop)
    }

    async fn open(
        &self,
        settings: &JobSettings,
        _: Option<&Work>,
        streams: &mut Streams<'_>,
    ) -> Result<Sandbox> {
        let shell = self.shell.ensure().await?;
        let runtime = self.python.runtime_for(settings, &streams.job_context).await?;
        self.python.start(runtime, Some(shell), settings).await
    }

    fn cache_entries(&self) -> Result<Vec<String>> {
        self.shell.cache_entries()
    }

    fn describe_cache_entry(&self, entry: &CacheEntry) -> Option<String> {
        static OWN: LazyLock<Vec<String>> =
            LazyLock::new(|| ShellPrograms::cache_entries().unwrap_or_default());
        OWN.contains(&entry.name).then(|| "part of the shell".into())
    }
}
