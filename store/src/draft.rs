//! A folder that is filled aside, by one process at a time, and then takes its place whole.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::{Error, PathContext, Result};

/// Holds a name, until it is dropped or this process ends.
#[derive(Debug)]
pub(crate) struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    /// `None` while someone else holds it.
    pub fn try_new(path: PathBuf) -> Result<Option<Self>> {
        loop {
            let file = File::create(&path).at("create", &path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error).at("lock", &path),
                // Its last holder may have removed the file in between.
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

/// An empty folder to fill. Dropping it removes it.
#[derive(Debug)]
pub struct Draft {
    folder: PathBuf,
    _lock: Lock,
}

impl Draft {
    /// Clears what a killed process left under that name. `None` while a live one has it.
    pub(crate) fn try_new(within: &Path, name: &str) -> Result<Option<Self>> {
        let Some(lock) = Lock::try_new(within.join(format!("{name}.lock")))? else {
            return Ok(None);
        };
        let folder = within.join(name);
        remove_tree(&folder).and_then(|()| fs::create_dir(&folder)).at("create", &folder)?;
        Ok(Some(Self { folder, _lock: lock }))
    }

    /// Removes the drafts that killed processes left in `within`.
    pub(crate) fn sweep(within: &Path) {
        for entry in fs::read_dir(within).into_iter().flatten().flatten() {
            if let Some(name) = entry.file_name().to_str().and_then(|it| it.strip_suffix(".lock")) {
                let _ = Self::try_new(within, name);
            }
        }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// Puts it at `target`, in place of whatever is there. A crash leaves one or the other.
    pub(crate) fn publish(&self, target: &Path) -> Result<()> {
        sync_tree(&self.folder).at("write", &self.folder)?;
        let moved = match target.exists() {
            true => renameat_with(CWD, &self.folder, CWD, target, RenameFlags::EXCHANGE),
            false => rustix::fs::rename(&self.folder, target),
        };
        moved.at("replace", target)?;
        let above = target.parent().unwrap_or(target);
        File::open(above).and_then(|above| above.sync_all()).at("write", above)
    }

    /// Puts its folder `name` at `target`, which is free.
    pub(crate) fn publish_folder(&self, name: &str, target: &Path) -> Result<()> {
        sync_tree(&self.folder).at("write", &self.folder)?;
        fs::rename(self.folder.join(name), target).at("create", target)
    }

    /// Takes `target` away in one step, to be removed with this.
    pub(crate) fn discard(self, target: &Path) -> Result<()> {
        fs::rename(target, &self.folder).at("remove", target)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = remove_tree(&self.folder);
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

/// The names in a folder, sorted; none if it does not exist.
pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.at("read", folder)?,
    };
    let mut names: Vec<_> = entries.flatten().flat_map(|it| it.file_name().into_string()).collect();
    names.sort();
    Ok(names)
}

/// The bytes of disk that a tree takes.
pub(crate) fn disk_use(path: &Path) -> u64 {
    let Ok(metadata) = fs::symlink_metadata(path) else { return 0 };
    let entries = metadata.is_dir().then(|| fs::read_dir(path)).into_iter().flatten().flatten();
    metadata.blocks() * 512 + entries.flatten().map(|entry| disk_use(&entry.path())).sum::<u64>()
}

pub(crate) fn sync_tree(path: &Path) -> io::Result<()> {
    /// Beyond so many files, flushing the whole disk once is quicker than flushing each.
    const MANY: usize = 1000;
    let (mut all, mut folders) = (Vec::new(), vec![path.to_owned()]);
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
        if all.len() > MANY {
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
