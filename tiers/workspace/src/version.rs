//! Telling whether a file of a granted folder still has the bytes that a job saw before a pause.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rung_wire::file::{Kind, Timestamp};
use sha2::{Digest as _, Sha256};

use crate::lower::{Lower, Origin, is_gone, modified};
use crate::node::now;

/// A file with more data than this is not read through for a pause.
const MAX_DIGESTED: u64 = 256 << 20;
/// The coarsest timestamp resolution of a file system, in nanoseconds. An edit so soon after
/// another may not show.
const TICK: i64 = 2_000_000_000;

pub(crate) type Digest = [u8; 32];

/// Adds to a [`Digest`] a block that is trimmed and not empty.
pub(crate) fn hash_block(hash: &mut Sha256, offset: u64, block: &[u8]) {
    hash.update(offset.to_le_bytes());
    hash.update((block.len() as u64).to_le_bytes());
    hash.update(block);
}

/// Whether the job has read an origin's bytes, and their digest once it is known.
#[derive(Debug, Default)]
pub(crate) struct ReadState {
    is_read: AtomicBool,
    digest: OnceLock<Digest>,
}

impl ReadState {
    pub fn mark_read(&self) {
        self.is_read.store(true, Ordering::Relaxed);
    }

    pub fn is_read(&self) -> bool {
        self.is_read.load(Ordering::Relaxed)
    }
}

/// What a file of the same size must have to count as unchanged after a pause. No device number is
/// part of it.
#[derive(Clone, Copy)]
pub(crate) enum Version {
    /// Nothing: the job knows none of its bytes.
    Unread,
    /// An equal modification time.
    Dated,
    /// Bytes with this digest. An equal inode number and change time, where they are known, are
    /// taken as proof of that.
    Digested(Digest, Option<(u64, Timestamp)>),
}

impl Lower {
    /// Returns the version of `origin` to store in a pause, or `None` if the host has already
    /// changed what the job read.
    pub fn version(&mut self, origin: &Origin) -> io::Result<Option<Version>> {
        if !origin.seen.is_read() {
            return Ok(Some(Version::Unread));
        }
        if origin.seen.digest.get().is_none() {
            let metadata = match self.with_file(origin, |file| file.metadata()) {
                Err(error) if is_gone(&error) => return Ok(None),
                metadata => metadata?,
            };
            if (metadata.len(), modified(&metadata)) != (origin.host_size, origin.times.modified) {
                return Ok(None);
            }
            let extents = self.extents(origin, origin.size)?;
            if extents.iter().map(|range| range.end - range.start).sum::<u64>() > MAX_DIGESTED {
                return Ok(Some(Version::Dated));
            }
        }
        let changed = origin.times.changed;
        let stamp =
            (now().0.saturating_sub(changed.0) > TICK).then_some((origin.identity.1, changed));
        Ok(self.digest(origin)?.map(|digest| Version::Digested(digest, stamp)))
    }

    /// Whether `found` has the bytes of `old`. If so, it inherits what is known of them.
    pub fn is_same(&mut self, old: &Origin, version: Version, found: &Origin) -> bool {
        if (found.kind, found.size) != (Kind::File, old.size) {
            return false;
        }
        match version {
            Version::Unread => return true,
            Version::Dated if found.times.modified == old.times.modified => {}
            Version::Digested(digest, Some(stamp))
                if stamp == (found.identity.1, found.times.changed) =>
            {
                found.seen.digest.get_or_init(|| digest);
            }
            Version::Digested(digest, _) if self.digest(found).ok() == Some(Some(digest)) => {}
            _ => return false,
        }
        found.seen.mark_read();
        true
    }

    fn digest(&mut self, origin: &Origin) -> io::Result<Option<Digest>> {
        if let Some(digest) = origin.seen.digest.get() {
            return Ok(Some(*digest));
        }
        let mut hash = Sha256::new();
        let is_whole = self.each_block(origin, origin.size, |offset, block| {
            hash_block(&mut hash, offset, block);
            Ok(())
        })?;
        Ok(is_whole.then(|| *origin.seen.digest.get_or_init(|| hash.finalize().into())))
    }
}
