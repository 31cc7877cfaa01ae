//! A file on its way from the index to a guest.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use sha2::{Digest, Sha256};
use url::Url;

use crate::failure::Failure;

/// A body that reads from the index only as fast as the guest reads from it.
pub(crate) struct Download {
    source: reqwest::Body,
    url: Url,
    name: String,
    expected_sha256: Option<String>,
    hasher: Sha256,
    max_bytes: u64,
    received: u64,
    /// The latest chunk. It waits for the next, or for the hash to match, so that a guest never
    /// has the whole of a wrong file.
    held: Option<Bytes>,
    ended: bool,
}

impl Download {
    pub fn new(
        response: reqwest::Response,
        name: &str,
        expected_sha256: Option<String>,
        max_bytes: u64,
    ) -> Result<Self, Failure> {
        let download = Self {
            url: response.url().clone(),
            source: response.into(),
            name: name.into(),
            expected_sha256,
            hasher: Sha256::new(),
            max_bytes,
            received: 0,
            held: None,
            ended: false,
        };
        download.check_size(download.source.size_hint().lower())?;
        Ok(download)
    }

    fn check_size(&self, size: u64) -> Result<(), Failure> {
        if size > self.max_bytes {
            let problem = format!("has {} at over {} bytes", self.name, self.max_bytes);
            return Err(Failure::bad_answer(&self.url, problem));
        }
        Ok(())
    }

    fn check_hash(&mut self) -> Result<(), Failure> {
        let actual = hex::encode(self.hasher.finalize_reset());
        match &self.expected_sha256 {
            Some(expected) if *expected != actual => {
                let problem = format!("sent {} with sha256 {actual}, not {expected}", self.name);
                Err(Failure::bad_answer(&self.url, problem))
            }
            _ => Ok(()),
        }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        while !self.ended {
            let Some(frame) = ready!(Pin::new(&mut self.source).poll_frame(context)) else {
                self.ended = true;
                let last = self.held.take();
                self.check_hash()?;
                return Poll::Ready(last.map(|last| Ok(Frame::data(last))));
            };
            let frame = frame.map_err(|error| Failure::network(&self.url, error))?;
            let Some(chunk) = frame.into_data().ok().filter(|chunk| !chunk.is_empty()) else {
                continue;
            };
            self.received += chunk.len() as u64;
            self.check_size(self.received)?;
            self.hasher.update(&chunk);
            if let Some(earlier) = self.held.replace(chunk) {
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
