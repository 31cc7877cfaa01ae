//! Undoes one record.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;

use super::entry::RecordFolder;
use super::plan::Step;
use super::undo_plan::UndoPlanner;
use super::{ApplyError, LockedJournal, UndoRecord, failed, lock_folders};
use crate::batch::Batch;
use crate::beneath;
use crate::content::Disk;
use crate::flush::Unflushed;
use crate::leaf::{Leaf, Modes};
use crate::staging::{Stager, parent};

/// Opens a record's host folder. The recorded path had no symbolic link in it, so one that is there
/// now may be a job's, and is refused.
pub(super) fn open_folder(host: &Path) -> io::Result<Arc<Dir>> {
    if host.canonicalize()? != host {
        return Err(io::Error::other("a symbolic link stands where a folder was"));
    }
    Dir::open_ambient_dir(host, cap_std::ambient_authority()).map(Arc::new)
}

impl LockedJournal {
    pub(super) fn undo(&self, entry: &RecordFolder, force: bool) -> Result<UndoRecord, ApplyError> {
        let plan = entry.plan()?;
        let mut record = entry.describe(&plan);
        let own = open_folder(&entry.path).map_err(failed("open", &entry.path))?;
        let open = |host: &PathBuf| {
            Ok(Batch::new(host.clone(), open_folder(host).map_err(failed("open", host))?))
        };
        let batches = record.folders.iter().map(open).collect::<Result<Vec<_>, ApplyError>>()?;
        let _locks = lock_folders(batches.iter().map(|batch| (&*batch.host, &*batch.folder)))?;
        let planners = batches.into_iter().zip(&plan.folders);
        let planners =
            planners.map(|(batch, (_, steps))| UndoPlanner::of(entry, &own, batch, steps));
        let mut planners = planners.collect::<Result<Vec<_>, _>>()?;

        let changed = planners
            .iter()
            .flat_map(|planner| planner.changed.iter().map(|path| planner.batch.host.join(path)));
        let paths: Vec<_> = changed.collect();
        if !paths.is_empty() && !force {
            let has_later_records = self.has_later_records(entry, &paths)?;
            return Err(ApplyError::ChangedSince { id: record.id, paths, has_later_records });
        }
        let mut disk = Disk::bare();
        record.set_aside = self.keep_changed(&planners, &mut disk)?;

        entry.reopen()?;
        let mut stager = Stager::new(plan.prefix, Modes::Exact);
        planners.iter_mut().try_for_each(|planner| planner.batch.stage(&mut stager, &mut disk))?;
        for (UndoPlanner { batch, .. }, (_, steps)) in planners.iter_mut().zip(&plan.folders) {
            if let Some(failure) = batch.execute().into_iter().next() {
                return Err(failed("put back", batch.host.join(failure.path))(failure.source));
            }
            restore_folders(batch, steps, record.interrupted)?;
        }
        entry.remove().map(|()| record)
    }

    /// Whether a readable record that is newer than `entry` changed any of the host's `paths`.
    fn has_later_records(
        &self,
        entry: &RecordFolder,
        paths: &[PathBuf],
    ) -> Result<bool, ApplyError> {
        let paths: BTreeSet<_> = paths.iter().collect();
        let later = self.entries()?.into_iter().take_while(|other| other.id != entry.id);
        let mut folders = later.filter_map(|other| other.plan().ok()).flat_map(|plan| plan.folders);
        Ok(folders
            .any(|(host, steps)| steps.iter().any(|step| paths.contains(&host.join(&step.path)))))
    }

    /// Copies the files and links that only a forced undo replaces. Returns the folder with the
    /// copies, if there are any.
    fn keep_changed(
        &self,
        planners: &[UndoPlanner],
        disk: &mut Disk,
    ) -> Result<Option<PathBuf>, ApplyError> {
        let mut aside = None;
        let mut unflushed = Unflushed::default();
        for (number, UndoPlanner { batch, changed, .. }) in planners.iter().enumerate() {
            for path in changed {
                let found = batch.moves.get(path).and_then(|change| change.from.as_ref());
                let Some(found) = found.filter(|found| !found.is_folder()) else { continue };
                let kept = aside.take().map_or_else(|| self.aside(planners.len()), Ok)?;
                let (_, folder) = aside.insert(kept).part(number, &batch.host)?;
                let mut copy = || {
                    let leaf = Leaf::on_host(&batch.folder, path, found)?;
                    let (at, name) = parent(&folder, path)?;
                    leaf.write(disk, &at, name, Modes::Exact)?
                        .map_or(Ok(()), |file| unflushed.add(file))?;
                    path.ancestors()
                        .skip(1)
                        .try_for_each(|above| unflushed.add_folder(&folder, above))
                };
                copy().map_err(failed("keep a copy of", batch.host.join(path)))?;
            }
        }
        unflushed.flush().map_err(failed("write to", &self.path))?;
        Ok(aside.map(|aside| aside.path))
    }
}

/// Restores the modes and times of the folders that were created again, innermost first. An
/// earlier, interrupted undo may have created any of them.
fn restore_folders(batch: &Batch, steps: &[Step], was_interrupted: bool) -> Result<(), ApplyError> {
    let mut unflushed = Unflushed::default();
    for Step { path, before, .. } in steps.iter().rev() {
        let Some(item) = before.as_ref().filter(|item| item.is_folder()) else { continue };
        let is_due = was_interrupted || batch.moves.contains_key(path);
        let wanted = (item.attributes.mode, item.attributes.modified);
        let stamp = batch.entry_at(path)?.map(|found| found.stamp());
        if is_due && stamp.is_some_and(|stamp| (stamp.mode, stamp.modified) != wanted) {
            let restored = beneath::file(&batch.folder, path).and_then(|folder| {
                item.attributes.set_on(&folder, Modes::Exact)?;
                unflushed.add(folder)
            });
            restored.map_err(failed("put back", batch.host.join(path)))?;
        }
    }
    unflushed.flush().map_err(failed("write to", &batch.host))
}
