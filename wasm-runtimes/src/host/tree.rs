//! The one file tree that an instance sees: the pack, with the workspace mounted in it.

use std::sync::Arc;

use bincode::{Decode, Encode};
use rung_wire::file::{self, NodeId, Place, Request, Timestamp};
use rung_wire::{Mount, Need};
use wasmtime_wasi::p1::types::{Errno, Filestat, Filetype};

use super::mounts::Mounts;
use super::{Climb, LinuxChanges, ParentLink, Result};
use crate::pack::{INSTALLED_AT, Kind, Pack, Record};

const MAX_NAME: usize = 255;
/// In a listing, mounts come after every record of the pack.
const FIRST_MOUNT: u64 = 1 << 32;
/// `st_dev` for the pack. `python/c/files.c` tells owners apart by it.
const SYSTEM_DEVICE: u64 = 1;
/// `st_dev` for the pack's installed packages, which are thus the job's.
const PACKAGES_DEVICE: u64 = READ_ONLY_DEVICE - 1;
/// Set in the `st_dev` of a read-only mount, for `access` in `python/rung_wasm/system.py`.
const READ_ONLY_DEVICE: u64 = 1 << 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub enum Node {
    System(Record),
    Work(NodeId, file::Kind),
    Device(Device),
    /// A folder on the way to a mount. Only the VM knows what else it holds.
    MountParent(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub enum Device {
    Stdin,
    Stdout,
    Stderr,
    Null,
    Zero,
    Random,
}

/// A directory, after those that lead to it from the root.
pub type Trail = Vec<Node>;

/// One line of a listing.
pub struct DirEntry {
    pub name: Vec<u8>,
    pub node: Node,
    pub cursor: u64,
}

/// The node whose attributes the guest read last, and those of them that WASI cannot give.
pub struct LastRead {
    pub node: Node,
    pub mode: u16,
    /// When it was accessed and modified, which may be before 1970.
    pub times: [Timestamp; 2],
}

pub struct Tree {
    pub pack: Arc<Pack>,
    pub link: ParentLink,
    mounts: Mounts,
    pub last_read: LastRead,
    /// The permission bits for what the guest makes next.
    pub creation_mode: u16,
    /// Whether what only the VM has is taken to be absent, and does not climb.
    pub has_no_vm: bool,
    /// Whether the running request has no input, so that standard input looks like `/dev/null`.
    pub has_no_input: bool,
    /// What the session's VM has changed, as of the running request.
    pub linux_changes: Arc<LinuxChanges>,
}

impl Tree {
    pub const ROOT: Node = Node::System(Record::ROOT);

    pub fn new(pack: Arc<Pack>, link: ParentLink, mounts: &[Mount]) -> Self {
        let mounts = Mounts::new(mounts, &pack);
        let last_read = LastRead { node: Self::ROOT, mode: 0, times: Default::default() };
        Self {
            pack,
            link,
            mounts,
            last_read,
            creation_mode: 0o755,
            has_no_vm: false,
            has_no_input: false,
            linux_changes: Arc::default(),
        }
    }

    /// Looks up `name` in the folder at the end of `trail`. `path` is for the reason of a climb.
    pub async fn lookup(
        &mut self,
        trail: &Trail,
        name: &[u8],
        path: &[u8],
    ) -> Result<Option<Node>> {
        if let Some(node) = trail.last().and_then(|folder| self.mounts.find(*folder, name)) {
            return Ok(Some(node));
        }
        match trail.last().copied() {
            Some(Node::MountParent(_) | Node::System(_)) if name.len() > MAX_NAME => {
                Err(Errno::Nametoolong.into())
            }
            Some(Node::MountParent(_)) if self.has_no_vm => Ok(None),
            Some(Node::MountParent(_)) => Err(needs_vm(path)),
            Some(Node::System(folder)) => {
                let record = self.pack.find(folder, name);
                match record.map(|record| self.pack.kind(record)) {
                    kind if self.linux_changes.affects_entry(folder, name, kind) => {
                        Err(needs_vm(path))
                    }
                    None if self.pack.kind(folder) == Kind::Folder => Ok(None),
                    Some(Kind::Absent) => Ok(None),
                    None | Some(Kind::VmOnly) if self.has_no_vm => Ok(None),
                    None | Some(Kind::VmOnly) => Err(needs_vm(path)),
                    Some(_) => Ok(record.map(|record| self.system_node(record))),
                }
            }
            Some(Node::Work(..)) if self.linux_changes.needs_locks(name) => {
                Err(Climb::other("a database that other processes may use needs file locks").into())
            }
            Some(Node::Work(parent, _)) => {
                // A folder that was removed has no room for a new entry either.
                if self.link.request_attr(Request::GetAttr(parent)).await?.links == 0 {
                    return Err(Errno::Noent.into());
                }
                let place = Place { parent, name: name.into() };
                match self.link.request_attr(Request::Lookup(place)).await {
                    Ok(attr) if attr.kind.is_special() => {
                        Err(Climb::other("a FIFO or a socket needs a Linux kernel").into())
                    }
                    Ok(attr) => Ok(Some(Node::Work(attr.node, attr.kind))),
                    Err(error) if error.downcast_ref() == Some(&Errno::Noent) => Ok(None),
                    Err(error) => Err(error),
                }
            }
            _ => Err(Errno::Notdir.into()),
        }
    }

    fn system_node(&self, record: Record) -> Node {
        match self.pack.kind(record) {
            Kind::Workspace => Node::Work(NodeId::WORKSPACE, file::Kind::Directory),
            Kind::Tmp => Node::Work(NodeId::TMP, file::Kind::Directory),
            Kind::Device => Node::Device(match self.pack.name(record) {
                b"stdin" => Device::Stdin,
                b"stdout" => Device::Stdout,
                b"stderr" => Device::Stderr,
                b"null" => Device::Null,
                b"zero" => Device::Zero,
                _ => Device::Random,
            }),
            _ => Node::System(record),
        }
    }

    /// Returns the place of `name` in `folder`, if the job may add or remove it.
    pub async fn writable_place(&mut self, folder: Node, name: &[u8]) -> Result<Place> {
        self.permit(folder, 0o200).await?;
        let Node::Work(parent, _) = folder else { return Err(Errno::Acces.into()) };
        Ok(Place { parent, name: name.into() })
    }

    /// Returns the top of the workspace's tree that holds `node`, if one does.
    pub async fn mount_of(&mut self, node: Node) -> Result<Option<NodeId>> {
        let Node::Work(node, _) = node else { return Ok(None) };
        Ok(Some(self.link.request_attr(Request::GetAttr(node)).await?.root))
    }

    /// Fails if `node` is in a read-only mount.
    pub async fn check_mount_is_writable(&mut self, node: Node) -> Result<()> {
        if self.mount_of(node).await?.is_some_and(|root| self.mounts.is_read_only(root)) {
            return Err(Errno::Rofs.into());
        }
        Ok(())
    }

    /// Fails unless the job has the owner's permission `bits` on `node`.
    pub async fn permit(&mut self, node: Node, bits: u16) -> Result<()> {
        let granted = match node {
            Node::Work(node, _) => {
                let attr = self.link.request_attr(Request::GetAttr(node)).await?;
                if bits & 0o200 != 0 && self.mounts.is_read_only(attr.root) {
                    return Err(Errno::Rofs.into());
                }
                attr.mode
            }
            Node::System(record)
                if bits & 0o200 != 0 && self.pack.is_installed(record) && !self.has_no_vm =>
            {
                let reason = "changing an installed package needs the VM's files";
                return Err(Climb::new(Need::Files, reason).into());
            }
            Node::System(_) | Node::MountParent(_) => 0o500,
            Node::Device(_) => 0o600,
        };
        if bits & !granted != 0 {
            return Err(Errno::Acces.into());
        }
        Ok(())
    }

    /// Returns the node that a program takes `node` for.
    fn apparent(&self, node: Node) -> Node {
        match node {
            Node::Device(Device::Stdin) if self.has_no_input => Node::Device(Device::Null),
            node => node,
        }
    }

    pub fn is_pipe(&self, node: Node) -> bool {
        matches!(self.apparent(node), Node::Device(Device::Stdin | Device::Stdout | Device::Stderr))
    }

    pub fn filetype(&self, node: Node) -> Filetype {
        match self.apparent(node) {
            Node::System(record) => match self.pack.kind(record) {
                Kind::File => Filetype::RegularFile,
                Kind::Symlink => Filetype::SymbolicLink,
                _ => Filetype::Directory,
            },
            Node::Work(_, file::Kind::File) => Filetype::RegularFile,
            Node::Work(_, file::Kind::Directory) | Node::MountParent(_) => Filetype::Directory,
            Node::Work(_, file::Kind::Symlink) => Filetype::SymbolicLink,
            // Only a listing gives these. A program that cares then looks them up, and climbs.
            Node::Work(_, file::Kind::Fifo | file::Kind::Socket) => Filetype::Unknown,
            // WASI has no type for a pipe.
            Node::Device(Device::Stdin | Device::Stdout | Device::Stderr) => Filetype::Unknown,
            Node::Device(_) => Filetype::CharacterDevice,
        }
    }

    pub async fn stat(&mut self, node: Node) -> Result<Filestat> {
        let node = self.apparent(node);
        let filetype = self.filetype(node);
        let dev = SYSTEM_DEVICE;
        let ino = inode(node);
        let mut stat =
            Filestat { dev, ino, filetype, nlink: 1, size: 0, atim: 0, mtim: 0, ctim: 0 };
        if matches!(node, Node::System(record) if self.pack.is_installed(record)) {
            stat.dev = PACKAGES_DEVICE;
            [stat.atim, stat.mtim, stat.ctim] = [u64::from(INSTALLED_AT) * 1_000_000_000; 3];
        }
        let mut times = Default::default();
        let mode = match (node, filetype) {
            (Node::Work(node, _), _) => {
                let attr = self.link.request_attr(Request::GetAttr(node)).await?;
                let flag = if self.mounts.is_read_only(attr.root) { READ_ONLY_DEVICE } else { 0 };
                stat.dev = SYSTEM_DEVICE + attr.root.0 + flag;
                stat.nlink = attr.links.into();
                stat.size = attr.size;
                [stat.atim, stat.mtim, stat.ctim] = [attr.accessed, attr.modified, attr.changed]
                    .map(|time| u64::try_from(time.0).unwrap_or(0));
                times = [attr.accessed, attr.modified];
                attr.mode
            }
            (Node::System(record), _) if self.linux_changes.affects_import(record) => {
                let reason = "an import after an install needs the VM's packages";
                return Err(Climb::new(Need::Files, reason).into());
            }
            (Node::System(_), Filetype::Directory) | (Node::MountParent(_), _) => 0o755,
            (Node::System(record), _) => {
                stat.size = self.pack.contents(record).len() as u64;
                0o644
            }
            (Node::Device(_), _) => 0o666,
        };
        self.last_read = LastRead { node, mode, times };
        Ok(stat)
    }

    pub async fn read_link(&mut self, node: Node) -> Result<Vec<u8>> {
        match (node, self.filetype(node)) {
            (Node::System(record), Filetype::SymbolicLink) => Ok(self.pack.contents(record).into()),
            (Node::Work(node, _), _) => self.link.request_data(Request::ReadLink(node)).await,
            _ => Err(Errno::Inval.into()),
        }
    }

    /// Returns the next few entries after `cursor`, and none at the end.
    pub async fn list(&mut self, node: Node, cursor: u64) -> Result<Vec<DirEntry>> {
        let in_the_vm =
            || Err(Climb::new(Need::Files, "listing a system folder needs the VM's files").into());
        let mounted = (self.mounts.in_folder(node))
            .map(|(place, name, node)| (FIRST_MOUNT + place as u64, name, node))
            .filter(|entry| entry.0 > cursor)
            .map(|(cursor, name, node)| DirEntry { name: name.into(), node, cursor })
            .collect::<Vec<_>>();
        match node {
            _ if self.mounts.adds_to(node) && !self.has_no_vm => in_the_vm(),
            Node::MountParent(_) => Ok(mounted),
            Node::Work(node, _) => Ok((self.link.list(node, cursor).await?.into_iter())
                .map(|entry| DirEntry {
                    name: entry.name,
                    node: Node::Work(entry.node, entry.kind),
                    cursor: entry.cursor,
                })
                .collect()),
            Node::System(folder) if self.linux_changes.affects_listing(folder) => in_the_vm(),
            Node::System(folder) => match self.pack.kind(folder) {
                Kind::Folder => Ok((self.pack.children(folder))
                    .filter(|record| record.0 as u64 > cursor)
                    .filter(|record| self.pack.kind(*record) != Kind::Absent)
                    .filter(|record| self.mounts.find(node, self.pack.name(*record)).is_none())
                    .map(|record| DirEntry {
                        name: self.pack.name(record).into(),
                        node: self.system_node(record),
                        cursor: record.0 as u64,
                    })
                    .chain(mounted)
                    .take(256)
                    .collect()),
                Kind::PartialFolder => in_the_vm(),
                _ => Err(Errno::Notdir.into()),
            },
            Node::Device(_) => Err(Errno::Notdir.into()),
        }
    }
}

/// Returns a node's inode number. It is never zero, which the C library takes to mean unknown.
pub fn inode(node: Node) -> u64 {
    match node {
        Node::Work(node, _) => node.0,
        Node::Device(device) => 1 + device as u64,
        Node::System(record) => 16 + record.0 as u64,
        Node::MountParent(index) => (1 << 32) + index as u64,
    }
}

fn needs_vm(path: &[u8]) -> wasmtime_wasi::p1::types::Error {
    let reason = format!("{} needs the VM's files", String::from_utf8_lossy(path));
    Climb::new(Need::Files, reason).into()
}
