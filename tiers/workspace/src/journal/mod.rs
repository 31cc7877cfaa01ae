//! What applying replaced, kept so that it can be undone.
//!
//! | Path | Holds |
//! |---|---|
//! | `ID/plan` | each path's state before and after; see [`plan`] |
//! | `ID/old/N` | the bytes of a file that was replaced or deleted |
//! | `ID/applied` | the bytes that the record takes, in decimal; without it, the record is interrupted |
//! | `ID.draft` | a record that is being written or removed, which nothing depends on |
//! | `lock` | nothing; whoever uses the journal locks it |
//! | `aside/ID` | a job's files that were not applied, or the host's that a forced undo replaced |
//!
//! An id is 12 hexadecimal digits that count milliseconds, and is above that of every other record.

mod entry;
mod error;
mod lock;
mod plan;
mod prune;
mod undo;
mod undo_plan;
mod write;

use std::path::PathBuf;
use std::time::SystemTime;

pub use self::error::ApplyError;
pub(crate) use self::error::failed;
pub(crate) use self::lock::{LockedJournal, lock_folders};
pub use self::prune::Retention;

/// A folder of undo records. Any number of processes can share one.
#[derive(Debug, Clone)]
pub struct Journal {
    folder: PathBuf,
    retention: Retention,
}

/// The record of one apply of a job's changes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UndoRecord {
    /// The record's name, for [`Journal::undo`].
    pub id: String,
    /// When the apply began.
    pub time: SystemTime,
    /// The host folders that the apply changed.
    pub folders: Vec<PathBuf>,
    /// How many files and links the apply created, modified or deleted.
    pub changes: usize,
    /// Whether the apply, or an undo of it, stopped part of the way.
    pub interrupted: bool,
    /// After a forced undo, the folder with the files that the undo replaced, if there were any.
    pub set_aside: Option<PathBuf>,
}

impl Journal {
    /// Returns the journal in `folder`, without touching the disk. The folder is made with mode
    /// 0700 when it is first needed.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, retention: Retention::default() }
    }

    /// Sets the limits on what the journal keeps.
    pub fn with_retention(self, retention: Retention) -> Self {
        Self { retention, ..self }
    }

    /// Returns the records, newest first. Fails if one is damaged or of another format.
    pub fn list(&self) -> Result<Vec<UndoRecord>, ApplyError> {
        let Some(journal) = self.lock_existing()? else { return Ok(Vec::new()) };
        journal.entries()?.iter().map(|entry| Ok(entry.describe(&entry.plan()?))).collect()
    }

    /// Puts back what the newest record, or the one named, replaced, and removes that record. If it
    /// fails or is killed part of the way, another call finishes the work.
    ///
    /// If a path has changed since, it does nothing unless `force` is set, and then first copies
    /// what it replaces to [`Record::set_aside`].
    pub fn undo(&self, id: Option<&str>, force: bool) -> Result<UndoRecord, ApplyError> {
        let missing = || match id {
            Some(id) => ApplyError::UnknownRecord { id: id.into() },
            None => ApplyError::NothingToUndo,
        };
        let journal = self.lock_existing()?.ok_or_else(missing)?;
        journal.remove_leftovers();
        let entry = journal.entries()?.into_iter().find(|entry| id.is_none_or(|id| entry.id == id));
        journal.undo(&entry.ok_or_else(missing)?, force)
    }
}
