//! A hosted sandbox's layer: a tar archive of how the folders of the job's user differ from the image.
//!
//! The host only keeps the file. The image's own tar makes and reads it, as that user. An entry of
//! the image that has been removed is stored as an empty file, whose name is [`REMOVED`] and then
//! the entry's.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::thread;

use rung_wire::layout::{HOME, USER_ID};
use rustix::fs::{CWD, Dir, FileType, Mode, OFlags, mknodat, openat};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::error::{Doing, Error, Result};
use crate::program::group_entry::become_user;

pub const FOLDERS: [&str; 2] = ["/usr/local", HOME];
/// The most that an archive holds, and that it unpacks to.
pub const MAX_BYTES: u64 = 16 << 30;
/// What the name of a removal's marker starts with.
const REMOVED: &str = ".rung-removed.";

static ROOT: OnceLock<OverlayFolders> = OnceLock::new();

/// The two sides of the root overlay that a layer is the difference of.
struct OverlayFolders {
    image: OwnedFd,
    upper: OwnedFd,
}

/// Opens the image and the overlay's `upper` folder for [`pack`], before the root changes.
pub fn watch(upper: &str) -> Result<()> {
    let folders = OverlayFolders::open(Path::new("/"), Path::new(upper));
    let folders = folders.doing("open the overlay's folders")?;
    ROOT.get_or_init(|| folders);
    Ok(())
}

pub fn pack() -> Result<()> {
    let action = "pack the layer";
    let root = ROOT.get().ok_or_else(|| Error::new(action, "the root is no overlay"))?;
    let mut paths = Vec::new();
    for folder in FOLDERS {
        root.list_changes(Path::new("/"), Path::new(&folder[1..]), &mut paths).doing(action)?;
    }
    let mut tar = Command::new("/usr/bin/tar");
    tar.args(["--create", "--directory=/", "--no-recursion", "--null", "--files-from=-"]);
    let ended = paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]);
    let list = ended.collect::<Vec<_>>().concat();
    let (reader, mut writer) = io::pipe().doing(action)?;
    tar.stdin(reader).stdout(archive()?);
    let writing = thread::Builder::new().spawn(move || writer.write_all(&list)).doing(action)?;
    run(tar, action)?;
    match writing.join() {
        Ok(written) => written.doing(action),
        Err(_) => Err(Error::new(action, "listing its files failed")),
    }
}

/// Fills the folder `into`, which is to be the overlay's layer above the image.
pub fn unpack(into: &str) -> Result<()> {
    let folders = FOLDERS.map(|folder| format!("{into}{folder}"));
    for folder in &folders {
        fs::create_dir_all(folder)
            .and_then(|()| chown(folder, Some(USER_ID), Some(USER_ID)))
            .doing(format_args!("create {folder}"))?;
    }
    let mut tar = Command::new("/usr/bin/tar");
    tar.args(["--extract", "--preserve-permissions", "--warning=no-timestamp"]);
    tar.args(["--directory", into]).args(FOLDERS.map(|folder| &folder[1..]));
    tar.stdin(archive()?).stdout(Stdio::null());
    run(tar, "unpack the layer")?;
    let hide = |folder: &String| make_whiteouts(Path::new(folder));
    folders.iter().try_for_each(hide).doing("hide what the layer removes")
}

impl OverlayFolders {
    fn open(image: &Path, upper: &Path) -> io::Result<Self> {
        // The lowest numbers are the cell runner's.
        let open = |path| rustix::io::fcntl_dupfd_cloexec(open_folder(CWD, path)?, 10);
        Ok(Self { image: open(image)?, upper: open(upper)? })
    }

    /// Adds to `paths` the relative path `folder` and all that has changed under it, and leaves a
    /// marker for each removal in the overlay, which is mounted at `top`.
    fn list_changes(&self, top: &Path, folder: &Path, paths: &mut Vec<PathBuf>) -> io::Result<()> {
        paths.push(folder.into());
        let status = |name: &OsStr| top.join(folder).join(name).symlink_metadata();
        for name in names_in(&self.upper, folder)? {
            match status(&name) {
                Ok(found) if found.is_dir() => self.list_changes(top, &folder.join(name), paths)?,
                Ok(_) => paths.push(folder.join(name)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        for name in names_in(&self.image, folder)? {
            if status(&name).is_err() {
                let marker = folder.join([OsStr::new(REMOVED), &name].join(OsStr::new("")));
                File::create_new(top.join(&marker))?;
                paths.push(marker);
            }
        }
        Ok(())
    }
}

/// Turns each removal's marker under `folder` into what hides the image's entry in an overlay.
fn make_whiteouts(folder: &Path) -> io::Result<()> {
    if !folder.symlink_metadata()?.is_dir() {
        return Ok(());
    }
    for entry in fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()? {
        if let Some(name) = entry.file_name().as_bytes().strip_prefix(REMOVED.as_bytes()) {
            fs::remove_file(entry.path())?;
            let hidden = folder.join(OsStr::from_bytes(name));
            mknodat(CWD, &hidden, FileType::CharacterDevice, Mode::empty(), 0)?;
        } else if entry.file_type()?.is_dir() {
            make_whiteouts(&entry.path())?;
        }
    }
    Ok(())
}

fn open_folder(base: impl AsFd, path: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    openat(base, path, flags, Mode::empty())
}

/// Returns the entries of `folder` in `base`, or none if that is no folder there.
fn names_in(base: &OwnedFd, folder: &Path) -> io::Result<Vec<OsString>> {
    let opened = match open_folder(base, folder) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(Vec::new()),
        opened => opened?,
    };
    let mut names = Vec::new();
    for entry in Dir::new(opened)? {
        let name = OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned();
        if name != "." && name != ".." {
            names.push(name);
        }
    }
    Ok(names)
}

fn archive() -> Result<Stdio> {
    io::stdout().as_fd().try_clone_to_owned().map(Into::into).doing("open the layer")
}

fn run(mut tar: Command, action: &str) -> Result<()> {
    tar.args(["--file=-", "--blocking-factor=512"]);
    let cap = Rlimit { current: Some(MAX_BYTES), maximum: Some(MAX_BYTES) };
    let prepare = move || {
        // It fails only where the limit is lower already.
        let _ = setrlimit(Resource::Fsize, cap);
        Ok(become_user()?)
    };
    // SAFETY: the closure only makes system calls; it takes no lock and allocates nothing.
    unsafe { tar.pre_exec(prepare) };
    let status = tar.env_clear().status().doing(action)?;
    if status.success() { Ok(()) } else { Err(Error::new(action, format!("tar gave {status}"))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layer_lists_what_changed_and_marks_what_went() {
        let [image, upper, top] = [
            &["p/kept/a", "p/gone/a", "p/new-release/old", "p/new-release/both"][..],
            &["p/gone", "p/new-release/both", "p/added/a"],
            &["p/kept/a", "p/new-release/both", "p/added/a"],
        ]
        .map(|files| {
            let folder = tempfile::tempdir().unwrap();
            for path in files.iter().map(|file| folder.path().join(file)) {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, "").unwrap();
            }
            folder
        });
        let overlay = OverlayFolders::open(image.path(), upper.path()).unwrap();
        let mut paths = Vec::new();
        overlay.list_changes(top.path(), Path::new("p"), &mut paths).unwrap();
        paths.sort();
        let expected = [
            "p",
            "p/.rung-removed.gone",
            "p/added",
            "p/added/a",
            "p/new-release",
            "p/new-release/.rung-removed.old",
            "p/new-release/both",
        ];
        assert_eq!(paths, expected.map(PathBuf::from));
        assert!(paths.iter().all(|path| top.path().join(path).exists()));
    }
}
