//! A file that never changes, and that something saved depends on byte for byte.

use std::fs::{File, TryLockError};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::seal::modified_ns;
use crate::{PathContext, Result};

/// An open, unchanging file that a saved sandbox depends on. It stays readable even if the cache is
/// pruned.
#[derive(Debug, Clone)]
pub struct Part {
    id: String,
    path: PathBuf,
    file: Arc<File>,
}

impl Part {
    /// Opens the file at `path`. One recipe can produce different bytes on different days, so the
    /// id identifies this very file.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        let file = File::open(&path).at("open", &path)?;
        let metadata = file.metadata().at("read", &path)?;
        let name = path.file_name().unwrap_or_default().display();
        let id = format!("{name}-{:x}-{:x}", metadata.len(), modified_ns(&metadata));
        Ok(Self { id, path, file: file.into() })
    }

    /// Marks the part as the data folder's part `id`. It stays at its path, which QEMU needs, until
    /// all clones are dropped.
    pub(crate) fn pinned_as(self, id: &str) -> Result<Self> {
        self.file.lock_shared().at("lock", &self.path)?;
        Ok(Self { id: id.into(), ..self })
    }

    pub(crate) fn is_pinned(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// Returns the part's unique id, which stays the same when it is added to the data folder.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns the path at which the part was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns a read-only descriptor that shares no offset or flag with any other.
    pub fn reopen(&self) -> Result<File> {
        File::open(self.link()).at("open", &self.path)
    }

    pub(crate) fn link(&self) -> String {
        format!("/proc/self/fd/{}", self.file.as_raw_fd())
    }
}
