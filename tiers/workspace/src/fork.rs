//! Independent copies of a workspace.

use std::io;

use crate::content::Disk;
use crate::lower::Lower;
use crate::tree::Workspace;
use crate::undo::Undo;

impl Workspace {
    /// Returns an independent copy of the workspace, with the same ids, opens, listing cursors,
    /// quota use, reported changes and named checkpoints. Neither can [roll back](Self::roll_back)
    /// a cell afterwards. They share written blocks until one changes them, and each has the whole
    /// quota.
    ///
    /// They show the same host folders, so what one [applies](Self::apply) is to the other an edit
    /// by the host. It fails if the scratch folder cannot take the granted bytes of the files that
    /// the job has changed in `rw` mounts, which are copied so that neither can spoil the other's.
    pub fn fork(&mut self) -> io::Result<Self> {
        self.keep_changes();
        for mount in self.grants().writable_mounts() {
            self.difference(mount.root);
            self.dependents(mount.root)
                .into_iter()
                .try_for_each(|file| self.copy_node_base(file.node))?;
        }
        Ok(Self {
            nodes: self.nodes.clone(),
            last_id: self.last_id,
            disk: Disk {
                lower: Lower::new(self.grants().clone()),
                store: self.disk.store.fork(),
                usage: self.disk.usage.clone(),
                copied: self.disk.copied,
            },
            written: self.written.clone(),
            reported: self.reported.clone(),
            applied: self.applied.clone(),
            observations: self.observations.clone(),
            hidden_paths: self.hidden_paths.clone(),
            undo: Undo::Off,
            checkpoints: self.checkpoints.fork(),
            replaced: Default::default(),
            recreated: self.recreated.clone(),
            guest_cache: self.guest_cache.clone(),
            sharing: self.sharing,
            git: self.git.clone(),
        })
    }
}
