//! Reports what has changed in the working directory since the last report.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rung_wire::file::{NodeId, Timestamp};

use crate::changes::{Change, ChangeKind};
use crate::tree::Workspace;

/// The state at the last report of each path that differed from the grants.
#[derive(Clone, Default)]
pub(crate) struct Reported {
    pub paths: BTreeMap<PathBuf, (ChangeKind, Option<(NodeId, Timestamp)>)>,
    /// Whether anything may have changed since the last report.
    pub is_stale: bool,
}

impl Workspace {
    /// Returns the [changes](Self::changes) since the previous call to this method.
    pub fn new_changes(&mut self) -> Vec<Change> {
        if !std::mem::take(&mut self.reported.is_stale) {
            return Vec::new();
        }
        let mut before = std::mem::take(&mut self.reported.paths);
        let mut changes = Vec::new();
        for (change, id) in self.total_difference().changes {
            let stamp = id.and_then(|id| Some((id, self.nodes.get(&id)?.times.changed)));
            self.reported.paths.insert(change.path.clone(), (change.kind, stamp));
            let kind = match before.remove(&change.path) {
                None => change.kind,
                Some((_, old)) if old == stamp => continue,
                Some(_) if stamp.is_none() => ChangeKind::Deleted,
                Some((ChangeKind::Deleted, _)) => ChangeKind::Created,
                Some(_) => ChangeKind::Modified,
            };
            changes.push(Change { kind, ..change });
        }
        // These paths are back to how they were granted.
        for (path, (was, _)) in before {
            let kind = match was {
                ChangeKind::Created => ChangeKind::Deleted,
                ChangeKind::Modified => ChangeKind::Modified,
                ChangeKind::Deleted => ChangeKind::Created,
            };
            changes.push(Change { size: self.size_at(&path).unwrap_or(0), path, kind });
        }
        changes.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        changes
    }

    fn size_at(&mut self, path: &std::path::Path) -> Option<u64> {
        let id = self.resolve(path)?;
        Some(self.nodes.get(&id)?.content()?.size())
    }
}
