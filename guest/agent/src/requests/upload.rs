//! Putting a new file in the place of an old one, whole or not at all.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rung_wire::agent::upload_name;
use rustix::fs::fstatvfs;

use super::paths::{is_generated, make_parents, open};

const MAX_LINKS: usize = 40;

/// What an upload has made so far. Dropping it removes that.
#[derive(Default)]
struct Litter {
    file: Option<PathBuf>,
    /// The deepest comes first.
    folders: Vec<PathBuf>,
}

impl Drop for Litter {
    fn drop(&mut self) {
        if let Some(file) = &self.file {
            let _ = fs::remove_file(file);
        }
        for folder in &self.folders {
            let _ = fs::remove_dir(folder);
        }
    }
}

/// Writes `size` bytes beside the file that `path` leads to, and renames them over it. They are
/// `start`, and then what `next_piece` returns.
pub fn receive(
    path: &Path,
    size: u64,
    start: &[u8],
    next_piece: impl FnMut() -> io::Result<Vec<u8>>,
) -> io::Result<()> {
    let old = match open(path, File::options().write(true)) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        opened => Some(opened?),
    };
    let about_old = old.as_ref().map(File::metadata).transpose()?;
    let target = follow_links(path)?;
    let mut litter = Litter::default();
    let mut file = match (create_beside(&target, about_old.as_ref(), &mut litter), old) {
        (Ok(file), _) => file,
        // The user may write to the file, but not make one like it: the folder is closed, the owner
        // is another, or the kernel makes up the folder's entries.
        (Err(error), Some(mut old))
            if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound) =>
        {
            static IN_PLACE: Mutex<()> = Mutex::new(());
            let _one_at_a_time = IN_PLACE.lock();
            if !is_generated(&old)? {
                check_room(&old, size)?;
                old.set_len(0)?;
            }
            return fill(&mut old, size, start, next_piece);
        }
        (Err(error), _) => return Err(error),
    };
    // Other writers should not run out of room for an upload that cannot succeed.
    if size > start.len() as u64 {
        check_room(&file, size)?;
    }
    fill(&mut file, size, start, next_piece)?;
    let mode = about_old.map_or(0o644, |old| old.mode() & 0o7777);
    file.set_permissions(Permissions::from_mode(mode))?;
    // A program that is open for writing cannot be run.
    drop(file);
    if let Some(written) = &litter.file {
        fs::rename(written, &target)?;
    }
    litter.file = None;
    litter.folders.clear();
    Ok(())
}

/// Where a write to `path` would land, whether or not a file is there.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..=MAX_LINKS {
        let Ok(target) = path.read_link() else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

/// Makes the folders above `target`, and an empty file beside it that has the owner of `old`.
fn create_beside(target: &Path, old: Option<&Metadata>, litter: &mut Litter) -> io::Result<File> {
    static UPLOADS: AtomicU64 = AtomicU64::new(0);
    let missing =
        target.ancestors().skip(1).take_while(|folder| folder.symlink_metadata().is_err());
    litter.folders = missing.map(Path::to_owned).collect();
    make_parents(target)?;
    let file = loop {
        let path = target.with_file_name(upload_name(old.is_none(), UPLOADS.fetch_add(1, Relaxed)));
        match File::options().write(true).create_new(true).mode(0o600).open(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => {
                let file = created?;
                litter.file = Some(path);
                break file;
            }
        }
    };
    if let Some(old) = old {
        let new = file.metadata()?;
        if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
            fchown(&file, Some(old.uid()), Some(old.gid()))?;
        }
    }
    Ok(file)
}

fn check_room(file: &File, size: u64) -> io::Result<()> {
    let space = fstatvfs(file)?;
    // A file system with no limit has no blocks.
    if space.f_blocks > 0 && size > space.f_bfree.saturating_mul(space.f_frsize) {
        return Err(io::Error::from_raw_os_error(libc::ENOSPC));
    }
    Ok(())
}

fn fill(
    file: &mut File,
    size: u64,
    start: &[u8],
    mut next_piece: impl FnMut() -> io::Result<Vec<u8>>,
) -> io::Result<()> {
    file.write_all(start)?;
    let mut written = start.len() as u64;
    while written < size {
        let piece = next_piece()?;
        file.write_all(&piece)?;
        written += piece.len() as u64;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upload_that_breaks_off_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("old"), "good").unwrap();
        for name in ["old", "new", "a/b/new"] {
            let broken = || Err(ErrorKind::BrokenPipe.into());
            assert!(receive(&folder.path().join(name), 4, b"ba", broken).is_err());
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        assert_eq!(fs::read(folder.path().join("old")).unwrap(), b"good");
    }
}
