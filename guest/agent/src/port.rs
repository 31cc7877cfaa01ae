//! What carries the channel: a virtio-console port, or a hosted agent's standard input.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{self, Poll, ready};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::error::{Doing, Result};
use crate::init::{hosted, wait_for};

const NAME: &str = "rung";

/// Opens the port, once the host has named it and connected to it.
pub fn open() -> Result<File> {
    if hosted::settings().is_some() {
        let socket = io::stdin().as_fd().try_clone_to_owned().doing("take the channel")?;
        rustix::io::ioctl_fionbio(&socket, true).doing("take the channel")?;
        return Ok(socket.into());
    }
    let class = Path::new("/sys/class/virtio-ports");
    let path = wait_for("the channel's port", || find(class))?;
    let port = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(&path);
    let port = port.doing(format_args!("open {}", path.display()))?;
    // Until then the port reads as closed.
    wait_for("the host's end of the channel", || is_connected(&port).then_some(()))?;
    Ok(port)
}

fn find(class: &Path) -> Option<PathBuf> {
    let is_ours = |port: &fs::DirEntry| {
        fs::read_to_string(port.path().join("name")).is_ok_and(|name| name.trim_end() == NAME)
    };
    let port = fs::read_dir(class).ok()?.flatten().find(is_ours)?;
    Some(Path::new("/dev").join(port.file_name()))
}

fn is_connected(port: &File) -> bool {
    let mut watched = [PollFd::new(port, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default())) == Ok(0)
}

/// An open port, for the event loop.
pub struct Port(Arc<AsyncFd<File>>);

/// The port, as one channel has it.
pub struct Pipe {
    port: Arc<AsyncFd<File>>,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    has_stopped_reading: AtomicBool,
    has_stopped_writing: AtomicBool,
}

/// Takes the port back from a [`Pipe`], which writes nothing more once this is dropped.
pub struct PipeControl(Arc<State>);

impl PipeControl {
    /// Leaves whatever comes from now on to the next pipe.
    pub fn stop_reading(&self) {
        self.0.has_stopped_reading.store(true, Relaxed);
    }
}

impl Drop for PipeControl {
    fn drop(&mut self) {
        self.0.has_stopped_writing.store(true, Relaxed);
    }
}

impl Port {
    pub fn new(port: File) -> io::Result<Self> {
        // SAFETY: the `File` owns its descriptor, and nothing replaces it.
        Ok(Self(Arc::new(unsafe { AsyncFd::register(port) }?)))
    }

    pub fn lend(&self) -> (Pipe, PipeControl) {
        let state = Arc::<State>::default();
        (Pipe { port: self.0.clone(), state: state.clone() }, PipeControl(state))
    }
}

impl AsyncRead for Pipe {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut task::Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.state.has_stopped_reading.load(Relaxed) {
            return Poll::Pending;
        }
        loop {
            let mut readable = ready!(self.port.poll_read_ready(context))?;
            let space = buffer.initialize_unfilled();
            if let Ok(count) = readable.try_io(|port| port.get_ref().read(space)) {
                return Poll::Ready(count.map(|count| buffer.advance(count)));
            }
        }
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut task::Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.state.has_stopped_writing.load(Relaxed) {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        loop {
            let mut writable = ready!(self.port.poll_write_ready(context))?;
            // The driver answers a write to a closed port with "try again", for ever.
            if writable.ready().is_write_closed() {
                return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
            }
            if let Ok(count) = writable.try_io(|port| port.get_ref().write(bytes)) {
                return Poll::Ready(count);
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_is_found_by_its_name_once_it_has_one() {
        let class = tempfile::tempdir().unwrap();
        for port in ["vport2p0", "vport2p1", "vport2p2"] {
            fs::create_dir(class.path().join(port)).unwrap();
        }
        fs::write(class.path().join("vport2p2/name"), "rungs\n").unwrap();
        assert_eq!(find(class.path()), None);
        fs::write(class.path().join("vport2p1/name"), "rung\n").unwrap();
        assert_eq!(find(class.path()), Some("/dev/vport2p1".into()));
    }
}
