//! Finding out what has changed in the workspace: for cells' results, and for contexts' histories.

use std::collections::BTreeMap;
use std::ffi::OsString;

use rung_tiers::{Change, ChangeKind, block_in_place};

use super::{ContextId, Turn};

/// The changes that no cell's result has listed yet, by path.
#[derive(Default)]
pub(super) struct UnreportedChanges(BTreeMap<OsString, Change>);

impl UnreportedChanges {
    /// Adds a change, which follows any earlier one at its path.
    fn add(&mut self, change: Change) {
        let path = change.path.as_os_str().to_owned();
        let kind = match (self.0.remove(&path).map(|earlier| earlier.kind), change.kind) {
            (Some(ChangeKind::Created), ChangeKind::Deleted) => return,
            (Some(ChangeKind::Created), _) => ChangeKind::Created,
            (Some(ChangeKind::Deleted), ChangeKind::Created) => ChangeKind::Modified,
            (_, kind) => kind,
        };
        self.0.insert(path, Change { kind, ..change });
    }
}

impl Turn<'_> {
    /// Takes in what the host has changed in the granted files.
    pub(super) fn refresh_files(&mut self) {
        let workspace = &mut self.files.workspace;
        if workspace.grants().has_host_files() {
            block_in_place(|| workspace.refresh());
        } else {
            workspace.refresh();
        }
    }

    /// Takes note of what commands and the VM have changed, if there have been any.
    pub(super) fn collect_foreign_changes(&mut self) {
        if std::mem::take(&mut self.files.has_run_commands) || self.sandboxes.vm.is_some() {
            self.collect_changes(None);
        }
    }

    /// Takes note of the workspace's new changes. Each context in wasm but their `author` hears of them.
    fn collect_changes(&mut self, author: Option<&ContextId>) {
        for change in self.files.workspace.new_changes() {
            let others = self.sandboxes.wasm.iter_mut().filter(|(id, _)| Some(*id) != author);
            for (_, context) in others {
                context.note_foreign_change(&change.path);
            }
            self.files.unreported.add(change);
        }
    }

    /// Returns the changes since the last cell's result, for that of a cell in the context `author`.
    pub(super) fn report_changes(&mut self, author: &ContextId) -> Vec<Change> {
        self.collect_changes(Some(author));
        std::mem::take(&mut self.files.unreported.0).into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use ChangeKind::{Created, Deleted, Modified};

    use super::*;

    #[test]
    fn two_changes_at_one_path_are_reported_as_one() {
        for (first, second, both) in [
            (Created, Modified, Some(Created)),
            (Created, Deleted, None),
            (Modified, Deleted, Some(Deleted)),
            (Deleted, Created, Some(Modified)),
        ] {
            let mut changes = UnreportedChanges::default();
            changes.add(Change { path: "a".into(), kind: first, size: 1 });
            changes.add(Change { path: "a".into(), kind: second, size: 2 });
            let reported = changes.0.into_values().next();
            assert_eq!(reported, both.map(|kind| Change { path: "a".into(), kind, size: 2 }));
        }
    }
}
