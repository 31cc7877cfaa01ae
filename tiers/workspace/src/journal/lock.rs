//! Locks on the journal, and on the host folders that an apply or an undo changes.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cap_std::fs::Dir;

use super::entry::RecordFolder;
use super::{ApplyError, Journal, Retention, failed};
use crate::beneath;
use crate::flush::flush;
use crate::node::now;

/// How long to wait for a folder's lock. Other programs lock folders too, and one may be waiting
/// for rung.
const FOLDER_LOCK_TIMEOUT: Duration = Duration::from_secs(120);
const ASIDE: &str = "aside";

pub(crate) struct LockedJournal {
    /// The journal's absolute path, with no symbolic link in it.
    pub(super) path: PathBuf,
    pub(super) retention: Retention,
    _lock: File,
}

impl Journal {
    /// Locks the journal, waiting for any other process that has it.
    pub(crate) fn lock(&self) -> Result<LockedJournal, ApplyError> {
        let open = || {
            make_private(&std::path::absolute(&self.folder)?)?;
            let path = self.folder.canonicalize()?;
            Ok((fs::metadata(&path)?, path))
        };
        let (metadata, path) = open().map_err(failed("keep undo records in", &self.folder))?;
        // Whoever can write a record decides what an undo writes, and where.
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
            return Err(ApplyError::NotPrivate { path });
        }
        // A network file system locks only files that are open for writing.
        let lock = File::options().append(true).create(true).open(path.join("lock"));
        let lock =
            lock.and_then(|file| file.lock().map(|()| file)).map_err(failed("lock", &path))?;
        Ok(LockedJournal { path, retention: self.retention, _lock: lock })
    }

    pub(super) fn lock_existing(&self) -> Result<Option<LockedJournal>, ApplyError> {
        let exists = self.folder.try_exists().map_err(failed("read", &self.folder))?;
        exists.then(|| self.lock()).transpose()
    }
}

/// Creates a private folder and any missing parents, and flushes them so that they survive a power
/// cut.
pub(super) fn make_private(path: &Path) -> io::Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|above| !above.exists()).collect();
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    missing
        .iter()
        .filter_map(|folder| folder.parent())
        .try_for_each(|above| flush(&File::open(above)?))
}

impl LockedJournal {
    /// Whether changing `path` would change the journal.
    pub fn overlaps(&self, path: &Path) -> bool {
        path.starts_with(&self.path) || self.path.starts_with(path)
    }

    pub(super) fn names(&self) -> Result<Vec<String>, ApplyError> {
        let list = || {
            fs::read_dir(&self.path)?
                .map(|entry| Ok(entry?.file_name()))
                .collect::<io::Result<Vec<_>>>()
        };
        let names = list().map_err(failed("read", &self.path))?;
        Ok(names.into_iter().filter_map(|name| name.into_string().ok()).collect())
    }

    /// Returns the records, newest first.
    pub(super) fn entries(&self) -> Result<Vec<RecordFolder>, ApplyError> {
        let mut ids = self.names()?;
        ids.retain(|name| number_of(name).is_some());
        ids.sort_unstable_by(|a, b| b.cmp(a));
        Ok(ids.into_iter().map(|id| RecordFolder { path: self.path.join(&id), id }).collect())
    }

    /// Names the next record. Its id sorts after all others even if the clock has been set back.
    pub(super) fn next_entry(&self) -> Result<RecordFolder, ApplyError> {
        let last = self.entries()?.first().and_then(|entry| number_of(&entry.id));
        let id = id_of(milliseconds().max(last.map_or(0, |last| last + 1)));
        Ok(RecordFolder { path: self.path.join(&id), id })
    }

    /// Creates a fresh folder for files that are set aside from `parts` host folders.
    pub fn aside(&self, parts: usize) -> Result<AsideFolder, ApplyError> {
        let parent_folder = self.path.join(ASIDE);
        let mut number = milliseconds();
        while parent_folder.join(id_of(number)).exists() {
            number += 1;
        }
        let path = parent_folder.join(id_of(number));
        make_private(&path).map_err(failed("create", &path))?;
        Ok(AsideFolder { path, parts })
    }
}

pub(super) fn milliseconds() -> u64 {
    now().0.unsigned_abs() / 1_000_000
}

fn id_of(number: u64) -> String {
    format!("{number:012x}")
}

pub(super) fn number_of(id: &str) -> Option<u64> {
    u64::from_str_radix(id, 16).ok().filter(|number| id.len() == 12 && id_of(*number) == id)
}

/// A folder of files that are set aside.
pub(crate) struct AsideFolder {
    pub path: PathBuf,
    parts: usize,
}

impl AsideFolder {
    /// Creates and opens the folder for the files from one host folder.
    pub fn part(&self, number: usize, host: &Path) -> Result<(PathBuf, Dir), ApplyError> {
        let name = host.file_name().unwrap_or_default().to_string_lossy();
        let path = match self.parts {
            ..=1 => self.path.clone(),
            _ => self.path.join(format!("{}-{name:.50}", number + 1)),
        };
        let open = |()| Dir::open_ambient_dir(&path, cap_std::ambient_authority());
        let folder = make_private(&path).and_then(open).map_err(failed("create", &path))?;
        Ok((path, folder))
    }
}

/// Locks `folders` until the result is dropped. This keeps out a rung that has another journal.
pub(crate) fn lock_folders<'a>(
    folders: impl Iterator<Item = (&'a Path, &'a Dir)>,
) -> Result<Vec<File>, ApplyError> {
    // All processes lock in the same order, so none waits for one that waits for it.
    let mut sorted = BTreeMap::new();
    for (path, folder) in folders {
        let opened =
            beneath::file(folder, Path::new("")).and_then(|file| Ok((file.metadata()?, file)));
        let (metadata, file) = opened.map_err(failed("open", path))?;
        sorted.insert((metadata.dev(), metadata.ino()), (path, file));
    }
    let deadline = Instant::now() + FOLDER_LOCK_TIMEOUT;
    for (path, file) in sorted.values() {
        // Where a folder cannot be locked, the journal's lock and the final check of each file
        // still protect it.
        while must_retry_lock(file) {
            if Instant::now() > deadline {
                return Err(ApplyError::Busy { path: path.into() });
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
    Ok(sorted.into_values().map(|(_, file)| file).collect())
}

/// Tries to lock `folder`, and returns whether to try again.
fn must_retry_lock(folder: &File) -> bool {
    match folder.try_lock() {
        Ok(()) => false,
        Err(TryLockError::WouldBlock) => true,
        Err(TryLockError::Error(error)) => error.kind() == ErrorKind::Interrupted,
    }
}
