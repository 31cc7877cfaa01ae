//! A request's body that can be read again from its start, for the worker that it is passed on to.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::{Body, Bytes, HttpBody};
use futures_util::StreamExt;
use hyper::body::{Frame, SizeHint};
use parking_lot::Mutex;

/// A body that keeps what is read of it. Its clones share one position.
#[derive(Clone)]
pub struct RecordedBody(Arc<Mutex<Inner>>);

struct Inner {
    /// What has been read, unless that was more than there is room for.
    read: Option<Vec<Bytes>>,
    room: usize,
    rest: Body,
}

impl RecordedBody {
    pub fn new(rest: Body, room: usize) -> Self {
        Self(Arc::new(Mutex::new(Inner { read: Some(Vec::new()), room, rest })))
    }

    /// Returns the body from its start, unless more has been read than was kept.
    pub fn rewind(self) -> Option<Body> {
        let Inner { read, rest, .. } = &mut *self.0.lock();
        let read = read.take()?;
        let rest = std::mem::take(rest);
        if read.is_empty() {
            return Some(rest);
        }
        let read = futures_util::stream::iter(read).map(Ok);
        Some(Body::from_stream(read.chain(rest.into_data_stream())))
    }
}

impl HttpBody for RecordedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let Inner { read, room, rest } = &mut *self.0.lock();
        let frame = ready!(Pin::new(rest).poll_frame(context));
        if let Some(bytes) = frame.as_ref().and_then(|result| result.as_ref().ok()?.data_ref()) {
            read.take_if(|_| bytes.len() > *room);
            for read in read.iter_mut() {
                read.push(bytes.clone());
            }
            *room = room.saturating_sub(bytes.len());
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.0.lock().rest.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.lock().rest.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_was_read_comes_again_unless_it_was_too_much() {
        for (room, expected) in [(2, Some("abcd")), (1, None)] {
            let pieces = futures_util::stream::iter(["ab", "cd"]).map(Ok::<_, axum::Error>);
            let recorded = RecordedBody::new(Body::from_stream(pieces), room);
            Body::new(recorded.clone()).into_data_stream().next().await;
            let again = async { axum::body::to_bytes(recorded.rewind()?, 9).await.ok() };
            assert_eq!(again.await, expected.map(Bytes::from));
        }
    }
}
