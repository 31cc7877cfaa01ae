//! The changes to one host folder that an application or an undo makes, and the making of them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;

use crate::beneath::{self, Found};
use crate::content::Disk;
use crate::journal::{ApplyError, failed};
use crate::leaf::Leaf;
use crate::save::SaveFailure;
use crate::staging::{Staged, Stager, flush_names, make_folder, remove};

/// What is to be at a path.
pub(crate) enum Want {
    Nothing,
    Folder(u16),
    Leaf(Leaf),
}

/// One path's change. It is never from a folder to a folder.
pub(crate) struct Move {
    pub from: Option<Found>,
    pub to: Want,
}

/// Dropping it removes the temporary files that are left.
pub(crate) struct Batch {
    pub host: PathBuf,
    pub folder: Arc<Dir>,
    /// A folder comes before what is in it.
    pub moves: BTreeMap<PathBuf, Move>,
    staged: BTreeMap<PathBuf, Staged>,
}

impl Batch {
    pub fn new(host: PathBuf, folder: Arc<Dir>) -> Self {
        Self { host, folder, moves: BTreeMap::new(), staged: BTreeMap::new() }
    }

    pub fn standing(&self, path: &Path) -> Result<Option<Found>, ApplyError> {
        beneath::standing(&self.folder, path).map_err(failed("read", self.host.join(path)))
    }

    pub fn add(&mut self, path: &Path, from: Option<Found>, to: Want) {
        self.moves.insert(path.into(), Move { from, to });
    }

    /// Adds a file or link that has been staged already.
    pub fn add_staged(&mut self, path: &Path, from: Option<Found>, leaf: Leaf, staged: Staged) {
        self.add(path, from, Want::Leaf(leaf));
        self.staged.insert(path.into(), staged);
    }

    /// Writes every new file under a temporary name.
    pub fn stage(&mut self, stager: &mut Stager, disk: &mut Disk) -> Result<(), ApplyError> {
        for (path, change) in &self.moves {
            if let Want::Leaf(leaf) = &change.to {
                let stays = |above: &Path| !self.moves.contains_key(above);
                let staged = stager.stage(disk, &self.folder, path, leaf, stays);
                self.staged
                    .insert(path.clone(), staged.map_err(failed("write", self.host.join(path)))?);
            }
        }
        stager.flush().map_err(failed("write to", &self.host))
    }

    /// The host paths where something else stands than when the moves were planned.
    pub fn overtaken(&self) -> impl Iterator<Item = PathBuf> {
        let moves = self.moves.iter().filter(|(path, change)| self.check(path, change).is_err());
        moves.map(|(path, _)| self.host.join(path))
    }

    fn check(&self, path: &Path, change: &Move) -> io::Result<()> {
        match (&change.from, beneath::standing(&self.folder, path)?) {
            (None, None) => Ok(()),
            (Some(then), Some(now)) if then.stamp().matches(&now.stamp()) => Ok(()),
            _ => Err(io::Error::other("the host has just changed it")),
        }
    }

    /// Makes all the moves that it can, each after a last look, and flushes them.
    pub fn carry_out(&mut self) -> Vec<SaveFailure> {
        let (mut failures, mut blocked) = (Vec::new(), BTreeSet::new());
        let mut fail =
            |path: &Path, source| failures.push(SaveFailure { path: path.into(), source });
        for (path, change) in self.moves.iter().rev() {
            // A rename replaces a file in one step, so that its name is never missing.
            if let Some(old) = &change.from
                && (old.is_folder() || !matches!(change.to, Want::Leaf(_)))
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
                (Want::Folder(mode), _) => make_folder(&self.folder, path, *mode),
                (_, Some(staged)) => (if replaces { self.check(path, change) } else { Ok(()) })
                    .inspect_err(|_| staged.discard(&self.folder))
                    .and_then(|()| staged.publish(&self.folder, path, replaces)),
                (_, None) => Ok(()),
            };
            made.unwrap_or_else(|error| fail(path, error));
        }
        flush_names(&self.folder, self.moves.keys())
            .unwrap_or_else(|error| fail(".".as_ref(), error));
        self.discard_staged();
        failures
    }

    pub fn discard_staged(&mut self) {
        std::mem::take(&mut self.staged).values().for_each(|file| file.discard(&self.folder));
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.discard_staged();
    }
}
