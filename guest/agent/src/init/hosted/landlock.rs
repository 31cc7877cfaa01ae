//! Landlock for a job's programs, on the host's kernel.
//!
//! They open only what is under the sandbox's root, and change only what their user could in a VM.
//! File modes cannot say that here, where one user owns everything.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::OnceLock;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::layer;
use crate::error::{Doing, Result};

/// Executing, reading a file, and listing a folder.
const READ: u64 = 0b1101;
/// Every right of Landlock's second version. The third adds `TRUNCATE`.
const SECOND: u64 = (1 << 14) - 1;
const TRUNCATE: u64 = 1 << 14;
/// Abstract sockets and signals stay among one program's processes, from the sixth version.
const SCOPES: u64 = 0b11;
const WRITABLE: [&str; 5] = ["/dev", "/proc", "/run/lock", "/tmp", "/var/tmp"];

/// The rules, and every right that they govern.
static RULES: OnceLock<(OwnedFd, u64)> = OnceLock::new();

/// Linux's `struct landlock_ruleset_attr`.
#[repr(C)]
struct Governed {
    files: u64,
    network: u64,
    scopes: u64,
}

/// Linux's `struct landlock_path_beneath_attr`.
#[repr(C, packed)]
struct Beneath {
    rights: u64,
    folder: RawFd,
}

pub(super) fn prepare() -> Result<()> {
    let rules = create().doing("make Landlock's rules")?;
    RULES.get_or_init(|| rules);
    allow("/", READ)?;
    WRITABLE.into_iter().chain(layer::FOLDERS).try_for_each(allow_all)
}

/// Opens a folder to the programs that start from now on. Without Landlock it does nothing.
pub fn allow_all(path: &str) -> Result<()> {
    allow(path, u64::MAX)
}

/// Binds this thread, between fork and exec.
pub fn restrict() -> rustix::io::Result<()> {
    let Some((rules, _)) = RULES.get() else { return Ok(()) };
    // SAFETY: the call takes two integers.
    checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0) })
        .map(drop)
}

fn create() -> io::Result<(OwnedFd, u64)> {
    // SAFETY: with these arguments the call only returns Landlock's version.
    let version =
        checked(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, 1) })?;
    let files = if version >= 3 { SECOND | TRUNCATE } else { SECOND };
    let governed = Governed { files, network: 0, scopes: if version >= 6 { SCOPES } else { 0 } };
    // SAFETY: the call reads one `Governed`, which outlives it, and gives a new descriptor.
    let rules = unsafe {
        let start = &raw const governed;
        let size = size_of_val(&governed);
        OwnedFd::from_raw_fd(checked(libc::syscall(
            libc::SYS_landlock_create_ruleset,
            start,
            size,
            0,
        ))?)
    };
    // The lowest numbers are the cell runner's.
    Ok((rustix::io::fcntl_dupfd_cloexec(rules, 10)?, files))
}

fn allow(path: &str, rights: u64) -> Result<()> {
    const PATH_BENEATH: libc::c_int = 1;
    let Some((rules, all)) = RULES.get() else { return Ok(()) };
    let add = |folder: OwnedFd| {
        let rule = Beneath { rights: rights & all, folder: folder.as_raw_fd() };
        let rules = rules.as_raw_fd();
        // SAFETY: the call reads one `Beneath`, which outlives it.
        checked(unsafe {
            libc::syscall(libc::SYS_landlock_add_rule, rules, PATH_BENEATH, &raw const rule, 0)
        })
    };
    let opened = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    opened.and_then(add).map(drop).doing(format_args!("let programs use {path}"))
}

fn checked(value: libc::c_long) -> rustix::io::Result<i32> {
    let error = || Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::INVAL);
    i32::try_from(value).ok().filter(|value| *value >= 0).ok_or_else(error)
}
