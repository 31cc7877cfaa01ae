//! Which requests are under way or put off, and what is known of the workspace meanwhile.

use std::collections::{HashMap, HashSet, VecDeque};

use rung_wire::file::{self, Attr, MAX_NAMES, NodeId, Reply, Request};
use tokio::sync::oneshot;

use super::cache::Cache;
use super::opens::Opens;
use crate::host::tree::Node;
use crate::host::{Climb, LinuxChanges, Result};

/// The attributes that an unshared handle caches.
const MAX_CACHED: usize = 1024;

/// Whoever waits for the answer to a request.
pub(super) struct Waiter {
    pub answer: oneshot::Sender<file::Result>,
    /// Whether the request opens the node that it returns.
    pub opens: bool,
}

/// Requests that no program waits for, and that go with the next that one does.
#[derive(Default)]
pub(super) struct Deferred {
    opens: Vec<NodeId>,
    closes: Vec<NodeId>,
    /// The files that have been read from the cache.
    pub read: Vec<NodeId>,
}

impl Deferred {
    pub fn open(&mut self, node: NodeId) {
        self.opens.push(node);
    }

    /// The parent never hears of a file that is closed before it has heard of the open.
    pub fn close(&mut self, node: NodeId) {
        match self.opens.iter().rposition(|open| *open == node) {
            Some(index) => _ = self.opens.swap_remove(index),
            None => self.closes.push(node),
        }
    }

    pub fn next(&mut self) -> Option<Request> {
        if !self.read.is_empty() {
            let rest = self.read.len().saturating_sub(MAX_NAMES);
            return Some(Request::NoteRead(self.read.split_off(rest)));
        }
        self.opens.pop().map(Request::Open).or_else(|| self.closes.pop().map(Request::Close))
    }

    pub fn has_opens(&self) -> bool {
        !self.opens.is_empty()
    }
}

#[derive(Default)]
pub(super) struct State {
    /// The file requests that have no answer yet, oldest first.
    pub unanswered: VecDeque<Option<Waiter>>,
    pub deferred: Deferred,
    pub opens: Opens,
    /// How many changes have been asked for. An answer from before a change is not cached.
    pub changes: u64,
    /// What shared handles have cached.
    pub cache: Cache,
    /// What the unshared handle has cached, which holds until anything is changed.
    pub attributes: HashMap<NodeId, Attr>,
    /// Whether others may change the workspace too.
    shares_workspace: bool,
    /// Whether others are doing so. Each step of a path needs a folder's attributes.
    pub has_neighbours: bool,
    /// Once the VM has taken `/tmp` over: the nodes that are known to lie elsewhere.
    pub outside_tmp: Option<HashSet<NodeId>>,
    /// The folder above each that this program has moved, and above those on the way to it.
    pub parents: HashMap<NodeId, Node>,
    /// The number of the last call to a tool, and its answer.
    calls: u32,
    call_result: Option<Vec<u8>>,
}

impl State {
    pub fn begin(&mut self, changes: &LinuxChanges) {
        self.attributes.clear();
        self.cache = Cache::default();
        self.parents = HashMap::new();
        self.shares_workspace = changes.shares_workspace;
        self.has_neighbours = changes.has_processes;
        self.outside_tmp = changes.owns_tmp.then(HashSet::new);
    }

    /// Frees the cache, and returns what has been put off, which from now on counts as sent.
    pub fn end_program(&mut self) -> Vec<Request> {
        self.cache = Cache::default();
        let requests: Vec<_> = std::iter::from_fn(|| self.deferred.next()).collect();
        self.unanswered.extend(requests.iter().map(|_| None));
        requests
    }

    pub fn drop_pending_requests(&mut self) {
        self.unanswered.clear();
        self.deferred = Deferred::default();
        self.opens = Opens::default();
    }

    /// Forgets what `request`, which is being sent, makes untrue.
    pub fn forget_for(&mut self, request: &Request) {
        if request.changes_state() {
            self.changes += 1;
            self.attributes.clear();
            self.cache.forget_for(request);
        }
    }

    pub fn take_answer(&mut self, answer: file::Result) {
        let Some(Some(waiter)) = self.unanswered.pop_front() else { return };
        if let Err(Ok(Reply::Attr(attr))) = waiter.answer.send(answer)
            && waiter.opens
        {
            // The process has been killed since it asked.
            self.deferred.close(attr.node);
        }
    }

    pub fn remember_attributes(&mut self, attr: Attr) {
        let is_folder = attr.kind == file::Kind::Directory;
        if self.attributes.len() >= MAX_CACHED {
            self.attributes.clear();
        }
        if !self.shares_workspace || (is_folder && !self.has_neighbours) {
            self.attributes.insert(attr.node, attr);
        }
    }

    pub fn remember_outside_tmp(&mut self, node: NodeId) {
        let Some(nodes) = &mut self.outside_tmp else { return };
        if nodes.len() >= MAX_CACHED {
            nodes.clear();
        }
        nodes.insert(node);
    }

    /// Returns the number of a new call to a tool.
    pub fn next_call(&mut self) -> u32 {
        self.calls = self.calls.wrapping_add(1);
        self.call_result = None;
        self.calls
    }

    pub fn note_call_result(&mut self, number: u32, bytes: Vec<u8>) {
        // The tool may have changed files.
        self.cache.expire();
        // Any other answer is for a call that was interrupted.
        if number == self.calls {
            self.call_result = Some(bytes);
        }
    }

    /// Returns the answer to the call `number`, if it has come. The parent answers only the latest.
    pub fn take_call_result(&mut self, number: u32) -> Result<Option<Vec<u8>>> {
        if number != self.calls {
            return Err(Climb::other("calling tools side by side needs Linux").into());
        }
        Ok(self.call_result.take())
    }
}
