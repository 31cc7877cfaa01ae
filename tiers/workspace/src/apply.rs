//! Writing `rw` mounts back to the host.
//!
//! The order is what makes it safe to be killed. Everything is checked; then the journal gets a
//! copy of all that will go; then the new files are written under temporary names. Only when both
//! are on the disk does any name change.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rung_wire::file::NodeId;

use crate::batch::{Batch, Want};
use crate::changes::{Change, Difference};
use crate::conflicts::Obstacles;
use crate::journal::{ApplyError, Journal, Locked, failed, lock_folders};
use crate::leaf::Modes;
use crate::mounts::Mount;
use crate::node::now;
use crate::save::Saved;
use crate::staging::{Stager, Token};
use crate::tree::Workspace;

/// What [`Workspace::apply`] did.
#[derive(Debug)]
pub struct Applied {
    /// The record for [`Journal::undo`], unless there was nothing to write.
    pub id: Option<String>,
    /// Each `rw` mount's host path, with what was done there.
    pub mounts: Vec<(PathBuf, Saved)>,
}

/// One `rw` mount in the course of an application.
struct Part {
    mount: Mount,
    difference: Difference,
    saved: Saved,
}

impl Workspace {
    /// For each `rw` mount with unapplied changes, its absolute host path and the changes. These are empty
    /// if the job has only made or removed folders there.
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
        let differences = mounts.map(|mount| (self.difference(mount.root), mount));
        differences.filter(|(it, _)| !it.is_empty()).map(|(it, mount)| (mount, it)).collect()
    }

    /// Makes each `rw` mount's folder on the host as the job left it, deletions included, as one
    /// record in `journal`. Files go as in [`save`](Self::save), except that they keep all of their
    /// permission bits. If nothing is pending, no disk is touched.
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
        let part = |mount: Mount| Part {
            difference: self.difference(mount.root),
            mount,
            saved: Saved::default(),
        };
        let mut parts: Vec<_> = mounts.map(part).collect();
        // It is held until the job has seen its own files on the host.
        let mut locks = None;
        let mut id = None;
        if parts.iter().any(|part| !part.difference.is_empty()) {
            let journal = journal.lock()?;
            let changed = parts.iter().filter(|part| !part.difference.is_empty());
            let folders =
                lock_folders(changed.map(|it| (&*it.mount.folder.path, &*it.mount.folder.dir)))?;
            journal.tidy();
            id = self.write_parts(&journal, &mut parts)?;
            locks = Some((journal, folders));
        }
        parts.iter().for_each(|part| self.settle_part(part));
        if let (Some((journal, _)), Some(_)) = (&locks, &id) {
            self.sightings.began = now();
            self.checkpoints.outdate();
            journal.prune();
        }
        Ok(Applied {
            id,
            mounts: parts.into_iter().map(|part| (part.mount.host, part.saved)).collect(),
        })
    }

    fn write_parts(
        &mut self,
        journal: &Locked,
        parts: &mut [Part],
    ) -> Result<Option<String>, ApplyError> {
        let mut batches = self.plan_parts(journal, parts)?;
        if batches.iter().all(|batch| batch.moves.is_empty()) {
            return Ok(None);
        }
        for Part { mount, difference, .. } in &*parts {
            let rescued = self.rescue_before(difference, &mount.folder.dir, Some(mount.root));
            rescued.map_err(failed("keep the job's copies of files in", &mount.folder.path))?;
        }
        let token = Token::random();
        let written = journal.begin(&batches, token, &mut self.disk);
        // A file that the host is changing can fail in many ways, and this is the reason to give.
        let entry = written.or_else(|error| still_stands(&batches).and(Err(error)))?;
        let mut stager = Stager::new(token, Modes::Exact);
        let staged = batches.iter_mut().try_for_each(|it| it.stage(&mut stager, &mut self.disk));
        if let Err(error) = still_stands(&batches).and(staged) {
            // While the record is there, the temporary files can be found after a crash.
            drop(batches);
            // One that stays shows as interrupted, and undoing it changes nothing.
            let _ = entry.remove();
            return Err(error);
        }

        for (Part { mount, saved, .. }, batch) in parts.iter_mut().zip(&mut batches) {
            let failures = batch.carry_out();
            let failed: BTreeSet<_> = failures.iter().map(|it| &it.path).collect();
            for (path, change) in batch.moves.iter().filter(|(path, _)| !failed.contains(path)) {
                if !matches!(change.to, Want::Nothing) {
                    self.sight_applied(mount.root, path);
                }
                saved.written.extend(matches!(change.to, Want::Leaf(_)).then(|| path.clone()));
            }
            saved.written.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
            saved.failures.extend(failures);
        }
        if let (Err(error), Some(part)) = (entry.finish(), parts.first_mut()) {
            part.saved.fail(".", std::io::Error::other(error));
        }
        Ok(Some(entry.id))
    }

    fn plan_parts(
        &mut self,
        journal: &Locked,
        parts: &mut [Part],
    ) -> Result<Vec<Batch>, ApplyError> {
        let (mut batches, mut obstacles) = (Vec::new(), Obstacles::default());
        let mut claimed = BTreeSet::new();
        for Part { mount, difference, saved } in parts {
            let batch = self.plan(mount, difference, saved, &mut obstacles)?;
            for path in batch.moves.keys().map(|path| batch.host.join(path)) {
                if journal.overlaps(&path) {
                    // A forged record would make a later undo write anywhere.
                    obstacles.hidden.insert(path);
                } else if let Some(twice) = claimed.replace(path) {
                    // Two mounts can show one folder.
                    obstacles.changed.insert(twice);
                }
            }
            batches.push(batch);
        }
        obstacles.verdict().map(|()| batches)
    }

    fn settle_part(&mut self, Part { mount, difference, saved }: &Part) {
        if !self.written.contains(&mount.root) {
            return;
        }
        let written: BTreeSet<_> = saved.written.iter().map(PathBuf::as_path).collect();
        let (mut unwritten, mut done) = (BTreeSet::new(), Vec::<&Path>::new());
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
            done.iter().for_each(|path| drop(files.remove(path.as_os_str().as_encoded_bytes())));
        }
        if !done.is_empty() {
            self.checkpoints.outdate();
        }
        self.rebase(mount, &written, &unwritten);
    }
}

fn still_stands(batches: &[Batch]) -> Result<(), ApplyError> {
    let changed = batches.iter().flat_map(Batch::overtaken).collect();
    Obstacles { changed, ..Obstacles::default() }.verdict()
}
