//! The calls that take a path, with Linux's errors. Each checks in the order in which Linux does.

use rung_wire::file::{self, AttrChange, NodeId, Request};
use wasmtime_wasi::p1::types::{Errno, Fd, Fdflags, Filetype, Oflags, Rights};

use super::descriptors::{OpenFile, ROOT_FD};
use super::tree::Node;
use super::walk::{Found, Parent, check_path};
use super::{Host, Result};

/// A path, and the directory that it starts from.
pub struct At {
    pub directory: Fd,
    pub path: Vec<u8>,
}

impl Host {
    async fn parent(&mut self, at: &At) -> Result<Parent> {
        check_path(&at.path)?;
        let trail = self.descriptors.get(at.directory)?.trail.clone();
        if trail.is_empty() {
            return Err(Errno::Notdir.into());
        }
        self.tree.parent(trail, &at.path).await
    }

    pub(super) async fn find(&mut self, at: &At, follow: bool) -> Result<Found> {
        let parent = self.parent(at).await?;
        self.tree.finish(parent, follow, false).await
    }

    fn is_directory(&self, node: Node) -> bool {
        self.tree.filetype(node) == Filetype::Directory
    }

    /// Makes [`ROOT_FD`] stand for the folder at `path`, which is kept even if it is removed.
    pub(super) async fn change_directory(&mut self, path: Vec<u8>) -> Result<()> {
        let found = self.find(&At { directory: ROOT_FD.into(), path }, true).await?;
        let node = found.existing()?;
        if !self.is_directory(node) {
            return Err(Errno::Notdir.into());
        }
        self.tree.permit(node, 0o100).await?;
        let entered = OpenFile::folder(node, found.into_trail());
        let left = std::mem::replace(self.descriptors.get(ROOT_FD.into())?, entered).node;
        let removable = |node| match node {
            Node::Work(id, _) if id != NodeId::WORKSPACE => Some(id),
            _ => None,
        };
        let requests = [removable(node).map(Request::Open), removable(left).map(Request::Close)];
        for request in requests.into_iter().flatten() {
            self.tree.link.notify(request).await?;
        }
        Ok(())
    }

    pub(super) async fn open(
        &mut self,
        at: &At,
        follow: bool,
        how: Oflags,
        rights: Rights,
        flags: Fdflags,
    ) -> Result<Fd> {
        let readable = rights.contains(Rights::FD_READ);
        let writable = rights.contains(Rights::FD_WRITE);
        let must_be_new = how.contains(Oflags::CREAT | Oflags::EXCL);
        if how.contains(Oflags::CREAT | Oflags::DIRECTORY) {
            return Err(Errno::Inval.into());
        }
        self.descriptors.vacant(self.open_files)?;
        let may_create = how.contains(Oflags::CREAT);
        let parent = self.parent(at).await?;
        let found = self.tree.finish(parent, follow && !must_be_new, may_create).await?;
        let node = match found.node {
            Some(_) if must_be_new => return Err(Errno::Exist.into()),
            Some(node) => self.open_existing(node, how, readable, writable).await.map(|()| node)?,
            None if !may_create => return Err(Errno::Noent.into()),
            None => {
                let place = self.writable_place(&found.parent).await?;
                let create = Request::Create { place, mode: self.tree.creation_mode };
                Node::Work(self.tree.link.request_attr(create).await?.node, file::Kind::File)
            }
        };
        let trail = if self.is_directory(node) { found.into_trail() } else { Vec::new() };
        let (fd, slot) = self.descriptors.vacant(self.open_files)?;
        let open = slot.insert(OpenFile::new(node, readable, writable));
        open.trail = trail;
        open.set_flags(flags);
        Ok(fd)
    }

    async fn open_existing(
        &mut self,
        node: Node,
        how: Oflags,
        read: bool,
        write: bool,
    ) -> Result<()> {
        let truncate = how.contains(Oflags::TRUNC);
        match self.tree.filetype(node) {
            Filetype::Directory if write || truncate || how.contains(Oflags::CREAT) => {
                return Err(Errno::Isdir.into());
            }
            Filetype::Directory => {}
            _ if how.contains(Oflags::DIRECTORY) => return Err(Errno::Notdir.into()),
            Filetype::SymbolicLink => return Err(Errno::Loop.into()),
            _ => {}
        }
        let bits = (u16::from(read) * 0o400) | (u16::from(write || truncate) * 0o200);
        self.tree.permit(node, bits).await?;
        let Node::Work(id, _) = node else { return Ok(()) };
        if truncate {
            self.change(node, AttrChange { size: Some(0), ..AttrChange::default() }).await?;
        }
        self.tree.link.notify(Request::Open(id)).await
    }

    async fn writable_place(&mut self, parent: &Parent) -> Result<file::Place> {
        self.tree.writable_place(parent.folder(), &parent.name).await
    }

    /// Returns where a new entry is to go, or an error if the name is taken.
    async fn place_for_new(&mut self, at: &At, for_directory: bool) -> Result<Parent> {
        let parent = self.parent(at).await?;
        if !parent.names_an_entry() || self.tree.lookup_last(&parent).await?.is_some() {
            return Err(Errno::Exist.into());
        }
        if parent.wants_directory && !for_directory {
            return Err(Errno::Noent.into());
        }
        self.tree.check_mount_is_writable(parent.folder()).await?;
        Ok(parent)
    }

    pub(super) async fn make_directory(&mut self, at: &At) -> Result<()> {
        let parent = self.place_for_new(at, true).await?;
        let place = self.writable_place(&parent).await?;
        // WASI has no modes, and only the interpreters can set one beforehand.
        let mode = if self.is_command { 0o755 } else { self.tree.creation_mode };
        self.tree.link.request(Request::MakeDirectory { place, mode }).await.map(drop)
    }

    pub(super) async fn symlink(&mut self, target: Vec<u8>, at: &At) -> Result<()> {
        check_path(&target)?;
        let parent = self.place_for_new(at, false).await?;
        let place = self.writable_place(&parent).await?;
        self.tree.link.request(Request::Symlink { place, target }).await.map(drop)
    }

    pub(super) async fn link(&mut self, from: &At, follow: bool, to: &At) -> Result<()> {
        let node = self.find(from, follow).await?.existing()?;
        let parent = self.place_for_new(to, false).await?;
        self.check_one_file_system(node, parent.folder()).await?;
        let place = self.writable_place(&parent).await?;
        let Node::Work(node, _) = node else { return Err(Errno::Xdev.into()) };
        self.tree.link.request(Request::Link { node, place }).await.map(drop)
    }

    async fn check_one_file_system(&mut self, one: Node, other: Node) -> Result<()> {
        if self.tree.mount_of(one).await? != self.tree.mount_of(other).await? {
            return Err(Errno::Xdev.into());
        }
        Ok(())
    }

    /// Returns the entry that is to be removed or moved.
    async fn entry_to_remove(&mut self, parent: &Parent) -> Result<Node> {
        self.tree.check_mount_is_writable(parent.folder()).await?;
        Ok(self.tree.lookup_last(parent).await?.ok_or(Errno::Noent)?)
    }

    pub(super) async fn remove_directory(&mut self, at: &At) -> Result<()> {
        let parent = self.parent(at).await?;
        match &parent.name[..] {
            b"" => return Err(Errno::Busy.into()),
            b"." => return Err(Errno::Inval.into()),
            b".." => return Err(Errno::Notempty.into()),
            _ => self.entry_to_remove(&parent).await?,
        };
        let place = self.writable_place(&parent).await?;
        self.tree.link.request(Request::RemoveDirectory(place)).await.map(drop)
    }

    pub(super) async fn unlink(&mut self, at: &At) -> Result<()> {
        let parent = self.parent(at).await?;
        if !parent.names_an_entry() {
            return Err(Errno::Isdir.into());
        }
        let node = self.entry_to_remove(&parent).await?;
        if parent.wants_directory {
            return Err(if self.is_directory(node) { Errno::Isdir } else { Errno::Notdir }.into());
        }
        let place = self.writable_place(&parent).await?;
        self.tree.link.request(Request::Unlink(place)).await.map(drop)
    }

    pub(super) async fn rename(&mut self, from: &At, to: &At) -> Result<()> {
        let from = self.parent(from).await?;
        let to = self.parent(to).await?;
        self.check_one_file_system(from.folder(), to.folder()).await?;
        if !from.names_an_entry() || !to.names_an_entry() {
            return Err(Errno::Busy.into());
        }
        let node = self.entry_to_remove(&from).await?;
        let replaced = self.tree.lookup_last(&to).await?;
        let is_directory = self.is_directory(node);
        if !is_directory && (from.wants_directory || to.wants_directory) {
            return Err(Errno::Notdir.into());
        } else if to.trail.contains(&node) {
            return Err(Errno::Inval.into());
        } else if replaced.is_some_and(|replaced| from.trail.contains(&replaced)) {
            return Err(Errno::Notempty.into());
        } else if replaced == Some(node) {
            return Ok(());
        }

        let source = self.writable_place(&from).await?;
        let target = self.writable_place(&to).await?;
        if replaced.is_some_and(|replaced| self.is_directory(replaced) != is_directory) {
            return Err(if is_directory { Errno::Notdir } else { Errno::Isdir }.into());
        }
        if is_directory && from.folder() != to.folder() {
            // Its `..` changes.
            self.tree.permit(node, 0o200).await?;
        }
        self.tree.link.request(Request::Rename { from: source, to: target, replace: true }).await?;
        self.descriptors.follow_move(node, &to.trail);
        Ok(())
    }
}
