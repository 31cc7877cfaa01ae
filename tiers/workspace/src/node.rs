//! Files, folders, links, FIFOs and sockets in memory. They name each other by id, so nothing recurses.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use rung_wire::file::{Attr, Errno, Kind, NodeId, Timestamp};

use crate::content::Content;
use crate::databases::Recheck;
use crate::lower::Origin;
use crate::store::BLOCK;

/// The last cursor for granted names. A listing has those first, sorted, and then the job's own in
/// the order they were made. So its order does not depend on what a tier happened to look up.
pub(crate) const LAST_GRANTED_CURSOR: u64 = 1 << 30;
/// The last cursor of the job's own names.
pub(crate) const LAST_CURSOR: u64 = (1 << 31) - 1;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Times {
    pub accessed: Timestamp,
    pub modified: Timestamp,
    pub changed: Timestamp,
}

impl Times {
    pub fn now() -> Self {
        let now = now();
        Self { accessed: now, modified: now, changed: now }
    }
}

pub(crate) fn now() -> Timestamp {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp(i64::try_from(elapsed.as_nanos()).unwrap_or(i64::MAX))
}

#[derive(Clone)]
pub(crate) struct Node {
    pub body: Body,
    pub mode: u16,
    pub times: Times,
    /// How many directory entries name the node.
    pub names: u64,
    pub opens: u64,
    /// The root of the node's tree: the working directory, `/tmp` or a mount.
    pub root: NodeId,
    /// Whether the job made the node, so that the quota counts it.
    pub is_counted: bool,
    /// Whether a guest may have received the node's attributes, and so may have cached it.
    pub is_cached: bool,
    /// Whether the host took the node's last name, so that a write to it would be lost.
    pub is_outdated: bool,
    /// Set while a descriptor of this database may not have noticed the host's edit of it.
    pub recheck: Option<Recheck>,
    /// What the node was granted as, or last applied as.
    pub origin: Option<Arc<Origin>>,
}

#[derive(Clone)]
pub(crate) enum Body {
    File(Content),
    Symlink(Content),
    Directory(Box<Directory>),
    /// Only a job makes FIFOs and sockets. The host's are never shown, and none is written to it.
    Fifo,
    Socket,
}

#[derive(Clone, Default)]
pub(crate) struct Directory {
    /// The job's entries, and the granted ones that have been looked up.
    pub entries: BTreeMap<Vec<u8>, Slot>,
    /// The job's entries by cursor.
    pub order: BTreeMap<u64, Vec<u8>>,
    /// Granted names that the job took away.
    pub removed: BTreeSet<Vec<u8>>,
    /// The sorted granted names, once something has needed all of them.
    pub granted: Option<Arc<[Vec<u8>]>>,
    /// The directory's parent, and the length of its name there. A root has none.
    pub above: Option<(NodeId, usize)>,
    /// The length of the longest path that has ever been below the directory, with a leading slash.
    pub reach: usize,
    /// How many more subfolders the directory has than it started with.
    pub gained_folders: i64,
    /// How many cursors the directory has assigned to entries.
    pub made: u64,
}

#[derive(Clone)]
pub(crate) struct Slot {
    pub node: NodeId,
    /// The entry's position in listings, or `None` for a granted name.
    pub cursor: Option<u64>,
    /// Whether the host has something of this name, which must be hidden if the entry goes.
    pub on_host: bool,
}

impl Directory {
    /// Points `name` at `node`. A name that is there already keeps its place in listings.
    pub fn insert(&mut self, name: &[u8], node: NodeId) -> &mut Slot {
        if LAST_GRANTED_CURSOR + self.made >= LAST_CURSOR {
            self.pack_cursors();
        }
        let slot = self.entries.entry(name.into()).or_insert_with(|| {
            self.made += 1;
            let cursor = LAST_GRANTED_CURSOR + self.made;
            self.order.insert(cursor, name.into());
            Slot { node, cursor: Some(cursor), on_host: false }
        });
        slot.node = node;
        slot
    }

    /// Renumbers the cursors from the first, in the same order.
    fn pack_cursors(&mut self) {
        self.made = 0;
        for name in std::mem::take(&mut self.order).into_values() {
            self.made += 1;
            let cursor = LAST_GRANTED_CURSOR + self.made;
            if let Some(slot) = self.entries.get_mut(&name) {
                slot.cursor = Some(cursor);
            }
            self.order.insert(cursor, name);
        }
    }

    pub fn remove(&mut self, name: &[u8]) {
        let Some(slot) = self.entries.remove(name) else { return };
        if let Some(cursor) = slot.cursor {
            self.order.remove(&cursor);
        }
        if slot.on_host {
            self.removed.insert(name.into());
        }
    }

    /// Whether the job has met something of this name on the host.
    pub fn covers(&self, name: &[u8]) -> bool {
        self.removed.contains(name) || self.entries.get(name).is_some_and(|slot| slot.on_host)
    }
}

impl Node {
    pub fn new(body: Body, mode: u16, root: NodeId) -> Self {
        let times = Times::now();
        Self {
            body,
            mode,
            times,
            names: 1,
            opens: 0,
            root,
            is_counted: false,
            is_cached: true,
            is_outdated: false,
            recheck: None,
            origin: None,
        }
    }

    /// Returns the node for a granted entry. Each name of a granted file is a node of its own,
    /// whatever hard links the host has.
    pub fn granted(origin: Arc<Origin>, root: NodeId) -> Self {
        let body = match origin.kind {
            Kind::File => Body::File(Content::granted(origin.clone())),
            Kind::Symlink => Body::Symlink(Content::granted(origin.clone())),
            Kind::Directory => Body::Directory(Box::default()),
            Kind::Fifo => Body::Fifo,
            Kind::Socket => Body::Socket,
        };
        let node = Self::new(body, origin.mode, root);
        Self { times: origin.times, is_cached: false, origin: Some(origin), ..node }
    }

    /// Returns the origin of a file or link that has a name, and whose bytes are all still the
    /// host's.
    pub fn unedited_origin(&self) -> Option<&Arc<Origin>> {
        let content = self.content().filter(|content| !content.is_edited && self.names > 0)?;
        self.origin.as_ref().filter(|origin| content.rests_on(origin))
    }

    pub fn kind(&self) -> Kind {
        match self.body {
            Body::File(_) => Kind::File,
            Body::Symlink(_) => Kind::Symlink,
            Body::Directory(_) => Kind::Directory,
            Body::Fifo => Kind::Fifo,
            Body::Socket => Kind::Socket,
        }
    }

    /// Returns a file's bytes or a link's target.
    pub fn content(&self) -> Option<&Content> {
        match &self.body {
            Body::File(content) | Body::Symlink(content) => Some(content),
            Body::Directory(_) | Body::Fifo | Body::Socket => None,
        }
    }

    pub fn content_mut(&mut self) -> Option<&mut Content> {
        match &mut self.body {
            Body::File(content) | Body::Symlink(content) => Some(content),
            Body::Directory(_) | Body::Fifo | Body::Socket => None,
        }
    }

    pub fn file_mut(&mut self) -> Result<&mut Content, Errno> {
        match &mut self.body {
            Body::File(content) => Ok(content),
            Body::Directory(_) => Err(Errno::IsDirectory),
            Body::Symlink(_) | Body::Fifo | Body::Socket => Err(Errno::Invalid),
        }
    }

    pub fn mark_modified(&mut self) {
        self.times.modified = now();
        self.times.changed = self.times.modified;
    }

    pub fn attr(&self, node: NodeId) -> Attr {
        let links = match &self.body {
            Body::Directory(directory) if self.names > 0 => {
                match self.origin.as_ref().map_or(2, |origin| origin.links) {
                    // The host's file system does not count subfolders, and 1 says so.
                    0 | 1 => 1,
                    links => links.saturating_add_signed(directory.gained_folders).max(2),
                }
            }
            _ => self.names,
        };
        Attr {
            node,
            root: self.root,
            kind: self.kind(),
            mode: self.mode,
            links: u32::try_from(links).unwrap_or(u32::MAX),
            // A granted folder's size tells a guest whether it is worth listing.
            size: match self.content() {
                Some(content) => content.size(),
                None if self.kind().is_special() => 0,
                None => self.origin.as_ref().map_or(0, |origin| origin.size).max(BLOCK),
            },
            accessed: self.times.accessed,
            modified: self.times.modified,
            changed: self.times.changed,
        }
    }
}
