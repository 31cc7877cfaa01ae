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
/// The most bytes of link targets that one request follows. A guest could otherwise make a listing
/// take hours.
const MAX_FOLLOWED: usize = 256 << 10;

/// Why a request by path was not served.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PathError {
    /// Linux's number for the error.
    Os(i32),
    /// The path leads to files that only a VM has.
    Outside,
}

impl PathError {
    /// Returns Linux's error number, unless the path has to be looked up in the VM.
    pub fn errno(&self) -> Option<rung_api::Errno> {
        match self {
            Self::Os(number) => Some(rung_api::Errno(*number)),
            Self::Outside => None,
        }
    }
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

struct PathResolver<'a> {
    workspace: &'a mut Workspace,
    mounts: &'a [Mount],
    followed: usize,
}

/// Where a path leads. The root of a tree has no place.
struct Resolved {
    place: Option<Place>,
    attr: Option<Attr>,
}

#[derive(Clone, Copy)]
struct LookupFlags {
    follows_last: bool,
    makes_parents: bool,
}

const FOLLOW: LookupFlags = LookupFlags { follows_last: true, makes_parents: false };
const NO_FOLLOW: LookupFlags = LookupFlags { follows_last: false, ..FOLLOW };

impl Workspace {
    /// Performs `action` at an absolute `path`, as a guest with these `mounts` would.
    pub fn act(&mut self, mounts: &[Mount], path: &str, action: &Action) -> Result<PathReply> {
        self.refresh();
        let done = PathResolver { workspace: self, mounts, followed: 0 }.act(path, action);
        if action.writes() {
            // A quota refusal here must not be blamed on the next cell.
            self.forget_refusals();
        }
        done
    }

    /// Whether a guest with no disk has left anything in `/tmp`.
    pub fn has_temporary_files(&self) -> bool {
        self.directory(NodeId::TMP)
            .is_ok_and(|tmp| tmp.entries.values().any(|slot| !self.is_root(slot.node)))
    }

    /// Returns how many bytes of the quota are used.
    pub fn bytes_used(&self) -> u64 {
        let space = self.disk.usage.space();
        space.bytes.saturating_sub(space.free_bytes)
    }

    /// Returns the bytes of a regular file in the working directory, unless there are more than
    /// `most`.
    pub fn contents(&mut self, path: &Path, most: u64) -> Option<Vec<u8>> {
        let id = self.resolve(path)?;
        let content =
            self.nodes.get_mut(&id)?.file_mut().ok().filter(|file| file.size() <= most)?;
        content.read(&mut self.disk, 0, content.size()).ok()
    }

    /// Returns the target of a symbolic link in the working directory, or `None` if `path` is not
    /// one.
    pub fn link_target(&mut self, path: &Path) -> Option<Vec<u8>> {
        let id = self.resolve(path)?;
        match self.handle(Request::ReadLink(id)) {
            Ok(Reply::Data(target)) => Some(target),
            _ => None,
        }
    }
}

impl PathResolver<'_> {
    fn act(&mut self, path: &str, action: &Action) -> Result<PathReply> {
        match action {
            Action::Stat => {
                let own = self.existing(path.as_bytes(), NO_FOLLOW)?;
                return self.describe(path.as_bytes(), own).map(PathReply::Entry);
            }
            Action::List => return self.list(path).map(PathReply::Entries),
            Action::Read(offset) => return self.read(path, *offset).map(PathReply::Data),
            Action::Write(offset, bytes) => self.write(path, *offset, bytes)?,
            Action::Replace => self.replace(path, &Content::default())?,
            Action::MakeFolder => {
                let found =
                    self.find(path.as_bytes(), LookupFlags { makes_parents: true, ..NO_FOLLOW })?;
                let place = found.place.ok_or(Errno::Exists)?;
                self.attr(Request::MakeDirectory { place, mode: 0o755 })?;
            }
            Action::Remove => {
                let found = self.find(path.as_bytes(), NO_FOLLOW)?;
                self.remove(found.place.ok_or(Errno::Busy)?)?;
            }
            Action::Rename(to) => {
                let from = self.find(path.as_bytes(), NO_FOLLOW)?;
                from.attr.ok_or(Errno::NotFound)?;
                let from = from.place.ok_or(Errno::Busy)?;
                let to =
                    self.find(to.as_bytes(), LookupFlags { makes_parents: true, ..NO_FOLLOW })?;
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

    /// Returns the root of the tree at the path `names`, or `None` for a folder on the way to a
    /// root.
    fn root_at(&self, names: &[&[u8]]) -> Result<Option<NodeId>> {
        let mounts = self.mounts.iter().map(|mount| (mount.path.as_str(), mount.root));
        let tmp = (!self.workspace.sharing.tmp_is_in_vm).then_some(("/tmp", NodeId::TMP));
        let mut leads_to_a_root = false;
        for (path, root) in mounts.chain([(WORKSPACE, NodeId::WORKSPACE)]).chain(tmp) {
            let own: Vec<_> = path.split('/').skip(1).map(str::as_bytes).collect();
            if own == names {
                return Ok(Some(root));
            }
            leads_to_a_root |= own.starts_with(names);
        }
        if leads_to_a_root { Ok(None) } else { Err(PathError::Outside) }
    }

    fn find(&mut self, path: &[u8], flags: LookupFlags) -> Result<Resolved> {
        let names = |path: &[u8]| -> Vec<Vec<u8>> {
            let names = path.rsplit(|byte| *byte == b'/');
            names.filter(|name| !matches!(*name, b"" | b".")).map(Vec::from).collect()
        };
        let mut pending = names(path);
        let mut links = 0;
        let mut trail: Vec<(Vec<u8>, Option<NodeId>)> = Vec::new();
        while let Some(name) = pending.pop() {
            if name == b".." {
                trail.pop();
                continue;
            }
            let Some(parent) = trail.last().and_then(|(_, node)| *node) else {
                let way: Vec<_> = trail.iter().map(|step| &step.0[..]).chain([&name[..]]).collect();
                let root = self.root_at(&way)?;
                trail.push((name, root));
                continue;
            };
            let place = Place { parent, name: name.clone() };
            let is_last = pending.is_empty();
            let attr = match self.attr(Request::Lookup(place.clone())) {
                Err(Errno::NotFound) if is_last => {
                    return Ok(Resolved { place: Some(place), attr: None });
                }
                Err(Errno::NotFound) if flags.makes_parents => {
                    self.attr(Request::MakeDirectory { place: place.clone(), mode: 0o755 })?
                }
                found => found?,
            };
            match attr.kind {
                Kind::Symlink if flags.follows_last || !is_last => {
                    let target = self.data(Request::ReadLink(attr.node))?;
                    if target.starts_with(b"/") {
                        trail.clear();
                    }
                    pending.extend(names(&target));
                    links += 1;
                    self.followed += target.len();
                    if links > MAX_LINKS || self.followed > MAX_FOLLOWED {
                        return Err(Os::LOOP.into());
                    }
                }
                _ if is_last => return Ok(Resolved { place: Some(place), attr: Some(attr) }),
                Kind::Directory => trail.push((name, Some(attr.node))),
                _ => return Err(Errno::NotDirectory.into()),
            }
        }
        let node = trail.last().and_then(|(_, node)| *node).ok_or(PathError::Outside)?;
        Ok(Resolved { place: None, attr: Some(self.attr(Request::GetAttr(node))?) })
    }

    fn existing(&mut self, path: &[u8], flags: LookupFlags) -> Result<Attr> {
        Ok(self.find(path, flags)?.attr.ok_or(Errno::NotFound)?)
    }

    /// Describes the entry at `path`, whose own attributes are `attr`. A symbolic link is described
    /// by its target.
    fn describe(&mut self, path: &[u8], mut attr: Attr) -> Result<FileInfo> {
        let mut link = None;
        if attr.kind == Kind::Symlink {
            link = Some(String::from_utf8_lossy(&self.data(Request::ReadLink(attr.node))?).into());
            self.followed += path.len();
            match (self.followed <= MAX_FOLLOWED).then(|| self.existing(path, FOLLOW)) {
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
                Kind::Symlink | Kind::Fifo | Kind::Socket => FileKind::Other,
            },
            size: attr.size,
            mode: attr.mode,
            modified: attr.modified,
            owner: USER_ID,
            group: USER_ID,
            link,
        })
    }

    /// Returns the names in a folder. Reading stops at the first page that makes them more than
    /// `most`.
    fn names(&mut self, node: NodeId, most: usize) -> Result<Vec<Vec<u8>>> {
        let mut names = Vec::new();
        let mut cursor = 0;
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
        let folder = self.existing(path.as_bytes(), FOLLOW)?;
        let mut names = self.names(folder.node, MAX_LISTED)?;
        if names.len() > MAX_LISTED {
            return Err(Os::TOOBIG.into());
        }
        names.sort();
        let describe = |name: Vec<u8>| {
            let path = [path.as_bytes(), &name].join(&b'/');
            let own = self.attr(Request::Lookup(Place { parent: folder.node, name }))?;
            self.describe(&path, own)
        };
        names.into_iter().map(describe).collect()
    }

    fn read(&mut self, path: &str, start: u64) -> Result<Vec<u8>> {
        let node = permitted(self.existing(path.as_bytes(), FOLLOW)?, 0o400)?;
        let mut bytes = Vec::new();
        let length = u32::try_from(MAX_CHUNK).unwrap_or(0);
        for done in (0..MAX_PIECE).step_by(MAX_CHUNK) {
            if bytes.len() == done {
                let offset = start.saturating_add(done as u64);
                bytes.extend(self.data(Request::Read { node, offset, length })?);
            }
        }
        Ok(bytes)
    }

    fn write(&mut self, path: &str, offset: u64, bytes: &[u8]) -> Result<()> {
        let node = match self
            .find(path.as_bytes(), LookupFlags { makes_parents: offset == 0, ..FOLLOW })?
        {
            Resolved { attr: Some(attr), .. } => permitted(attr, 0o200)?,
            Resolved { place: Some(place), .. } if offset == 0 => {
                let node = self.attr(Request::Create { place, mode: 0o644 })?.node;
                self.workspace.handle(Request::Close(node)).map(|_| node)?
            }
            _ => return Err(Errno::NotFound.into()),
        };
        if offset == 0 {
            self.attr(Request::SetAttr(node, AttrChange { size: Some(0), ..Default::default() }))?;
        }
        self.attr(Request::Write { node, offset: Some(offset), data: bytes.into() })?;
        Ok(())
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

/// Returns the node of a regular file, if it has the owner's permission `bit`.
fn permitted(attr: Attr, bit: u16) -> Result<NodeId> {
    match attr.kind {
        Kind::File if attr.mode & bit == 0 => Err(Os::ACCESS.into()),
        Kind::File => Ok(attr.node),
        Kind::Directory => Err(Errno::IsDirectory.into()),
        Kind::Symlink | Kind::Fifo | Kind::Socket => Err(Errno::Invalid.into()),
    }
}
