//! Why a job did not get to give an answer of its own.

use crate::Status;

/// The result of this crate's functions.
pub type Result<T> = std::result::Result<T, Error>;

/// A refusal, a failed install, or a fault of rung's or of the host's. A failure of the job's own
/// code is never one.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// Never [`Status::Ok`].
    pub status: Status,
    /// The cause.
    pub message: String,
    /// What the user can do about it.
    pub hint: Option<String>,
}

impl Error {
    /// The request itself is refused.
    pub fn denied(message: impl ToString) -> Self {
        Self { status: Status::Denied, message: message.to_string(), hint: None }
    }

    /// The job needs a tier that is not allowed or not there.
    pub fn unsupported(message: impl ToString) -> Self {
        Self { status: Status::Unsupported, ..Self::denied(message) }
    }

    /// rung or its host broke.
    pub fn failed(message: impl ToString) -> Self {
        Self { status: Status::Failed, ..Self::denied(message) }
    }

    /// The gateway's or the proxy's word on a request that it refuses.
    pub(crate) fn refusal(failure: rung_egress::Failure) -> Self {
        Self::denied(failure.cause).hint(failure.hint)
    }

    /// Adds what the user can do about it.
    #[must_use]
    pub fn hint(self, hint: impl ToString) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }
}

impl From<rung_store::Error> for Error {
    fn from(error: rung_store::Error) -> Self {
        let status = if error.is_refusal() { Status::Denied } else { Status::Failed };
        Self { status, ..Self::failed(&error).hint(error.hint()) }
    }
}

impl From<rung_workspace::LoadError> for Error {
    fn from(error: rung_workspace::LoadError) -> Self {
        Self::failed(&error).hint(error.hint())
    }
}

impl From<rung_egress::Failure> for Error {
    fn from(failure: rung_egress::Failure) -> Self {
        Self::failed(failure.cause).hint(failure.hint)
    }
}

impl From<rung_jail::Error> for Error {
    fn from(error: rung_jail::Error) -> Self {
        let is_unfit = matches!(error, rung_jail::Error::Unfit { .. });
        let status = if is_unfit { Status::Unsupported } else { Status::Failed };
        Self { status, hint: error.hint().map(Into::into), ..Self::failed(error) }
    }
}

impl From<rung_workspace::GrantError> for Error {
    fn from(error: rung_workspace::GrantError) -> Self {
        Self::denied(&error).hint(error.hint())
    }
}

impl From<rung_workspace::ApplyError> for Error {
    fn from(error: rung_workspace::ApplyError) -> Self {
        let status = if error.is_refusal() { Status::Denied } else { Status::Failed };
        Self { status, ..Self::failed(&error).hint(error.hint()) }
    }
}

impl From<rung_workspace::CheckpointError> for Error {
    fn from(error: rung_workspace::CheckpointError) -> Self {
        Self::denied(&error).hint(error.hint())
    }
}

/// Says what was being done when something broke.
pub(crate) trait Doing<T> {
    /// Words the error as "cannot `what`".
    fn doing(self, what: &str) -> Result<T>;
}

impl<T, E: std::error::Error> Doing<T> for std::result::Result<T, E> {
    fn doing(self, what: &str) -> Result<T> {
        self.map_err(|error| Error::failed(format!("cannot {what}: {error}")))
    }
}

/// Does work that waits for a disk on a thread of its own.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.doing("finish with the disk")?
}
