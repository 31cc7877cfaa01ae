//! Tracks an index that the job's git has refreshed without staging anything, as `git status` does.
//!
//! A refreshed index is not the job's work, so it is replaced when the host's index changes.
//! Otherwise the job would have the host's new commits beside its own old index, and its next
//! commit would revert them.

use std::path::Path;
use std::sync::Arc;

use rung_wire::file::{NodeId, Timestamp};

use super::index::Index;
use super::{Git, is_index_name};
use crate::lower::Origin;
use crate::node::Node;
use crate::tree::Workspace;

#[derive(Clone)]
pub(super) struct RefreshedIndex {
    /// The host's index.
    origin: Arc<Origin>,
    /// When the job's index was last written.
    modified: Timestamp,
}

impl Git {
    /// Returns the host's index of which `node` is only a refreshed copy, if it is one.
    pub fn host_index_of(&self, id: NodeId, node: &Node) -> Option<&Arc<Origin>> {
        let refreshed = self.refreshed_indexes.get(&id)?;
        (node.names == 1 && node.times.modified == refreshed.modified).then_some(&refreshed.origin)
    }

    pub fn refreshed_indexes(&self) -> Vec<NodeId> {
        self.refreshed_indexes.keys().copied().collect()
    }
}

impl Workspace {
    /// Records `new`, which is being renamed over `old`, if it is a refreshed index.
    pub(crate) fn note_new_index(&mut self, new: NodeId, old: NodeId) -> Option<()> {
        let node = self.nodes.get(&old)?;
        let origin = node.unedited_origin().or(self.git.host_index_of(old, node));
        let origin =
            origin.filter(|origin| is_index_name(&origin.path) && origin.is_in_folder()).cloned();
        self.git.refreshed_indexes.remove(&old);
        let origin = Arc::new(Origin { is_racy: false, ..Origin::clone(&*origin?) });
        let before = self.parse_index(old, &origin.path)?;
        if before.stages_the_same(&self.parse_index(new, &origin.path)?) {
            let modified = self.nodes.get(&new)?.times.modified;
            self.git.refreshed_indexes.retain(|id, _| self.nodes.contains_key(id));
            self.git.refreshed_indexes.insert(new, RefreshedIndex { origin, modified });
        }
        Some(())
    }

    /// Reads the node `id` as the index at `path` of its tree.
    pub(super) fn parse_index(&mut self, id: NodeId, path: &Path) -> Option<Index> {
        let root = self.nodes.get(&id)?.root;
        Index::parse(&self.read_git_node(id)?, |name| {
            let shared = self.resolve_in(root, &path.with_file_name(name))?;
            self.read_git_node(shared)
        })
    }
}
