//! Walks the nodes of a tree, and tells which are still exactly what the host has.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rung_wire::file::NodeId;

use crate::beneath::as_path;
use crate::node::Body;
use crate::tree::Workspace;

/// A directory entry: one name of a node, with its path.
pub(crate) struct Dentry {
    pub path: PathBuf,
    pub parent: NodeId,
    pub node: NodeId,
    /// Whether every folder above the entry is the granted folder of that path.
    pub in_place: bool,
}

impl Dentry {
    pub fn name(&self) -> &[u8] {
        self.path.file_name().unwrap_or_default().as_bytes()
    }
}

impl Workspace {
    /// Returns the roots of the trees that show something granted.
    pub(crate) fn granted_roots(&self) -> BTreeSet<NodeId> {
        self.grants().mounts.iter().map(|mount| mount.root).chain([NodeId::WORKSPACE]).collect()
    }

    /// Returns the entries in memory below `root`, each after the folder that holds it, without
    /// other trees.
    pub(crate) fn walk(&self, root: NodeId) -> Vec<Dentry> {
        let mut dentries = Vec::new();
        let mut pending = vec![(root, PathBuf::new(), true)];
        while let Some((parent, above, in_place)) = pending.pop() {
            let Ok(directory) = self.directory(parent) else { continue };
            let in_place = in_place && self.origin_at(parent, &above).is_some();
            for (name, slot) in
                directory.entries.iter().filter(|(_, slot)| !self.is_root(slot.node))
            {
                let path = above.join(as_path(name));
                if self.directory(slot.node).is_ok() {
                    pending.push((slot.node, path.clone(), in_place));
                }
                dentries.push(Dentry { path, parent, node: slot.node, in_place });
            }
        }
        dentries
    }

    /// Returns the files and links among `dentries`, each with all of its names.
    pub(crate) fn leaves<'a>(&self, dentries: &'a [Dentry]) -> BTreeMap<NodeId, Vec<&'a Dentry>> {
        let mut leaves = BTreeMap::<_, Vec<_>>::new();
        for dentry in dentries {
            if self.node(dentry.node).is_ok_and(|node| node.content().is_some()) {
                leaves.entry(dentry.node).or_default().push(dentry);
            }
        }
        leaves
    }

    /// Whether the job has left a file or link as it was granted or last applied: the same bytes,
    /// mode and names. An untouched node is the host's, and any other is the job's.
    pub(crate) fn is_untouched(&self, id: NodeId, names: &[&Dentry]) -> bool {
        let Ok(node) = self.node(id) else { return false };
        let (Some(origin), Body::File(content) | Body::Symlink(content)) =
            (&node.origin, &node.body)
        else {
            return false;
        };
        content.rests_on(origin)
            && !content.is_edited
            && node.mode == origin.mode
            && names.len() == 1 + origin.links_elsewhere.len()
            && names.iter().all(|dentry| dentry.in_place && origin.is_at(&dentry.path))
    }

    /// Returns the node at a path from the working directory.
    pub(crate) fn resolve(&mut self, path: &Path) -> Option<NodeId> {
        self.resolve_in(NodeId::WORKSPACE, path)
    }

    /// Returns the node at a path from the root of a tree.
    pub(crate) fn resolve_in(&mut self, root: NodeId, path: &Path) -> Option<NodeId> {
        let step = |at, name: &std::ffi::OsStr| self.find(at, name.as_bytes()).ok().flatten();
        path.iter().try_fold(root, step)
    }
}
