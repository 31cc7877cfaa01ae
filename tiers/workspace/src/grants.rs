//! What the working directory starts with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use rung_api::{CommandHint, Errno, ErrorCode, Hint};
use rung_wire::file::Kind;
use rustix::fs::OFlags;

use crate::beneath;
use crate::hidden::Patterns;
use crate::lower::{Origin, Source};
use crate::mounts::Mount;
use crate::names::check_name;
use crate::stamp::Fingerprint;

/// The most that is read into memory from a pipe or a device.
const MAX_COPY: u64 = 256 << 20;

/// The files and folders that a job is given. Clones share their descriptors and bytes.
///
/// A granted file hides the folder's entry of the same name.
#[derive(Debug, Clone, Default)]
pub struct Grants {
    pub(crate) files: Arc<BTreeMap<Vec<u8>, Arc<Origin>>>,
    /// The host paths of those `files` that the host can change.
    pub(crate) file_paths: Arc<BTreeMap<Vec<u8>, PathBuf>>,
    pub(crate) folder: Option<Arc<Folder>>,
    pub(crate) mounts: Arc<Vec<Mount>>,
    pub(crate) patterns: Arc<Patterns>,
}

#[derive(Debug)]
pub(crate) struct Folder {
    /// The folder's absolute path, for opening it again after a pause.
    pub path: PathBuf,
    pub dir: Arc<Dir>,
    pub origin: Arc<Origin>,
}

impl Folder {
    pub fn open(path: &Path, is_working_directory: bool) -> Result<Self, GrantError> {
        let dir = match Dir::open_ambient_dir(path, cap_std::ambient_authority()) {
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
                return Err(GrantError::NotFolder { path: path.into() });
            }
            opened => Arc::new(opened.map_err(GrantError::at(path))?),
        };
        // Opening the folder for reading shows now, and not during the job, whether it can be
        // listed.
        let metadata = beneath::file(&dir, Path::new("")).and_then(|folder| folder.metadata());
        let metadata = metadata.map_err(GrantError::at(path))?;
        let source = Source::Folder(dir.clone());
        let mut origin = Origin::new(PathBuf::new(), Kind::Directory, &metadata, source);
        origin.holds_files = is_working_directory;
        let path = path.canonicalize().map_err(GrantError::at(path))?;
        Ok(Self { path, dir, origin: Arc::new(origin) })
    }
}

/// Why something cannot be granted.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message shows its fields")]
pub enum GrantError {
    #[error("{} does not exist", path.display())]
    Missing { path: PathBuf },
    #[error("cannot read {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{} is a folder, not a file", path.display())]
    IsFolder { path: PathBuf },
    #[error("{} is not a folder", path.display())]
    NotFolder { path: PathBuf },
    #[error("cannot add {}: the job already has a file named {}", path.display(), name.display())]
    SameName { path: PathBuf, name: OsString },
    #[error("{name:?} is not a file name")]
    BadName { name: OsString },
    #[error("{} is a stream of more than {} MiB", path.display(), MAX_COPY >> 20)]
    LongStream { path: PathBuf },
    #[error("cannot write to {}: {source}", path.display())]
    Unwritable { path: PathBuf, source: io::Error },
    #[error("cannot mount at {path:?}: {why}")]
    BadMountPoint { path: String, why: &'static str },
    #[error("{pattern:?} is not a pattern for paths: {why}")]
    BadPattern { pattern: String, why: &'static str },
}

impl GrantError {
    /// Returns what the user can do about the error.
    pub fn hint(&self) -> Hint {
        match self {
            Self::Missing { .. } => {
                "check the path; a relative one starts at the current folder".into()
            }
            Self::Unreadable { .. } => "check that you can read it and the folders above it".into(),
            Self::IsFolder { .. } => CommandHint::UseDir.into(),
            Self::NotFolder { .. } => CommandHint::UseFile.into(),
            Self::SameName { .. } => {
                "files are shown under their base names: rename one of them".into()
            }
            Self::BadName { .. } => {
                "use 1 to 255 bytes without `/`, other than `.` and `..`".into()
            }
            Self::LongStream { .. } => {
                "write it to a file first, and give the job that file".into()
            }
            Self::Unwritable { .. } => CommandHint::MountReadOnly.into(),
            Self::BadMountPoint { .. } => "use a path of its own, such as /data".into(),
            Self::BadPattern { .. } => {
                "write it as in .gitignore, such as `*.db` or `/config/live/`".into()
            }
        }
    }

    fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| match source.kind() {
            io::ErrorKind::NotFound => Self::Missing { path: path.into() },
            _ => Self::Unreadable { path: path.into(), source },
        }
    }

    /// Returns the error number of the file operation that failed, if there was one.
    pub fn errno(&self) -> Option<Errno> {
        match self {
            Self::Missing { .. } => Some(Errno::ENOENT),
            Self::IsFolder { .. } => Some(Errno::EISDIR),
            Self::NotFolder { .. } => Some(Errno::ENOTDIR),
            Self::SameName { .. } => Some(Errno::EEXIST),
            Self::Unreadable { source, .. } | Self::Unwritable { source, .. } => {
                source.raw_os_error().map(Errno)
            }
            _ => None,
        }
    }
}

impl From<GrantError> for rung_api::Error {
    fn from(error: GrantError) -> Self {
        let hint = error.hint();
        Self::wrap(ErrorCode::Invalid, error).hint(hint)
    }
}

impl Grants {
    /// Opens a file now, to be shown under its base name with its mode and times. A pipe is read
    /// to its end, into memory. If the host changes or replaces a file, a job gets the new version.
    pub fn add_file(&mut self, path: &Path) -> Result<(), GrantError> {
        let file = File::open(path).map_err(GrantError::at(path))?;
        let metadata = file.metadata().map_err(GrantError::at(path))?;
        let Some(name) = path.file_name().filter(|_| !metadata.is_dir()) else {
            return Err(GrantError::IsFolder { path: path.into() });
        };
        self.check_free(name, path)?;
        // The files of /proc claim to be empty, so they are copied as pipes are.
        let origin = if metadata.is_file() && metadata.len() > 0 {
            Origin::new(name.into(), Kind::File, &metadata, Source::Open(file.into()))
        } else {
            let mut bytes = Vec::new();
            file.take(MAX_COPY + 1).read_to_end(&mut bytes).map_err(GrantError::at(path))?;
            if bytes.len() as u64 > MAX_COPY {
                return Err(GrantError::LongStream { path: path.into() });
            }
            if metadata.is_file() {
                Origin::new(name.into(), Kind::File, &metadata, Source::Bytes(bytes.into()))
            } else {
                let identity = (metadata.dev(), metadata.ino());
                Origin { identity, ..Origin::of_bytes(name.into(), bytes) }
            }
        };
        if metadata.is_file() {
            let path = std::path::absolute(path).map_err(GrantError::at(path))?;
            Arc::make_mut(&mut self.file_paths).insert(name.as_bytes().into(), path);
        }
        Arc::make_mut(&mut self.files).insert(name.as_bytes().into(), Arc::new(origin));
        Ok(())
    }

    /// Takes the host's new version of the granted file `name`, if there is one that can be read.
    pub(crate) fn reopen_file(&mut self, name: &[u8]) -> Option<()> {
        let path = self.file_paths.get(name)?;
        let old = self.files.get(name)?;
        let is_newer = |metadata: &std::fs::Metadata| {
            let was_copied = matches!(old.source, Source::Bytes(_));
            let mut found = Fingerprint::of(metadata);
            // A pause stores no inode number.
            if old.identity == (0, 0) {
                found.inode = 0;
            }
            metadata.is_file() && found != old.fingerprint() && !(was_copied && metadata.len() == 0)
        };
        path.metadata().ok().filter(is_newer)?;
        let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
        let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
        let metadata = file.metadata().ok().filter(is_newer)?;
        let origin =
            Origin::new(old.path.clone(), Kind::File, &metadata, Source::Open(file.into()));
        Arc::make_mut(&mut self.files).insert(name.into(), Arc::new(origin));
        Some(())
    }

    /// Whether the host can change anything that is granted.
    pub(crate) fn can_change(&self) -> bool {
        self.folder.is_some() || !self.mounts.is_empty() || !self.file_paths.is_empty()
    }

    /// Adds a file that holds `bytes`, with mode 0644.
    pub fn add_bytes(
        &mut self,
        name: impl AsRef<OsStr>,
        bytes: impl Into<Vec<u8>>,
    ) -> Result<(), GrantError> {
        let name = name.as_ref();
        self.check_free(name, Path::new(name))?;
        let origin = Origin::of_bytes(name.into(), bytes.into());
        Arc::make_mut(&mut self.files).insert(name.as_bytes().into(), Arc::new(origin));
        Ok(())
    }

    /// Shows a folder as the working directory, in place of any set before. Nothing in it is read
    /// until a job asks. Its links are shown as links; its sockets, devices and FIFOs are left out.
    pub fn set_dir(&mut self, path: impl AsRef<Path>) -> Result<(), GrantError> {
        self.folder = Some(Arc::new(Folder::open(path.as_ref(), true)?));
        Ok(())
    }

    /// Returns the sorted names that the working directory starts with. This lists the granted
    /// folder, so prefer [`contains`](Self::contains). A folder that can no longer be read adds no
    /// names.
    pub fn names(&self) -> Vec<OsString> {
        let mut names: Vec<_> = self.files.keys().cloned().map(OsString::from_vec).collect();
        let entries = self.folder.iter().flat_map(|folder| folder.dir.entries()).flatten();
        for entry in entries.flatten() {
            let name = entry.file_name();
            let is_shown = match entry.file_type() {
                Ok(kind) if kind.is_file() || kind.is_dir() => {
                    !self.patterns.hides(name.as_ref(), kind.is_dir())
                }
                _ => self.contains(&name),
            };
            if is_shown {
                names.push(name);
            }
        }
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Whether the working directory starts with a file, folder or link of this name.
    pub fn contains(&self, name: impl AsRef<OsStr>) -> bool {
        let name = name.as_ref().as_bytes();
        let in_folder =
            |folder: &Arc<Folder>| matches!(self.child(&folder.origin, name), Ok(Some(_)));
        check_name(name).is_ok()
            && (self.files.contains_key(name) || self.folder.as_ref().is_some_and(in_folder))
    }

    /// Returns the names of the Python modules and packages that `folder` of the working directory
    /// starts with. If the folder is too large to list quickly, only `suspects` are looked for.
    pub fn modules(&self, folder: &Path, suspects: impl FnOnce() -> Vec<String>) -> Vec<String> {
        /// The largest folder that is listed. At this size it holds a few hundred names at most.
        const SMALL: u64 = 8192;
        let child = |parent: &Origin, name: &[u8]| self.child(parent, name).ok().flatten();
        let folder =
            folder.iter().try_fold(self.root_origin(), |at, name| child(&at, name.as_bytes()));
        let Some(folder) = folder else { return Vec::new() };
        let is_package = |name: &String| {
            let package = child(&folder, name.as_bytes());
            package.is_some_and(|package| child(&package, b"__init__.py").is_some())
        };
        if folder.size > SMALL {
            let is_file = |name: &String| child(&folder, format!("{name}.py").as_bytes()).is_some();
            return suspects()
                .into_iter()
                .filter(|name| is_file(name) || is_package(name))
                .collect();
        }
        let names = self.candidates(&folder).unwrap_or_default().into_iter();
        let names = names.filter_map(|name| String::from_utf8(name).ok());
        let is_shown = |name: &str| {
            !self.patterns.hides(&folder.path.join(name), false)
                || child(&folder, name.as_bytes()).is_some()
        };
        let module = |name: String| match name.strip_suffix(".py") {
            Some(stem) => is_shown(&name).then(|| stem.into()),
            None => Some(name).filter(|name| !name.contains('.') && is_package(name)),
        };
        names.filter_map(module).collect()
    }

    /// Whether nothing is granted.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.folder.is_none() && self.mounts.is_empty()
    }

    /// Returns the origin of the working directory's root.
    pub(crate) fn root_origin(&self) -> Arc<Origin> {
        self.folder
            .as_ref()
            .map_or_else(|| Arc::new(Origin::empty_root()), |folder| folder.origin.clone())
    }

    fn check_free(&self, name: &OsStr, path: &Path) -> Result<(), GrantError> {
        check_name(name.as_bytes()).map_err(|_| GrantError::BadName { name: name.into() })?;
        if self.files.contains_key(name.as_bytes()) {
            return Err(GrantError::SameName { path: path.into(), name: name.into() });
        }
        Ok(())
    }
}
