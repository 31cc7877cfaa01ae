//! The host's side: a temporary folder with grants in it, and what must stay true there.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use rung_workspace::{Access, Grants, Quota, Workspace};
use tempfile::TempDir;

/// No less than all the granted files take on a disk.
const GRANTED_BYTES: u64 = 24 << 10;

pub struct Host {
    home: TempDir,
    writable: &'static str,
    before: Vec<(PathBuf, u32, Vec<u8>)>,
}

fn walk(root: &Path, skips: impl Fn(&Path) -> bool) -> BTreeMap<PathBuf, Metadata> {
    let (mut found, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let (path, metadata) = (entry.path(), entry.metadata().unwrap());
            if metadata.is_dir() && !skips(&path) {
                folders.push(path.clone());
            }
            found.insert(path, metadata);
        }
    }
    found
}

impl Host {
    /// Mounts `/data` read-only. Either the working directory or `m` in it is an `rw` mount.
    pub fn new(works_in_place: bool) -> (Self, Grants) {
        let home = TempDir::new().unwrap();
        let at = |path: &str| home.path().join(path);
        for folder in ["out", "victim", "ro", "side", "work", "work/a", "work/a/c"] {
            fs::create_dir(at(folder)).unwrap();
        }
        for file in ["given", "victim/a", "ro/a", "side/a", "work/a/b"] {
            fs::write(at(file), file).unwrap();
        }
        fs::write(at("work/b"), [b'b'; 9000]).unwrap();
        for link in ["out/c", "side/c", "work/c"] {
            symlink("../victim", at(link)).unwrap();
        }
        let mut grants = Grants::default();
        grants.add_mount(&at("ro"), "/data", Access::ReadOnly).unwrap();
        if works_in_place {
            grants.add_mount(&at("work"), "/workspace", Access::ReadWrite).unwrap();
        } else {
            grants.set_dir(at("work")).unwrap();
            grants.add_mount(&at("side"), "/workspace/m", Access::ReadWrite).unwrap();
        }
        grants.add_file(&at("given")).unwrap();
        let writable = if works_in_place { "work" } else { "side" };
        let host = Self { home, writable, before: Vec::new() };
        (Self { before: host.protected(), ..host }, grants)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Everything outside the two folders that the job's files may reach.
    fn protected(&self) -> Vec<(PathBuf, u32, Vec<u8>)> {
        let open = [self.path("out"), self.path(self.writable)];
        let found = walk(self.home.path(), |path| open.iter().any(|it| it == path)).into_iter();
        let describe = |(path, metadata): (PathBuf, Metadata)| {
            let bytes = if metadata.is_file() { fs::read(&path).unwrap() } else { Vec::new() };
            (path, metadata.mode(), bytes)
        };
        found.map(describe).collect()
    }

    pub fn save(&self, workspace: &mut Workspace, quota: Quota) {
        let (out, authority) = (self.path("out"), cap_std::ambient_authority());
        let folder = cap_std::fs::Dir::open_ambient_dir(&out, authority).unwrap();
        let mut sizes = BTreeMap::new();
        for path in workspace.save(&folder).unwrap().written {
            let metadata = fs::symlink_metadata(out.join(&path)).unwrap();
            assert_eq!(metadata.mode() & 0o7000, 0, "{path:?} has special bits");
            sizes.insert(metadata.ino(), metadata.blocks() * 512);
            if let Ok(target) = out.join(&path).canonicalize() {
                assert!(target.starts_with(out.canonicalize().unwrap()), "{path:?} leads outside");
            }
        }
        // A file system may take a block of its own to map a file.
        let allowed = quota.bytes + GRANTED_BYTES + 4096 * sizes.len() as u64;
        assert!(sizes.values().sum::<u64>() <= allowed, "more than the quota was saved");
    }

    pub fn check(&self) {
        assert!(self.protected() == self.before, "the host's own files changed");
        for path in walk(self.home.path(), |_| false).keys() {
            let name = path.file_name().unwrap().as_encoded_bytes();
            assert!(!name.starts_with(b".rung-"), "{path:?} was left behind");
        }
    }
}
