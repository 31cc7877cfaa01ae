//! The one file tree that an instance sees: the pack, with the workspace mounted in it.

use std::sync::Arc;

use bincode::{Decode, Encode};
use rung_wire::Mount;
use rung_wire::file::{self, NodeId, Place, Request};
use wasmtime_wasi::p1::types::{Errno, Filestat, Filetype};

use super::mounts::Mounts;
use super::{Link, Result, climb};
use crate::pack::{Kind, Pack, Record};

const MAX_PATH: usize = 4095;
const MAX_LINKS: usize = 40;
/// In a listing, mounts come after every record of the pack.
const FIRST_MOUNT: u64 = 1 << 32;
/// `st_dev` for the pack. `python/c/files.c` tells owners apart by it.
const SYSTEM_DEVICE: u64 = 1;
/// Set in the `st_dev` of a read-only mount, for `access` in `python/rung_wasm/system.py`.
const READ_ONLY_DEVICE: u64 = 1 << 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub enum Node {
    System(Record),
    Work(NodeId, file::Kind),
    Device(Device),
    /// A folder on the way to a mount. Only the VM knows what else it holds.
    Way(usize),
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

/// Where a path leads.
pub struct Found {
    /// The directory that holds it. If `name` is empty, the path names this directory itself.
    pub trail: Trail,
    pub name: Vec<u8>,
    pub node: Option<Node>,
    /// Whether the path ended in a slash.
    pub wants_directory: bool,
}

impl Found {
    pub fn existing(&self) -> Result<Node> {
        Ok(self.node.ok_or(Errno::Noent)?)
    }
}

/// One line of a listing.
pub struct Entry {
    pub name: Vec<u8>,
    pub node: Node,
    pub cursor: u64,
}

pub struct Tree {
    pub pack: Arc<Pack>,
    pub link: Link,
    mounts: Mounts,
    /// The node whose attributes the guest read last, and its permission bits.
    pub last_read: (Node, u16),
    /// The permission bits for what the guest makes next.
    pub creation_mode: u16,
    /// Whether what only the VM has is taken to be absent, and does not climb.
    pub is_whole: bool,
}

impl Tree {
    pub const ROOT: Node = Node::System(Record::ROOT);

    pub fn new(pack: Arc<Pack>, link: Link, mounts: &[Mount]) -> Self {
        let (mounts, last_read) = (Mounts::new(mounts, &pack), (Self::ROOT, 0));
        Self { pack, link, mounts, last_read, creation_mode: 0o755, is_whole: false }
    }

    /// Walks `path` from `trail`, following a link at its end only if `follow` is set.
    pub async fn resolve(&mut self, mut trail: Trail, path: &[u8], follow: bool) -> Result<Found> {
        if path.len() > MAX_PATH {
            return Err(Errno::Nametoolong.into());
        }
        let mut wants_directory = path.ends_with(b"/");
        let mut pending = Vec::new();
        push_path(&mut pending, &mut trail, path)?;
        let mut links = 0;
        while let Some(name) = pending.pop() {
            if name == b".." && trail.len() > 1 {
                trail.pop();
            }
            if name == b"." || name == b".." {
                continue;
            }
            let Some(node) = self.lookup(&trail, &name, path).await? else {
                if !pending.is_empty() {
                    return Err(Errno::Noent.into());
                }
                return Ok(Found { trail, name, node: None, wants_directory });
            };
            let is_last = pending.is_empty();
            match self.filetype(node) {
                Filetype::SymbolicLink if follow || wants_directory || !is_last => {
                    links += 1;
                    if links > MAX_LINKS {
                        return Err(Errno::Loop.into());
                    }
                    let target = self.read_link(node).await?;
                    wants_directory |= is_last && target.ends_with(b"/");
                    push_path(&mut pending, &mut trail, &target)?;
                }
                Filetype::Directory if !is_last => trail.push(node),
                kind if kind != Filetype::Directory && (wants_directory || !is_last) => {
                    return Err(Errno::Notdir.into());
                }
                _ => return Ok(Found { trail, name, node: Some(node), wants_directory }),
            }
        }
        Ok(Found { node: trail.last().copied(), trail, name: Vec::new(), wants_directory })
    }

    async fn lookup(&mut self, trail: &Trail, name: &[u8], path: &[u8]) -> Result<Option<Node>> {
        if let Some(node) = trail.last().and_then(|folder| self.mounts.find(*folder, name)) {
            return Ok(Some(node));
        }
        match trail.last().copied() {
            Some(Node::Way(_)) if self.is_whole => Ok(None),
            Some(Node::Way(_)) => Err(needs_vm(path)),
            Some(Node::System(folder)) => {
                let record = self.pack.find(folder, name);
                match record.map(|record| self.pack.kind(record)) {
                    None if self.pack.kind(folder) == Kind::Folder => Ok(None),
                    Some(Kind::Absent) => Ok(None),
                    None | Some(Kind::VmOnly) if self.is_whole => Ok(None),
                    None | Some(Kind::VmOnly) => Err(needs_vm(path)),
                    Some(_) => Ok(record.map(|record| self.system_node(record))),
                }
            }
            Some(directory @ Node::Work(parent, _)) => {
                self.permit(directory, 0o100).await?;
                let place = Place { parent, name: name.into() };
                match self.link.ask_attr(Request::Lookup(place)).await {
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

    /// The entry that `found` names, if the job may add or remove it.
    pub async fn writable_place(&mut self, found: &Found) -> Result<Place> {
        match found.trail.last().copied() {
            _ if found.name.is_empty() => Err(Errno::Inval.into()),
            Some(directory @ Node::Work(parent, _)) => {
                self.permit(directory, 0o200).await?;
                Ok(Place { parent, name: found.name.clone() })
            }
            _ => Err(Errno::Acces.into()),
        }
    }

    /// The top of the workspace's tree that holds `found`'s folder, if one does.
    pub async fn mount_of(&mut self, found: &Found) -> Result<Option<NodeId>> {
        let Some(&Node::Work(folder, _)) = found.trail.last() else { return Ok(None) };
        Ok(Some(self.link.ask_attr(Request::GetAttr(folder)).await?.root))
    }

    /// Fails unless the job has the owner's permission `bits` on `node`.
    pub async fn permit(&mut self, node: Node, bits: u16) -> Result<()> {
        let granted = match node {
            Node::Work(node, _) => {
                let attr = self.link.ask_attr(Request::GetAttr(node)).await?;
                if bits & 0o200 != 0 && self.mounts.is_read_only(attr.root) {
                    return Err(Errno::Rofs.into());
                }
                attr.mode
            }
            Node::System(_) | Node::Way(_) => 0o500,
            Node::Device(_) => 0o600,
        };
        if bits & !granted != 0 {
            return Err(Errno::Acces.into());
        }
        Ok(())
    }

    pub fn filetype(&self, node: Node) -> Filetype {
        match node {
            Node::System(record) => match self.pack.kind(record) {
                Kind::File => Filetype::RegularFile,
                Kind::Symlink => Filetype::SymbolicLink,
                _ => Filetype::Directory,
            },
            Node::Work(_, file::Kind::File) => Filetype::RegularFile,
            Node::Work(_, file::Kind::Directory) | Node::Way(_) => Filetype::Directory,
            Node::Work(_, file::Kind::Symlink) => Filetype::SymbolicLink,
            // WASI has no type for a pipe.
            Node::Device(Device::Stdin | Device::Stdout | Device::Stderr) => Filetype::Unknown,
            Node::Device(_) => Filetype::CharacterDevice,
        }
    }

    pub async fn stat(&mut self, node: Node) -> Result<Filestat> {
        let filetype = self.filetype(node);
        let (dev, ino) = (SYSTEM_DEVICE, inode(node));
        let mut stat =
            Filestat { dev, ino, filetype, nlink: 1, size: 0, atim: 0, mtim: 0, ctim: 0 };
        let mode = match (node, filetype) {
            (Node::Work(node, _), _) => {
                let attr = self.link.ask_attr(Request::GetAttr(node)).await?;
                let flag = if self.mounts.is_read_only(attr.root) { READ_ONLY_DEVICE } else { 0 };
                stat.dev = SYSTEM_DEVICE + attr.root.0 + flag;
                (stat.nlink, stat.size) = (attr.links.into(), attr.size);
                [stat.atim, stat.mtim, stat.ctim] = [attr.accessed, attr.modified, attr.changed]
                    .map(|time| u64::try_from(time.0).unwrap_or(0));
                attr.mode
            }
            (Node::System(_), Filetype::Directory) | (Node::Way(_), _) => 0o755,
            (Node::System(record), _) => {
                stat.size = self.pack.contents(record).len() as u64;
                0o644
            }
            (Node::Device(_), _) => 0o666,
        };
        self.last_read = (node, mode);
        Ok(stat)
    }

    pub async fn read_link(&mut self, node: Node) -> Result<Vec<u8>> {
        match (node, self.filetype(node)) {
            (Node::System(record), Filetype::SymbolicLink) => Ok(self.pack.contents(record).into()),
            (Node::Work(node, _), _) => self.link.ask_data(Request::ReadLink(node)).await,
            _ => Err(Errno::Inval.into()),
        }
    }

    /// The next few entries after `cursor`; none at the end.
    pub async fn list(&mut self, node: Node, cursor: u64) -> Result<Vec<Entry>> {
        let in_the_vm = || Err(climb("listing a system folder needs the VM's files".into()));
        let mounted = (self.mounts.in_folder(node))
            .map(|(place, name, node)| (FIRST_MOUNT + place as u64, name, node))
            .filter(|entry| entry.0 > cursor)
            .map(|(cursor, name, node)| Entry { name: name.into(), node, cursor })
            .collect::<Vec<_>>();
        match node {
            _ if self.mounts.adds_to(node) && !self.is_whole => in_the_vm(),
            Node::Way(_) => Ok(mounted),
            Node::Work(node, _) => Ok((self.link.list(node, cursor).await?.into_iter())
                .map(|entry| Entry {
                    name: entry.name,
                    node: Node::Work(entry.node, entry.kind),
                    cursor: entry.cursor,
                })
                .collect()),
            Node::System(folder) => match self.pack.kind(folder) {
                Kind::Folder => Ok((self.pack.children(folder))
                    .filter(|record| record.0 as u64 > cursor)
                    .filter(|record| self.pack.kind(*record) != Kind::Absent)
                    .filter(|record| self.mounts.find(node, self.pack.name(*record)).is_none())
                    .map(|record| Entry {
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

/// Never zero, which the C library takes to mean unknown.
pub fn inode(node: Node) -> u64 {
    match node {
        Node::Work(node, _) => node.0,
        Node::Device(device) => 1 + device as u64,
        Node::System(record) => 16 + record.0 as u64,
        Node::Way(index) => (1 << 32) + index as u64,
    }
}

/// Makes the names in `path` the next to be walked.
fn push_path(pending: &mut Vec<Vec<u8>>, trail: &mut Trail, path: &[u8]) -> Result<()> {
    match path.first() {
        None => return Err(Errno::Noent.into()),
        Some(b'/') => trail.truncate(1),
        Some(_) => {}
    }
    pending
        .extend(path.rsplit(|byte| *byte == b'/').filter(|name| !name.is_empty()).map(Vec::from));
    Ok(())
}

fn needs_vm(path: &[u8]) -> wasmtime_wasi::p1::types::Error {
    let path = String::from_utf8_lossy(path);
    climb(format!("/{} needs the VM's files", path.trim_start_matches('/')))
}
