//! Why changes were not applied or undone.

use std::io;
use std::path::PathBuf;

use super::plan::FORMAT;

/// The most paths that a message names.
const NAMED: usize = 10;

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
    ChangedSince { id: String, paths: Vec<PathBuf> },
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
    /// What the user can do about it.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Conflict { .. } => "run the job again, or merge its files by hand",
            Self::Hidden { .. } => "have the job use another name, or grant the path with --show",
            Self::ChangedSince { .. } => {
                "undo later records first, or add --force, which keeps a copy of what it replaces"
            }
            Self::NothingToUndo => {
                "only changes to rw mounts and --out are recorded, and old records expire"
            }
            Self::UnknownRecord { .. } => "see the records with `rung undo --list`",
            Self::Format { .. } => "upgrade rung",
            Self::Damaged { .. } => {
                "move that folder away; the files that it kept are in its `old`"
            }
            Self::NotPrivate { .. } => "make it your own with mode 0700, or set RUNG_DATA",
            Self::Busy { .. } => "try again when it has finished",
            Self::Io { .. } => {
                "check that path's permissions and its disk's free space, and try again"
            }
        }
    }

    /// Whether rung declined to do it, as opposed to failing.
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
}

pub(crate) fn failed(
    action: &'static str,
    path: impl Into<PathBuf>,
) -> impl FnOnce(io::Error) -> ApplyError {
    move |source| ApplyError::Io { action, path: path.into(), source }
}

fn named(paths: &[PathBuf]) -> String {
    let first: Vec<_> = paths.iter().take(NAMED).map(|path| format!("{path:?}")).collect();
    match paths.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
