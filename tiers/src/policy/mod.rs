//! What a job may use. It belongs to the job, and is the same in every tier.

mod approval;
mod environment;
mod file;
mod network;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use rung_egress::PackageRules;
use rung_wire::Setup;
use rung_wire::layout::{HOME, WORKSPACE};
use serde::{Deserialize, Serialize};

pub use self::approval::{Approval, Approver, Mode, Question};
pub use self::file::{PolicyFile, parse_duration};
pub use self::network::{Network, Secrets};
use crate::{Backend, ByteSize, Error, PackageAccess, Quota, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const HOUR: Duration = Duration::from_secs(60 * 60);
/// Linux's limit on one argument or variable, less its NUL.
pub(crate) const MAX_WORD: usize = (128 << 10) - 1;

/// A job's limits, variables and ways out. Paused sessions store it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Policy {
    /// The wall time that the job's own code may take. `None` is 30 s, or 300 s under emulation.
    pub timeout: Option<Duration>,
    /// The processor time of all its processes together. `None` is the timeout for each of `cpus`.
    pub cpu_time: Option<Duration>,
    /// The job's own memory.
    pub memory: ByteSize,
    /// What it may write to its workspace, and again what it may write elsewhere in a VM.
    pub disk: ByteSize,
    /// The files, folders and links that it may add to its workspace.
    pub inodes: u64,
    /// What is kept of each of its two output streams.
    pub max_output: ByteSize,
    /// Its processes and threads.
    pub pids: u32,
    /// The descriptors of each of its processes.
    pub open_files: u32,
    /// The processors of its VM.
    pub cpus: u8,
    /// How long a session lasts, from when it is started or resumed.
    pub lifetime: Duration,
    /// How long a session waits for its next cell.
    pub idle_timeout: Duration,
    /// Variables on top of the standard ones.
    pub env: BTreeMap<String, String>,
    /// Whether the working directory is also its home, and is entered by that path.
    pub at_home: bool,
    /// Whether to refuse emulation where there is no KVM.
    pub require_kvm: bool,
    /// What the package gateway serves it.
    pub packages: PackageAccess,
    /// Which packages those may be.
    pub package_rules: PackageRules,
    /// The hosts that it may reach.
    pub network: Network,
    /// Who may grant it more.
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
    /// The longest that any of its times can be.
    pub const MAX_TIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

    /// Refuses values that some tier could not honour.
    pub fn check(&self) -> Result<()> {
        within("memory", self.memory, ByteSize::mib(16)..=ByteSize::mib(128 << 10))?;
        within("disk", self.disk, ByteSize(0)..=ByteSize::mib(1 << 20))?;
        within("inodes", self.inodes, 0..=10_000_000)?;
        within("pids", self.pids, 1..=32768)?;
        within("open-files", self.open_files, 32..=512 << 10)?;
        within("cpus", self.cpus, 1..=rung_vmm::MAX_VCPUS)?;
        for (name, time) in [
            ("timeout", self.timeout),
            ("cpu-time", self.cpu_time),
            ("lifetime", Some(self.lifetime)),
            ("idle-timeout", Some(self.idle_timeout)),
        ] {
            if time.is_some_and(|time| time.is_zero() || time > Self::MAX_TIME) {
                let message = format!("the {name} must be above zero and at most 30 days");
                return Err(Error::denied(message));
            }
        }
        self.package_rules.validate().map_err(Error::refusal)?;
        self.approval.check()?;
        environment::check(self)
    }

    /// Takes from `other` the limits on time and output, which a paused session does not keep.
    pub fn take_times(&mut self, other: &Self) {
        Self {
            timeout: self.timeout,
            cpu_time: self.cpu_time,
            lifetime: self.lifetime,
            idle_timeout: self.idle_timeout,
            max_output: self.max_output,
            ..
        } = *other;
    }

    /// The time limit on `backend`.
    pub fn timeout_on(&self, backend: Backend) -> Duration {
        self.timeout.unwrap_or(backend.stretch(DEFAULT_TIMEOUT))
    }

    /// The limit on processor time on `backend`.
    pub fn cpu_time_on(&self, backend: Backend) -> Duration {
        self.cpu_time.unwrap_or(self.timeout_on(backend) * self.cpus.into())
    }

    /// A sandbox with these limits and no mounts. `env` comes between the standard variables and its own.
    pub(crate) fn setup(&self, env: &BTreeMap<String, String>) -> Setup {
        let Self { memory, pids, open_files, .. } = *self;
        let env = environment::of(self, env);
        Setup { env, memory: memory.0, pids, open_files, ..Setup::default() }
    }

    /// The path by which the job enters its working directory.
    pub fn folder(&self) -> &'static str {
        if self.at_home { HOME } else { WORKSPACE }
    }

    /// The workspace's limits.
    pub fn quota(&self) -> Quota {
        Quota { bytes: self.disk.0, nodes: self.inodes }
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
