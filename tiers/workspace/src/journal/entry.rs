//! The folder of one undo record.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use super::plan::{Plan, Step};
use super::{ApplyError, UndoRecord, failed};
use crate::flush::flush;

pub(super) const PLAN: &str = "plan";
pub(super) const OLD: &str = "old";
pub(super) const DRAFT: &str = "draft";
const APPLIED: &str = "applied";

pub(crate) struct RecordFolder {
    pub id: String,
    pub(super) path: PathBuf,
}

impl RecordFolder {
    pub(super) fn plan(&self) -> Result<Plan, ApplyError> {
        match fs::read(self.path.join(PLAN)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(self.damaged("its plan is missing"))
            }
            bytes => Plan::from_bytes(&bytes.map_err(failed("read", &self.path))?, &self.path),
        }
    }

    pub(super) fn damaged(&self, why: &'static str) -> ApplyError {
        ApplyError::Damaged { path: self.path.clone(), why }
    }

    pub(super) fn is_interrupted(&self) -> bool {
        !self.path.join(APPLIED).exists()
    }

    /// Returns how many bytes of disk a finished record takes.
    pub(super) fn bytes(&self) -> u64 {
        let text = fs::read_to_string(self.path.join(APPLIED)).unwrap_or_default();
        text.trim().parse().or_else(|_| self.measure()).unwrap_or(0)
    }

    fn measure(&self) -> io::Result<u64> {
        let copies = fs::read_dir(self.path.join(OLD))?.map(|entry| entry?.metadata());
        copies
            .chain([fs::metadata(self.path.join(PLAN))])
            .map(|metadata| Ok(metadata?.blocks() * 512))
            .sum()
    }

    pub(super) fn describe(&self, plan: &Plan) -> UndoRecord {
        let has_leaf =
            |step: &&Step| step.before.iter().chain(&step.after).any(|item| !item.is_folder());
        UndoRecord {
            id: self.id.clone(),
            time: UNIX_EPOCH + Duration::from_nanos(plan.time.0.try_into().unwrap_or(0)),
            folders: plan.folders.iter().map(|(host, _)| host.clone()).collect(),
            changes: plan.folders.iter().flat_map(|(_, steps)| steps).filter(has_leaf).count(),
            interrupted: self.is_interrupted(),
            set_aside: None,
        }
    }

    /// Marks the record as fully applied. This needs no flush: a record that loses the mark is
    /// undone in the same way.
    pub fn finish(&self) -> Result<(), ApplyError> {
        let write = |bytes| fs::write(self.path.join(APPLIED), format!("{bytes}\n"));
        self.measure().and_then(write).map_err(failed("write to", &self.path))
    }

    /// Marks the record as interrupted, before an undo starts to change the host's folders.
    pub(super) fn reopen(&self) -> Result<(), ApplyError> {
        if self.is_interrupted() {
            return Ok(());
        }
        let removed = fs::remove_file(self.path.join(APPLIED));
        removed
            .and_then(|()| flush(&File::open(&self.path)?))
            .map_err(failed("write to", &self.path))
    }

    pub(super) fn draft(&self) -> PathBuf {
        self.path.with_extension(DRAFT)
    }

    /// Renames the record's draft into place.
    pub(super) fn publish(&self) -> io::Result<()> {
        rename(&self.draft(), &self.path)
    }

    /// Removes the record in one step, so that half a record is never found.
    pub fn remove(&self) -> Result<(), ApplyError> {
        rename(&self.path, &self.draft()).map_err(failed("remove", &self.path))?;
        // If this fails, the next `remove_leftovers` tries again.
        if let Err(error) = fs::remove_dir_all(self.draft()) {
            tracing::warn!(id = self.id, ?error, "cannot delete a removed undo record");
        }
        Ok(())
    }
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    flush(&File::open(to.parent().unwrap_or(to))?)
}
