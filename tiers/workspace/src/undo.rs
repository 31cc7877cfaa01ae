//! Rolls a workspace back to the start of a cell. Named checkpoints are separate.

use std::collections::{BTreeMap, BTreeSet};

use rung_wire::file::NodeId;

use crate::node::Node;
use crate::observations::Observations;
use crate::quota::Usage;
use crate::tree::Workspace;

#[derive(Default)]
pub(crate) enum Undo {
    #[default]
    Off,
    /// Nothing has changed since the checkpoint.
    Armed,
    /// The state at the checkpoint, copied before the first change.
    Saved {
        nodes: BTreeMap<NodeId, Node>,
        usage: Usage,
        written: BTreeSet<NodeId>,
        observations: Observations,
    },
}

impl Workspace {
    /// Makes the present state the one that [`roll_back`](Self::roll_back) returns to. It costs
    /// nothing until the next change, which copies the table of nodes. Blocks are copied as they
    /// are overwritten, so the scratch file can hold twice the quota.
    pub fn checkpoint(&mut self) {
        self.keep_changes();
        self.undo = Undo::Armed;
    }

    /// Keeps the changes since [`checkpoint`](Self::checkpoint), and forgets that checkpoint.
    pub fn keep_changes(&mut self) {
        self.free_replaced();
        self.disk.store.unpin();
        self.undo = Undo::Off;
    }

    /// Returns to the state at [`checkpoint`](Self::checkpoint), and forgets that checkpoint.
    pub fn roll_back(&mut self) {
        if let Undo::Saved { nodes, usage, written, observations } = std::mem::take(&mut self.undo)
        {
            self.nodes = nodes;
            self.disk.usage = usage;
            self.written = written;
            self.observations = observations;
            // The replaced nodes' blocks are pinned, or else are freed here.
            self.replaced = Default::default();
            self.disk.store.return_to_pinned();
        }
    }

    pub(crate) fn prepare_change(&mut self) {
        if matches!(self.undo, Undo::Armed) {
            self.free_replaced();
            self.undo = Undo::Saved {
                nodes: self.nodes.clone(),
                usage: self.disk.usage.clone(),
                written: self.written.clone(),
                observations: self.observations.clone(),
            };
            self.disk.store.pin();
        }
    }
}
