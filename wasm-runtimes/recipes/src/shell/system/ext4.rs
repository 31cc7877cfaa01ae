//! Reading the root image, which is ext4 with only the features that its recipe turns on.
//!
//! `debugfs` prints neither a file's links nor its blocks in a listing, and a rung that was given its
//! image by an archive may lack it. The image is trusted.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rung_wasm_runtimes::pack::{Attributes, Kind};

pub const ROOT: u32 = 2;
const BLOCK: usize = 4096;
const INODE: usize = 256;
const GROUP_DESCRIPTOR: u64 = 32;
/// `filetype`, `extent` and `flex_bg`.
const FEATURES: u32 = 0x242;
/// Where an inode has the top of its tree of extents, or the target of a short link.
const INLINE: std::ops::Range<usize> = 40..100;
/// The bytes of that tree's header, and of each of its entries.
const EXTENT: usize = 12;

pub struct Image {
    file: File,
    inodes_per_group: u32,
}

pub struct Inode {
    number: u32,
    bytes: [u8; INODE],
}

fn short(bytes: &[u8], at: usize) -> u16 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u16::from_le_bytes(*bytes))
}

fn word(bytes: &[u8], at: usize) -> u32 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u32::from_le_bytes(*bytes))
}

fn unexpected() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is not a root image of rung's")
}

impl Inode {
    /// Returns what the inode is, unless it is a device, a FIFO or a socket.
    pub fn kind(&self) -> Option<Kind> {
        match short(&self.bytes, 0) >> 12 {
            0o04 => Some(Kind::Folder),
            0o10 => Some(Kind::File),
            0o12 => Some(Kind::Symlink),
            _ => None,
        }
    }

    pub fn attributes(&self) -> Attributes {
        let bytes = &self.bytes;
        let id = |low, high| u32::from(short(bytes, low)) | u32::from(short(bytes, high)) << 16;
        // The extra word has two more bits of seconds, and then the nanoseconds.
        let time = |[at, extra]: [usize; 2]| {
            let extra = i64::from(word(bytes, extra));
            let seconds = i64::from(word(bytes, at).cast_signed()) + ((extra & 3) << 32);
            seconds.saturating_mul(1_000_000_000).saturating_add(extra >> 2)
        };
        Attributes {
            mode: short(bytes, 0) & 0o7777,
            owner: id(2, 120),
            group: id(24, 122),
            links: short(bytes, 26).into(),
            inode: self.number,
            size: u64::from(word(bytes, 4)) | u64::from(word(bytes, 108)) << 32,
            blocks: word(bytes, 28),
            times: [[8, 140], [16, 136], [12, 132], [144, 148]].map(time),
            is_exact: true,
            ..Attributes::default()
        }
    }
}

impl Image {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut image = Self { file: File::open(path)?, inodes_per_group: 0 };
        let header = image.bytes::<128>(1024)?;
        image.inodes_per_group = word(&header, 40);
        let is_known = short(&header, 56) == 0xef53
            && word(&header, 24) == (BLOCK / 1024).ilog2()
            && usize::from(short(&header, 88)) == INODE
            && word(&header, 96) == FEATURES
            && image.inodes_per_group > 0;
        if is_known { Ok(image) } else { Err(unexpected()) }
    }

    fn bytes<const N: usize>(&self, offset: u64) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    pub fn inode(&self, number: u32) -> io::Result<Inode> {
        let index = number.checked_sub(1).ok_or_else(unexpected)?;
        let group = u64::from(index / self.inodes_per_group);
        let table = word(&self.bytes::<12>(BLOCK as u64 + group * GROUP_DESCRIPTOR)?, 8);
        let within = u64::from(index % self.inodes_per_group) * INODE as u64;
        Ok(Inode { number, bytes: self.bytes(u64::from(table) * BLOCK as u64 + within)? })
    }

    /// Returns a file's bytes, a link's target or a folder's blocks.
    pub fn contents(&self, inode: &Inode) -> io::Result<Vec<u8>> {
        let size = usize::try_from(inode.attributes().size).map_err(io::Error::other)?;
        let inline = &inode.bytes[INLINE];
        if inode.kind() == Some(Kind::Symlink) && size < inline.len() {
            return Ok(inline[..size].into());
        }
        let mut contents = vec![0; size];
        self.fill(inline, &mut contents)?;
        Ok(contents)
    }

    /// Reads the blocks below one node of a tree of extents.
    fn fill(&self, node: &[u8], contents: &mut [u8]) -> io::Result<()> {
        let is_leaf = short(node, 6) == 0;
        for entry in node.chunks_exact(EXTENT).skip(1).take(short(node, 2).into()) {
            if !is_leaf {
                self.fill(
                    &self.bytes::<BLOCK>(u64::from(word(entry, 4)) * BLOCK as u64)?,
                    contents,
                )?;
                continue;
            }
            let start = word(entry, 0) as usize * BLOCK;
            let end = contents.len().min(start + usize::from(short(entry, 4)) * BLOCK);
            let part = contents.get_mut(start..end).ok_or_else(unexpected)?;
            self.file.read_exact_at(part, u64::from(word(entry, 8)) * BLOCK as u64)?;
        }
        Ok(())
    }

    /// Returns a folder's names and their inodes' numbers, in the order of a listing.
    pub fn entries(&self, folder: &Inode) -> io::Result<Vec<(Vec<u8>, u32)>> {
        let blocks = self.contents(folder)?;
        let mut rest = &blocks[..];
        let mut entries = Vec::new();
        while !rest.is_empty() {
            let entry;
            (entry, rest) = rest.split_at_checked(short(rest, 4).into()).ok_or_else(unexpected)?;
            let length = usize::from(short(entry, 6) & 0xff);
            let name = entry.get(8..8 + length).ok_or_else(unexpected)?;
            if word(entry, 0) != 0 && !matches!(name, b"." | b"..") {
                entries.push((name.into(), word(entry, 0)));
            }
        }
        Ok(entries)
    }
}
