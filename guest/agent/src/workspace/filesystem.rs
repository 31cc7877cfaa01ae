//! FUSE operations as file requests.
//!
//! No operation waits: each hands its reply to the [`Router`], so many can be under way at once. One
//! that is left out gets `ENOSYS`, and the kernel then does without it: it keeps locks itself, and
//! counts a flush or an fsync as done, which is true since writes go straight through.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fuser::{
    BsdFileFlags, Errno, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo,
    InitFlags, KernelConfig, LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate,
    ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyOpen, ReplyStatfs, ReplyWrite,
    Request as Caller, TimeOrNow, WriteFlags,
};
use rung_wire::file::{self, AttrChange, Kind, NodeId, Place, Reply, Request};

use super::caches::Caches;
use super::convert::{ABSENT, DOTS, TRANSFER, file_attr, file_type, permissions, timestamp};
use super::router::Router;
use crate::init::hosted::is_gvisor;

/// Ids are never reused, so they need no generation, and an open file needs no handle.
const GENERATION: Generation = Generation(0);
const HANDLE: FileHandle = FileHandle(0);
const KEEP_PAGES: FopenFlags = FopenFlags::FOPEN_KEEP_CACHE;

/// One tree of the host's workspace.
#[derive(Clone)]
pub struct Remote {
    router: Router,
    root: NodeId,
    caches: Arc<Caches>,
}

impl Remote {
    pub fn new(router: Router, root: NodeId, caches: Arc<Caches>) -> Self {
        Self { router, root, caches }
    }

    /// Node ids serve as inode numbers, except that every mount's top has the same number.
    fn node(&self, inode: INodeNo) -> NodeId {
        if inode == INodeNo::ROOT { self.root } else { NodeId(inode.0) }
    }

    fn place(&self, parent: INodeNo, name: &OsStr) -> Place {
        Place { parent: self.node(parent), name: name.as_bytes().into() }
    }

    fn ask(&self, request: Request, answer: impl FnOnce(file::Result) + Send + 'static) {
        super::hosted::count_call();
        self.router.send(request, Box::new(answer));
    }

    fn ask_entry(&self, request: Request, reply: ReplyEntry) {
        let caches = self.caches.clone();
        self.ask(request, move |result| answer_entry(&caches, result, reply));
    }

    fn is_gone(&self, inode: INodeNo) -> bool {
        self.caches.is_gone(self.node(inode))
    }

    fn ask_data(&self, request: Request, reply: ReplyData) {
        self.ask(request, |result| match result {
            Ok(Reply::Data(data)) => reply.data(&data),
            other => reply.error(errno(&other)),
        });
    }

    fn ask_done(&self, request: Request, reply: ReplyEmpty) {
        self.ask(request, |result| match result {
            Ok(Reply::Done) => reply.ok(),
            other => reply.error(errno(&other)),
        });
    }
}

/// How long the kernel may keep what it learns. It is made to forget what the host changes, which
/// gVisor does only with time.
pub fn lifetime() -> Duration {
    if is_gvisor() { Duration::from_millis(200) } else { Duration::from_secs(365 * 24 * 60 * 60) }
}

fn answer_entry(caches: &Caches, result: file::Result, reply: ReplyEntry) {
    let Ok(Reply::Attr(attr)) = result else { return reply.error(errno(&result)) };
    caches.remember(&attr);
    reply.entry(&lifetime(), &file_attr(&attr), GENERATION);
}

fn answer_attr(caches: &Caches, result: file::Result, reply: ReplyAttr) {
    let Ok(Reply::Attr(attr)) = result else { return reply.error(errno(&result)) };
    caches.remember(&attr);
    // A path that still leads to a node that is gone must not find these.
    let lifetime = if caches.is_gone(attr.node) { Duration::ZERO } else { lifetime() };
    reply.attr(&lifetime, &file_attr(&attr));
}

/// The error for an answer that is not the expected kind of success.
fn errno(result: &file::Result) -> Errno {
    result.as_ref().err().map_or(Errno::EIO, |errno| Errno::from_i32(errno.linux()))
}

/// Whether the node that a path led to has been replaced since. On `ESTALE`, Linux looks again.
fn is_outdated(result: &file::Result) -> bool {
    matches!(result, Err(file::Errno::NotFound | file::Errno::Io)) && !is_gvisor()
}

impl Filesystem for Remote {
    fn init(&mut self, _: &Caller, config: &mut KernelConfig) -> io::Result<()> {
        let wanted = InitFlags::FUSE_PARALLEL_DIROPS
            | InitFlags::FUSE_CACHE_SYMLINKS
            | InitFlags::FUSE_NO_OPENDIR_SUPPORT;
        config
            .add_capabilities(if is_gvisor() { InitFlags::empty() } else { wanted })
            .map_err(|missing| io::Error::other(format!("the kernel lacks {missing:?}")))?;
        config
            .set_max_write(TRANSFER)
            .map_err(|most| io::Error::other(format!("a write holds at most {most} bytes")))?;
        Ok(())
    }

    fn lookup(&self, _: &Caller, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        if self.is_gone(parent) {
            return reply.error(Errno::ESTALE);
        }
        if parent == INodeNo::ROOT
            && let Some(top) = self.router.replay_top(self.root, name.as_bytes())
        {
            return self.ask_entry(Request::GetAttr(top), reply);
        }
        let caches = self.caches.clone();
        self.ask(Request::Lookup(self.place(parent, name)), move |result| match result {
            // gVisor would take that for a file.
            Err(file::Errno::NotFound) if !is_gvisor() => {
                answer_entry(&caches, Ok(Reply::Attr(ABSENT)), reply)
            }
            other => answer_entry(&caches, other, reply),
        });
    }

    fn forget(&self, _: &Caller, inode: INodeNo, _lookups: u64) {
        self.caches.forget(self.node(inode));
    }

    fn getattr(&self, _: &Caller, inode: INodeNo, file: Option<FileHandle>, reply: ReplyAttr) {
        if file.is_none() && self.is_gone(inode) {
            return reply.error(Errno::ESTALE);
        }
        let node = self.node(inode);
        let caches = self.caches.clone();
        self.ask(Request::GetAttr(node), move |result| {
            let result =
                result.or_else(|error| caches.unlinked(node).map(Reply::Attr).ok_or(error));
            answer_attr(&caches, result, reply);
        });
    }

    // Every node stays the job's user's. Only root can ask for another owner, which has no effect.
    fn setattr(
        &self,
        _: &Caller,
        inode: INodeNo,
        mode: Option<u32>,
        _uid: Option<u32>,
        _gid: Option<u32>,
        size: Option<u64>,
        accessed: Option<TimeOrNow>,
        modified: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let change = AttrChange {
            mode: mode.map(permissions),
            size,
            accessed: accessed.map(timestamp),
            modified: modified.map(timestamp),
        };
        let caches = self.caches.clone();
        let request = Request::SetAttr(self.node(inode), change);
        self.ask(request, move |result| answer_attr(&caches, result, reply));
    }

    fn readlink(&self, _: &Caller, inode: INodeNo, reply: ReplyData) {
        self.ask_data(Request::ReadLink(self.node(inode)), reply);
    }

    fn mknod(
        &self,
        _: &Caller,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _umask: u32,
        _device: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let kind = match mode & libc::S_IFMT {
            libc::S_IFREG => Kind::File,
            // gVisor would treat a FIFO or a socket on FUSE as a regular file.
            libc::S_IFIFO if !is_gvisor() => Kind::Fifo,
            libc::S_IFSOCK if !is_gvisor() => Kind::Socket,
            _ => return reply.error(Errno::EPERM),
        };
        let place = self.place(parent, name);
        let mode = permissions(mode);
        if kind.is_special() {
            return self.ask_entry(Request::MakeSpecial { place, kind, mode }, reply);
        }
        let remote = self.clone();
        self.ask(Request::Create { place, mode }, move |created| match created {
            Ok(Reply::Attr(attr)) => {
                let caches = remote.caches.clone();
                remote
                    .ask(Request::Close(attr.node), move |_| answer_entry(&caches, created, reply));
            }
            other => reply.error(errno(&other)),
        });
    }

    fn mkdir(
        &self,
        _: &Caller,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _umask: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let place = self.place(parent, name);
        let mode = permissions(mode);
        self.ask_entry(Request::MakeDirectory { place, mode }, reply);
    }

    fn unlink(&self, _: &Caller, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.ask_done(Request::Unlink(self.place(parent, name)), reply);
    }

    fn rmdir(&self, _: &Caller, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.ask_done(Request::RemoveDirectory(self.place(parent, name)), reply);
    }

    fn symlink(
        &self,
        _: &Caller,
        parent: INodeNo,
        name: &OsStr,
        target: &Path,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let place = self.place(parent, name);
        let target = target.as_os_str().as_bytes().into();
        self.ask_entry(Request::Symlink { place, target }, reply);
    }

    fn rename(
        &self,
        _: &Caller,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        if !RenameFlags::RENAME_NOREPLACE.contains(flags) {
            return reply.error(Errno::EINVAL);
        }
        let from = self.place(parent, name);
        let to = self.place(new_parent, new_name);
        self.ask_done(Request::Rename { from, to, replace: flags.is_empty() }, reply);
    }

    fn link(&self, _: &Caller, inode: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.ask_entry(
            Request::Link { node: self.node(inode), place: self.place(parent, name) },
            reply,
        );
    }

    fn open(&self, _: &Caller, inode: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        if self.is_gone(inode) {
            return reply.error(Errno::ESTALE);
        }
        let node = self.node(inode);
        let flags = if self.caches.take_rewritten(node) { FopenFlags::empty() } else { KEEP_PAGES };
        self.ask(Request::Open(node), move |result| match result {
            Ok(Reply::Done) => reply.opened(HANDLE, flags),
            other if is_outdated(&other) => reply.error(Errno::ESTALE),
            other => reply.error(errno(&other)),
        });
    }

    fn create(
        &self,
        _: &Caller,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _umask: u32,
        _flags: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        let request = Request::Create { place: self.place(parent, name), mode: permissions(mode) };
        self.ask(request, |result| match result {
            Ok(Reply::Attr(attr)) => {
                reply.created(&lifetime(), &file_attr(&attr), GENERATION, HANDLE, KEEP_PAGES);
            }
            other => reply.error(errno(&other)),
        });
    }

    fn read(
        &self,
        _: &Caller,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        length: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        self.ask_data(Request::Read { node: self.node(inode), offset, length }, reply);
    }

    // The kernel knows every file's length, so the offset is right for `O_APPEND` too.
    fn write(
        &self,
        _: &Caller,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        data: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let Ok(length) = u32::try_from(data.len()) else { return reply.error(Errno::EINVAL) };
        let request =
            Request::Write { node: self.node(inode), offset: Some(offset), data: data.into() };
        self.ask(request, move |result| match result {
            Ok(Reply::Attr(_)) => reply.written(length),
            other => reply.error(errno(&other)),
        });
    }

    fn release(
        &self,
        _: &Caller,
        inode: INodeNo,
        _: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _flush: bool,
        reply: ReplyEmpty,
    ) {
        self.ask_done(Request::Close(self.node(inode)), reply);
    }

    // The kernel then opens folders without asking, and caches their listings. gVisor does neither.
    fn opendir(&self, _: &Caller, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        if is_gvisor() {
            reply.opened(HANDLE, FopenFlags::empty())
        } else {
            reply.error(Errno::ENOSYS)
        }
    }

    fn readdir(
        &self,
        _: &Caller,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let request = Request::List { node: self.node(inode), cursor: offset.saturating_sub(DOTS) };
        self.ask(request, move |result| {
            let Ok(Reply::Entries(entries)) = result else { return reply.error(errno(&result)) };
            // The kernel resolves `..` itself; the number that is listed for it is not used.
            let dots = [(1, "."), (DOTS, "..")].into_iter().filter(|&(next, _)| next > offset);
            let dots = dots.map(|(next, name)| (inode, next, FileType::Directory, name.as_ref()));
            let entries = entries.iter().map(|entry| {
                let name = OsStr::from_bytes(&entry.name);
                (INodeNo(entry.node.0), entry.cursor + DOTS, file_type(entry.kind), name)
            });
            for (inode, next, kind, name) in dots.chain(entries) {
                let is_full = reply.add(inode, next, kind, name);
                if is_full {
                    break;
                }
            }
            reply.ok();
        });
    }

    fn statfs(&self, _: &Caller, _: INodeNo, reply: ReplyStatfs) {
        const BLOCK: u32 = 4096;
        const LONGEST_NAME: u32 = 255;
        self.ask(Request::Space, |result| {
            let Ok(Reply::Space(space)) = result else { return reply.error(errno(&result)) };
            let [all, free] = [space.bytes, space.free_bytes].map(|n| n / u64::from(BLOCK));
            reply.statfs(
                all,
                free,
                free,
                space.nodes,
                space.free_nodes,
                BLOCK,
                LONGEST_NAME,
                BLOCK,
            );
        });
    }
}
