//! The calls that change a file's mode, owner, times or size.

use std::time::SystemTime;

use rung_wire::Need;
use rung_wire::file::{Attr, AttrChange, Kind, NodeId, Request, Timestamp};
use rung_wire::layout::USER_ID;

use super::open_file::Object;
use super::paths::At;
use super::{ProcessFiles, check_flags, table};
use crate::host::tree::{Device, Node, Tree};
use crate::kernel::{Errno, Error, ProcessMemory, Result};

/// The bits that Linux takes from a file when its bytes or its owner change.
pub const SET_ID_BITS: u16 = 0o6000;
/// ext4's unit of space.
pub const BLOCK: u64 = 4096;
const NANOSECONDS: i64 = 1_000_000_000;

/// The file that a call is about.
pub enum Subject {
    Descriptor(u64),
    /// A path, with `AT_SYMLINK_NOFOLLOW` or `AT_EMPTY_PATH`.
    Path(At, i32),
}

pub fn permissions(mode: u64) -> u16 {
    (mode & 0o7777) as u16
}

pub fn timestamp(time: SystemTime) -> Timestamp {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    Timestamp(since.as_nanos().try_into().unwrap_or(i64::MAX))
}

pub fn clearing_set_id() -> Error {
    Error::unsupported("changing a file that sets its user's or group's id")
}

/// Climbs if `node` is a file that would lose a bit of its mode by a change.
pub async fn check_keeps_set_id(tree: &mut Tree, node: Node) -> Result<()> {
    if let Node::Work(node, Kind::File) = node
        && tree.link.request_attr(Request::GetAttr(node)).await?.mode & SET_ID_BITS != 0
    {
        return Err(clearing_set_id());
    }
    Ok(())
}

/// Climbs if a file in `/tmp` is to reach `size` with a block that is never written. On ext4 such a
/// hole shows, and the workspace does not tell of any.
pub fn check_no_hole(attr: &Attr, size: u64) -> Result<()> {
    if attr.root == NodeId::TMP && size.div_ceil(BLOCK) > attr.size.div_ceil(BLOCK) {
        return Err(Error::needs(Need::Files, "a sparse file in /tmp needs the VM's disk"));
    }
    Ok(())
}

impl ProcessFiles {
    pub(super) async fn subject(&self, tree: &mut Tree, subject: &Subject) -> Result<Object> {
        match subject {
            Subject::Descriptor(fd) => Ok(self.file(*fd)?.object.clone()),
            Subject::Path(at, flags) => {
                check_flags("a change", *flags, libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH)?;
                self.object(tree, at, *flags).await
            }
        }
    }

    pub(super) async fn chmod(&self, subject: Subject, mode: u64) -> Result<u64> {
        let tree = &mut *self.system.tree().await;
        let object = self.subject(tree, &subject).await?;
        if matches!(object, Object::Node(node) if tree.is_symlink(node)) {
            return Err(Errno::OPNOTSUPP.into());
        }
        let attr = own_file(tree, &object).await?;
        change(tree, &attr, AttrChange { mode: Some(permissions(mode)), ..AttrChange::default() })
            .await
    }

    /// The job's user can give a file to nobody else, and is in one group.
    pub(super) async fn chown(&self, subject: Subject, owner: u64, group: u64) -> Result<u64> {
        let ids = [owner, group].map(table::number);
        let tree = &mut *self.system.tree().await;
        let object = self.subject(tree, &subject).await?;
        if ids == [u32::MAX; 2] && !matches!(object, Object::Node(Node::Work(..))) {
            return Err(Error::unsupported("chown of a system file"));
        }
        let attr = own_file(tree, &object).await?;
        if ids.iter().any(|id| ![USER_ID, u32::MAX].contains(id)) {
            return Err(Errno::PERM.into());
        }
        check_keeps_set_id(tree, Node::Work(attr.node, attr.kind)).await.map(|()| 0)
    }

    /// Sets the two `timespec`s at `address`, or the present time if that is null.
    pub(super) async fn set_times(
        &self,
        memory: &ProcessMemory<'_>,
        subject: Subject,
        address: u64,
    ) -> Result<u64> {
        let [a, b, c, d] = match address {
            0 => [0, libc::UTIME_NOW, 0, libc::UTIME_NOW],
            _ => memory.words(address)?.map(u64::cast_signed),
        };
        if [b, d] == [libc::UTIME_OMIT; 2] {
            return Ok(0);
        }
        let tree = &mut *self.system.tree().await;
        let object = self.subject(tree, &subject).await?;
        let now = timestamp(SystemTime::now());
        let accessed = time(a, b, now)?;
        let modified = time(c, d, now)?;
        // Whoever may write to a file may touch it.
        match object {
            _ if [b, d] != [libc::UTIME_NOW; 2] => {}
            Object::Node(Node::Device(Device::Null)) => return Ok(0),
            Object::Node(Node::Device(_)) => return Err(Error::unsupported("touching a device")),
            Object::Node(node @ (Node::System(_) | Node::MountParent(_))) => {
                tree.permit(node, 0o200).await?;
            }
            _ => {}
        }
        let attr = own_file(tree, &object).await?;
        change(tree, &attr, AttrChange { accessed, modified, ..AttrChange::default() }).await
    }

    pub(super) async fn truncate(&self, subject: Subject, size: u64) -> Result<u64> {
        if size.cast_signed() < 0 {
            return Err(Errno::INVAL.into());
        }
        let tree = &mut *self.system.tree().await;
        let node = match (self.subject(tree, &subject).await?, &subject) {
            (_, Subject::Descriptor(fd)) if !self.file(*fd)?.is_writable() => None,
            (Object::Node(node), Subject::Path(..)) if tree.is_directory(node) => {
                return Err(Errno::ISDIR.into());
            }
            (Object::Pipe(_) | Object::Node(Node::Device(_)), _) => None,
            (Object::Node(node), Subject::Path(..)) => {
                tree.permit(node, 0o200).await?;
                Some(node)
            }
            (Object::Node(node), Subject::Descriptor(_)) => Some(node),
        };
        let node = node.ok_or(Errno::INVAL)?;
        check_keeps_set_id(tree, node).await?;
        let attr = own_file(tree, &Object::Node(node)).await?;
        check_no_hole(&attr, size)?;
        change(tree, &attr, AttrChange { size: Some(size), ..AttrChange::default() }).await
    }
}

/// Returns the attributes of a file that the job owns and can change in wasm.
async fn own_file(tree: &mut Tree, object: &Object) -> Result<Attr> {
    let in_the_vm = || Error::needs(Need::Files, "changing a system file needs the VM's files");
    let node = match object {
        Object::Node(node) if !object.is_pipe() => *node,
        _ => return Err(Error::unsupported("changing a pipe's attributes")),
    };
    match node {
        Node::Work(NodeId::TMP, _) => Err(in_the_vm()),
        Node::Work(id, _) => {
            tree.check_mount_is_writable(node).await?;
            Ok(tree.link.request_attr(Request::GetAttr(id)).await?)
        }
        _ if tree.attributes(node).is_some_and(|known| known.owner == USER_ID) => Err(in_the_vm()),
        _ => Err(Errno::PERM.into()),
    }
}

async fn change(tree: &mut Tree, attr: &Attr, change: AttrChange) -> Result<u64> {
    tree.link.request(Request::SetAttr(attr.node, change)).await?;
    Ok(0)
}

/// Returns the time that one of `utimensat`'s `timespec`s sets, if any.
fn time(seconds: i64, nanoseconds: i64, now: Timestamp) -> Result<Option<Timestamp>> {
    // ext4 has no earlier time, and the workspace no later.
    let range = i64::from(i32::MIN) + 1..i64::MAX / NANOSECONDS;
    match nanoseconds {
        libc::UTIME_OMIT => Ok(None),
        libc::UTIME_NOW => Ok(Some(now)),
        0..NANOSECONDS if range.contains(&seconds) => {
            Ok(Some(Timestamp(seconds * NANOSECONDS + nanoseconds)))
        }
        0..NANOSECONDS => Err(Error::unsupported("so distant a time")),
        _ => Err(Errno::INVAL.into()),
    }
}
