//! Threads that work on the job's files for the host.

use std::os::fd::{BorrowedFd, RawFd};
use std::{fs, io, thread};

use rustix::fs::{FileType, fstat};
use tokio::sync::oneshot;

use crate::init::hosted::settings;
use crate::program::group_entry::{become_user, check_root};
use crate::workspace::hosted::unshare_descriptors;

/// Does `work` on a thread of its own, which cannot get the agent's rights back. No descriptor may
/// pass to or from `work`.
pub async fn as_user<T: Send + 'static>(
    as_root: bool,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    check_root(as_root)?;
    let (answer, answered) = oneshot::channel();
    thread::Builder::new().spawn(move || answer.send(prepare(as_root).and_then(|()| work())))?;
    answered.await.map_err(io::Error::other)?
}

fn prepare(as_root: bool) -> io::Result<()> {
    if settings().is_some_and(|settings| !settings.devices.is_empty()) {
        // SAFETY: this thread only works on paths, and ends without handing a descriptor on. With
        // devices to let go of, it gets a table of its own.
        unsafe {
            unshare_descriptors(None)?;
            close_streams();
        }
    }
    if !as_root {
        become_user()?;
    }
    Ok(())
}

/// Closes this thread's copies of pipes, sockets and terminals. A long download would otherwise keep
/// a command from seeing the end of its input. The runtime's eventfd stays, to wake it.
///
/// # Safety
///
/// The caller must have a table of descriptors to itself, and use none of these afterwards.
unsafe fn close_streams() {
    for entry in fs::read_dir("/proc/thread-self/fd").into_iter().flatten().flatten() {
        let name = entry.file_name();
        let number = name.to_str().and_then(|name| name.parse::<RawFd>().ok());
        let Some(number) = number.filter(|number| *number > libc::STDERR_FILENO) else { continue };
        // SAFETY: the descriptor was just listed, and no other thread can close it.
        let mode = fstat(unsafe { BorrowedFd::borrow_raw(number) }).map(|status| status.st_mode);
        if let Ok(FileType::Fifo | FileType::Socket | FileType::CharacterDevice) =
            mode.map(FileType::from_raw_mode)
        {
            // SAFETY: the caller has promised that no owner sees this.
            unsafe { libc::close(number) };
        }
    }
}
