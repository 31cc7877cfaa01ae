//! Files that have no name: an upload on its way in, or one version of a file on its way out.

use std::sync::Arc;

use rung_wire::Mount;
use rung_wire::agent::{MAX_PIECE, UPLOAD_PREFIX};
use rung_wire::file::{Errno, NodeId, Place, Request};

use super::{FOLLOW, LookupFlags, PathResolver, Result, permitted};
use crate::content::{Content, Disk};
use crate::lower::errno;
use crate::tree::Workspace;

/// Bytes that are stored with a workspace's own, and that no guest can see or change. They outlast
/// the workspace, and do not count against its quota.
pub struct DetachedFile {
    content: Content,
    disk: Disk,
}

impl DetachedFile {
    /// Returns the file's length in bytes.
    pub fn size(&self) -> u64 {
        self.content.size()
    }

    /// Returns [`MAX_PIECE`] bytes from `offset`, or fewer at the end of the file.
    pub fn read_at(&mut self, offset: u64) -> Result<Vec<u8>> {
        Ok(self.content.read(&mut self.disk, offset, MAX_PIECE as u64).map_err(errno)?)
    }

    /// Adds bytes at the end. The file can grow as large as the workspace's whole quota.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            self.content.write(&mut self.disk, self.content.size(), bytes)?;
        }
        Ok(())
    }
}

impl Workspace {
    /// Returns an empty file, to fill and then pass to [`replace_file`](Self::replace_file).
    pub fn new_detached_file(&self) -> DetachedFile {
        let pool = self.disk.store.pool.clone();
        let disk = Disk::new(self.grants().clone(), pool, self.disk.usage.quota());
        DetachedFile { content: Content::default(), disk }
    }

    /// Returns the file at an absolute `path` as it is now, whatever a guest does later. No data is
    /// copied.
    pub fn snapshot_file(&mut self, mounts: &[Mount], path: &str) -> Result<DetachedFile> {
        self.refresh();
        let mut resolver = PathResolver { workspace: self, mounts, followed: 0 };
        let node = permitted(resolver.existing(path.as_bytes(), FOLLOW)?, 0o400)?;
        // This read makes a granted file count as read by the job.
        resolver.data(Request::Read { node, offset: 0, length: 1 })?;
        let mut file = self.new_detached_file();
        file.content = self.node_mut(node)?.file_mut()?.clone();
        for address in file.content.blocks.values() {
            file.disk.store.adopt(*address);
        }
        Ok(file)
    }

    /// Does [`Action::Replace`](rung_wire::agent::Action::Replace) with the bytes of `file`, which
    /// came from [`new_detached_file`](Self::new_detached_file). If it fails, the old file stays.
    pub fn replace_file(
        &mut self,
        mounts: &[Mount],
        path: &str,
        file: &DetachedFile,
    ) -> Result<()> {
        if !Arc::ptr_eq(&self.disk.store.pool, &file.disk.store.pool) {
            return Err(Errno::Io.into());
        }
        self.refresh();
        let done =
            PathResolver { workspace: self, mounts, followed: 0 }.replace(path, &file.content);
        self.forget_refusals();
        done
    }
}

impl PathResolver<'_> {
    pub(super) fn replace(&mut self, path: &str, content: &Content) -> Result<()> {
        let old = match self.existing(path.as_bytes(), FOLLOW) {
            Ok(attr) => Some((permitted(attr, 0o200)?, attr.mode)),
            Err(error) if error == Errno::NotFound.into() => None,
            Err(error) => return Err(error),
        };
        let blocks = content.blocks.len() as u64;
        let freed = old.map_or(0, |(node, _)| self.blocks_freed_with(node));
        self.workspace.disk.usage.blocks.check(blocks.saturating_sub(freed))?;

        let found = self.find(path.as_bytes(), LookupFlags { makes_parents: true, ..FOLLOW })?;
        let to = found.place.ok_or(Errno::IsDirectory)?;
        let (from, id) = self.create_unique(to.parent, old.map_or(0o644, |(_, mode)| mode))?;
        let rename = Request::Rename { from: from.clone(), to, replace: true };
        if let Err(error) = self.workspace.handle(rename) {
            self.workspace.handle(Request::Unlink(from))?;
            return Err(error.into());
        }
        // The old file's blocks are free by now, so these fit.
        let disk = &mut self.workspace.disk;
        disk.usage.blocks.take(blocks);
        for address in content.blocks.values() {
            disk.store.adopt(*address);
        }
        *self.workspace.node_mut(id)?.file_mut()? = content.clone();
        Ok(())
    }

    /// Returns how many blocks go back to the quota if the file `id` loses one name.
    fn blocks_freed_with(&self, id: NodeId) -> u64 {
        let node = self.workspace.node(id).ok().filter(|node| node.names == 1 && node.opens == 0);
        node.and_then(|node| node.content()).map_or(0, |content| content.blocks.len() as u64)
    }

    /// Makes an empty file under a name that `parent` does not have.
    fn create_unique(&mut self, parent: NodeId, mode: u16) -> Result<(Place, NodeId)> {
        let mut number = 0_u64;
        loop {
            let place = Place { parent, name: format!("{UPLOAD_PREFIX}{number}").into() };
            match self.attr(Request::Create { place: place.clone(), mode }) {
                Err(Errno::Exists) => number += 1,
                created => {
                    let node = created?.node;
                    self.workspace.handle(Request::Close(node))?;
                    return Ok((place, node));
                }
            }
        }
    }
}
