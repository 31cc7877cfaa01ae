//! What rung takes from its environment variables. `main` reads them once, and passes this down.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;

use rung_api::{Error, Result};
use rung_scheduler::{Config, Data, Progress, Scheduler, Secrets, Store};

/// The command's settings from the environment. A variable that cannot be used is an error only for
/// the subcommands that need it.
pub struct CliConfig {
    core: Result<Arc<Config>>,
    store: Result<Store>,
    /// Where the values of `--secret` come from.
    pub secrets: Secrets,
    /// `RUNG_AUDIT`.
    pub audit_log: Option<PathBuf>,
    /// `RUNG_LOG`.
    pub log_filter: Option<String>,
    /// `RUNG_LOG_FORMAT`.
    pub log_format: Option<String>,
}

impl CliConfig {
    pub fn from_env() -> Self {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let text = |name| variable(name).map(|value| value.to_string_lossy().into_owned());
        Self {
            core: Config::from_env().map(Arc::new),
            store: Store::from_env().map_err(Error::from),
            secrets: Secrets::from_env(),
            audit_log: variable("RUNG_AUDIT").map(PathBuf::from),
            log_filter: text("RUNG_LOG"),
            log_format: text("RUNG_LOG_FORMAT"),
        }
    }

    /// Returns the settings of the scheduler and the tiers.
    pub fn core(&self) -> Result<Arc<Config>> {
        self.core.clone()
    }

    /// Returns the cache.
    pub fn store(&self) -> Result<Store> {
        self.store.clone()
    }

    /// Returns the data folder.
    pub fn data(&self) -> Result<Data> {
        self.core()?.data().cloned()
    }

    /// Returns a new scheduler, which starts nothing until it is used.
    pub fn scheduler(&self, progress: Arc<dyn Progress>) -> Result<Scheduler> {
        Ok(Scheduler::new(self.store()?, self.core()?, progress))
    }
}
