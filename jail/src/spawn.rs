//! Both halves of starting a child.
//!
//! `Command` keeps to `posix_spawn`, whose cost does not grow with the parent, only while it has
//! no `pre_exec` hook. So the descriptors wait in a socket that is the child's stdin, and the
//! child does the rest of the set-up itself.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use crate::error::{Error, Result, Step, checked};
use crate::parent_watch;

const GREETING: &[u8] = b"rung-jail";

/// Room for the most descriptors that Linux passes in one message.
const CONTROL_LEN: usize = rustix::cmsg_space!(ScmRights(253));

/// Prepares one run of `program`, which must call [`inherit`] first of all.
///
/// The child gets an empty environment and `descriptors`. Its stdout is null and its stderr is a
/// pipe, since a hostile child could read from an inherited terminal. It is killed when this
/// process ends, whichever thread spawned it.
///
/// Leave stdin alone, spawn the command once, and then drop it: until the child has taken the
/// descriptors, the command keeps them open. `program` should be a path, such as
/// `/proc/self/exe`; a bare name or a `pre_exec` hook costs a `fork`.
pub fn command(program: impl AsRef<OsStr>, descriptors: Vec<OwnedFd>) -> Result<Command> {
    let (command, sender) = command_ahead(program)?;
    sender.send(descriptors).map(|()| command)
}

/// Prepares a [`command`] for a child that may be spawned before its descriptors are known.
pub fn command_ahead(program: impl AsRef<OsStr>) -> Result<(Command, DescriptorSender)> {
    let (ours, theirs) = UnixStream::pair().step("create a socket for a child")?;
    let mut command = Command::new(program);
    command.env_clear().stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::piped());
    Ok((command, DescriptorSender(ours)))
}

/// Sends a child the descriptors that it waits for in [`inherit`]. If this is dropped instead,
/// `inherit` fails.
pub struct DescriptorSender(UnixStream);

impl DescriptorSender {
    /// Sends `descriptors` to the child, which lets it go on.
    pub fn send(self, descriptors: Vec<OwnedFd>) -> Result<()> {
        let parent_watch = parent_watch::new()?;
        let rights: Vec<_> = descriptors.iter().chain([&parent_watch]).map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); CONTROL_LEN];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !control.push(SendAncillaryMessage::ScmRights(&rights)) {
            return Err(rustix::io::Errno::TOOMANYREFS).step("pass descriptors to a child");
        }
        rustix::net::sendmsg(&self.0, &[IoSlice::new(GREETING)], &mut control, SendFlags::NOSIGNAL)
            .map(drop)
            .step("pass descriptors to a child")
    }
}

/// Takes the descriptors given to [`command`], as numbers 3, 4 and so on.
///
/// Also starts a new session, makes stdin null, and ties this process's life to the parent's
/// through descriptor `3 + N`. Every other descriptor above 2 is closed, so call this before
/// anything is opened.
pub fn inherit<const N: usize>() -> Result<[OwnedFd; N]> {
    let descriptors = inherit_all()?;
    let received = descriptors.len();
    descriptors.try_into().map_err(|_| Error::DescriptorCount { expected: N, received })
}

/// Takes the descriptors as [`inherit`] does, for a child that does not know how many there are.
pub fn inherit_all() -> Result<Vec<OwnedFd>> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if TAKEN.swap(true, Ordering::Relaxed) {
        return Err(Error::AlreadyInherited);
    }
    // Received descriptors take the lowest free numbers, so the strays must go first.
    close_strays()?;
    let mut descriptors = receive()?;
    parent_watch::arm(descriptors.pop().ok_or(Error::NotAChild)?)?;
    rustix::process::setsid().step("start a session")?;
    let null = File::open("/dev/null").step_on("open", "/dev/null")?;
    rustix::stdio::dup2_stdin(null).step("replace stdin")?;
    Ok(descriptors)
}

fn receive() -> Result<Vec<OwnedFd>> {
    let mut greeting = [0; GREETING.len()];
    let mut space = [MaybeUninit::uninit(); CONTROL_LEN];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::net::recvmsg(
        rustix::stdio::stdin(),
        &mut [IoSliceMut::new(&mut greeting)],
        &mut control,
        RecvFlags::CMSG_CLOEXEC,
    );
    let Some(message) = received.ok().filter(|_| greeting == GREETING) else {
        return Err(Error::NotAChild);
    };
    if message.flags.contains(rustix::net::ReturnFlags::CTRUNC) {
        return Err(rustix::io::Errno::MFILE).step("receive every descriptor from rung");
    }
    match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(rights)) => Ok(rights.collect()),
        _ => Err(Error::NotAChild),
    }
}

fn close_strays() -> Result<()> {
    // SAFETY: this runs once, before the process has opened anything, so nothing in it owns a
    // descriptor above 2.
    if checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) }).is_ok() {
        return Ok(());
    }
    // Some container runtimes refuse `close_range`.
    let entries: Vec<_> = fs::read_dir("/proc/self/fd")
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect())
        .step_on("list", "/proc/self/fd")?;
    let numbers = entries.iter().filter_map(|name| name.to_str()?.parse().ok());
    for number in numbers.filter(|&number| number > 2) {
        // SAFETY: as above. The listing's own descriptor is closed already, so that call fails with
        // EBADF.
        unsafe { libc::close(number) };
    }
    Ok(())
}
