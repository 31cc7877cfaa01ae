//! The lines of a streamed answer.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Approval, Call, ErrorDetails};
use crate::{Escalation, RunResult, TierName, When};

/// One line of a streamed answer. More types may be added.
#[derive(Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schema(as = Event)]
pub enum StreamEvent {
    /// Standard output.
    Stdout {
        /// Whole characters.
        text: String,
        /// For a command, the position from which its output goes on.
        #[serde(skip_serializing_if = "Option::is_none")]
        position: Option<u64>,
    },
    /// Standard error.
    Stderr {
        /// Whole characters.
        text: String,
        /// For a command, the position from which its output goes on.
        #[serde(skip_serializing_if = "Option::is_none")]
        position: Option<u64>,
    },
    /// The job is leaving wasm.
    Climbed {
        /// When the need was found.
        when: When,
        /// What the job needed.
        reason: String,
    },
    /// After a climb, the job wrote something else than before. The result has only the new output,
    /// and is no success.
    Diverged,
    /// The job's packages are being installed.
    Installing,
    /// A warning.
    Note {
        /// The warning, for people.
        text: String,
    },
    /// The job waits for an approval.
    Approval(Approval),
    /// The job waits for a tool.
    Call(Call),
    /// Nothing has happened for a while.
    Keepalive,
    /// The last line of a job or a cell.
    Result {
        /// How the job or the cell ended.
        result: Box<RunResult>,
    },
    /// The first line of a command.
    Started {
        /// The command's process id in its sandbox.
        pid: u32,
        /// The position at which the output that follows begins.
        position: u64,
    },
    /// The last line of a command.
    Exited {
        /// The exit status, or 128 plus the signal that killed the command.
        exit_code: Option<u8>,
        /// Whether the command's time ran out.
        timed_out: bool,
        /// Whether output was lost during a fork or a snapshot.
        truncated: bool,
        /// The tier that ran the command.
        tier: TierName,
        /// Why the command left wasm, or never entered it. Only the request that started it is told.
        escalation: Option<Escalation>,
    },
    /// The last line, if the work could not be followed to its end.
    Error {
        /// What went wrong.
        error: ErrorDetails,
    },
}

impl StreamEvent {
    /// Returns whether the answer ends with this line.
    pub fn is_last(&self) -> bool {
        matches!(self, Self::Result { .. } | Self::Exited { .. } | Self::Error { .. })
    }
}
