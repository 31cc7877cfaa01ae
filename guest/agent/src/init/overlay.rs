//! What differs from the image, which is what the root overlay's upper layer holds.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rung_wire::LinuxState;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat, fgetxattr, openat, statat};
use rustix::time::{ClockId, clock_gettime};

use crate::error::{Doing, Result};

/// What the sandbox always has of its own, since the workspace's has been copied there.
const TMP: &str = "/tmp";
/// What only the agent writes.
const AGENT_FOLDER: &str = "/run/rung";
/// The attributes with which overlayfs marks a folder that has taken the place of the image's.
const REPLACED: [&str; 3] =
    ["trusted.overlay.opaque", "trusted.overlay.redirect", "user.overlay.opaque"];

static ROOT: OnceLock<Overlay> = OnceLock::new();

/// The layers of an overlay.
pub struct Overlay {
    upper: OwnedFd,
    /// The topmost first.
    lower: Vec<OwnedFd>,
    /// The files that last changed before this time, in seconds and nanoseconds, are init's own.
    set_up_at: (i64, i64),
}

impl Overlay {
    /// Opens the layers, which a change of root puts out of reach.
    pub fn open(upper: &str, lower: &[impl AsRef<str>]) -> Result<Self> {
        let open = |path: &str| {
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
            // The lowest numbers are the cell runner's.
            rustix::fs::open(path, flags, Mode::empty())
                .and_then(|folder| rustix::io::fcntl_dupfd_cloexec(folder, 10))
                .doing(format_args!("open {path}"))
        };
        let lower = lower.iter().map(|path| open(path.as_ref())).collect::<Result<_>>()?;
        Ok(Self { upper: open(upper)?, lower, set_up_at: (i64::MIN, 0) })
    }

    /// Leaves the files that have been changed so far out of [`changed_paths`].
    pub fn overlook_changes(&mut self) {
        let now = clock_gettime(ClockId::Realtime);
        self.set_up_at = (now.tv_sec, now.tv_nsec);
    }

    /// Makes this the overlay that [`changed_paths`] looks at.
    pub fn install_as_root(self) {
        ROOT.get_or_init(|| self);
    }

    fn changed_paths(&self, mounts: &[String]) -> io::Result<Vec<PathBuf>> {
        let skipped: Vec<&Path> =
            mounts.iter().map(String::as_str).chain([TMP, AGENT_FOLDER]).map(Path::new).collect();
        let mut changed = vec![PathBuf::from(TMP)];
        let mut folders = vec![PathBuf::from("/")];
        while let Some(folder) = folders.pop() {
            for name in self.names_in(&folder)? {
                let path = folder.join(name);
                if skipped.contains(&path.as_path()) {
                    continue;
                } else if changed.len() > LinuxState::MAX_PATHS {
                    return Ok(vec!["/".into()]);
                }
                // An entry may go while this looks.
                let Ok(status) = stat(&self.upper, &path) else { continue };
                if !is_folder(&status) {
                    if self.is_after_set_up(&status) {
                        changed.push(path);
                    }
                } else if skipped.iter().any(|skipped| skipped.starts_with(&path))
                    || self.only_holds_changes(&path, &status)
                {
                    folders.push(path);
                } else {
                    if leads_to_packages(&path) {
                        folders.push(path.clone());
                    }
                    changed.push(path);
                }
            }
        }
        Ok(changed)
    }

    fn names_in(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let mut names = Vec::new();
        for entry in Dir::new(self.open_folder(folder)?)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                names.push(name.into());
            }
        }
        Ok(names)
    }

    fn open_folder(&self, path: &Path) -> rustix::io::Result<OwnedFd> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        openat(&self.upper, relative(path), flags, Mode::empty())
    }

    fn is_after_set_up(&self, status: &Stat) -> bool {
        (status.st_ctime, status.st_ctime_nsec.cast_signed()) >= self.set_up_at
    }

    /// Whether a folder of the upper layer is the image's own, apart from the entries that it has.
    fn only_holds_changes(&self, path: &Path, status: &Stat) -> bool {
        let below = self.lower.iter().find_map(|layer| stat(layer, path).ok());
        let is_replaced = |folder: OwnedFd| {
            REPLACED.iter().any(|name| fgetxattr(&folder, *name, &mut [0_u8; 256]).is_ok())
        };
        below.is_some_and(|below| below.st_mode == status.st_mode)
            && !self.open_folder(path).is_ok_and(is_replaced)
    }
}

/// Returns the absolute paths that differ from the image, apart from `mounts`. A new or replaced
/// folder stands for all that is in it. This blocks.
pub fn changed_paths(mounts: &[String]) -> Vec<Vec<u8>> {
    match ROOT.get().map(|overlay| overlay.changed_paths(mounts)) {
        Some(Ok(paths)) => paths.into_iter().map(|path| path.into_os_string().into_vec()).collect(),
        _ => LinuxState::unknown().changed_paths,
    }
}

/// Whether a folder of Python's packages differs from the image, or may. This blocks.
pub fn has_python_installs(mounts: &[String]) -> bool {
    let is_for_packages = |name: &[u8]| name == b"site-packages" || name == b"dist-packages";
    let is_install =
        |path: &Vec<u8>| path == b"/" || path.split(|byte| *byte == b'/').any(is_for_packages);
    changed_paths(mounts).iter().any(is_install)
}

/// Whether a new folder may be on the way to a `site-packages`, which the host wants named.
fn leads_to_packages(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default();
    name == ".local" || name == "lib" || name.as_bytes().starts_with(b"python3")
}

fn relative(path: &Path) -> PathBuf {
    Path::new(".").join(path.strip_prefix("/").unwrap_or(path))
}

fn stat(layer: &OwnedFd, path: &Path) -> rustix::io::Result<Stat> {
    statat(layer, relative(path), AtFlags::SYMLINK_NOFOLLOW)
}

fn is_folder(status: &Stat) -> bool {
    FileType::from_raw_mode(status.st_mode) == FileType::Directory
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Returns the changes in an overlay whose layers have these files, and folders that end in `/`.
    fn changes(lower: &[&str], upper: &[&str]) -> Vec<String> {
        let layers = [lower, upper].map(|paths| {
            let layer = tempfile::tempdir().unwrap();
            for path in paths {
                let (folder, file) = path.rsplit_once('/').unwrap();
                fs::create_dir_all(layer.path().join(folder)).unwrap();
                if !file.is_empty() {
                    fs::write(layer.path().join(path), "").unwrap();
                }
            }
            layer
        });
        let [lower, upper] = layers.each_ref().map(|layer| layer.path().to_str().unwrap());
        let paths = Overlay::open(upper, &[lower]).unwrap().changed_paths(&["/data/in".into()]);
        let mut paths: Vec<_> =
            paths.unwrap().iter().map(|path| path.display().to_string()).collect();
        paths.sort();
        paths
    }

    #[test]
    fn what_only_the_agent_or_a_copy_up_made_is_no_change() {
        let upper = ["etc/", "run/rung/authority.pem", "data/in/", "tmp/a"];
        assert_eq!(changes(&["etc/hosts", "tmp/"], &upper), ["/tmp"]);
    }

    #[test]
    fn a_new_folder_stands_for_its_contents_and_an_old_one_does_not() {
        let upper = ["etc/hosts", "opt/tool/bin/run", "data/note"];
        let expected = ["/data/note", "/etc/hosts", "/opt/tool", "/tmp"];
        assert_eq!(changes(&["etc/hosts", "opt/"], &upper), expected);
    }

    #[test]
    fn a_users_first_install_names_its_site_packages() {
        let upper = ["home/user/.local/lib/python3.13/site-packages/six.py"];
        let changed = changes(&["home/user/"], &upper);
        assert!(changed.iter().any(|path| path.ends_with("/site-packages")), "{changed:?}");
    }
}
