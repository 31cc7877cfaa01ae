//! A response body that a task writes as it goes.

use std::io;
use std::time::Duration;

use axum::body::{Body, Bytes};
use futures_util::stream;
use tokio::sync::mpsc;
use tokio::time::timeout;

const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct ResponseStream(mpsc::Sender<io::Result<Bytes>>);

impl ResponseStream {
    /// Returns the stream and its body. `keepalive` is sent in each silence after the first write.
    pub fn open(keepalive: Bytes) -> (Self, Body) {
        let (sender, receiver) = mpsc::channel(4);
        let pieces = stream::unfold((receiver, false), move |(mut receiver, has_begun)| {
            let keepalive = keepalive.clone();
            async move {
                let silence = if has_begun { KEEPALIVE_INTERVAL } else { Duration::MAX };
                let piece = timeout(silence, receiver.recv()).await.unwrap_or(Some(Ok(keepalive)));
                Some((piece?, (receiver, true)))
            }
        });
        (Self(sender), Body::from_stream(pieces))
    }

    /// Sends `bytes`. It waits for a slow client, and does nothing if the client has left.
    pub async fn send(&self, bytes: impl Into<Bytes>) {
        let _ = self.0.send(Ok(bytes.into())).await;
    }

    pub async fn closed(&self) {
        self.0.closed().await;
    }

    /// Breaks the connection, which is how the interpreter's SDKs learn of a sandbox's end.
    pub async fn abort(&self) {
        let _ = self.0.send(Err(io::Error::other("the sandbox has ended"))).await;
    }
}
