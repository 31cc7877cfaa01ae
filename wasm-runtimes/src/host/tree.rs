//! The one file tree that an instance sees: the pack, with the workspace mounted in it.

mod entries;
mod listing;
mod status;
mod system;

use std::collections::HashMap;
use std::sync::Arc;

use bincode::{Decode, Encode};
use rung_wire::file::{self, NodeId, Place, Request, Timestamp};
use rung_wire::{Mount, Need};
use wasmtime_wasi::p1::types::{Errno, Filetype};

pub use self::entries::Opening;
pub use self::status::inode;
use super::mounts::Mounts;
use super::{Climb, LinuxChanges, ParentLink, Result};
use crate::pack::{Kind, Pack, Record};

const MAX_NAME: usize = 255;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub enum Node {
    System(Record),
    Work(NodeId, file::Kind),
    Device(Device),
    /// A folder on the way to a mount. Only the VM knows what else it holds.
    MountParent(usize),
}

impl Node {
    /// Whether an interpreter that holds this node can be saved, and go on with another image.
    pub fn can_be_saved(self) -> bool {
        match self {
            Self::System(record) => !record.is_system(),
            Self::Device(device) => !matches!(device, Device::BlockingRandom | Device::Full),
            Self::Work(..) | Self::MountParent(_) => true,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub enum Device {
    Stdin,
    Stdout,
    Stderr,
    Null,
    Zero,
    /// `/dev/urandom`, and for an interpreter `/dev/random` too.
    Random,
    /// `/dev/random`. Only commands have this and the rest.
    BlockingRandom,
    Full,
    Terminal,
    /// `/proc/self`
    Process,
    /// `/proc/self/fd`
    Descriptors,
    /// A link in `/proc/self/fd`, which the caller follows.
    Descriptor(u32),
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
    pub(crate) mounts: Mounts,
    /// Whether the system tree stands in place of the interpreter's pack.
    is_for_commands: bool,
    /// The names under which the workspace's folders were last found.
    folder_names: HashMap<NodeId, Vec<u8>>,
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
        Self::with_mounts(pack, link, mounts)
    }

    fn with_mounts(pack: Arc<Pack>, link: ParentLink, mounts: Mounts) -> Self {
        let last_read = LastRead { node: Self::ROOT, mode: 0, times: Default::default() };
        Self {
            pack,
            link,
            mounts,
            is_for_commands: false,
            folder_names: HashMap::new(),
            last_read,
            creation_mode: 0o755,
            has_no_vm: false,
            has_no_input: false,
            linux_changes: Arc::default(),
        }
    }

    /// Returns an interpreter's view of the same files, on a [shared](ParentLink::share) link.
    pub fn share(&self) -> Self {
        Self {
            has_no_input: self.has_no_input,
            linux_changes: self.linux_changes.clone(),
            ..Self::with_mounts(self.pack.clone(), self.link.share(), self.mounts.clone())
        }
    }

    /// Turns this into a command's view, in which the system tree replaces the interpreter's pack.
    pub fn for_commands(self) -> Self {
        Self { is_for_commands: true, ..self }
    }

    /// Looks up `name` in the folder at the end of `trail`. `path` is for the reason of a climb.
    pub async fn lookup(
        &mut self,
        trail: &Trail,
        name: &[u8],
        path: &[u8],
    ) -> Result<Option<Node>> {
        match trail.last().and_then(|folder| self.mounts.find(*folder, name)) {
            Some(Node::System(_)) if self.is_for_commands => return Err(needs_vm(path)),
            Some(node) => return Ok(Some(node)),
            None => {}
        }
        if let Some(folder) = trail.last().and_then(|folder| self.system_record(*folder)) {
            return self.lookup_in_system(folder, name, path);
        }
        match trail.last().copied() {
            Some(Node::Device(folder @ (Device::Process | Device::Descriptors))) => {
                system::lookup_in_process(folder, name, path)
            }
            Some(Node::System(_)) if self.is_for_commands => Err(needs_vm(path)),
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
                    None | Some(Kind::VmOnly) => match self.pack.program_folder(folder, name) {
                        Some(folder) => self.lookup_in_system(folder, name, path),
                        None => Err(needs_vm(path)),
                    },
                    Some(_) => Ok(record.map(|record| self.system_node(record))),
                }
            }
            Some(Node::Work(..))
                if !self.is_for_commands && self.linux_changes.needs_locks(name) =>
            {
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
                    Ok(attr) => {
                        if self.is_for_commands && attr.kind == file::Kind::Directory {
                            self.remember_name(attr.node, name);
                        }
                        Ok(Some(Node::Work(attr.node, attr.kind)))
                    }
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
                b"full" => Device::Full,
                b"tty" => Device::Terminal,
                b"self" => Device::Process,
                b"random" if record.is_system() => Device::BlockingRandom,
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
        let is_change = bits & 0o200 != 0;
        let is_in_system = self.system_record(node).is_some();
        let granted = match node {
            _ if is_in_system => self.attributes(node).as_ref().map_or(0, Self::system_permissions),
            Node::Work(node, _) => {
                let attr = self.link.request_attr(Request::GetAttr(node)).await?;
                if is_change && self.mounts.is_read_only(attr.root) {
                    return Err(Errno::Rofs.into());
                }
                attr.mode
            }
            Node::System(record)
                if is_change && self.pack.is_installed(record) && !self.has_no_vm =>
            {
                let reason = "changing an installed package needs the VM's files";
                return Err(Climb::new(Need::Files, reason).into());
            }
            Node::System(_) | Node::MountParent(_) => 0o500,
            Node::Device(Device::Process | Device::Descriptors) if is_change => {
                return Err(needs_vm(b"/proc"));
            }
            Node::Device(Device::Process | Device::Descriptors) => 0o500,
            Node::Device(_) => 0o600,
        };
        if bits & !granted != 0 {
            return Err(Errno::Acces.into());
        } else if is_change && is_in_system {
            let reason = "changing files outside the workspace and /tmp needs the VM's files";
            return Err(Climb::new(Need::Files, reason).into());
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
            Node::Device(Device::Process | Device::Descriptors) => Filetype::Directory,
            Node::Device(_) => Filetype::CharacterDevice,
        }
    }

    pub async fn read_link(&mut self, node: Node) -> Result<Vec<u8>> {
        match (node, self.filetype(node)) {
            (Node::System(record), Filetype::SymbolicLink) => Ok(self.pack.contents(record).into()),
            (Node::Work(node, _), _) => self.link.request_data(Request::ReadLink(node)).await,
            _ => Err(Errno::Inval.into()),
        }
    }
}

/// Returns the climb for a path that only the VM can answer for.
pub fn needs_vm(path: &[u8]) -> wasmtime_wasi::p1::types::Error {
    let reason = format!("{} needs the VM's files", String::from_utf8_lossy(path));
    Climb::new(Need::Files, reason).into()
}
