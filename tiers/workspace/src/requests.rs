//! Answering a guest's requests.

use rung_wire::file::{self, AttrChange, Errno, Kind, NodeId, Place, Reply, Request};
use rung_wire::{MAX_CHUNK, MAX_MESSAGE};

use crate::lower::errno;
use crate::node::{Body, now};
use crate::tree::Workspace;

/// The most entries in one part of a listing.
const PAGE: usize = 128;
/// The size of the largest host folder that is quicker to list than to ask for each of many names.
const SMALL_FOLDER: u64 = 8192;

/// Refuses a range that ends past the largest of Linux's offsets, which are signed.
fn check_offset(offset: u64, length: u64) -> Result<(), Errno> {
    let end = offset.checked_add(length).ok_or(Errno::Invalid)?;
    i64::try_from(end).map(drop).map_err(|_| Errno::Invalid)
}

impl Workspace {
    /// Carries out one request. It may wait for the host's disk, but for nothing else.
    pub fn handle(&mut self, request: Request) -> file::Result {
        if request.changes_state() {
            self.check_access(&request)?;
            self.prepare_change();
        }
        let reinserted = self.reinsert_replaced(&request);
        let result = self.execute(request);
        if let Some(id) = reinserted {
            self.collect(id);
        }
        result
    }

    fn execute(&mut self, request: Request) -> file::Result {
        let done = |()| Reply::Done;
        let id = match request {
            Request::Lookup(place) => self.lookup_current(&place)?,
            Request::LookupAny { parent, names } => self.lookup_any(parent, names)?,
            Request::GetAttr(node) => node,
            Request::SetAttr(node, change) => self.set_attr(node, change)?,
            Request::Create { place, mode } => self.create(&place, mode)?,
            Request::MakeDirectory { place, mode } => self.make_directory(&place, mode)?,
            Request::MakeSpecial { place, kind, mode } => self.make_special(&place, kind, mode)?,
            Request::Symlink { place, target } => self.symlink(&place, &target)?,
            Request::Link { node, place } => self.link(node, &place)?,
            Request::Write { node, offset, data } => self.write(node, offset, &data)?,
            Request::Read { node, offset, length } => {
                let data = self.read(node, offset, length.into());
                return data.map(Reply::Data).map_err(|error| self.read_error(node, error));
            }
            Request::ReadLink(node) => return self.read_link(node).map(Reply::Data),
            Request::Unlink(place) => return self.unlink(&place).map(done),
            Request::RemoveDirectory(place) => return self.remove_directory(&place).map(done),
            Request::Rename { from, to, replace } => {
                return self.rename(&from, &to, replace).map(done);
            }
            Request::Open(node) => {
                self.check_before_open(node)?;
                return self.open(node).map(done);
            }
            Request::Close(node) => return self.close(node).map(done),
            Request::List { node, cursor } => {
                return self.list(node, cursor, PAGE).map(Reply::Entries);
            }
            Request::LookupMany { parent, names, read } => {
                return self.lookup_many(parent, names, read).map(Reply::Found);
            }
            Request::NoteRead(nodes) => return self.note_read_ahead(&nodes).map(done),
            Request::Space => return Ok(Reply::Space(self.disk.usage.space())),
            Request::Refresh => return Ok(self.refresh_for_agent()),
        };
        Ok(Reply::Attr(self.node(id)?.attr(id)))
    }

    /// Returns the node under a name, after checking that an unedited file is still the host's
    /// current one.
    pub(crate) fn lookup_current(&mut self, place: &Place) -> Result<NodeId, Errno> {
        let mut id = self.lookup(place)?;
        if self.revalidate(id) {
            id = self.lookup(place)?;
        }
        self.node_mut(id)?.is_cached = true;
        Ok(id)
    }

    fn lookup_any(&mut self, parent: NodeId, mut names: Vec<Vec<u8>>) -> Result<NodeId, Errno> {
        if names.len() > file::MAX_NAMES {
            return Err(Errno::Invalid);
        }
        if let Some(backing) = self.backing(parent).filter(|backing| backing.size <= SMALL_FOLDER) {
            let mut on_host = self.grants().candidates(&backing).map_err(errno)?;
            on_host.sort_unstable();
            let entries = &self.directory(parent)?.entries;
            names.retain(|name| entries.contains_key(name) || on_host.binary_search(name).is_ok());
        }
        for name in names {
            match self.lookup_current(&Place { parent, name }) {
                Err(Errno::NotFound) => {}
                found => return found,
            }
        }
        Err(Errno::NotFound)
    }

    pub(crate) fn open(&mut self, id: NodeId) -> Result<(), Errno> {
        let node = self.nodes.get_mut(&id).ok_or(Errno::NotFound)?;
        self.disk.usage.opens.check(1)?;
        self.disk.usage.opens.take(1);
        node.opens += 1;
        Ok(())
    }

    fn close(&mut self, id: NodeId) -> Result<(), Errno> {
        let node = self.node_mut(id)?;
        node.opens = node.opens.checked_sub(1).ok_or(Errno::Invalid)?;
        node.recheck = node.recheck.filter(|_| node.opens > 0);
        self.disk.usage.opens.give_back(1);
        self.note_closed(id);
        self.collect(id);
        Ok(())
    }

    fn read(&mut self, id: NodeId, offset: u64, length: u64) -> Result<Vec<u8>, Errno> {
        self.check_database_read(id, offset)?;
        let node = self.nodes.get_mut(&id).ok_or(Errno::NotFound)?;
        check_offset(offset, length)?;
        if length > MAX_CHUNK as u64 {
            return Err(Errno::Invalid);
        }
        self.observations.note_read(node);
        node.file_mut()?.read(&mut self.disk, offset, length).map_err(errno)
    }

    fn read_link(&mut self, id: NodeId) -> Result<Vec<u8>, Errno> {
        let node = self.nodes.get(&id).ok_or(Errno::NotFound)?;
        self.observations.note_read(node);
        match &node.body {
            Body::Symlink(target) => target.read(&mut self.disk, 0, target.size()).map_err(errno),
            _ => Err(Errno::Invalid),
        }
    }

    fn write(&mut self, id: NodeId, offset: Option<u64>, data: &[u8]) -> Result<NodeId, Errno> {
        self.check_database_write(id, offset, data)?;
        let node = self.nodes.get_mut(&id).ok_or(Errno::NotFound)?;
        if node.is_outdated {
            return Err(Errno::Io);
        }
        let root = node.root;
        let content = node.file_mut()?;
        let offset = offset.unwrap_or(content.size());
        check_offset(offset, data.len() as u64)?;
        if data.len() > MAX_MESSAGE {
            return Err(Errno::Invalid);
        }
        if !data.is_empty() {
            self.written.insert(root);
            self.reported.is_stale = true;
            content.copy_up(&mut self.disk, content.size());
            content.write(&mut self.disk, offset, data)?;
            node.mark_modified();
        }
        Ok(id)
    }

    fn set_attr(&mut self, id: NodeId, change: AttrChange) -> Result<NodeId, Errno> {
        let node = self.nodes.get_mut(&id).ok_or(Errno::NotFound)?;
        if change == AttrChange::default() {
            return Ok(id);
        } else if node.is_outdated && change.size.is_some() {
            return Err(Errno::Io);
        } else if change.mode.is_some() && node.kind() == Kind::Symlink {
            return Err(Errno::Invalid);
        }
        if let Some(size) = change.size {
            check_offset(size, 0)?;
            let content = node.file_mut()?;
            if size != content.size() {
                content.copy_up(&mut self.disk, size);
            }
            content.resize(&mut self.disk, size)?;
            node.recheck = node.recheck.filter(|_| size > 0);
            node.mark_modified();
        }
        node.mode = change.mode.map_or(node.mode, |mode| mode & 0o7777);
        node.times.accessed = change.accessed.unwrap_or(node.times.accessed);
        node.times.modified = change.modified.unwrap_or(node.times.modified);
        node.times.changed = now();
        self.written.insert(node.root);
        self.reported.is_stale = true;
        Ok(id)
    }
}
