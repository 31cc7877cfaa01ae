//! Why a request was not carried out.

use std::fmt;
use std::io::ErrorKind;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rung_scheduler::{Error, Refusal, Status};
use serde::Serialize;
use utoipa::ToSchema;

use crate::http::hints;

/// A refusal, or a fault of rung's. A job that ran and failed is never one.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Fault {
    /// For HTTP.
    #[serde(skip)]
    pub status: StatusCode,
    /// The kind of fault, for programs.
    pub code: &'static str,
    /// The cause.
    pub message: String,
    /// What can be done about it.
    pub hint: Option<String>,
}

/// The body of every answer that is not a success.
#[derive(Serialize, ToSchema)]
pub(crate) struct Failure {
    error: Fault,
}

impl Fault {
    /// One of any kind.
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        Self { status, code, message: message.to_string(), hint: None }
    }

    /// The request is malformed.
    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid", message)
    }

    /// The key may not have that.
    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    /// There is no such thing, or it is another key's.
    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    /// That cannot be done in the present state.
    pub fn conflict(message: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, "conflict", message)
    }

    /// The session must be resumed first.
    pub(crate) fn paused(message: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, "paused", message)
    }

    /// That cannot be done here.
    pub fn unsupported(message: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "unsupported", message)
    }

    pub(crate) fn too_large(message: impl ToString) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
    }

    /// There is no room just now.
    pub fn busy(message: impl ToString) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "busy", message).hint("try again shortly")
    }

    pub(crate) fn quota(message: impl ToString) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "quota", message)
    }

    /// The server takes no more work.
    pub fn draining() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "draining", "the server is stopping")
    }

    /// The request belongs on a worker that has a VM. No client gets this.
    pub(crate) fn misdirected(message: impl ToString) -> Self {
        Self::new(StatusCode::MISDIRECTED_REQUEST, "misdirected", message)
    }

    /// rung or its host broke.
    pub fn failed(message: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "failed", message)
    }

    /// Adds what can be done about it.
    #[must_use]
    pub fn hint(self, hint: impl ToString) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}

impl From<Error> for Fault {
    fn from(Error { status, message, hint }: Error) -> Self {
        let fault = match status {
            Status::Denied => Self::invalid(message),
            Status::Quota => Self::quota(message),
            Status::Failed => Self::failed(message),
            Status::HandedOver => Self::misdirected(message),
            _ => Self::unsupported(message),
        };
        Self { hint, ..fault }
    }
}

impl From<Fault> for Error {
    fn from(Fault { status, message, hint, .. }: Fault) -> Self {
        let status = if status.is_client_error() { Status::Denied } else { Status::Failed };
        Self { status, message, hint }
    }
}

impl From<rung_store::Error> for Fault {
    fn from(error: rung_store::Error) -> Self {
        match error {
            rung_store::Error::InUse { .. } => Self::conflict(error),
            other => Error::from(other).into(),
        }
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        const NO_SUCH_PROCESS: i32 = 3;
        match refusal {
            Refusal::Rung(error) => error.into(),
            Refusal::Ended => Self::conflict("the session was ended or paused meanwhile"),
            Refusal::Os { errno: NO_SUCH_PROCESS, .. } => {
                Self::not_found("there is no such command")
            }
            Refusal::Os { kind, message, .. } => match kind {
                ErrorKind::NotFound => Self::not_found(message),
                ErrorKind::AlreadyExists
                | ErrorKind::DirectoryNotEmpty
                | ErrorKind::StaleNetworkFileHandle => Self::conflict(message),
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                    Self::forbidden(message)
                }
                ErrorKind::StorageFull | ErrorKind::FileTooLarge => {
                    Self::too_large(message).hint("remove files, or ask for more `disk`")
                }
                ErrorKind::Unsupported => Self::unsupported(message),
                _ => Self::invalid(message),
            },
        }
    }
}

impl IntoResponse for Fault {
    fn into_response(mut self) -> Response {
        self.hint = self.hint.as_deref().map(hints::reword);
        let extra = match self.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, "1"))
            }
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        let mut response = (self.status, Json(Failure { error: self })).into_response();
        response.headers_mut().extend(extra.map(|(name, it)| (name, HeaderValue::from_static(it))));
        response
    }
}
