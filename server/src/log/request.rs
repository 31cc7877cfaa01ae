//! The layer around every request: its id, its span, a panic in its handler, and its log line.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use hyper::body::{Frame, Incoming, SizeHint};
use rung_api::{Error, ErrorCode};
use tracing::Level;
use tracing::field;

use super::{CURRENT, Details, REQUEST_ID_HEADER, RequestId, RequestLog};
use crate::HttpError;
use crate::listen::read_to_end;

/// The routes that a supervisor polls. Their lines are at the level `debug`.
const PROBES: [&str; 2] = ["/healthz", "/readyz"];
/// The characters of a method's name that are logged.
const MAX_METHOD: usize = 16;

/// Writes a request's line when it is dropped, however the request has ended.
struct PendingLine {
    log: Arc<RequestLog>,
    /// `None` for work that did not come over HTTP.
    method: Option<Method>,
    start: Instant,
    status: Option<StatusCode>,
    /// Whether the whole answer has been handed to the connection.
    is_complete: bool,
}

/// A response's body, which is produced as part of its request.
struct LoggedBody {
    body: Body,
    /// What is left of the response's `Content-Length`. A connection stops reading at 0.
    unsent: Option<usize>,
    line: PendingLine,
}

/// Has `route` answer a request under `id`, and logs one line when the answer has ended.
pub async fn answer_request<F: Future<Output = Response>>(
    id: RequestId,
    mut request: hyper::Request<Incoming>,
    route: impl FnOnce(Request) -> F,
) -> Response {
    request.extensions_mut().insert(id);
    let log = RequestLog::new(id);
    let mut line = PendingLine::new(log.clone(), Some(request.method().clone()));
    let guarded = |request| AssertUnwindSafe(route(request)).catch_unwind().map(or_internal_error);
    let mut response = log.scope(read_to_end(request, guarded)).await;

    if let Ok(id) = HeaderValue::try_from(id.to_string()) {
        response.headers_mut().insert(REQUEST_ID_HEADER, id);
    }
    let length = response.headers().get(header::CONTENT_LENGTH);
    let unsent = length.and_then(|length| length.to_str().ok()?.parse().ok());
    line.status = Some(response.status());
    line.is_complete = line.method == Some(Method::HEAD)
        || unsent == Some(0)
        || response.status().is_informational()
        || response.body().is_end_stream();
    response.map(|body| Body::new(LoggedBody { body, unsent, line }))
}

/// Does part of the request `id` that did not come over HTTP, and logs one line when that has
/// ended.
pub async fn with_line<F: Future>(id: RequestId, work: F) -> F::Output {
    let log = RequestLog::new(id);
    let mut line = PendingLine::new(log.clone(), None);
    let output = log.scope(work).await;
    line.is_complete = true;
    output
}

/// Turns a handler's panic into a 500. The panic hook has logged its message and its place.
fn or_internal_error(answered: std::thread::Result<Response>) -> Response {
    answered.unwrap_or_else(|_| {
        HttpError(Error::failed("the request's handler panicked")).into_response()
    })
}

impl HttpBody for LoggedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let Self { body, unsent, line } = self.get_mut();
        let _entered = line.log.span.enter();
        let poll = || Pin::new(&mut *body).poll_frame(context);
        let frame = ready!(CURRENT.sync_scope(line.log.clone(), poll));
        match &frame {
            Some(Ok(frame)) => {
                let sent = frame.data_ref().map_or(0, Bytes::len);
                *unsent = unsent.map(|unsent| unsent.saturating_sub(sent));
                line.is_complete = *unsent == Some(0) || body.is_end_stream();
            }
            Some(Err(error)) => tracing::warn!(error = error.to_string(), "the answer broke off"),
            None => line.is_complete = true,
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl PendingLine {
    fn new(log: Arc<RequestLog>, method: Option<Method>) -> Self {
        Self { log, method, start: Instant::now(), status: None, is_complete: false }
    }
}

impl Drop for PendingLine {
    fn drop(&mut self) {
        let _entered = self.log.span.enter();
        let details = self.log.details.lock();
        let method = self.method.as_ref().map(|method| format!("{:.MAX_METHOD$}", method.as_str()));
        let method = method.as_deref();
        // An event's level must be a constant.
        macro_rules! write_line {
            ($level:expr) => {
                tracing::event!(
                    target: "rung_server::request",
                    $level,
                    method = method.map(field::display),
                    route = details.route.as_deref(),
                    status = self.status.map(|status| status.as_u16()),
                    ms = self.start.elapsed().as_micros() as f64 / 1000.0,
                    key = details.key_name.as_deref(),
                    session = details.session.as_deref(),
                    result = details.result.map(field::display),
                    tier = details.tier.map(field::display),
                    exit_code = details.exit_code,
                    code = details.code.map(field::display),
                    errno = details.errno.map(|errno| errno.0),
                    error = details.cause.as_deref(),
                    cut_short = (!self.is_complete).then_some(true),
                    "request ended"
                )
            };
        }
        match level(&details, self.status) {
            Level::ERROR => write_line!(Level::ERROR),
            Level::WARN => write_line!(Level::WARN),
            Level::INFO => write_line!(Level::INFO),
            _ => write_line!(Level::DEBUG),
        }
    }
}

/// Returns the level of a request's line.
fn level(details: &Details, status: Option<StatusCode>) -> Level {
    match details.code {
        Some(ErrorCode::Failed) => Level::ERROR,
        _ if details.route.as_deref().is_some_and(|route| PROBES.contains(&route)) => Level::DEBUG,
        // E2B answers these with 502, which its SDKs poll for.
        Some(ErrorCode::Ended | ErrorCode::Unreachable) => Level::INFO,
        _ if status.is_some_and(|status| status.is_server_error()) => Level::WARN,
        _ => Level::INFO,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fault_of_the_servers_own_is_an_error() {
        for (route, status, code, expected) in [
            ("/v1/run", 200, None, Level::INFO),
            ("/v1/run", 200, Some(ErrorCode::Exception), Level::INFO),
            ("/v1/run", 200, Some(ErrorCode::Failed), Level::ERROR),
            ("/v1/run", 503, Some(ErrorCode::Unavailable), Level::WARN),
            ("/readyz", 503, Some(ErrorCode::Draining), Level::DEBUG),
            ("/health", 502, Some(ErrorCode::Ended), Level::INFO),
        ] {
            let details = Details { route: Some(route.into()), code, ..Details::default() };
            assert_eq!(level(&details, StatusCode::from_u16(status).ok()), expected, "{code:?}");
        }
    }
}
