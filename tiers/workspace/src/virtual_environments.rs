//! Keeping the Python virtual environments that a job makes out of its `rw` mounts.
//!
//! One leads to the sandbox's Python, so it cannot work on the host. uv and Poetry make theirs in
//! place of the host's own, which would be lost.

use std::path::{Path, PathBuf};

use rung_wire::file::Kind;

use crate::beneath;
use crate::changes::Difference;
use crate::mounts::Mount;
use crate::tree::Workspace;

const SETTINGS: &str = "pyvenv.cfg";
/// What the tools put in an environment's folder. Anything else there is the job's own work.
const ENTRIES: [&str; 11] = [
    SETTINGS,
    ".gitignore",
    ".lock",
    ".project",
    "CACHEDIR.TAG",
    "bin",
    "etc",
    "include",
    "lib",
    "lib64",
    "share",
];

impl Workspace {
    /// Removes from `difference` the environments that the job has made or made anew, and returns
    /// their paths.
    pub(crate) fn leave_out_environments(
        &mut self,
        mount: &Mount,
        difference: &mut Difference,
    ) -> Vec<PathBuf> {
        let mut left_out = Vec::new();
        for (change, node) in &difference.changes {
            if node.is_some()
                && change.path.ends_with(SETTINGS)
                && let Some(folder) = change.path.parent()
                && self.has_interpreter_link(mount, folder)
            {
                left_out.extend(paths_to_leave_out(mount, folder, difference));
            }
        }
        let is_kept = |path: &Path| !left_out.iter().any(|top| path.starts_with(top));
        difference.changes.retain(|(change, _)| is_kept(&change.path));
        difference.folders.retain(|(path, _)| is_kept(path));
        difference.removed_folders.retain(|path| is_kept(path));
        left_out
    }

    fn has_interpreter_link(&mut self, mount: &Mount, folder: &Path) -> bool {
        let python = self.resolve_in(mount.root, &folder.join("bin/python"));
        python.and_then(|id| self.nodes.get(&id)).is_some_and(|node| node.kind() == Kind::Symlink)
    }
}

/// Returns what to leave out of the job's environment in `folder`. In a folder that holds other work,
/// `bin` and `lib` may be part of that, so they are left out only to spare an environment of the host's.
fn paths_to_leave_out(mount: &Mount, folder: &Path, difference: &Difference) -> Vec<PathBuf> {
    if folder.as_os_str().is_empty() {
        return Vec::new();
    }
    let on_host = |path: &Path| !matches!(beneath::entry_at(&mount.folder.dir, path), Ok(None));
    let host_has_one = on_host(&folder.join(SETTINGS));
    let entries = ENTRIES.map(|name| folder.join(name));
    let changed = || difference.changes.iter().map(|(change, _)| &change.path);
    let is_entry = |path: &PathBuf| entries.iter().any(|entry| path.starts_with(entry));
    let has_other_work = changed().any(|path| path.starts_with(folder) && !is_entry(path));
    if !has_other_work && (host_has_one || !on_host(folder)) {
        return vec![folder.to_owned()];
    }
    let is_changed = |entry: &PathBuf| {
        changed().any(|path| path.starts_with(entry))
            || difference.folders.iter().any(|(path, _)| path == entry)
    };
    entries.into_iter().filter(|entry| host_has_one && is_changed(entry)).collect()
}
