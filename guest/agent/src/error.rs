//! The agent's errors, each of which ends up as one line for a person to read.

use std::error::Error as StdError;
use std::fmt::{self, Display};

pub type Result<T> = std::result::Result<T, Error>;

/// What could not be done, and why.
#[derive(Debug)]
pub struct Error {
    action: String,
    cause: Box<dyn StdError + Send + Sync>,
}

impl Error {
    pub fn new(action: impl Display, cause: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        Self { action: action.to_string(), cause: cause.into() }
    }

    pub fn cause(&self) -> impl Display {
        &self.cause
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "cannot {}: {}", self.action, self.cause)
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error.to_string())
    }
}

/// Says what was being done when something broke.
pub trait Doing<T> {
    /// Words the error as "cannot `action`".
    fn doing(self, action: impl Display) -> Result<T>;
}

impl<T, E: Into<Box<dyn StdError + Send + Sync>>> Doing<T> for std::result::Result<T, E> {
    fn doing(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Error::new(action, cause))
    }
}
