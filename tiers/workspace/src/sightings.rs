//! What the job has seen at the host's paths in `rw` mounts. Applying replaces nothing else.
//!
//! It is kept by path, apart from the nodes, since a node goes when the job deletes it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rung_wire::file::{Kind, NodeId, Timestamp};

use crate::beneath;
use crate::lower::Origin;
use crate::mounts::Access;
use crate::node::{Node, now};
use crate::seek::Sought;
use crate::stamp::Stamp;
use crate::tree::Workspace;
use crate::version::Version;
use crate::walk::Spot;

#[derive(Clone, Copy)]
pub(crate) struct Sighting {
    pub stamp: Stamp,
    /// Whether the host had changed it since the job began, and the job has not read it.
    pub is_unread_news: bool,
}

#[derive(Clone)]
pub(crate) struct Sightings {
    /// When the job began, resumed, or last had its changes applied.
    pub began: Timestamp,
    /// For each top, the files and links that were looked up, and all that was applied.
    pub trees: BTreeMap<NodeId, BTreeMap<PathBuf, Sighting>>,
}

impl Sightings {
    pub fn new() -> Self {
        Self { began: now(), trees: BTreeMap::new() }
    }

    pub fn get(&self, top: NodeId, path: &Path) -> Option<Sighting> {
        self.trees.get(&top)?.get(path).copied()
    }

    pub fn set(&mut self, top: NodeId, path: &Path, sighting: Sighting) {
        self.trees.entry(top).or_default().insert(path.into(), sighting);
    }

    pub fn forget(&mut self, top: NodeId, path: &Path) {
        if let Some(paths) = self.trees.get_mut(&top) {
            paths.remove(path);
        }
    }

    pub fn keep_only(&mut self, top: NodeId, spots: &[Spot]) {
        let kept: BTreeSet<_> = spots.iter().map(|spot| &spot.path).collect();
        if let Some(paths) = self.trees.get_mut(&top) {
            paths.retain(|path, _| kept.contains(path));
        }
    }

    /// Whether `stamp` is of what the job saw at `path`.
    pub fn knows(&self, top: NodeId, path: &Path, stamp: &Stamp) -> bool {
        self.get(top, path).is_some_and(|seen| seen.stamp.matches(stamp))
    }

    pub fn note_read(&mut self, node: &Node) {
        if let (Some(paths), Some(origin)) = (self.trees.get_mut(&node.root), &node.origin)
            && let Some(sighting) = paths.get_mut(&origin.path)
        {
            sighting.is_unread_news = false;
        }
    }

    /// Notes that the host has changed what the job had seen at `path`.
    pub fn note_unread(&mut self, top: NodeId, path: &Path) {
        if let Some(sighting) = self.trees.get_mut(&top).and_then(|paths| paths.get_mut(path)) {
            sighting.is_unread_news = true;
        }
    }

    fn record(&mut self, top: NodeId, path: &Path, stamp: Stamp) {
        // A time in the future is from another machine's clock, and tells nothing.
        let is_unread_news = stamp.changed > self.began && stamp.changed <= now();
        self.set(top, path, Sighting { stamp, is_unread_news });
    }
}

impl Workspace {
    /// Notes that the job has met `origin`.
    pub(crate) fn sight(&mut self, top: NodeId, origin: &Origin) {
        if origin.kind != Kind::Directory && self.grants().access(top) == Some(Access::ReadWrite) {
            self.sightings.record(top, &origin.path, origin.stamp());
        }
    }

    /// Notes what a granted file covers in the working directory, and would replace if changed.
    pub(crate) fn sight_under(&mut self, name: &Path) {
        let top = NodeId::WORKSPACE;
        match self.stamp_at(top, name).filter(|stamp| stamp.kind != Some(Kind::Directory)) {
            Some(stamp) if !self.grants().patterns.hides(name, false) => {
                self.sightings.record(top, name, stamp);
            }
            _ => self.sightings.forget(top, name),
        }
    }

    /// Notes that the host has the job's own work at `path`.
    pub(crate) fn sight_applied(&mut self, top: NodeId, path: &Path) {
        if let Some(stamp) = self.stamp_at(top, path) {
            self.sightings.set(top, path, Sighting { stamp, is_unread_news: false });
        }
    }

    /// After a pause, takes the host's file for the one that was seen, if the job has left it alone
    /// or the bytes prove it. The folder may be a copy by now, with other inodes.
    pub(crate) fn sight_again(
        &mut self,
        id: NodeId,
        version: Option<&Version>,
        is_untouched: bool,
    ) {
        let Ok(Node { root: top, origin: Some(origin), .. }) = self.node(id) else { return };
        let (top, origin) = (*top, origin.clone());
        let is_proved =
            origin.kind == Kind::Symlink || matches!(version, Some(Version::Digested(..)));
        if origin.kind == Kind::File && version.is_none() && is_untouched {
            return self.sight_under(&origin.path);
        }
        for path in origin.links_elsewhere.iter().chain([&origin.path]) {
            if let (Some(old), Some(stamp)) =
                (self.sightings.get(top, path), self.stamp_at(top, path))
                && (is_untouched || (is_proved && stamp.mode == old.stamp.mode))
            {
                let is_unread_news = old.is_unread_news && !is_untouched;
                self.sightings.set(top, path, Sighting { stamp, is_unread_news });
            }
        }
    }

    fn stamp_at(&self, top: NodeId, path: &Path) -> Option<Stamp> {
        let is_writable = self.grants().access(top) == Some(Access::ReadWrite);
        let folder = self.grants().folder_of(top).filter(|_| is_writable)?;
        Some(beneath::standing(&folder.dir, path).ok()??.stamp())
    }

    /// What is granted as `name`, or else is hidden but still as the job itself applied it.
    pub(crate) fn known_child(
        &self,
        top: NodeId,
        parent: &Origin,
        name: &[u8],
    ) -> Option<Arc<Origin>> {
        match self.grants().seek(parent, name).ok()? {
            Sought::Given(origin) | Sought::Shown(origin) => Some(origin),
            Sought::Hidden(it) if self.sightings.knows(top, &it.path, &it.stamp()) => Some(it),
            Sought::Hidden(_) | Sought::Absent => None,
        }
    }
}
