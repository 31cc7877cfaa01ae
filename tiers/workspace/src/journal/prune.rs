//! Removes what a killed process left behind, and expired records.
//!
//! What cannot be removed only takes room, and is tried again next time, so nothing here fails.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use super::LockedJournal;
use super::entry::DRAFT;
use super::lock::{milliseconds, number_of};
use super::plan::Plan;
use super::undo::open_folder;
use crate::beneath;
use crate::staging::remove;

/// How much a journal keeps. The newest record, and any that is interrupted, damaged or of another
/// format, is kept regardless.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Retention {
    /// The most records; 100 by default.
    pub records: usize,
    /// The greatest age of a record; 30 days by default.
    pub age: Duration,
    /// The most bytes of disk for all records together; 2 GiB by default.
    pub bytes: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { records: 100, age: Duration::from_secs(30 * 24 * 60 * 60), bytes: 2 << 30 }
    }
}

impl LockedJournal {
    /// Removes drafts, and the temporary files of interrupted records. Holding the lock proves that
    /// whoever made them is gone.
    pub fn remove_leftovers(&self) {
        for name in self.names().unwrap_or_default() {
            if name.split_once('.').is_some_and(|(id, end)| end == DRAFT && number_of(id).is_some())
                && let Err(error) = fs::remove_dir_all(self.path.join(name))
            {
                tracing::warn!(?error, "cannot remove a leftover draft of an undo record");
            }
        }
        let interrupted =
            self.entries().into_iter().flatten().filter(|entry| entry.is_interrupted());
        for plan in interrupted.filter_map(|entry| entry.plan().ok()) {
            remove_temporary_files(&plan);
        }
    }

    pub fn prune(&self) {
        let Retention { records, age, bytes } = self.retention;
        let mut total = 0_u64;
        let now = milliseconds();
        for (newer, entry) in self.entries().unwrap_or_default().iter().enumerate() {
            total = total.saturating_add(entry.bytes());
            let made = number_of(&entry.id).unwrap_or(now);
            let is_due = newer >= records
                || total > bytes
                || Duration::from_millis(now.saturating_sub(made)) > age;
            if newer > 0
                && is_due
                && !entry.is_interrupted()
                && entry.plan().is_ok()
                && let Err(error) = entry.remove()
            {
                tracing::warn!(id = entry.id, ?error, "cannot remove an expired undo record");
            }
        }
    }
}

/// Removes the temporary files of `plan`. Each is in one of the folders above the path that it was
/// for.
fn remove_temporary_files(plan: &Plan) {
    for (host, steps) in &plan.folders {
        let Ok(folder) = open_folder(host) else { continue };
        let mut holders = BTreeSet::<&Path>::new();
        for step in steps {
            for above in step.path.ancestors().skip(1) {
                if !holders.insert(above) {
                    break;
                }
            }
        }
        let inside =
            holders.into_iter().flat_map(|holder| beneath::children(&folder, holder)).flatten();
        for path in inside.filter(|path| plan.prefix.made(path)) {
            if let Err(error) = remove(&folder, &path, false) {
                tracing::warn!(?path, ?error, "cannot remove a leftover temporary file");
            }
        }
    }
}
