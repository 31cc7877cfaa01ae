//! What a job may use. It belongs to the job, and is the same in every tier.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use rung_wire::Setup;
use rung_wire::layout::ENVIRONMENT;
use serde::{Deserialize, Serialize};

use crate::{Backend, ByteSize, Error, PackageAccess, Quota, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TIMEOUT: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// The files, folders and links that a job may add to its workspace.
const MAX_NODES: u64 = 100_000;
/// Linux's limit on one argument or variable, less its NUL.
pub(crate) const MAX_WORD: usize = (128 << 10) - 1;

/// A job's limits and variables. Paused sessions store it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Policy {
    /// The wall time that the job's own code may take. `None` is 30 s, or 300 s under emulation.
    pub timeout: Option<Duration>,
    /// The job's own memory.
    pub memory: ByteSize,
    /// What it may write to its workspace, and again what it may write elsewhere in a VM.
    pub disk: ByteSize,
    /// What is kept of each of its two output streams.
    pub max_output: ByteSize,
    /// Its processes and threads.
    pub pids: u32,
    /// The processors of its VM.
    pub cpus: u8,
    /// Variables on top of the standard ones.
    pub env: BTreeMap<String, String>,
    /// Whether to refuse emulation where there is no KVM.
    pub require_kvm: bool,
    /// What the package gateway serves it.
    pub packages: PackageAccess,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            timeout: None,
            memory: ByteSize::mib(512),
            disk: ByteSize::mib(1024),
            max_output: ByteSize::mib(16),
            pids: 256,
            cpus: 1,
            env: BTreeMap::new(),
            require_kvm: false,
            packages: PackageAccess::Allow,
        }
    }
}

impl Policy {
    /// Refuses values that some tier could not honour.
    pub fn check(&self) -> Result<()> {
        within("memory", self.memory, ByteSize::mib(16)..=ByteSize::mib(128 << 10))?;
        within("disk", self.disk, ByteSize(0)..=ByteSize::mib(1 << 20))?;
        within("pids", self.pids, 1..=32768)?;
        within("cpus", self.cpus, 1..=rung_vmm::MAX_VCPUS)?;
        if self.timeout.is_some_and(|timeout| timeout.is_zero() || timeout > MAX_TIMEOUT) {
            return Err(Error::denied("the timeout must be above zero and at most 30 days"));
        }
        for (name, value) in &self.env {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                return Err(Error::denied(format!(
                    "{name:?} cannot be a variable's name and value"
                )));
            }
            if name.len() + 1 + value.len() > MAX_WORD {
                let message = format!("the variable {name} is over Linux's limit of 128K");
                return Err(Error::denied(message).hint("pass large values with --file"));
            }
        }
        Ok(())
    }

    /// The time limit on `backend`.
    pub fn timeout_on(&self, backend: Backend) -> Duration {
        self.timeout.unwrap_or(backend.stretch(DEFAULT_TIMEOUT))
    }

    /// A sandbox with these limits and no mounts. `env` comes between the standard variables and its own.
    pub(crate) fn setup(&self, env: &BTreeMap<String, String>) -> Setup {
        let standard = ENVIRONMENT.iter().map(|&(name, value)| (name.into(), value.into()));
        let mut all: Vec<(String, String)> = Vec::new();
        for variable in standard.chain(env.clone()).chain(self.env.clone()) {
            all.retain(|(name, _)| *name != variable.0);
            all.push(variable);
        }
        Setup { env: all, memory: self.memory.0, pids: self.pids, ..Setup::default() }
    }

    /// The workspace's limits.
    pub fn quota(&self) -> Quota {
        Quota { bytes: self.disk.0, nodes: MAX_NODES }
    }
}

fn within<T: PartialOrd + std::fmt::Display>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    Err(Error::denied(format!("{name} of {value} is out of range"))
        .hint(format!("give --{name} a value from {least} to {most}")))
}
