//! The calls that ask about a file: `stat`, `access` and `statfs`.

use rung_wire::Need;
use rung_wire::file::{Attr, Kind, NodeId, Reply, Request};
use wasmtime_wasi::p1::types::Filetype;

use super::attributes::{BLOCK, timestamp};
use super::open_file::Object;
use super::paths::At;
use super::status::{Status, TMP_FOLDERS};
use super::{ProcessFiles, check_flags};
use crate::host::tree::{Node, Tree};
use crate::kernel::{Errno, Error, ProcessMemory, Result};
use crate::pack::Attributes;

const PATH_FLAGS: i32 = libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH | libc::AT_NO_AUTOMOUNT;

/// Returns a node's attributes. Whether the VM still has those of a removed folder depends on what its
/// kernel has cached.
pub async fn attributes_of(tree: &mut Tree, node: NodeId) -> Result<Attr> {
    let attr = tree.link.request_attr(Request::GetAttr(node)).await?;
    if attr.kind == Kind::Directory && attr.links == 0 {
        return Err(Error::unsupported("a folder that has been removed"));
    }
    Ok(attr)
}

impl ProcessFiles {
    pub(super) async fn status(&self, tree: &mut Tree, object: &Object) -> Result<Status> {
        let started = || tree.attributes(Tree::ROOT).map_or(0, |root| root.times[1]);
        match *object {
            Object::Pipe(ref pipe) => Ok(Status::of_pipe(3 + pipe.number, timestamp(pipe.made).0)),
            Object::Node(Node::Device(device)) => Ok(Status::of_device(device, started())),
            Object::Node(Node::Work(node, _)) => {
                let attr = attributes_of(tree, node).await?;
                if attr.root == NodeId::TMP {
                    self.check_hides_inodes()?;
                }
                if attr.root == NodeId::TMP && attr.kind == Kind::Directory {
                    self.check_folder_size(tree, node).await?;
                }
                Ok(Status::of_work(&attr))
            }
            Object::Node(node) if node != Tree::ROOT && tree.is_directory(node) => {
                self.check_hides_inodes()?;
                self.system_status(tree, node)
            }
            Object::Node(node) => self.system_status(tree, node),
        }
    }

    fn system_status(&self, tree: &Tree, node: Node) -> Result<Status> {
        let unknown = || {
            let name = tree.system_record(node).map_or(&b"a folder"[..], |it| tree.pack.name(it));
            let name = String::from_utf8_lossy(name);
            Error::needs(Need::Files, format!("the size and time of {name} need the VM's files"))
        };
        let mut attributes = match (node, tree.system_record(node)) {
            (_, Some(record)) => {
                let attributes = tree.pack.attributes(record).ok_or_else(unknown)?;
                let is_enough = attributes.is_exact || self.is_shell;
                if !is_enough || tree.linux_changes.affects_attributes(record) {
                    return Err(unknown());
                }
                attributes
            }
            // The VM makes this folder as it starts.
            (Node::MountParent(index), None) => Attributes {
                inode: u32::try_from(TMP_FOLDERS - 1 - index as u64).unwrap_or(0),
                links: u32::try_from(2 + tree.mounts.in_folder(node).count()).unwrap_or(1),
                ..tree.attributes(Tree::ROOT).ok_or_else(unknown)?
            },
            _ => return Err(unknown()),
        };
        if tree.system_record(node).is_some() && tree.mounts.makes_folders_in(node) {
            attributes.links = 1;
        }
        Ok(Status::of_system(&attributes, tree.filetype(node)))
    }

    pub(super) async fn stat(&self, at: At, flags: i32) -> Result<Status> {
        check_flags("stat", flags, PATH_FLAGS | libc::AT_STATX_SYNC_TYPE)?;
        let tree = &mut *self.system.tree().await;
        let object = self.object(tree, &at, flags).await?;
        self.status(tree, &object).await
    }

    pub(super) async fn fstat(&self, fd: u64) -> Result<Status> {
        let tree = &mut *self.system.tree().await;
        let file = self.any_file(fd)?;
        // The C library asks for the size of a time zone's file, of which no more may be known.
        match file.node().and_then(|node| tree.attributes(node)) {
            Some(known) if known.has_contents => {
                Ok(Status::of_system(&known, Filetype::RegularFile))
            }
            _ => self.status(tree, &file.object).await,
        }
    }

    pub(super) async fn access(&self, at: At, mode: i32, flags: i32) -> Result<u64> {
        let known = libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH | libc::AT_EACCESS;
        let wanted = u16::try_from(mode).ok().filter(|mode| *mode < 8 && flags & !known == 0);
        let wanted = wanted.ok_or(Errno::INVAL)? << 6;
        let tree = &mut *self.system.tree().await;
        let granted = match self.object(tree, &at, flags).await? {
            Object::Pipe(_) | Object::Node(Node::Device(_)) => 0o600,
            Object::Node(node @ Node::Work(..)) => {
                tree.permit(node, wanted).await?;
                wanted
            }
            Object::Node(node) => {
                tree.attributes(node).as_ref().map_or(0o500, Tree::system_permissions)
            }
        };
        if wanted & !granted == 0 { Ok(0) } else { Err(Errno::ACCESS.into()) }
    }

    /// Writes the `struct statfs` of one of the workspace's trees.
    pub(super) async fn statfs(
        &self,
        memory: &mut ProcessMemory<'_>,
        at: At,
        flags: i32,
        address: u64,
    ) -> Result<u64> {
        /// `ST_VALID`, `ST_NOSUID`, `ST_NODEV` and `ST_NOATIME`.
        const MOUNT_FLAGS: u64 = 0x426;
        let tree = &mut *self.system.tree().await;
        let root = match self.object(tree, &at, flags).await? {
            Object::Node(node) => tree.mount_of(node).await?,
            Object::Pipe(_) => None,
        };
        let root = root.filter(|root| *root != NodeId::TMP);
        let root = root.ok_or_else(|| Error::unsupported("the size of a system disk"))?;
        let Reply::Space(space) = tree.link.request(Request::Space).await? else {
            return Err(Errno::IO.into());
        };
        let flags = MOUNT_FLAGS | u64::from(tree.mounts.is_read_only(root));
        let [all, free] = [space.bytes, space.free_bytes].map(|bytes| bytes / BLOCK);
        let sizes = [libc::FUSE_SUPER_MAGIC.cast_unsigned(), BLOCK, all, free, free];
        let rest = [space.nodes, space.free_nodes, 0, 255, BLOCK];
        memory.write_words(address, [sizes, rest, [flags, 0, 0, 0, 0]].as_flattened()).map(|()| 0)
    }
}
