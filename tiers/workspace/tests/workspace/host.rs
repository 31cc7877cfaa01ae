//! Making and reading the host's folders.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Makes each of `folder/`, `link->target` and `file=text`.
pub fn populate(root: &Path, layout: &str) {
    for item in layout.split_whitespace() {
        if let Some((link, target)) = item.split_once("->") {
            std::os::unix::fs::symlink(target, root.join(link)).unwrap();
        } else if let Some((file, text)) = item.split_once('=') {
            fs::write(root.join(file), text).unwrap();
        } else {
            fs::create_dir(root.join(item)).unwrap();
        }
    }
}

/// Describes a host folder as [`populate`] takes it, sorted.
pub fn describe(root: &Path) -> String {
    let mut items = Vec::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder)).unwrap().map(Result::unwrap) {
            let path = folder.join(entry.file_name());
            let kind = entry.file_type().unwrap();
            let detail = if kind.is_symlink() {
                format!("->{}", fs::read_link(entry.path()).unwrap().display())
            } else if kind.is_dir() {
                folders.push(path.clone());
                "/".into()
            } else {
                format!("={}", String::from_utf8_lossy(&fs::read(entry.path()).unwrap()))
            };
            items.push(format!("{}{detail}", path.display()));
        }
    }
    items.sort();
    items.join(" ")
}

/// Each path's type and mode, its bytes or target, and, but for a folder, its time and link count.
pub type Exact = BTreeMap<PathBuf, (u32, Vec<u8>, Option<(SystemTime, u64)>)>;

pub fn exact(root: &Path) -> Exact {
    let mut tree = Exact::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder)).unwrap().map(Result::unwrap) {
            let path = folder.join(entry.file_name());
            let metadata = entry.metadata().unwrap();
            let bytes = match fs::read_link(entry.path()) {
                Ok(target) => target.into_os_string().into_vec(),
                Err(_) if metadata.is_file() => fs::read(entry.path()).unwrap(),
                Err(_) => Vec::new(),
            };
            let rest =
                (!metadata.is_dir()).then(|| (metadata.modified().unwrap(), metadata.nlink()));
            folders.extend(metadata.is_dir().then(|| path.clone()));
            tree.insert(path, (metadata.mode(), bytes, rest));
        }
    }
    tree
}

pub fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
}

/// Waits until the clock that dates files has surely moved.
pub fn tick() {
    std::thread::sleep(Duration::from_millis(25));
}
