//! A file on its way from a server to a guest.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use time::OffsetDateTime;

use crate::failure::{Failure, Peer};
use crate::hash::{Hash, HashCheck};

/// Called with a file's sha256 once the file has passed its checks. An error keeps the last chunk
/// from the guest.
pub(crate) type OnComplete = Box<dyn FnOnce(String) -> Result<(), Failure> + Send>;

/// A body that reads from the server only as fast as the guest reads from it.
pub(crate) struct Download {
    source: reqwest::Body,
    peer: Peer,
    name: String,
    /// The running hash check, or `None` once the source has ended.
    check: Option<HashCheck>,
    /// The file's `Last-Modified` date, if its server sent one.
    pub modified: Option<OffsetDateTime>,
    on_complete: Option<OnComplete>,
    max_bytes: u64,
    received: u64,
    /// The latest chunk. It waits for the next, or for the hash to match, so that a guest never
    /// has the whole of a wrong or unrecorded file.
    held: Option<Bytes>,
}

impl Download {
    pub fn new(
        source: reqwest::Body,
        peer: Peer,
        name: &str,
        promised: Option<Hash>,
        max_bytes: u64,
    ) -> Result<Self, Failure> {
        let name = name.into();
        let check = Some(HashCheck::new(promised));
        let download = Self {
            source,
            peer,
            name,
            check,
            modified: None,
            on_complete: None,
            max_bytes,
            received: 0,
            held: None,
        };
        download.check_size(download.source.size_hint().lower())?;
        Ok(download)
    }

    pub fn with_on_complete(self, on_complete: Option<OnComplete>) -> Self {
        Self { on_complete, ..self }
    }

    fn check_size(&self, size: u64) -> Result<(), Failure> {
        if size > self.max_bytes {
            let problem = format!("has {} at over {} bytes", self.name, self.max_bytes);
            return Err(self.peer.bad_answer(problem));
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Failure> {
        let Some(check) = self.check.take() else { return Ok(()) };
        let wrong = |how| self.peer.bad_answer(format!("sent {} with {how}", self.name));
        let sha256 = check.finish().map_err(wrong)?;
        self.on_complete.take().map_or(Ok(()), |on_complete| on_complete(sha256))
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let this = self.get_mut();
        while let Some(check) = &mut this.check {
            let Some(frame) = ready!(Pin::new(&mut this.source).poll_frame(context)) else {
                let last = this.held.take();
                this.finish()?;
                return Poll::Ready(last.map(|last| Ok(Frame::data(last))));
            };
            let frame = frame.map_err(|error| this.peer.network(error))?;
            let Some(chunk) = frame.into_data().ok().filter(|chunk| !chunk.is_empty()) else {
                continue;
            };
            check.update(&chunk);
            this.received += chunk.len() as u64;
            this.check_size(this.received)?;
            if let Some(earlier) = this.held.replace(chunk) {
                return Poll::Ready(Some(Ok(Frame::data(earlier))));
            }
        }
        Poll::Ready(None)
    }

    fn size_hint(&self) -> SizeHint {
        let held = self.held.as_ref().map_or(0, |held| held.len() as u64);
        // A body that claims to be empty is never polled, and so would never be checked.
        let left = self.source.size_hint().exact().map(|left| left + held).filter(|left| *left > 0);
        left.map(SizeHint::with_exact).unwrap_or_default()
    }
}
