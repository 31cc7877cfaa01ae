//! A sandbox whose Python has imported a template's modules, and that has met no job.

use std::collections::BTreeMap;

use rung_egress::Gateway;
use rung_tiers::{Grants, Policy, Result, Sandbox, TierServices};
use rung_wire::Setup;

use super::launcher::{Archive, Launcher};
use crate::guest::Guest;
use crate::step_runner::StepRunner;

/// All that is fixed when a warm sandbox starts.
#[derive(Clone)]
pub struct WarmSpec {
    policy: Policy,
    /// The number of the job's mounts, each of which needs a device from outside the jail.
    mounts: usize,
    modules: Vec<String>,
}

impl WarmSpec {
    pub fn new(policy: &Policy, setup: &Setup, modules: &[String]) -> Self {
        let mut limits = Policy::default();
        limits.memory = policy.memory;
        limits.disk = policy.disk;
        limits.cpus = policy.cpus;
        limits.pids = policy.pids;
        limits.open_files = policy.open_files;
        Self { policy: limits, mounts: setup.mounts.len(), modules: modules.into() }
    }

    pub fn kind(&self) -> String {
        let Policy { memory, disk, cpus, pids, open_files, .. } = &self.policy;
        format!("{:?}", (memory, disk, cpus, pids, open_files, self.mounts, &self.modules))
    }

    pub async fn start(
        self,
        services: TierServices,
        launcher: Launcher,
        gateway: Gateway,
    ) -> Result<Sandbox> {
        let (platform, pipe) =
            launcher.launch(&services, &self.policy, Archive::None, self.mounts).await?;
        let setup = self.policy.setup(&BTreeMap::new());
        let sandbox = Guest::open(platform, pipe, gateway, Some(setup)).await?;
        let mut runner = StepRunner::new(&services, sandbox, &Grants::default());
        runner.preload(&self.modules).await?;
        Ok(runner.sandbox)
    }
}
