//! What limits, measures and kills a sandbox's processes: cgroups in a VM, else [`proc_watch`].

mod cgroup;

use std::time::Duration;

use rung_wire::agent::Gauges;
use rustix::process::Pid;

use super::group_entry::GroupEntry;
use super::proc_watch;
use crate::error::Result;
use crate::init::hosted;

/// Holds all of the job's processes to its limits.
pub enum Limiter {
    Cgroup(cgroup::JobCgroup),
    ProcWatch,
}

/// One program's processes, which are killed and timed together.
pub struct ProcessGroup {
    kind: GroupKind,
    /// The group's processor time when its present program began.
    cpu_at_start: Duration,
}

enum GroupKind {
    Cgroup(cgroup::ProgramCgroup),
    Session(proc_watch::Session),
}

/// Totals since the sandbox was opened.
pub struct Usage {
    pub peak_memory: u64,
    pub oom_kills: u64,
    pub refused_forks: u64,
}

impl Limiter {
    pub fn new() -> Result<Self> {
        match hosted::settings() {
            None => cgroup::JobCgroup::new().map(Self::Cgroup),
            Some(_) => Ok(Self::ProcWatch),
        }
    }

    pub fn limit(&self, memory: u64, pids: u32) -> Result<()> {
        match self {
            Self::Cgroup(cgroup) => cgroup.limit(memory, pids),
            Self::ProcWatch => proc_watch::limit(memory, pids),
        }
    }

    /// Keeps every process from running its own code, or lets them again. A hosted sandbox is never
    /// restored, so there they are killed.
    pub fn freeze(&self, frozen: bool) -> Result<()> {
        match self {
            Self::Cgroup(cgroup) => cgroup.freeze(frozen),
            Self::ProcWatch if frozen => proc_watch::kill_all(),
            Self::ProcWatch => Ok(()),
        }
    }

    /// Makes an empty group for a program that is about to start.
    pub fn new_group(&self) -> Result<ProcessGroup> {
        let kind = match self {
            Self::Cgroup(cgroup) => GroupKind::Cgroup(cgroup.new_program()?),
            Self::ProcWatch => GroupKind::Session(proc_watch::Session::new()),
        };
        let mut group = ProcessGroup { kind, cpu_at_start: Duration::ZERO };
        group.restart_clock()?;
        Ok(group)
    }

    /// Returns the way under the limits for a command, which belongs to no program's group.
    pub fn command_entry(&self) -> Result<GroupEntry> {
        match self {
            Self::Cgroup(cgroup) => cgroup.command_entry().map(GroupEntry::Procs),
            Self::ProcWatch => {
                proc_watch::note_command();
                proc_watch::task_limit().map(GroupEntry::Tasks)
            }
        }
    }

    /// Returns the ids of all of the job's live processes.
    pub fn all_processes(&self) -> Result<Vec<i32>> {
        match self {
            Self::Cgroup(cgroup) => cgroup.all_processes(),
            Self::ProcWatch => proc_watch::live_processes(),
        }
    }

    /// Returns once the processes are thrashing at the memory limit. [`proc_watch`] counts no cached
    /// files, so under it they never do.
    pub async fn thrashing(&self) -> Result<()> {
        match self {
            Self::Cgroup(cgroup) => cgroup.thrashing().await,
            Self::ProcWatch => std::future::pending().await,
        }
    }

    /// Returns what all of the job's processes use.
    pub fn gauges(&self) -> Result<Gauges> {
        match self {
            Self::Cgroup(cgroup) => cgroup.gauges(),
            Self::ProcWatch => {
                Ok(Gauges { cpu: proc_watch::cpu()?, memory: proc_watch::memory()? })
            }
        }
    }

    pub fn usage(&self) -> Result<Usage> {
        match self {
            Self::Cgroup(cgroup) => cgroup.usage(),
            Self::ProcWatch => proc_watch::usage(),
        }
    }
}

impl ProcessGroup {
    /// Returns the way into the group, for its first process.
    pub fn entry(&self) -> Result<GroupEntry> {
        match &self.kind {
            GroupKind::Cgroup(cgroup) => cgroup.entry().map(GroupEntry::Procs),
            GroupKind::Session(_) => proc_watch::task_limit().map(GroupEntry::Tasks),
        }
    }

    /// Notes the group's first process, which leads a session of its own.
    pub fn set_leader(&mut self, leader: Option<Pid>) {
        if let GroupKind::Session(session) = &mut self.kind {
            session.leader = leader.map(Pid::as_raw_pid);
        }
    }

    /// Takes a process of the group out of the job's limits, or puts it back. Without cgroups, all
    /// memory counts.
    pub fn exempt(&self, process: Option<Pid>, is_exempt: bool) -> Result<()> {
        match (&self.kind, process) {
            (GroupKind::Cgroup(cgroup), Some(process)) => cgroup.exempt(process, is_exempt),
            _ => Ok(()),
        }
    }

    pub fn kill(&self) -> Result<()> {
        match &self.kind {
            GroupKind::Cgroup(cgroup) => cgroup.kill(),
            GroupKind::Session(session) => session.kill(),
        }
    }

    /// Kills every process of the group, and waits until they are gone.
    pub async fn empty(&self) -> Result<()> {
        match &self.kind {
            GroupKind::Cgroup(cgroup) => cgroup.empty().await,
            GroupKind::Session(session) => session.empty().await,
        }
    }

    /// Returns the ids of the group's processes.
    pub fn processes(&self) -> Vec<i32> {
        match &self.kind {
            GroupKind::Cgroup(cgroup) => cgroup.processes(),
            GroupKind::Session(_) => proc_watch::ids().unwrap_or_default(),
        }
    }

    /// Counts [processor time](Self::cpu) from now on.
    pub fn restart_clock(&mut self) -> Result<()> {
        self.cpu_at_start += self.cpu()?;
        Ok(())
    }

    /// Returns the processor time of the group's present program. Without cgroups, that of all
    /// processes counts.
    pub fn cpu(&self) -> Result<Duration> {
        let total = match &self.kind {
            GroupKind::Cgroup(cgroup) => cgroup.cpu()?,
            GroupKind::Session(_) => proc_watch::cpu()?,
        };
        Ok(total.saturating_sub(self.cpu_at_start))
    }
}
