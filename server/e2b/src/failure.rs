//! Errors, with the statuses and words that the SDKs turn into their exceptions.

use std::fmt::Display;
use std::io::ErrorKind;

use axum::Json;
use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use rung_scheduler::Refusal;
use rung_server::Fault;
use serde_json::json;

const ESRCH: i32 = 3;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Failure {
    pub status: StatusCode,
    pub message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    pub fn broken(message: impl Into<String>) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    /// Never a 404, which the SDKs take for a missing sandbox or file.
    pub fn unsupported(what: impl Display) -> Self {
        Self::invalid(format!("rung does not support {what}"))
    }

    /// The SDKs look for "was not found".
    pub fn gone() -> Self {
        let message =
            "The sandbox was killed or reached its end of life, or is paused: it was not found";
        Self::new(StatusCode::BAD_GATEWAY, message)
    }

    pub fn is_gone(&self) -> bool {
        self.status == StatusCode::BAD_GATEWAY
    }

    pub fn is_not_found(&self) -> bool {
        self.status == StatusCode::NOT_FOUND
    }

    pub fn is_conflict(&self) -> bool {
        self.status == StatusCode::CONFLICT
    }

    /// For a fault that a request to a running sandbox met.
    pub fn inside(fault: Fault) -> Self {
        if matches!(fault.code, "paused" | "not_found") { Self::gone() } else { fault.into() }
    }
}

pub trait About<T> {
    /// Names the process that a refusal is about.
    fn about(self, subject: impl Display) -> Result<T>;
}

impl<T> About<T> for Result<T, Refusal> {
    fn about(self, subject: impl Display) -> Result<T> {
        self.map_err(|refusal| {
            let Failure { status, message } = refusal.into();
            Failure::new(status, format!("{subject}: {message}"))
        })
    }
}

impl From<Fault> for Failure {
    fn from(Fault { status, message, hint, .. }: Fault) -> Self {
        let hint = hint.map(|hint| format!(" ({hint})")).unwrap_or_default();
        Self::new(status, message + &hint)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let status = match &refusal {
            Refusal::Ended => return Self::gone(),
            Refusal::Rung(_) => return Fault::from(refusal).into(),
            Refusal::Os { errno: ESRCH, .. } => StatusCode::NOT_FOUND,
            Refusal::Os { kind, .. } => match kind {
                ErrorKind::NotFound => StatusCode::NOT_FOUND,
                ErrorKind::AlreadyExists | ErrorKind::StaleNetworkFileHandle => {
                    StatusCode::CONFLICT
                }
                ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                    StatusCode::INSUFFICIENT_STORAGE
                }
                _ => StatusCode::BAD_REQUEST,
            },
        };
        Self::new(status, refusal.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let body = json!({ "code": self.status.as_u16(), "message": self.message });
        let mut response = (self.status, Json(body)).into_response();
        if matches!(self.status.as_u16(), 429 | 503) {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(1));
        }
        response
    }
}
