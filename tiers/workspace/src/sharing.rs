//! One workspace that a VM and wasm contexts use side by side.

use rung_wire::file::{Kind, NodeId, Staleness};

use crate::tree::Workspace;

/// How a workspace is shared with a VM. A fork inherits this, and a pause does not store it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sharing {
    /// Whether another tier may change files that the VM's kernel has cached.
    pub has_other_writers: bool,
    /// Whether `/tmp` is on the VM's own disk.
    pub tmp_is_in_vm: bool,
}

impl Workspace {
    /// Declares that other tiers will write beside a VM, so that its agent keeps asking what is
    /// stale. Call this before the VM gets the workspace: an agent that has been told that nothing
    /// can change asks no more.
    pub fn share_between_tiers(&mut self) {
        self.sharing.has_other_writers = true;
    }

    /// Makes a VM's kernel drop what it has cached of `node`, at the agent's next refresh. Does
    /// nothing if the node has no name and is not open. For a removed name, mark its folder too.
    pub fn mark_stale(&mut self, node: NodeId) {
        let Some(found) = self.nodes.get(&node) else { return };
        if self.guest_cache.is_gone(node) {
            return;
        }
        let how = if found.names == 0 {
            Staleness::Gone
        } else if found.kind() == Kind::Directory {
            Staleness::Folder
        } else {
            Staleness::File
        };
        self.note_stale(found.root, node, how);
    }

    /// Leaves `/tmp` to the VM. From now on a request by path that leads there fails with
    /// [`PathError::Outside`](crate::PathError::Outside), unless it leads on into a mount.
    pub fn give_up_tmp(&mut self) {
        self.sharing.tmp_is_in_vm = true;
    }
}
