//! What a program's processes have just learnt of the workspace, and what they may ask for next.
//!
//! The program's own changes are taken in at once. Those of the host, and of a command in the VM,
//! show after [`LIFETIME`] at the latest.

use std::collections::{BTreeSet, HashMap};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::{Duration, Instant};

use rung_wire::MAX_CHUNK;
use rung_wire::file::{self, Attr, Errno, Found, Kind, NodeId, Place, Reply, Request};

const LIFETIME: Duration = Duration::from_millis(25);
/// The most entries, and the most attributes, that are cached.
const MAX_ENTRIES: usize = 8192;
/// The most bytes of files that are cached, beside those of one answer.
const MAX_BYTES: usize = 2 << 20;
/// The most bytes of listed names that are kept, with a share for the tables that hold them.
const MAX_LISTED_BYTES: usize = 4 << 20;
const NAME_OVERHEAD: usize = 64;
/// How many names are looked up ahead of need: at first, and at the most.
const FIRST_WINDOW: usize = 16;
const MAX_WINDOW: usize = 128;

/// What a name is looked up for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// For its attributes, or on the way to another name.
    Inspect,
    /// To open it for reading.
    Read,
    /// To open it for writing.
    Write,
}

/// Some of a file's bytes.
struct Part {
    offset: u64,
    bytes: Vec<u8>,
    /// Whether the file ends with them.
    is_last: bool,
    /// Whether the file counts as read.
    is_read: bool,
}

pub(super) struct Cache {
    /// When the oldest of `entries`, `attributes` and `contents` was learnt.
    since: Option<Instant>,
    /// For each folder, what its names stand for, if anything.
    entries: HashMap<NodeId, HashMap<Vec<u8>, Option<NodeId>>>,
    entry_count: usize,
    attributes: HashMap<NodeId, Attr>,
    contents: HashMap<NodeId, Part>,
    content_bytes: usize,
    /// The names that listings have shown. They are only hints, and so never expire.
    listed: HashMap<NodeId, BTreeSet<Vec<u8>>>,
    listed_bytes: usize,
    window: usize,
    /// The nodes that the last lookup found ahead of need, and that nobody has asked for.
    unused: Vec<NodeId>,
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            since: None,
            entries: HashMap::new(),
            entry_count: 0,
            attributes: HashMap::new(),
            contents: HashMap::new(),
            content_bytes: 0,
            listed: HashMap::new(),
            listed_bytes: 0,
            window: FIRST_WINDOW,
            unused: Vec::new(),
        }
    }
}

impl Cache {
    /// Forgets all that someone else may have changed.
    pub fn expire(&mut self) {
        self.since = None;
        self.entries.clear();
        self.entry_count = 0;
        self.attributes.clear();
        self.contents.clear();
        self.content_bytes = 0;
    }

    /// Answers `request`, if it can. A file that is read for the first time is added to `read`.
    pub fn answer(
        &mut self,
        request: &Request,
        purpose: Purpose,
        read: &mut Vec<NodeId>,
    ) -> Option<file::Result> {
        if self.since?.elapsed() > LIFETIME {
            self.expire();
            return None;
        }
        match request {
            Request::GetAttr(node) => Some(Ok(Reply::Attr(*self.attributes.get(node)?))),
            Request::Lookup(place) => {
                let found = self.find(place.parent, &place.name, purpose)?;
                let index =
                    self.unused.iter().rposition(|node| Some(*node) == found.map(|it| it.node));
                if let Some(index) = index {
                    self.unused.remove(index);
                }
                Some(found.map(Reply::Attr).ok_or(Errno::NotFound))
            }
            Request::Read { node, offset, length } => {
                let part = self.contents.get_mut(node)?;
                let start = usize::try_from(offset.checked_sub(part.offset)?).ok()?;
                let rest = part.bytes.get(start..).unwrap_or_default();
                if rest.len() < *length as usize && !part.is_last {
                    return None;
                }
                if !std::mem::replace(&mut part.is_read, true) {
                    read.push(*node);
                }
                Some(Ok(Reply::Data(rest[..rest.len().min(*length as usize)].into())))
            }
            _ => None,
        }
    }

    /// Returns what a name stands for, if enough is known of it. A file is opened only with its bytes
    /// at hand, or else after the parent has checked that the host has not replaced it.
    fn find(&self, parent: NodeId, name: &[u8], purpose: Purpose) -> Option<Option<Attr>> {
        let Some(node) = self.entries.get(&parent)?.get(name)? else {
            return (purpose != Purpose::Write).then_some(None);
        };
        let attr = *self.attributes.get(node)?;
        let is_enough = match purpose {
            _ if attr.kind != Kind::File => true,
            Purpose::Inspect => true,
            Purpose::Read => {
                self.contents.get(node).is_some_and(|part| part.offset == 0 && part.is_last)
            }
            Purpose::Write => false,
        };
        is_enough.then_some(Some(attr))
    }

    /// Returns the request that looks `place` up, with the listed names that are likely to follow.
    pub fn widen(&mut self, place: &Place, purpose: Purpose) -> Request {
        let mut names = vec![place.name.clone()];
        let listed = self.listed.get(&place.parent).filter(|names| names.contains(&place.name));
        if let Some(listed) = listed.filter(|_| purpose != Purpose::Write) {
            let was_wasted = self.unused.len() > self.window / 2;
            self.window = if was_wasted { self.window.div_ceil(2) } else { self.window * 2 };
            self.window = self.window.min(MAX_WINDOW);
            let name = &place.name[..];
            let later = listed.range::<[u8], _>((Excluded(name), Unbounded));
            let earlier = listed.range::<[u8], _>((Unbounded, Excluded(name)));
            let near = later.chain(earlier).take(4 * self.window);
            let unknown = near.filter(|name| self.is_worth_asking(place.parent, name, purpose));
            names.extend(unknown.take(self.window).cloned());
        }
        Request::LookupMany { parent: place.parent, names, read: purpose == Purpose::Read }
    }

    fn is_worth_asking(&self, parent: NodeId, name: &[u8], purpose: Purpose) -> bool {
        let is_large = |attr: Attr| attr.size > MAX_CHUNK as u64;
        self.find(parent, name, purpose).is_none()
            && !self.find(parent, name, Purpose::Inspect).flatten().is_some_and(is_large)
    }

    /// Takes in the answer to a request that [`widen`](Self::widen) made.
    pub fn learn_found(&mut self, parent: NodeId, names: Vec<Vec<u8>>, all: Vec<Found>) {
        self.make_room();
        if names.len() > 1 {
            self.unused = all.iter().skip(1).rev().map(|found| found.attr.node).collect();
        }
        // The parent stops at a name that has gone, which must not cut the next answer short too.
        if let (Some(name), Some(listed)) = (names.get(all.len()), self.listed.get_mut(&parent)) {
            listed.remove(name);
        }
        for (name, Found { attr, contents }) in names.into_iter().zip(all) {
            self.set_entry(parent, name, Some(attr.node));
            self.attributes.insert(attr.node, attr);
            if let Some(bytes) = contents {
                self.content_bytes += bytes.len();
                let part = Part { offset: 0, bytes, is_last: true, is_read: false };
                self.contents.insert(attr.node, part);
            }
        }
    }

    /// Takes in the answer to a read of [`MAX_CHUNK`] bytes.
    pub fn learn_part(&mut self, node: NodeId, offset: u64, bytes: Vec<u8>) {
        self.make_room();
        self.content_bytes += bytes.len() + NAME_OVERHEAD;
        let is_last = bytes.len() < MAX_CHUNK;
        self.contents.insert(node, Part { offset, bytes, is_last, is_read: true });
    }

    /// Takes in any other answer. `place` is the entry that the request looked up or made.
    pub fn learn(&mut self, place: Option<Place>, result: &file::Result) {
        self.make_room();
        let node = match result {
            Ok(Reply::Attr(attr)) => {
                self.attributes.insert(attr.node, *attr);
                Some(attr.node)
            }
            Err(Errno::NotFound) => None,
            _ => return,
        };
        if let Some(Place { parent, name }) = place {
            self.set_entry(parent, name, node);
        }
    }

    pub fn learn_listing(&mut self, folder: NodeId, entries: &[file::Entry]) {
        if self.listed_bytes > MAX_LISTED_BYTES {
            self.listed = HashMap::new();
            self.listed_bytes = 0;
        }
        self.listed_bytes +=
            entries.iter().map(|entry| entry.name.len() + NAME_OVERHEAD).sum::<usize>();
        if !entries.is_empty() {
            let names = entries.iter().map(|entry| entry.name.clone());
            self.listed.entry(folder).or_default().extend(names);
        }
    }

    fn make_room(&mut self) {
        let is_old = self.since.is_some_and(|since| since.elapsed() > LIFETIME);
        if is_old || self.entry_count.max(self.attributes.len()) > MAX_ENTRIES {
            self.expire();
        } else if self.content_bytes > MAX_BYTES {
            self.contents.clear();
            self.content_bytes = 0;
        }
        self.since.get_or_insert_with(Instant::now);
    }

    fn set_entry(&mut self, parent: NodeId, name: Vec<u8>, node: Option<NodeId>) {
        self.entry_count += 1;
        self.entries.entry(parent).or_default().insert(name, node);
    }

    /// Forgets what `request` changes.
    pub fn forget_for(&mut self, request: &Request) {
        match request {
            Request::SetAttr(node, _) | Request::Write { node, .. } => {
                self.attributes.remove(node);
                self.contents.remove(node);
            }
            Request::Create { place, .. }
            | Request::MakeDirectory { place, .. }
            | Request::MakeSpecial { place, .. }
            | Request::Symlink { place, .. } => _ = self.forget_entry(place),
            Request::Link { node, place } => {
                self.attributes.remove(node);
                self.forget_entry(place);
            }
            Request::Unlink(place) | Request::RemoveDirectory(place) => self.forget_name(place),
            // A rename can make the workspace rewrite git's files, wherever they are.
            _ => self.expire(),
        }
    }

    /// Forgets an entry and its folder's attributes, and returns what the entry stood for.
    fn forget_entry(&mut self, place: &Place) -> Option<NodeId> {
        self.attributes.remove(&place.parent);
        self.entries.get_mut(&place.parent)?.remove(&place.name)?
    }

    /// Forgets an entry that is being removed, and the count of its node's names.
    fn forget_name(&mut self, place: &Place) {
        match self.forget_entry(place) {
            Some(node) => _ = self.attributes.remove(&node),
            None => self.attributes.clear(),
        }
        if let Some(listed) = self.listed.get_mut(&place.parent) {
            listed.remove(&place.name);
        }
    }
}
