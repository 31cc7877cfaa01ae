//! Makes a delegated subtree ready for children, and keeps it tidy.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{io, process};

use super::read;

/// The cgroup to which rung moves itself, since a cgroup that limits its children may hold no
/// process.
const LEAF: &str = "rung";
const PREFIX: &str = "rung-";

#[derive(Debug)]
pub(super) struct Subtree {
    pub folder: PathBuf,
    /// Those of rung's controllers that the host offers here.
    pub controllers: Vec<&'static str>,
}

impl Subtree {
    pub fn prepare(&self) -> io::Result<()> {
        // The second round catches a child that another thread was starting during the first.
        for _ in 0..2 {
            for pid in members(&self.folder).into_iter().filter(|pid| is_self_or_child(pid)) {
                fs::create_dir_all(self.folder.join(LEAF))?;
                // The process may have ended. If it has not, the last step fails.
                fs::write(self.folder.join(LEAF).join("cgroup.procs"), pid).ok();
            }
        }
        let enabled = read(&self.folder, "cgroup.subtree_control");
        let is_off = |name: &&&str| !enabled.split_whitespace().any(|on| on == **name);
        let changes: Vec<_> =
            self.controllers.iter().filter(is_off).map(|name| format!("+{name}")).collect();
        if changes.is_empty() {
            return Ok(());
        }
        fs::write(self.folder.join("cgroup.subtree_control"), changes.join(" "))
    }

    /// Removes the cgroups that no living rung has locked. The kernel keeps any that is in use.
    pub fn remove_leftovers(&self) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_name().to_str().is_some_and(is_name)) {
            if let Ok(folder) = File::open(entry.path())
                && folder.try_lock().is_ok()
            {
                fs::remove_dir(entry.path()).ok();
            }
        }
    }
}

/// Returns the name of this process's `number`th cgroup.
pub(super) fn name(number: u64) -> String {
    format!("{PREFIX}{}-{number}", process::id())
}

fn is_name(name: &str) -> bool {
    let numbers = name.strip_prefix(PREFIX).and_then(|rest| rest.split_once('-'));
    numbers.is_some_and(|(pid, number)| pid.parse::<u32>().is_ok() && number.parse::<u64>().is_ok())
}

/// Whether `folder` itself holds a process that is not rung's to move.
pub(super) fn has_foreign_processes(folder: &Path) -> bool {
    members(folder).iter().any(|pid| !is_self_or_child(pid))
}

fn members(folder: &Path) -> Vec<String> {
    read(folder, "cgroup.procs").lines().map(Into::into).collect()
}

/// Whether `pid` is this process or a child of it.
fn is_self_or_child(pid: &str) -> bool {
    let own = process::id().to_string();
    let is_parent = |line: &str| line.strip_prefix("PPid:").is_some_and(|id| id.trim() == own);
    pid == own || read(&Path::new("/proc").join(pid), "status").lines().any(is_parent)
}
