//! A workspace as a stream of bytes. Users keep these for years: change nothing in a version.
//!
//! ```text
//! stream  = "rungwork" 2 quota grants last-id tree reported applied [name tree] "workdone"
//! quota   = bytes nodes (blocks, nodes, opens: refused?)
//! grants  = [host guest writable?] (working directory's host)? [name mode size times data]
//!           [pattern to hide] [pattern to show]
//! tree    = [node] [written root] [root [path stamp unread?]]
//! stamp   = kind? inode mode size links modified changed
//! node    = id root kind mode times opens counted? origin? (folder | content | nothing)
//! origin  = path [path of a further link] mode size links times source
//! source  = 0 gone | 1 folder | 2 granted file | 3 target
//!         | 4 unread | 5 dated | 6 digest (inode change-time)?
//! folder  = made reach gained [name id cursor? on-host?] [removed name] [granted name]?
//! content = size edited? base-size (0 none | 1 origin | 2 data) blocks [offset earlier-block]
//! data    = blocks whole?
//! blocks  = [offset bytes]
//! times   = accessed modified changed
//! reported = stale? [path change (id change-time)?]
//! applied = [path change] [folder's path]
//! ```
//!
//! A number is 8 bytes, little-endian; a time counts nanoseconds. Bytes, names and paths follow
//! their length. A tag is one byte, and so is a `flag?`. An `option?` is a flag and then perhaps
//! the value, and a `[list]` is options up to the first absent one. Kinds count from 0 as file,
//! folder, link, FIFO, socket, and changes as created, modified, deleted. Version 1 lacks the last
//! two kinds, and is otherwise the same. A block is 4 KiB less its final zeros.
//! A digest is the SHA-256 of the offset and bytes of each block that is not empty.
//!
//! The named trees are checkpoints, oldest first. An earlier block is counted from 0 among the
//! `blocks` of all contents so far. A stamp is what the job saw of a path in an `rw` mount; it is
//! unread if the host had changed it since the job began, and the job has not read it.
//!
//! An origin's `links` is 2^64 - 1 for an open file whose descriptors date from an earlier version.

mod check;
pub(crate) mod decoder;
pub(crate) mod encoder;
mod observations;
mod read;
mod read_node;
mod write;

use std::io;

use rung_api::{Errno, ErrorCode, Hint};
use rung_wire::file::Kind;

use crate::changes::ChangeKind;
use crate::grants::GrantError;

const MAGIC: &[u8; 8] = b"rungwork";
const END: &[u8; 8] = b"workdone";
const FORMAT: u64 = 2;
/// Stands for the count of links of a file that the host has changed under its descriptors.
const SUPERSEDED: u64 = u64::MAX;

/// The kinds that the host's files can have, each at the index that is its tag.
pub(crate) const KINDS: [Kind; 3] = [Kind::File, Kind::Directory, Kind::Symlink];
/// The kinds of node, each at the index that is its tag.
const NODE_KINDS: [Kind; 5] =
    [Kind::File, Kind::Directory, Kind::Symlink, Kind::Fifo, Kind::Socket];
const CHANGES: [ChangeKind; 3] = [ChangeKind::Created, ChangeKind::Modified, ChangeKind::Deleted];

mod source {
    pub const GONE: u8 = 0;
    pub const FOLDER: u8 = 1;
    pub const GRANTED_FILE: u8 = 2;
    pub const TARGET: u8 = 3;
    pub const UNREAD: u8 = 4;
    pub const DATED: u8 = 5;
    pub const DIGESTED: u8 = 6;
}

mod base {
    pub const NONE: u8 = 0;
    pub const ORIGIN: u8 = 1;
    pub const DATA: u8 = 2;
}

/// Why a stored workspace cannot be opened.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The reader failed.
    #[error("cannot read the session's files: {0}")]
    Read(#[source] io::Error),
    /// The stream is cut short or makes no sense.
    #[error("the session's files are damaged: {0}")]
    Damaged(&'static str),
    /// The stream has this format version, which this rung does not read.
    #[error("the session's files have format {0}, and this rung reads up to format {FORMAT}")]
    Format(u64),
    /// A granted folder cannot be opened again.
    #[error("the session needs a folder that it was granted: {0}")]
    Grant(#[from] GrantError),
    /// The scratch folder refused a write.
    #[error(transparent)]
    Scratch(io::Error),
}

impl LoadError {
    /// Returns what the user can do about the error.
    pub fn hint(&self) -> Hint {
        match self {
            Self::Read(_) => "check the disk that holds the session, and try again".into(),
            Self::Damaged(_) => "restore the session from a backup, or start a new one".into(),
            Self::Format(_) => Hint::operator("upgrade rung"),
            Self::Grant(_) => "put the folder back at that path, or make an empty one there".into(),
            Self::Scratch(_) => {
                Hint::operator("make room there, or point RUNG_HOME at another disk")
            }
        }
    }

    /// Returns the error number of the file operation that failed, if there was one.
    pub fn errno(&self) -> Option<Errno> {
        match self {
            Self::Read(source) | Self::Scratch(source) => source.raw_os_error().map(Errno),
            Self::Grant(error) => error.errno(),
            Self::Damaged(_) | Self::Format(_) => None,
        }
    }
}

impl From<LoadError> for rung_api::Error {
    fn from(error: LoadError) -> Self {
        let hint = error.hint();
        Self::wrap(ErrorCode::Failed, error).hint(hint)
    }
}

type Result<T> = std::result::Result<T, LoadError>;

fn require(holds: bool, otherwise: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(LoadError::Damaged(otherwise)) }
}
