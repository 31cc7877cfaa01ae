//! Making what has been applied the state that the job starts from.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rung_wire::file::{Kind, NodeId};

use crate::git::{is_index_name, may_be_rewritten};
use crate::lower::Origin;
use crate::mounts::Mount;
use crate::tree::Workspace;
use crate::walk::Spot;

impl Workspace {
    /// Makes each node that the host now has a granted one, under the id that it had.
    pub(crate) fn rebase(
        &mut self,
        mount: &Mount,
        written: &BTreeSet<&Path>,
        unwritten: &BTreeSet<PathBuf>,
    ) {
        let top = &mount.folder.origin;
        let spots = self.walk(mount.root);
        self.sightings.keep_only(mount.root, &spots);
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
        // The host's index can differ from the job's in its marks, and then it takes its place.
        for spot in spots.iter().filter(|spot| is_index_name(&spot.path)) {
            if written.contains(spot.path.as_path()) && !self.is_untouched(spot.node, &[spot]) {
                let is_single = self.node(spot.node).is_ok_and(|node| node.names == 1);
                if is_single && self.renew(mount.root, &spot.path, spot.node).is_some() {
                    self.sight_applied(mount.root, &spot.path);
                }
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
        if copy.is_none_or(may_be_rewritten) && !content.equals(&mut self.disk, &found).ok()? {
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
