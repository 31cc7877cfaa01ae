//! A file's status, as the VM's file systems give it.

use rung_wire::MAX_CHUNK;
use rung_wire::file::{Attr, Kind, NodeId};
use rung_wire::layout::USER_ID;
use wasmtime_wasi::p1::types::Filetype;

use super::attributes::BLOCK;
use crate::host::tree::{Device, Node, Tree, inode};
use crate::kernel::{ProcessMemory, Result};
use crate::pack::Attributes;

// The minor numbers of the VM's file systems. An overlay's folders have its own, and its other files
// have that of their layer.
const DEVICES: u32 = 6;
const PIPES: u32 = 15;
const OVERLAY: u32 = 21;
const UPPER_LAYER: u32 = 22;
const IMAGE_LAYER: u32 = 23;
const WORKSPACE: u32 = 30;

/// The inode number of the job's standard input. Those of the other pipes follow.
const FIRST_PIPE: u64 = 225;
/// Added to the inode numbers of the folders in `/tmp`, which share a device with the image's.
pub const TMP_FOLDERS: u64 = 1 << 24;
/// The longest target of a link that ext4 keeps in the inode.
const MAX_INLINE_LINK: u64 = 59;

/// The fields of `struct stat`. Times are nanoseconds since 1970.
#[derive(Default)]
pub struct Status {
    /// The minor number of the file system. Its major number is zero.
    pub device: u32,
    pub inode: u64,
    pub links: u32,
    /// The file's type and its permission bits.
    pub mode: u32,
    pub owner: u32,
    pub group: u32,
    /// The major and minor number of the device that the file stands for.
    pub special: [u32; 2],
    pub size: u64,
    pub block_size: u64,
    pub blocks: u64,
    /// Of the last access, the last write and the last change.
    pub times: [i64; 3],
    pub made: Option<i64>,
}

impl Status {
    pub fn of_work(attr: &Attr) -> Self {
        let kind = match attr.kind {
            Kind::File => libc::S_IFREG,
            Kind::Directory => libc::S_IFDIR,
            Kind::Symlink => libc::S_IFLNK,
            Kind::Fifo => libc::S_IFIFO,
            Kind::Socket => libc::S_IFSOCK,
        };
        // The mounts follow the working directory and `/tmp`, in the order of their nodes.
        let place = u32::try_from(attr.root.0.saturating_sub(NodeId::TMP.0)).unwrap_or(0);
        let on_fuse = Self {
            device: WORKSPACE + place,
            inode: attr.node.0,
            links: attr.links,
            mode: kind | u32::from(attr.mode),
            owner: USER_ID,
            group: USER_ID,
            size: attr.size,
            block_size: MAX_CHUNK as u64,
            blocks: attr.size.div_ceil(512),
            times: [attr.accessed.0, attr.modified.0, attr.changed.0],
            ..Self::default()
        };
        if attr.root == NodeId::TMP { on_fuse.in_tmp(attr) } else { on_fuse }
    }

    fn in_tmp(mut self, attr: &Attr) -> Self {
        let is_inline = attr.kind == Kind::Symlink && attr.size <= MAX_INLINE_LINK;
        self.device = UPPER_LAYER;
        self.block_size = BLOCK;
        self.blocks = if is_inline { 0 } else { attr.size.next_multiple_of(BLOCK) / 512 };
        self.made = Some(attr.changed.0);
        if attr.kind == Kind::Directory {
            self.device = OVERLAY;
            self.inode += TMP_FOLDERS;
        }
        if attr.node == NodeId::TMP {
            // An overlay does not count the subfolders of one that both its layers have.
            return Self { links: 1, owner: 0, group: 0, ..self };
        }
        self
    }

    pub fn of_system(attributes: &Attributes, kind: Filetype) -> Self {
        let [accessed, modified, changed, made] = attributes.times;
        let (kind, device) = match kind {
            Filetype::Directory => (libc::S_IFDIR, OVERLAY),
            Filetype::SymbolicLink => (libc::S_IFLNK, IMAGE_LAYER),
            _ => (libc::S_IFREG, IMAGE_LAYER),
        };
        Self {
            device,
            inode: attributes.inode.into(),
            links: attributes.links,
            mode: kind | u32::from(attributes.mode),
            owner: attributes.owner,
            group: attributes.group,
            special: [0, 0],
            size: attributes.size,
            block_size: BLOCK,
            blocks: attributes.blocks.into(),
            times: [accessed, modified, changed],
            made: Some(made),
        }
    }

    pub fn of_pipe(number: u64, time: i64) -> Self {
        Self {
            device: PIPES,
            inode: FIRST_PIPE + number,
            links: 1,
            mode: libc::S_IFIFO | 0o600,
            owner: USER_ID,
            group: USER_ID,
            block_size: BLOCK,
            times: [time; 3],
            ..Self::default()
        }
    }

    /// `started` stands for the time at which the VM made the device.
    pub fn of_device(device: Device, started: i64) -> Self {
        let (inode, special) = match device {
            Device::Stdin => return Self::of_pipe(0, started),
            Device::Stdout => return Self::of_pipe(1, started),
            Device::Stderr => return Self::of_pipe(2, started),
            Device::Null => (4, [1, 3]),
            Device::Zero => (5, [1, 5]),
            Device::Full => (6, [1, 7]),
            Device::BlockingRandom => (7, [1, 8]),
            Device::Random => (8, [1, 9]),
            _ => (10, [5, 0]),
        };
        Self {
            device: DEVICES,
            inode,
            links: 1,
            mode: libc::S_IFCHR | 0o666,
            special,
            block_size: BLOCK,
            times: [started; 3],
            made: Some(started),
            ..Self::default()
        }
    }

    /// Writes a `struct stat`.
    pub fn write(&self, memory: &mut ProcessMemory<'_>, address: u64) -> Result<u64> {
        let [[a, b], [c, d], [e, f]] = self.times.map(timespec);
        let special = libc::makedev(self.special[0], self.special[1]);
        let head = [libc::makedev(0, self.device), self.inode, self.links.into()];
        let ids = [pair(self.mode, self.owner), self.group.into(), special];
        let sizes = [self.size, self.block_size, self.blocks];
        memory.write_words(
            address,
            [head, ids, sizes, [a, b, c], [d, e, f], [0; 3]].as_flattened(),
        )?;
        Ok(0)
    }

    /// Writes a `struct statx`.
    pub fn write_extended(&self, memory: &mut ProcessMemory<'_>, address: u64) -> Result<u64> {
        let mask = libc::STATX_BASIC_STATS | self.made.map_or(0, |_| libc::STATX_BTIME);
        let [accessed, modified, changed] = self.times;
        let mut words = [0; 32];
        words[..8].copy_from_slice(&[
            u64::from(mask) | self.block_size << 32,
            0,
            pair(self.links, self.owner),
            pair(self.group, self.mode),
            self.inode,
            self.size,
            self.blocks,
            0,
        ]);
        let times = [accessed, self.made.unwrap_or(0), changed, modified].map(timespec);
        words[8..16].copy_from_slice(times.as_flattened());
        words[16] = pair(self.special[0], self.special[1]);
        words[17] = pair(0, self.device);
        memory.write_words(address, &words).map(|()| 0)
    }
}

/// Returns the word that two neighbouring fields of 32 bits make.
fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

fn timespec(nanoseconds: i64) -> [u64; 2] {
    const SECOND: i64 = 1_000_000_000;
    [nanoseconds.div_euclid(SECOND), nanoseconds.rem_euclid(SECOND)].map(i64::cast_unsigned)
}

/// Returns the inode number that a listing gives for `node`, in a folder that `is_in_tmp` or not.
pub fn listed_inode(tree: &Tree, node: Node, is_in_tmp: bool) -> u64 {
    match (node, tree.attributes(node)) {
        (_, Some(attributes)) => attributes.inode.into(),
        (Node::Work(node, Kind::Directory), _) if is_in_tmp => node.0 + TMP_FOLDERS,
        _ => inode(node),
    }
}
