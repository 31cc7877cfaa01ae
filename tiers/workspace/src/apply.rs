//! Writing `rw` mounts back to the host.
//!
//! The order is what makes it safe to be killed. Everything is checked; then the journal gets a
//! copy of all that will go; then the new files are written under temporary names. Only when both
//! are on the disk does any name change.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rung_wire::file::NodeId;

use crate::batch::{Batch, Desired};
use crate::changes::{Change, Difference};
use crate::conflicts::Conflicts;
use crate::journal::{ApplyError, Journal, LockedJournal, failed, lock_folders};
use crate::leaf::Modes;
use crate::mounts::Mount;
use crate::node::now;
use crate::save::Saved;
use crate::staging::{Stager, TempPrefix};
use crate::tree::Workspace;

/// What [`Workspace::apply`] did.
#[derive(Debug)]
pub struct Applied {
    /// The record for [`Journal::undo`], unless there was nothing to write.
    pub id: Option<String>,
    /// Each `rw` mount's host path, with what was done there.
    pub mounts: Vec<(PathBuf, Saved)>,
}

/// One `rw` mount whose changes are being applied.
struct MountUpdate {
    mount: Mount,
    difference: Difference,
    saved: Saved,
}

impl Workspace {
    /// Returns the absolute host path and the changes of each `rw` mount that has unapplied
    /// changes. The list of changes is empty if the job has only made or removed folders there.
    pub fn pending(&mut self) -> Vec<(PathBuf, Vec<Change>)> {
        let describe = |(mount, difference): (Mount, Difference)| {
            (
                mount.folder.path.clone(),
                difference.changes.into_iter().map(|(change, _)| change).collect(),
            )
        };
        self.unapplied().into_iter().map(describe).collect()
    }

    pub(crate) fn unapplied(&mut self) -> Vec<(Mount, Difference)> {
        let mounts = self.grants().writable_mounts().into_iter();
        mounts
            .filter_map(|mount| {
                let difference = self.difference(mount.root);
                (!difference.is_empty()).then_some((mount, difference))
            })
            .collect()
    }

    /// Makes each `rw` mount's folder on the host as the job left it, deletions included, as one
    /// record in `journal`. Files go as in [`save`](Self::save), except that they keep all of their
    /// permission bits, and that a Python virtual environment is left out. If nothing is pending, no disk is touched.
    ///
    /// After an error the host's folders are as they were, and the changes are still pending. A
    /// name that fails once others have changed is in [`Saved::failures`] instead.
    ///
    /// The job can go on, but not roll back to before this. The next call writes only what the job
    /// has changed since, and what could not be written this time. What could not be deleted is
    /// reported once, and shows again.
    pub fn apply(&mut self, journal: &Journal) -> Result<Applied, ApplyError> {
        self.keep_changes();
        let mounts = self.grants().writable_mounts().into_iter();
        let update = |mount: Mount| {
            let mut difference = self.difference(mount.root);
            let virtual_environments = self.leave_out_environments(&mount, &mut difference);
            MountUpdate {
                mount,
                difference,
                saved: Saved { virtual_environments, ..Saved::default() },
            }
        };
        let mut updates: Vec<_> = mounts.map(update).collect();
        // The locks are held until the workspace has been rebased on the files that were written.
        let mut locks = None;
        let mut id = None;
        if updates.iter().any(|update| !update.difference.is_empty()) {
            let journal = journal.lock()?;
            let changed = updates.iter().filter(|update| !update.difference.is_empty());
            let folders = lock_folders(
                changed.map(|update| (&*update.mount.folder.path, &*update.mount.folder.dir)),
            )?;
            journal.remove_leftovers();
            id = self.write_updates(&journal, &mut updates)?;
            locks = Some((journal, folders));
        }
        for update in &updates {
            self.finish_update(update);
        }
        if let (Some((journal, _)), Some(_)) = (&locks, &id) {
            self.observations.began = now();
            self.checkpoints.outdate();
            journal.prune();
        }
        Ok(Applied {
            id,
            mounts: updates.into_iter().map(|update| (update.mount.host, update.saved)).collect(),
        })
    }

    fn write_updates(
        &mut self,
        journal: &LockedJournal,
        updates: &mut [MountUpdate],
    ) -> Result<Option<String>, ApplyError> {
        let mut batches = self.plan_updates(journal, updates)?;
        if batches.iter().all(|batch| batch.moves.is_empty()) {
            return Ok(None);
        }
        for MountUpdate { mount, difference, .. } in &*updates {
            let copied = self.copy_bases_before(difference, &mount.folder.dir, Some(mount.root));
            copied.map_err(failed("keep the job's copies of files in", &mount.folder.path))?;
        }
        let prefix = TempPrefix::random();
        let written = journal.begin(&batches, prefix, &mut self.disk);
        // A file that the host is changing can fail in many ways, and the conflict is the best
        // reason to report.
        let entry = written.or_else(|error| check_host_unchanged(&batches).and(Err(error)))?;
        let mut stager = Stager::new(prefix, Modes::Exact);
        let staged =
            batches.iter_mut().try_for_each(|batch| batch.stage(&mut stager, &mut self.disk));
        if let Err(error) = check_host_unchanged(&batches).and(staged) {
            // While the record is there, the temporary files can be found after a crash.
            drop(batches);
            // A record that stays shows as interrupted, and undoing it changes nothing.
            if let Err(error) = entry.remove() {
                tracing::warn!(id = entry.id, ?error, "cannot remove an unused undo record");
            }
            return Err(error);
        }

        for (MountUpdate { mount, saved, .. }, batch) in updates.iter_mut().zip(&mut batches) {
            let failures = batch.execute();
            let failed: BTreeSet<_> = failures.iter().map(|failure| &failure.path).collect();
            for (path, change) in batch.moves.iter().filter(|(path, _)| !failed.contains(path)) {
                if !matches!(change.to, Desired::Nothing) {
                    self.observe_applied(mount.root, path);
                }
                if matches!(change.to, Desired::Leaf(_)) {
                    saved.written.push(path.clone());
                }
            }
            saved.written.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
            saved.failures.extend(failures);
        }
        if let (Err(error), Some(update)) = (entry.finish(), updates.first_mut()) {
            update.saved.fail(".", std::io::Error::other(error));
        }
        Ok(Some(entry.id))
    }

    fn plan_updates(
        &mut self,
        journal: &LockedJournal,
        updates: &mut [MountUpdate],
    ) -> Result<Vec<Batch>, ApplyError> {
        let mut batches = Vec::new();
        let mut conflicts = Conflicts::default();
        let mut claimed = BTreeSet::new();
        for MountUpdate { mount, difference, saved } in updates {
            let batch = self.plan(mount, difference, saved, &mut conflicts)?;
            for path in batch.moves.keys().map(|path| batch.host.join(path)) {
                if journal.overlaps(&path) {
                    // A forged record would make a later undo write anywhere.
                    conflicts.hidden.insert(path);
                } else if let Some(twice) = claimed.replace(path) {
                    // Two mounts can show one folder.
                    conflicts.changed.insert(twice);
                }
            }
            batches.push(batch);
        }
        conflicts.into_result().map(|()| batches)
    }

    fn finish_update(&mut self, MountUpdate { mount, difference, saved }: &MountUpdate) {
        if !self.written.contains(&mount.root) {
            return;
        }
        let written: BTreeSet<_> = saved.written.iter().map(PathBuf::as_path).collect();
        let mut unwritten: BTreeSet<_> = saved.virtual_environments.iter().cloned().collect();
        let mut done = Vec::<&Path>::new();
        for (Change { path, .. }, node) in &difference.changes {
            if node.is_some() && !written.contains(path.as_path()) {
                unwritten.insert(path.clone());
            } else {
                done.push(path);
            }
        }
        if mount.root == NodeId::WORKSPACE {
            self.note_applied(difference);
            // A granted file no longer hides the folder's entry that has taken its place.
            let files = Arc::make_mut(&mut self.disk.lower.grants.files);
            for path in &done {
                files.remove(path.as_os_str().as_encoded_bytes());
            }
        }
        if !done.is_empty() {
            self.checkpoints.outdate();
        }
        self.rebase(mount, &written, &unwritten);
    }
}

fn check_host_unchanged(batches: &[Batch]) -> Result<(), ApplyError> {
    let changed = batches.iter().flat_map(Batch::changed_since_planning).collect();
    Conflicts { changed, ..Conflicts::default() }.into_result()
}
