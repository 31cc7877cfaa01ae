//! Repairs an index that the job's git has built anew, as `git read-tree` does.
//!
//! A rebuilt index has lost the marks for hidden files, so the job's next commit would delete them.
//! It is replaced by one that has them.

use std::collections::BTreeSet;

use rung_wire::file::{NodeId, Place, Staleness};

use super::index::Index;
use super::is_index_name;
use super::layout::working_tree;
use crate::beneath::{self, as_path};
use crate::content::Content;
use crate::node::{Body, Node};
use crate::tree::Workspace;

impl Workspace {
    /// Marks hidden files again, if `id` is a rebuilt index that has just been renamed to `place`.
    pub(crate) fn mark_rebuilt_index(&mut self, id: NodeId, place: &Place) -> Option<()> {
        if !is_index_name(as_path(&place.name)) {
            return None;
        }
        let root = self.nodes.get(&id).filter(|node| node.names == 1)?.root;
        let git = self.nodes.get(&place.parent)?.origin.clone()?;
        let hosts = self.grants().child(&git, &place.name).ok()??;
        let marked = Index::parse(hosts.filtered.as_ref()?, |_| None)?.entries.into_iter();
        let marked: BTreeSet<_> =
            marked.filter(|entry| entry.skips_worktree()).map(|entry| entry.path).collect();
        let folder = self.grants().folder_of(root)?.dir.clone();
        let tree = working_tree(&folder, &git.path);
        let mut index = self.parse_index(id, &hosts.path)?;
        let mut is_changed = false;
        for entry in &mut index.entries {
            if entry.skips_worktree() || entry.is_in_conflict() || !marked.contains(&entry.path) {
                continue;
            }
            let path = tree.join(as_path(&entry.path));
            if self.grants().patterns.hides(&path, entry.is_folder())
                && beneath::entry_at(&folder, &path).is_ok_and(|found| found.is_some())
                && self.resolve_in(root, &path).is_none()
            {
                entry.set_skips_worktree(true);
                is_changed = true;
            }
        }
        if !is_changed {
            return None;
        }
        self.replace_git_file(id, place, &index.to_bytes())
    }

    /// Puts a new node with `bytes` under the name of `id`, since the guest may have cached the old
    /// node's bytes.
    pub(super) fn replace_git_file(
        &mut self,
        id: NodeId,
        place: &Place,
        bytes: &[u8],
    ) -> Option<()> {
        let (root, mode) = self.nodes.get(&id).map(|node| (node.root, node.mode))?;
        self.disk.usage.nodes.check(1).ok()?;
        let mut content = Content::default();
        content.write(&mut self.disk, 0, bytes).ok()?;
        self.disk.usage.nodes.take(1);
        let new = self.add(Node { is_counted: true, ..Node::new(Body::File(content), mode, root) });
        self.directory_mut(place.parent).ok()?.insert(&place.name, new);
        self.note_stale(root, id, Staleness::Gone);
        self.replace_name(id).ok()
    }
}
