//! What keeps a job that has used `sudo` under its limits.
//!
//! Such a root is a container's: it owns the machine's files, users and processes, but not its
//! kernel. The root that the host asks for is not confined, and can undo all of this.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};

use rustix::io::Errno;
use rustix::mount::{MountFlags, mount_bind, mount_remount};
use rustix::process::{chdir, chroot, fchdir};
use rustix::thread::{CapabilitySet, UnshareFlags, unshare_unsafe};

use super::root::KERNEL;
use crate::error::{Doing, Error, Result};

/// The top of the cgroups, by a mount that can be written and that only the agent can reach.
pub const WRITABLE_CGROUPS: &str = "/proc/self/fd/9";
const CGROUPS_DESCRIPTOR: RawFd = 9;
const CGROUPS: &str = "/sys/fs/cgroup";
/// A folder of the initramfs.
const EMPTY: &str = "/empty";

/// The capabilities that a set-user-id program can gain. Container runtimes give the same.
const KEPT: CapabilitySet = CapabilitySet::AUDIT_WRITE
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::MKNOD)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::NET_RAW)
    .union(CapabilitySet::SETFCAP)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETPCAP)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SYS_CHROOT);

/// Leaves the kernel's own threads with an empty root, so that it can start no helper program.
///
/// A helper, such as `modprobe` or a handler of core dumps, would run with every capability, outside
/// the job's cgroup. Call this in the initramfs: until then, process 1 and the kernel share one root.
pub fn disable_kernel_helpers() -> Result<()> {
    const ACTION: &str = "give the kernel an empty root";
    let initramfs = File::open("/").doing(ACTION)?;
    fs::create_dir(EMPTY).doing(ACTION)?;
    chdir(EMPTY).and_then(|()| chroot(".")).doing(ACTION)?;
    // SAFETY: only `UnshareFlags::FILES` can invalidate descriptors.
    unsafe { unshare_unsafe(UnshareFlags::FS) }.doing(ACTION)?;
    fchdir(initramfs).and_then(|()| chroot(".")).doing(ACTION)
}

/// Covers the cgroups with a read-only mount, and opens [`WRITABLE_CGROUPS`] beneath it.
pub fn protect_cgroups() -> Result<()> {
    const ACTION: &str = "make the cgroups read-only";
    let top = File::open(CGROUPS).doing(ACTION)?;
    let kept = rustix::io::fcntl_dupfd_cloexec(top, CGROUPS_DESCRIPTOR).doing(ACTION)?;
    if kept.as_raw_fd() != CGROUPS_DESCRIPTOR {
        return Err(Error::new(ACTION, format!("descriptor {CGROUPS_DESCRIPTOR} is in use")));
    }
    let _open_for_good = kept.into_raw_fd();
    mount_bind(CGROUPS, CGROUPS).doing(ACTION)?;
    mount_remount(CGROUPS, KERNEL | MountFlags::BIND | MountFlags::RDONLY, c"").doing(ACTION)
}

/// Limits the capabilities that this process and its descendants can gain. It only makes system
/// calls, and so can run between fork and exec.
pub fn limit_capabilities() -> rustix::io::Result<()> {
    for number in (0..u64::from(u64::BITS)).filter(|number| KEPT.bits() & 1 << number == 0) {
        // SAFETY: this request takes one integer.
        if unsafe { libc::prctl(libc::PR_CAPBSET_DROP, number) } == 0 {
            continue;
        }
        return match Errno::from_io_error(&io::Error::last_os_error()) {
            // The number is past the kernel's last capability.
            Some(Errno::INVAL) => Ok(()),
            error => Err(error.unwrap_or(Errno::PERM)),
        };
    }
    Ok(())
}
