//! A file or link on its way to the host, from a job or from another place on the host.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rung_wire::file::{Kind, NodeId, Timestamp};
use rustix::fs::{AtFlags, Gid, Timespec, Timestamps, UTIME_OMIT, Uid};
use sha2::{Digest as _, Sha256};

use crate::base_copy::trimmed;
use crate::beneath::{HostEntry, as_path};
use crate::content::{Content, Disk};
use crate::extents::chunks;
use crate::lower::Origin;
use crate::store::{BLOCK, index};
use crate::tree::Workspace;
use crate::version::{Digest, hash_block};

/// What is set on a file besides its bytes.
#[derive(Clone, Copy)]
pub(crate) struct Attributes {
    pub mode: u16,
    pub modified: Timestamp,
    /// The user and group to restore. A job's files have none.
    pub owner: Option<(u32, u32)>,
}

#[derive(Clone)]
pub(crate) struct Leaf {
    /// Leaves with the same number become hard links to one file.
    pub number: u64,
    pub is_link: bool,
    pub attributes: Attributes,
    pub content: Content,
}

/// Whether the umask has a say in a new file's mode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Modes {
    Exact,
    Masked,
}

impl Workspace {
    /// Returns a file or link of the job's, without its special mode bits.
    pub(crate) fn leaf(&self, id: NodeId) -> io::Result<Leaf> {
        let node = self.nodes.get(&id).ok_or(io::ErrorKind::NotFound)?;
        Ok(Leaf {
            number: id.0,
            is_link: node.kind() == Kind::Symlink,
            attributes: Attributes {
                mode: node.mode & 0o777,
                modified: node.times.modified,
                owner: None,
            },
            content: node.content().ok_or(io::ErrorKind::IsADirectory)?.clone(),
        })
    }
}

impl Leaf {
    /// Returns the leaf for the host's file or link that was found at `path`.
    pub fn on_host(folder: &Arc<Dir>, path: &Path, found: &HostEntry) -> io::Result<Self> {
        let origin = Origin::found(folder, path.into(), found).filter(|_| !found.is_folder());
        let origin = origin.ok_or_else(|| io::Error::other("it is not a file or a link"))?;
        Ok(Self {
            number: 0,
            is_link: origin.kind == Kind::Symlink,
            attributes: Attributes {
                mode: origin.mode & 0o777,
                modified: origin.times.modified,
                owner: None,
            },
            content: Content::granted(Arc::new(origin)),
        })
    }

    pub fn kind(&self) -> Kind {
        if self.is_link { Kind::Symlink } else { Kind::File }
    }

    pub fn target(&self, disk: &mut Disk) -> io::Result<Option<Vec<u8>>> {
        self.is_link.then(|| self.content.read(disk, 0, self.content.size())).transpose()
    }

    pub fn digest(&self, disk: &mut Disk) -> io::Result<Digest> {
        let mut hash = Sha256::new();
        for (start, length) in chunks(self.content.extents(disk)?) {
            let bytes = self.content.read(disk, start, length)?;
            let blocks =
                bytes.chunks(index(BLOCK)).map(trimmed).zip((start..).step_by(index(BLOCK)));
            for (block, offset) in blocks.filter(|(block, _)| !block.is_empty()) {
                hash_block(&mut hash, offset, block);
            }
        }
        Ok(hash.finalize().into())
    }

    /// Creates the file or link under a free name, and leaves nothing behind on failure. For a
    /// file, returns it open and not yet flushed.
    pub fn write(
        &self,
        disk: &mut Disk,
        at: &Dir,
        name: &Path,
        modes: Modes,
    ) -> io::Result<Option<File>> {
        // The failure that leads here is the one to report.
        let discard = |_: &io::Error| drop(at.remove_file(name));
        if let Some(target) = self.target(disk)? {
            rustix::fs::symlinkat(as_path(&target), at, name)?;
            self.attributes.set_on_link(at, name);
            return Ok(None);
        }
        // Until the file has its owner and group, its own mode could let in the wrong people.
        let mode = if modes == Modes::Exact { 0o600 } else { self.attributes.mode };
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(mode.into());
        let file = at.open_with(name, &options)?.into_std();
        self.fill(disk, &file)
            .and_then(|()| self.attributes.set_on(&file, modes))
            .inspect_err(discard)?;
        Ok(Some(file))
    }

    fn fill(&self, disk: &mut Disk, file: &File) -> io::Result<()> {
        for (offset, length) in chunks(self.content.extents(disk)?) {
            write_sparsely(file, offset, &self.content.read(disk, offset, length)?)?;
        }
        file.set_len(self.content.size())
    }
}

impl Attributes {
    /// Sets the owner, mode and time of `file`. Only root can change an owner, and a file whose
    /// owner cannot be restored gets no set-id bits.
    pub fn set_on(&self, file: &File, modes: Modes) -> io::Result<()> {
        let give = |(user, group)| std::os::unix::fs::fchown(file, Some(user), Some(group));
        let mask =
            if self.owner.is_some_and(|owner| give(owner).is_ok()) { 0o7777 } else { 0o1777 };
        if modes == Modes::Exact {
            file.set_permissions(PermissionsExt::from_mode((self.mode & mask).into()))?;
        }
        Ok(rustix::fs::futimens(file, &self.times())?)
    }

    /// Sets the owner and time of a symbolic link, ignoring failures. A link works without them,
    /// and not every file system keeps them.
    fn set_on_link(&self, at: &Dir, name: &Path) {
        if let Some((user, group)) = self.owner
            && user != u32::MAX
            && group != u32::MAX
        {
            let user = Some(Uid::from_raw(user));
            let group = Some(Gid::from_raw(group));
            let _ = rustix::fs::chownat(at, name, user, group, AtFlags::SYMLINK_NOFOLLOW);
        }
        let _ = rustix::fs::utimensat(at, name, &self.times(), AtFlags::SYMLINK_NOFOLLOW);
    }

    fn times(&self) -> Timestamps {
        const SECOND: i64 = 1_000_000_000;
        let time = self.modified.0;
        Timestamps {
            last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
            last_modification: Timespec {
                tv_sec: time.div_euclid(SECOND),
                tv_nsec: time.rem_euclid(SECOND),
            },
        }
    }
}

/// Writes `data` but skips its blocks of zeros, which also keeps the holes of a granted file.
fn write_sparsely(file: &File, mut offset: u64, data: &[u8]) -> io::Result<()> {
    const ZEROS: [u8; 4096] = [0; _];
    let holes: Vec<bool> =
        data.chunks(index(BLOCK)).map(|block| ZEROS.starts_with(block)).collect();
    let mut rest = data;
    for run in holes.chunk_by(|a, b| a == b) {
        let (bytes, after) = rest.split_at(rest.len().min(run.len() * index(BLOCK)));
        if run.first() == Some(&false) {
            file.write_all_at(bytes, offset)?;
        }
        offset += bytes.len() as u64;
        rest = after;
    }
    Ok(())
}
