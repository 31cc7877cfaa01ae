//! Writing `rw` mounts back to the host, and making the result what the job starts from.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rung_wire::file::{Kind, NodeId};

use crate::lower::Origin;
use crate::mounts::{Access, Mount};
use crate::save::{SaveFailure, Saved};
use crate::tree::Workspace;
use crate::walk::Spot;

impl Workspace {
    /// Makes each `rw` mount's folder on the host as the job left it, deletions included. Gives
    /// each folder's path with what was done there. It goes as [`save`](Self::save) does, except
    /// that a file keeps all of its permission bits. It forgets any checkpoint.
    ///
    /// The job can go on. The next call writes only what the job has changed since, and what could
    /// not be written this time. What could not be deleted is reported once, and shows again.
    pub fn apply(&mut self) -> Vec<(PathBuf, Saved)> {
        self.keep_changes();
        let mounts = self.grants().mounts.clone();
        let writable = mounts.iter().filter(|mount| mount.access == Access::ReadWrite);
        writable.map(|mount| (mount.host.clone(), self.apply_mount(mount))).collect()
    }

    fn apply_mount(&mut self, mount: &Mount) -> Saved {
        if !self.written.contains(&mount.root) {
            return Saved::default();
        }
        let (difference, folder) = (self.difference(mount.root), &mount.folder.dir);
        if let Err(source) = self.rescue_before(&difference, folder, Some(mount.root)) {
            let failures = vec![SaveFailure { path: ".".into(), source }];
            return Saved { failures, ..Saved::default() };
        }
        if mount.root == NodeId::WORKSPACE {
            self.note_applied(&difference);
        }
        let (present, deleted): (Vec<_>, Vec<_>) =
            difference.changes.iter().partition(|(_, node)| node.is_some());
        let mut unwritten: BTreeSet<_> = present.iter().map(|it| it.0.path.clone()).collect();
        let deleted: Vec<_> = deleted.iter().map(|it| it.0.path.clone()).collect();

        let saved = self.write_out(difference, folder, true);
        let written: BTreeSet<_> = saved.written.iter().map(PathBuf::as_path).collect();
        unwritten.retain(|path| !written.contains(path.as_path()));
        if mount.root == NodeId::WORKSPACE {
            // A granted file no longer hides the folder's entry that has taken its place.
            let files = Arc::make_mut(&mut self.disk.lower.grants.files);
            for path in saved.written.iter().chain(&deleted) {
                files.remove(path.as_os_str().as_encoded_bytes());
            }
        }
        self.rebase(mount, &written, &unwritten);
        saved
    }

    /// Makes each node that the host now has a granted one, under the id that it had.
    fn rebase(&mut self, mount: &Mount, written: &BTreeSet<&Path>, unwritten: &BTreeSet<PathBuf>) {
        let top = &mount.folder.origin;
        let spots = self.walk(mount.root);
        for (id, names) in self.leaves(&spots) {
            if self.is_untouched(id, &names) {
                names.iter().for_each(|spot| self.set_on_host(spot, true));
                continue;
            }
            for spot in &names {
                let standing = self.grants().at(top, &spot.path);
                self.set_on_host(spot, standing.is_some_and(|it| it.kind != Kind::Directory));
            }
            if !names.iter().any(|spot| unwritten.contains(&spot.path)) {
                self.rebase_leaf(top, id, &names, written);
            }
        }
        self.rebase_folder(top, mount.root, Path::new(""));
        for spot in &spots {
            if self.directory(spot.node).is_ok() {
                self.rebase_folder(top, spot.node, &spot.path);
                self.set_on_host(spot, self.grants().at(top, &spot.path).is_some());
            }
        }
    }

    fn set_on_host(&mut self, spot: &Spot, on_host: bool) {
        let parent = self.directory_mut(spot.parent).ok();
        if let Some(slot) = parent.and_then(|parent| parent.entries.get_mut(spot.name())) {
            slot.on_host = on_host;
        }
    }

    fn rebase_folder(&mut self, top: &Arc<Origin>, id: NodeId, path: &Path) {
        let found = self.grants().at(top, path).filter(|found| found.kind == Kind::Directory);
        let (Some(found), Ok(node)) = (found, self.node_mut(id)) else { return };
        node.origin = Some(found);
        if let Ok(directory) = self.directory_mut(id) {
            directory.removed.clear();
            directory.gained_folders = 0;
        }
    }

    fn rebase_leaf(
        &mut self,
        top: &Arc<Origin>,
        id: NodeId,
        names: &[&Spot],
        written: &BTreeSet<&Path>,
    ) -> Option<()> {
        let paths = || names.iter().map(|spot| spot.path.as_path());
        let copy = paths().find(|path| written.contains(path));
        let found = self.grants().at(top, copy.or(paths().next())?)?;
        let node = self.nodes.get_mut(&id).filter(|node| node.kind() == found.kind)?;
        let mode = node.mode;
        let content = node.content_mut().filter(|content| content.size() == found.size)?;
        if copy.is_none() && !content.equals(&mut self.disk, &found).ok()? {
            return None;
        }
        let links_elsewhere = paths().filter(|path| *path != found.path).map(Into::into).collect();
        // The host's copy lacks the special bits, and that is no change to write again.
        let origin = Arc::new(Origin { mode, links_elsewhere, ..Origin::clone(&found) });
        origin.seen.mark_read();
        content.rest_on(origin.clone());
        node.origin = Some(origin);
        Some(())
    }
}
