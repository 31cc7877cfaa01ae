//! What a session's climb needs of its files: a stand-in for a replay, the open ones, and `/tmp`.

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
    /// Its inode number, in every tier.
    pub inode: u64,
    /// One of its paths in the guest, unless it has been deleted.
    pub path: Option<PathBuf>,
    opens: u64,
}

/// One name in `/tmp`.
#[derive(Debug, Clone)]
pub struct TemporaryEntry {
    /// Its path in the guest.
    pub path: PathBuf,
    /// What it is.
    pub kind: TemporaryKind,
    /// Its permission bits.
    pub mode: u16,
    /// Its modification time, in nanoseconds since the Unix epoch.
    pub modified: i64,
    node: NodeId,
}

/// What a [`TemporaryEntry`] is.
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
    /// Makes each id that it gives out from now on one that `other` has not given out.
    ///
    /// A guest can then be moved from the one to the other, and mistakes no file for one that it
    /// has cached.
    pub fn number_after(&mut self, other: &Self) {
        self.last_id = self.last_id.max(other.last_id);
    }

    /// Gets ready for a guest that has so far had `other`, whose trees have the same tops.
    pub fn take_guest_from(&mut self, other: &Self) {
        self.number_after(other);
        for root in self.granted_roots() {
            self.note_stale(root, root, Staleness::Folder);
        }
    }

    /// The files and folders that are open.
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

    /// Undoes the opens of a guest that has gone.
    pub fn close_files(&mut self, files: &[OpenFile]) {
        for file in files {
            for _ in 0..file.opens {
                // It can fail only for a file that is closed already.
                let _ = self.handle(Request::Close(NodeId(file.inode)));
            }
        }
    }

    /// Whether a granted file that has been looked at was changed on the host after `time`.
    pub fn has_met_an_edit_after(&self, time: SystemTime) -> bool {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let time = i64::try_from(since_epoch.as_nanos()).unwrap_or(i64::MAX);
        let mut origins = self.nodes.values().filter_map(|node| node.origin.as_ref());
        origins.any(|origin| origin.kind == Kind::File && origin.times.changed.0 > time)
    }

    /// All that is in `/tmp`, each after the folder that holds it, without mounts.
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

    /// The next bytes of a file in `/tmp`, or none at its end.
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
