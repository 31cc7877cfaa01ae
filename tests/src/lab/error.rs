//! Why the lab could not run a command.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

/// The result of using the lab.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure of the lab, with all that it printed.
#[derive(thiserror::Error)]
#[expect(missing_docs, reason = "each message shows its fields")]
pub enum Error {
    #[error("cannot set up the lab: {0}\nhint: {hint}", hint = .0.hint())]
    SetUp(#[from] rung_store::Error),
    #[error("a path in the lab must be absolute and free of `..`, unlike {}", .0.display())]
    BadPath(PathBuf),
    #[error("`{tool}` failed:\n{text}")]
    Tool { tool: &'static str, text: String },
    #[error("the lab did not finish in {timeout:?}\n{logs}")]
    Timeout { timeout: Duration, logs: String },
    #[error("the lab stopped before its command ended\n{logs}")]
    Stopped { logs: String },
    #[error("the test {name} did not pass in the lab:\n{text}")]
    Test { name: String, text: String },
}

/// Tests unwrap these, and a log is unreadable with its line ends escaped.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
