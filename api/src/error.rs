//! Why a request was not carried out.

use std::fmt;
use std::io::ErrorKind;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};
use utoipa::ToSchema;

use crate::{Errno, Hint, Status};

/// The result of rung's functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal, a failed install, or a fault of rung's or of the host's. A failure of the job's own
/// code is never an `Error`: it is part of the job's result.
#[derive(Debug, Clone)]
pub struct Error {
    /// The status of a job that ends with this error. It is never [`Status::Ok`].
    pub status: Status,
    /// The kind of error, for programs.
    pub code: ErrorCode,
    /// The whole cause, for people. It already includes what `source` says.
    pub message: String,
    /// What the user can do about the error.
    pub hint: Option<Hint>,
    /// The error number, if a sandbox refused a file or process operation as Linux would.
    pub errno: Option<Errno>,
    /// The lower-level error, which [`std::error::Error::source`] returns.
    pub source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// The kind of an error, for programs. More codes may be added.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ErrorCode {
    /// The job's own code failed.
    #[default]
    Exception,
    /// The job's packages could not be installed, so its code did not run.
    InstallFailed,
    /// The request is malformed, or asks for something impossible.
    Invalid,
    /// The request has no valid key.
    Unauthorized,
    /// The caller may not have what it asked for.
    Forbidden,
    /// The session, file or command does not exist, or belongs to another key.
    NotFound,
    /// The request cannot be carried out in the present state.
    Conflict,
    /// The session is paused, and must be resumed first.
    Paused,
    /// The session ended, or was paused, before it answered.
    Ended,
    /// The session was lost with its cluster worker.
    Lost,
    /// The request or a file is too large.
    TooLarge,
    /// The request's body came too slowly.
    Stalled,
    /// The work needs a tier or a feature that is not allowed or not there.
    Unsupported,
    /// A port in the sandbox does not answer.
    Unreachable,
    /// A time limit was reached.
    Timeout,
    /// The memory limit was reached.
    OutOfMemory,
    /// A limit other than time or memory was reached.
    Quota,
    /// The server has no room just now.
    Busy,
    /// The server is still building what it needs.
    SettingUp,
    /// The server is stopping.
    Draining,
    /// The cluster cannot take the request just now.
    Unavailable,
    /// The work belongs on another cluster worker. No client gets this code, so it is not in the
    /// schema.
    #[serde(skip_deserializing)]
    Misdirected,
    /// rung or its host broke.
    Failed,
}

impl ErrorCode {
    /// Returns the name in JSON.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Returns the status of a job that ends with this kind of error.
    pub fn status(self) -> Status {
        match self {
            Self::Exception | Self::InstallFailed => Status::Error,
            Self::Invalid
            | Self::Unauthorized
            | Self::Forbidden
            | Self::NotFound
            | Self::Conflict
            | Self::Paused
            | Self::Ended
            | Self::Lost
            | Self::TooLarge
            | Self::Stalled
            | Self::Unreachable
            | Self::Busy => Status::Denied,
            Self::Unsupported => Status::Unsupported,
            Self::Timeout => Status::Timeout,
            Self::OutOfMemory => Status::OutOfMemory,
            Self::Quota => Status::Quota,
            Self::Misdirected => Status::HandedOver,
            Self::SettingUp | Self::Draining | Self::Unavailable | Self::Failed => Status::Failed,
        }
    }
}

impl From<Status> for ErrorCode {
    fn from(status: Status) -> Self {
        match status {
            Status::Ok | Status::Error => Self::Exception,
            Status::Timeout => Self::Timeout,
            Status::OutOfMemory => Self::OutOfMemory,
            Status::Quota => Self::Quota,
            Status::Denied => Self::Invalid,
            Status::Unsupported => Self::Unsupported,
            Status::Failed => Self::Failed,
            Status::HandedOver => Self::Misdirected,
        }
    }
}

impl From<Errno> for ErrorCode {
    fn from(errno: Errno) -> Self {
        match errno.kind() {
            _ if errno == Errno::ESRCH => Self::NotFound,
            ErrorKind::NotFound => Self::NotFound,
            ErrorKind::AlreadyExists
            | ErrorKind::DirectoryNotEmpty
            | ErrorKind::StaleNetworkFileHandle => Self::Conflict,
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Self::Forbidden,
            ErrorKind::StorageFull | ErrorKind::FileTooLarge => Self::TooLarge,
            ErrorKind::Unsupported => Self::Unsupported,
            _ => Self::Invalid,
        }
    }
}

impl Error {
    /// Returns an error with this code, or with the usual code of this [`Status`].
    pub fn new(code: impl Into<ErrorCode>, message: impl ToString) -> Self {
        let code = code.into();
        let message = message.to_string();
        Self { status: code.status(), code, message, hint: None, errno: None, source: None }
    }

    /// Returns the error for a request that is refused.
    pub fn denied(message: impl ToString) -> Self {
        Self::new(ErrorCode::Invalid, message)
    }

    /// Returns the error for work that needs a tier that is not allowed or not there.
    pub fn unsupported(message: impl ToString) -> Self {
        Self::new(ErrorCode::Unsupported, message)
    }

    /// Returns the error for a fault of rung's or of its host's.
    pub fn failed(message: impl ToString) -> Self {
        Self::new(ErrorCode::Failed, message)
    }

    /// Returns the error for a limit, other than time or memory, that has been reached.
    pub fn quota(message: impl ToString) -> Self {
        Self::new(ErrorCode::Quota, message)
    }

    /// Returns the error for a request to a session that has ended or been paused.
    pub fn ended() -> Self {
        Self::new(ErrorCode::Ended, "the session has ended")
    }

    /// Returns the error for a file or process operation that a sandbox refused, as Linux would.
    pub fn os(errno: impl Into<Errno>, message: impl ToString) -> Self {
        let errno = errno.into();
        Self { errno: Some(errno), ..Self::new(errno, message) }
    }

    /// Returns an error that has `source`'s message, and keeps `source`.
    pub fn wrap(
        code: impl Into<ErrorCode>,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::new(code, &source).caused_by(source)
    }

    /// Adds what the user can do about the error.
    #[must_use]
    pub fn hint(self, hint: impl Into<Hint>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Keeps the lower-level error. The message does not change.
    #[must_use]
    pub fn caused_by(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    /// Puts `subject`, such as a file's name, and a colon before the message.
    #[must_use]
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

/// Says what was being done when something broke.
pub trait Doing<T> {
    /// Turns the error into a fault that reads "cannot `what`: cause".
    fn doing(self, what: &str) -> Result<T>;
}

impl<T, E: std::error::Error + Send + Sync + 'static> Doing<T> for Result<T, E> {
    fn doing(self, what: &str) -> Result<T> {
        self.map_err(|error| Error::failed(format!("cannot {what}: {error}")).caused_by(error))
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use strum::IntoEnumIterator;
    use utoipa::PartialSchema;

    use super::*;

    #[test]
    fn an_error_made_from_a_status_has_that_status() {
        for status in Status::iter().filter(|status| *status != Status::Ok) {
            assert_eq!(Error::new(status, "").status, status);
        }
    }

    #[test]
    fn a_hand_over_can_be_written_and_is_in_no_schema() {
        assert_eq!(serde_json::to_value(Status::HandedOver).unwrap(), "handed_over");
        let schemas = serde_json::to_string(&[Status::schema(), ErrorCode::schema()]).unwrap();
        assert!(!schemas.contains("handed_over") && !schemas.contains("misdirected"), "{schemas}");
    }

    #[test]
    fn a_file_error_has_an_errno_and_a_code() {
        for (errno, code) in [
            (Errno::ENOENT, ErrorCode::NotFound),
            (Errno::ESRCH, ErrorCode::NotFound),
            (Errno::ESTALE, ErrorCode::Conflict),
            (Errno::EROFS, ErrorCode::Forbidden),
            (Errno::ENOSPC, ErrorCode::TooLarge),
            (Errno(4000), ErrorCode::Invalid),
        ] {
            let error = Error::os(errno, "");
            assert_eq!((error.errno, error.code), (Some(errno), code));
        }
    }

    #[test]
    fn the_cause_is_in_the_message_and_is_the_source() {
        let error = Err::<(), _>(io::Error::other("no room")).doing("save it").unwrap_err();
        assert_eq!(error.to_string(), "cannot save it: no room");
        assert!(error.source().unwrap().is::<io::Error>());
    }
}
