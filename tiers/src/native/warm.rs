//! A sandbox whose Python has imported a template's modules, and that has met no job.

use std::collections::BTreeMap;

use rung_egress::Gateway;
use rung_wire::Setup;

use super::launcher::{Archive, Launcher};
use crate::vm::{Guest, Unattended};
use crate::{Context, Policy, Result, Sandbox};

/// All that is fixed when such a sandbox starts.
#[derive(Clone)]
pub struct Warm {
    policy: Policy,
    /// Only their number matters yet, since each needs a device from outside the jail.
    mounts: usize,
    modules: Vec<String>,
}

impl Warm {
    pub fn new(policy: &Policy, setup: &Setup, modules: &[String]) -> Self {
        let &Policy { memory, disk, cpus, pids, open_files, .. } = policy;
        let policy = Policy { memory, disk, cpus, pids, open_files, ..Policy::default() };
        Self { policy, mounts: setup.mounts.len(), modules: modules.into() }
    }

    pub fn kind(&self) -> String {
        let Policy { memory, disk, cpus, pids, open_files, .. } = &self.policy;
        format!("{:?}", (memory, disk, cpus, pids, open_files, self.mounts, &self.modules))
    }

    pub async fn start(
        self,
        context: Context,
        launcher: Launcher,
        gateway: Gateway,
    ) -> Result<Sandbox> {
        let (base, pipe) =
            launcher.launch(&context, &self.policy, Archive::None, self.mounts).await?;
        let setup = self.policy.setup(&BTreeMap::new());
        let sandbox = Guest::open(base, pipe, gateway, Some(setup)).await?;
        let mut sandbox = Unattended::new(&context, sandbox, &Default::default());
        sandbox.preload(&self.modules).await?;
        Ok(sandbox.sandbox)
    }
}
