//! A process's resource limits, which start as the VM's agent sets them.

use rung_wire::layout::SOFT_OPEN_FILES;

use super::{Errno, Error, Result};

const UNLIMITED: u64 = u64::MAX;
/// The agent's own limit on open files.
const MAX_OPEN_FILES: u32 = 512 << 10;

/// A soft limit, and then the hard one.
pub type Limit = [u64; 2];

/// The limits that a process can change. A change to any other climbs.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    open_files: Limit,
    /// The hard limit on the size of a core dump. The soft one is zero.
    core: u64,
}

impl Limits {
    pub(super) fn new(open_files: u32) -> Self {
        let hard = open_files.min(MAX_OPEN_FILES);
        Self { open_files: [hard.min(SOFT_OPEN_FILES).into(), hard.into()], core: UNLIMITED }
    }

    /// Returns the soft limit on descriptors.
    pub fn open_files(&self) -> u64 {
        self.open_files[0]
    }

    pub(super) fn get(&self, resource: u32) -> Result<Limit> {
        Ok(match resource {
            libc::RLIMIT_NOFILE => self.open_files,
            libc::RLIMIT_CORE => [0, self.core],
            libc::RLIMIT_STACK => [8 << 20, UNLIMITED],
            libc::RLIMIT_MEMLOCK => [8 << 20; 2],
            libc::RLIMIT_MSGQUEUE => [819_200; 2],
            libc::RLIMIT_NICE | libc::RLIMIT_RTPRIO => [0; 2],
            // Linux derives this one from the size of the VM's memory.
            libc::RLIMIT_SIGPENDING => {
                return Err(Error::unsupported("the limit on pending signals"));
            }
            ..=libc::RLIMIT_RTTIME => [UNLIMITED; 2],
            _ => return Err(Errno::INVAL.into()),
        })
    }

    pub(super) fn set(&mut self, resource: u32, limit: Limit) -> Result<()> {
        let old = self.get(resource)?;
        let [soft, hard] = limit;
        if soft > hard {
            return Err(Errno::INVAL.into());
        }
        if hard > old[1] {
            return Err(Errno::PERM.into());
        }
        match resource {
            libc::RLIMIT_NOFILE => self.open_files = limit,
            libc::RLIMIT_CORE if soft == 0 => self.core = hard,
            _ if limit == old => {}
            _ => return Err(Error::unsupported("changing a resource limit")),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hard_limit_only_falls_and_one_that_is_not_enforced_climbs() {
        let mut limits = Limits::new(4096);
        assert_eq!(limits.get(libc::RLIMIT_NOFILE).unwrap(), [1024, 4096]);
        limits.set(libc::RLIMIT_NOFILE, [2000, 2000]).unwrap();
        assert!(limits.set(libc::RLIMIT_NOFILE, [1, 4096]).unwrap_err().is(Errno::PERM));
        assert!(limits.set(libc::RLIMIT_NOFILE, [9, 8]).unwrap_err().is(Errno::INVAL));
        assert_eq!(limits.open_files(), 2000);
        assert!(matches!(limits.set(libc::RLIMIT_FSIZE, [1, 1]), Err(Error::Climb(_))));
        assert!(matches!(limits.set(libc::RLIMIT_CORE, [1, 1]), Err(Error::Climb(_))));
    }
}
