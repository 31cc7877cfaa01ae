//! A server's response, on its way to the guest.

use std::error::Error;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use hyper::{StatusCode, Version, header};

use super::headers::{drop_hop_by_hop, items};
use crate::failure::Failure;
use crate::response::Response;
use crate::secret::{Scrubber, scrub_headers};

/// Turns a server's response into the guest's, with secrets scrubbed. An error completes a sentence
/// that starts with the server's name.
pub(super) fn to_guest(
    answer: hyper::Response<Incoming>,
    scrubber: Option<Scrubber>,
    is_head: bool,
) -> Result<Response, &'static str> {
    let (mut head, source) = answer.into_parts();
    let framing = items(&head.headers, header::TRANSFER_ENCODING);
    if !framing.is_empty() && framing != ["chunked"] {
        return Err("sent a transfer coding other than chunked");
    }
    let ends_at_close = framing.is_empty() && !head.headers.contains_key(header::CONTENT_LENGTH);
    if let Some(scrubber) = &scrubber {
        let codings = items(&head.headers, header::CONTENT_ENCODING);
        let is_coded = codings.iter().any(|coding| !matches!(coding.as_str(), "" | "identity"));
        if !source.is_end_stream() && (is_coded || head.status == StatusCode::PARTIAL_CONTENT) {
            return Err("sent a compressed or partial body, which cannot be scrubbed of secrets");
        }
        head.headers = scrub_headers(&head.headers, scrubber);
        head.headers.remove(header::ACCEPT_RANGES);
        // The reason phrase is among these, and could quote the request.
        head.extensions.clear();
        if !is_head && !source.is_end_stream() {
            head.headers.remove(header::CONTENT_LENGTH);
        }
    }
    drop_hop_by_hop(&mut head.headers);
    head.version = Version::HTTP_11;
    let ended = source.is_end_stream();
    Ok(Response::from_parts(head, Reply { source, scrubber, ends_at_close, ended }.boxed_unsync()))
}

/// A body that reads from the server only as fast as the guest reads from it. It has no trailers.
struct Reply {
    source: Incoming,
    scrubber: Option<Scrubber>,
    ends_at_close: bool,
    ended: bool,
}

/// Whether the server closed the connection without ending its TLS. Many do, and clients accept it.
fn is_abrupt_close(error: &hyper::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::UnexpectedEof)
}

impl Body for Reply {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let this = self.get_mut();
        while !this.ended {
            let chunk = match ready!(Pin::new(&mut this.source).poll_frame(context)) {
                Some(Ok(frame)) => match (frame.into_data(), &mut this.scrubber) {
                    (Ok(chunk), Some(scrubber)) => scrubber.feed(&chunk).into(),
                    (Ok(chunk), None) => chunk,
                    (Err(_trailers), _) => continue,
                },
                Some(Err(error)) if !(this.ends_at_close && is_abrupt_close(&error)) => {
                    let cause = format!("a response broke off: {error}");
                    return Poll::Ready(Some(Err(Failure::with_hint(cause, "try again"))));
                }
                Some(Err(_)) | None => {
                    this.ended = true;
                    this.scrubber.as_ref().map(Scrubber::finish).unwrap_or_default().into()
                }
            };
            if !Bytes::is_empty(&chunk) {
                return Poll::Ready(Some(Ok(Frame::data(chunk))));
            }
        }
        Poll::Ready(None)
    }

    fn is_end_stream(&self) -> bool {
        self.ended
    }
}
