//! Opening, making, moving and removing entries, with Linux's errors. Each checks in the order in
//! which Linux does.

use rung_wire::Need;
use rung_wire::file::{self, AttrChange, NodeId, Place, Request};
use wasmtime_wasi::p1::types::{Errno, Filetype};

use super::{Device, Node, Trail, Tree, needs_vm};
use crate::host::link::Purpose;
use crate::host::walk::{Found, Parent};
use crate::host::{Climb, Result};

/// How a file is to be opened.
#[derive(Clone, Copy, Default)]
pub struct Opening {
    pub read: bool,
    pub write: bool,
    pub truncate: bool,
    /// Whether a link at the end of the path is followed.
    pub follow: bool,
    pub must_be_directory: bool,
    /// The permission bits of the file to make, if there is none.
    pub create: Option<u16>,
    /// With `create`: whether a file that is there already is an error.
    pub exclusive: bool,
}

impl Tree {
    pub fn is_directory(&self, node: Node) -> bool {
        self.filetype(node) == Filetype::Directory
    }

    pub fn is_symlink(&self, node: Node) -> bool {
        self.filetype(node) == Filetype::SymbolicLink
    }

    /// Opens the file at the end of `parent`, and returns it with its trail, if it is a folder. A
    /// [`Device::Descriptor`] is left for the caller to open.
    pub async fn open(&mut self, parent: Parent, how: Opening) -> Result<(Node, Trail)> {
        let must_be_new = how.exclusive && how.create.is_some();
        let mut found = self.find_to_open(parent, how, must_be_new).await?;
        if let (None, Some(mode)) = (found.node, how.create) {
            let place = self.place_of(&found.parent).await?;
            match self.link.request_attr(Request::Create { place, mode }).await {
                Ok(attr) => {
                    self.link.note_created(attr.node, how.write);
                    return Ok((Node::Work(attr.node, file::Kind::File), Vec::new()));
                }
                // Another process has made it since the lookup.
                Err(error) if error.downcast_ref() == Some(&Errno::Exist) && !must_be_new => {
                    found = self.find_to_open(found.parent, how, false).await?;
                }
                Err(error) => return Err(error),
            }
        }
        let node = found.existing()?;
        if must_be_new {
            return Err(Errno::Exist.into());
        }
        if matches!(node, Node::System(record) if record.is_system()) && !self.can_open(node) {
            return Err(needs_vm(found.parent.shown()));
        }
        if !matches!(node, Node::Device(Device::Descriptor(_))) {
            self.open_existing(node, how).await?;
        }
        Ok((node, if self.is_directory(node) { found.into_trail() } else { Vec::new() }))
    }

    async fn find_to_open(&mut self, parent: Parent, how: Opening, is_new: bool) -> Result<Found> {
        self.link.purpose = match how {
            Opening { must_be_directory: true, .. } => Purpose::Inspect,
            Opening { write: false, truncate: false, create: None, .. } => Purpose::Read,
            _ => Purpose::Write,
        };
        let found = self.finish(parent, how.follow && !is_new, how.create.is_some()).await;
        self.link.purpose = Purpose::Inspect;
        found
    }

    /// Whether opening a file of the system tree either fails, or gives all that it does in Linux.
    fn can_open(&self, node: Node) -> bool {
        let is_readable = |attributes| Self::system_permissions(&attributes) & 0o400 != 0;
        let lacks_contents = self.filetype(node) == Filetype::RegularFile
            && self.attributes(node).is_none_or(|it| !it.has_contents && is_readable(it));
        // An interpreter that is not a process may be saved with its descriptors.
        self.link.is_shared() && !lacks_contents
    }

    /// Opens a node that has been found.
    pub async fn open_existing(&mut self, node: Node, how: Opening) -> Result<()> {
        let changes = how.write || how.truncate;
        match self.filetype(node) {
            Filetype::Directory if changes || how.create.is_some() => {
                return Err(Errno::Isdir.into());
            }
            Filetype::Directory => {}
            _ if how.must_be_directory => return Err(Errno::Notdir.into()),
            Filetype::SymbolicLink => return Err(Errno::Loop.into()),
            _ => {}
        }
        self.permit(node, (u16::from(how.read) * 0o400) | (u16::from(changes) * 0o200)).await?;
        let Node::Work(id, _) = node else { return Ok(()) };
        if how.truncate {
            let change = AttrChange { size: Some(0), ..AttrChange::default() };
            self.link.request(Request::SetAttr(id, change)).await?;
        }
        self.link.notify(Request::Open(id)).await?;
        if how.write {
            self.link.note_writer(id);
        }
        Ok(())
    }

    async fn place_of(&mut self, parent: &Parent) -> Result<Place> {
        self.writable_place(parent.folder(), &parent.name).await
    }

    /// Fails if the last name of `parent` cannot be that of a new entry.
    async fn check_vacant(&mut self, parent: &Parent, for_directory: bool) -> Result<()> {
        if !parent.names_an_entry() || self.lookup_last(parent).await?.is_some() {
            return Err(Errno::Exist.into());
        }
        if parent.wants_directory && !for_directory {
            return Err(Errno::Noent.into());
        }
        self.check_mount_is_writable(parent.folder()).await
    }

    pub async fn make_directory(&mut self, parent: &Parent, mode: u16) -> Result<()> {
        self.check_vacant(parent, true).await?;
        let place = self.place_of(parent).await?;
        self.link.request(Request::MakeDirectory { place, mode }).await.map(drop)
    }

    pub async fn symlink(&mut self, target: Vec<u8>, parent: &Parent) -> Result<()> {
        self.check_vacant(parent, false).await?;
        let place = self.place_of(parent).await?;
        self.link.request(Request::Symlink { place, target }).await.map(drop)
    }

    pub async fn hard_link(&mut self, node: Node, parent: &Parent) -> Result<()> {
        self.check_vacant(parent, false).await?;
        self.check_one_file_system(node, parent.folder()).await?;
        if self.is_for_commands && !matches!(node, Node::Work(..)) {
            return Err(needs_vm(parent.shown()));
        }
        let place = self.place_of(parent).await?;
        let Node::Work(node, _) = node else { return Err(Errno::Xdev.into()) };
        self.link.request(Request::Link { node, place }).await.map(drop)
    }

    async fn check_one_file_system(&mut self, one: Node, other: Node) -> Result<()> {
        match [self.mount_of(one).await?, self.mount_of(other).await?] {
            [one, other] if one == other => Ok(()),
            // In the VM, `/tmp` is a folder of the root's file system.
            [Some(NodeId::TMP), None] | [None, Some(NodeId::TMP)] if self.is_for_commands => {
                Err(Climb::new(Need::Files, "a move or link out of /tmp needs the VM's files")
                    .into())
            }
            _ => Err(Errno::Xdev.into()),
        }
    }

    /// Returns the entry that is to be removed or moved.
    async fn entry_to_remove(&mut self, parent: &Parent) -> Result<Node> {
        self.check_mount_is_writable(parent.folder()).await?;
        Ok(self.lookup_last(parent).await?.ok_or(Errno::Noent)?)
    }

    pub async fn remove_directory(&mut self, parent: &Parent) -> Result<()> {
        match &parent.name[..] {
            b"" => return Err(Errno::Busy.into()),
            b"." => return Err(Errno::Inval.into()),
            b".." => return Err(Errno::Notempty.into()),
            _ => self.entry_to_remove(parent).await?,
        };
        let place = self.place_of(parent).await?;
        self.link.request(Request::RemoveDirectory(place)).await.map(drop)
    }

    pub async fn unlink(&mut self, parent: &Parent) -> Result<()> {
        if !parent.names_an_entry() {
            return Err(Errno::Isdir.into());
        }
        let node = self.entry_to_remove(parent).await?;
        if parent.wants_directory {
            return Err(if self.is_directory(node) { Errno::Isdir } else { Errno::Notdir }.into());
        }
        let place = self.place_of(parent).await?;
        self.link.request(Request::Unlink(place)).await.map(drop)
    }

    /// Moves an entry, over another only if `replace` is set, and returns its node.
    pub async fn rename(&mut self, from: &Parent, to: &Parent, replace: bool) -> Result<Node> {
        self.check_one_file_system(from.folder(), to.folder()).await?;
        if !from.names_an_entry() {
            return Err(Errno::Busy.into());
        } else if !to.names_an_entry() {
            return Err(if replace { Errno::Busy } else { Errno::Exist }.into());
        }
        let node = self.entry_to_remove(from).await?;
        let replaced = self.lookup_last(to).await?;
        let is_directory = self.is_directory(node);
        if replaced.is_some() && !replace {
            return Err(Errno::Exist.into());
        } else if !is_directory && (from.wants_directory || to.wants_directory) {
            return Err(Errno::Notdir.into());
        } else if to.trail.contains(&node) {
            return Err(Errno::Inval.into());
        } else if replaced.is_some_and(|replaced| from.trail.contains(&replaced)) {
            return Err(Errno::Notempty.into());
        } else if replaced == Some(node) {
            return Ok(node);
        }

        let source = self.place_of(from).await?;
        let target = self.place_of(to).await?;
        if replaced.is_some_and(|replaced| self.is_directory(replaced) != is_directory) {
            return Err(if is_directory { Errno::Notdir } else { Errno::Isdir }.into());
        }
        let changes_parent = is_directory && from.folder() != to.folder();
        if changes_parent {
            // Its `..` changes.
            self.permit(node, 0o200).await?;
        }
        self.link.request(Request::Rename { from: source, to: target, replace }).await?;
        if changes_parent {
            self.link.note_move(node, &to.trail)?;
        }
        Ok(node)
    }
}
