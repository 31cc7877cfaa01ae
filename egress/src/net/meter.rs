//! Counting a job's bytes, where they leave and enter the host.

use std::error::Error;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;

use super::Io;
use crate::job::JobState;
use crate::notice::{Cap, Notice};

/// A connection to a server, which fails once the job's bytes are used up.
pub(super) struct Metered {
    pub stream: Io,
    pub job: Arc<JobState>,
    pub _place: OwnedSemaphorePermit,
}

#[derive(Debug, thiserror::Error)]
#[error("the job has used up its traffic")]
struct TrafficCapHit;

/// Whether the error is that of a [`Metered`] connection at the cap.
pub(super) fn is_cap(error: &(dyn Error + 'static)) -> bool {
    let inner = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
    inner.is_some_and(|inner| inner.is::<TrafficCapHit>())
}

pub(super) fn bytes_left(job: &JobState) -> usize {
    let left = job.access.max_bytes.saturating_sub(job.access.traffic.bytes());
    usize::try_from(left).unwrap_or(usize::MAX)
}

impl Metered {
    fn cap_error(&self) -> io::Error {
        self.job.notify(Notice::CapHit(Cap::Bytes));
        io::Error::other(TrafficCapHit)
    }
}

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(self.stream.as_mut().poll_read(context, buffer))?;
        let read = buffer.filled().len() - before;
        let access = &self.job.access;
        if read > 0 && access.traffic.add_bytes(read) > access.max_bytes {
            buffer.set_filled(before);
            return Poll::Ready(Err(self.cap_error()));
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let allowed = &bytes[..bytes.len().min(bytes_left(&self.job))];
        if allowed.is_empty() && !bytes.is_empty() {
            return Poll::Ready(Err(self.cap_error()));
        }
        let written = ready!(self.stream.as_mut().poll_write(context, allowed))?;
        self.job.access.traffic.add_bytes(written);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_shutdown(context)
    }
}
