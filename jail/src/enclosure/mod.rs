//! The jail for a whole tree of processes: the `process` tier's agent, or gVisor's `runsc`.
//!
//! The child that rung started stays outside the PID namespace, and only waits. The kernel kills it
//! when rung ends, kills process 1 when it ends, and kills all the others with process 1.

mod calls;
mod identity;
mod root;

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::FdFlags;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process, waitpid};
use rustix::thread::UnshareFlags;

pub use self::identity::stand_in;
use self::root::Root;
use crate::error::{Error, Requirement, Result, Step, checked};
use crate::namespaces::unshare;
use crate::{Layer, LayerKind, filter, landlock, parent_watch, privileges};

const FUSE: &str = "/dev/fuse";

/// The files and the first process of a jailed process tree.
#[derive(Clone, Debug)]
pub struct Enclosure {
    /// The folder that becomes the read-only root. It must hold `dev`, `proc` and `tmp`.
    pub root: PathBuf,
    /// Files and folders to show read-only, each at a path in the root or directly in `/tmp`.
    pub shown: Vec<(PathBuf, &'static str)>,
    /// The program that will be process 1.
    pub init: Init,
}

/// Process 1 of an [`Enclosure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Init {
    /// rung's agent, behind the allowlist of system calls. It keeps a few capabilities across
    /// `exec`, which it must drop in each program that it starts.
    Agent {
        /// The id of the enclosure's only user and group.
        user: u32,
        /// How many FUSE file systems the agent will mount.
        mounts: usize,
    },
    /// `runsc`, as the namespace's root. It loads filters of its own.
    Runsc,
}

/// What [`enclose`] returns in process 1.
#[derive(Debug)]
pub struct Enclosed {
    /// The layers that the host cannot provide.
    pub missing: Vec<Layer>,
    /// Open FUSE devices, which stay open across `exec`.
    pub fuse: Vec<OwnedFd>,
}

/// Forks into new namespaces, and returns in the new process, which is process 1 there. The
/// caller's own process closes its descriptors, waits for that one, and exits. On `SIGTERM` it
/// kills them all first, and so leaves no zombie to the host's init.
///
/// The process must have one thread. After an error it may be partly confined, and should exit.
///
/// # Errors
///
/// [`Error::Unfit`] without namespaces, or for an agent without seccomp or FUSE.
pub fn enclose(enclosure: &Enclosure) -> Result<Enclosed> {
    crate::require_one_thread()?;
    let Enclosure { init, .. } = *enclosure;
    let (user, mounts) = match init {
        Init::Agent { user, mounts } => (user, mounts),
        Init::Runsc => (0, 0),
    };
    enter_namespaces(user).map_err(Requirement::Namespaces.unmet())?;
    // Until `become_user`, root still opens files as itself. FUSE takes only a device that was
    // opened in the mount's own user namespace.
    let root = Root::gather(enclosure).map_err(Requirement::Namespaces.unmet())?;
    let fuse: Result<_> = (0..mounts).map(|_| open_fuse()).collect();
    let fuse = fuse.map_err(Requirement::Fuse.unmet())?;
    identity::become_user(user).and_then(|()| fork()).map_err(Requirement::Namespaces.unmet())?;
    root.enter(init).map_err(Requirement::Namespaces.unmet())?;

    let mut missing = Vec::new();
    privileges::forbid_cores()?;
    if init != Init::Runsc {
        privileges::keep_only(identity::AGENTS_CAPABILITIES)?;
        let lacking = |why: Error| Layer { kind: LayerKind::Landlock, cause: why.to_string() };
        missing.extend(landlock::check_for_programs().err().map(lacking));
        filter::apply(calls::allowed()).map_err(Requirement::Seccomp.unmet())?;
    }
    Ok(Enclosed { missing, fuse })
}

fn enter_namespaces(user: u32) -> Result<()> {
    // When the host runs out of memory, a sandbox goes first.
    let score = "/proc/self/oom_score_adj";
    std::fs::write(score, "1000").step_on("write", score)?;
    identity::enter_user_namespace(user)?;
    let others = UnshareFlags::NEWNS
        | UnshareFlags::NEWPID
        | UnshareFlags::NEWNET
        | UnshareFlags::NEWIPC
        | UnshareFlags::NEWUTS
        | UnshareFlags::NEWCGROUP;
    unshare(others).step("create mount, PID, network, IPC, UTS and cgroup namespaces")
}

fn open_fuse() -> Result<OwnedFd> {
    let device = File::options().read(true).write(true).open(FUSE).step_on("open", FUSE)?;
    rustix::io::fcntl_setfd(&device, FdFlags::empty()).step_on("keep open", FUSE)?;
    Ok(device.into())
}

/// Forks, and returns only in the new process.
fn fork() -> Result<()> {
    let (parent_is_gone, held) = io::pipe().step("create a pipe")?;
    // SAFETY: this process has one thread, so the child may do anything that it could.
    let child = unsafe { libc::fork() };
    checked(child).step("start process 1")?;
    if let Some(child) = Pid::from_raw(child) {
        wait_for(child, held.into());
    }
    drop(held);
    parent_watch::close_on_exec()?;
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))
        .step("ask to be killed when rung ends")?;
    // No signal comes for a parent that has ended already.
    match poll(&mut [PollFd::new(&parent_is_gone, PollFlags::IN)], Some(&Timespec::default())) {
        Ok(0) => Ok(()),
        _ => Err(Error::Orphaned),
    }
}

fn wait_for(child: Pid, held: OwnedFd) -> ! {
    // A copy of the channel would hide its end from rung, and one of a FUSE device would keep the
    // kernel waiting for answers from a dead agent.
    let kept = [Some(held.as_raw_fd()), parent_watch::descriptor()];
    let last = kept.iter().flatten().copied().max().unwrap_or(0);
    for number in (3..last).filter(|number| !kept.contains(&Some(*number))) {
        // SAFETY: this function never returns, so no owner uses its descriptor again.
        unsafe { libc::close(number) };
    }
    let status = reap(child);
    if let Some(signal) = status.and_then(WaitStatus::terminating_signal) {
        eprintln!("signal {signal} killed its first process");
    }
    std::process::exit(status.and_then(WaitStatus::exit_status).unwrap_or(1))
}

/// Waits for `child` to end, and returns its status. Returns `None` if it had to be killed.
fn reap(child: Pid) -> Option<WaitStatus> {
    let mut awaited = MaybeUninit::<libc::sigset_t>::uninit();
    // SAFETY: the first call fills the set, and the others use it while it lives.
    let awaited = unsafe {
        libc::sigemptyset(awaited.as_mut_ptr());
        libc::sigaddset(awaited.as_mut_ptr(), libc::SIGCHLD);
        libc::sigaddset(awaited.as_mut_ptr(), libc::SIGTERM);
        libc::sigprocmask(libc::SIG_BLOCK, awaited.as_ptr(), std::ptr::null_mut());
        awaited.assume_init()
    };
    loop {
        if let Some((_, status)) = waitpid(Some(child), WaitOptions::NOHANG).ok()? {
            return Some(status);
        }
        // SAFETY: the call only reads the set.
        if unsafe { libc::sigwaitinfo(&raw const awaited, std::ptr::null_mut()) } == libc::SIGTERM {
            let _ = kill_process(child, Signal::KILL);
            let _ = waitpid(Some(child), WaitOptions::empty());
            return None;
        }
    }
}
