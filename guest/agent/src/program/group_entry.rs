//! How a new process comes under the job's limits and becomes the job's user.
//!
//! That happens between fork and exec, so it only makes system calls.

use std::fs::File;

use rung_wire::layout::USER_ID;
use rustix::fs::{Mode, OFlags};
use rustix::io::Result;
use rustix::process::{Gid, Resource, Rlimit, Uid, getrlimit, setrlimit};
use rustix::thread::{
    CapabilitySet, CapabilitySets, set_capabilities, set_thread_gid, set_thread_groups,
    set_thread_uid,
};

use crate::init::hosted::{Kernel, landlock, settings};
use crate::workspace::hosted::close_devices;

/// The way for a new process to come under the job's limits.
pub enum GroupEntry {
    /// A cgroup's `cgroup.procs`, to which the process writes `0`.
    Procs(File),
    /// The most processes and threads that its user may have.
    Tasks(u64),
}

impl GroupEntry {
    pub fn enter(&self) -> Result<()> {
        match self {
            Self::Procs(file) => {
                let flags = OFlags::WRONLY | OFlags::CLOEXEC;
                let score = rustix::fs::open(c"/proc/self/oom_score_adj", flags, Mode::empty())?;
                rustix::io::write(score, b"0")?;
                rustix::io::write(file, b"0").map(drop)
            }
            Self::Tasks(count) => {
                // SAFETY: this is a forked child, which goes on to exec or to exit.
                unsafe { close_devices(None) };
                let most = Some(getrlimit(Resource::Nproc).maximum.unwrap_or(*count).min(*count));
                setrlimit(Resource::Nproc, Rlimit { current: most, maximum: most })
            }
        }
    }
}

pub fn become_user() -> Result<()> {
    if settings().is_some_and(|settings| settings.kernel == Kernel::Host) {
        landlock::restrict()?;
        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        return set_capabilities(None, sets);
    }
    set_thread_groups(&[])?;
    set_thread_gid(Gid::from_raw(USER_ID))?;
    set_thread_uid(Uid::from_raw(USER_ID))
}

/// Refuses root where the kernel is not the sandbox's own.
pub fn check_root(is_wanted: bool) -> std::io::Result<()> {
    match settings().filter(|_| is_wanted) {
        Some(_) => Err(std::io::Error::new(std::io::ErrorKind::Unsupported, "only a VM has root")),
        None => Ok(()),
    }
}
