//! The calls that take a path, with Linux's errors.

use rung_wire::file::{self, AttrChange, NodeId, Request};
use wasmtime_wasi::p1::types::{Errno, Fd, Fdflags, Filetype, Oflags, Rights};

use super::descriptors::Open;
use super::tree::{Found, Node};
use super::{Host, Result};

/// A path, and the directory that it starts from.
pub struct At {
    pub directory: Fd,
    pub path: Vec<u8>,
}

impl Host {
    pub(super) async fn find(&mut self, at: &At, follow: bool) -> Result<Found> {
        let trail = self.descriptors.get(at.directory)?.trail.clone();
        if trail.is_empty() {
            return Err(Errno::Notdir.into());
        }
        self.tree.resolve(trail, &at.path, follow).await
    }

    pub(super) async fn open(
        &mut self,
        at: &At,
        follow: bool,
        how: Oflags,
        rights: Rights,
        flags: Fdflags,
    ) -> Result<Fd> {
        let (readable, writable) =
            (rights.contains(Rights::FD_READ), rights.contains(Rights::FD_WRITE));
        let must_be_new = how.contains(Oflags::CREAT | Oflags::EXCL);
        self.descriptors.vacant(self.open_files)?;
        let mut found = self.find(at, follow && !must_be_new).await?;
        let node = match found.node {
            Some(_) if must_be_new => return Err(Errno::Exist.into()),
            Some(node) => self.open_existing(node, how, readable, writable).await.map(|()| node)?,
            None if !how.contains(Oflags::CREAT) => return Err(Errno::Noent.into()),
            None if found.wants_directory => return Err(Errno::Isdir.into()),
            None => {
                let place = self.tree.writable_place(&found).await?;
                let create = Request::Create { place, mode: self.tree.creation_mode };
                Node::Work(self.tree.link.ask_attr(create).await?.node, file::Kind::File)
            }
        };
        match self.tree.filetype(node) {
            Filetype::Directory if found.name.is_empty() => {}
            Filetype::Directory => found.trail.push(node),
            _ => found.trail = Vec::new(),
        }
        let (fd, slot) = self.descriptors.vacant(self.open_files)?;
        let open = slot.insert(Open::new(node, readable, writable));
        open.trail = found.trail;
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
        self.tree.link.tell(Request::Open(id)).await
    }

    /// The place for something new.
    async fn vacancy(&mut self, at: &At, for_directory: bool) -> Result<file::Place> {
        let found = self.find(at, false).await?;
        match found.node {
            Some(_) => Err(Errno::Exist.into()),
            None if found.wants_directory && !for_directory => Err(Errno::Noent.into()),
            None => self.tree.writable_place(&found).await,
        }
    }

    pub(super) async fn make_directory(&mut self, at: &At) -> Result<()> {
        let place = self.vacancy(at, true).await?;
        // WASI has no modes, and only the interpreters can set one beforehand.
        let mode = if self.is_command { 0o755 } else { self.tree.creation_mode };
        self.tree.link.ask(Request::MakeDirectory { place, mode }).await.map(drop)
    }

    pub(super) async fn symlink(&mut self, target: Vec<u8>, at: &At) -> Result<()> {
        let place = self.vacancy(at, false).await?;
        self.tree.link.ask(Request::Symlink { place, target }).await.map(drop)
    }

    pub(super) async fn link(&mut self, from: &At, follow: bool, to: &At) -> Result<()> {
        let found = self.find(from, follow).await?;
        let node = found.existing()?;
        let place = self.vacancy(to, false).await?;
        let Node::Work(node, _) = node else { return Err(Errno::Xdev.into()) };
        self.tree.link.ask(Request::Link { node, place }).await.map(drop)
    }

    pub(super) async fn remove(
        &mut self,
        at: &At,
        request: fn(file::Place) -> Request,
    ) -> Result<()> {
        let found = self.find(at, false).await?;
        found.existing()?;
        let place = self.tree.writable_place(&found).await?;
        self.tree.link.ask(request(place)).await.map(drop)
    }

    pub(super) async fn rename(&mut self, from: &At, to: &At) -> Result<()> {
        let (from, to) = (self.find(from, false).await?, self.find(to, false).await?);
        // In the VM the working directory is a file system of its own.
        let workspace = Node::Work(NodeId::WORKSPACE, file::Kind::Directory);
        // Linux tells of two file systems before it looks at what either allows.
        if from.trail.contains(&workspace) != to.trail.contains(&workspace)
            || self.tree.mount_of(&from).await? != self.tree.mount_of(&to).await?
        {
            return Err(Errno::Xdev.into());
        }
        if to.wants_directory && self.tree.filetype(from.existing()?) != Filetype::Directory {
            return Err(Errno::Notdir.into());
        }
        from.existing()?;
        let from = self.tree.writable_place(&from).await?;
        let to = self.tree.writable_place(&to).await?;
        self.tree.link.ask(Request::Rename { from, to, replace: true }).await.map(drop)
    }
}
