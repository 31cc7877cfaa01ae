//! What the job has observed at the host's paths in `rw` mounts. An apply replaces nothing else.
//!
//! Observations are kept by path, apart from the nodes, since a node goes when the job deletes it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rung_wire::file::{Kind, NodeId, Timestamp};

use crate::beneath;
use crate::lower::Origin;
use crate::mounts::Access;
use crate::node::{Node, now};
use crate::seek::LookupResult;
use crate::stamp::Stamp;
use crate::tree::Workspace;
use crate::version::Version;
use crate::walk::Dentry;

#[derive(Clone, Copy)]
pub(crate) struct Observation {
    pub stamp: Stamp,
    /// Whether the host had changed the file since the job began, and the job has not read it.
    pub has_unread_change: bool,
}

#[derive(Clone)]
pub(crate) struct Observations {
    /// When the job began, resumed, or last had its changes applied.
    pub began: Timestamp,
    /// For each root, the files and links that were looked up, and all that was applied.
    pub trees: BTreeMap<NodeId, BTreeMap<PathBuf, Observation>>,
}

impl Observations {
    pub fn new() -> Self {
        Self { began: now(), trees: BTreeMap::new() }
    }

    pub fn get(&self, root: NodeId, path: &Path) -> Option<Observation> {
        self.trees.get(&root)?.get(path).copied()
    }

    pub fn set(&mut self, root: NodeId, path: &Path, observation: Observation) {
        self.trees.entry(root).or_default().insert(path.into(), observation);
    }

    pub fn forget(&mut self, root: NodeId, path: &Path) {
        if let Some(paths) = self.trees.get_mut(&root) {
            paths.remove(path);
        }
    }

    pub fn keep_only(&mut self, root: NodeId, dentries: &[Dentry]) {
        let kept: BTreeSet<_> = dentries.iter().map(|dentry| &dentry.path).collect();
        if let Some(paths) = self.trees.get_mut(&root) {
            paths.retain(|path, _| kept.contains(path));
        }
    }

    /// Whether `stamp` matches what the job observed at `path`.
    pub fn knows(&self, root: NodeId, path: &Path, stamp: &Stamp) -> bool {
        self.get(root, path).is_some_and(|seen| seen.stamp.matches(stamp))
    }

    pub fn note_read(&mut self, node: &Node) {
        if let (Some(paths), Some(origin)) = (self.trees.get_mut(&node.root), &node.origin)
            && let Some(observation) = paths.get_mut(&origin.path)
        {
            observation.has_unread_change = false;
        }
    }

    /// Notes that the host has changed what the job had seen at `path`.
    pub fn note_unread(&mut self, root: NodeId, path: &Path) {
        if let Some(observation) = self.trees.get_mut(&root).and_then(|paths| paths.get_mut(path)) {
            observation.has_unread_change = true;
        }
    }

    fn record(&mut self, root: NodeId, path: &Path, stamp: Stamp) {
        // A time in the future is from another machine's clock, and tells nothing.
        let has_unread_change = stamp.changed > self.began && stamp.changed <= now();
        self.set(root, path, Observation { stamp, has_unread_change });
    }
}

impl Workspace {
    /// Records that the job has looked `origin` up.
    pub(crate) fn observe(&mut self, root: NodeId, origin: &Origin) {
        if origin.kind != Kind::Directory && self.grants().access(root) == Some(Access::ReadWrite) {
            self.observations.record(root, &origin.path, origin.stamp());
        }
    }

    /// Records the host's entry that the granted file `name` covers in the working directory, and
    /// would replace if it were changed.
    pub(crate) fn observe_covered(&mut self, name: &Path) {
        let root = NodeId::WORKSPACE;
        match self.stamp_at(root, name).filter(|stamp| stamp.kind != Some(Kind::Directory)) {
            Some(stamp) if !self.grants().patterns.hides(name, false) => {
                self.observations.record(root, name, stamp);
            }
            _ => self.observations.forget(root, name),
        }
    }

    /// Notes that the host has the job's own work at `path`.
    pub(crate) fn observe_applied(&mut self, root: NodeId, path: &Path) {
        if let Some(stamp) = self.stamp_at(root, path) {
            self.observations.set(root, path, Observation { stamp, has_unread_change: false });
        }
    }

    /// After a resume, accepts the host's file as the one that was observed, if the job has left it
    /// alone or its bytes match. The folder may be a copy by now, with other inodes.
    pub(crate) fn observe_after_resume(
        &mut self,
        id: NodeId,
        version: Option<&Version>,
        is_untouched: bool,
    ) {
        let Ok(Node { root, origin: Some(origin), .. }) = self.node(id) else { return };
        let root = *root;
        let origin = origin.clone();
        let is_proved =
            origin.kind == Kind::Symlink || matches!(version, Some(Version::Digested(..)));
        if origin.kind == Kind::File && version.is_none() && is_untouched {
            return self.observe_covered(&origin.path);
        }
        for path in origin.links_elsewhere.iter().chain([&origin.path]) {
            if let (Some(old), Some(stamp)) =
                (self.observations.get(root, path), self.stamp_at(root, path))
                && (is_untouched || (is_proved && stamp.mode == old.stamp.mode))
            {
                let has_unread_change = old.has_unread_change && !is_untouched;
                self.observations.set(root, path, Observation { stamp, has_unread_change });
            }
        }
    }

    fn stamp_at(&self, root: NodeId, path: &Path) -> Option<Stamp> {
        let is_writable = self.grants().access(root) == Some(Access::ReadWrite);
        let folder = self.grants().folder_of(root).filter(|_| is_writable)?;
        Some(beneath::entry_at(&folder.dir, path).ok()??.stamp())
    }

    /// Returns what is granted as `name`, or else a hidden entry that is still as the job itself
    /// applied it.
    pub(crate) fn known_child(
        &self,
        root: NodeId,
        parent: &Origin,
        name: &[u8],
    ) -> Option<Arc<Origin>> {
        match self.grants().seek(parent, name).ok()? {
            LookupResult::Given(origin) | LookupResult::Shown(origin) => Some(origin),
            LookupResult::Hidden(it) if self.observations.knows(root, &it.path, &it.stamp()) => {
                Some(it)
            }
            LookupResult::Hidden(_) | LookupResult::Absent => None,
        }
    }
}
