//! An [`Error`] as an answer of the HTTP API.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rung_api::http::{ErrorDetails, Failure};
use rung_api::{Errno, ErrorCode};

use super::{HandoverSignal, hints};
use crate::{Error, RequestId, log};

/// An error that a handler answers with, in rung's own JSON.
#[derive(Debug)]
pub struct HttpError(pub Error);

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

/// Returns the status of an answer that reports `error`.
pub fn http_status(error: &Error) -> StatusCode {
    match error.code {
        ErrorCode::Invalid => StatusCode::BAD_REQUEST,
        ErrorCode::Unauthorized => StatusCode::UNAUTHORIZED,
        ErrorCode::Forbidden => StatusCode::FORBIDDEN,
        ErrorCode::NotFound => StatusCode::NOT_FOUND,
        ErrorCode::Stalled => StatusCode::REQUEST_TIMEOUT,
        ErrorCode::Conflict | ErrorCode::Paused | ErrorCode::Ended => StatusCode::CONFLICT,
        ErrorCode::Lost => StatusCode::GONE,
        ErrorCode::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        ErrorCode::Misdirected => StatusCode::MISDIRECTED_REQUEST,
        ErrorCode::Unsupported
        | ErrorCode::Exception
        | ErrorCode::InstallFailed
        | ErrorCode::Timeout
        | ErrorCode::OutOfMemory => StatusCode::UNPROCESSABLE_ENTITY,
        ErrorCode::Unreachable => StatusCode::FAILED_DEPENDENCY,
        ErrorCode::Busy | ErrorCode::Quota => StatusCode::TOO_MANY_REQUESTS,
        ErrorCode::Failed => StatusCode::INTERNAL_SERVER_ERROR,
        ErrorCode::SettingUp | ErrorCode::Draining | ErrorCode::Unavailable => {
            StatusCode::SERVICE_UNAVAILABLE
        }
    }
}

/// Words an error for a client, and records it for the current request's log line.
pub fn error_body(error: Error) -> ErrorDetails {
    log::set_error(&error);
    let mut details = ErrorDetails {
        code: error.code,
        message: error.message,
        hint: error.hint.as_ref().map(hints::render),
        errno: error.errno,
        request_id: RequestId::current().map(|id| id.0),
    };
    match error.code {
        ErrorCode::Ended => {
            details.code = ErrorCode::Conflict;
            details.message = "the session was ended or paused meanwhile".into();
        }
        // These are a result's codes. Here they mean that a sandbox could not be made ready.
        ErrorCode::Exception
        | ErrorCode::InstallFailed
        | ErrorCode::Timeout
        | ErrorCode::OutOfMemory => {
            details.code = ErrorCode::Unsupported;
        }
        ErrorCode::NotFound if error.errno == Some(Errno::ESRCH) => {
            details.message = "there is no such command".into();
        }
        ErrorCode::TooLarge if error.errno.is_some() => {
            details.hint = Some("remove files, or ask for more `disk`".into());
        }
        _ => {}
    }
    details
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let status = http_status(&self.0);
        let mut response = (status, Json(Failure { error: error_body(self.0) })).into_response();
        match status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
            }
            StatusCode::UNAUTHORIZED => {
                let scheme = HeaderValue::from_static("Bearer");
                response.headers_mut().insert(header::WWW_AUTHENTICATE, scheme);
            }
            StatusCode::MISDIRECTED_REQUEST => {
                response.extensions_mut().insert(HandoverSignal::Now(None));
            }
            _ => {}
        }
        response
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn an_error_has_its_errno_and_its_requests_id() {
        let id = RequestId::new();
        let body =
            id.scope(async { error_body(Error::os(Errno::ENOENT, "a: no such file")) }).await;
        let expected = json!({
            "code": "not_found",
            "message": "a: no such file",
            "hint": null,
            "errno": 2,
            "request_id": id.to_string(),
        });
        assert_eq!(serde_json::to_value(body).unwrap(), expected);
    }

    #[test]
    fn a_client_gets_only_the_codes_that_are_documented_for_errors() {
        for (error, status, code) in [
            (Error::ended(), 409, ErrorCode::Conflict),
            (Error::new(ErrorCode::InstallFailed, "pip failed"), 422, ErrorCode::Unsupported),
            (Error::new(ErrorCode::Timeout, "too slow"), 422, ErrorCode::Unsupported),
        ] {
            assert_eq!(http_status(&error), status);
            assert_eq!(error_body(error).code, code);
        }
    }
}
