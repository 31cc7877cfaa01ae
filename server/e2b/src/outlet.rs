//! A response that a task writes bit by bit.

use std::io;
use std::time::Duration;

use axum::body::{Body, Bytes};
use futures_util::stream;
use tokio::sync::mpsc;
use tokio::time::timeout;

const KEEPALIVE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Outlet(mpsc::Sender<io::Result<Bytes>>);

impl Outlet {
    /// `keepalive` fills each silence, but never comes first.
    pub fn open(keepalive: Bytes) -> (Self, Body) {
        let (sender, receiver) = mpsc::channel(4);
        let pieces = stream::unfold((receiver, false), move |(mut receiver, has_begun)| {
            let keepalive = keepalive.clone();
            async move {
                let silence = if has_begun { KEEPALIVE } else { Duration::MAX };
                let piece = timeout(silence, receiver.recv()).await.unwrap_or(Some(Ok(keepalive)));
                Some((piece?, (receiver, true)))
            }
        });
        (Self(sender), Body::from_stream(pieces))
    }

    /// Waits for a slow client, and does nothing for one that has left.
    pub async fn send(&self, bytes: impl Into<Bytes>) {
        let _ = self.0.send(Ok(bytes.into())).await;
    }

    pub async fn closed(&self) {
        self.0.closed().await;
    }

    /// Breaks the connection, which is how the interpreter's SDKs learn of a sandbox's end.
    pub async fn cut(&self) {
        let _ = self.0.send(Err(io::Error::other("the sandbox has ended"))).await;
    }
}
