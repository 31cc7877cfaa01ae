//! The system calls of the `process` tier: what ordinary programs make, and the agent's few more.
//!
//! The namespaces decide what these can reach. The list keeps the rest of the kernel away: new
//! namespaces (the agent alone may make one, for mounts), `io_uring`, BPF, `perf`, `userfaultfd`,
//! keyrings, `ptrace` and rare network protocols. It also leaves out `memfd_create` and System V
//! and POSIX queues, semaphores and segments, which hold memory that belongs to no process and so
//! could not be watched.

use libc::*;

use crate::filter::{Allowlist, is, is_not, is_not_null, is_null, masked};

const NAMESPACES: c_int = CLONE_NEWCGROUP
    | CLONE_NEWIPC
    | CLONE_NEWNET
    | CLONE_NEWNS
    | CLONE_NEWPID
    | CLONE_NEWUSER
    | CLONE_NEWUTS;

pub(super) fn allowed() -> Allowlist {
    let mut list = Allowlist::default();
    for add in [memory_and_time, processes, limits, signals, files, descriptors, sockets, agent] {
        add(&mut list);
    }
    list
}

fn memory_and_time(list: &mut Allowlist) {
    list.allow(&[SYS_brk, SYS_madvise, SYS_mincore, SYS_mmap, SYS_mprotect]);
    list.allow(&[SYS_mremap, SYS_msync, SYS_munmap, SYS_membarrier, SYS_mlock]);
    list.allow(&[SYS_mlock2, SYS_mlockall, SYS_munlock, SYS_munlockall]);
    list.allow(&[SYS_get_mempolicy, SYS_pkey_alloc, SYS_pkey_free]);
    list.allow(&[SYS_pkey_mprotect]);
    list.allow(&[SYS_clock_getres, SYS_clock_gettime, SYS_clock_nanosleep]);
    list.allow(&[SYS_gettimeofday, SYS_nanosleep, SYS_time, SYS_times]);
    list.allow(&[SYS_alarm, SYS_getitimer, SYS_setitimer, SYS_timer_create]);
    list.allow(&[SYS_timer_delete, SYS_timer_getoverrun, SYS_timer_gettime]);
    list.allow(&[SYS_timer_settime, SYS_timerfd_create, SYS_timerfd_gettime]);
    list.allow(&[SYS_timerfd_settime]);
    list.allow(&[SYS_getcpu, SYS_getrandom, SYS_getrusage, SYS_sysinfo]);
    list.allow(&[SYS_uname]);
}

fn processes(list: &mut Allowlist) {
    // `clone3` keeps its flags in memory, out of the filter's sight; the C library falls back.
    list.allow_if(SYS_clone, [masked(0, NAMESPACES, 0)]);
    list.allow_if(SYS_unshare, [masked(0, !(CLONE_FILES | CLONE_FS), 0)]);
    list.allow(&[SYS_fork, SYS_vfork, SYS_execve, SYS_execveat, SYS_exit]);
    list.allow(&[SYS_exit_group, SYS_wait4, SYS_waitid, SYS_arch_prctl]);
    list.allow(&[SYS_prctl, SYS_futex, SYS_rseq, SYS_set_robust_list]);
    list.allow(&[SYS_set_tid_address]);
    list.allow(&[SYS_getpid, SYS_getppid, SYS_gettid, SYS_getpgid, SYS_getpgrp]);
    list.allow(&[SYS_getsid, SYS_setpgid, SYS_setsid, SYS_pidfd_open]);
    list.allow(&[SYS_getuid, SYS_geteuid, SYS_getresuid, SYS_getgid]);
    list.allow(&[SYS_getegid, SYS_getresgid, SYS_getgroups, SYS_setuid]);
    list.allow(&[SYS_setreuid, SYS_setresuid, SYS_setgid, SYS_setregid]);
    list.allow(&[SYS_setresgid, SYS_setgroups, SYS_capget, SYS_capset]);
    list.allow(&[SYS_getpriority, SYS_setpriority, SYS_sched_yield]);
    list.allow(&[SYS_sched_getaffinity, SYS_sched_setaffinity]);
    list.allow(&[SYS_sched_getparam, SYS_sched_setparam]);
    list.allow(&[SYS_sched_getscheduler, SYS_sched_setscheduler]);
    list.allow(&[SYS_sched_get_priority_max, SYS_sched_get_priority_min]);
    list.allow(&[SYS_sched_rr_get_interval]);
    list.allow(&[SYS_seccomp, SYS_landlock_add_rule]);
    list.allow(&[SYS_landlock_create_ruleset, SYS_landlock_restrict_self]);
}

/// Allows a process to change only its own resource limits. The kernel would let a job lower the
/// agent's, since they have one user.
fn limits(list: &mut Allowlist) {
    let core = RLIMIT_CORE.cast_signed();
    list.allow(&[SYS_getrlimit]);
    list.allow_if(SYS_setrlimit, [is_not(0, core)]);
    list.allow_if(SYS_prlimit64, [is(0, 0), is_not(1, core)]);
    list.allow_if(SYS_prlimit64, [is_null(2)]);
    // Any other limit would send cores to the host's handler. Programs that set it mean to have
    // none.
    list.fake_success(SYS_prlimit64, [is(0, 0), is(1, core), is_not_null(2)]);
}

fn signals(list: &mut Allowlist) {
    list.allow(&[SYS_kill, SYS_tgkill, SYS_tkill, SYS_pidfd_send_signal]);
    list.allow(&[SYS_pause, SYS_restart_syscall, SYS_sigaltstack, SYS_signalfd]);
    list.allow(&[SYS_signalfd4, SYS_rt_sigaction, SYS_rt_sigpending]);
    list.allow(&[SYS_rt_sigprocmask, SYS_rt_sigqueueinfo, SYS_rt_sigreturn]);
    list.allow(&[SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_rt_tgsigqueueinfo]);
}

fn files(list: &mut Allowlist) {
    list.allow(&[SYS_creat, SYS_open, SYS_openat, SYS_openat2, SYS_access]);
    list.allow(&[SYS_faccessat, SYS_faccessat2, SYS_stat, SYS_lstat, SYS_fstat]);
    list.allow(&[SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs]);
    list.allow(&[SYS_getdents, SYS_getdents64, SYS_readlink, SYS_readlinkat]);
    list.allow(&[SYS_chdir, SYS_fchdir, SYS_getcwd, SYS_umask]);
    list.allow(&[SYS_link, SYS_linkat, SYS_symlink, SYS_symlinkat, SYS_mkdir]);
    list.allow(&[SYS_mkdirat, SYS_mknod, SYS_mknodat, SYS_rename, SYS_renameat]);
    list.allow(&[SYS_renameat2, SYS_rmdir, SYS_unlink, SYS_unlinkat]);
    list.allow(&[SYS_truncate, SYS_ftruncate]);
    list.allow(&[SYS_chmod, SYS_fchmod, SYS_fchmodat, SYS_fchmodat2, SYS_chown]);
    list.allow(&[SYS_fchown, SYS_fchownat, SYS_lchown, SYS_utime, SYS_utimes]);
    list.allow(&[SYS_utimensat, SYS_futimesat]);
    list.allow(&[SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr, SYS_listxattr]);
    list.allow(&[SYS_llistxattr, SYS_flistxattr, SYS_setxattr, SYS_lsetxattr]);
    list.allow(&[SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr]);
    list.allow(&[SYS_fremovexattr]);
    list.allow(&[SYS_inotify_init, SYS_inotify_init1, SYS_inotify_add_watch]);
    list.allow(&[SYS_inotify_rm_watch]);
}

fn descriptors(list: &mut Allowlist) {
    list.allow(&[SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2]);
    list.allow(&[SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev]);
    list.allow(&[SYS_pwritev2, SYS_lseek, SYS_copy_file_range, SYS_sendfile]);
    list.allow(&[SYS_splice, SYS_tee, SYS_fadvise64, SYS_fallocate]);
    list.allow(&[SYS_readahead, SYS_fdatasync, SYS_fsync, SYS_sync_file_range]);
    list.allow(&[SYS_syncfs]);
    list.allow(&[SYS_close, SYS_close_range, SYS_dup, SYS_dup2, SYS_dup3]);
    list.allow(&[SYS_fcntl, SYS_flock, SYS_pipe, SYS_pipe2, SYS_eventfd]);
    list.allow(&[SYS_eventfd2, SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6]);
    list.allow(&[SYS_epoll_create, SYS_epoll_create1, SYS_epoll_ctl]);
    list.allow(&[SYS_epoll_pwait, SYS_epoll_pwait2, SYS_epoll_wait]);
    #[expect(clippy::cast_possible_truncation, reason = "the kernel truncates them likewise")]
    list.allow_if(
        SYS_ioctl,
        [TIOCSTI, TIOCSETD, TIOCLINUX].map(|request| is_not(1, request as c_int)),
    );
}

fn sockets(list: &mut Allowlist) {
    list.allow_if(SYS_socket, [is(0, AF_UNIX)]);
    list.allow_if(SYS_socketpair, [is(0, AF_UNIX)]);
    // The C library lists interfaces through netlink.
    list.allow_if(SYS_socket, [is(0, AF_NETLINK), is(2, NETLINK_ROUTE)]);
    for family in [AF_INET, AF_INET6] {
        for (kind, protocol) in [(SOCK_STREAM, IPPROTO_TCP), (SOCK_DGRAM, IPPROTO_UDP)] {
            let kind = masked(1, !(SOCK_CLOEXEC | SOCK_NONBLOCK), kind);
            list.allow_if(SYS_socket, [is(0, family), kind.clone(), is(2, 0)]);
            list.allow_if(SYS_socket, [is(0, family), kind, is(2, protocol)]);
        }
    }
    list.allow(&[SYS_accept, SYS_accept4, SYS_bind, SYS_connect, SYS_listen]);
    list.allow(&[SYS_shutdown, SYS_getpeername, SYS_getsockname]);
    list.allow(&[SYS_getsockopt, SYS_setsockopt, SYS_recvfrom, SYS_recvmmsg]);
    list.allow(&[SYS_recvmsg, SYS_sendmmsg, SYS_sendmsg, SYS_sendto]);
}

/// Allows the calls that only the agent can make use of.
fn agent(list: &mut Allowlist) {
    // These need capabilities, which no program has.
    list.allow(&[SYS_chroot, SYS_mount, SYS_umount2, SYS_sethostname]);
    list.allow_if(SYS_unshare, [masked(0, !(CLONE_NEWNS | CLONE_FS), 0)]);
    // These reach no process that has a capability.
    list.allow(&[SYS_kcmp, SYS_process_vm_readv]);
}
