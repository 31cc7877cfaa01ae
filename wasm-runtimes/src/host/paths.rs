//! An instance's calls that take a path.

use rung_wire::file::{NodeId, Request};
use wasmtime_wasi::p1::types::{Errno, Fd, Fdflags, Oflags, Rights};

use super::descriptors::{OpenFile, ROOT_FD};
use super::tree::{Node, Opening, needs_vm};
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

    /// Makes [`ROOT_FD`] stand for the folder at `path`, which is kept even if it is removed.
    pub(super) async fn change_directory(&mut self, path: Vec<u8>) -> Result<()> {
        let found = self.find(&At { directory: ROOT_FD.into(), path }, true).await?;
        let node = found.existing()?;
        if !self.tree.is_directory(node) {
            return Err(Errno::Notdir.into());
        }
        self.tree.permit(node, 0o100).await?;
        // An interpreter that is not a process may be saved with its working directory.
        if self.tree.system_record(node).is_some() && !self.tree.link.is_shared() {
            return Err(needs_vm(found.parent.shown()));
        }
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
        if how.contains(Oflags::CREAT | Oflags::DIRECTORY) {
            return Err(Errno::Inval.into());
        }
        let opening = Opening {
            read: rights.contains(Rights::FD_READ),
            write: rights.contains(Rights::FD_WRITE),
            truncate: how.contains(Oflags::TRUNC),
            follow,
            must_be_directory: how.contains(Oflags::DIRECTORY),
            create: how.contains(Oflags::CREAT).then_some(self.tree.creation_mode),
            exclusive: how.contains(Oflags::EXCL),
        };
        self.descriptors.vacant(self.open_files)?;
        let parent = self.parent(at).await?;
        let (node, trail) = self.tree.open(parent, opening).await?;
        let (fd, slot) = self.descriptors.vacant(self.open_files)?;
        let open = slot.insert(OpenFile::new(node, opening.read, opening.write));
        open.trail = trail;
        open.set_flags(flags);
        Ok(fd)
    }

    pub(super) async fn make_directory(&mut self, at: &At) -> Result<()> {
        let parent = self.parent(at).await?;
        // WASI has no modes, and only the interpreters can set one beforehand.
        let mode = if self.is_command { 0o755 } else { self.tree.creation_mode };
        self.tree.make_directory(&parent, mode).await
    }

    pub(super) async fn symlink(&mut self, target: Vec<u8>, at: &At) -> Result<()> {
        check_path(&target)?;
        let parent = self.parent(at).await?;
        self.tree.symlink(target, &parent).await
    }

    pub(super) async fn link(&mut self, from: &At, follow: bool, to: &At) -> Result<()> {
        let node = self.find(from, follow).await?.existing()?;
        let parent = self.parent(to).await?;
        self.tree.hard_link(node, &parent).await
    }

    pub(super) async fn remove_directory(&mut self, at: &At) -> Result<()> {
        let parent = self.parent(at).await?;
        self.tree.remove_directory(&parent).await
    }

    pub(super) async fn unlink(&mut self, at: &At) -> Result<()> {
        let parent = self.parent(at).await?;
        self.tree.unlink(&parent).await
    }

    pub(super) async fn rename(&mut self, from: &At, to: &At) -> Result<()> {
        let from = self.parent(from).await?;
        let to = self.parent(to).await?;
        let node = self.tree.rename(&from, &to, true).await?;
        self.descriptors.follow_move(node, &to.trail);
        Ok(())
    }
}
