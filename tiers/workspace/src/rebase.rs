//! Rebases a workspace on the host files that an apply has just written.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rung_wire::file::{Kind, NodeId};

use crate::git::{is_index_name, may_be_rewritten};
use crate::lower::Origin;
use crate::mounts::Mount;
use crate::tree::Workspace;
use crate::walk::Dentry;

impl Workspace {
    /// Turns each node that the host now has into a granted node, under the id that it had.
    pub(crate) fn rebase(
        &mut self,
        mount: &Mount,
        written: &BTreeSet<&Path>,
        unwritten: &BTreeSet<PathBuf>,
    ) {
        let root_origin = &mount.folder.origin;
        let mut dentries = self.walk(mount.root);
        self.observations.keep_only(mount.root, &dentries);
        // A folder that was left out whole stays the job's own, with all that is in it.
        dentries.retain(|dentry| {
            let above = usize::from(self.directory(dentry.node).is_err());
            !dentry.path.ancestors().skip(above).any(|folder| unwritten.contains(folder))
        });
        for (id, names) in self.leaves(&dentries) {
            if self.is_untouched(id, &names) {
                for dentry in &names {
                    self.set_on_host(dentry, true);
                }
                continue;
            }
            for dentry in &names {
                let on_host = self.grants().at(root_origin, &dentry.path);
                self.set_on_host(
                    dentry,
                    on_host.is_some_and(|origin| origin.kind != Kind::Directory),
                );
            }
            if !names.iter().any(|dentry| unwritten.contains(&dentry.path)) {
                self.rebase_leaf(root_origin, id, &names, written);
            }
        }
        self.rebase_folder(root_origin, mount.root, Path::new(""));
        for dentry in &dentries {
            if self.directory(dentry.node).is_ok() {
                self.rebase_folder(root_origin, dentry.node, &dentry.path);
                self.set_on_host(dentry, self.grants().at(root_origin, &dentry.path).is_some());
            } else if self.node(dentry.node).is_ok_and(|node| node.kind().is_special()) {
                // Whatever a FIFO or a socket replaced has had its turn to be deleted.
                self.set_on_host(dentry, false);
            }
        }
        // The host's index can differ from the job's in its `skip-worktree` marks, and then it
        // replaces the job's.
        for dentry in dentries.iter().filter(|dentry| is_index_name(&dentry.path)) {
            if written.contains(dentry.path.as_path()) && !self.is_untouched(dentry.node, &[dentry])
            {
                let is_single = self.node(dentry.node).is_ok_and(|node| node.names == 1);
                if is_single && self.renew(mount.root, &dentry.path, dentry.node).is_some() {
                    self.observe_applied(mount.root, &dentry.path);
                }
            }
        }
    }

    fn set_on_host(&mut self, dentry: &Dentry, on_host: bool) {
        let parent = self.directory_mut(dentry.parent).ok();
        if let Some(slot) = parent.and_then(|parent| parent.entries.get_mut(dentry.name())) {
            slot.on_host = on_host;
        }
    }

    fn rebase_folder(&mut self, root_origin: &Arc<Origin>, id: NodeId, path: &Path) {
        let found =
            self.grants().at(root_origin, path).filter(|found| found.kind == Kind::Directory);
        let (Some(found), Ok(node)) = (found, self.node_mut(id)) else { return };
        node.origin = Some(found);
        if let Ok(directory) = self.directory_mut(id) {
            directory.removed.clear();
            directory.gained_folders = 0;
        }
    }

    fn rebase_leaf(
        &mut self,
        root_origin: &Arc<Origin>,
        id: NodeId,
        names: &[&Dentry],
        written: &BTreeSet<&Path>,
    ) -> Option<()> {
        let paths = || names.iter().map(|dentry| dentry.path.as_path());
        let copy = paths().find(|path| written.contains(path));
        let found = self.grants().at(root_origin, copy.or(paths().next())?)?;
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
