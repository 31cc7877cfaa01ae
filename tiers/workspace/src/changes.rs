//! What differs between the working directory and the grants.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rung_wire::file::{Errno, Kind, NodeId};

use crate::beneath::as_path;
use crate::lower::Origin;
use crate::tree::Workspace;

/// A file or symbolic link that is not as it was granted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    /// The path from the working directory. It need not be UTF-8.
    pub path: PathBuf,
    /// What happened at the path.
    pub kind: ChangeKind,
    /// The file's present length in bytes, or zero if it was deleted.
    pub size: u64,
}

/// What happened at a path. A move is a deletion and a creation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChangeKind {
    /// No file or link was there before.
    Created,
    /// The bytes, mode or kind of the file or link differ.
    Modified,
    /// No file or link is there now.
    Deleted,
}

/// How one tree differs from the host. `changes` and `folders` are sorted by the bytes of their
/// paths.
#[derive(Default)]
pub(crate) struct Difference {
    /// Each change, with the node that is there now.
    pub changes: Vec<(Change, Option<NodeId>)>,
    /// What was there before each change, if it was a file or a link.
    pub replaced: BTreeMap<PathBuf, Arc<Origin>>,
    /// Folders where none was, with their modes.
    pub folders: Vec<(PathBuf, u16)>,
    /// Folders that are gone, each after those inside it.
    pub removed_folders: Vec<PathBuf>,
    /// Granted folders that were moved, but that the host would not list.
    pub unreadable: Vec<(PathBuf, io::Error)>,
}

impl Difference {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.folders.is_empty() && self.removed_folders.is_empty()
    }

    pub fn sort(&mut self) {
        let by_bytes =
            |a: &PathBuf, b: &PathBuf| a.as_os_str().as_bytes().cmp(b.as_os_str().as_bytes());
        self.changes.sort_unstable_by(|a, b| by_bytes(&a.0.path, &b.0.path));
        self.folders.sort_unstable_by(|a, b| by_bytes(&a.0, &b.0));
    }
}

/// One path, with what is there now and what was granted there.
struct Pair {
    path: PathBuf,
    now: Option<NodeId>,
    before: Option<Arc<Origin>>,
}

pub(crate) fn io_error(errno: Errno) -> io::Error {
    io::Error::from_raw_os_error(errno.linux())
}

impl Workspace {
    /// Returns the files and links under the working directory that differ from the grants, sorted
    /// by path. A file that ends with the bytes and mode that it began with has not changed. A FIFO
    /// or a socket counts as nothing.
    ///
    /// What has been [applied](Self::apply) is still listed.
    pub fn changes(&mut self) -> Vec<Change> {
        self.total_difference().changes.into_iter().map(|(change, _)| change).collect()
    }

    /// Returns what differs between one tree and the host.
    pub(crate) fn difference(&mut self, root: NodeId) -> Difference {
        let mut found = Difference::default();
        if !self.written.contains(&root) {
            return found;
        }
        let before = self.node(root).ok().and_then(|root| root.origin.clone());
        let mut pending = vec![Pair { path: PathBuf::new(), now: Some(root), before }];
        while let Some(pair) = pending.pop() {
            self.compare(&pair, &mut found);
            if let Err(error) = self.descend(root, &pair, &mut pending) {
                found.unreadable.push((pair.path, error));
            }
        }
        found.sort();
        found.removed_folders.reverse();
        found
    }

    fn compare(&mut self, pair: &Pair, found: &mut Difference) {
        let node = pair.now.and_then(|id| self.nodes.get(&id));
        let was_folder = pair.before.as_ref().is_some_and(|old| old.kind == Kind::Directory);
        if let Some(node) = node.filter(|node| node.kind() == Kind::Directory && !was_folder) {
            found.folders.push((pair.path.clone(), node.mode));
        }
        if was_folder && node.is_none_or(|node| node.kind() != Kind::Directory) {
            found.removed_folders.push(pair.path.clone());
        }
        let now = node.and_then(|node| Some((node, node.content()?)));
        let kind = match (now, pair.before.as_ref().filter(|_| !was_folder)) {
            (None, None) => return,
            (Some(_), None) => ChangeKind::Created,
            (None, Some(_)) => ChangeKind::Deleted,
            (Some((node, content)), Some(old)) => {
                // A file that cannot be read counts as modified.
                if (node.kind(), node.mode) == (old.kind, old.mode)
                    && content.equals(&mut self.disk, old).unwrap_or(false)
                {
                    return;
                }
                ChangeKind::Modified
            }
        };
        if let Some(old) = &pair.before
            && !was_folder
        {
            found.replaced.insert(pair.path.clone(), old.clone());
        }
        let size = now.map_or(0, |(_, content)| content.size());
        found.changes.push((Change { path: pair.path.clone(), kind, size }, now.and(pair.now)));
    }

    /// Queues the entries below `pair` that may differ.
    fn descend(&mut self, root: NodeId, pair: &Pair, pending: &mut Vec<Pair>) -> io::Result<()> {
        let now = pair.now.filter(|id| self.directory(*id).is_ok());
        let before = pair.before.as_ref().filter(|old| old.kind == Kind::Directory);
        let unmoved = now.and_then(|id| self.origin_at(id, &pair.path)).is_some();

        // In a granted folder that has not moved, only the names that the job used can differ.
        let mut names = BTreeSet::new();
        if let Some(id) = now {
            let directory = self.directory(id).map_err(io_error)?;
            names.extend(directory.entries.keys().chain(&directory.removed).cloned());
            if !unmoved {
                names.extend(self.granted_names(id)?.iter().cloned());
            }
        }
        if let Some(before) = before.filter(|_| !unmoved) {
            // If the host will not list the folder, only deletions go unreported.
            names.extend(self.disk.lower.grants.candidates(before).unwrap_or_default());
        }
        for name in names {
            let path = pair.path.join(as_path(&name));
            // What the host has put under one of the job's new names is not the job's to delete.
            let covers = |id| self.directory(id).is_ok_and(|directory| directory.covers(&name));
            let before = before.filter(|_| !unmoved || now.is_some_and(covers));
            let now = now.map_or(Ok(None), |id| self.find(id, &name)).map_err(io_error)?;
            if now.is_some_and(|id| self.is_root(id)) {
                continue;
            }
            let before = now
                .and_then(|id| self.origin_at(id, &path))
                .or_else(|| self.known_child(root, before?, &name));
            pending.push(Pair { path, now, before });
        }
        Ok(())
    }

    /// Returns a node's origin, if it was granted at `path`.
    pub(crate) fn origin_at(&self, id: NodeId, path: &Path) -> Option<Arc<Origin>> {
        self.nodes.get(&id)?.origin.clone().filter(|origin| origin.is_at(path))
    }
}
