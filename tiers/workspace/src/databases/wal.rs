//! Open SQLite databases that have a write-ahead log, while the host uses them too.
//!
//! Such a database is three files, and its users agree on its state through shared memory, which
//! the host and a guest do not have. So the three are the job's or the host's together:
//!
//! - The job's first write to the log makes the database the job's, as a write to the file would.
//! - Until then, the host's change to either ends the job's connections, and a new one finds the
//!   host's files.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rung_wire::file::{Errno, NodeId};

use crate::beneath::as_path;
use crate::node::Node;
use crate::tree::Workspace;

const LOG: &str = "-wal";
const INDEX: &str = "-shm";
/// The start of a log, in either byte order of its checksums.
const LOG_MAGICS: [&[u8]; 2] = [b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83"];

/// A granted database that a guest has open, with its log.
struct Logged {
    root: NodeId,
    path: PathBuf,
    database: NodeId,
    log: NodeId,
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.to_owned();
    path.as_mut_os_string().push(suffix);
    path
}

/// Whether the job has put anything in a log.
fn is_written(log: &Node) -> bool {
    log.content().is_some_and(|content| content.is_edited && content.size() > 0)
}

impl Workspace {
    /// Returns the open databases that are still the host's, or that the host has changed.
    fn logged_databases(&self) -> Vec<Logged> {
        let open = self.nodes.iter().filter(|(_, node)| node.opens > 0);
        open.filter_map(|(id, node)| {
            let origin =
                if node.is_outdated { node.origin.as_ref() } else { node.unedited_origin() };
            let path = origin?.path.clone();
            let (_, log) = self.host_entry(node.root, &beside(&path, LOG))?;
            let named = self.host_entry(node.root, &path).and_then(|(_, id)| self.nodes.get(&id));
            // The log then belongs to a newer connection.
            let is_reopened = node.is_outdated && named.is_some_and(|named| named.opens > 0);
            let is_in_use = self.nodes.get(&log)?.opens > 0 && !is_reopened;
            is_in_use.then_some(Logged { root: node.root, path, database: *id, log })
        })
        .collect()
    }

    /// Ends the connections to each logged database that the host has changed.
    pub(crate) fn check_logged_databases(&mut self) {
        for logged in self.logged_databases() {
            self.check_logged(&logged);
        }
    }

    /// Takes note that the host has changed the open file at `path`. If that is a log, its
    /// database's connections end too.
    pub(crate) fn note_outdated(&mut self, root: NodeId, path: &Path) {
        if let Some(database) = path.as_os_str().as_bytes().strip_suffix(LOG.as_bytes()) {
            let database = as_path(database);
            self.give_back_database(root, database);
            self.give_back(root, &beside(database, INDEX));
        }
    }

    /// Returns whether a database's connections may go on, and ends them if not.
    fn check_logged(&mut self, logged: &Logged) -> bool {
        let Logged { root, path, database, log } = logged;
        if self.nodes.get(log).is_none_or(is_written) {
            return true;
        }
        let is_changed = self.nodes.get(database).is_none_or(|node| node.is_outdated)
            || self.revalidate(*database)
            || self.revalidate(*log)
            || self.covers_host_log(logged);
        if is_changed {
            self.give_back_database(*root, path);
            self.drop_granted_bytes(*database);
            for suffix in [LOG, INDEX] {
                self.give_back(*root, &beside(path, suffix));
            }
        }
        !is_changed
    }

    /// Whether the host has begun a log under the name of the job's empty one.
    fn covers_host_log(&self, logged: &Logged) -> bool {
        let is_own = self.nodes.get(&logged.log).is_some_and(|log| log.origin.is_none());
        let top = self.grants().folder_of(logged.root).filter(|_| is_own);
        let found = top.and_then(|top| self.grants().at(&top.origin, &beside(&logged.path, LOG)));
        found.is_some_and(|found| found.size > 0)
    }

    /// Gives back the database at `path`, unless it is the job's.
    fn give_back_database(&mut self, root: NodeId, path: &Path) {
        let node = self.host_entry(root, path).and_then(|(_, id)| self.nodes.get(&id));
        if node.is_some_and(|node| node.opens > 0 && node.unedited_origin().is_some()) {
            self.give_back(root, path);
        }
    }

    /// Has `path` show what the host has there, so that its present descriptors stop working.
    fn give_back(&mut self, root: NodeId, path: &Path) {
        if let Some((_, id)) = self.host_entry(root, path) {
            self.cut_off_at(root, path, id);
        }
    }

    /// Before a write that begins the job's part of a log, makes its database the job's. Fails if the
    /// host has changed that.
    pub(super) fn check_log_write(
        &mut self,
        id: NodeId,
        offset: Option<u64>,
        data: &[u8],
    ) -> Result<(), Errno> {
        let is_hosts_log = self
            .node(id)?
            .unedited_origin()
            .is_some_and(|origin| origin.path.as_os_str().as_bytes().ends_with(LOG.as_bytes()));
        let is_header = offset == Some(0) && LOG_MAGICS.iter().any(|magic| data.starts_with(magic));
        if !is_hosts_log && !is_header {
            return Ok(());
        }
        for logged in self.logged_databases().iter().filter(|logged| logged.log == id) {
            if !self.check_logged(logged) {
                return Err(Errno::Io);
            }
            let node = self.nodes.get_mut(&logged.database).ok_or(Errno::Io)?;
            let content = node.file_mut()?;
            content.copy_up(&mut self.disk, content.size());
            content.is_edited = true;
        }
        Ok(())
    }

    /// Whether the job has written a log beside the database at `path`.
    pub(crate) fn has_written_log(&self, root: NodeId, path: &Path) -> bool {
        let log = self.host_entry(root, &beside(path, LOG));
        log.and_then(|(_, id)| self.nodes.get(&id)).is_some_and(is_written)
    }
}
