//! A batch of changes to one host folder, for an apply or an undo.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;

use crate::beneath::{self, HostEntry};
use crate::content::Disk;
use crate::journal::{ApplyError, failed};
use crate::leaf::Leaf;
use crate::save::SaveFailure;
use crate::staging::{Staged, Stager, flush_names, make_folder, remove};

/// What a path should hold once its batch has been executed.
pub(crate) enum Desired {
    Nothing,
    Folder(u16),
    Leaf(Leaf),
}

/// The change to one path. It never turns a folder into a folder.
pub(crate) struct PathChange {
    pub from: Option<HostEntry>,
    pub to: Desired,
}

/// The planned changes to one host folder. Dropping a batch removes its remaining temporary files.
pub(crate) struct Batch {
    pub host: PathBuf,
    pub folder: Arc<Dir>,
    /// The change for each path. A folder sorts before its contents.
    pub moves: BTreeMap<PathBuf, PathChange>,
    staged: BTreeMap<PathBuf, Staged>,
}

impl Batch {
    pub fn new(host: PathBuf, folder: Arc<Dir>) -> Self {
        Self { host, folder, moves: BTreeMap::new(), staged: BTreeMap::new() }
    }

    pub fn entry_at(&self, path: &Path) -> Result<Option<HostEntry>, ApplyError> {
        beneath::entry_at(&self.folder, path).map_err(failed("read", self.host.join(path)))
    }

    pub fn add(&mut self, path: &Path, from: Option<HostEntry>, to: Desired) {
        self.moves.insert(path.into(), PathChange { from, to });
    }

    /// Adds a file or link that has been staged already.
    pub fn add_staged(&mut self, path: &Path, from: Option<HostEntry>, leaf: Leaf, staged: Staged) {
        self.add(path, from, Desired::Leaf(leaf));
        self.staged.insert(path.into(), staged);
    }

    /// Writes every new file under a temporary name.
    pub fn stage(&mut self, stager: &mut Stager, disk: &mut Disk) -> Result<(), ApplyError> {
        for (path, change) in &self.moves {
            if let Desired::Leaf(leaf) = &change.to {
                let stays = |above: &Path| !self.moves.contains_key(above);
                let staged = stager.stage(disk, &self.folder, path, leaf, stays);
                self.staged
                    .insert(path.clone(), staged.map_err(failed("write", self.host.join(path)))?);
            }
        }
        stager.flush().map_err(failed("write to", &self.host))
    }

    /// Returns the host paths whose entries have changed since the batch was planned.
    pub fn changed_since_planning(&self) -> impl Iterator<Item = PathBuf> {
        let moves = self.moves.iter().filter(|(path, change)| self.check(path, change).is_err());
        moves.map(|(path, _)| self.host.join(path))
    }

    fn check(&self, path: &Path, change: &PathChange) -> io::Result<()> {
        match (&change.from, beneath::entry_at(&self.folder, path)?) {
            (None, None) => Ok(()),
            (Some(then), Some(now)) if then.stamp().matches(&now.stamp()) => Ok(()),
            _ => Err(io::Error::other("the host has just changed it")),
        }
    }

    /// Makes and flushes every change that it can, checking each path once more first. Returns the
    /// failures.
    pub fn execute(&mut self) -> Vec<SaveFailure> {
        let mut failures = Vec::new();
        let mut blocked = BTreeSet::new();
        let mut fail =
            |path: &Path, source| failures.push(SaveFailure { path: path.into(), source });
        for (path, change) in self.moves.iter().rev() {
            // A rename replaces a file in one step, so that its name is never missing.
            if let Some(old) = &change.from
                && (old.is_folder() || !matches!(change.to, Desired::Leaf(_)))
                && let Err(error) = self
                    .check(path, change)
                    .and_then(|()| remove(&self.folder, path, old.is_folder()))
            {
                blocked.insert(path);
                fail(path, error);
            }
        }
        for (path, change) in self.moves.iter().filter(|(path, _)| !blocked.contains(path)) {
            let replaces = change.from.as_ref().is_some_and(|old| !old.is_folder());
            let made = match (&change.to, self.staged.remove(path)) {
                (Desired::Folder(mode), _) => make_folder(&self.folder, path, *mode),
                (_, Some(staged)) => {
                    let unchanged = if replaces { self.check(path, change) } else { Ok(()) };
                    unchanged
                        .inspect_err(|_| staged.discard(&self.folder))
                        .and_then(|()| staged.publish(&self.folder, path, replaces))
                }
                (_, None) => Ok(()),
            };
            if let Err(error) = made {
                fail(path, error);
            }
        }
        if let Err(error) = flush_names(&self.folder, self.moves.keys()) {
            fail(".".as_ref(), error);
        }
        self.discard_staged();
        failures
    }

    pub fn discard_staged(&mut self) {
        for file in std::mem::take(&mut self.staged).values() {
            file.discard(&self.folder);
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.discard_staged();
    }
}
