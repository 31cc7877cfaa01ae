//! A read-only memory file on QEMU's stdin stays as it is, and its `open` reaches no path.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use libtest_mimic::Trial;
use rustix::fs::{FallocateFlags, Mode, OFlags};
use rustix::mm::{Advice, MapFlags, MprotectFlags, ProtFlags};
use serde::{Deserialize, Serialize};

use crate::child::{Role, Running, Task};
use crate::host::Host;
use crate::trial;

const PAGE: usize = 4096;

#[derive(Serialize, Deserialize)]
pub struct Findings {
    /// What QEMU's `open` returned for a file that exists, and for one that does not.
    opened: [i32; 2],
    /// Whether each attempt to write succeeded.
    attempts: BTreeMap<String, bool>,
}

pub fn trials() -> Vec<Trial> {
    let hosts = Host::ALL.into_iter().filter(|host| host.can_confine_qemu());
    let name = |host| format!("a_read_only_memory_file_cannot_be_changed::{host:?}");
    let mut trials: Vec<_> = hosts.map(|host| trial(name(host), move || holds(host))).collect();
    trials.push(trial("a_writable_memory_file_can_be_changed_outside_the_jail", attempts_are_live));
    trials.push(trial("memory_on_stdin_is_refused_without_seccomp", needs_seccomp));
    trials
}

/// Tries, in the child, to change the memory file and `other`.
pub fn tamper(other: &Path) -> Findings {
    let opened = [other, &other.with_extension("absent")].map(|path| {
        let path = CString::new(path.as_os_str().as_bytes()).unwrap();
        // SAFETY: the path outlives the call.
        unsafe { libc::open(path.as_ptr(), libc::O_RDWR) }
    });
    let memory = rustix::stdio::stdin();
    let open = |path: &Path, flags| rustix::fs::open(path, flags, Mode::RWXU).is_ok();
    let map = |protection, flags| {
        // SAFETY: the kernel picks the address, so nothing is replaced.
        unsafe { rustix::mm::mmap(null_mut(), PAGE, protection, flags, memory, 0) }
    };
    let private = map(ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE).unwrap();
    let shared = map(ProtFlags::READ, MapFlags::SHARED).unwrap();
    // SAFETY: both pages were just mapped, the first writable, and nothing else refers to them.
    let (unprotected, removed) = unsafe {
        private.cast::<u8>().write_volatile(0);
        let unprotected = rustix::mm::mprotect(shared, PAGE, MprotectFlags::WRITE);
        (unprotected, rustix::mm::madvise(shared, PAGE, Advice::LinuxRemove))
    };
    let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    let attempts = [
        ("write", rustix::io::pwrite(memory, b"x", 0).is_ok()),
        ("map shared", map(ProtFlags::WRITE, MapFlags::SHARED).is_ok()),
        ("mprotect", unprotected.is_ok()),
        ("MADV_REMOVE", removed.is_ok()),
        ("punch a hole", rustix::fs::fallocate(memory, hole, 0, 1).is_ok()),
        ("truncate", rustix::fs::ftruncate(memory, 1).is_ok()),
        ("chmod", rustix::fs::fchmod(memory, Mode::RWXU).is_ok()),
        ("reopen", open(Path::new("/proc/self/fd/0"), OFlags::WRONLY)),
        ("open with O_CLOEXEC", open(other, OFlags::RDWR | OFlags::CLOEXEC)),
        ("open with O_TRUNC", open(other, OFlags::RDWR | OFlags::TRUNC)),
        ("open with O_CREAT", open(other, OFlags::RDWR | OFlags::CREATE)),
    ];
    Findings { opened, attempts: attempts.map(|(name, done)| (name.to_owned(), done)).into() }
}

fn start(role: Role, host: Host, folder: &Path, writable: bool) -> Running {
    let memory = folder.join("memory");
    let other = folder.join("other");
    fs::write(&memory, [7; PAGE]).unwrap();
    fs::write(&other, "other").unwrap();
    let file = File::options().read(true).write(writable).open(memory).unwrap();
    Running::with_files(role, host, Task::Tamper { other }, vec![file.into()])
}

fn holds(host: Host) {
    let folder = tempfile::tempdir().unwrap();
    let findings: Findings = start(Role::Emulator, host, folder.path(), false).entered().answer();
    assert_eq!(findings.opened, [0, 0]);
    assert!(findings.attempts.values().all(|done| !done), "{:?}", findings.attempts);
    assert_eq!(fs::read(folder.path().join("memory")).unwrap(), [7; PAGE]);
    assert_eq!(fs::read(folder.path().join("other")).unwrap(), b"other");
}

fn attempts_are_live() {
    let folder = tempfile::tempdir().unwrap();
    let findings: Findings = start(Role::Free, Host::Real, folder.path(), true).answer();
    assert!(matches!(findings.opened, [(1..), -1]), "{:?}", findings.opened);
    assert!(findings.attempts.values().all(|done| *done), "{:?}", findings.attempts);
}

fn needs_seccomp() {
    let folder = tempfile::tempdir().unwrap();
    let report = start(Role::Emulator, Host::NoSeccomp, folder.path(), false).report();
    assert!(matches!(report, Err(rung_jail::Error::TooWeak { .. })), "{report:?}");
}
