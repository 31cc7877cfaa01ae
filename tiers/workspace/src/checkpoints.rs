//! Named states of the working directory and the `rw` mounts.

use std::collections::{BTreeMap, BTreeSet};

use rung_api::{CommandHint, ErrorCode, Hint};
use rung_wire::file::NodeId;

use crate::content::Disk;
use crate::lower::Lower;
use crate::mounts::Access;
use crate::node::{Body, Node};
use crate::store::BLOCK;
use crate::tree::Workspace;

pub(crate) const MAX_CHECKPOINTS: usize = 16;
const MAX_NAME: usize = 64;
/// The checkpoints together may hold this many times the quota.
const QUOTA_MULTIPLE: u64 = 2;

/// Why a checkpoint cannot be saved or restored. Nothing has changed.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message shows its fields")]
pub enum CheckpointError {
    #[error("{name:?} is not a name for a checkpoint")]
    BadName { name: String },
    #[error("there is no checkpoint {name:?}")]
    Unknown { name: String },
    #[error("the checkpoint {name:?} ended when changes were applied to an rw mount")]
    Applied { name: String },
    #[error("a session can have only {MAX_CHECKPOINTS} checkpoints")]
    TooMany,
    #[error("the checkpoints would hold more than {QUOTA_MULTIPLE} times the disk limit")]
    NoRoom,
    #[error("the files of the checkpoint {name:?} no longer fit in the disk limit")]
    OverQuota { name: String },
}

impl CheckpointError {
    /// Returns what the user can do about the error.
    pub fn hint(&self) -> Hint {
        match self {
            Self::BadName { .. } => "use 1 to 64 letters, digits, `.`, `_` and `-`".into(),
            Self::Unknown { .. } => {
                "save one of that name first; applying to an rw mount ends them all".into()
            }
            Self::Applied { .. } => CommandHint::UndoApplied.into(),
            Self::TooMany | Self::NoRoom => {
                "use the name of an earlier one, which replaces it".into()
            }
            Self::OverQuota { .. } => {
                "delete files in /tmp, and close deleted files that are open".into()
            }
        }
    }
}

impl From<CheckpointError> for rung_api::Error {
    fn from(error: CheckpointError) -> Self {
        let hint = error.hint();
        Self::wrap(ErrorCode::Invalid, error).hint(hint)
    }
}

#[derive(Default)]
pub(crate) struct Checkpoints {
    /// The checkpoints, oldest first. Each is a workspace that no guest uses, and that shares the
    /// live workspace's blocks.
    pub saved: Vec<(String, Workspace)>,
    /// The names of the checkpoints that the last apply ended.
    outdated: Vec<String>,
}

impl Checkpoints {
    pub fn fork(&self) -> Self {
        let saved = self.saved.iter().map(|(name, tree)| (name.clone(), tree.snapshot()));
        Self { saved: saved.collect(), outdated: self.outdated.clone() }
    }

    /// Ends all checkpoints, since the host files under them have been replaced.
    pub fn outdate(&mut self) {
        if !self.saved.is_empty() {
            self.outdated = self.saved.drain(..).map(|(name, _)| name).collect();
        }
    }
}

/// Returns the addresses of the blocks that the job wrote in `nodes`.
pub(crate) fn addresses(nodes: &BTreeMap<NodeId, Node>) -> impl Iterator<Item = u64> {
    nodes.values().flat_map(addresses_of)
}

/// Returns the addresses of the blocks that the job wrote in one node.
pub(crate) fn addresses_of(node: &Node) -> impl Iterator<Item = u64> {
    node.content().into_iter().flat_map(|content| content.blocks.values().copied())
}

impl Workspace {
    /// Saves the state of the working directory and the `rw` mounts, in place of any checkpoint of
    /// that name. It copies no data. Checkpoints outlive forks and pauses, but not an
    /// [application](Self::apply) that changes anything.
    pub fn save_checkpoint(&mut self, name: &str) -> Result<(), CheckpointError> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if !(1..=MAX_NAME).contains(&name.len()) || !name.chars().all(is_plain) {
            return Err(CheckpointError::BadName { name: name.into() });
        }
        let others = || self.checkpoints.saved.iter().filter(|(other, _)| other != name);
        if others().count() >= MAX_CHECKPOINTS {
            return Err(CheckpointError::TooMany);
        }
        let snapshot = self.snapshot();
        let mut held = BTreeSet::new();
        for tree in others().map(|(_, tree)| tree).chain([&snapshot]) {
            held.extend(addresses(&tree.nodes));
        }
        if held.len() as u64 > self.disk.usage.quota().bytes / BLOCK * QUOTA_MULTIPLE {
            return Err(CheckpointError::NoRoom);
        }
        self.remove_checkpoint(name);
        self.checkpoints.saved.push((name.into(), snapshot));
        Ok(())
    }

    /// Makes the working directory and the `rw` mounts as they were at a checkpoint. All
    /// checkpoints stay, later ones too.
    ///
    /// A file that has not changed since keeps its id and its opens, and so does a folder that is
    /// still there. Any other id is unknown from now on, and what comes back has a new one. A guest
    /// that caches names must be told to forget them.
    pub fn restore_checkpoint(&mut self, name: &str) -> Result<(), CheckpointError> {
        let Checkpoints { saved, outdated } = &self.checkpoints;
        let name = name.to_owned();
        let Some(at) = saved.iter().position(|(other, _)| *other == name) else {
            return Err(if outdated.contains(&name) {
                CheckpointError::Applied { name }
            } else {
                CheckpointError::Unknown { name }
            });
        };
        if !self.return_to(saved[at].1.snapshot()) {
            return Err(CheckpointError::OverQuota { name });
        }
        // The checkpoint takes the new ids, so that a second rollback does not invalidate them too.
        self.checkpoints.saved[at].1 = self.snapshot();
        Ok(())
    }

    /// Removes a checkpoint and frees its blocks. Returns whether there was one of that name.
    pub fn remove_checkpoint(&mut self, name: &str) -> bool {
        let before = self.checkpoints.saved.len();
        self.checkpoints.saved.retain(|(other, _)| other != name);
        self.checkpoints.saved.len() < before
    }

    /// Returns the names of the checkpoints, oldest first.
    pub fn checkpoints(&self) -> Vec<String> {
        self.checkpoints.saved.iter().map(|(name, _)| name.clone()).collect()
    }

    /// Whether checkpoints include `node`. They leave out `/tmp` on every tier, since a VM's `/tmp`
    /// is not in the workspace.
    pub(crate) fn is_covered(&self, node: &Node) -> bool {
        node.names > 0
            && node.root != NodeId::TMP
            && self.grants().access(node.root) != Some(Access::ReadOnly)
    }

    /// Returns a workspace with the nodes that checkpoints include, none of them open, and with
    /// empty roots for the other trees.
    fn snapshot(&self) -> Self {
        let copy = |(id, node): (&NodeId, &Node)| {
            if self.is_covered(node) {
                Some((*id, Node { opens: 0, ..node.clone() }))
            } else if node.root == *id {
                Some((*id, Node::new(Body::Directory(Box::default()), node.mode, *id)))
            } else {
                None
            }
        };
        let nodes = self.nodes.iter().filter_map(copy).collect();
        let mut disk =
            Disk::new(self.grants().clone(), self.disk.store.pool.clone(), self.disk.usage.quota());
        for address in addresses(&nodes) {
            disk.store.adopt(address);
        }
        let written = self.written.clone();
        let observations = self.observations.clone();
        let mut snapshot = Self { written, observations, ..Self::of(nodes, self.last_id, disk) };
        // A subset of what fits in the quota fits too.
        snapshot.disk.usage = snapshot.usage_of(&snapshot.nodes).unwrap_or(self.disk.usage.clone());
        snapshot
    }

    /// Lets `work` add nodes to each checkpoint, under ids that nothing else will get.
    pub(crate) fn each_checkpoint(&mut self, work: impl Fn(&mut Self)) {
        for (_, tree) in &mut self.checkpoints.saved {
            tree.last_id = self.last_id;
            work(tree);
            self.last_id = tree.last_id;
        }
    }

    /// Closes the cached descriptors of granted files, which a saved checkpoint does not need.
    pub(crate) fn close_host_files(&mut self) {
        self.disk.lower = Lower::new(self.grants().clone());
    }
}
