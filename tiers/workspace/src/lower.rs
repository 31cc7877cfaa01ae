//! The read-only layer: granted files and folders as the host has them.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;

use cap_std::fs::Dir;
use rung_wire::file::{Errno, Kind, Timestamp};

use crate::beneath::{self, as_path};
use crate::grants::Grants;
use crate::node::Times;

/// How many of the granted folder's files one workspace keeps open.
const OPEN_FILES: usize = 4;

/// A granted file, folder or link, as it was when first seen.
#[derive(Debug)]
pub(crate) struct Origin {
    /// Where it started, relative to the top of its tree.
    pub path: PathBuf,
    pub kind: Kind,
    pub mode: u16,
    pub size: u64,
    pub links: u64,
    pub times: Times,
    /// Whether it is the working directory, which the granted files are added to.
    pub holds_files: bool,
    identity: Identity,
    source: Source,
}

/// A device and an inode number.
type Identity = (u64, u64);

/// Where an [`Origin`]'s contents are.
pub(crate) enum Source {
    /// At its path in this granted folder.
    Folder(Arc<Dir>),
    Open(File),
    Bytes(Vec<u8>),
}

impl std::fmt::Debug for Source {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Folder(_) => formatter.write_str("Folder"),
            Self::Open(file) => file.fmt(formatter),
            Self::Bytes(bytes) => write!(formatter, "{} bytes", bytes.len()),
        }
    }
}

impl Origin {
    pub fn new(path: PathBuf, kind: Kind, metadata: &Metadata, source: Source) -> Self {
        let time = |seconds: i64, nanoseconds| {
            Timestamp(seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds))
        };
        Self {
            path,
            kind,
            mode: (metadata.mode() & 0o7777) as u16,
            size: match &source {
                Source::Bytes(bytes) => bytes.len() as u64,
                _ => metadata.len(),
            },
            links: metadata.nlink(),
            times: Times {
                accessed: time(metadata.atime(), metadata.atime_nsec()),
                modified: time(metadata.mtime(), metadata.mtime_nsec()),
                changed: time(metadata.ctime(), metadata.ctime_nsec()),
            },
            holds_files: false,
            identity: (metadata.dev(), metadata.ino()),
            source,
        }
    }

    pub fn of_bytes(path: PathBuf, bytes: Vec<u8>) -> Self {
        Self { size: bytes.len() as u64, ..Self::unbacked(path, Kind::File, 0o644, bytes) }
    }

    /// The working directory of a job that is granted no folder.
    pub fn empty_root() -> Self {
        let bare = Self::unbacked(PathBuf::new(), Kind::Directory, 0o755, Vec::new());
        Self { links: 2, holds_files: true, ..bare }
    }

    fn unbacked(path: PathBuf, kind: Kind, mode: u16, bytes: Vec<u8>) -> Self {
        let (times, source) = (Times::now(), Source::Bytes(bytes));
        Self {
            path,
            kind,
            mode,
            size: 0,
            links: 1,
            times,
            holds_files: false,
            identity: (0, 0),
            source,
        }
    }
}

impl Grants {
    /// What is granted as `name` in the folder `parent`.
    pub(crate) fn child(&self, parent: &Origin, name: &[u8]) -> io::Result<Option<Arc<Origin>>> {
        if parent.holds_files
            && let Some(file) = self.files.get(name)
        {
            return Ok(Some(file.clone()));
        }
        let Source::Folder(folder) = &parent.source else { return Ok(None) };
        let path = parent.path.join(as_path(name));
        let Some(found) = beneath::inspect(folder, &path)? else { return Ok(None) };
        let (kind, source) = match found.target {
            Some(target) => (Kind::Symlink, Source::Bytes(target)),
            None if found.metadata.is_dir() => (Kind::Directory, Source::Folder(folder.clone())),
            None if found.metadata.is_file() => (Kind::File, Source::Folder(folder.clone())),
            None => return Ok(None),
        };
        Ok(Some(Arc::new(Origin::new(path, kind, &found.metadata, source))))
    }

    /// Every name for which [`child`](Self::child) may find something, in no order.
    pub(crate) fn candidates(&self, parent: &Origin) -> io::Result<Vec<Vec<u8>>> {
        let mut names = Vec::new();
        if parent.holds_files {
            names.extend(self.files.keys().cloned());
        }
        if let Source::Folder(folder) = &parent.source {
            for entry in beneath::folder(folder, &parent.path)?.entries()? {
                names.push(entry?.file_name().into_vec());
            }
        }
        Ok(names)
    }
}

/// One workspace's way to its grants.
pub(crate) struct Lower {
    pub grants: Grants,
    /// The most recently read file comes last.
    open: Vec<(Identity, File)>,
}

impl Lower {
    pub fn new(grants: Grants) -> Self {
        Self { grants, open: Vec::new() }
    }

    /// Fills `buffer` from a range within the origin's size. A file that the host has since cut
    /// short or replaced gives an error, not a mixture of two versions.
    pub fn read(&mut self, origin: &Origin, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match &origin.source {
            Source::Open(file) => file.read_exact_at(buffer, offset),
            Source::Bytes(bytes) => {
                let rest = usize::try_from(offset).ok().and_then(|start| bytes.get(start..));
                io::Read::read_exact(&mut rest.unwrap_or_default(), buffer)
            }
            Source::Folder(folder) => {
                let file = self.take_open(folder, origin)?;
                let result = file.read_exact_at(buffer, offset);
                self.open.push((origin.identity, file));
                result
            }
        }
    }

    fn take_open(&mut self, folder: &Dir, origin: &Origin) -> io::Result<File> {
        if let Some(at) = self.open.iter().position(|(known, _)| *known == origin.identity) {
            return Ok(self.open.remove(at).1);
        }
        if self.open.len() == OPEN_FILES {
            self.open.remove(0);
        }
        let file = beneath::file(folder, &origin.path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() || (metadata.dev(), metadata.ino()) != origin.identity {
            let path = origin.path.display();
            return Err(io::Error::other(format!("{path} was replaced while the job ran")));
        }
        Ok(file)
    }
}

/// What a guest is told of a failure on the host.
pub(crate) fn errno(error: io::Error) -> Errno {
    match error.kind() {
        io::ErrorKind::PermissionDenied => Errno::NotPermitted,
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Errno::NoSpace,
        io::ErrorKind::InvalidFilename => Errno::NameTooLong,
        _ => Errno::Io,
    }
}
