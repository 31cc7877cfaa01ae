//! Whether anything in the sandbox could notice a change that the host makes to the workspace.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rung_wire::layout::{GATEWAY_PORT, WORKSPACE};

use super::Sandbox;
use super::proc_watch::Stat;
use crate::error::Result;

impl Sandbox {
    /// Whether any of the job's processes is alive, other than interpreters that only wait for a cell.
    /// One that listens on a port, or has a file of the workspace open, does more than that.
    pub fn has_busy_processes(&self) -> Result<bool> {
        let mut idle = self.contexts.idle_interpreters();
        idle.extend(self.prestarted.lock().as_ref().and_then(|waiting| waiting.interpreter.idle()));
        // A bash context's runner keeps one bash, whose own children are the cells' processes.
        let is_shell = |id| {
            let parent = Stat::read(id).map(|stat| stat.parent);
            idle.iter().any(|runner| runner.is_shell && Some(runner.id) == parent)
        };
        let is_interpreter =
            |id| idle.iter().any(|interpreter| interpreter.id == id) || is_shell(id);
        let mut trees = self.mount_paths();
        trees.push(WORKSPACE.into());
        let is_busy = |id| !is_interpreter(id) || has_open_file(id, &trees);
        Ok(self.limiter.all_processes()?.into_iter().any(is_busy) || has_listener())
    }

    /// Whether any of the job's processes has a named file below `folder` open, or works in a folder there.
    pub fn has_process_below(&self, folder: &Path) -> Result<bool> {
        let is_below = |target: PathBuf| {
            let is_nameless = target.as_os_str().as_bytes().ends_with(b" (deleted)");
            target.starts_with(folder) && target != folder && !is_nameless
        };
        let uses_folder =
            |id| open_files(id).chain(fs::read_link(format!("/proc/{id}/cwd"))).any(is_below);
        Ok(self.limiter.all_processes()?.into_iter().any(uses_folder))
    }
}

/// Whether a process has anything below `trees` open.
fn has_open_file(process: i32, trees: &[String]) -> bool {
    open_files(process).any(|target| trees.iter().any(|tree| target.starts_with(tree)))
}

/// Returns the paths that a process has open. Only the links' text is read, since `stat` on one could
/// call on the workspace.
fn open_files(process: i32) -> impl Iterator<Item = PathBuf> {
    let descriptors = fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
    descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok())
}

fn has_listener() -> bool {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(fs::read_to_string);
    tables.iter().flatten().any(|table| listening_ports(table).any(|port| port != GATEWAY_PORT))
}

/// Returns the ports that are listened on, from a table in the form of `/proc/net/tcp`.
fn listening_ports(table: &str) -> impl Iterator<Item = u16> {
    const LISTENING: &str = "0A";
    table.lines().filter_map(|line| {
        let mut fields = line.split_whitespace();
        let (_, port) = fields.nth(1)?.split_once(':')?;
        let state = fields.nth(1)?;
        u16::from_str_radix(port, 16).ok().filter(|_| state == LISTENING)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listening_sockets_count() {
        let table = "  sl  local_address rem_address   st\n\
                     0: 0100007F:1F40 00000000:0000 0A 00000000:00000000\n\
                     1: 0100007F:A000 0100007F:1F40 01 00000000:00000000\n";
        assert!(listening_ports(table).eq([8000]));
    }

    #[test]
    fn an_open_file_is_found_by_its_tree() {
        let folder = tempfile::tempdir().unwrap();
        let trees = [folder.path().canonicalize().unwrap().display().to_string()];
        let own = std::process::id().cast_signed();
        assert!(!has_open_file(own, &trees));
        let _file = fs::File::create(folder.path().join("a.db")).unwrap();
        assert!(has_open_file(own, &trees));
    }
}
