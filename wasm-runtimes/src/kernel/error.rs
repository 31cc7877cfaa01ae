//! How a system call fails.

use rung_wire::Need;
pub use rustix::io::Errno;

use crate::host::Climb;

/// The result of a system call.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a system call gives no value.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The program gets this error, as it would from Linux.
    #[error("{0}")]
    Errno(#[from] Errno),
    /// A caught signal has ended a wait. The program gets `EINTR`, or makes the call again if the
    /// handler has `SA_RESTART`. A call that Linux never restarts gives `EINTR` itself.
    #[error("interrupted by a signal")]
    Interrupted,
    /// The whole command is abandoned, and run again in Linux.
    #[error("{}", .0.reason)]
    Climb(Climb),
    /// The sandbox itself broke.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// A climb for a `need`.
    pub fn needs(need: Need, reason: impl Into<String>) -> Self {
        Self::Climb(Climb::new(need, reason))
    }

    /// A climb for something that this kernel does not model, such as "the flag O_DIRECT".
    pub fn unsupported(what: impl std::fmt::Display) -> Self {
        Self::Climb(Climb::other(format!("{what} needs a Linux kernel")))
    }

    /// Turns an interruption into `EINTR`, for a call that Linux never restarts after a handler.
    #[must_use]
    pub fn without_restart(self) -> Self {
        match self {
            Self::Interrupted => Errno::INTR.into(),
            other => other,
        }
    }

    pub fn is(&self, errno: Errno) -> bool {
        matches!(self, Self::Errno(own) if *own == errno)
    }
}

impl From<Climb> for Error {
    fn from(climb: Climb) -> Self {
        Self::Climb(climb)
    }
}
