//! rung's standard input, a line at a time, for a prompt and a job to share.
//!
//! Nothing is read ahead, and a read that is given up takes nothing.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::stdio::stdin;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::unix::pipe::Receiver;

/// A reader of standard input. It holds what signals new input, which a file does not need.
#[derive(Clone)]
pub struct Lines(Option<Arc<Receiver>>);

impl Lines {
    pub fn new() -> Self {
        let watched = stdin().try_clone_to_owned().and_then(Receiver::from_owned_fd_unchecked);
        Self(watched.ok().map(Arc::new))
    }

    /// Ready when a read of standard input would not wait.
    pub fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(watched) = &self.0
            && !is_readable()?
        {
            ready!(watched.poll_read_ready(context))?;
            // Makes tokio wait for the next event.
            let _ = watched.try_io(|| io::Result::<()>::Err(io::ErrorKind::WouldBlock.into()));
        }
        Poll::Ready(Ok(()))
    }
}

/// Returns whether a read of standard input would not wait. The descriptor is shared with the
/// user's shell, so it must not be made non-blocking.
pub fn is_readable() -> io::Result<bool> {
    Ok(poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], Some(&Timespec::default()))? > 0)
}

impl AsyncRead for Lines {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_readable(context))?;
        let mut byte = [0];
        while buffer.remaining() > 0 && rustix::io::read(stdin(), &mut byte)? == 1 {
            buffer.put_slice(&byte);
            if byte == *b"\n" || !is_readable()? {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}
