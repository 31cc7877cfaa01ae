//! The lab's root file system, made without root by `mke2fs -d`.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use rung_store::PathContext;

use super::{Error, Result, path_of, tool, unnamed_file};

/// Free space for the command. The image is sparse, so only what is used costs anything.
const SPARE_BYTES: u64 = 8 << 30;

enum Entry {
    Folder,
    Copy(PathBuf),
    Bytes(Vec<u8>),
    Link(PathBuf),
}

/// What the disk will hold, by relative path. Of two entries at one path, the later wins.
#[derive(Default)]
pub struct Disk {
    entries: BTreeMap<PathBuf, Entry>,
    bytes: u64,
}

impl Disk {
    /// Adds a file or a tree. `host` itself is followed if it is a link.
    pub fn copy(&mut self, host: &Path, lab: &Path) -> Result<()> {
        self.walk(&fs::canonicalize(host).at("read", host)?, lab)
    }

    /// Adds a program, its loader and its shared libraries.
    pub fn program(&mut self, path: &Path) -> Result<()> {
        self.copy(path, path)?;
        // It fails for a static program or a script, which need nothing.
        let listing =
            Command::new(tool("ldd", "libc-bin")?).arg(path).output().at("start", "ldd")?;
        let text = String::from_utf8_lossy(&listing.stdout);
        if text.contains("=> not found") {
            return Err(Error::Tool { tool: "ldd", text: text.into_owned() });
        }
        libraries(&text).try_for_each(|library| self.copy(library, library))
    }

    pub fn write(&mut self, lab: &Path, bytes: &[u8]) -> Result<()> {
        self.add(lab, Entry::Bytes(bytes.into()))
    }

    /// Makes the ext4 image, as an unnamed file in `scratch`.
    pub fn build(self, scratch: &Path) -> Result<File> {
        let tree = tempfile::tempdir_in(scratch).at("create a folder in", scratch)?;
        self.stage(tree.path())?;
        let image = unnamed_file(scratch)?;
        image.set_len(self.bytes + SPARE_BYTES).at("write in", scratch)?;
        let made = Command::new(tool("mke2fs", "e2fsprogs")?)
            .args(["-q", "-F", "-t", "ext4", "-m", "0", "-O", "^has_journal", "-d"])
            .arg(tree.path())
            .arg(path_of(&image))
            .output()
            .at("start", "mke2fs")?;
        if !made.status.success() {
            let text = String::from_utf8_lossy(&made.stderr).into_owned();
            return Err(Error::Tool { tool: "mke2fs", text });
        }
        Ok(image)
    }

    fn walk(&mut self, host: &Path, lab: &Path) -> Result<()> {
        let metadata = fs::symlink_metadata(host).at("read", host)?;
        if metadata.is_symlink() {
            return self.add(lab, Entry::Link(fs::read_link(host).at("read", host)?));
        }
        if !metadata.is_dir() {
            self.bytes += metadata.len();
            return self.add(lab, Entry::Copy(host.into()));
        }
        for child in fs::read_dir(host).at("read", host)? {
            let name = child.at("read", host)?.file_name();
            self.walk(&host.join(&name), &lab.join(&name))?;
        }
        self.add(lab, Entry::Folder)
    }

    fn add(&mut self, lab: &Path, entry: Entry) -> Result<()> {
        let plain =
            |path: &&Path| path.components().all(|part| matches!(part, Component::Normal(_)));
        let relative = lab.strip_prefix("/").ok().filter(plain);
        self.entries.insert(relative.ok_or_else(|| Error::BadPath(lab.into()))?.into(), entry);
        Ok(())
    }

    fn stage(&self, tree: &Path) -> Result<()> {
        let folder = |path: &Path| DirBuilder::new().recursive(true).mode(0o755).create(path);
        // Backwards, so that what is below a path comes before it: nothing is made through a link.
        for (path, entry) in self.entries.iter().rev() {
            let path = tree.join(path);
            folder(path.parent().unwrap_or(tree)).at("create the folder of", &path)?;
            match entry {
                Entry::Folder => folder(&path),
                // `mke2fs` only reads, so a second name for the file spares a copy.
                Entry::Copy(host) => {
                    fs::hard_link(host, &path).or_else(|_| fs::copy(host, &path).map(drop))
                }
                Entry::Bytes(bytes) => fs::write(&path, bytes),
                Entry::Link(target) => symlink(target, &path),
            }
            .at("create", &path)?;
        }
        Ok(())
    }
}

/// The files that `ldd` lists.
fn libraries(listing: &str) -> impl Iterator<Item = &Path> {
    let paths = listing.lines().filter_map(|line| line.rsplit_once(" (")?.0.rsplit("=> ").next());
    paths.map(|path| Path::new(path.trim())).filter(|path| path.is_absolute())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ldd_gives_the_libraries_and_the_loader() {
        let listing = "\tlinux-vdso.so.1 (0x1)\n\tlibc.so.6 => /my libs/libc.so.6 (0x2)\n\t/lib64/ld.so (0x3)\n";
        assert!(libraries(listing).eq(["/my libs/libc.so.6", "/lib64/ld.so"].map(Path::new)));
    }

    #[test]
    fn staging_writes_nowhere_but_in_its_own_tree() {
        let [outside, tree] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let mut disk = Disk::default();
        for path in ["relative", "/a/../../b"] {
            assert!(matches!(disk.write(Path::new(path), b""), Err(Error::BadPath(_))), "{path}");
        }
        disk.add(Path::new("/link"), Entry::Link(outside.path().into())).unwrap();
        disk.write(Path::new("/link/file"), b"").unwrap();
        assert!(disk.stage(tree.path()).is_err());
        assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
    }
}
