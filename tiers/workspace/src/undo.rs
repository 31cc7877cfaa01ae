//! Taking back all that has been done since the start of a cell. Named checkpoints are apart.

use std::collections::{BTreeMap, BTreeSet};

use rung_wire::file::NodeId;

use crate::node::Node;
use crate::quota::Usage;
use crate::sightings::Sightings;
use crate::tree::Workspace;

#[derive(Default)]
pub(crate) enum Undo {
    #[default]
    Off,
    /// Nothing has changed since the checkpoint.
    Armed,
    Saved(BTreeMap<NodeId, Node>, Usage, BTreeSet<NodeId>, Sightings),
}

impl Workspace {
    /// Makes this the state that [`roll_back`](Self::roll_back) returns to. It costs nothing until
    /// the next change, which copies the table of nodes. Blocks are copied as they are overwritten,
    /// so the scratch file can hold twice the quota.
    pub fn checkpoint(&mut self) {
        self.keep_changes();
        self.undo = Undo::Armed;
    }

    /// Forgets the checkpoint.
    pub fn keep_changes(&mut self) {
        self.free_replaced();
        self.disk.store.unpin();
        self.undo = Undo::Off;
    }

    /// Returns to the checkpoint, and forgets it.
    pub fn roll_back(&mut self) {
        if let Undo::Saved(nodes, usage, written, sightings) = std::mem::take(&mut self.undo) {
            (self.nodes, self.disk.usage, self.written) = (nodes, usage, written);
            self.sightings = sightings;
            // Their blocks are pinned, or else are freed here.
            self.replaced = Default::default();
            self.disk.store.return_to_pinned();
        }
    }

    pub(crate) fn prepare_change(&mut self) {
        if matches!(self.undo, Undo::Armed) {
            self.free_replaced();
            let (usage, sightings) = (self.disk.usage.clone(), self.sightings.clone());
            self.undo = Undo::Saved(self.nodes.clone(), usage, self.written.clone(), sightings);
            self.disk.store.pin();
        }
    }
}
