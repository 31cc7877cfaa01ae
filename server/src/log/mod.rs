//! Request ids, and the one log line that each request gets.
//!
//! A line holds only what is recorded through this module. It never has a header, a body, a query
//! or a raw path, any of which may hold a secret.

mod request;

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use rung_api::{Errno, Error, ErrorCode, Id, Status, TierName};
use rung_scheduler::Outcome;
use tokio::task::JoinHandle;
use tracing::{Instrument, Span};

pub use self::request::{answer_request, with_line};

/// The response header that holds the request's id.
pub const REQUEST_ID_HEADER: &str = "rung-request-id";
/// The bytes of a cause that are logged.
const MAX_CAUSE: usize = 1000;

tokio::task_local! {
    static CURRENT: Arc<RequestLog>;
}

/// Names one request in its answer and in the logs of every server that works on it. It is also
/// the id of the request's job or cell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RequestId(pub Id);

struct RequestLog {
    id: RequestId,
    span: Span,
    details: Mutex<Details>,
}

/// What a request's handlers have recorded for its line.
#[derive(Default)]
struct Details {
    route: Option<String>,
    key_name: Option<String>,
    session: Option<String>,
    result: Option<Status>,
    tier: Option<TierName>,
    exit_code: Option<u8>,
    code: Option<ErrorCode>,
    errno: Option<Errno>,
    cause: Option<String>,
}

impl RequestId {
    /// Makes a random id.
    #[expect(clippy::new_without_default, reason = "a random id is no default")]
    pub fn new() -> Self {
        Self(Id::random())
    }

    /// Returns the id of the request that this task is working on.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(|log| log.id).ok()
    }

    /// Runs `work` in the span `request{id}`, with this id as the [current](Self::current) one.
    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> + use<F> {
        RequestLog::new(self).scope(work)
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl RequestLog {
    fn new(id: RequestId) -> Arc<Self> {
        // At this level, a line has the id under any filter that lets the line through.
        let span = tracing::error_span!(parent: None, "request", id = %id);
        Arc::new(Self { id, span, details: Mutex::default() })
    }

    fn scope<F: Future>(self: Arc<Self>, work: F) -> impl Future<Output = F::Output> + use<F> {
        let span = self.span.clone();
        // Boxed, since a handler's future is large, and nested near the compiler's limit.
        CURRENT.scope(self, Box::pin(work).instrument(span))
    }
}

/// Spawns a task that works on the current request, and so logs under its id.
pub fn spawn<F>(work: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    let work = Box::pin(work).in_current_span();
    match CURRENT.try_with(Arc::clone) {
        Ok(log) => tokio::spawn(CURRENT.scope(log, work)),
        Err(_) => tokio::spawn(work),
    }
}

fn record(change: impl FnOnce(&mut Details)) {
    // Outside a request there is no line to add to.
    let _ = CURRENT.try_with(|log| change(&mut log.details.lock()));
}

/// Records the current request's route. `route` must be a template or a known name, not the path
/// that the client sent.
pub fn set_route(route: &str) {
    record(|details| details.route = Some(route.into()));
}

/// Records the id of the session that the current request is for.
pub fn set_session(id: &str) {
    record(|details| details.session = Some(id.into()));
}

/// Records the name of the key with this [id](crate::Key::id).
pub fn set_key(id: &str) {
    let name = id.split_once('.').map_or(id, |(name, _)| name);
    record(|details| details.key_name = Some(name.into()));
}

/// Records why the current request was not carried out.
pub fn set_error(error: &Error) {
    record(|details| {
        details.code = Some(error.code);
        details.errno = error.errno;
        details.cause = loggable_cause(error.code, &error.message).map(String::from);
    });
}

/// Records the tier and the exit code of the command that the current request has followed to its end.
pub(crate) fn set_command_end(tier: TierName, exit_code: Option<u8>) {
    record(|details| {
        details.tier = Some(tier);
        details.exit_code = exit_code;
    });
}

/// Records how the current request's job or cell ended. Nothing that the job wrote or raised
/// is recorded.
pub fn set_outcome(outcome: &Outcome) {
    let error = outcome.error.as_ref();
    let cause = error.and_then(|error| loggable_cause(error.code, &error.message));
    record(|details| {
        details.result = Some(outcome.status);
        details.tier = outcome.tier();
        details.exit_code = outcome.exit_code;
        details.code = error.map(|error| error.code);
        details.cause = cause.map(String::from);
    });
}

/// Returns the start of `message`, unless errors with this code quote the request or the job, which may hold a
/// secret.
pub fn loggable_cause(code: ErrorCode, message: &str) -> Option<&str> {
    let quotes_request =
        matches!(code, ErrorCode::Invalid | ErrorCode::NotFound | ErrorCode::Exception);
    (!quotes_request).then(|| &message[..message.floor_char_boundary(MAX_CAUSE)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_spawned_task_keeps_its_requests_id() {
        let id = RequestId::new();
        let seen = id.scope(async { spawn(async { RequestId::current() }).await }).await;
        assert_eq!(seen.unwrap(), Some(id));
        assert_eq!(spawn(async { RequestId::current() }).await.unwrap(), None);
    }
}
