//! A request's body that can be read again from its start, for the worker that it is passed on to.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use axum::body::{Body, Bytes, HttpBody};
use futures_util::StreamExt;
use hyper::body::{Frame, SizeHint};
use rung_server::lock;

/// Clones share it.
#[derive(Clone)]
pub struct Tape(Arc<Mutex<Inner>>);

struct Inner {
    /// What has been read, unless that was more than there is room for.
    read: Option<Vec<Bytes>>,
    room: usize,
    rest: Body,
}

impl Tape {
    pub fn new(rest: Body, room: usize) -> Self {
        Self(Arc::new(Mutex::new(Inner { read: Some(Vec::new()), room, rest })))
    }

    pub fn rewind(self) -> Option<Body> {
        let Inner { read, rest, .. } = &mut *lock(&self.0);
        let (read, rest) = (read.take()?, std::mem::take(rest));
        if read.is_empty() {
            return Some(rest);
        }
        let read = futures_util::stream::iter(read).map(Ok);
        Some(Body::from_stream(read.chain(rest.into_data_stream())))
    }
}

impl HttpBody for Tape {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let Inner { read, room, rest } = &mut *lock(&self.0);
        let frame = ready!(Pin::new(rest).poll_frame(context));
        if let Some(bytes) = frame.as_ref().and_then(|it| it.as_ref().ok()?.data_ref()) {
            read.take_if(|_| bytes.len() > *room);
            read.iter_mut().for_each(|read| read.push(bytes.clone()));
            *room = room.saturating_sub(bytes.len());
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        lock(&self.0).rest.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        lock(&self.0).rest.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_was_read_comes_again_unless_it_was_too_much() {
        for (room, expected) in [(2, Some("abcd")), (1, None)] {
            let pieces = futures_util::stream::iter(["ab", "cd"]).map(Ok::<_, axum::Error>);
            let tape = Tape::new(Body::from_stream(pieces), room);
            Body::new(tape.clone()).into_data_stream().next().await;
            let again = async { axum::body::to_bytes(tape.rewind()?, 9).await.ok() };
            assert_eq!(again.await, expected.map(Bytes::from));
        }
    }
}
