//! What limits, measures and kills a sandbox's programs: a cgroup in a VM, else the [census].

mod kernel;

use std::time::Duration;

use rung_wire::agent::Gauges;

use super::census;
use super::entrance::Entrance;
use crate::error::Result;
use crate::init::hosted;

/// All of the job's processes.
pub enum Cgroup {
    Kernel(kernel::Cgroup),
    Census,
}

/// The processes that are killed and timed together. The census cannot tell them apart.
#[derive(Clone, Copy)]
pub enum Group {
    Main,
    Commands,
}

/// Totals since the sandbox was opened.
pub struct Usage {
    pub cpu: Duration,
    pub peak_memory: u64,
    pub oom_kills: u64,
    pub refused_forks: u64,
}

impl Cgroup {
    pub fn new() -> Result<Self> {
        match hosted::settings() {
            None => kernel::Cgroup::new().map(Self::Kernel),
            Some(_) => Ok(Self::Census),
        }
    }

    pub fn limit(&self, memory: u64, pids: u32) -> Result<()> {
        match self {
            Self::Kernel(cgroup) => cgroup.limit(memory, pids),
            Self::Census => census::limit(memory, pids),
        }
    }

    /// Keeps every process from running its own code, or lets them again. A hosted sandbox is never
    /// woken, so there they are killed.
    pub fn freeze(&self, frozen: bool) -> Result<()> {
        match self {
            Self::Kernel(cgroup) => cgroup.freeze(frozen),
            Self::Census if frozen => self.kill(),
            Self::Census => Ok(()),
        }
    }

    pub fn entrance(&self, group: Group) -> Result<Entrance> {
        match self {
            Self::Kernel(cgroup) => cgroup.entrance(group).map(Entrance::Procs),
            Self::Census => census::allowance().map(Entrance::Tasks),
        }
    }

    pub fn kill(&self) -> Result<()> {
        match self {
            Self::Kernel(cgroup) => cgroup.kill(),
            Self::Census => census::kill(),
        }
    }

    /// Kills every process of the main group, and waits until they are gone.
    pub async fn empty(&self) -> Result<()> {
        match self {
            Self::Kernel(cgroup) => cgroup.empty().await,
            Self::Census => census::empty().await,
        }
    }

    /// Whether the kernel tells what a process [waits for](super::readers).
    pub fn sees_readers(&self) -> bool {
        !hosted::is_gvisor()
    }

    /// The ids of the main group's processes.
    pub fn processes(&self) -> Vec<i32> {
        match self {
            Self::Kernel(cgroup) => cgroup.processes(),
            Self::Census => census::ids().unwrap_or_default(),
        }
    }

    /// Returns once the programs are thrashing at the memory limit. The census counts no cached
    /// files, so under it they never do.
    pub async fn thrashing(&self) -> Result<()> {
        match self {
            Self::Kernel(cgroup) => cgroup.thrashing().await,
            Self::Census => std::future::pending().await,
        }
    }

    /// What both groups use.
    pub fn gauges(&self) -> Result<Gauges> {
        match self {
            Self::Kernel(cgroup) => cgroup.gauges(),
            Self::Census => Ok(Gauges { cpu: census::usage()?.cpu, memory: census::memory()? }),
        }
    }

    /// It can be asked while programs run.
    pub fn usage(&self) -> Result<Usage> {
        match self {
            Self::Kernel(cgroup) => cgroup.usage(),
            Self::Census => census::usage(),
        }
    }
}
