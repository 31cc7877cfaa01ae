//! File requests: the one way in which any tier reaches a job's workspace.
//!
//! Requests name a node, or one entry of a directory node; none carries a path. The guest resolves
//! paths and follows symbolic links itself, so the host never does. It also checks permission bits,
//! which protect nothing on the host.

use bincode::{Decode, Encode};

/// The most names, or nodes, in one request.
pub const MAX_NAMES: usize = 1024;
/// The most bytes of files in one [`Reply::Found`].
pub const MAX_READ_AHEAD: usize = 1 << 20;

/// A file of any [`Kind`]. Ids are never reused within a workspace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct NodeId(pub u64);

impl NodeId {
    /// The working directory.
    pub const WORKSPACE: Self = Self(1);
    /// `/tmp`, for a tier with no disk of its own. It counts against the quota and is never saved.
    pub const TMP: Self = Self(2);
}

/// One entry of a directory, which may or may not exist.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Place {
    /// The directory.
    pub parent: NodeId,
    /// At most 255 bytes, without `/` or NUL, and neither empty, `.` nor `..`.
    pub name: Vec<u8>,
}

/// What a node is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub enum Kind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
    /// A named pipe. The workspace holds only its name and attributes; the guest's kernel does the rest.
    Fifo,
    /// The name of a Unix socket, of which the workspace likewise holds nothing more.
    Socket,
}

impl Kind {
    /// Whether this is a FIFO or a socket.
    pub fn is_special(self) -> bool {
        matches!(self, Self::Fifo | Self::Socket)
    }
}

/// Nanoseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Timestamp(pub i64);

/// A node's attributes. Its owner is always the job's user.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub struct Attr {
    /// The node.
    pub node: NodeId,
    /// The top of the node's tree.
    pub root: NodeId,
    /// What the node is.
    pub kind: Kind,
    /// The permission bits, at most `0o7777`.
    pub mode: u16,
    /// The count of hard links.
    pub links: u32,
    /// The length in bytes.
    pub size: u64,
    /// The last access time that was set.
    pub accessed: Timestamp,
    /// When the contents last changed.
    pub modified: Timestamp,
    /// When the contents or attributes last changed.
    pub changed: Timestamp,
}

/// Attributes to change; `None` leaves one as it is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub struct AttrChange {
    /// New permission bits.
    pub mode: Option<u16>,
    /// A length to cut or extend a file to.
    pub size: Option<u64>,
    /// A new access time.
    pub accessed: Option<Timestamp>,
    /// A new modification time.
    pub modified: Option<Timestamp>,
}

/// One line of a directory listing.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Entry {
    /// The entry's name.
    pub name: Vec<u8>,
    /// The node that it names.
    pub node: NodeId,
    /// What that node is.
    pub kind: Kind,
    /// Where to go on listing after it: above zero, below 2^62, and still good when entries come
    /// and go.
    pub cursor: u64,
}

/// An operation, with the meaning and the errors of the Linux call of the like name.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Request {
    /// Finds an entry. Returns [`Reply::Attr`].
    Lookup(Place),
    /// Returns [`Reply::Attr`].
    GetAttr(NodeId),
    /// Returns the new [`Reply::Attr`].
    SetAttr(NodeId, AttrChange),
    /// Makes an empty file where nothing is, and opens it. Returns [`Reply::Attr`].
    Create { place: Place, mode: u16 },
    /// Makes a directory. Returns [`Reply::Attr`].
    MakeDirectory { place: Place, mode: u16 },
    /// Makes a symbolic link. Returns [`Reply::Attr`].
    Symlink { place: Place, target: Vec<u8> },
    /// Gives `node` one more name. Returns [`Reply::Attr`].
    Link { node: NodeId, place: Place },
    /// Returns a symbolic link's target as [`Reply::Data`].
    ReadLink(NodeId),
    /// Removes an entry that is not a directory. Returns [`Reply::Done`].
    Unlink(Place),
    /// Removes an empty directory. Returns [`Reply::Done`].
    RemoveDirectory(Place),
    /// Moves an entry, over an existing one only if `replace` is set. Returns [`Reply::Done`].
    Rename { from: Place, to: Place, replace: bool },
    /// Keeps a node alive, even without a name, until [`Request::Close`]. Returns [`Reply::Done`],
    /// or [`Errno::Io`] if the host has changed the file, whose name must then be looked up again.
    Open(NodeId),
    /// Undoes one [`Request::Open`] or [`Request::Create`]. Returns [`Reply::Done`].
    Close(NodeId),
    /// Returns `length` bytes as [`Reply::Data`], or fewer at the end of the file. `length` is at
    /// most [`MAX_CHUNK`](crate::MAX_CHUNK).
    Read { node: NodeId, offset: u64, length: u32 },
    /// Writes all of `data` or none, at the end of the file if `offset` is `None`. Returns the new
    /// [`Reply::Attr`].
    Write { node: NodeId, offset: Option<u64>, data: Vec<u8> },
    /// Returns the next few entries after `cursor` as [`Reply::Entries`], without `.` and `..`.
    /// Zero starts the listing, and no entries end it. Names that are made meanwhile are left out.
    List { node: NodeId, cursor: u64 },
    /// Returns [`Reply::Space`].
    Space,
    /// Takes in what the host has changed, and returns [`Reply::Stale`]. It returns [`Reply::Done`] if
    /// nothing is stale, and nothing will be before the next [`Forget`](crate::ToGuest::Forget).
    Refresh,
    /// Makes a node of a [special](Kind::is_special) kind. Returns [`Reply::Attr`].
    MakeSpecial { place: Place, kind: Kind, mode: u16 },
    /// Finds the first of up to [`MAX_NAMES`] names that a directory has. Returns [`Reply::Attr`].
    LookupAny { parent: NodeId, names: Vec<Vec<u8>> },
    /// Finds the first name as [`Request::Lookup`] does, and as many of the next as are there and fit.
    /// Returns [`Reply::Found`]. With `read`, files of up to [`MAX_CHUNK`](crate::MAX_CHUNK) bytes
    /// come whole, though none counts as read before a [`Request::NoteRead`].
    LookupMany { parent: NodeId, names: Vec<Vec<u8>>, read: bool },
    /// Says that a program has read these files, which came in a [`Reply::Found`]. Returns
    /// [`Reply::Done`].
    NoteRead(Vec<NodeId>),
}

impl Request {
    /// Whether a later request could tell that this one was made.
    pub fn changes_state(&self) -> bool {
        use Request::{
            GetAttr, List, Lookup, LookupAny, LookupMany, NoteRead, Read, ReadLink, Space,
        };
        !matches!(
            self,
            Lookup(_)
                | LookupAny { .. }
                | LookupMany { .. }
                | NoteRead(_)
                | GetAttr(_)
                | ReadLink(_)
                | Read { .. }
                | List { .. }
                | Space
        )
    }
}

/// The answer to a [`Request`] that succeeded.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum Reply {
    /// There is nothing to tell.
    Done,
    /// A node's attributes.
    Attr(Attr),
    /// Bytes.
    Data(Vec<u8>),
    /// Part of a listing.
    Entries(Vec<Entry>),
    /// The quota and its use.
    Space(Space),
    /// The nodes that have changed behind the guest's back since it last asked.
    Stale(Vec<Stale>),
    /// What the first few names of a [`Request::LookupMany`] stand for, in their order.
    Found(Vec<Found>),
}

/// A node that has been looked up ahead of need.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Found {
    /// The node's attributes.
    pub attr: Attr,
    /// All of a small file's bytes, if they were asked for and could be read.
    pub contents: Option<Vec<u8>>,
}

/// A node of which the guest must drop what it has cached.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub struct Stale {
    /// The top of the node's tree.
    pub root: NodeId,
    /// The node.
    pub node: NodeId,
    /// What has happened to the node.
    pub how: Staleness,
}

/// How a [`Stale`] node has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub enum Staleness {
    /// A directory may have other entries and attributes.
    Folder,
    /// A file may have other bytes.
    File,
    /// The node's name stands for another node, or for none.
    Gone,
}

/// The workspace's quota and how much of it is left.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub struct Space {
    /// The bytes that a job may write.
    pub bytes: u64,
    /// How many of those bytes are left.
    pub free_bytes: u64,
    /// The files, directories and links that a job may make.
    pub nodes: u64,
    /// How many of those nodes are left.
    pub free_nodes: u64,
}

/// Why a [`Request`] failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
#[repr(u8)]
pub enum Errno {
    /// `EPERM`
    NotPermitted = 1,
    /// `ENOENT`
    NotFound = 2,
    /// `EIO`
    Io = 5,
    /// `EBUSY`
    Busy = 16,
    /// `EEXIST`
    Exists = 17,
    /// `EXDEV`
    CrossDevice = 18,
    /// `ENOTDIR`
    NotDirectory = 20,
    /// `EISDIR`
    IsDirectory = 21,
    /// `EINVAL`
    Invalid = 22,
    /// `EFBIG`
    TooBig = 27,
    /// `ENOSPC`
    NoSpace = 28,
    /// `EROFS`
    ReadOnly = 30,
    /// `ENAMETOOLONG`
    NameTooLong = 36,
    /// `ENOTEMPTY`
    NotEmpty = 39,
}

impl Errno {
    /// The error's number on Linux.
    pub fn linux(self) -> i32 {
        self as i32
    }
}

/// The answer to a [`Request`].
pub type Result = std::result::Result<Reply, Errno>;
