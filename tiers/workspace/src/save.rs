//! Writing what a job made into a folder on the host.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, OpenOptions, OpenOptionsExt};
use rung_wire::file::{Kind, NodeId};
use rustix::io::Errno;

use crate::beneath::{self, as_path};
use crate::changes::{Difference, io_error};
use crate::extents::chunks;
use crate::link_check::stays_inside;
use crate::store::{BLOCK, index};
use crate::tree::Workspace;

/// What [`Workspace::save`] did. Paths are relative to the folder.
#[derive(Debug, Default)]
pub struct Saved {
    /// The files and links that were written, sorted.
    pub written: Vec<PathBuf>,
    /// The links that were left out because they might lead outside the folder, sorted.
    pub skipped: Vec<PathBuf>,
    /// What could not be written.
    pub failures: Vec<SaveFailure>,
}

/// One file, link or folder that could not be saved. What stood at its path is as it was.
#[derive(Debug, thiserror::Error)]
#[error("cannot save {path:?}: {source}")]
pub struct SaveFailure {
    /// Its path in the folder. The guest chose it, so the message escapes it.
    pub path: PathBuf,
    /// The cause.
    pub source: io::Error,
}

/// The folder itself cannot be used, so nothing was saved.
#[derive(Debug, thiserror::Error)]
#[error("cannot open the folder for the job's files: {0}")]
pub struct SaveError(#[source] pub io::Error);

/// A file under a temporary name, in the nearest folder above its final one that is there and stays.
struct Staged {
    above: PathBuf,
    temporary: PathBuf,
    path: PathBuf,
}

impl Workspace {
    /// Writes created and modified files, links and new folders into `folder`, and deletes nothing.
    /// One failure does not stop the rest, so look at [`Saved::failures`].
    ///
    /// Each file appears whole, by a rename. A link that stands in `folder` is never followed: a
    /// file of its name replaces it, and files below it fail. Modes lose their special bits and the
    /// umask's. Holes and hard links are kept, so no more is written than the quota plus the
    /// granted files that the job changed or moved.
    pub fn save(&mut self, folder: &Dir) -> Result<Saved, SaveError> {
        beneath::folder(folder, Path::new("")).map_err(SaveError)?;
        let mut difference = self.total_difference();
        difference.changes.retain(|(_, node)| node.is_some());
        difference.removed_folders.clear();
        // The folder may be a granted one, and the job may go on.
        if let Err(source) = self.rescue_before(&difference, folder, None) {
            let failures = vec![SaveFailure { path: ".".into(), source }];
            return Ok(Saved { failures, ..Saved::default() });
        }
        Ok(self.write_out(difference, folder, false))
    }

    pub(crate) fn write_out(
        &mut self,
        difference: Difference,
        folder: &Dir,
        exact_modes: bool,
    ) -> Saved {
        let mut saved = Saved::default();
        let mut failures = difference.unreadable;
        let mut deleted = Vec::new();
        let mut files = Vec::new();
        let mut links = BTreeMap::new();
        for (change, id) in difference.changes {
            let Some(id) = id else {
                deleted.push(change.path);
                continue;
            };
            match self.link_target(id) {
                Ok(target) => {
                    links.extend(target.map(|target| (change.path.clone(), target)));
                    files.push((change.path, id));
                }
                Err(error) => failures.push((change.path, error)),
            }
        }

        // All is staged before anything is replaced: `folder` may be the granted one, and one
        // file's bytes may come from a file that another is about to replace.
        let random = RandomState::new();
        let removed: BTreeSet<_> =
            difference.removed_folders.iter().map(PathBuf::as_path).collect();
        let mut staged = Vec::new();
        let mut first_copies = BTreeMap::new();
        for (path, id) in files {
            let target = links.get(&path);
            if target.is_some_and(|target| !stays_inside(folder, &links, &path, target)) {
                saved.skipped.push(path);
                continue;
            }
            let temporary = PathBuf::from(format!(".rung-{:016x}", random.hash_one(&path)));
            let stays = |above: &&Path| !removed.contains(above) && enter(folder, above).is_ok();
            let above = path.ancestors().skip(1).find(stays).unwrap_or(Path::new("")).into();
            let file = Staged { above, temporary, path };
            let first = first_copies.get(&id).and_then(|at| staged.get(*at));
            match self.stage(folder, &file, id, first, exact_modes) {
                Ok(()) => {
                    first_copies.entry(id).or_insert(staged.len());
                    staged.push(file);
                }
                Err(error) => failures.push((file.path, error)),
            }
        }
        let folders = difference.removed_folders.into_iter().map(|path| (path, true));
        for (path, is_folder) in deleted.into_iter().map(|path| (path, false)).chain(folders) {
            failures.extend(remove(folder, &path, is_folder).err().map(|error| (path, error)));
        }
        for (path, mode) in difference.folders {
            let made = parent(folder, &path).and_then(|(at, name)| make_folder(&at, name, mode));
            failures.extend(made.err().map(|error| (path, error)));
        }
        for file in staged {
            match publish(folder, &file) {
                Ok(()) => saved.written.push(file.path),
                Err(error) => failures.push((file.path, error)),
            }
        }
        saved
            .failures
            .extend(failures.into_iter().map(|(path, source)| SaveFailure { path, source }));
        saved
    }

    fn link_target(&mut self, id: NodeId) -> io::Result<Option<Vec<u8>>> {
        let link = self.nodes.get(&id).filter(|node| node.kind() == Kind::Symlink);
        let target = link.and_then(|link| link.content());
        target.map(|target| target.read(&mut self.disk, 0, target.size())).transpose()
    }

    fn stage(
        &mut self,
        folder: &Dir,
        file: &Staged,
        id: NodeId,
        first_copy: Option<&Staged>,
        exact_mode: bool,
    ) -> io::Result<()> {
        let at = enter(folder, &file.above)?;
        if let Some(first) = first_copy {
            return enter(folder, &first.above)?.hard_link(&first.temporary, &at, &file.temporary);
        } else if let Some(target) = self.link_target(id)? {
            return at.symlink(as_path(&target), &file.temporary);
        }
        let mode = self.node(id).map_err(io_error)?.mode & 0o777;
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(mode.into());
        let copy = at.open_with(&file.temporary, &options)?.into_std();
        let permit = |()| match exact_mode {
            true => copy.set_permissions(PermissionsExt::from_mode(mode.into())),
            false => Ok(()),
        };
        self.copy_out(id, &copy).and_then(permit).inspect_err(|_| discard(&at, file))
    }

    fn copy_out(&mut self, id: NodeId, copy: &std::fs::File) -> io::Result<()> {
        let node = self.nodes.get(&id).ok_or(io::ErrorKind::NotFound)?;
        let content = node.content().ok_or(io::ErrorKind::IsADirectory)?;
        for (offset, length) in chunks(content.extents(&mut self.disk)?) {
            write_sparsely(copy, offset, &content.read(&mut self.disk, offset, length)?)?;
        }
        copy.set_len(content.size())?;
        let since_epoch = u64::try_from(node.times.modified.0).unwrap_or_default();
        copy.set_modified(UNIX_EPOCH + Duration::from_nanos(since_epoch))
    }
}

/// Leaves out blocks of zeros, which keeps the holes of a granted file too.
fn write_sparsely(file: &std::fs::File, mut offset: u64, data: &[u8]) -> io::Result<()> {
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

fn publish(folder: &Dir, file: &Staged) -> io::Result<()> {
    let from = enter(folder, &file.above)?;
    parent(folder, &file.path)
        .and_then(|(at, name)| from.rename(&file.temporary, &at, name))
        .inspect_err(|_| discard(&from, file))
}

fn remove(folder: &Dir, path: &Path, is_folder: bool) -> io::Result<()> {
    let (above, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
    let remove = |at: Dir| if is_folder { at.remove_dir(name) } else { at.remove_file(name) };
    match enter(folder, above).and_then(remove) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

fn discard(at: &Dir, file: &Staged) {
    // The failure that led here is the one to report.
    let _ = at.remove_file(&file.temporary);
}

/// Opens the folder that is to hold `path`, making what is missing, and gives the name within it.
fn parent<'a>(folder: &Dir, path: &'a Path) -> io::Result<(Dir, &'a Path)> {
    let (Some(above), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let at = match enter(folder, above) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => above
            .iter()
            .try_fold(folder.try_clone()?, |at, name| make_folder(&at, name.as_ref(), 0o777))?,
        opened => opened?,
    };
    Ok((at, name.as_ref()))
}

/// Makes a folder that its owner can use, unless one is there, and opens it.
fn make_folder(at: &Dir, name: &Path, mode: u16) -> io::Result<Dir> {
    match at.create_dir_with(name, DirBuilder::new().mode((mode & 0o777 | 0o700).into())) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => enter(at, name),
    }
}

fn enter(folder: &Dir, path: &Path) -> io::Result<Dir> {
    beneath::folder(folder, path).map_err(|error| match Errno::from_io_error(&error) {
        Some(Errno::LOOP) => io::Error::other("a symbolic link stands where a folder is needed"),
        _ => error,
    })
}
