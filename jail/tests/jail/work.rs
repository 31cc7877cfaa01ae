//! What each kind of child has to be able to do. A failure panics.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};
use rustix::net::SendFlags;
use tokio::io::AsyncWriteExt;

use crate::child::Role;

static PAGEMAP: OnceLock<File> = OnceLock::new();

/// Runs before the jail is entered.
pub fn prepare() {
    PAGEMAP.set(File::open("/proc/self/pagemap").unwrap()).unwrap();
}

pub fn run(role: Role, channel: UnixStream, file: &File) {
    threads_and_signals();
    memory();
    assert!(HashSet::from([1]).contains(&1), "hashing needs entropy");
    assert_eq!(file.metadata().unwrap().len(), 4);
    let mut bytes = [0; 4];
    file.read_exact_at(&mut bytes, 0).unwrap();
    assert_eq!(&bytes, b"disk");

    if role != Role::Worker {
        file.write_all_at(b"D", 0).unwrap();
        file.sync_data().unwrap();
    }
    // The monitor's profile is given this one request.
    assert_eq!(rustix::io::ioctl_fionread(&channel).is_ok(), role == Role::Monitor);
    if role == Role::Emulator {
        assert!(fs::read("/dev/null").unwrap().is_empty());
        assert!(File::open("/dev/zero").is_err());
        assert!(fs::read_dir("/usr/lib").unwrap().count() > 0);
    }
    if role == Role::Worker {
        scan_pagemap();
        answer_through_tokio(channel);
    } else {
        let line = [IoSlice::new(b"\"done\"\n")];
        rustix::net::sendmsg(&channel, &line, &mut Default::default(), SendFlags::empty()).unwrap();
    }
}

fn scan_pagemap() {
    const PAGEMAP_SCAN: u64 = 0xc060_6610;
    // A `pm_scan_arg` that holds its own size, and so asks about an empty range.
    let mut request = [0_u64; 12];
    request[0] = size_of_val(&request) as u64;
    let pagemap = PAGEMAP.get().unwrap().as_raw_fd();
    // SAFETY: the kernel writes only within `request`.
    let result = unsafe { libc::ioctl(pagemap, PAGEMAP_SCAN, &raw mut request) };
    let error = io::Error::last_os_error();
    // Before Linux 6.7 the kernel itself turns it down.
    assert!(result == 0 || error.raw_os_error() == Some(libc::ENOTTY), "{error}");
}

fn threads_and_signals() {
    static CAUGHT: AtomicBool = AtomicBool::new(false);
    extern "C" fn catch(_: i32) {
        CAUGHT.store(true, Ordering::SeqCst);
    }
    let signal_itself = || {
        // SAFETY: the handler only stores to an atomic.
        unsafe {
            libc::signal(libc::SIGUSR1, catch as *const () as usize);
            libc::raise(libc::SIGUSR1);
        }
    };
    thread::Builder::new().name("named".into()).spawn(signal_itself).unwrap().join().unwrap();
    assert!(CAUGHT.load(Ordering::SeqCst));
    thread::available_parallelism().unwrap();
}

fn memory() {
    const LEN: usize = 1 << 20;
    // SAFETY: every call is on a new mapping, to which there is no reference.
    unsafe {
        let null = std::ptr::null_mut();
        let pages = mm::mmap_anonymous(null, LEN, ProtFlags::empty(), MapFlags::PRIVATE).unwrap();
        mm::mprotect(pages, LEN, MprotectFlags::READ | MprotectFlags::EXEC).unwrap();
        mm::madvise(pages, LEN, Advice::LinuxDontNeed).unwrap();
        mm::munmap(pages, LEN).unwrap();
    }
}

fn answer_through_tokio(channel: UnixStream) {
    channel.set_nonblocking(true).unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        tokio::time::sleep(Duration::from_millis(1)).await;
        let word = tokio::task::spawn_blocking(|| b"\"done\"").await.unwrap();
        let mut channel = tokio::net::UnixStream::from_std(channel).unwrap();
        assert_eq!(channel.write_vectored(&[IoSlice::new(word)]).await.unwrap(), word.len());
        channel.write_all(b"\n").await.unwrap();
        channel.shutdown().await.unwrap();
    });
}
