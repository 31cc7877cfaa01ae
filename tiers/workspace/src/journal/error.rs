//! Why changes were not applied or undone.

use std::io;
use std::path::PathBuf;

use rung_api::{CommandHint, Errno, ErrorCode, Hint};

use super::plan::FORMAT;

/// The most paths that a message names.
const MAX_NAMED_PATHS: usize = 10;

/// Why changes were not applied, set aside or undone. Paths are the host's. A guest may have chosen
/// them, so the messages escape them.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message shows its fields")]
pub enum ApplyError {
    #[error("nothing was applied, since the host changed {} while the job ran", named(paths))]
    Conflict { paths: Vec<PathBuf> },
    #[error(
        "nothing was applied, since that would replace what was hidden from the job at {}",
        named(paths)
    )]
    Hidden { paths: Vec<PathBuf> },
    #[error("nothing was undone, since {} changed after {id} was applied", named(paths))]
    ChangedSince {
        id: String,
        paths: Vec<PathBuf>,
        /// Whether a later record changed any of the paths.
        has_later_records: bool,
    },
    #[error("there is nothing to undo")]
    NothingToUndo,
    #[error("there is no undo record {id:?}")]
    UnknownRecord { id: String },
    #[error("the undo record {path:?} has format {version}, and this rung reads format {FORMAT}")]
    Format { path: PathBuf, version: u64 },
    #[error("the undo record {path:?} is damaged: {why}")]
    Damaged { path: PathBuf, why: &'static str },
    #[error("the folder for undo records, {path:?}, can be written by other users")]
    NotPrivate { path: PathBuf },
    #[error("another process has kept {path:?} locked for too long")]
    Busy { path: PathBuf },
    #[error("cannot {action} {path:?}: {source}")]
    Io { action: &'static str, path: PathBuf, source: io::Error },
}

impl ApplyError {
    /// Returns what the user can do about the error.
    pub fn hint(&self) -> Hint {
        match self {
            Self::Conflict { .. } => "run the job again, or merge its files by hand".into(),
            Self::Hidden { .. } => CommandHint::ShowHiddenPath.into(),
            Self::ChangedSince { has_later_records: true, .. } => {
                CommandHint::UndoLaterRecords.into()
            }
            Self::ChangedSince { .. } => CommandHint::ForceUndo.into(),
            Self::NothingToUndo => CommandHint::NothingRecorded.into(),
            Self::UnknownRecord { .. } => CommandHint::ListUndoRecords.into(),
            Self::Format { .. } => Hint::operator("upgrade rung"),
            Self::Damaged { .. } => {
                Hint::operator("move that folder away; the files that it kept are in its `old`")
            }
            Self::NotPrivate { .. } => {
                Hint::operator("make it your own with mode 0700, or set RUNG_DATA")
            }
            Self::Busy { .. } => "try again when it has finished".into(),
            Self::Io { .. } => {
                "check that path's permissions and its disk's free space, and try again".into()
            }
        }
    }

    /// Whether rung refused the request, as opposed to failing at it.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Conflict { .. }
            | Self::Hidden { .. }
            | Self::ChangedSince { .. }
            | Self::NothingToUndo
            | Self::UnknownRecord { .. } => true,
            Self::Format { .. }
            | Self::Damaged { .. }
            | Self::NotPrivate { .. }
            | Self::Busy { .. }
            | Self::Io { .. } => false,
        }
    }

    /// Returns the error number of the file operation that failed, if there was one.
    pub fn errno(&self) -> Option<Errno> {
        match self {
            Self::Io { source, .. } => source.raw_os_error().map(Errno),
            _ => None,
        }
    }
}

impl From<ApplyError> for rung_api::Error {
    fn from(error: ApplyError) -> Self {
        let code = if error.is_refusal() { ErrorCode::Invalid } else { ErrorCode::Failed };
        let hint = error.hint();
        Self::wrap(code, error).hint(hint)
    }
}

pub(crate) fn failed(
    action: &'static str,
    path: impl Into<PathBuf>,
) -> impl FnOnce(io::Error) -> ApplyError {
    move |source| ApplyError::Io { action, path: path.into(), source }
}

fn named(paths: &[PathBuf]) -> String {
    let first: Vec<_> =
        paths.iter().take(MAX_NAMED_PATHS).map(|path| format!("{path:?}")).collect();
    match paths.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
