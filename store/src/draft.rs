//! A folder that is filled aside, by one process at a time, and then takes its place whole.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::{Error, PathContext, Result};

/// A lock file, which is held until it is dropped or this process ends.
#[derive(Debug)]
pub(crate) struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    /// Takes the lock at `path`, or returns `None` while someone else holds it.
    pub fn try_new(path: PathBuf) -> Result<Option<Self>> {
        loop {
            let file = File::create(&path).at("create", &path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error).at("lock", &path),
                // The last holder may have removed the file in between.
                Ok(()) if file.metadata().at("read", &path)?.nlink() == 0 => {}
                Ok(()) => return Ok(Some(Self { path, _file: file })),
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// An empty folder to fill. Dropping the draft removes the folder.
#[derive(Debug)]
pub struct Draft {
    folder: PathBuf,
    _lock: Lock,
}

impl Draft {
    /// Creates the draft `name`, clearing what a killed process left there. Returns `None` while a
    /// live process has it.
    pub(crate) fn try_new(within: &Path, name: &str) -> Result<Option<Self>> {
        let Some(lock) = Lock::try_new(within.join(format!("{name}.lock")))? else {
            return Ok(None);
        };
        let folder = within.join(name);
        remove_tree(&folder).and_then(|()| fs::create_dir(&folder)).at("create", &folder)?;
        Ok(Some(Self { folder, _lock: lock }))
    }

    /// Removes the drafts that killed processes left in `within`.
    pub(crate) fn remove_leftovers(within: &Path) {
        for entry in fs::read_dir(within).into_iter().flatten().flatten() {
            if let Some(name) =
                entry.file_name().to_str().and_then(|file| file.strip_suffix(".lock"))
            {
                // Taking the draft clears it, and dropping it removes it.
                if let Err(error) = Self::try_new(within, name) {
                    tracing::warn!(?error, "cannot remove a leftover draft");
                }
            }
        }
    }

    /// Returns the draft's folder.
    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// Moves the draft to `target`, in place of whatever is there. A crash leaves one or the other,
    /// whole.
    pub(crate) fn publish(&self, target: &Path) -> Result<()> {
        sync_tree(&self.folder).at("write", &self.folder)?;
        let moved = if target.exists() {
            renameat_with(CWD, &self.folder, CWD, target, RenameFlags::EXCHANGE)
        } else {
            rustix::fs::rename(&self.folder, target)
        };
        moved.at("replace", target)?;
        let above = target.parent().unwrap_or(target);
        File::open(above).and_then(|above| above.sync_all()).at("write", above)
    }

    /// Moves the draft's subfolder `name` to `target`, which must not exist.
    pub(crate) fn publish_folder(&self, name: &str, target: &Path) -> Result<()> {
        sync_tree(&self.folder).at("write", &self.folder)?;
        fs::rename(self.folder.join(name), target).at("create", target)
    }

    /// Moves `target` into the draft in one step, so that it is removed with the draft.
    pub(crate) fn discard(self, target: &Path) -> Result<()> {
        fs::rename(target, &self.folder).at("remove", target)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Err(error) = remove_tree(&self.folder) {
            tracing::warn!(folder = ?self.folder, %error, "cannot remove a draft");
        }
    }
}

/// Makes a folder that only this user can enter, or checks the one that is there.
pub(crate) fn private_folder(path: PathBuf) -> Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(&path).at("create", &path)?;
    check_private(&path).map(|()| path)
}

pub(crate) fn check_private(path: &Path) -> Result<()> {
    let metadata = fs::metadata(path).at("read", path)?;
    if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(Error::NotPrivate { path: path.to_owned() });
    }
    Ok(())
}

/// Returns the sorted names in a folder, or none if the folder does not exist.
pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.at("read", folder)?,
    };
    let mut names: Vec<_> =
        entries.flatten().flat_map(|entry| entry.file_name().into_string()).collect();
    names.sort();
    Ok(names)
}

/// Returns the relative paths of the files in `folder` and in its subfolders, sorted.
pub(crate) fn files_in(folder: &Path) -> Result<Vec<String>> {
    let mut files = Vec::new();
    let mut prefixes = vec![String::new()];
    while let Some(prefix) = prefixes.pop() {
        let subfolder = folder.join(&prefix);
        for entry in fs::read_dir(&subfolder).at("read", &subfolder)? {
            let entry = entry.at("read", &subfolder)?;
            let name = format!("{prefix}{}", entry.file_name().display());
            if entry.file_type().at("read", entry.path())?.is_dir() {
                prefixes.push(name + "/");
            } else {
                files.push(name);
            }
        }
    }
    files.sort();
    Ok(files)
}

/// Creates the folders that lead to `path`.
pub(crate) fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Returns the bytes of disk that a tree takes.
pub(crate) fn disk_use(path: &Path) -> u64 {
    let Ok(metadata) = fs::symlink_metadata(path) else { return 0 };
    let mut bytes = metadata.blocks() * 512;
    if metadata.is_dir()
        && let Ok(entries) = fs::read_dir(path)
    {
        bytes += entries.flatten().map(|entry| disk_use(&entry.path())).sum::<u64>();
    }
    bytes
}

pub(crate) fn sync_tree(path: &Path) -> io::Result<()> {
    /// Beyond so many files, flushing the whole disk once is quicker than flushing each.
    const MAX_SINGLE_FLUSHES: usize = 1000;
    let mut all = Vec::new();
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            let kind = entry.file_type()?;
            if kind.is_dir() {
                folders.push(entry.path());
            } else if kind.is_file() {
                all.push(entry.path());
            }
        }
        all.push(folder);
        if all.len() > MAX_SINGLE_FLUSHES {
            return Ok(rustix::fs::syncfs(File::open(path)?)?);
        }
    }
    all.iter().try_for_each(|path| File::open(path)?.sync_all())
}

/// Removes a tree if it exists, read-only folders included.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    fn unlock(path: &Path) -> io::Result<()> {
        fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                unlock(&entry.path())?;
            }
        }
        Ok(())
    }
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(_) => unlock(path).and_then(|()| fs::remove_dir_all(path)),
        Ok(()) => Ok(()),
    }
}
