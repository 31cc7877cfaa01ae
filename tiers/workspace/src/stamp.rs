//! Telling, without reading it, whether a host file is still the one that was seen.

use std::os::unix::fs::MetadataExt;

use rung_wire::file::{Kind, Timestamp};

use crate::beneath::Found;
use crate::lower::{Identity, Origin, modified, time};

/// It has no device number, which a reboot can change.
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

impl Found {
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
    /// Only good for one that has just been looked at.
    pub fn stamp(&self) -> Stamp {
        Stamp {
            kind: Some(self.kind),
            inode: self.identity.1,
            mode: self.mode,
            size: self.size,
            links: self.links,
            modified: self.times.modified,
            changed: self.times.changed,
        }
    }
}
