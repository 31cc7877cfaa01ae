//! What a job may use. It belongs to the job, and is the same in every tier.

mod approval;
mod environment;
mod file;
mod network;
mod patch;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use rung_api::LimitValue;
use rung_egress::{Failure, PackageRules};
use rung_wire::Setup;
use rung_wire::agent::long_script::MAX_WORD;
use rung_wire::layout::{HOME, WORKSPACE};
use serde::{Deserialize, Serialize};

pub use self::approval::{Approval, Approver, Question};
pub use self::file::PolicyFile;
pub use self::network::{Network, Secrets};
use crate::{Backend, ByteSize, Error, Hint, Limit, PackageAccess, Quota, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const HOUR: Duration = Duration::from_secs(60 * 60);

/// A job's limits, environment variables and network rules. Paused sessions store it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Policy {
    /// The wall time that the job's own code may take. `None` is 30 s, or 300 s under emulation.
    pub timeout: Option<Duration>,
    /// The processor time of all the job's processes together. `None` is the timeout for each of `cpus`.
    pub cpu_time: Option<Duration>,
    /// The job's own memory.
    pub memory: ByteSize,
    /// What the job may write to its workspace, and again what it may write elsewhere in a VM.
    pub disk: ByteSize,
    /// The files, folders and links that the job may add to its workspace.
    pub inodes: u64,
    /// What is kept of each of the job's two output streams.
    pub max_output: ByteSize,
    /// The job's processes and threads.
    pub pids: u32,
    /// The descriptors of each of the job's processes.
    pub open_files: u32,
    /// The processors of the job's VM.
    pub cpus: u8,
    /// How long a session lasts, from when it is started or resumed.
    pub lifetime: Duration,
    /// How long a session waits for its next cell.
    pub idle_timeout: Duration,
    /// Environment variables on top of the standard ones.
    pub env: BTreeMap<String, String>,
    /// Whether the working directory is also the job's home, and is entered by that path.
    pub at_home: bool,
    /// Whether to refuse emulation where there is no KVM.
    pub require_kvm: bool,
    /// What the package gateway serves to the job.
    pub packages: PackageAccess,
    /// Which packages the gateway may serve.
    pub package_rules: PackageRules,
    /// The hosts that the job may reach.
    pub network: Network,
    /// Who may grant the job more.
    pub approval: Approval,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            timeout: None,
            cpu_time: None,
            memory: ByteSize::mib(512),
            disk: ByteSize::mib(1024),
            inodes: 100_000,
            max_output: ByteSize::mib(16),
            pids: 256,
            open_files: 4096,
            cpus: 1,
            lifetime: 24 * HOUR,
            idle_timeout: HOUR,
            env: BTreeMap::new(),
            at_home: false,
            require_kvm: false,
            packages: PackageAccess::Auto,
            package_rules: PackageRules::default(),
            network: Network::default(),
            approval: Approval::default(),
        }
    }
}

impl Policy {
    /// The longest that any of a policy's times can be.
    pub const MAX_TIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);
    /// The most processors that a job can have.
    pub const MAX_CPUS: u8 = 32;

    /// Refuses values that some tier could not honour.
    pub fn check(&self) -> Result<()> {
        within(Limit::Memory, self.memory, ByteSize::mib(16)..=ByteSize::mib(128 << 10))?;
        within(Limit::Disk, self.disk, ByteSize(0)..=ByteSize::mib(1 << 20))?;
        within(Limit::Inodes, self.inodes, 0..=10_000_000)?;
        within(Limit::Pids, self.pids, 1..=32768)?;
        within(Limit::OpenFiles, self.open_files, 32..=512 << 10)?;
        within(Limit::Cpus, self.cpus, 1..=Self::MAX_CPUS)?;
        for (limit, time) in [
            (Limit::Timeout, self.timeout),
            (Limit::CpuTime, self.cpu_time),
            (Limit::Lifetime, Some(self.lifetime)),
            (Limit::IdleTimeout, Some(self.idle_timeout)),
        ] {
            if time.is_some_and(|time| time.is_zero() || time > Self::MAX_TIME) {
                let message = format!("the {limit} must be above zero and at most 30 days");
                return Err(Error::denied(message));
            }
        }
        self.package_rules.validate().map_err(refusal)?;
        self.approval.check()?;
        environment::check(self)
    }

    /// Takes from `other` the limits on time and output, which a paused session does not keep.
    pub fn take_times(&mut self, other: &Self) {
        self.timeout = other.timeout;
        self.cpu_time = other.cpu_time;
        self.lifetime = other.lifetime;
        self.idle_timeout = other.idle_timeout;
        self.max_output = other.max_output;
    }

    /// Returns the time limit on `backend`.
    pub fn timeout_on(&self, backend: Backend) -> Duration {
        self.timeout.unwrap_or(backend.stretch(DEFAULT_TIMEOUT))
    }

    /// Returns the limit on processor time on `backend`.
    pub fn cpu_time_on(&self, backend: Backend) -> Duration {
        self.cpu_time.unwrap_or(self.timeout_on(backend) * self.cpus.into())
    }

    /// Returns what sets up a sandbox with these limits and no mounts. The environment variables in
    /// `env` replace the standard ones, and are replaced by the policy's own.
    pub fn setup(&self, env: &BTreeMap<String, String>) -> Setup {
        let Self { memory, pids, open_files, .. } = *self;
        let env = environment::of(self, env);
        Setup { env, memory: memory.0, pids, open_files, ..Setup::default() }
    }

    /// Returns the path by which the job enters its working directory.
    pub fn folder(&self) -> &'static str {
        if self.at_home { HOME } else { WORKSPACE }
    }

    /// Returns the workspace's limits.
    pub fn quota(&self) -> Quota {
        Quota { bytes: self.disk.0, nodes: self.inodes }
    }
}

/// Returns the error for a rule, a package or a secret that the gateway or the proxy does not take.
pub(crate) fn refusal(failure: Failure) -> Error {
    Error::denied(failure.cause).hint(failure.hint)
}

fn within<T: PartialOrd + Into<LimitValue>>(
    limit: Limit,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    let hint = Hint::LimitRange { limit, least: least.into(), most: most.into() };
    Err(Error::denied(format!("{limit} of {} is out of range", value.into())).hint(hint))
}
