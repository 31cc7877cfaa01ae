//! Updates a resumed workspace with what the host did to the granted folders during the pause.
//!
//! What the job changed stays the job's. Any other name shows what the host has now, and under a
//! new id if its bytes differ, so that no cache or descriptor of the guest mixes two versions. An open
//! [database](crate::databases) is the exception.
//!
//! A resumed kernel drops only what no process is using, so it is told of the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use rung_wire::file::{Errno, Kind, NodeId, Staleness};

use crate::databases::Recheck;
use crate::lower::{Origin, Source};
use crate::node::Node;
use crate::tree::Workspace;
use crate::version::Version;
use crate::walk::Dentry;

impl Workspace {
    /// Compares the workspace with the host's folders after a resume. Each file in `versions` is
    /// linked to the host's file again if that is unchanged.
    pub(crate) fn catch_up(&mut self, versions: &BTreeMap<NodeId, Version>) -> Result<(), Errno> {
        self.recall_open_files();
        for root in self.granted_roots() {
            let Some(root_origin) =
                self.grants().folder_of(root).map(|folder| folder.origin.clone())
            else {
                continue;
            };
            let dentries = self.walk(root);
            let mut outdated = BTreeSet::new();
            for (id, names) in self.leaves(&dentries) {
                let is_untouched = self.is_untouched(id, &names);
                let version = versions.get(&id);
                if self.find_again(&root_origin, id, version, is_untouched)? {
                    self.observe_after_resume(id, version, is_untouched);
                } else if is_untouched
                    && self.follow_database(id, self.stored_inode(id, version)).is_none()
                {
                    outdated.insert(id);
                }
            }
            // A folder comes after all that is in it, and goes if nothing is left there.
            for dentry in dentries.iter().rev() {
                let is_granted_folder = dentry.in_place
                    && self.directory(dentry.node).is_ok()
                    && self.origin_at(dentry.node, &dentry.path).is_some();
                let is_removed = is_granted_folder
                    && !self.catch_up_folder(&root_origin, dentry.node, &dentry.path)?
                    && self.directory(dentry.node)?.entries.is_empty();
                if is_removed || outdated.contains(&dentry.node) {
                    self.forget(root, dentry)?;
                }
            }
            self.catch_up_folder(&root_origin, root, Path::new(""))?;
            for dentry in dentries.iter().filter(|dentry| outdated.contains(&dentry.node)) {
                if self.node(dentry.node).is_ok_and(|node| node.opens > 0) {
                    self.note_outdated(root, &dentry.path);
                }
            }
        }
        Ok(())
    }

    /// Marks the open files as stale, since a pause does not store what the kernel had yet to be
    /// told, and works out which of them are outdated.
    fn recall_open_files(&mut self) {
        self.guest_cache.is_resumed = true;
        let mut stale = Vec::new();
        for (id, node) in self.nodes.iter_mut().filter(|(_, node)| node.opens > 0) {
            let Some(content) = node.content() else { continue };
            // Earlier releases stored no mark, only that the bytes were gone.
            let is_lost = !content.is_edited
                && content.base.as_ref().is_some_and(|base| matches!(base.source, Source::Gone));
            if node.names == 0 && (node.recheck == Some(Recheck::Pending) || is_lost) {
                node.recheck = None;
                node.is_outdated = true;
                stale.push((node.root, *id, Staleness::Gone));
            } else if node.names > 0 {
                stale.push((node.root, *id, Staleness::File));
            }
        }
        for (root, id, how) in stale {
            self.note_stale(root, id, how);
        }
    }

    /// Returns the inode number that a file had on the host before the pause, if that was stored.
    fn stored_inode(&self, id: NodeId, version: Option<&Version>) -> Option<u64> {
        if let Some(Version::Digested(_, Some((inode, _)))) = version {
            return Some(*inode);
        }
        let node = self.nodes.get(&id)?;
        Some(self.observations.get(node.root, &node.origin.as_ref()?.path)?.stamp.inode)
    }

    /// Whether the host still has what a file or link started as, at each of its paths.
    fn find_again(
        &mut self,
        root_origin: &Arc<Origin>,
        id: NodeId,
        version: Option<&Version>,
        is_untouched: bool,
    ) -> Result<bool, Errno> {
        let Some(old) = self.node(id)?.origin.clone() else { return Ok(false) };
        let lower = &mut self.disk.lower;
        let mut same_at = |path: &Path| {
            lower.grants.at(root_origin, path).filter(|found| {
                match (version, &old.source, &found.source) {
                    (Some(version), ..) => lower.is_same(&old, *version, found),
                    (None, Source::Bytes(was), Source::Bytes(is)) => was == is,
                    (None, ..) => Arc::ptr_eq(&old, found),
                }
            })
        };
        let Some(found) = same_at(&old.path) else { return Ok(false) };
        if !old.links_elsewhere.iter().all(|path| same_at(path).is_some()) {
            return Ok(false);
        } else if version.is_none() {
            return Ok(true);
        }

        let node = self.node_mut(id)?;
        let mut mode = old.mode;
        if is_untouched && (found.mode ^ old.mode) & 0o777 != 0 {
            mode = found.mode;
            node.mode = found.mode;
        }
        if is_untouched && found.times.modified != old.times.modified {
            node.times.modified = found.times.modified;
        }
        let links_elsewhere = old.links_elsewhere.clone();
        let origin = Arc::new(Origin { mode, links_elsewhere, ..Origin::clone(&found) });
        if let Some(content) = node.content_mut().filter(|content| content.rests_on(&old)) {
            content.base = Some(origin.clone());
        }
        node.origin = Some(origin);
        Ok(true)
    }

    /// Adds the names that the host has put in the folder `id`. Returns whether the host still has
    /// that folder.
    pub(crate) fn catch_up_folder(
        &mut self,
        root_origin: &Arc<Origin>,
        id: NodeId,
        at: &Path,
    ) -> Result<bool, Errno> {
        let found = self.grants().at(root_origin, at).filter(|found| found.kind == Kind::Directory);
        let Some(found) = found else { return Ok(false) };
        let node = self.node_mut(id)?;
        let root = node.root;
        let old = node.origin.replace(found.clone());
        // Python's importer, for one, lists a folder again only if its modification time changes.
        if old.is_some_and(|old| old.times.modified != found.times.modified) {
            node.mark_modified();
            self.note_stale(root, id, Staleness::Folder);
        }

        // Cursors count the names that were listed, so new ones go at the end.
        let Some(listed) = self.directory(id)?.granted.clone() else { return Ok(true) };
        let mut names = self.grants().candidates(&found).unwrap_or_default();
        names.retain(|name| listed.binary_search(name).is_err());
        names.sort_unstable();
        for name in names {
            let directory = self.directory(id)?;
            if !directory.entries.contains_key(&name)
                && !directory.removed.contains(&name)
                && let Ok(Some(origin)) = self.grants().child(&found, &name)
            {
                self.observe(root, &origin);
                let node = self.add(Node::granted(origin, root));
                self.directory_mut(id)?.insert(&name, node).on_host = true;
                self.set_parent(node, id, name.len());
                self.note_stale(root, id, Staleness::Folder);
            }
        }
        Ok(true)
    }

    /// Takes a name away without hiding what the host has there.
    fn forget(&mut self, root: NodeId, dentry: &Dentry) -> Result<(), Errno> {
        let parent = self.directory_mut(dentry.parent)?;
        parent.remove(dentry.name());
        parent.removed.remove(dentry.name());
        self.forget_path(root, &dentry.path);
        let node = self.node_mut(dentry.node)?;
        node.is_outdated = node.names == 1;
        node.recheck = None;
        if node.is_outdated && (node.opens > 0 || node.kind() == Kind::Directory) {
            self.note_stale(root, dentry.node, Staleness::Gone);
        }
        self.note_stale(root, dentry.parent, Staleness::Folder);
        self.drop_name(dentry.node)
    }

    /// Forgets what the job saw and did at a path, which is the host's again.
    pub(crate) fn forget_path(&mut self, root: NodeId, path: &Path) {
        self.observations.forget(root, path);
        if root == NodeId::WORKSPACE {
            self.reported.paths.remove(path);
            self.applied.changes.remove(path);
            self.applied.folders.remove(path);
        }
    }
}
