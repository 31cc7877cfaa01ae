//! The limit on a process's open files.

use rung_wire::layout::SOFT_OPEN_FILES;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

/// Limits `process`, or else this one. The agent's own limit is the most that it can give.
pub fn limit(process: Option<Pid>, count: u32) -> rustix::io::Result<()> {
    let hard = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX).min(count.into());
    let limit = Rlimit { current: Some(hard.min(SOFT_OPEN_FILES.into())), maximum: Some(hard) };
    prlimit(process, Resource::Nofile, limit).map(drop)
}
