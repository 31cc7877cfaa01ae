//! Copying a small `/tmp` out of a Linux sandbox and back, so that commands in wasm can use it.
//!
//! Only what survives the copy counts as plain: the user's own folders, files and symbolic links,
//! each with one name, no extended attributes, and no process that has it open.

use bincode::{Decode, Encode};

use crate::file::{Kind, Timestamp};

/// The most entries of a `/tmp` that is copied.
pub const MAX_ENTRIES: usize = 4096;
/// The most bytes in the files of a `/tmp` that is copied.
pub const MAX_BYTES: u64 = 16 << 20;
/// The most bytes of an entry's path.
pub const MAX_PATH: usize = 1024;

/// Tells one version of an entry from every other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Version {
    /// The entry's inode number.
    pub inode: u64,
    /// When anything about the entry last changed.
    pub changed: Timestamp,
}

/// A folder, a file or a symbolic link below `/tmp`.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Entry {
    /// The path from `/tmp`.
    pub path: Vec<u8>,
    /// What the entry is.
    pub kind: Kind,
    /// The permission bits.
    pub mode: u16,
    /// When the contents last changed.
    pub modified: Timestamp,
    /// `None` if the entry has changed so lately that a further change could leave its times as they are.
    pub version: Option<Version>,
    /// A file's bytes or a link's target. `None` for a folder, and for a version that the reader has.
    pub contents: Option<Vec<u8>>,
}

/// What a command in wasm has done to its copy of `/tmp`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Encode, Decode)]
pub struct Changes {
    /// The paths that are removed first, each before its folder.
    pub removed: Vec<Vec<u8>>,
    /// What is then made or replaced, each after its folder.
    pub written: Vec<Entry>,
}

/// Whether the user can read an entry of this kind and mode, and can fill it if it is a folder.
pub fn is_plain(kind: Kind, mode: u16) -> bool {
    const SET_ID: u16 = 0o6000;
    let required = if kind == Kind::Directory { 0o700 } else { 0o400 };
    !kind.is_special() && mode & required == required && mode & SET_ID == 0
}
