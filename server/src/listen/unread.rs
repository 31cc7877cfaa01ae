//! What is left of a request once it has been answered. A socket that is closed with unread bytes
//! is reset, and its client then loses the end of the answer.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::{CONNECTION, EXPECT};
use axum::response::Response;
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming, SizeHint};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::timeout;

/// The most time and bytes that are spent on input that nobody wants.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_DISCARDED: usize = 256 << 20;

/// A request's body that, when it is dropped, hands on what has not been read.
struct TrackedBody {
    unread: Option<(Incoming, oneshot::Sender<Incoming>)>,
    has_ended: Arc<AtomicBool>,
}

/// Has `route` answer a request, and sees to any part of the body that it leaves. After a success
/// that is read, and the connection goes on. After a refusal the client is told to stop sending.
pub async fn read_to_end<F: Future<Output = Response>>(
    request: hyper::Request<Incoming>,
    route: impl FnOnce(Request) -> F,
) -> Response {
    if request.body().is_end_stream() {
        return route(request.map(Body::new)).await;
    }
    let expects_continue = request.headers().contains_key(EXPECT);
    let has_ended = Arc::new(AtomicBool::new(false));
    let (sender, rest) = oneshot::channel();
    let watch = |body| {
        Body::new(TrackedBody { unread: Some((body, sender)), has_ended: has_ended.clone() })
    };
    let mut response = route(request.map(watch)).await;
    if has_ended.load(Relaxed) || response.status().is_informational() {
        return response;
    }
    if expects_continue || response.status().as_u16() >= 400 {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    } else {
        tokio::spawn(async move { timeout(DISCARD_TIMEOUT, discard(rest.await.ok()?)).await.ok() });
    }
    response
}

async fn discard(mut body: Incoming) {
    let mut discarded = 0;
    while discarded < MAX_DISCARDED
        && let Some(Ok(frame)) = body.frame().await
    {
        discarded += frame.data_ref().map_or(0, Bytes::len);
    }
}

/// Ends the answer, and reads until the client closes its side too, or sends nothing for `silence`.
pub async fn close(mut socket: TcpStream, silence: Duration) {
    let _ = socket.shutdown().await;
    let read = async {
        let mut buffer = vec![0; 16 << 10];
        let mut discarded = 0;
        while discarded < MAX_DISCARDED
            && let Ok(Ok(count @ 1..)) = timeout(silence, socket.read(&mut buffer)).await
        {
            discarded += count;
        }
    };
    let _ = timeout(DISCARD_TIMEOUT, read).await;
}

impl HttpBody for TrackedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Some((body, _)) = &mut self.unread else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(&mut *body).poll_frame(context));
        if frame.is_none() || body.is_end_stream() {
            self.unread = None;
            self.has_ended.store(true, Relaxed);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.unread.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.unread.as_ref().map_or(SizeHint::with_exact(0), |(body, _)| body.size_hint())
    }
}

impl Drop for TrackedBody {
    fn drop(&mut self) {
        if let Some((body, sender)) = self.unread.take() {
            let _ = sender.send(body);
        }
    }
}
