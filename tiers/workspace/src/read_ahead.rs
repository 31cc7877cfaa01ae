//! Looking up many names, and reading their files, before a program asks for them.
//!
//! Whether the job has read a file decides whether an apply may replace it, and what a pause keeps
//! of it. So a file that is sent ahead counts as read only once the guest says that it was.

use std::sync::Arc;

use rung_wire::MAX_CHUNK;
use rung_wire::file::{Errno, Found, MAX_NAMES, MAX_READ_AHEAD, NodeId, Place};

use crate::lower::Origin;
use crate::node::Body;
use crate::tree::Workspace;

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
        let mut all = Vec::new();
        let mut bytes = 0;
        for name in names {
            let id = match self.lookup_current(&Place { parent, name }) {
                Ok(id) => id,
                Err(error) if all.is_empty() => return Err(error),
                Err(_) => break,
            };
            let contents = if read { self.peek(id) } else { None };
            bytes += contents.as_ref().map_or(0, Vec::len);
            all.push(Found { attr: self.node(id)?.attr(id), contents });
            if bytes + MAX_CHUNK > MAX_READ_AHEAD {
                break;
            }
        }
        Ok(all)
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
