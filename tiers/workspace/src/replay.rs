//! What a climb needs of a session's files: a second workspace for a replay, the open files, and
//! `/tmp`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rung_wire::MAX_CHUNK;
use rung_wire::file::{Errno, Kind, NodeId, Reply, Request, Staleness};
use rung_wire::layout::WORKSPACE;

use crate::tree::Workspace;

/// A file or folder that a guest holds open.
#[derive(Debug, Clone)]
pub struct OpenFile {
    /// The inode number, which is the same in every tier.
    pub inode: u64,
    /// One of the file's paths in the guest, unless it has been deleted.
    pub path: Option<PathBuf>,
    opens: u64,
}

/// One name in `/tmp`.
#[derive(Debug, Clone)]
pub struct TemporaryEntry {
    /// The entry's path in the guest.
    pub path: PathBuf,
    /// The kind of entry.
    pub kind: TemporaryKind,
    /// The permission bits.
    pub mode: u16,
    /// The modification time, in nanoseconds since the Unix epoch.
    pub modified: i64,
    node: NodeId,
}

/// The kind of a [`TemporaryEntry`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TemporaryKind {
    /// A folder.
    Folder,
    /// A regular file.
    File,
    /// A symbolic link, with its target.
    Symlink(Vec<u8>),
    /// Another name of the file at this path, which is listed earlier.
    Link(PathBuf),
}

impl Workspace {
    /// Makes this workspace use only ids that `other` has not used.
    ///
    /// A guest can then be moved from `other` to this workspace, and will mistake no file for one
    /// that it has cached.
    pub fn number_after(&mut self, other: &Self) {
        self.last_id = self.last_id.max(other.last_id);
    }

    /// Prepares for a guest that has so far used `other`, whose trees have the same roots.
    pub fn take_guest_from(&mut self, other: &Self) {
        self.number_after(other);
        for root in self.granted_roots() {
            self.note_stale(root, root, Staleness::Folder);
        }
    }

    /// Returns the files and folders that are open.
    pub fn open_files(&self) -> Vec<OpenFile> {
        let open = self.nodes.iter().filter(|(_, node)| node.opens > 0);
        let describe = |(id, node): (&NodeId, &crate::node::Node)| {
            (*id, OpenFile { inode: id.0, path: None, opens: node.opens })
        };
        let mut open: BTreeMap<_, _> = open.map(describe).collect();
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

    /// Closes `files` on behalf of a guest that has gone.
    pub fn close_files(&mut self, files: &[OpenFile]) {
        for file in files {
            for _ in 0..file.opens {
                // This can fail only for a file that is closed already.
                let _ = self.handle(Request::Close(NodeId(file.inode)));
            }
        }
    }

    /// Whether any granted file that the job has looked up was changed on the host after `time`.
    pub fn has_met_an_edit_after(&self, time: SystemTime) -> bool {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let time = i64::try_from(since_epoch.as_nanos()).unwrap_or(i64::MAX);
        let mut origins = self.nodes.values().filter_map(|node| node.origin.as_ref());
        origins.any(|origin| origin.kind == Kind::File && origin.times.changed.0 > time)
    }

    /// Returns all that is in `/tmp`, each after the folder that holds it, without mounts.
    pub fn temporary_entries(&mut self) -> Result<Vec<TemporaryEntry>, Errno> {
        let mut first_names: BTreeMap<NodeId, PathBuf> = BTreeMap::new();
        let mut entries = Vec::new();
        for dentry in self.walk(NodeId::TMP) {
            let attr = self.node(dentry.node)?.attr(dentry.node);
            let path = Path::new("/tmp").join(dentry.path);
            let kind = match (attr.kind, first_names.get(&dentry.node)) {
                (Kind::Directory, _) => TemporaryKind::Folder,
                (Kind::Symlink, _) => {
                    TemporaryKind::Symlink(self.data(Request::ReadLink(attr.node))?)
                }
                (Kind::File, Some(first)) => TemporaryKind::Link(first.clone()),
                (Kind::File, None) => TemporaryKind::File,
            };
            first_names.entry(dentry.node).or_insert_with(|| path.clone());
            let mode = attr.mode;
            let modified = attr.modified.0;
            entries.push(TemporaryEntry { path, kind, mode, modified, node: dentry.node });
        }
        Ok(entries)
    }

    /// Returns the bytes of a file in `/tmp` from `offset` on, one chunk at a time. At the end
    /// there are none.
    pub fn read_temporary(
        &mut self,
        entry: &TemporaryEntry,
        offset: u64,
    ) -> Result<Vec<u8>, Errno> {
        let length = u32::try_from(MAX_CHUNK).unwrap_or(u32::MAX);
        self.data(Request::Read { node: entry.node, offset, length })
    }

    fn data(&mut self, request: Request) -> Result<Vec<u8>, Errno> {
        match self.handle(request)? {
            Reply::Data(bytes) => Ok(bytes),
            _ => Err(Errno::Io),
        }
    }
}
