//! Requests by path, for a session that has no kernel. Links are followed inside the guest's trees.

mod detached;

use std::path::Path;

use rung_wire::agent::{Action, FileInfo, FileKind, MAX_LISTED, MAX_PIECE, PathReply};
use rung_wire::file::{Attr, AttrChange, Errno, Kind, NodeId, Place, Reply, Request};
use rung_wire::layout::{USER_ID, WORKSPACE};
use rung_wire::{MAX_CHUNK, Mount};
use rustix::io::Errno as Os;

pub use self::detached::DetachedFile;
use crate::content::Content;
use crate::tree::Workspace;

const MAX_LINKS: usize = 40;
/// The bytes of links that one request follows. A guest could otherwise make a listing take hours.
const MAX_FOLLOWED: usize = 256 << 10;

/// Why a request by path was not served.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PathError {
    /// Linux's number for the error.
    Os(i32),
    /// The path leads to files that only a VM has.
    Outside,
}

impl From<Errno> for PathError {
    fn from(errno: Errno) -> Self {
        Self::Os(errno.linux())
    }
}

impl From<Os> for PathError {
    fn from(errno: Os) -> Self {
        Self::Os(errno.raw_os_error())
    }
}

type Result<T> = std::result::Result<T, PathError>;

struct View<'a> {
    workspace: &'a mut Workspace,
    mounts: &'a [Mount],
    followed: usize,
}

/// Where a path leads. The top of a tree has no place.
struct Found {
    place: Option<Place>,
    attr: Option<Attr>,
}

#[derive(Clone, Copy)]
struct How {
    follows_last: bool,
    makes_parents: bool,
}

const OPEN: How = How { follows_last: true, makes_parents: false };
const ITSELF: How = How { follows_last: false, ..OPEN };

impl Workspace {
    /// Does at an absolute `path` what a guest with these `mounts` would.
    pub fn act(&mut self, mounts: &[Mount], path: &str, action: &Action) -> Result<PathReply> {
        self.refresh();
        let done = View { workspace: self, mounts, followed: 0 }.act(path, action);
        if action.writes() {
            // They were not a cell's.
            self.forget_refusals();
        }
        done
    }

    /// Whether a guest with no disk has left anything in `/tmp`.
    pub fn has_temporary_files(&self) -> bool {
        self.directory(NodeId::TMP)
            .is_ok_and(|it| it.entries.values().any(|slot| !self.is_top(slot.node)))
    }

    /// How much of its quota of bytes is taken.
    pub fn bytes_used(&self) -> u64 {
        let space = self.disk.usage.space();
        space.bytes.saturating_sub(space.free_bytes)
    }

    /// The bytes of a regular file in the working directory, unless they are more than `most`.
    pub fn contents(&mut self, path: &Path, most: u64) -> Option<Vec<u8>> {
        let id = self.resolve(path)?;
        let content = self.nodes.get_mut(&id)?.file_mut().ok().filter(|it| it.size() <= most)?;
        content.read(&mut self.disk, 0, content.size()).ok()
    }

    /// What a symbolic link in the working directory says, or `None` if `path` is not one.
    pub fn link_target(&mut self, path: &Path) -> Option<Vec<u8>> {
        let id = self.resolve(path)?;
        match self.handle(Request::ReadLink(id)) {
            Ok(Reply::Data(target)) => Some(target),
            _ => None,
        }
    }
}

impl View<'_> {
    fn act(&mut self, path: &str, action: &Action) -> Result<PathReply> {
        match action {
            Action::Stat => {
                let own = self.existing(path.as_bytes(), ITSELF)?;
                return self.describe(path.as_bytes(), own).map(PathReply::Entry);
            }
            Action::List => return self.list(path).map(PathReply::Entries),
            Action::Read(offset) => return self.read(path, *offset).map(PathReply::Data),
            Action::Write(offset, bytes) => self.write(path, *offset, bytes)?,
            Action::Replace => self.replace(path, &Content::default())?,
            Action::MakeFolder => {
                let found = self.find(path.as_bytes(), How { makes_parents: true, ..ITSELF })?;
                let place = found.place.ok_or(Errno::Exists)?;
                self.attr(Request::MakeDirectory { place, mode: 0o755 })?;
            }
            Action::Remove => {
                let found = self.find(path.as_bytes(), ITSELF)?;
                self.remove(found.place.ok_or(Errno::Busy)?)?;
            }
            Action::Rename(to) => {
                let from = self.find(path.as_bytes(), ITSELF)?;
                let from = from.attr.ok_or(Errno::NotFound).and(from.place.ok_or(Errno::Busy))?;
                let to = self.find(to.as_bytes(), How { makes_parents: true, ..ITSELF })?;
                let to = to.place.ok_or(Errno::Busy)?;
                self.workspace.handle(Request::Rename { from, to, replace: true })?;
            }
        }
        Ok(PathReply::Done)
    }

    fn attr(&mut self, request: Request) -> std::result::Result<Attr, Errno> {
        match self.workspace.handle(request)? {
            Reply::Attr(attr) => Ok(attr),
            _ => Err(Errno::Io),
        }
    }

    fn data(&mut self, request: Request) -> Result<Vec<u8>> {
        match self.workspace.handle(request)? {
            Reply::Data(bytes) => Ok(bytes),
            _ => Err(Errno::Io.into()),
        }
    }

    /// The tree whose top is at `names`, or none for a folder on the way to one.
    fn top_at(&self, names: &[&[u8]]) -> Result<Option<NodeId>> {
        let mounts = self.mounts.iter().map(|mount| (mount.path.as_str(), mount.root));
        let mut below = Err(PathError::Outside);
        for (path, root) in mounts.chain([(WORKSPACE, NodeId::WORKSPACE), ("/tmp", NodeId::TMP)]) {
            let own: Vec<_> = path.split('/').skip(1).map(str::as_bytes).collect();
            if own == names {
                return Ok(Some(root));
            }
            below = below.or(if own.starts_with(names) { Ok(None) } else { below });
        }
        below
    }

    fn find(&mut self, path: &[u8], how: How) -> Result<Found> {
        let names = |path: &[u8]| -> Vec<Vec<u8>> {
            let names = path.rsplit(|byte| *byte == b'/');
            names.filter(|name| !matches!(*name, b"" | b".")).map(Vec::from).collect()
        };
        let (mut pending, mut links) = (names(path), 0);
        let mut trail: Vec<(Vec<u8>, Option<NodeId>)> = Vec::new();
        while let Some(name) = pending.pop() {
            if name == b".." {
                trail.pop();
                continue;
            }
            let Some(parent) = trail.last().and_then(|(_, node)| *node) else {
                let way: Vec<_> = trail.iter().map(|it| &it.0[..]).chain([&name[..]]).collect();
                let top = self.top_at(&way)?;
                trail.push((name, top));
                continue;
            };
            let (place, is_last) = (Place { parent, name: name.clone() }, pending.is_empty());
            let attr = match self.attr(Request::Lookup(place.clone())) {
                Err(Errno::NotFound) if is_last => {
                    return Ok(Found { place: Some(place), attr: None });
                }
                Err(Errno::NotFound) if how.makes_parents => {
                    self.attr(Request::MakeDirectory { place: place.clone(), mode: 0o755 })?
                }
                found => found?,
            };
            match attr.kind {
                Kind::Symlink if how.follows_last || !is_last => {
                    let target = self.data(Request::ReadLink(attr.node))?;
                    trail.retain(|_| !target.starts_with(b"/"));
                    pending.extend(names(&target));
                    (links, self.followed) = (links + 1, self.followed + target.len());
                    (links <= MAX_LINKS && self.followed <= MAX_FOLLOWED)
                        .then_some(())
                        .ok_or(Os::LOOP)?;
                }
                _ if is_last => return Ok(Found { place: Some(place), attr: Some(attr) }),
                Kind::Directory => trail.push((name, Some(attr.node))),
                _ => return Err(Errno::NotDirectory.into()),
            }
        }
        let node = trail.last().and_then(|(_, node)| *node).ok_or(PathError::Outside)?;
        Ok(Found { place: None, attr: Some(self.attr(Request::GetAttr(node))?) })
    }

    fn existing(&mut self, path: &[u8], how: How) -> Result<Attr> {
        Ok(self.find(path, how)?.attr.ok_or(Errno::NotFound)?)
    }

    /// `attr` is of the entry itself.
    fn describe(&mut self, path: &[u8], mut attr: Attr) -> Result<FileInfo> {
        let mut link = None;
        if attr.kind == Kind::Symlink {
            link = Some(String::from_utf8_lossy(&self.data(Request::ReadLink(attr.node))?).into());
            self.followed += path.len();
            match (self.followed <= MAX_FOLLOWED).then(|| self.existing(path, OPEN)) {
                Some(Err(PathError::Outside)) => return Err(PathError::Outside),
                Some(Ok(target)) => attr = target,
                _ => {}
            }
        }
        let path = String::from_utf8_lossy(path);
        Ok(FileInfo {
            name: Path::new(&*path).file_name().unwrap_or_default().to_string_lossy().into(),
            kind: match attr.kind {
                Kind::File => FileKind::File,
                Kind::Directory => FileKind::Folder,
                Kind::Symlink => FileKind::Other,
            },
            size: attr.size,
            mode: attr.mode,
            modified: attr.modified,
            owner: USER_ID,
            group: USER_ID,
            link,
        })
    }

    /// At most one more than `most`.
    fn names(&mut self, node: NodeId, most: usize) -> Result<Vec<Vec<u8>>> {
        let (mut names, mut cursor) = (Vec::new(), 0);
        while names.len() <= most
            && let Reply::Entries(page) = self.workspace.handle(Request::List { node, cursor })?
            && let Some(last) = page.last()
        {
            cursor = last.cursor;
            names.extend(page.into_iter().map(|entry| entry.name));
        }
        Ok(names)
    }

    fn list(&mut self, path: &str) -> Result<Vec<FileInfo>> {
        let folder = self.existing(path.as_bytes(), OPEN)?;
        let mut names = self.names(folder.node, MAX_LISTED)?;
        (names.len() <= MAX_LISTED).then_some(()).ok_or(Os::TOOBIG)?;
        names.sort();
        let describe = |name: Vec<u8>| {
            let path = [path.as_bytes(), &name].join(&b'/');
            let own = self.attr(Request::Lookup(Place { parent: folder.node, name }))?;
            self.describe(&path, own)
        };
        names.into_iter().map(describe).collect()
    }

    fn read(&mut self, path: &str, start: u64) -> Result<Vec<u8>> {
        let node = permitted(self.existing(path.as_bytes(), OPEN)?, 0o400)?;
        let (mut bytes, length) = (Vec::new(), u32::try_from(MAX_CHUNK).unwrap_or(0));
        for done in (0..MAX_PIECE).step_by(MAX_CHUNK) {
            if bytes.len() == done {
                let offset = start.saturating_add(done as u64);
                bytes.extend(self.data(Request::Read { node, offset, length })?);
            }
        }
        Ok(bytes)
    }

    fn write(&mut self, path: &str, offset: u64, bytes: &[u8]) -> Result<()> {
        let node = match self.find(path.as_bytes(), How { makes_parents: offset == 0, ..OPEN })? {
            Found { attr: Some(attr), .. } => permitted(attr, 0o200)?,
            Found { place: Some(place), .. } if offset == 0 => {
                let node = self.attr(Request::Create { place, mode: 0o644 })?.node;
                self.workspace.handle(Request::Close(node)).map(|_| node)?
            }
            _ => return Err(Errno::NotFound.into()),
        };
        if offset == 0 {
            self.attr(Request::SetAttr(node, AttrChange { size: Some(0), ..Default::default() }))?;
        }
        Ok(self
            .attr(Request::Write { node, offset: Some(offset), data: bytes.into() })
            .map(drop)?)
    }

    fn remove(&mut self, place: Place) -> Result<()> {
        let mut pending = vec![place];
        while let Some(place) = pending.pop() {
            let Attr { node: parent, kind, .. } = self.attr(Request::Lookup(place.clone()))?;
            let inside = if kind == Kind::Directory { self.names(parent, 0)? } else { Vec::new() };
            if !inside.is_empty() {
                pending.push(place);
                pending.extend(inside.into_iter().map(|name| Place { parent, name }));
            } else if kind == Kind::Directory {
                self.workspace.handle(Request::RemoveDirectory(place))?;
            } else {
                self.workspace.handle(Request::Unlink(place))?;
            }
        }
        Ok(())
    }
}

/// A regular file that has the owner's permission `bit`.
fn permitted(attr: Attr, bit: u16) -> Result<NodeId> {
    match attr.kind {
        Kind::File if attr.mode & bit == 0 => Err(Os::ACCESS.into()),
        Kind::File => Ok(attr.node),
        _ => Err(Errno::IsDirectory.into()),
    }
}
