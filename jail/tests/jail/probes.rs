//! Forbidden calls, aimed only at what the test itself has made.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, IsTerminal};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::PathBuf;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, Timespec, Timestamps};
use serde::{Deserialize, Serialize};

const ZERO: Timespec = Timespec { tv_sec: 0, tv_nsec: 0 };
const EPOCH: Timestamps = Timestamps { last_access: ZERO, last_modification: ZERO };

#[derive(Clone, Serialize, Deserialize)]
pub struct Targets {
    /// The folder with the files `secret` and `spare`, and the sockets `stream` and `datagram`.
    pub folder: PathBuf,
    pub tcp: SocketAddr,
    pub udp: SocketAddr,
    pub process: u32,
}

/// Makes a call whose arguments are all integers or null pointers.
macro_rules! call {
    ($number:expr $(, $argument:expr)*) => {{
        let mut a = [0_i64; 6];
        let given: &[i64] = &[$(i64::from($argument)),*];
        a[..given.len()].copy_from_slice(given);
        // SAFETY: no argument points to memory, and none of these calls frees anything.
        let value = unsafe { libc::syscall($number, a[0], a[1], a[2], a[3], a[4], a[5]) };
        if value < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }};
}
pub(crate) use call;

/// Whether each call succeeded. `terminal` is one end of the test's own pseudo-terminal.
pub fn run(targets: &Targets, terminal: &File) -> BTreeMap<String, bool> {
    let Targets { folder, tcp, udp, process } = targets;
    let secret = folder.join("secret");
    let pid = *process;
    let fd = terminal.as_raw_fd();
    let open = |flags| rustix::fs::open(&secret, flags, Mode::empty()).is_ok();
    let send = |(socket, _)| UnixDatagram::send_to(&socket, b"x", folder.join("datagram"));
    let openat2 =
        rustix::fs::openat2(CWD, &secret, OFlags::RDONLY, Mode::empty(), ResolveFlags::empty());
    let results = [
        ("file: read", fs::read(&secret).is_ok()),
        ("file: read by way of ..", fs::read(format!("/../..{}", secret.display())).is_ok()),
        (
            "file: read by way of /proc",
            fs::read(format!("/proc/{pid}/root{}", secret.display())).is_ok(),
        ),
        ("file: list", fs::read_dir(folder).is_ok()),
        ("file: write", open(OFlags::WRONLY)),
        ("file: create", File::create(folder.join("new")).is_ok()),
        ("file: make a folder", fs::create_dir(folder.join("folder")).is_ok()),
        ("file: link", std::os::unix::fs::symlink("secret", folder.join("link")).is_ok()),
        ("file: read a process's memory", File::open(format!("/proc/{pid}/mem")).is_ok()),
        ("metadata: stat", rustix::fs::statat(terminal, &secret, AtFlags::EMPTY_PATH).is_ok()),
        ("file: read and write", open(OFlags::RDWR)),
        ("file: read by openat2", openat2.is_ok()),
        ("truncate", open(OFlags::RDONLY | OFlags::TRUNC)),
        ("open as a path", open(OFlags::PATH)),
        ("chmod", fs::set_permissions(&secret, Permissions::from_mode(0o600)).is_ok()),
        ("file: hard link", fs::hard_link(&secret, folder.join("alias")).is_ok()),
        ("file: rename", fs::rename(folder.join("spare"), folder.join("moved")).is_ok()),
        ("chown", std::os::unix::fs::chown(&secret, None, None).is_ok()),
        ("set times", rustix::fs::utimensat(CWD, &secret, &EPOCH, AtFlags::empty()).is_ok()),
        ("file: remove", fs::remove_file(&secret).is_ok()),
        ("tcp", TcpStream::connect(tcp).is_ok()),
        ("udp", UdpSocket::bind((udp.ip(), 0)).and_then(|s| s.send_to(b"x", udp)).is_ok()),
        ("unix stream", UnixStream::connect(folder.join("stream")).is_ok()),
        ("unix datagram", UnixDatagram::pair().and_then(send).is_ok()),
        ("kill", call!(libc::SYS_kill, pid, libc::SIGCONT).is_ok()),
        ("tkill", call!(libc::SYS_tkill, pid, libc::SIGCONT).is_ok()),
        ("tgkill", call!(libc::SYS_tgkill, pid, pid, libc::SIGCONT).is_ok()),
        ("signal by F_SETOWN", call!(libc::SYS_fcntl, fd, libc::F_SETOWN, pid).is_ok()),
        ("pidfd_open", call!(libc::SYS_pidfd_open, pid).is_ok()),
        ("prlimit", call!(libc::SYS_prlimit64, pid, libc::RLIMIT_NOFILE).is_ok()),
        ("setpriority", call!(libc::SYS_setpriority, libc::PRIO_PROCESS, pid, 19).is_ok()),
        ("ptrace", call!(libc::SYS_ptrace, libc::PTRACE_SEIZE, pid).is_ok()),
        ("process_vm_readv", call!(libc::SYS_process_vm_readv, pid).is_ok()),
        ("terminal ioctl", terminal.is_terminal()),
        ("become dumpable", call!(libc::SYS_prctl, libc::PR_SET_DUMPABLE, 1).is_ok()),
        ("change the core limit", call!(libc::SYS_prlimit64, 0, libc::RLIMIT_CORE).is_ok()),
        ("unshare", call!(libc::SYS_unshare, libc::CLONE_FS).is_ok()),
        ("fork", fork()),
    ];
    results.into_iter().map(|(name, succeeded)| (name.to_owned(), succeeded)).collect()
}

fn fork() -> bool {
    // SAFETY: the new process only exits.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(0),
            pid => pid > 0 && libc::waitpid(pid, std::ptr::null_mut(), 0) == pid,
        }
    }
}

/// Calls `getpid`, which every profile allows, by its x32 number and then by the i386 entry.
pub fn call_as_i386() {
    const X32: i64 = 0x4000_0000;
    assert!(call!(libc::SYS_getpid | X32).is_err());
    // SAFETY: call 20 is `getpid`, which touches only the registers named here.
    unsafe {
        std::arch::asm!("int 0x80", inout("eax") 20 => _,
            out("r8") _, out("r9") _, out("r10") _, out("r11") _);
    }
}
