//! Returning to a checkpoint under a guest that still holds ids and open files.
//!
//! As after a pause, a file whose bytes differ gets a new id, so that no cache or descriptor of the
//! guest mixes two versions.

use std::collections::{BTreeMap, BTreeSet};

use rung_wire::file::{Kind, NodeId, Staleness};

use crate::beneath::as_path;
use crate::checkpoints::addresses;
use crate::node::{Body, Node, Slot};
use crate::quota::Usage;
use crate::tree::Workspace;
use crate::walk::Dentry;

/// Whether a guest that holds the id of `now` may go on with `then`.
fn is_same(now: &Node, then: &Node) -> bool {
    // Every request that alters a file moves its change time.
    let state = |node: &Node| {
        (node.times.changed, node.names, node.content().map(|content| content.size()))
    };
    (now.kind(), now.root) == (then.kind(), then.root)
        && now.names > 0
        && (now.kind() == Kind::Directory || state(now) == state(then))
}

impl Workspace {
    /// Returns the workspace to the checkpoint `past`. Returns false, and changes nothing, if the
    /// result would be over the quota.
    pub(crate) fn return_to(&mut self, mut past: Self) -> bool {
        self.free_replaced();
        for root in self.granted_roots() {
            for dentry in self.walk(root) {
                self.carry_over(&mut past, &dentry);
            }
        }
        let covered =
            std::mem::take(&mut past.nodes).into_iter().filter(|(_, node)| self.is_covered(node));
        let mut nodes = self.renumber(covered.collect());
        // A deleted file that is still open is dropped if the checkpoint brings it back, since no
        // two files share a block.
        let returning: BTreeSet<_> = addresses(&nodes).collect();
        let comes_back = |node: &Node| {
            let mut blocks = node.content().into_iter().flat_map(|content| content.blocks.values());
            node.names == 0 && blocks.any(|address| returning.contains(address))
        };
        let others =
            self.nodes.iter().filter(|(_, node)| !self.is_covered(node) && !comes_back(node));
        nodes.extend(others.map(|(id, node)| (*id, node.clone())));
        let then: BTreeSet<_> = addresses(&nodes).collect();
        // Only a damaged stream could still make two files share a block.
        let is_sound = then.len() == addresses(&nodes).count();
        let Some(usage) = self.usage_of(&nodes).filter(|_| is_sound) else { return false };

        // To the checkpoint of a cell, this is a change like any other.
        self.prepare_change();
        let now: BTreeSet<_> = addresses(&self.nodes).collect();
        for address in then.difference(&now) {
            self.disk.store.adopt(*address);
        }
        for address in now.difference(&then) {
            self.disk.store.release(*address);
        }
        self.disk.usage = usage;
        for (id, node) in std::mem::replace(&mut self.nodes, nodes) {
            if node.is_cached && !self.nodes.contains_key(&id) {
                self.note_stale(node.root, id, Staleness::Gone);
            } else if node.kind() == Kind::Directory {
                self.note_stale(node.root, id, Staleness::Folder);
            }
        }
        self.observations.trees = past.observations.trees;
        self.written.extend(past.written);
        self.reported.is_stale = true;
        true
    }

    /// Adds to `past` a granted name that the job has since only looked at, so that its id stays
    /// good.
    fn carry_over(&self, past: &mut Self, dentry: &Dentry) -> Option<()> {
        let node = self.nodes.get(&dentry.node).filter(|node| self.is_covered(node))?;
        let origin = node.origin.clone()?;
        let name = dentry.name();
        let above = past.nodes.get(&dentry.parent)?.origin.as_ref()?;
        let folder = past.directory(dentry.parent).ok()?;
        let is_unmet = !past.nodes.contains_key(&dentry.node)
            && !folder.entries.contains_key(name)
            && !folder.removed.contains(name)
            && folder
                .granted
                .as_ref()
                .is_none_or(|names| names.binary_search_by(|n| n[..].cmp(name)).is_ok());
        let fresh = Node::granted(origin.clone(), node.root);
        if !is_unmet || origin.path != above.path.join(as_path(name)) || !is_same(node, &fresh) {
            return None;
        }
        let slot = Slot { node: dentry.node, cursor: None, on_host: true };
        past.directory_mut(dentry.parent).ok()?.entries.insert(name.into(), slot);
        past.nodes.insert(dentry.node, fresh);
        past.set_parent(dentry.node, dentry.parent, name.len());
        past.observations.set(
            node.root,
            &origin.path,
            self.observations.get(node.root, &origin.path)?,
        );
        Some(())
    }

    /// Assigns new ids to the nodes of `past` that differ from the present ones. The others keep
    /// their ids and their open counts.
    fn renumber(&mut self, past: BTreeMap<NodeId, Node>) -> BTreeMap<NodeId, Node> {
        let mut new_ids = BTreeMap::new();
        for (id, then) in &past {
            if !self.nodes.get(id).is_some_and(|now| is_same(now, then)) {
                self.last_id += 1;
                new_ids.insert(*id, NodeId(self.last_id));
            }
        }
        let renamed = |id: NodeId| new_ids.get(&id).copied().unwrap_or(id);
        let mut nodes = BTreeMap::new();
        for (id, mut node) in past {
            let id = renamed(id);
            node.opens = self.nodes.get(&id).map_or(0, |now| now.opens);
            node.is_cached = self.nodes.get(&id).is_some_and(|now| now.is_cached);
            if let Body::Directory(folder) = &mut node.body {
                for slot in folder.entries.values_mut() {
                    slot.node = renamed(slot.node);
                }
                folder.above = folder.above.map(|(parent, length)| (renamed(parent), length));
                // A listing that is under way holds a cursor, which must not come up again.
                folder.made = folder.made.max(self.directory(id).map_or(0, |now| now.made));
            }
            nodes.insert(id, node);
        }
        nodes
    }

    /// Returns how much of the quota `nodes` use, or `None` if they do not fit.
    pub(crate) fn usage_of(&self, nodes: &BTreeMap<NodeId, Node>) -> Option<Usage> {
        let old = &self.disk.usage;
        let mut usage = Usage::new(self.disk.usage.quota());
        let fits = nodes.values().all(|node| {
            usage.blocks.claim(node.content().map_or(0, |content| content.blocks.len() as u64))
                && usage.nodes.claim(u64::from(node.is_counted) + node.names.saturating_sub(1))
                && usage.opens.claim(node.opens)
        });
        usage.blocks.hit = old.blocks.hit;
        usage.nodes.hit = old.nodes.hit;
        usage.opens.hit = old.opens.hit;
        fits.then_some(usage)
    }
}
