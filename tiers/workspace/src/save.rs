//! Writing what a job made into a folder on the host.

mod undoable;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use rung_api::Errno;
use rung_wire::file::NodeId;

pub use self::undoable::{OutFolder, SavedOut};
use crate::beneath;
use crate::changes::Difference;
use crate::leaf::{Leaf, Modes};
use crate::link_check::stays_inside;
use crate::lower::Origin;
use crate::staging::{Stager, TempPrefix, flush_names, make_folder};
use crate::tree::Workspace;

/// What [`Workspace::save`] did. Paths are relative to the folder.
#[derive(Debug, Default)]
pub struct Saved {
    /// The files and links that were written, sorted.
    pub written: Vec<PathBuf>,
    /// The links that were left out because they might lead outside the folder, sorted.
    pub skipped: Vec<PathBuf>,
    /// The folders that the job removed, but that stay since they hold what it was not shown.
    pub kept: Vec<PathBuf>,
    /// Git's hooks and settings whose changes were left out, wholly or in part, sorted.
    pub git_settings: Vec<PathBuf>,
    /// The Python virtual environments that were left out of an `rw` mount.
    pub virtual_environments: Vec<PathBuf>,
    /// What could not be written.
    pub failures: Vec<SaveFailure>,
}

/// One file, link or folder that could not be saved. The host's entry at its path is unchanged.
#[derive(Debug, thiserror::Error)]
#[error("cannot save {path:?}: {source}")]
pub struct SaveFailure {
    /// The path in the folder. The guest chose it, so the message escapes it.
    pub path: PathBuf,
    /// The cause.
    pub source: io::Error,
}

/// The folder itself cannot be used, so nothing was saved.
#[derive(Debug, thiserror::Error)]
#[error("cannot open the folder for the job's files: {0}")]
pub struct SaveError(#[source] pub io::Error);

impl SaveError {
    /// Returns the error number with which opening the folder failed.
    pub fn errno(&self) -> Option<Errno> {
        self.0.raw_os_error().map(Errno)
    }
}

/// New folders with their modes, and new or changed files and links.
#[derive(Default)]
pub(crate) struct ToSave {
    pub folders: Vec<(PathBuf, u16)>,
    pub leaves: Vec<(PathBuf, Leaf)>,
}

impl Saved {
    pub(crate) fn fail(&mut self, path: impl Into<PathBuf>, source: io::Error) {
        self.failures.push(SaveFailure { path: path.into(), source });
    }
}

impl Workspace {
    /// Writes created and modified files, links and new folders into `folder`, and deletes nothing.
    /// One failure does not stop the rest, so look at [`Saved::failures`].
    ///
    /// Each file appears whole, by a rename once it is on the disk. A link that stands in `folder`
    /// is never followed: a file of its name replaces it, and files below it fail. So does a file
    /// that would replace one that was hidden from the job. Modes lose their special bits and the
    /// umask's. Holes and hard links are kept, so no more is written than the quota plus the
    /// granted files that the job changed or moved.
    pub fn save(&mut self, folder: &Dir) -> Result<Saved, SaveError> {
        self.save_except(folder, &[])
    }

    /// Saves as [`save`](Self::save) does, but leaves each of the `spared` paths in `folder` as it
    /// is.
    pub fn save_except(&mut self, folder: &Dir, spared: &[PathBuf]) -> Result<Saved, SaveError> {
        beneath::folder(folder, Path::new("")).map_err(SaveError)?;
        let mut saved = Saved::default();
        let ToSave { folders, leaves } = self.select_for(folder, spared, &mut saved);
        self.write_out(folder, &folders, leaves, &mut saved);
        Ok(saved)
    }

    /// Returns the job's new and changed entries that may go into `folder`, and records the rest in
    /// `saved`.
    pub(crate) fn select_for(
        &mut self,
        folder: &Dir,
        spared: &[PathBuf],
        saved: &mut Saved,
    ) -> ToSave {
        let mut difference = self.total_difference();
        difference.changes.retain(|(_, node)| node.is_some());
        // The folder may be a granted one, and the job may go on.
        if let Err(error) = self.copy_bases_before(&difference, folder, None) {
            saved.fail(".", error);
            return ToSave::default();
        }
        let mut leaves = self.leaves_for(&mut difference, folder, saved);
        leaves.retain(|(path, leaf)| {
            let harms = spared.contains(path) || self.would_replace_hidden(folder, path, leaf);
            if harms {
                saved.fail(
                    path,
                    io::Error::other("it would replace a file that was hidden from the job"),
                );
            }
            !harms
        });
        ToSave { folders: difference.folders, leaves }
    }

    /// Returns the files and links of `difference` that may go into `folder`, and records the rest
    /// in `saved`.
    pub(crate) fn leaves_for(
        &mut self,
        difference: &mut Difference,
        folder: &Dir,
        saved: &mut Saved,
    ) -> Vec<(PathBuf, Leaf)> {
        let screened = self.screen_git(difference, folder);
        for (path, error) in difference.unreadable.drain(..) {
            saved.fail(path, error);
        }
        let mut leaves = Vec::new();
        let mut links = BTreeMap::new();
        for (change, node) in &difference.changes {
            let Some(id) = *node else { continue };
            let path = &change.path;
            match self.leaf(id).and_then(|leaf| Ok((leaf.target(&mut self.disk)?, leaf))) {
                Ok((target, leaf)) => {
                    if let Some(target) = target {
                        links.insert(path.clone(), target);
                    }
                    leaves.push((path.clone(), leaf));
                }
                Err(error) => saved.fail(path, error),
            }
        }
        let may_leave = |(path, _): &mut (PathBuf, Leaf)| {
            links.get(path).is_some_and(|target| !stays_inside(folder, &links, path, target))
        };
        saved.skipped.extend(leaves.extract_if(.., may_leave).map(|(path, _)| path));
        screened.rewrite(&mut leaves);
        saved.git_settings = screened.left_out;
        leaves
    }

    pub(crate) fn write_out(
        &mut self,
        folder: &Dir,
        folders: &[(PathBuf, u16)],
        leaves: Vec<(PathBuf, Leaf)>,
        saved: &mut Saved,
    ) {
        // All is staged before anything is replaced: `folder` may be the granted one, and one
        // file's bytes may come from a file that another is about to replace.
        let mut stager = Stager::new(TempPrefix::random(), Modes::Masked);
        let mut staged = Vec::new();
        for (path, leaf) in leaves {
            match stager.stage(&mut self.disk, folder, &path, &leaf, |_| true) {
                Ok(file) => staged.push((path, file)),
                Err(error) => saved.fail(path, error),
            }
        }
        if let Err(error) = stager.flush() {
            for (_, file) in &staged {
                file.discard(folder);
            }
            saved.fail(".", error);
            return;
        }
        for (path, mode) in folders {
            if let Err(error) = make_folder(folder, path, *mode) {
                saved.fail(path, error);
            }
        }
        for (path, file) in staged {
            match file.publish(folder, &path, true) {
                Ok(()) => saved.written.push(path),
                Err(error) => saved.fail(path, error),
            }
        }
        let changed = saved.written.iter().chain(folders.iter().map(|(path, _)| path));
        if let Err(error) = flush_names(folder, changed) {
            saved.fail(".", error);
        }
    }

    /// Whether `folder` has at `path` the very file that the working directory's grant hides there.
    fn would_replace_hidden(&mut self, folder: &Dir, path: &Path, leaf: &Leaf) -> bool {
        let Some(granted) = self.grants().folder.clone() else { return false };
        if !self.grants().patterns.hides(path, false) {
            return false;
        }
        let [Ok(Some(hidden)), Ok(Some(there))] =
            [&*granted.dir, folder].map(|within| beneath::entry_at(within, path))
        else {
            return false;
        };
        // An earlier save or application may have put the job's own file there.
        let is_own = self.observations.knows(NodeId::WORKSPACE, path, &hidden.stamp())
            || (hidden.stamp().modified == leaf.attributes.modified
                && Origin::found(&granted.dir, path.into(), &hidden)
                    .is_some_and(|origin| self.has_bytes_of(leaf, origin)));
        hidden.identity() == there.identity() && !is_own
    }

    pub(crate) fn has_bytes_of(&mut self, leaf: &Leaf, origin: Origin) -> bool {
        origin.kind == leaf.kind()
            && leaf.content.equals(&mut self.disk, &origin.into()).unwrap_or(false)
    }
}
