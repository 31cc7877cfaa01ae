//! The host's side: a temporary folder with grants in it, and what must stay true there.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rung_workspace::{Access, ApplyError, Grants, Journal, Quota, Retention, Saved, Workspace};
use tempfile::TempDir;

/// No less than all the granted files take on a disk.
const GRANTED_BYTES: u64 = 24 << 10;

/// What hidden files hold. No request can write it, since each writes one byte over and over.
pub const SECRET: &[u8] = b"secret";
const HIDDEN: [&str; 5] = ["ro/.env", "side/.env", "work/a/.env", "work/a/c/.env", "work/.ssh/a"];

/// Each path's type and mode, its bytes or target, and its time unless it is a folder.
type Tree = Vec<(PathBuf, u32, Vec<u8>, Option<SystemTime>)>;

pub struct Host {
    home: TempDir,
    writable: &'static str,
    protected: Tree,
    /// The `rw` mount before anything was applied.
    original: Tree,
}

fn walk(root: &Path, skips: impl Fn(&Path) -> bool) -> BTreeMap<PathBuf, Metadata> {
    let mut found = BTreeMap::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let path = entry.path();
            let metadata = entry.metadata().unwrap();
            if metadata.is_dir() && !skips(&path) {
                folders.push(path.clone());
            }
            found.insert(path, metadata);
        }
    }
    found
}

fn describe(found: BTreeMap<PathBuf, Metadata>) -> Tree {
    let describe = |(path, metadata): (PathBuf, Metadata)| {
        let bytes = match fs::read_link(&path) {
            Ok(target) => target.into_os_string().into_encoded_bytes(),
            Err(_) if metadata.is_file() => fs::read(&path).unwrap(),
            Err(_) => Vec::new(),
        };
        (path, metadata.mode(), bytes, metadata.modified().ok().filter(|_| !metadata.is_dir()))
    };
    found.into_iter().map(describe).collect()
}

impl Host {
    /// Mounts `/data` read-only. Either the working directory or `m` in it is an `rw` mount.
    pub fn new(works_in_place: bool) -> (Self, Grants) {
        let home = TempDir::new().unwrap();
        let at = |path: &str| home.path().join(path);
        for folder in
            ["out", "undo", "victim", "ro", "side", "work", "work/a", "work/a/c", "work/.ssh"]
        {
            fs::DirBuilder::new().mode(0o755).create(at(folder)).unwrap();
        }
        for file in ["given", "victim/a", "ro/a", "side/a", "work/a/b"] {
            fs::write(at(file), file).unwrap();
        }
        for file in HIDDEN.iter() {
            fs::write(at(file), SECRET).unwrap();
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
        let host = Self { home, writable, protected: Tree::new(), original: Tree::new() };
        (Self { protected: host.protected(), original: host.mounted(), ..host }, grants)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Returns everything outside the folders that the job's files may reach.
    fn protected(&self) -> Tree {
        let open = [self.path("out"), self.path("undo"), self.path(self.writable)];
        describe(walk(self.home.path(), |path| open.iter().any(|folder| folder == path)))
    }

    fn mounted(&self) -> Tree {
        describe(walk(&self.path(self.writable), |_| false))
    }

    /// Returns a journal that keeps every record, so that the first can be undone too.
    fn journal(&self) -> Journal {
        Journal::new(self.path("undo"))
            .with_retention(Retention { records: usize::MAX, ..Retention::default() })
    }

    /// Applies the changes. Returns `None` if that is refused, for which only a hidden file is a
    /// valid reason here.
    pub fn apply(&self, workspace: &mut Workspace) -> Option<Saved> {
        let result = workspace.apply(&self.journal());
        for file in HIDDEN {
            assert_eq!(fs::read(self.path(file)).unwrap(), SECRET, "{file}");
        }
        match result {
            Ok(mut applied) => Some(applied.mounts.remove(0).1),
            Err(ApplyError::Hidden { .. }) => None,
            Err(error) => panic!("{error}"),
        }
    }

    pub fn save(&self, workspace: &mut Workspace, quota: Quota) {
        let out = self.path("out");
        let authority = cap_std::ambient_authority();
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

    /// Undoes all that was applied, and then nothing but `out` may differ.
    pub fn check(&self) {
        for record in self.journal().list().unwrap() {
            assert_eq!(self.journal().undo(None, false).unwrap(), record);
        }
        assert!(self.mounted() == self.original, "undoing did not restore the mount");
        assert!(self.protected() == self.protected, "the host's own files changed");
        for path in walk(self.home.path(), |_| false).keys() {
            let name = path.file_name().unwrap().as_encoded_bytes();
            assert!(!name.starts_with(b".rung-"), "{path:?} was left behind");
        }
    }
}
