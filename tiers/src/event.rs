//! What happens while a job runs.

use crate::{Escalation, Moved};

/// Something that a caller can show as it happens.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The job has a sandbox, and its code is about to run there.
    Started,
    /// The job wrote to its standard output.
    Stdout(Vec<u8>),
    /// The job wrote to its standard error.
    Stderr(Vec<u8>),
    /// The job is moving to the VM.
    Climbed(Escalation),
    /// After a climb, the job wrote something other than what has been sent. Output goes on from the
    /// start of the line that differs, and the outcome holds only the new run's. The job fails
    /// unless its output is [only collected](crate::OutputUse).
    Diverged,
    /// A session's state has reached the VM, or as much of it as could.
    Moved(Moved),
    /// The declared packages are being installed.
    Installing,
    /// Something went wrong that rung got around, and that the operator may want to mend.
    Note(String),
}
