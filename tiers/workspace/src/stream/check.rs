//! Checks that the nodes of a stream form trees, and derives the fields that the stream leaves out.

use rung_wire::file::{Kind, NodeId};

use super::decoder::MAX_STREAM_PATH;
use super::{LoadError, Result, require};
use crate::tree::{FIRST_IDS, Workspace};

impl Workspace {
    /// Counts each node's names, sets each folder's parent, and charges the quota.
    pub(super) fn link_nodes(&mut self) -> Result<()> {
        let missing = |_| LoadError::Damaged("a node is missing");
        let mut roots = self.granted_roots();
        roots.insert(NodeId::TMP);
        require(self.last_id >= FIRST_IDS, "an id is used twice")?;
        let mut pending = Vec::new();
        for &root in &roots {
            let node = self.node_mut(root).map_err(missing)?;
            require(node.root == root && node.kind() == Kind::Directory, "a tree has no top")?;
            node.names = 1;
            pending.push((root, root, 0));
        }
        while let Some((root, parent, depth)) = pending.pop() {
            let entries = self.directory(parent).map_err(missing)?.entries.iter();
            let entries: Vec<_> = entries.map(|(name, slot)| (name.len(), slot.node)).collect();
            for (length, id) in entries {
                if roots.contains(&id) {
                    let is_mount = id > NodeId::TMP && root <= NodeId::TMP;
                    require(is_mount, "a tree is inside itself")?;
                    continue;
                }
                let depth = depth + 1 + length as u64;
                let node = self.node_mut(id).map_err(missing)?;
                require(node.root == root && depth <= MAX_STREAM_PATH, "a node is astray")?;
                node.names += 1;
                let is_first = node.names == 1;
                if let Ok(directory) = self.directory_mut(id) {
                    require(is_first, "a folder has two names")?;
                    directory.above = Some((parent, length));
                    pending.push((root, id, depth));
                }
            }
        }
        for (id, node) in &self.nodes {
            let is_empty = self.directory(*id).ok().is_none_or(|folder| folder.entries.is_empty());
            let is_held = node.names > 0 || (node.opens > 0 && is_empty);
            require(is_held && roots.contains(&node.root), "a node is astray")?;
            let usage = &mut self.disk.usage;
            let share = u64::from(node.is_counted) + node.names.saturating_sub(1);
            let fits = usage.nodes.claim(share) && usage.opens.claim(node.opens);
            require(fits, "they are over their quota")?;
        }
        Ok(())
    }
}
