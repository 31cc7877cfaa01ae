//! Kills a child when its parent process ends.
//!
//! The parent holds the only write end of a pipe. Each child holds a read end, and asks the kernel
//! for SIGKILL when the pipe's state changes. Unlike `PR_SET_PDEATHSIG`, this follows the parent
//! process and not the thread that spawned the child, and no `exec` from a new thread undoes it.
//! The seccomp filter keeps the child from closing or altering its end.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::OnceLock;

use rustix::fs::Mode;
use rustix::io::{Errno, FdFlags};

use crate::error::{Error, Result, Step, checked};

/// The `fcntl` command that chooses a descriptor's signal, from `<asm-generic/fcntl.h>`.
const F_SETSIG: libc::c_int = 10;

static PARENT_END: OnceLock<OwnedFd> = OnceLock::new();
static CHILD_END: OnceLock<OwnedFd> = OnceLock::new();

/// Returns a read end of the pipe, which the parent passes to one child.
pub(crate) fn new() -> Result<OwnedFd> {
    let writer = match PARENT_END.get() {
        Some(writer) => writer,
        None => {
            let (_, writer) = io::pipe().step("create a pipe")?;
            // A child that reopened its end for writing could keep its siblings alive, or kill
            // them.
            rustix::fs::fchmod(&writer, Mode::RUSR).step("make a pipe read-only")?;
            PARENT_END.get_or_init(|| writer.into())
        }
    };
    // The process to signal belongs to the open file, so a duplicate would not do.
    let path = format!("/proc/self/fd/{}", writer.as_raw_fd());
    Ok(File::open(&path).step_on("open", &path)?.into())
}

/// Makes the kernel kill this child when the parent's end closes. `reader` stays open for good,
/// also across `exec`.
pub(crate) fn arm(reader: OwnedFd) -> Result<()> {
    let reader = CHILD_END.get_or_init(|| reader);
    for (command, value) in [
        (libc::F_SETOWN, rustix::process::getpid().as_raw_pid()),
        (F_SETSIG, libc::SIGKILL),
        (libc::F_SETFL, libc::O_ASYNC | libc::O_NONBLOCK),
    ] {
        // SAFETY: the descriptor is open, and each of these commands takes an integer.
        checked(unsafe { libc::fcntl(reader.as_raw_fd(), command, value) })
            .step("ask to be killed when rung ends")?;
    }
    rustix::io::fcntl_setfd(reader, FdFlags::empty()).step("keep a pipe across exec")?;
    // No signal comes for a parent that has ended already.
    match rustix::io::read(reader, &mut [0]) {
        Err(Errno::AGAIN) => Ok(()),
        Err(error) => Err(error).step("check that rung is running"),
        Ok(_) => Err(Error::Orphaned),
    }
}

/// Makes `exec` close the pipe, in a process that the child has forked.
pub(crate) fn close_on_exec() -> Result<()> {
    let close = |reader| rustix::io::fcntl_setfd(reader, FdFlags::CLOEXEC);
    CHILD_END.get().map_or(Ok(()), close).step("close a pipe at exec")
}

/// Returns the child's end of the pipe, which the seccomp filter must protect.
pub(crate) fn descriptor() -> Option<RawFd> {
    CHILD_END.get().map(AsRawFd::as_raw_fd)
}
