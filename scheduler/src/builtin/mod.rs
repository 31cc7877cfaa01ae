//! rung's own tiers. No other module of this crate knows which tiers there are.

#[cfg(feature = "linux")]
mod linux;
#[cfg(not(feature = "linux"))]
#[path = "no_linux.rs"]
mod linux;

use std::sync::Arc;

use rung_store::{Progress, Silent, Store};
use rung_tier_wasm::Shell;
use rung_tiers::{Config, Result, TierServices};

pub(crate) use self::linux::LinuxTiers;
pub use self::linux::{APT_SCRIPT, NPM_SCRIPT};
use crate::{DataPack, Scheduler};

/// Runs this process as one of rung's children, and exits, if it was started as one. A program that
/// makes a [`Scheduler`] must call this first in `main`.
pub fn child_main() {
    rung_tiers::run_child(&[rung_tier_wasm::ROLES, linux::ROLES]);
}

impl Scheduler {
    /// Returns a scheduler that takes its cache and its settings from environment variables, and
    /// builds what is missing without reporting progress.
    pub fn from_env() -> Result<Self> {
        Ok(Self::new(Store::from_env()?, Config::from_env()?.into(), Arc::new(Silent)))
    }

    /// Returns a scheduler with rung's own tiers, which tells `progress` of any set-up. It starts
    /// nothing until the first job.
    pub fn new(store: Store, config: Arc<Config>, progress: Arc<dyn Progress>) -> Self {
        let services = TierServices::new(store, config, progress);
        let mut tiers =
            rung_tier_wasm::tiers(&services, LinuxTiers::root_disk, LinuxTiers::kernel_names);
        let builtin_linux = LinuxTiers::add_to(&mut tiers, &services);
        Self { builtin_linux, ..Self::with_tiers(services, tiers) }
    }

    /// Returns the data pack of the scheduler's cache.
    pub fn data_pack(&self) -> DataPack {
        DataPack::new(&self.services)
    }

    /// Returns the shell for wasm of the scheduler's cache.
    pub fn shell(&self) -> Shell {
        Shell::new(&self.services, LinuxTiers::root_disk, LinuxTiers::kernel_names)
    }
}
