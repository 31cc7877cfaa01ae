//! The system calls that each kind of child may make.
//!
//! These lists must hold with no other layer: nothing here signals, traces or changes another
//! process, creates a process, reaches a network, or changes a file by its path.

use libc::*;

use crate::filter::{Allowlist, Condition, is, is_not, masked};
use crate::parent_watch;
use crate::profile::{Profile, Role};

/// `_IOWR('f', 16, struct pm_scan_arg)`, with which wasmtime finds the pages to reset.
const PAGEMAP_SCAN: u64 = 0xc060_6610;

pub(crate) fn allowed(profile: &Profile) -> Allowlist {
    let mut list = Allowlist::default();
    memory_and_time(&mut list);
    threads_and_signals(&mut list);
    descriptors(&mut list);
    match &profile.0 {
        Role::Worker => worker(&mut list),
        Role::Monitor { ioctls: requests } => {
            devices(&mut list);
            ioctls(&mut list, requests);
        }
        Role::Emulator { memory_on_stdin, .. } => {
            devices(&mut list);
            qemu(&mut list);
            if *memory_on_stdin {
                list.fake_success(SYS_openat, [is(2, O_RDWR)]);
            }
        }
    }
    list
}

fn memory_and_time(list: &mut Allowlist) {
    list.allow(&[SYS_brk, SYS_madvise, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap]);
    list.allow(&[SYS_clock_getres, SYS_clock_gettime, SYS_gettimeofday]);
    list.allow(&[SYS_clock_nanosleep, SYS_nanosleep]);
    list.allow(&[SYS_timerfd_create, SYS_timerfd_settime]);
    list.allow(&[SYS_getrandom, SYS_getrusage]);
    // A child may change only its own limits, and not the one that forbids core dumps.
    list.allow_if(SYS_prlimit64, [is(0, 0), is_not(1, RLIMIT_CORE.cast_signed())]);
}

fn threads_and_signals(list: &mut Allowlist) {
    // `clone3` keeps its flags in memory, out of the filter's sight; the C library falls back.
    let thread = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
    let optional =
        CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID | CLONE_DETACHED;
    list.allow_if(SYS_clone, [masked(0, !optional, thread)]);
    list.allow(&[SYS_exit, SYS_exit_group, SYS_futex, SYS_rseq, SYS_set_robust_list]);
    list.allow(&[SYS_getpid, SYS_gettid, SYS_sched_getaffinity, SYS_sched_yield]);
    list.allow_if(SYS_prctl, [is(0, PR_SET_NAME)]);

    list.allow(&[SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack]);
    list.allow(&[SYS_restart_syscall]);
    list.allow_if(SYS_tgkill, [is(0, rustix::process::getpid().as_raw_pid())]);
}

fn descriptors(list: &mut Allowlist) {
    list.allow(&[SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_lseek]);
    list.allow(&[SYS_recvfrom, SYS_recvmsg, SYS_sendto, SYS_shutdown]);
    list.allow(&[SYS_poll, SYS_ppoll, SYS_eventfd2, SYS_pipe2]);
    list.allow(&[SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_epoll_wait]);
    list.allow(&[SYS_fstat]);
    list.allow_if(SYS_newfstatat, [masked(3, AT_EMPTY_PATH, AT_EMPTY_PATH)]);
    list.allow_if(SYS_statx, [masked(2, AT_EMPTY_PATH, AT_EMPTY_PATH)]);
    list.allow_if(SYS_close, [not_the_parent_pipe(0)]);
    // F_SETOWN is left out, since it aims signals at any process.
    fcntls(list, &[F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL]);
    ioctls(list, &[FIONBIO]);
}

/// Allows the calls for a virtual machine's disks and console.
fn devices(list: &mut Allowlist) {
    list.allow(&[SYS_preadv, SYS_pwrite64, SYS_pwritev, SYS_sendmsg]);
    list.allow(&[SYS_fallocate, SYS_fdatasync, SYS_fsync, SYS_ftruncate]);
}

fn worker(list: &mut Allowlist) {
    // tokio makes a socket pair for its signal driver. A datagram pair could send to any address.
    // No profile has both this and `sendmsg`, which together would duplicate the pipe that watches
    // the parent.
    let stream = masked(1, !(SOCK_CLOEXEC | SOCK_NONBLOCK), SOCK_STREAM);
    list.allow_if(SYS_socketpair, [is(0, AF_UNIX), stream]);
    ioctls(list, &[PAGEMAP_SCAN]);
    // wasmtime needs these for copy-on-write images of modules that were not loaded from a file.
    list.allow(&[SYS_memfd_create]);
    fcntls(list, &[F_ADD_SEALS]);
}

fn qemu(list: &mut Allowlist) {
    // These are for starting, and for the dynamic loader. The other layers decide which paths they
    // can reach.
    list.allow(&[SYS_execve, SYS_arch_prctl, SYS_set_tid_address]);
    list.allow(&[SYS_access, SYS_faccessat, SYS_faccessat2, SYS_readlink, SYS_readlinkat]);
    list.allow(&[SYS_newfstatat, SYS_statx, SYS_fstatfs, SYS_getcwd, SYS_getdents64]);
    // Files are opened for reading only: before Linux 6.2, Landlock does not stop O_TRUNC.
    let writing = O_ACCMODE | O_CREAT | O_TRUNC | O_PATH;
    list.allow_if(SYS_openat, [masked(2, writing, O_RDONLY)]);

    list.allow(&[SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getresuid, SYS_getresgid]);
    list.allow(&[SYS_uname, SYS_sysinfo, SYS_time, SYS_getcpu, SYS_membarrier]);
    list.allow(&[SYS_memfd_create, SYS_signalfd4, SYS_rt_sigtimedwait, SYS_rt_sigsuspend]);
    list.allow(&[SYS_getsockname, SYS_getpeername, SYS_getsockopt]);
    list.allow(&[SYS_preadv2, SYS_pwritev2, SYS_pselect6, SYS_epoll_pwait2]);
    list.allow_if(SYS_dup, [not_the_parent_pipe(0)]);
    list.allow_if(SYS_kill, [is(0, rustix::process::getpid().as_raw_pid())]);
    list.allow_if(SYS_prctl, [is(0, PR_SET_TIMERSLACK)]);
    fcntls(list, &[F_DUPFD, F_ADD_SEALS]);
}

fn fcntls(list: &mut Allowlist, commands: &[c_int]) {
    for &command in commands {
        list.allow_if(SYS_fcntl, [is(1, command), not_the_parent_pipe(0)]);
    }
}

fn ioctls(list: &mut Allowlist, requests: &[u64]) {
    for &request in requests {
        #[expect(clippy::cast_possible_truncation, reason = "the kernel truncates it likewise")]
        list.allow_if(SYS_ioctl, [is(1, request as i32)]);
    }
}

fn not_the_parent_pipe(argument: u8) -> Condition {
    is_not(argument, parent_watch::descriptor().unwrap_or(-1))
}
