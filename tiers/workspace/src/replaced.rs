//! Nodes that have just been replaced under their last name.
//!
//! A guest's kernel looks a name up and then opens the node, and another process can rename a file
//! over it in between. For the rename to be atomic, the old node must still answer. So it is kept
//! for a while, outside the table of nodes and the quota, and comes back if a request names it.

use std::collections::{BTreeSet, VecDeque};

use rung_wire::file::{Errno, NodeId, Request};

use crate::checkpoints::addresses_of;
use crate::node::Node;
use crate::store::BLOCK;
use crate::tree::Workspace;

const MAX_NODES: usize = 4096;
/// The most written blocks that replaced nodes hold, apart from the newest node's.
const MAX_BLOCKS: u64 = (64 << 20) / BLOCK;

#[derive(Default)]
pub(crate) struct Replaced {
    /// The ids of the nodes in `kept`, and of replaced nodes that are still open.
    ids: BTreeSet<NodeId>,
    /// The replaced nodes that have left the table, oldest first.
    kept: VecDeque<(NodeId, Node)>,
    blocks: u64,
}

fn blocks(node: &Node) -> u64 {
    node.content().map_or(0, |content| content.blocks.len() as u64)
}

impl Workspace {
    /// Drops a name of the node `id` that now stands for another node.
    pub(crate) fn replace_name(&mut self, id: NodeId) -> Result<(), Errno> {
        if self.node(id)?.names == 1 {
            self.replaced.ids.insert(id);
        }
        self.drop_name(id)
    }

    /// Disposes of a node that has left the table.
    pub(crate) fn release_node(&mut self, id: NodeId, node: Node) {
        self.disk.usage.nodes.give_back(node.is_counted.into());
        self.disk.usage.blocks.give_back(blocks(&node));
        if !self.replaced.ids.contains(&id) {
            return self.free_blocks(&node);
        }
        while self.replaced.kept.len() >= MAX_NODES || self.replaced.blocks > MAX_BLOCKS {
            self.free_oldest();
        }
        self.replaced.blocks += blocks(&node);
        self.replaced.kept.push_back((id, node));
    }

    /// Puts back the replaced node that `request` names, if it fits in the quota. The caller must
    /// [`collect`](Self::collect) it afterwards.
    pub(crate) fn reinsert_replaced(&mut self, request: &Request) -> Option<NodeId> {
        let (Request::GetAttr(id)
        | Request::SetAttr(id, _)
        | Request::ReadLink(id)
        | Request::Open(id)
        | Request::Read { node: id, .. }
        | Request::List { node: id, .. }) = *request
        else {
            return None;
        };
        if !self.replaced.ids.contains(&id) || self.nodes.contains_key(&id) {
            return None;
        }
        let at = self.replaced.kept.iter().rposition(|(other, _)| *other == id)?;
        let node = &self.replaced.kept[at].1;
        let space = self.disk.usage.space();
        if blocks(node) > space.free_bytes / BLOCK || u64::from(node.is_counted) > space.free_nodes
        {
            return None;
        }
        let (_, node) = self.replaced.kept.remove(at)?;
        self.replaced.blocks -= blocks(&node);
        self.disk.usage.blocks.take(blocks(&node));
        self.disk.usage.nodes.take(node.is_counted.into());
        self.nodes.insert(id, node);
        Some(id)
    }

    /// Frees all replaced nodes. Whatever copies, pins or swaps the table of nodes does this first.
    pub(crate) fn free_replaced(&mut self) {
        while !self.replaced.kept.is_empty() {
            self.free_oldest();
        }
        self.replaced.ids.clear();
    }

    fn free_oldest(&mut self) {
        let Some((id, node)) = self.replaced.kept.pop_front() else { return };
        self.replaced.ids.remove(&id);
        self.replaced.blocks -= blocks(&node);
        self.free_blocks(&node);
    }

    fn free_blocks(&mut self, node: &Node) {
        for address in addresses_of(node) {
            self.disk.store.release(address);
        }
    }
}
