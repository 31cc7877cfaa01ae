//! Putting files in place whole: each is written under a temporary name, flushed, and renamed.

use std::collections::{BTreeMap, BTreeSet};

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, DirBuilder, DirBuilderExt};
use rustix::fs::RenameFlags;
use rustix::io::Errno;

use crate::beneath::{self, folders_above};
use crate::content::Disk;
use crate::flush::Unflushed;
use crate::leaf::{Leaf, Modes};

/// The random prefix that all temporary names of one operation share, so that they can be found
/// after a crash.
#[derive(Clone, Copy)]
pub(crate) struct TempPrefix(pub u32);

impl TempPrefix {
    pub fn random() -> Self {
        // The names need only be unlikely to collide: a file is never created over another.
        Self(getrandom::u32().unwrap_or_else(|_| std::process::id()))
    }

    fn name(self, number: u32) -> PathBuf {
        format!(".rung-{:08x}{number:08x}", self.0).into()
    }

    pub fn made(self, path: &Path) -> bool {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let number = name.get(14..).and_then(|digits| u32::from_str_radix(digits, 16).ok());
        number.is_some_and(|number| self.name(number) == Path::new(name))
    }
}

/// A file under a temporary name. It is in the nearest folder above its final path that exists and
/// will stay.
#[derive(Clone)]
pub(crate) struct Staged {
    above: PathBuf,
    temporary: PathBuf,
}

pub(crate) struct Stager {
    prefix: TempPrefix,
    modes: Modes,
    count: u32,
    /// The first copy of each leaf, for its other names to link to.
    copies: BTreeMap<u64, Staged>,
    unflushed: Unflushed,
}

impl Stager {
    pub fn new(prefix: TempPrefix, modes: Modes) -> Self {
        Self { prefix, modes, count: 0, copies: BTreeMap::new(), unflushed: Unflushed::default() }
    }

    /// Writes `leaf` under a temporary name, for `path`. Leaves with the same number must be for
    /// the same `folder`.
    pub fn stage(
        &mut self,
        disk: &mut Disk,
        folder: &Dir,
        path: &Path,
        leaf: &Leaf,
        stays: impl Fn(&Path) -> bool,
    ) -> io::Result<Staged> {
        let above = folders_above(path).find(|above| stays(above) && enter(folder, above).is_ok());
        self.count += 1;
        let staged = Staged {
            above: above.unwrap_or(Path::new("")).into(),
            temporary: self.prefix.name(self.count),
        };
        let at = enter(folder, &staged.above)?;
        if let Some(first) = self.copies.get(&leaf.number) {
            enter(folder, &first.above)?.hard_link(&first.temporary, &at, &staged.temporary)?;
            return Ok(staged);
        }
        let noted = match leaf.write(disk, &at, &staged.temporary, self.modes)? {
            Some(file) => self.unflushed.add(file),
            None => self.unflushed.add_folder(folder, &staged.above),
        };
        noted.inspect_err(|_| staged.discard(folder))?;
        self.copies.insert(leaf.number, staged.clone());
        Ok(staged)
    }

    /// Flushes the staged files. This must come before any rename, or a power cut could replace a
    /// good file with an empty one.
    pub fn flush(&mut self) -> io::Result<()> {
        self.unflushed.flush()
    }
}

impl Staged {
    /// Renames the file to `path`, or discards it if that fails.
    pub fn publish(&self, folder: &Dir, path: &Path, replaces: bool) -> io::Result<()> {
        let rename = || {
            let from = enter(folder, &self.above)?;
            let (to, name) = parent(folder, path)?;
            let flags = if replaces { RenameFlags::empty() } else { RenameFlags::NOREPLACE };
            match rustix::fs::renameat_with(&from, &self.temporary, &to, name, flags) {
                // Network file systems do not know the flag.
                Err(Errno::INVAL) if beneath::inspect(&to, name)?.is_none() => {
                    from.rename(&self.temporary, &to, name)
                }
                renamed => Ok(renamed?),
            }
        };
        rename().inspect_err(|_| self.discard(folder))
    }

    /// Returns the mode that the file got, after the umask and the file system have changed it.
    pub fn mode(&self, folder: &Dir) -> io::Result<u16> {
        let found = beneath::inspect(folder, &self.above.join(&self.temporary))?;
        Ok(found.ok_or(io::ErrorKind::NotFound)?.stamp().mode)
    }

    pub fn discard(&self, folder: &Dir) {
        // The failure that led here is the one to report.
        let path = self.above.join(&self.temporary);
        if let Err(error) = remove(folder, &path, false) {
            tracing::warn!(?path, ?error, "cannot remove a temporary file");
        }
    }
}

/// Removes a file, a link or an empty folder, if it is there.
pub(crate) fn remove(folder: &Dir, path: &Path, is_folder: bool) -> io::Result<()> {
    let above = path.parent().unwrap_or(path);
    let name = path.file_name().unwrap_or_default();
    let remove = |at: Dir| if is_folder { at.remove_dir(name) } else { at.remove_file(name) };
    match enter(folder, above).and_then(remove) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Opens the folder that is to hold `path`, creating what is missing. Returns that folder and the
/// name within it.
pub(crate) fn parent<'a>(folder: &Dir, path: &'a Path) -> io::Result<(Dir, &'a Path)> {
    let (Some(above), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let at = match enter(folder, above) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => above
            .iter()
            .try_fold(folder.try_clone()?, |at, name| make_in(&at, name.as_ref(), 0o777))?,
        opened => opened?,
    };
    Ok((at, name.as_ref()))
}

/// Makes a folder that its owner can use, unless one is there.
pub(crate) fn make_folder(folder: &Dir, path: &Path, mode: u16) -> io::Result<()> {
    parent(folder, path).and_then(|(at, name)| make_in(&at, name, mode)).map(drop)
}

fn make_in(at: &Dir, name: &Path, mode: u16) -> io::Result<Dir> {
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

/// Flushes the folders that hold `paths`.
pub(crate) fn flush_names<'a>(
    folder: &Dir,
    paths: impl Iterator<Item = &'a PathBuf>,
) -> io::Result<()> {
    let holders: BTreeSet<_> = paths.filter_map(|path| path.parent()).collect();
    let mut unflushed = Unflushed::default();
    holders.into_iter().try_for_each(|path| unflushed.add_folder(folder, path))?;
    unflushed.flush()
}
