//! Checks a mount's changes against the host's present files, before anything is written.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rung_wire::file::{Kind, NodeId};

use crate::batch::{Batch, Desired};
use crate::beneath::{self, HostEntry, folders_above};
use crate::changes::Difference;
use crate::journal::ApplyError;
use crate::leaf::Leaf;
use crate::lower::Origin;
use crate::mounts::Mount;
use crate::save::Saved;
use crate::tree::Workspace;

/// The host paths that prevent an apply.
#[derive(Default)]
pub(crate) struct Conflicts {
    pub changed: BTreeSet<PathBuf>,
    pub hidden: BTreeSet<PathBuf>,
}

impl Conflicts {
    pub fn into_result(self) -> Result<(), ApplyError> {
        if !self.hidden.is_empty() {
            Err(ApplyError::Hidden { paths: self.hidden.into_iter().collect() })
        } else if !self.changed.is_empty() {
            Err(ApplyError::Conflict { paths: self.changed.into_iter().collect() })
        } else {
            Ok(())
        }
    }
}

struct Planner<'a> {
    workspace: &'a mut Workspace,
    root: NodeId,
    batch: Batch,
    conflicts: &'a mut Conflicts,
    /// The host's files whose bytes survive in a file that the job moved or appended to.
    carried: BTreeSet<PathBuf>,
    /// Folders that the job removed, but that stay because they hold files that it was not shown.
    kept: BTreeSet<PathBuf>,
    /// Paths that will be folders once the batch has run, or that are already conflicts.
    cleared: BTreeSet<PathBuf>,
}

impl Workspace {
    /// Plans the batch that makes a mount's host folder match the job's. The batch is valid only if
    /// nothing is added to `conflicts`. What is left out is recorded in `saved`.
    pub(crate) fn plan(
        &mut self,
        mount: &Mount,
        difference: &mut Difference,
        saved: &mut Saved,
        conflicts: &mut Conflicts,
    ) -> Result<Batch, ApplyError> {
        let root = mount.root;
        let folder = &mount.folder;
        let leaves = self.leaves_for(difference, &folder.dir, saved);
        let named = self.nodes.values().filter(|node| node.root == root && node.names > 0);
        let carried = named.filter_map(|node| {
            let origin = node.origin.as_ref()?;
            (node.content()?.base_size == origin.size).then(|| origin.path.clone())
        });
        let mut planner = Planner {
            carried: carried.collect(),
            workspace: self,
            root,
            batch: Batch::new(folder.path.clone(), folder.dir.clone()),
            conflicts,
            kept: BTreeSet::new(),
            cleared: BTreeSet::new(),
        };
        for (change, _) in difference.changes.iter().filter(|(_, node)| node.is_none()) {
            planner.delete(&change.path)?;
        }
        difference.removed_folders.iter().try_for_each(|path| planner.remove_folder(path))?;
        for (path, mode) in &difference.folders {
            planner.ensure_parents(path)?;
            planner.make_folder(path, *mode, true)?;
        }
        for (path, leaf) in leaves {
            planner.ensure_parents(&path)?;
            planner.write(&path, leaf)?;
        }
        saved.kept = planner.kept.into_iter().collect();
        Ok(planner.batch)
    }
}

impl Planner<'_> {
    /// Whether the host's entry at `path` is hidden from the job. A file that the job itself
    /// applied under a hidden name is not, until the host changes it.
    fn is_hidden(&self, path: &Path, found: &HostEntry) -> bool {
        self.workspace.grants().patterns.hides(path, found.is_folder())
            && !self.workspace.observations.knows(self.root, path, &found.stamp())
    }

    /// Whether replacing `found` loses nothing that the job does not know of.
    fn is_known(&self, path: &Path, found: &HostEntry) -> bool {
        self.workspace.observations.get(self.root, path).is_some_and(|seen| {
            seen.stamp.matches(&found.stamp())
                && (!seen.has_unread_change || self.carried.contains(path))
        })
    }

    fn saw_leaf(&self, path: &Path) -> bool {
        let seen = self.workspace.observations.get(self.root, path);
        seen.is_some_and(|seen| seen.stamp.kind != Some(Kind::Directory))
    }

    fn add_conflict(&mut self, path: &Path, is_hidden: bool) {
        let list = if is_hidden { &mut self.conflicts.hidden } else { &mut self.conflicts.changed };
        list.insert(self.batch.host.join(path));
    }

    fn delete(&mut self, path: &Path) -> Result<(), ApplyError> {
        match self.batch.entry_at(path)? {
            None => {}
            // The job deleted a granted file that covered this entry.
            Some(found)
                if !self.saw_leaf(path) && (found.is_folder() || self.is_hidden(path, &found)) => {}
            Some(found) if self.is_known(path, &found) => {
                self.batch.add(path, Some(found), Desired::Nothing)
            }
            Some(_) => self.add_conflict(path, false),
        }
        Ok(())
    }

    /// Plans the removal of a folder. The deletions of its contents must have been planned already.
    fn remove_folder(&mut self, path: &Path) -> Result<(), ApplyError> {
        let Some(found) = self.batch.entry_at(path)? else { return Ok(()) };
        let all_go =
            |inside: Vec<PathBuf>| inside.iter().all(|child| self.batch.moves.contains_key(child));
        if !found.is_folder() {
            self.add_conflict(path, false);
        } else if beneath::children(&self.batch.folder, path).is_ok_and(all_go) {
            self.batch.add(path, Some(found), Desired::Nothing);
        } else {
            self.kept.insert(path.into());
        }
        Ok(())
    }

    /// Plans to create again any folder above `path` that the host has removed.
    fn ensure_parents(&mut self, path: &Path) -> Result<(), ApplyError> {
        let unknown: Vec<_> =
            folders_above(path).take_while(|above| !self.cleared.contains(*above)).collect();
        unknown.into_iter().rev().try_for_each(|above| self.make_folder(above, 0o777, false))
    }

    fn make_folder(&mut self, path: &Path, mode: u16, is_new: bool) -> Result<(), ApplyError> {
        self.cleared.insert(path.into());
        if let Some(deletion) = self.batch.moves.get_mut(path) {
            deletion.to = Desired::Folder(mode);
            return Ok(());
        }
        match self.batch.entry_at(path)? {
            None => self.batch.add(path, None, Desired::Folder(mode)),
            Some(found) if is_new && self.is_hidden(path, &found) => self.add_conflict(path, true),
            Some(found) if found.is_folder() => {}
            Some(_) => self.add_conflict(path, false),
        }
        Ok(())
    }

    fn write(&mut self, path: &Path, leaf: Leaf) -> Result<(), ApplyError> {
        if let Some(removal) = self.batch.moves.get_mut(path) {
            removal.to = Desired::Leaf(leaf);
            return Ok(());
        }
        match self.batch.entry_at(path)? {
            None if self.saw_leaf(path) => self.add_conflict(path, false),
            None => self.batch.add(path, None, Desired::Leaf(leaf)),
            Some(found) if found.is_folder() => {
                // A folder also stays for a file that the host changed, which is the better reason.
                let host = self.batch.host.join(path);
                let is_changed = self
                    .conflicts
                    .changed
                    .range(host.clone()..)
                    .next()
                    .is_some_and(|changed| changed.starts_with(&host));
                self.add_conflict(
                    path,
                    self.is_hidden(path, &found) || (self.kept.contains(path) && !is_changed),
                );
            }
            Some(found) => {
                let is_hidden = self.is_hidden(path, &found);
                if (!is_hidden && self.is_known(path, &found)) || self.is_copy(path, &found, &leaf)
                {
                    self.batch.add(path, Some(found), Desired::Leaf(leaf));
                } else {
                    self.add_conflict(path, is_hidden);
                }
            }
        }
        Ok(())
    }

    /// Whether the host has the job's own file already, as after saving into the same folder.
    fn is_copy(&mut self, path: &Path, found: &HostEntry, leaf: &Leaf) -> bool {
        let stamp = found.stamp();
        let is_same_file = self
            .workspace
            .observations
            .get(self.root, path)
            .is_some_and(|seen| seen.stamp.inode == stamp.inode);
        let origin = Origin::found(&self.batch.folder, path.into(), found);
        // A job that was granted a hidden file by name could forge a matching copy of it.
        let is_given =
            self.workspace.grants().files.contains_key(path.as_os_str().as_encoded_bytes());
        !(is_same_file || (is_given && self.is_hidden(path, found)))
            && stamp.modified == leaf.attributes.modified
            && origin.is_some_and(|origin| self.workspace.has_bytes_of(leaf, origin))
    }
}
