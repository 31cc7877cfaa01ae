//! The calls that make, move and remove a folder's entries, and that read a link.

use super::attributes::permissions;
use super::open_file::Object;
use super::paths::At;
use super::{ProcessFiles, check_flags};
use crate::host::walk::check_path;
use crate::kernel::{Errno, Error, ProcessMemory, Result, int};

const RENAME_NOREPLACE: i32 = 1;

impl ProcessFiles {
    pub(super) async fn mkdir(&self, at: At, mode: u64) -> Result<u64> {
        let tree = &mut *self.system.tree().await;
        let parent = self.parent(tree, &at).await?;
        tree.make_directory(&parent, permissions(mode) & !self.umask).await?;
        Ok(0)
    }

    pub(super) async fn unlink(&self, at: At, flags: i32) -> Result<u64> {
        if flags & !libc::AT_REMOVEDIR != 0 {
            return Err(Errno::INVAL.into());
        }
        let tree = &mut *self.system.tree().await;
        let parent = self.parent(tree, &at).await?;
        if flags == 0 {
            tree.unlink(&parent).await?;
        } else {
            tree.remove_directory(&parent).await?;
        }
        Ok(0)
    }

    pub(super) async fn rename(&self, from: At, to: At, flags: i32) -> Result<u64> {
        check_flags("rename", flags, RENAME_NOREPLACE)?;
        let tree = &mut *self.system.tree().await;
        let from = self.parent(tree, &from).await?;
        let to = self.parent(tree, &to).await?;
        tree.rename(&from, &to, flags == 0).await?;
        Ok(0)
    }

    pub(super) async fn hard_link(&self, from: At, to: At, flags: i32) -> Result<u64> {
        check_flags("link", flags, libc::AT_SYMLINK_FOLLOW)?;
        let tree = &mut *self.system.tree().await;
        let how = if flags == 0 { libc::AT_SYMLINK_NOFOLLOW } else { 0 };
        let Object::Node(node) = self.object(tree, &from, how).await? else {
            return Err(Error::unsupported("a link to a pipe"));
        };
        let parent = self.parent(tree, &to).await?;
        tree.hard_link(node, &parent).await?;
        Ok(0)
    }

    pub(super) async fn symlink(&self, target: Vec<u8>, at: At) -> Result<u64> {
        check_path(&target)?;
        let tree = &mut *self.system.tree().await;
        let parent = self.parent(tree, &at).await?;
        tree.symlink(target, &parent).await?;
        Ok(0)
    }

    pub(super) async fn readlink(
        &self,
        memory: &mut ProcessMemory<'_>,
        at: At,
        address: u64,
        room: u64,
    ) -> Result<u64> {
        let room = usize::try_from(int(room)).ok().filter(|room| *room > 0).ok_or(Errno::INVAL)?;
        let tree = &mut *self.system.tree().await;
        let object =
            self.object(tree, &at, libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH).await?;
        let mut target = match object {
            Object::Node(node) if tree.is_symlink(node) => tree.read_link(node).await?,
            _ if at.path.is_empty() => return Err(Errno::NOENT.into()),
            _ => return Err(Errno::INVAL.into()),
        };
        target.truncate(room);
        memory.write(address, &target).map(|()| target.len() as u64)
    }
}
