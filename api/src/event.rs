//! What happens while a job runs.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Something that a caller can show as it happens.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// The job has a sandbox, and its code is about to run there.
    Started,
    /// The job wrote to its standard output.
    Stdout(Vec<u8>),
    /// The job wrote to its standard error.
    Stderr(Vec<u8>),
    /// The job is climbing to a Linux tier.
    Climbed(Escalation),
    /// In a rerun, the job wrote something other than what has been sent. Output goes on from the
    /// start of the line that differs, and the result holds only the new run's. The job fails unless
    /// its output is only collected.
    Diverged,
    /// A context's variables have reached the Linux tier, or as many of them as could.
    Moved(Moved),
    /// The declared packages are being installed.
    Installing,
    /// Something went wrong that rung got around, and that the operator may want to mend.
    Note(String),
}

/// Why a job left the wasm tier, or never entered it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Escalation {
    /// When the need was found.
    pub when: When,
    /// What the job needed.
    pub reason: String,
}

/// When a climb was decided.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// From the request alone.
    Before,
    /// While the job ran.
    During,
}

/// What became of a context's variables when it climbed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Moved {
    /// The way that the variables went.
    pub by: Means,
    /// Whether all of them arrived.
    pub whole: bool,
    /// The variables and the library settings that did not arrive, by dotted name.
    pub lost: Vec<String>,
}

/// A way for a context's variables to reach a Linux tier.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Means {
    /// The values were copied from one guest to the other.
    Transfer,
    /// The earlier cells were run again, unseen.
    Replay,
}
