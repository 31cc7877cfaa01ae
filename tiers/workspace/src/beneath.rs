//! Relative host paths, resolved by the kernel inside one folder and through no symbolic link.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use rung_wire::file::Kind;
use rustix::fs::{Mode, OFlags, ResolveFlags};

/// Opens `path`, or `root` itself if it is empty. cap-std's own methods would follow a link that
/// stays inside `root`.
fn open(root: &Dir, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    Ok(rustix::fs::openat2(root, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve)?)
}

/// Opens a folder.
pub(crate) fn folder(root: &Dir, path: &Path) -> io::Result<Dir> {
    open(root, path, OFlags::PATH | OFlags::DIRECTORY).map(Dir::from)
}

/// Opens a file for reading, without waiting even if a FIFO has just taken its place.
pub(crate) fn file(root: &Dir, path: &Path) -> io::Result<File> {
    open(root, path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY).map(File::from)
}

/// What the host has at a path.
pub(crate) struct HostEntry {
    pub metadata: Metadata,
    /// The entry's target, if it is a symbolic link.
    pub target: Option<Vec<u8>>,
}

impl HostEntry {
    /// Returns the entry's kind, or `None` for a socket, a device or a FIFO.
    pub fn kind(&self) -> Option<Kind> {
        match self.metadata.file_type() {
            kind if kind.is_file() => Some(Kind::File),
            kind if kind.is_dir() => Some(Kind::Directory),
            kind => kind.is_symlink().then_some(Kind::Symlink),
        }
    }

    pub fn is_folder(&self) -> bool {
        self.metadata.is_dir()
    }
}

/// Returns the entry at `path`, without opening it if it is a device or a FIFO.
pub(crate) fn inspect(root: &Dir, path: &Path) -> io::Result<Option<HostEntry>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    let handle = match open(root, path, OFlags::PATH | OFlags::NOFOLLOW) {
        Ok(handle) => File::from(handle),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(None),
        Err(error) => return Err(error),
    };
    let metadata = handle.metadata()?;
    let target = metadata.is_symlink().then(|| rustix::fs::readlinkat(&handle, "", Vec::new()));
    Ok(Some(HostEntry { metadata, target: target.transpose()?.map(|target| target.into_bytes()) }))
}

/// Returns the entry at `path`. Unlike [`inspect`], it treats a path through a symbolic link as
/// missing.
pub(crate) fn entry_at(root: &Dir, path: &Path) -> io::Result<Option<HostEntry>> {
    match inspect(root, path) {
        Err(error) if error.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error()) => {
            Ok(None)
        }
        found => found,
    }
}

/// Returns the paths of all that is in a folder.
pub(crate) fn children(root: &Dir, path: &Path) -> io::Result<Vec<PathBuf>> {
    folder(root, path)?.entries()?.map(|entry| Ok(path.join(entry?.file_name()))).collect()
}

/// Returns the folders that lead to `path`, nearest first, without the root.
pub(crate) fn folders_above(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|above| !above.as_os_str().is_empty())
}

/// Returns a guest's name as a piece of a host path.
pub(crate) fn as_path(name: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(name))
}
