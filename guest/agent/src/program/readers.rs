//! Telling from `/proc` whether a process waits for a pipe, in `read`, `poll`, `select` or `epoll`.
//!
//! Descriptors are compared by their links' text, since `stat` on one could call on the workspace.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// The descriptors of one `poll` or `select` that are looked at.
const MAX_DESCRIPTORS: u64 = 4096;
const POLLFD_SIZE: usize = size_of::<libc::pollfd>();

/// Whether any thread of `process` waits to read the pipe that has this inode.
pub fn waits_for(process: i32, pipe: u64) -> bool {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    threads
        .map(|entry| Thread { folder: entry.path(), pipe })
        .any(|thread| thread.waits() == Some(true))
}

struct Thread {
    /// The thread's folder in `/proc`.
    folder: PathBuf,
    pipe: u64,
}

impl Thread {
    /// Whether the thread waits for the pipe, or `None` if it is running or gone.
    fn waits(&self) -> Option<bool> {
        let call = fs::read_to_string(self.folder.join("syscall")).ok()?;
        let mut words = call.split(' ');
        let number = words.next()?.parse().ok()?;
        let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        let first = argument()?;
        let second = argument()?;
        match number {
            libc::SYS_read
            | libc::SYS_readv
            | libc::SYS_preadv2
            | libc::SYS_splice
            | libc::SYS_tee => Some(self.is_pipe(first)),
            // A `poll` that was stopped goes on as `restart_syscall`, with the same arguments.
            libc::SYS_poll | libc::SYS_ppoll | libc::SYS_restart_syscall => {
                self.polls(first, second.min(MAX_DESCRIPTORS))
            }
            libc::SYS_select | libc::SYS_pselect6 => {
                self.selects(second, first.min(MAX_DESCRIPTORS))
            }
            libc::SYS_epoll_wait | libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => {
                self.epolls(first)
            }
            _ => None,
        }
    }

    fn is_pipe(&self, descriptor: u64) -> bool {
        let target = fs::read_link(self.folder.join(format!("fd/{descriptor}")));
        target.is_ok_and(|target| target == Path::new(&format!("pipe:[{}]", self.pipe)))
    }

    fn memory(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length.try_into().ok()?];
        File::open(self.folder.join("mem")).ok()?.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }

    fn polls(&self, array: u64, count: u64) -> Option<bool> {
        let entries = self.memory(array, count * POLLFD_SIZE as u64)?;
        Some(entries.as_chunks::<POLLFD_SIZE>().0.iter().any(|&[a, b, c, d, e, f, ..]| {
            let wants_input = i16::from_ne_bytes([e, f]) & (libc::POLLIN | libc::POLLRDNORM) != 0;
            wants_input && self.is_pipe(u32::from_ne_bytes([a, b, c, d]).into())
        }))
    }

    fn selects(&self, read_set: u64, count: u64) -> Option<bool> {
        let bits = self.memory(read_set, count.div_ceil(8))?;
        let is_set = bits.iter().flat_map(|byte| (0..8).map(move |bit| (byte >> bit) & 1 == 1));
        Some((0..count).zip(is_set).any(|(descriptor, is_set)| is_set && self.is_pipe(descriptor)))
    }

    fn epolls(&self, instance: u64) -> Option<bool> {
        let watched = fs::read_to_string(self.folder.join(format!("fdinfo/{instance}"))).ok()?;
        let mut descriptors = watched
            .lines()
            .filter_map(|line| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok());
        Some(descriptors.any(|descriptor| self.is_pipe(descriptor)))
    }
}
