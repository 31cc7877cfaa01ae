//! Errors, with the statuses and words that the SDKs turn into their exceptions.

use std::fmt::Display;

use axum::Json;
use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use rung_api::{Errno, Error, ErrorCode};
use rung_server::{http_status, log};
use serde_json::json;

use crate::hints::with_hint;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// An error as an E2B client gets it.
#[derive(Debug)]
pub struct Failure {
    pub status: StatusCode,
    /// The cause, and any hint.
    pub message: String,
    /// The kind of error, for the log.
    code: ErrorCode,
}

impl Failure {
    pub fn new(status: StatusCode, code: ErrorCode, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, ErrorCode::Invalid, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, ErrorCode::NotFound, message)
    }

    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, ErrorCode::Unauthorized, message)
    }

    pub fn timeout(message: impl Into<String>) -> Self {
        Self::new(StatusCode::GATEWAY_TIMEOUT, ErrorCode::Timeout, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, ErrorCode::Failed, message)
    }

    /// Returns the failure for a feature that rung lacks. It is never a 404, which the SDKs take
    /// for a missing sandbox or file.
    pub fn unsupported(what: impl Display) -> Self {
        Self::invalid(format!("rung does not support {what}"))
    }

    /// Returns the failure for a sandbox that is not running. The SDKs look for "was not found".
    pub fn gone() -> Self {
        let message =
            "The sandbox was killed or reached its end of life, or is paused: it was not found";
        Self::new(StatusCode::BAD_GATEWAY, ErrorCode::Ended, message)
    }

    /// Converts the error of a request that needs a running sandbox.
    pub fn from_sandbox(error: Error) -> Self {
        let is_about_session = error.errno.is_none();
        if is_about_session && matches!(error.code, ErrorCode::Paused | ErrorCode::NotFound) {
            Self::gone()
        } else {
            error.into()
        }
    }

    pub fn is_gone(&self) -> bool {
        self.code == ErrorCode::Ended
    }

    pub fn is_not_found(&self) -> bool {
        self.code == ErrorCode::NotFound
    }

    /// Adds this failure to its request's line in the log.
    pub fn log(&self) {
        log::set_error(&Error::new(self.code, &self.message));
    }
}

/// Returns the status that envd has for a file or process operation that failed with `errno`.
fn errno_status(errno: Errno) -> StatusCode {
    match errno {
        Errno::ENOENT | Errno::ESRCH => StatusCode::NOT_FOUND,
        Errno::EEXIST | Errno::ESTALE => StatusCode::CONFLICT,
        Errno::EACCES | Errno::EPERM => StatusCode::FORBIDDEN,
        Errno::ENOSPC | Errno::EDQUOT => StatusCode::INSUFFICIENT_STORAGE,
        _ => StatusCode::BAD_REQUEST,
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if error.code == ErrorCode::Ended {
            return Self::gone();
        }
        let status = error.errno.map_or_else(|| http_status(&error), errno_status);
        Self::new(status, error.code, with_hint(error.message, error.hint.as_ref()))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        self.log();
        let body = json!({ "code": self.status.as_u16(), "message": self.message });
        let mut response = (self.status, Json(body)).into_response();
        if matches!(self.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(1));
        }
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_errors_status_goes_by_its_errno() {
        for (errno, status) in [
            (Errno::ENOENT, 404),
            (Errno::EEXIST, 409),
            (Errno::EACCES, 403),
            (Errno::EDQUOT, 507),
            (Errno::ENOTEMPTY, 400),
        ] {
            let failure = Failure::from_sandbox(Error::os(errno, "any words"));
            assert_eq!(failure.status.as_u16(), status, "{errno:?}");
        }
    }

    #[test]
    fn a_session_that_is_not_running_is_a_sandbox_that_is_gone() {
        for code in [ErrorCode::Ended, ErrorCode::Paused, ErrorCode::NotFound] {
            assert!(Failure::from_sandbox(Error::new(code, "")).is_gone(), "{code}");
        }
    }
}
