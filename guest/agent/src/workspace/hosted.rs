//! What the workspace needs where the kernel is not the agent's own.
//!
//! A thread that waits for a FUSE answer cannot be killed while the device is open. If it holds the
//! device itself, a killed sandbox would stay on the host for ever. So whatever touches the
//! workspace lets go of the devices first.

use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread;

use parking_lot::Mutex;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::error::{Doing, Error, Result};
use crate::init::hosted::{landlock, settings};

static CALLS: AtomicU64 = AtomicU64::new(0);
static MOUNTS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Returns the devices that the agent was started with.
fn devices() -> &'static [RawFd] {
    settings().map_or(&[], |settings| &settings.devices)
}

pub fn keep_devices_from_programs() -> Result<()> {
    // SAFETY: the host passed these descriptors, and nothing has closed one.
    let hide =
        |number: &RawFd| fcntl_setfd(unsafe { BorrowedFd::borrow_raw(*number) }, FdFlags::CLOEXEC);
    devices().iter().try_for_each(hide).doing("take the FUSE devices")
}

/// Returns the next of the host's devices, unless the agent is to open its own.
pub(super) fn take_device() -> Option<Result<OwnedFd>> {
    static TAKEN: AtomicUsize = AtomicUsize::new(0);
    (!devices().is_empty()).then(|| match devices().get(TAKEN.fetch_add(1, Relaxed)) {
        // SAFETY: the host passed this descriptor, and the count hands it out once.
        Some(number) => Ok(unsafe { OwnedFd::from_raw_fd(*number) }),
        None => Err(Error::new("mount another folder", "no FUSE device is left")),
    })
}

/// Closes every device but `kept`.
///
/// # Safety
///
/// The caller must have a table of descriptors to itself, and use no device afterwards.
pub unsafe fn close_devices(kept: Option<RawFd>) {
    for number in devices().iter().filter(|number| Some(**number) != kept) {
        // SAFETY: the caller has promised that no owner sees this.
        unsafe { libc::close(*number) };
    }
}

/// Gives this thread a copy of the descriptors, without any device but `kept`.
///
/// # Safety
///
/// No descriptor that is opened afterwards may pass to or from this thread.
pub unsafe fn unshare_descriptors(kept: Option<RawFd>) -> Result<()> {
    if !devices().is_empty() {
        // SAFETY: the caller has promised that, and the table is then this thread's alone.
        unsafe {
            unshare_unsafe(UnshareFlags::FILES).doing("copy the descriptors")?;
            close_devices(kept);
        }
    }
    Ok(())
}

/// Does `work` on a thread that holds no device but `kept`. No descriptor may pass out of it.
pub(super) fn without_devices(
    kept: Option<RawFd>,
    work: impl FnOnce() -> Result<()> + Send,
) -> Result<()> {
    if devices().is_empty() {
        return work();
    }
    let work = || {
        // SAFETY: this thread only works on paths, and ends without handing a descriptor on.
        unsafe { unshare_descriptors(kept) }.and_then(|()| work())
    };
    thread::scope(|scope| {
        let worker = thread::Builder::new().spawn_scoped(scope, work).doing("start a thread")?;
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub(super) fn note_mount(path: &str) -> Result<()> {
    MOUNTS.lock().push(path.into());
    landlock::allow_all(path)
}

pub(super) fn count_call() {
    CALLS.fetch_add(1, Relaxed);
}

/// Waits until the host has answered every request.
///
/// The kernel's own count of waiting requests is out of reach. But they are answered in order, so
/// none is left once a request for each mount has gone through with no other in between.
pub(super) async fn wait_for_requests(alive: bool) -> Result<()> {
    let rounds = if alive { 2 } else { u32::MAX };
    let mounts = MOUNTS.lock().clone();
    let ask = move || {
        for _ in 0..rounds {
            let before = CALLS.load(Relaxed);
            let answered = mounts.iter().filter(|path| rustix::fs::statfs(*path).is_ok()).count();
            if CALLS.load(Relaxed) - before <= answered as u64 {
                break;
            }
        }
        Ok(())
    };
    tokio::task::spawn_blocking(move || without_devices(None, ask))
        .await
        .doing("settle the workspace")?
}
