//! Tells whether a host file is still the one that was observed, without reading it.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;

use cap_std::fs::Dir;
use rung_wire::file::{Kind, Timestamp};
use rustix::fs::{AtFlags, StatxFlags};

use crate::beneath::HostEntry;
use crate::lower::{Identity, Origin, modified, time};
use crate::node::now;

const SECOND: i64 = 1_000_000_000;

/// The attributes that any change to a host file or folder alters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Fingerprint {
    pub inode: u64,
    pub size: u64,
    pub modified: Timestamp,
    pub changed: Timestamp,
}

impl Fingerprint {
    pub fn of(metadata: &Metadata) -> Self {
        let changed = time(metadata.ctime(), metadata.ctime_nsec());
        Self { inode: metadata.ino(), size: metadata.len(), modified: modified(metadata), changed }
    }

    /// Returns the fingerprint of the entry `name`, or of `folder` itself for an empty name, in one
    /// system call.
    pub fn at(folder: &Dir, name: &[u8]) -> io::Result<Self> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
        let found = rustix::fs::statx(folder, name, flags, StatxFlags::BASIC_STATS)?;
        let [modified, changed] =
            [found.stx_mtime, found.stx_ctime].map(|stat| time(stat.tv_sec, stat.tv_nsec.into()));
        Ok(Self { inode: found.stx_ino, size: found.stx_size, modified, changed })
    }

    /// Whether the last change is so recent that another might get the same timestamp.
    pub fn is_racy(&self) -> bool {
        let tick = if self.changed.0 % SECOND == 0 { 2 * SECOND } else { SECOND / 50 };
        now().0.abs_diff(self.changed.0) < tick.unsigned_abs()
    }
}

/// The observed attributes of a host entry. The device number is left out, since a reboot can
/// change it.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub kind: Option<Kind>,
    pub inode: u64,
    pub mode: u16,
    pub size: u64,
    pub links: u64,
    pub modified: Timestamp,
    pub changed: Timestamp,
}

impl Stamp {
    pub fn matches(&self, now: &Self) -> bool {
        if (self.kind, self.inode) != (now.kind, now.inode) {
            return false;
        }
        // The change time of a file with several names moves when any of them is replaced.
        let is_linked = self.links > 1 || now.links > 1;
        self.kind == Some(Kind::Directory)
            || ((self.mode, self.size, self.modified) == (now.mode, now.size, now.modified)
                && (is_linked || self.changed == now.changed))
    }
}

impl HostEntry {
    pub fn identity(&self) -> Identity {
        (self.metadata.dev(), self.metadata.ino())
    }

    pub fn stamp(&self) -> Stamp {
        let metadata = &self.metadata;
        Stamp {
            kind: self.kind(),
            inode: metadata.ino(),
            mode: (metadata.mode() & 0o7777) as u16,
            size: self.target.as_ref().map_or(metadata.len(), |target| target.len() as u64),
            links: metadata.nlink(),
            modified: modified(metadata),
            changed: time(metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

impl Origin {
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint {
            inode: self.identity.1,
            size: self.host_size,
            modified: self.times.modified,
            changed: self.times.changed,
        }
    }

    /// Returns the origin's stamp, which is valid only if the origin has just been looked up.
    pub fn stamp(&self) -> Stamp {
        Stamp {
            kind: Some(self.kind),
            inode: self.identity.1,
            mode: self.mode,
            size: if self.filtered.is_some() { self.host_size } else { self.size },
            links: self.links,
            modified: self.times.modified,
            changed: self.times.changed,
        }
    }
}
