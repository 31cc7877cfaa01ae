//! Requests to the workspace.

use rung_wire::file::{self, Attr, NodeId, Place, Reply, Request};
use rung_wire::{FromGuest, MAX_CHUNK, Need};
use tokio::sync::{mpsc, oneshot};
use wasmtime_wasi::p1::types::Errno;

use super::state::{State, Waiter};
use super::{BACKLOG, ParentLink, protocol_error};
use crate::host::journal::JournalEntry;
use crate::host::tree::{Node, Trail};
use crate::host::wasi::CHUNK;
use crate::host::{Climb, Result};

/// The most folders whose new places are kept for one program.
const MAX_MOVED: usize = 1 << 16;
/// Reads that start below this offset are made longer, so that the next need no request.
const MAX_OFFSET: u64 = 1 << 62;

impl ParentLink {
    /// Makes a request of the workspace, and waits for its answer.
    pub async fn request(&mut self, request: Request) -> Result<Reply> {
        if let Some(node) = subject(&request) {
            self.require_outside_tmp(node).await?;
        }
        self.exchange(request).await
    }

    pub async fn request_attr(&mut self, request: Request) -> Result<Attr> {
        if let (Request::GetAttr(node), false) = (&request, self.is_shared)
            && let Some(attr) = self.shared.state.lock().attributes.get(node)
        {
            return Ok(*attr);
        }
        match self.request(request).await? {
            Reply::Attr(attr) => Ok(attr),
            _ => Err(protocol_error()),
        }
    }

    pub async fn request_data(&mut self, request: Request) -> Result<Vec<u8>> {
        match self.request(request).await? {
            Reply::Data(bytes) => Ok(bytes),
            _ => Err(protocol_error()),
        }
    }

    pub async fn list(&mut self, node: NodeId, cursor: u64) -> Result<Vec<file::Entry>> {
        let Reply::Entries(entries) = self.request(Request::List { node, cursor }).await? else {
            return Err(protocol_error());
        };
        if self.is_shared {
            self.shared.state.lock().cache.learn_listing(node, &entries);
        }
        Ok(entries)
    }

    /// Notes that the folder `moved` is now in the one at the end of `above`.
    pub(in crate::host) fn note_move(&self, moved: Node, above: &Trail) -> Result<()> {
        let mut state = self.shared.state.lock();
        if state.parents.len() >= MAX_MOVED {
            return Err(Climb::other("moving so many folders needs a Linux kernel").into());
        }
        for (node, parent) in above.iter().skip(1).chain([&moved]).zip(above) {
            if let Node::Work(node, _) = node {
                state.parents.insert(*node, *parent);
            }
        }
        Ok(())
    }

    /// Returns the present way to the folder at the end of `trail`, which any process may have moved.
    pub fn follow_moves(&self, mut trail: Trail) -> Trail {
        let state = self.shared.state.lock();
        let parent_of = |node: &Node| match node {
            Node::Work(node, _) => state.parents.get(node).copied(),
            _ => None,
        };
        let Some(depth) = trail.iter().rposition(|node| parent_of(node).is_some()) else {
            return trail;
        };
        let above = std::iter::successors(parent_of(&trail[depth]), parent_of);
        let mut above: Trail = above.take(state.parents.len()).collect();
        above.reverse();
        // No move leaves its mount, so the way to that is as it was.
        let top = trail.iter().position(|node| above.first() == Some(node)).unwrap_or(0);
        trail.splice(top..depth, above);
        trail
    }

    /// Climbs for a node in `/tmp`, which a descriptor or the working directory can still lead to.
    async fn require_outside_tmp(&mut self, node: NodeId) -> Result<()> {
        let is_known =
            self.shared.state.lock().outside_tmp.as_ref().is_none_or(|nodes| nodes.contains(&node));
        if is_known {
            return Ok(());
        }
        let Reply::Attr(attr) = self.exchange(Request::GetAttr(node)).await? else {
            return Err(protocol_error());
        };
        if attr.root == NodeId::TMP {
            return Err(Climb::new(Need::Files, "/tmp needs the VM's files").into());
        }
        self.shared.state.lock().remember_outside_tmp(node);
        Ok(())
    }

    async fn exchange(&mut self, request: Request) -> Result<Reply> {
        let result = if self.is_shared {
            self.exchange_through_cache(request).await?
        } else {
            self.exchange_on_record(request).await?
        };
        Ok(result.map_err(wasi_errno)?)
    }

    async fn exchange_on_record(&mut self, request: Request) -> Result<file::Result> {
        let (result, is_current) = match self.journal.replay() {
            Some(JournalEntry::File(result)) => {
                self.shared.state.lock().forget_for(&request);
                (result, true)
            }
            _ if self.journal.is_reading() => return Err(protocol_error()),
            _ => self.ask(request).await?,
        };
        self.journal.record(|| JournalEntry::File(result.clone()));
        if let (Ok(Reply::Attr(attr)), true) = (&result, is_current) {
            self.shared.state.lock().remember_attributes(*attr);
        }
        Ok(result)
    }

    async fn exchange_through_cache(&mut self, request: Request) -> Result<file::Result> {
        let place = entry_of(&request).cloned();
        let wanted = match request {
            Request::Read { node, offset, length } => Some((node, offset, length)),
            _ => None,
        };
        let request = {
            let state = &mut *self.shared.state.lock();
            let State { cache, deferred, has_neighbours, .. } = state;
            if let Some(result) = cache.answer(&request, self.purpose, &mut deferred.read) {
                return Ok(result);
            }
            match request {
                request if *has_neighbours => request,
                Request::Lookup(place) => cache.widen(&place, self.purpose),
                Request::Read { node, offset, .. } if offset < MAX_OFFSET => {
                    Request::Read { node, offset, length: CHUNK }
                }
                request => request,
            }
        };
        let asked = match &request {
            Request::LookupMany { parent, names, .. } => Some((*parent, names.clone())),
            _ => None,
        };
        let (result, is_current) = self.ask(request).await?;
        let mut state = self.shared.state.lock();
        let may_cache = is_current && !state.has_neighbours;
        match (result, asked, wanted) {
            (Ok(Reply::Data(bytes)), _, Some((node, offset, length))) => {
                let start = bytes[..bytes.len().min(length as usize)].to_vec();
                if may_cache && offset < MAX_OFFSET && start.len() < MAX_CHUNK {
                    state.cache.learn_part(node, offset, bytes);
                }
                Ok(Ok(Reply::Data(start)))
            }
            (Ok(Reply::Found(all)), Some((parent, names)), _) => {
                let attr = all.first().ok_or_else(protocol_error)?.attr;
                if may_cache {
                    state.cache.learn_found(parent, names, all);
                }
                Ok(Ok(Reply::Attr(attr)))
            }
            (result, asked, _) => {
                // Only a lookup's failure tells that a name is free.
                if may_cache && (result.is_ok() || asked.is_some()) {
                    state.cache.learn(place, &result);
                }
                Ok(result)
            }
        }
    }

    /// Returns the parent's answer, and whether no later request can have made it untrue.
    async fn ask(&self, request: Request) -> Result<(file::Result, bool)> {
        let (answer, answered) = oneshot::channel();
        let opens = matches!(request, Request::Create { .. });
        let changes = self.submit(request, Some(Waiter { answer, opens })).await?;
        let result = answered.await.map_err(|_| protocol_error())?;
        Ok((result, self.shared.state.lock().changes == changes))
    }

    /// Sends all that has been put off, and then `request`. Returns the count of changes so far.
    pub(super) async fn submit(&self, request: Request, waiter: Option<Waiter>) -> Result<u64> {
        loop {
            let permit = self.room_for_request().await?;
            let mut state = self.shared.state.lock();
            if let Some(earlier) = state.deferred.next() {
                state.unanswered.push_back(None);
                permit.send(FromGuest::File(earlier));
                continue;
            }
            if waiter.is_some() {
                state.forget_for(&request);
            }
            state.unanswered.push_back(waiter);
            permit.send(FromGuest::File(request));
            return Ok(state.changes);
        }
    }

    async fn room_for_request(&self) -> Result<mpsc::Permit<'_, FromGuest>> {
        loop {
            let answered = self.shared.answered.notified();
            if self.shared.state.lock().unanswered.len() < BACKLOG {
                return self.shared.outgoing.reserve().await.map_err(|_| protocol_error());
            }
            answered.await;
        }
    }
}

/// Returns the entry whose node a request returns.
fn entry_of(request: &Request) -> Option<&Place> {
    match request {
        Request::Lookup(place)
        | Request::Create { place, .. }
        | Request::MakeDirectory { place, .. }
        | Request::Symlink { place, .. }
        | Request::Link { place, .. } => Some(place),
        _ => None,
    }
}

/// Returns the node that a request reads or changes. Any second node is in the same mount.
fn subject(request: &Request) -> Option<NodeId> {
    match request {
        Request::GetAttr(node)
        | Request::SetAttr(node, _)
        | Request::ReadLink(node)
        | Request::Link { node, .. }
        | Request::Read { node, .. }
        | Request::Write { node, .. }
        | Request::LookupAny { parent: node, .. }
        | Request::List { node, .. } => Some(*node),
        Request::Unlink(place)
        | Request::RemoveDirectory(place)
        | Request::Rename { from: place, .. } => Some(place.parent),
        _ => entry_of(request).map(|place| place.parent),
    }
}

fn wasi_errno(errno: file::Errno) -> Errno {
    match errno {
        file::Errno::NotPermitted => Errno::Perm,
        file::Errno::NotFound => Errno::Noent,
        file::Errno::Io => Errno::Io,
        file::Errno::Busy => Errno::Busy,
        file::Errno::Exists => Errno::Exist,
        file::Errno::CrossDevice => Errno::Xdev,
        file::Errno::NotDirectory => Errno::Notdir,
        file::Errno::IsDirectory => Errno::Isdir,
        file::Errno::Invalid => Errno::Inval,
        file::Errno::TooBig => Errno::Fbig,
        file::Errno::NoSpace => Errno::Nospc,
        file::Errno::ReadOnly => Errno::Rofs,
        file::Errno::NameTooLong => Errno::Nametoolong,
        file::Errno::NotEmpty => Errno::Notempty,
    }
}
