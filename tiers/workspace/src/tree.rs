//! The table of nodes, filled from the grants as names are looked up.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rung_wire::file::{Errno, NodeId};

use crate::applied::AppliedChanges;
use crate::beneath::as_path;
use crate::checkpoints::Checkpoints;
use crate::content::Disk;
use crate::git::Git;
use crate::grants::Grants;
use crate::hidden::HiddenPaths;
use crate::lower::{Origin, errno};
use crate::mounts::MAX_MOUNTS;
use crate::node::{Body, Directory, Node, Slot};
use crate::observations::Observations;
use crate::pool::Pool;
use crate::quota::Quota;
use crate::refresh::GuestCache;
use crate::replaced::Replaced;
use crate::reported::Reported;
use crate::seek::LookupResult;
use crate::sharing::Sharing;
use crate::undo::Undo;

/// The ids up to this one are reserved for the roots of trees.
pub(crate) const FIRST_IDS: u64 = NodeId::TMP.0 + MAX_MOUNTS as u64;

/// One job's working directory, `/tmp` and mounts. Dropping it drops all that the job wrote.
pub struct Workspace {
    /// The nodes by id. This is not a hash map, whose seed would cost a system call.
    pub(crate) nodes: BTreeMap<NodeId, Node>,
    pub(crate) last_id: u64,
    pub(crate) disk: Disk,
    /// The roots of the trees that may have changed.
    pub(crate) written: BTreeSet<NodeId>,
    pub(crate) reported: Reported,
    pub(crate) applied: AppliedChanges,
    pub(crate) observations: Observations,
    pub(crate) hidden_paths: HiddenPaths,
    pub(crate) undo: Undo,
    pub(crate) checkpoints: Checkpoints,
    pub(crate) replaced: Replaced,
    /// The open files that the job made where it had deleted the host's, with their paths.
    pub(crate) recreated: BTreeMap<NodeId, PathBuf>,
    pub(crate) guest_cache: GuestCache,
    pub(crate) sharing: Sharing,
    pub(crate) git: Git,
}

impl Workspace {
    /// Starts a workspace, without touching the host's files. Written data beyond 4 MiB goes to one
    /// unnamed file in `scratch_folder`, which is made with mode 0700 when that first happens.
    pub fn new(grants: &Grants, quota: Quota, scratch_folder: PathBuf) -> Self {
        // The job may write to its working directory even if the host's folder is read-only.
        let root = Node { mode: 0o755, ..Node::granted(grants.root_origin(), NodeId::WORKSPACE) };
        let tmp = Node::new(Body::Directory(Box::default()), 0o1777, NodeId::TMP);
        let disk = Disk::new(grants.clone(), Arc::new(Pool::new(scratch_folder)), quota);
        let nodes = BTreeMap::from([(NodeId::WORKSPACE, root), (NodeId::TMP, tmp)]);
        let mut workspace = Self::of(nodes, FIRST_IDS, disk);
        workspace.mount_all(&grants.mounts);
        workspace
    }

    /// Returns a workspace with these nodes and no history.
    pub(crate) fn of(nodes: BTreeMap<NodeId, Node>, last_id: u64, disk: Disk) -> Self {
        Self {
            nodes,
            last_id,
            disk,
            written: BTreeSet::new(),
            reported: Reported::default(),
            applied: AppliedChanges::default(),
            observations: Observations::new(),
            hidden_paths: HiddenPaths::default(),
            undo: Undo::Off,
            checkpoints: Checkpoints::default(),
            replaced: Replaced::default(),
            recreated: BTreeMap::new(),
            guest_cache: GuestCache::default(),
            sharing: Sharing::default(),
            git: Git::default(),
        }
    }

    /// Returns the job's grants, less any granted file that has been applied over.
    pub fn grants(&self) -> &Grants {
        &self.disk.lower.grants
    }

    /// Whether the quota has refused any request.
    pub fn hit_quota(&self) -> bool {
        self.disk.usage.hit()
    }

    /// Whether the quota has refused a request for lack of bytes, as opposed to inodes.
    pub fn hit_bytes(&self) -> bool {
        self.disk.usage.blocks.hit
    }

    /// Clears [`hit_quota`](Self::hit_quota) and [`scratch_failure`](Self::scratch_failure).
    pub fn forget_refusals(&mut self) {
        self.disk.usage.forget_hits();
        self.disk.store.failure = None;
    }

    /// Returns why the scratch folder last refused a write, if it has. The guest saw only an error
    /// number, and the fault is the host's.
    pub fn scratch_failure(&self) -> Option<&str> {
        self.disk.store.failure.as_deref()
    }

    pub(crate) fn node(&self, id: NodeId) -> Result<&Node, Errno> {
        self.nodes.get(&id).ok_or(Errno::NotFound)
    }

    pub(crate) fn node_mut(&mut self, id: NodeId) -> Result<&mut Node, Errno> {
        self.nodes.get_mut(&id).ok_or(Errno::NotFound)
    }

    pub(crate) fn directory(&self, id: NodeId) -> Result<&Directory, Errno> {
        match &self.node(id)?.body {
            Body::Directory(directory) => Ok(directory),
            _ => Err(Errno::NotDirectory),
        }
    }

    pub(crate) fn directory_mut(&mut self, id: NodeId) -> Result<&mut Directory, Errno> {
        match &mut self.node_mut(id)?.body {
            Body::Directory(directory) => Ok(directory),
            _ => Err(Errno::NotDirectory),
        }
    }

    pub(crate) fn add(&mut self, node: Node) -> NodeId {
        self.last_id += 1;
        self.nodes.insert(NodeId(self.last_id), node);
        NodeId(self.last_id)
    }

    /// Frees a node if nothing names it or holds it open.
    pub(crate) fn collect(&mut self, id: NodeId) {
        if self.nodes.get(&id).is_some_and(|node| node.names == 0 && node.opens == 0)
            && let Some(node) = self.nodes.remove(&id)
        {
            self.release_node(id, node);
        }
    }

    /// Returns the granted folder that shows through a directory, unless that has been removed.
    pub(crate) fn backing(&self, id: NodeId) -> Option<Arc<Origin>> {
        self.nodes.get(&id).filter(|node| node.names > 0)?.origin.clone()
    }

    /// Returns the node that a valid name has in a directory.
    pub(crate) fn find(&mut self, parent: NodeId, name: &[u8]) -> Result<Option<NodeId>, Errno> {
        let directory = self.directory(parent)?;
        if let Some(slot) = directory.entries.get(name) {
            return Ok(Some(slot.node));
        }
        let unlisted =
            |names: &Arc<[Vec<u8>]>| names.binary_search_by(|n| n[..].cmp(name)).is_err();
        if directory.removed.contains(name) || directory.granted.as_ref().is_some_and(unlisted) {
            return Ok(None);
        }
        let Some(backing) = self.backing(parent) else { return Ok(None) };
        let root = self.node(parent)?.root;
        let origin = match self.grants().seek(&backing, name).map_err(errno)? {
            LookupResult::Given(file) => {
                self.observe_covered(&file.path);
                file
            }
            LookupResult::Shown(origin) => {
                self.observe(root, &origin);
                origin
            }
            LookupResult::Hidden(origin) => {
                self.note_hidden(root, &origin.path);
                return Ok(None);
            }
            LookupResult::Absent => {
                self.observations.forget(root, &backing.path.join(as_path(name)));
                return Ok(None);
            }
        };
        let node = self.add(Node::granted(origin, root));
        let slot = Slot { node, cursor: None, on_host: true };
        self.directory_mut(parent)?.entries.insert(name.into(), slot);
        self.set_parent(node, parent, name.len());
        Ok(Some(node))
    }

    /// Records that `node` is now in `parent`, under a name of `name_length` bytes.
    pub(crate) fn set_parent(&mut self, node: NodeId, parent: NodeId, name_length: usize) {
        let mut reach = 0;
        let mut above = Some((parent, name_length));
        if let Ok(directory) = self.directory_mut(node) {
            directory.above = above;
            reach = directory.reach;
        }
        while let Some((id, name_length)) = above {
            reach += 1 + name_length;
            match self.directory_mut(id) {
                Ok(directory) if directory.reach < reach => {
                    directory.reach = reach;
                    above = directory.above;
                }
                _ => break,
            }
        }
    }

    /// Returns the directories above `id`, nearest first, each with the length of the name that
    /// leads back.
    pub(crate) fn ancestors(&self, id: NodeId) -> impl Iterator<Item = (NodeId, usize)> {
        let above = |id| self.directory(id).ok()?.above;
        std::iter::successors(above(id), move |(id, _)| above(*id))
    }

    /// Returns the sorted names that a directory started with. The host's folder is listed only
    /// once.
    pub(crate) fn granted_names(&mut self, id: NodeId) -> io::Result<Arc<[Vec<u8>]>> {
        let (Some(backing), Ok(directory)) = (self.backing(id), self.directory(id)) else {
            return Ok(Arc::default());
        };
        if let Some(names) = &directory.granted {
            return Ok(names.clone());
        }
        let mut names = self.disk.lower.grants.candidates(&backing)?;
        // What the job has seen stays, even if the host has removed it since.
        let seen = directory.entries.iter().filter(|(_, slot)| slot.cursor.is_none());
        names.extend(seen.map(|(name, _)| name.clone()));
        names.sort_unstable();
        names.dedup();
        let names: Arc<[_]> = names.into();
        if let Ok(directory) = self.directory_mut(id) {
            directory.granted = Some(names.clone());
        }
        Ok(names)
    }
}
