//! Changes to the working directory that have been applied, and so no longer differ from the host.
//! They are still the job's changes, to be listed and saved.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rung_wire::file::{Kind, NodeId};

use crate::changes::ChangeKind::{self, Created, Deleted, Modified};
use crate::changes::{Change, Difference};
use crate::tree::Workspace;

#[derive(Clone, Default)]
pub(crate) struct AppliedChanges {
    pub changes: BTreeMap<PathBuf, ChangeKind>,
    pub folders: BTreeSet<PathBuf>,
}

/// Combines two successive changes at one path into one. Returns `None` if they cancel out.
fn combined(earlier: Option<ChangeKind>, later: ChangeKind) -> Option<ChangeKind> {
    match (earlier, later) {
        (Some(Created), Deleted) => None,
        (None, _) | (_, Deleted) => Some(later),
        (Some(Created), _) => Some(Created),
        _ => Some(Modified),
    }
}

impl Workspace {
    pub(crate) fn note_applied(&mut self, difference: &Difference) {
        for (change, _) in &difference.changes {
            let kind = combined(self.applied.changes.remove(&change.path), change.kind);
            if let Some(kind) = kind {
                self.applied.changes.insert(change.path.clone(), kind);
            }
        }
        for path in &difference.removed_folders {
            self.applied.folders.remove(path);
        }
        self.applied.folders.extend(difference.folders.iter().map(|(path, _)| path.clone()));
    }

    /// Returns all that the job has changed in the working directory, applied or not.
    pub(crate) fn total_difference(&mut self) -> Difference {
        let mut total = self.difference(NodeId::WORKSPACE);
        let AppliedChanges { mut changes, mut folders } = self.applied.clone();
        total.changes.retain_mut(|(change, _)| {
            let Some(kind) = combined(changes.remove(&change.path), change.kind) else {
                return false;
            };
            change.kind = kind;
            true
        });
        for (path, kind) in changes {
            let id = if kind == Deleted { None } else { self.resolve(&path) };
            match id.and_then(|id| Some(self.nodes.get(&id)?.content()?.size())) {
                Some(size) => total.changes.push((Change { path, kind, size }, id)),
                None if kind == Created => {}
                None => total.changes.push((Change { path, kind: Deleted, size: 0 }, None)),
            }
        }
        for (path, _) in &total.folders {
            folders.remove(path);
        }
        for path in folders {
            let node = self.resolve(&path).and_then(|id| self.nodes.get(&id));
            if let Some(folder) = node.filter(|node| node.kind() == Kind::Directory) {
                total.folders.push((path, folder.mode));
            }
        }
        total.sort();
        total
    }
}
