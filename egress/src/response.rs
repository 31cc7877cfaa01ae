//! The answers that a guest gets.

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::StatusCode;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use tokio::sync::OwnedSemaphorePermit;

use crate::download::Download;
use crate::failure::Failure;

pub(crate) type Response = hyper::Response<UnsyncBoxBody<Bytes, Failure>>;

/// A rendered page, which keeps its slots until the guest has read it.
struct Rendered {
    bytes: Vec<u8>,
    _slots: Vec<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Rendered {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub(crate) fn page(
    content_type: &'static str,
    bytes: Vec<u8>,
    slots: impl IntoIterator<Item = OwnedSemaphorePermit>,
) -> Response {
    whole(content_type, Bytes::from_owner(Rendered { bytes, _slots: slots.into_iter().collect() }))
}

pub(crate) fn file(download: Download) -> Response {
    typed("application/octet-stream", download.boxed_unsync())
}

pub(crate) fn gateway_error(status: StatusCode, reason: &str) -> Response {
    plain_text(status, format!("rung's package gateway: {reason}"))
}

/// Returns the answer for a server that could not be used, with any wait that it asked for.
pub(crate) fn upstream_failure(failure: &Failure) -> Response {
    let Some(wait) = failure.retry_after else {
        return gateway_error(StatusCode::BAD_GATEWAY, &failure.cause);
    };
    let mut response = gateway_error(StatusCode::SERVICE_UNAVAILABLE, &failure.cause);
    response.headers_mut().insert(header::RETRY_AFTER, wait.as_secs().into());
    response
}

pub(crate) fn empty() -> Response {
    Response::new(UnsyncBoxBody::default())
}

pub(crate) fn plain_text(status: StatusCode, text: String) -> Response {
    let mut response = whole("text/plain; charset=utf-8", format!("{text}\n").into());
    *response.status_mut() = status;
    // apt and npm show only the status line, as most clients do for a refused tunnel.
    if let Ok(phrase) = ReasonPhrase::try_from(text) {
        response.extensions_mut().insert(phrase);
    }
    if status == StatusCode::METHOD_NOT_ALLOWED {
        response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET"));
    }
    response
}

fn typed(content_type: &'static str, body: UnsyncBoxBody<Bytes, Failure>) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn whole(content_type: &'static str, bytes: Bytes) -> Response {
    typed(content_type, Full::new(bytes).map_err(|never| match never {}).boxed_unsync())
}
