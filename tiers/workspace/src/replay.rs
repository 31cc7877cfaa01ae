//! What a climb needs of a session's files: a second workspace for a replay, and the open files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rung_wire::file::{Kind, NodeId, Request};
use rung_wire::layout::WORKSPACE;

use crate::tree::Workspace;

/// A file or folder that a guest holds open.
#[derive(Debug, Clone)]
pub struct OpenFile {
    /// The inode number, which is the same in every tier.
    pub inode: u64,
    /// One of the file's paths in the guest, unless it has been deleted.
    pub path: Option<PathBuf>,
}

impl Workspace {
    /// Makes this workspace use only ids that `other` has not used.
    ///
    /// A guest can then be moved from `other` to this workspace, and will mistake no file for one
    /// that it has cached.
    pub fn number_after(&mut self, other: &Self) {
        self.last_id = self.last_id.max(other.last_id);
    }

    /// Returns the files and folders that are open.
    pub fn open_files(&self) -> Vec<OpenFile> {
        let open = self.nodes.iter().filter(|(_, node)| node.opens > 0);
        let mut open: BTreeMap<_, _> =
            open.map(|(id, _)| (*id, OpenFile { inode: id.0, path: None })).collect();
        if open.is_empty() {
            return Vec::new();
        }
        let mounts = self.grants().mounts.iter().map(|mount| (mount.root, mount.guest.as_str()));
        for (root, start) in mounts.chain([(NodeId::WORKSPACE, WORKSPACE), (NodeId::TMP, "/tmp")]) {
            let below = self.walk(root).into_iter().map(|dentry| (dentry.node, dentry.path));
            for (node, path) in below.chain([(root, PathBuf::new())]) {
                if let Some(file) = open.get_mut(&node) {
                    file.path = Some(Path::new(start).join(path));
                }
            }
        }
        open.into_values().collect()
    }

    /// Undoes one open of each of these inodes, on behalf of a guest that has gone.
    pub fn close_inodes(&mut self, inodes: &[u64]) {
        for inode in inodes {
            // This fails for a file that a checkpoint has taken away since.
            let _ = self.handle(Request::Close(NodeId(*inode)));
        }
    }

    /// Whether any granted file that the job has looked up was changed on the host after `time`.
    pub fn has_met_an_edit_after(&self, time: SystemTime) -> bool {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let time = i64::try_from(since_epoch.as_nanos()).unwrap_or(i64::MAX);
        let mut origins = self.nodes.values().filter_map(|node| node.origin.as_ref());
        origins.any(|origin| origin.kind == Kind::File && origin.times.changed.0 > time)
    }
}
