//! Lets an open SQLite connection see the host's edits of its database.
//!
//! Any other file that the host edits gets a new id, and its old descriptors stop working. SQLite
//! reads the database's header at the start of each transaction and drops its cache if that has
//! changed, so a database can keep its id. The host and the guest share no locks, though: a
//! transaction that began before the edit must fail, and is recognised by not reading the header.

mod wal;

use std::path::Path;
use std::sync::Arc;

use rung_wire::file::{Errno, Kind, NodeId, Staleness};

use crate::content::Content;
use crate::lower::{Origin, Source};
use crate::node::Node;
use crate::tree::Workspace;

const MAGIC: &[u8] = b"SQLite format 3\0";
/// The start of a rollback journal that is ready to be played back.
const JOURNAL_MAGIC: &[u8] = b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7";
/// The length of a header up to the end of its change counter.
const HEADER: usize = 28;

/// How far the guest has got in noticing the host's edit of an open database.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Recheck {
    /// No descriptor has read the new header.
    Pending,
    /// One of several descriptors has read the new header.
    Partial,
}

/// Returns the change counter of the database that starts with `bytes`. A database with a
/// write-ahead log does not keep one.
fn change_counter(bytes: &[u8]) -> Option<u32> {
    let header = bytes.get(..HEADER)?;
    let has_rollback_journal = header.starts_with(MAGIC) && header[18..20] == [1, 1];
    let counter = header.last_chunk().filter(|_| has_rollback_journal)?;
    Some(u32::from_be_bytes(*counter))
}

impl Workspace {
    /// Gives the unedited file `id` the host's new bytes, if it is an open database that the host
    /// has edited in place. `inode` is the number that it had on the host, if that is known.
    pub(crate) fn follow_database(&mut self, id: NodeId, inode: Option<u64>) -> Option<()> {
        let node = self.nodes.get(&id).filter(|node| node.opens > 0 && node.names == 1)?;
        let root = node.root;
        let old = node.origin.clone()?;
        let (_, named) = self.host_entry(root, &old.path)?;
        let found = self.host_version(id)?;
        if named != id || inode.is_some_and(|inode| inode != found.identity.1) {
            return None;
        }
        change_counter(&self.header(&found)?)?;

        let node = self.nodes.get_mut(&id)?;
        let content = node.file_mut().ok()?;
        content.resize(&mut self.disk, 0).ok()?;
        *content = Content::granted(found.clone());
        if node.mode == old.mode {
            node.mode = found.mode;
        }
        node.times = found.times;
        node.origin = Some(found.clone());
        node.recheck = Some(Recheck::Pending);
        self.forget_path(root, &old.path);
        self.observe_new_version(root, &found);
        self.note_stale(root, id, Staleness::File);
        Some(())
    }

    /// Fails if a read at `offset` continues a transaction on an earlier version of a database.
    pub(crate) fn check_database_read(&mut self, id: NodeId, offset: u64) -> Result<(), Errno> {
        let node = self.node_mut(id)?;
        if node.recheck.is_some() && offset < HEADER as u64 {
            node.recheck = (node.opens > 1).then_some(Recheck::Partial);
        } else if node.recheck == Some(Recheck::Pending) {
            self.cut_off(id);
            return Err(Errno::Io);
        }
        Ok(())
    }

    /// Fails if a write may come from a transaction on an earlier version of a database. A commit
    /// writes the header first, with a change counter one above the one that it started from.
    pub(crate) fn check_database_write(
        &mut self,
        id: NodeId,
        offset: Option<u64>,
        data: &[u8],
    ) -> Result<(), Errno> {
        if self.arms_stale_journal(id, offset, data) {
            return Err(Errno::Io);
        }
        self.check_log_write(id, offset, data)?;
        let node = self.node(id)?;
        let Some(origin) = node.recheck.and_then(|_| node.origin.clone()) else { return Ok(()) };
        let counter = self.header(&origin).and_then(|header| change_counter(&header));
        let next = counter.map(|counter| counter.wrapping_add(1));
        if offset != Some(0) || next.is_none() || change_counter(data) != next {
            self.cut_off(id);
            return Err(Errno::Io);
        }
        self.node_mut(id)?.recheck = None;
        Ok(())
    }

    /// Whether a write would complete the journal of a transaction on an earlier version of a
    /// database. The next connection would play that journal back over the host's edit.
    fn arms_stale_journal(&self, id: NodeId, offset: Option<u64>, data: &[u8]) -> bool {
        if offset != Some(0) || !data.starts_with(JOURNAL_MAGIC) {
            return false;
        }
        let is_stale = |node: &&Node| node.is_outdated || node.recheck == Some(Recheck::Pending);
        self.nodes.values().filter(is_stale).any(|database| {
            let Some(origin) = &database.origin else { return false };
            let mut journal = origin.path.clone();
            journal.as_mut_os_string().push("-journal");
            let at = |path| self.host_entry(database.root, path).map(|(_, node)| node);
            // A newer connection may be at work on the file that has the name now.
            let named = at(&origin.path).and_then(|named| self.nodes.get(&named));
            let is_reopened = database.is_outdated && named.is_some_and(|named| named.opens > 0);
            at(&journal) == Some(id) && !is_reopened
        })
    }

    /// Returns the error to report for a failed read. SQLite takes `EIO` to mean that the database
    /// is corrupt, and any other number for the I/O error that it is.
    pub(crate) fn read_error(&mut self, id: NodeId, error: Errno) -> Errno {
        let header = self.host_version(id).and_then(|found| self.header(&found));
        let is_database = header.is_some_and(|header| header.starts_with(MAGIC));
        if error == Errno::Io && is_database { Errno::NotFound } else { error }
    }

    /// Gives a database a new id, so that the descriptors of `id` stop working.
    fn cut_off(&mut self, id: NodeId) -> Option<()> {
        let node = self.nodes.get(&id)?;
        let path = node.origin.as_ref()?.path.clone();
        self.cut_off_at(node.root, &path, id)
    }

    fn cut_off_at(&mut self, root: NodeId, path: &Path, id: NodeId) -> Option<()> {
        self.renew(root, path, id)?;
        self.drop_granted_bytes(id);
        Some(())
    }

    /// Makes every read fail that needs the host's bytes of `id`, if that has lost its name.
    fn drop_granted_bytes(&mut self, id: NodeId) {
        let node = self.nodes.get_mut(&id).filter(|node| node.names == 0);
        if let Some(content) = node.and_then(Node::content_mut) {
            content.base = Some(Arc::new(Origin::unbacked(content.base_size, Source::Gone)));
        }
    }

    /// Returns the host's present file at the path that `id` came from.
    fn host_version(&self, id: NodeId) -> Option<Arc<Origin>> {
        let node = self.nodes.get(&id)?;
        let top = self.nodes.get(&node.root)?.origin.as_ref()?;
        let path = node.origin.as_ref()?.path.as_os_str().as_encoded_bytes();
        self.grants().child(top, path).ok()?.filter(|found| found.kind == Kind::File)
    }

    fn header(&mut self, origin: &Origin) -> Option<[u8; HEADER]> {
        let mut header = [0; HEADER];
        // Reading a copy of the origin leaves the file unread as far as the job is concerned.
        let copy = Origin { seen: Arc::default(), ..origin.clone() };
        self.disk.lower.read(&copy, 0, &mut header).ok().map(|()| header)
    }
}
