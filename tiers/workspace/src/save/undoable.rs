//! Saving a job's files so that it can be undone, and so that unfinished ones replace nothing.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;

use super::{Saved, ToSave};
use crate::batch::{Batch, Desired};
use crate::beneath::{self, HostEntry, folders_above};
use crate::content::Content;
use crate::journal::{ApplyError, Journal, LockedJournal, failed, lock_folders};
use crate::leaf::{Attributes, Leaf, Modes};
use crate::lower::Origin;
use crate::staging::{Stager, TempPrefix};
use crate::tree::Workspace;

/// A host folder for a job's files.
#[derive(Debug)]
pub struct OutFolder {
    /// The folder's absolute path, with no symbolic link in it.
    pub path: PathBuf,
    /// The open folder.
    pub dir: Arc<Dir>,
    /// The paths in the folder that must stay as they are.
    pub spared: Vec<PathBuf>,
}

/// What [`Workspace::save_out`] did.
#[derive(Debug)]
pub struct SavedOut {
    /// What became of each path.
    pub saved: Saved,
    /// The record for [`Journal::undo`], unless nothing changed; or why the files went without one.
    pub undo: Result<Option<String>, ApplyError>,
    /// The unfinished files that would have replaced another, sorted.
    pub withheld: Vec<PathBuf>,
    /// The files that were passed over because earlier work left them unfinished, sorted.
    pub passed_over: Vec<PathBuf>,
    /// The folder that has the withheld files instead, if there are any; or why they are lost.
    pub aside: Result<Option<PathBuf>, ApplyError>,
}

impl Workspace {
    /// Saves as [`save`](Self::save) does, with one undo record in `journal`. A file that
    /// `is_unfinished` replaces nothing, and is set aside in the journal instead. A file that the
    /// folder already has is not written again. A file that was `left_earlier`, by failed work that
    /// an earlier save has dealt with, goes nowhere.
    ///
    /// `extra` is the name and the bytes of a file of the caller's own, which goes by the same rules.
    ///
    /// A journal that is missing or cannot be written stops no file from being saved.
    pub fn save_out(
        &mut self,
        out: &OutFolder,
        journal: Option<&Journal>,
        is_unfinished: &dyn Fn(&Path) -> bool,
        left_earlier: &BTreeSet<PathBuf>,
        extra: Option<(PathBuf, Vec<u8>)>,
    ) -> SavedOut {
        let mut saved = Saved::default();
        let ToSave { mut folders, mut leaves } = self.select_for(&out.dir, &out.spared, &mut saved);
        leaves.extend(extra.map(|(path, bytes)| (path, leaf_of(bytes))));
        let on_host = |path: &Path| beneath::entry_at(&out.dir, path).ok().flatten();
        folders.retain(|(path, _)| !on_host(path).is_some_and(|found| found.is_folder()));
        let mut wanted = Vec::new();
        let mut withheld = Vec::new();
        let mut passed_over = Vec::new();
        for (path, leaf) in leaves {
            match on_host(&path) {
                _ if left_earlier.contains(&path) => passed_over.push(path),
                Some(found) if is_unfinished(&path) => {
                    if !self.has_same_bytes(&leaf, out, &path, &found) {
                        withheld.push((path, leaf));
                    }
                }
                Some(found)
                    if has_same_attributes(&leaf, &found)
                        && self.has_same_bytes(&leaf, out, &path, &found) => {}
                _ => wanted.push((path, leaf)),
            }
        }
        let names = withheld.iter().map(|(path, _)| path.clone()).collect();
        let mut result =
            SavedOut { saved, undo: Ok(None), withheld: names, passed_over, aside: Ok(None) };
        let missing =
            || failed("keep records for", &out.path)(io::Error::other("there is no data folder"));
        let lock = || journal.ok_or_else(missing)?.lock();
        // Withheld files go first, since their bytes may come from files that are about to be
        // replaced.
        if !withheld.is_empty() {
            result.aside =
                lock().and_then(|journal| self.put_aside(&journal, out, withheld)).map(Some);
        }
        if !wanted.is_empty() || !folders.is_empty() {
            let files = ToSave { folders, leaves: wanted };
            result.undo = match lock() {
                Ok(journal) => self.write_recorded(&journal, out, files, &mut result.saved),
                Err(error) => {
                    self.write_out(&out.dir, &files.folders, files.leaves, &mut result.saved);
                    Err(error)
                }
            };
        }
        result
    }

    fn has_same_bytes(
        &mut self,
        leaf: &Leaf,
        out: &OutFolder,
        path: &Path,
        found: &HostEntry,
    ) -> bool {
        Origin::found(&out.dir, path.into(), found)
            .is_some_and(|origin| self.has_bytes_of(leaf, origin))
    }

    fn put_aside(
        &mut self,
        journal: &LockedJournal,
        out: &OutFolder,
        leaves: Vec<(PathBuf, Leaf)>,
    ) -> Result<PathBuf, ApplyError> {
        let (path, folder) = journal.aside(1)?.part(0, &out.path)?;
        let mut saved = Saved::default();
        self.write_out(&folder, &[], leaves, &mut saved);
        match saved.failures.into_iter().next() {
            Some(failure) => Err(failed("write", path.join(failure.path))(failure.source)),
            None => Ok(path),
        }
    }

    /// Writes the files and their undo record. If the record cannot be written, that error is
    /// returned, but the files are still written.
    fn write_recorded(
        &mut self,
        journal: &LockedJournal,
        out: &OutFolder,
        files: ToSave,
        saved: &mut Saved,
    ) -> Result<Option<String>, ApplyError> {
        // Without the folder's lock, the final check of each file still protects it.
        let _lock = lock_folders([(&*out.path, &*out.dir)].into_iter())
            .inspect_err(|error| tracing::warn!(?error, "saving without a lock on the folder"));
        journal.remove_leftovers();
        // The record holds each file's mode, which is known only once the file is staged.
        let prefix = TempPrefix::random();
        let mut batch = self.stage_out(journal, out, files, prefix, saved);
        if batch.moves.is_empty() {
            return Ok(None);
        }
        let entry = journal.begin(std::slice::from_ref(&batch), prefix, &mut self.disk);
        let failures = batch.execute();
        let is_written = |path: &PathBuf| !failures.iter().any(|failure| failure.path == *path);
        let leaves = batch.moves.iter().filter(|(_, change)| matches!(change.to, Desired::Leaf(_)));
        saved.written.extend(leaves.map(|(path, _)| path.clone()).filter(is_written));
        saved.written.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        saved.failures.extend(failures);
        let entry = entry?;
        // A record that stays marked as interrupted is undone in the same way.
        if let Err(error) = entry.finish() {
            tracing::warn!(id = entry.id, ?error, "cannot mark an undo record as finished");
        }
        journal.prune();
        Ok(Some(entry.id))
    }

    /// Writes the files under temporary names, and plans their moves and those of the new folders.
    fn stage_out(
        &mut self,
        journal: &LockedJournal,
        out: &OutFolder,
        ToSave { folders, leaves }: ToSave,
        prefix: TempPrefix,
        saved: &mut Saved,
    ) -> Batch {
        let mut batch = Batch::new(out.path.clone(), out.dir.clone());
        for (path, mode) in folders {
            match plan_parents(journal, &mut batch, &path) {
                Ok(None) => batch.add(&path, None, Desired::Folder(mode)),
                Ok(Some(found)) if found.is_folder() => {}
                Ok(Some(found)) => saved.fail(path, in_the_way(&found)),
                Err(error) => saved.fail(path, error),
            }
        }
        let mut stager = Stager::new(prefix, Modes::Masked);
        for (path, mut leaf) in leaves {
            let stage = || {
                let from = plan_parents(journal, &mut batch, &path)?;
                if from.as_ref().is_some_and(|found| found.is_folder() || found.kind().is_none()) {
                    return Err(io::Error::other("a folder or a special file has its name"));
                }
                let staged = stager.stage(&mut self.disk, &out.dir, &path, &leaf, |_| true)?;
                leaf.attributes.mode =
                    staged.mode(&out.dir).inspect_err(|_| staged.discard(&out.dir))?;
                batch.add_staged(&path, from, leaf, staged);
                Ok(())
            };
            if let Err(error) = stage() {
                saved.fail(path, error);
            }
        }
        if let Err(error) = stager.flush() {
            saved.fail(".", error);
            batch.moves.clear();
        }
        batch
    }
}

/// Whether the job's file has the time and the owner's permissions of the one that is there.
fn has_same_attributes(leaf: &Leaf, found: &HostEntry) -> bool {
    let stamp = found.stamp();
    stamp.modified == leaf.attributes.modified && (stamp.mode ^ leaf.attributes.mode) & 0o700 == 0
}

/// Plans the folders that are missing above `path`, and returns the host's entry at `path`.
fn plan_parents(
    journal: &LockedJournal,
    batch: &mut Batch,
    path: &Path,
) -> io::Result<Option<HostEntry>> {
    // A forged record would make a later undo write anywhere.
    if journal.overlaps(&batch.host.join(path)) {
        return Err(io::Error::other("rung keeps its undo records there"));
    }
    let mut missing = Vec::new();
    for above in folders_above(path).take_while(|above| !batch.moves.contains_key(*above)) {
        match beneath::entry_at(&batch.folder, above)? {
            None => missing.push(above),
            Some(found) if found.is_folder() => break,
            Some(found) => return Err(in_the_way(&found)),
        }
    }
    for above in missing {
        batch.add(above, None, Desired::Folder(0o777));
    }
    beneath::entry_at(&batch.folder, path)
}

/// Returns a new file that is no node of the workspace.
fn leaf_of(bytes: Vec<u8>) -> Leaf {
    let origin = Origin::of_bytes(PathBuf::new(), bytes);
    let attributes = Attributes { mode: origin.mode, modified: origin.times.modified, owner: None };
    Leaf { number: u64::MAX, is_link: false, attributes, content: Content::granted(origin.into()) }
}

fn in_the_way(found: &HostEntry) -> io::Error {
    let what = if found.target.is_some() { "a symbolic link" } else { "a file" };
    io::Error::other(format!("{what} stands where a folder is needed"))
}
