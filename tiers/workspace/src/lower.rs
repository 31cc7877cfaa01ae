//! The read-only layer: granted files and folders as the host has them.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io;
use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied, UnexpectedEof};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use rung_wire::file::{Errno, Kind, Timestamp};

use crate::base_copy::BaseCopy;
use crate::beneath::{self, HostEntry};
use crate::grants::Grants;
use crate::node::Times;
use crate::stamp::Fingerprint;
use crate::version::ReadState;

/// How many of the granted folder's files one workspace keeps open.
const OPEN_FILES: usize = 4;

/// One version of a granted file, folder or link.
#[derive(Debug, Clone)]
pub(crate) struct Origin {
    /// The granted path, relative to the root of its tree.
    pub path: PathBuf,
    /// The file's other paths, if it was applied with several names.
    pub links_elsewhere: BTreeSet<PathBuf>,
    pub kind: Kind,
    pub mode: u16,
    pub size: u64,
    /// The size on the host, which differs from `size` if the file is `filtered`.
    pub host_size: u64,
    pub links: u64,
    pub times: Times,
    /// Whether this is the working directory, to which the granted files are added.
    pub holds_files: bool,
    pub identity: Identity,
    pub source: Source,
    /// What the job is shown in place of the host's bytes.
    pub filtered: Option<Arc<Vec<u8>>>,
    /// Whether the file was seen so soon after a change that another change could leave its times
    /// as they are.
    pub is_racy: bool,
    pub seen: Arc<ReadState>,
}

/// A device and an inode number.
pub(crate) type Identity = (u64, u64);

/// Where an [`Origin`]'s contents are.
#[derive(Clone)]
pub(crate) enum Source {
    /// At the origin's path in this granted folder.
    Folder(Arc<Dir>),
    Open(Arc<File>),
    Bytes(Arc<Vec<u8>>),
    BaseCopy(Arc<BaseCopy>),
    /// Nowhere, since the host has changed or deleted the file.
    Gone,
}

impl std::fmt::Debug for Source {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Folder(_) => formatter.write_str("Folder"),
            Self::Open(file) => file.fmt(formatter),
            Self::Bytes(bytes) => write!(formatter, "{} bytes", bytes.len()),
            Self::BaseCopy(_) => formatter.write_str("BaseCopy"),
            Self::Gone => formatter.write_str("Gone"),
        }
    }
}

pub(crate) fn time(seconds: i64, nanoseconds: i64) -> Timestamp {
    Timestamp(seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds))
}

pub(crate) fn modified(metadata: &Metadata) -> Timestamp {
    time(metadata.mtime(), metadata.mtime_nsec())
}

impl Origin {
    pub fn new(path: PathBuf, kind: Kind, metadata: &Metadata, source: Source) -> Self {
        Self {
            path,
            links_elsewhere: BTreeSet::new(),
            kind,
            mode: (metadata.mode() & 0o7777) as u16,
            size: match &source {
                Source::Bytes(bytes) => bytes.len() as u64,
                _ => metadata.len(),
            },
            host_size: metadata.len(),
            links: metadata.nlink(),
            times: Times {
                accessed: time(metadata.atime(), metadata.atime_nsec()),
                modified: modified(metadata),
                changed: time(metadata.ctime(), metadata.ctime_nsec()),
            },
            holds_files: false,
            identity: (metadata.dev(), metadata.ino()),
            source,
            filtered: None,
            is_racy: Fingerprint::of(metadata).is_racy(),
            seen: Arc::default(),
        }
    }

    /// Returns the origin for the entry `found` at `path` in `folder`, or `None` for a socket, a
    /// device or a FIFO.
    pub fn found(folder: &Arc<Dir>, path: PathBuf, found: &HostEntry) -> Option<Self> {
        let kind = found.kind()?;
        let source = match &found.target {
            Some(target) => Source::Bytes(target.clone().into()),
            None => Source::Folder(folder.clone()),
        };
        Some(Self::new(path, kind, &found.metadata, source))
    }

    pub fn of_bytes(path: PathBuf, bytes: Vec<u8>) -> Self {
        Self { path, ..Self::unbacked(bytes.len() as u64, Source::Bytes(bytes.into())) }
    }

    /// Returns the origin of the working directory for a job that is granted no folder.
    pub fn empty_root() -> Self {
        let bare = Self::unbacked(0, Source::Gone);
        Self { kind: Kind::Directory, mode: 0o755, links: 2, holds_files: true, ..bare }
    }

    /// Returns the origin of a file that is nowhere on the host.
    pub fn unbacked(size: u64, source: Source) -> Self {
        Self {
            path: PathBuf::new(),
            links_elsewhere: BTreeSet::new(),
            kind: Kind::File,
            mode: 0o644,
            size,
            host_size: size,
            links: 1,
            times: Times::now(),
            holds_files: false,
            identity: (0, 0),
            source,
            filtered: None,
            is_racy: false,
            seen: Arc::default(),
        }
    }

    /// Fails if the bytes of `file`, which is this origin's file on the host, may have changed.
    pub fn check_bytes(&self, file: &File) -> io::Result<()> {
        let metadata = file.metadata()?;
        let now = Fingerprint::of(&metadata);
        let then = self.fingerprint();
        // A change of links or mode moves the change time too, and the file may have lost its name
        // to a newer version.
        let is_explained = self.links > 1
            || metadata.nlink() != self.links
            || metadata.mode() & 0o777 != u32::from(self.mode & 0o777);
        if now == then || (is_explained && Fingerprint { changed: then.changed, ..now } == then) {
            return Ok(());
        }
        Err(replaced())
    }

    pub fn is_in_folder(&self) -> bool {
        matches!(self.source, Source::Folder(_))
    }

    pub fn is_at(&self, path: &Path) -> bool {
        self.path == path || self.links_elsewhere.contains(path)
    }
}

/// Reads one workspace's granted files, and keeps the latest few open.
pub(crate) struct Lower {
    pub grants: Grants,
    /// The open files, with the most recently read last.
    open: Vec<(Identity, File)>,
}

impl Lower {
    pub fn new(grants: Grants) -> Self {
        Self { grants, open: Vec::new() }
    }

    /// Fills `buffer` from a range within the origin's size. Fails if the host has changed the file
    /// since, so that two versions are never mixed.
    pub fn read(&mut self, origin: &Origin, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        origin.seen.mark_read();
        match (&origin.filtered, &origin.source) {
            (Some(bytes), _) | (_, Source::Bytes(bytes)) => {
                let rest = usize::try_from(offset).ok().and_then(|start| bytes.get(start..));
                io::Read::read_exact(&mut rest.unwrap_or_default(), buffer)
            }
            (_, Source::BaseCopy(kept)) => kept.read(offset, buffer),
            _ => self.with_file(origin, |file| {
                file.read_exact_at(buffer, offset)?;
                // A write changes the file's times before its bytes, so the check comes after the
                // read.
                origin.check_bytes(file)
            }),
        }
    }

    /// Calls `work` with the host's file for `origin`.
    pub fn with_file<T>(
        &mut self,
        origin: &Origin,
        work: impl FnOnce(&File) -> io::Result<T>,
    ) -> io::Result<T> {
        match &origin.source {
            Source::Open(file) => work(file),
            Source::Folder(folder) => {
                let file = self.take_open(folder, origin)?;
                let result = work(&file);
                self.open.push((origin.identity, file));
                result
            }
            _ => Err(replaced()),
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
            return Err(replaced());
        }
        Ok(file)
    }
}

fn replaced() -> io::Error {
    io::Error::new(NotFound, "the host changed the granted file after the job had seen it")
}

/// Whether reading a granted file failed permanently, because the host changed or removed it.
pub(crate) fn is_gone(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(error.kind(), NotFound | NotADirectory | PermissionDenied | UnexpectedEof)
        || matches!(Errno::from_io_error(error), Some(Errno::LOOP | Errno::NXIO | Errno::STALE))
}

/// Returns the error number that a guest gets for a failure on the host.
pub(crate) fn errno(error: io::Error) -> Errno {
    tracing::debug!(?error, "a file request failed on the host");
    match error.kind() {
        PermissionDenied => Errno::NotPermitted,
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Errno::NoSpace,
        io::ErrorKind::InvalidFilename => Errno::NameTooLong,
        _ => Errno::Io,
    }
}
