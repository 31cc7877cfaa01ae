//! Looking up many names, and reading their files, before a program asks for them.
//!
//! Whether the job has read a file decides whether an apply may replace it, and what a pause keeps
//! of it. So a file that is sent ahead counts as read only once the guest says that it was.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use cap_std::fs::Dir;
use rung_wire::MAX_CHUNK;
use rung_wire::file::{Errno, Found, Kind, MAX_NAMES, MAX_READ_AHEAD, NodeId, Place};

use crate::beneath;
use crate::lower::{Origin, Source};
use crate::node::{Body, Node};
use crate::stamp::Fingerprint;
use crate::store::index;
use crate::tree::Workspace;

/// A granted folder that is open, so that the host walks its path once for all its files.
struct HostFolder {
    origin: Arc<Origin>,
    handle: Dir,
}

impl HostFolder {
    fn open(origin: Arc<Origin>) -> Option<Self> {
        let Source::Folder(granted) = &origin.source else { return None };
        Some(Self { handle: beneath::folder(granted, &origin.path).ok()?, origin })
    }

    /// If `node` is a plain file of this folder that nobody has changed, returns what is to be sent of
    /// its bytes.
    fn confirm(&self, node: &Node, read: bool) -> Option<Option<Vec<u8>>> {
        let origin = node.unedited_origin()?;
        let is_here = match (&origin.source, &self.origin.source) {
            (Source::Folder(one), Source::Folder(other)) => Arc::ptr_eq(one, other),
            _ => false,
        };
        let is_plain =
            origin.kind == Kind::File && origin.filtered.is_none() && node.recheck.is_none();
        if !is_here || !is_plain || origin.is_racy || origin.path.parent()? != self.origin.path {
            return None;
        }
        let name = origin.path.file_name()?;
        if !read || origin.size > MAX_CHUNK as u64 {
            let now = Fingerprint::at(&self.handle, name.as_bytes()).ok()?;
            return (now == origin.fingerprint()).then_some(None);
        }
        let file = beneath::file(&self.handle, Path::new(name)).ok()?;
        let mut bytes = vec![0; index(origin.size)];
        file.read_exact_at(&mut bytes, 0).ok()?;
        // A write changes the file's times before its bytes, so the check comes after the read.
        (Fingerprint::of(&file.metadata().ok()?) == origin.fingerprint()).then_some(Some(bytes))
    }
}

impl Workspace {
    /// Answers [`Request::LookupMany`](rung_wire::file::Request::LookupMany).
    pub(crate) fn lookup_many(
        &mut self,
        parent: NodeId,
        names: Vec<Vec<u8>>,
        read: bool,
    ) -> Result<Vec<Found>, Errno> {
        if !(1..=MAX_NAMES).contains(&names.len()) {
            return Err(Errno::Invalid);
        }
        let folder = self.backing(parent).and_then(HostFolder::open);
        let mut all = Vec::new();
        let mut bytes = 0;
        for name in names {
            let found = match self.fetch(&Place { parent, name }, folder.as_ref(), read) {
                Ok(found) => found,
                Err(error) if all.is_empty() => return Err(error),
                Err(_) => break,
            };
            bytes += found.contents.as_ref().map_or(0, Vec::len);
            all.push(found);
            if bytes + MAX_CHUNK > MAX_READ_AHEAD {
                break;
            }
        }
        Ok(all)
    }

    fn fetch(
        &mut self,
        place: &Place,
        folder: Option<&HostFolder>,
        read: bool,
    ) -> Result<Found, Errno> {
        let id = self.lookup(place)?;
        let node = self.node_mut(id)?;
        if let Some(contents) = folder.and_then(|folder| folder.confirm(node, read)) {
            node.is_cached = true;
            return Ok(Found { attr: node.attr(id), contents });
        }
        let id = self.lookup_current(place)?;
        let contents = if read { self.peek(id) } else { None };
        Ok(Found { attr: self.node(id)?.attr(id), contents })
    }

    /// Returns all of a small file, and leaves it unread as far as the job is concerned.
    fn peek(&mut self, id: NodeId) -> Option<Vec<u8>> {
        // A database that the host has edited has each of its reads checked.
        let node = self.nodes.get(&id).filter(|node| node.recheck.is_none())?;
        let Body::File(content) = &node.body else { return None };
        if content.size() > MAX_CHUNK as u64 {
            return None;
        }
        let mut copy = content.clone();
        copy.base = (content.base.as_deref())
            .map(|base| Arc::new(Origin { seen: Arc::default(), ..base.clone() }));
        copy.read(&mut self.disk, 0, content.size()).ok()
    }

    /// Answers [`Request::NoteRead`](rung_wire::file::Request::NoteRead).
    pub(crate) fn note_read_ahead(&mut self, ids: &[NodeId]) -> Result<(), Errno> {
        if ids.len() > MAX_NAMES {
            return Err(Errno::Invalid);
        }
        // What was read of a node that has lost its name says nothing of the file that has it now.
        let nodes = ids.iter().filter_map(|id| self.nodes.get(id));
        for node in nodes.filter(|node| !node.is_outdated) {
            self.observations.note_read(node);
            if let Some(base) = node.content().and_then(|content| content.base.as_ref()) {
                base.seen.mark_read();
            }
        }
        Ok(())
    }
}
