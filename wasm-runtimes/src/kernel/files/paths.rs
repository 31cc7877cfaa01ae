//! Following a path, to open it, to enter it or to execute it.

use std::sync::Arc;

use rung_wire::file::{self, Request};
use wasmtime_wasi::p1::types::Filetype;

use super::open_file::{O_LARGEFILE, Object, OpenFile};
use super::{ProcessFiles, attributes, check_flags, table};
use crate::host::tree::{Device, Node, Opening, Trail, Tree, needs_vm};
use crate::host::walk::{Found, Parent, check_path};
use crate::kernel::{Errno, Error, ProcessMemory, Result, int};

/// The argument that stands for the working directory.
pub const CWD: u64 = (libc::AT_FDCWD as i64).cast_unsigned();
/// The bytes of a program that Linux looks at to tell its format.
const HEAD: u32 = 256;
/// The flags that matter only while a file is being opened.
const OPENING_FLAGS: i32 =
    libc::O_CREAT | libc::O_EXCL | libc::O_NOCTTY | libc::O_TRUNC | libc::O_CLOEXEC;
const PATH_FLAGS: i32 = libc::O_PATH | libc::O_DIRECTORY | libc::O_NOFOLLOW;
const KNOWN_FLAGS: i32 = OPENING_FLAGS
    | PATH_FLAGS
    | O_LARGEFILE
    | libc::O_ACCMODE
    | libc::O_APPEND
    | libc::O_NONBLOCK
    | libc::O_SYNC;

/// A path, and the descriptor of the folder that it starts from.
pub struct At {
    pub folder: u64,
    pub path: Vec<u8>,
}

impl At {
    pub fn read(memory: &ProcessMemory<'_>, folder: u64, address: u64) -> Result<Self> {
        Ok(Self { folder, path: memory.path(address)? })
    }
}

/// A file that the job may execute.
pub struct ExecutableFile {
    /// If it is one of the image's files: its path, with no symbolic link in it.
    pub system_path: Option<Vec<u8>>,
    /// Its first 256 bytes, unless only the VM has them.
    pub head: Option<Vec<u8>>,
}

impl ProcessFiles {
    fn folder_of(&self, fd: u64) -> Result<&Arc<OpenFile>> {
        if int(fd) == libc::AT_FDCWD { Ok(&self.folder) } else { self.any_file(fd) }
    }

    pub(super) async fn parent(&self, tree: &mut Tree, at: &At) -> Result<Parent> {
        check_path(&at.path)?;
        let is_absolute = at.path.starts_with(b"/");
        let trail = if is_absolute { vec![Tree::ROOT] } else { self.folder_of(at.folder)?.trail() };
        if trail.is_empty() {
            return Err(Errno::NOTDIR.into());
        }
        Ok(tree.parent(trail, &at.path).await?)
    }

    async fn find(&self, tree: &mut Tree, at: &At, follow: bool) -> Result<Found> {
        let parent = self.parent(tree, at).await?;
        Ok(tree.finish(parent, follow, false).await?)
    }

    /// Returns the file behind a link in `/proc/self/fd`.
    fn behind_link(&self, fd: u32) -> Result<&Arc<OpenFile>> {
        Ok(&self.table.get(fd).map_err(|_| Errno::NOENT)?.file)
    }

    /// Returns what a path leads to. `flags` may have `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
    pub(super) async fn object(&self, tree: &mut Tree, at: &At, flags: i32) -> Result<Object> {
        if at.path.is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
            return Ok(self.folder_of(at.folder)?.object.clone());
        }
        match self.find(tree, at, flags & libc::AT_SYMLINK_NOFOLLOW == 0).await?.existing()? {
            Node::Device(Device::Descriptor(fd)) => Ok(self.behind_link(fd)?.object.clone()),
            node => Ok(Object::Node(node)),
        }
    }

    pub(super) async fn open(&mut self, at: At, flags: i32, mode: u64) -> Result<u64> {
        let close_on_exec = flags & libc::O_CLOEXEC != 0;
        let flags = if flags & libc::O_PATH != 0 { flags & PATH_FLAGS } else { flags };
        check_flags("open", flags, KNOWN_FLAGS)?;
        let has = |flag: i32| flags & flag == flag;
        if has(libc::O_ACCMODE) {
            return Err(Error::unsupported("opening a file for neither reading nor writing"));
        } else if has(libc::O_CREAT | libc::O_DIRECTORY) {
            return Err(Errno::INVAL.into());
        }
        check_path(&at.path)?;
        let fd = self.table.vacant(0, self.open_files_limit)?;
        let how = Opening {
            read: !has(libc::O_WRONLY),
            write: has(libc::O_WRONLY) || has(libc::O_RDWR),
            truncate: has(libc::O_TRUNC),
            follow: !has(libc::O_NOFOLLOW),
            must_be_directory: has(libc::O_DIRECTORY),
            create: has(libc::O_CREAT).then(|| attributes::permissions(mode) & !self.umask),
            exclusive: has(libc::O_EXCL),
        };
        let mut tree = self.system.tree().await;
        let file = if has(libc::O_PATH) {
            self.open_path(&mut tree, &at, how, flags).await?
        } else {
            self.open_file(&mut tree, &at, how, flags & !OPENING_FLAGS | O_LARGEFILE).await?
        };
        drop(tree);
        self.table.set(fd, file, close_on_exec)
    }

    async fn open_file(
        &self,
        tree: &mut Tree,
        at: &At,
        how: Opening,
        flags: i32,
    ) -> Result<Arc<OpenFile>> {
        let parent = self.parent(tree, at).await?;
        let (node, trail) = match tree.open(parent, how).await? {
            (Node::Device(Device::Descriptor(fd)), _) => {
                return self.reopen(tree, self.behind_link(fd)?, how, flags).await;
            }
            // No process has a terminal.
            (Node::Device(Device::Terminal), _) => return Err(Errno::NXIO.into()),
            opened => opened,
        };
        let file = OpenFile::on_node(&self.system, node, trail, flags, 0)?;
        if how.truncate {
            attributes::check_keeps_set_id(tree, node).await?;
        }
        Ok(file)
    }

    /// Opens the file that `other` has open, as a path through `/dev/fd` does.
    async fn reopen(
        &self,
        tree: &mut Tree,
        other: &OpenFile,
        how: Opening,
        flags: i32,
    ) -> Result<Arc<OpenFile>> {
        let is_other_end = (how.read, how.write) != (other.is_readable(), other.is_writable());
        match &other.object {
            object if object.is_pipe() && how.must_be_directory => Err(Errno::NOTDIR.into()),
            Object::Pipe(pipe) => OpenFile::on_pipe(&self.system, pipe, flags),
            object if object.is_pipe() && is_other_end => {
                Err(Error::unsupported("the other end of the job's stream"))
            }
            Object::Node(_) if other.flags() & libc::O_PATH != 0 => {
                Err(needs_vm(b"/dev/fd").into())
            }
            Object::Node(node) => {
                tree.open_existing(*node, how).await?;
                OpenFile::on_node(&self.system, *node, other.trail(), flags, 0)
            }
        }
    }

    /// Opens a mere path, for which no permission is needed.
    async fn open_path(
        &self,
        tree: &mut Tree,
        at: &At,
        how: Opening,
        flags: i32,
    ) -> Result<Arc<OpenFile>> {
        let found = self.find(tree, at, how.follow).await?;
        let node = found.existing()?;
        match node {
            Node::Device(Device::Descriptor(fd))
                if self.behind_link(fd)?.is_folder() || !how.must_be_directory =>
            {
                return Err(needs_vm(&at.path).into());
            }
            _ if how.must_be_directory && !tree.is_directory(node) => {
                return Err(Errno::NOTDIR.into());
            }
            Node::Work(node, _) => tree.link.open_node(node),
            _ => {}
        }
        let trail = if tree.is_directory(node) { found.into_trail() } else { Vec::new() };
        OpenFile::on_node(&self.system, node, trail, flags, 0)
    }

    pub(super) async fn find_folder(&self, tree: &mut Tree, path: &[u8]) -> Result<Trail> {
        let found = self.find(tree, &At { folder: CWD, path: path.into() }, true).await?;
        match found.existing()? {
            Node::Device(Device::Descriptor(_)) => Err(needs_vm(path).into()),
            node if tree.is_directory(node) => Ok(found.into_trail()),
            _ => Err(Errno::NOTDIR.into()),
        }
    }

    pub(super) async fn chdir(&mut self, path: &[u8]) -> Result<u64> {
        let trail = self.find_folder(&mut *self.system.tree().await, path).await?;
        self.enter(trail).await
    }

    pub(super) async fn fchdir(&mut self, fd: u64) -> Result<u64> {
        let trail = self.table.get(table::number(fd))?.file.trail();
        self.enter(trail).await
    }

    async fn enter(&mut self, trail: Trail) -> Result<u64> {
        let node = *trail.last().ok_or(Errno::NOTDIR)?;
        self.system.tree().await.permit(node, 0o100).await?;
        self.folder = OpenFile::working_folder(&self.system, trail)?;
        Ok(0)
    }

    pub(super) async fn getcwd(
        &self,
        memory: &mut ProcessMemory<'_>,
        address: u64,
        room: u64,
    ) -> Result<u64> {
        let mut path = self.system.tree().await.path_of(&self.folder.trail()).await?;
        path.push(0);
        if path.len() > 4096 {
            return Err(Error::unsupported("so long a working directory"));
        } else if path.len() as u64 > room {
            return Err(Errno::RANGE.into());
        }
        memory.write(address, &path).map(|()| path.len() as u64)
    }

    pub(super) async fn find_executable(&self, path: &[u8]) -> Result<ExecutableFile> {
        let tree = &mut *self.system.tree().await;
        let found = self.find(tree, &At { folder: CWD, path: path.into() }, true).await?;
        let node = found.existing()?;
        if matches!(node, Node::Device(Device::Descriptor(_))) {
            return Err(needs_vm(path).into());
        } else if tree.filetype(node) != Filetype::RegularFile {
            return Err(Errno::ACCESS.into());
        }
        tree.permit(node, 0o100).await?;
        match node {
            // Linux gives `ETXTBSY` for as long as a writer is left, or else runs it.
            Node::Work(node, _) if tree.link.may_be_open_for_writing(node) => {
                Err(Error::unsupported("running a file that is open for writing"))
            }
            Node::Work(node, file::Kind::File) => {
                let start = tree.link.request_data(Request::Read { node, offset: 0, length: HEAD });
                Ok(ExecutableFile { system_path: None, head: Some(start.await?) })
            }
            Node::System(record) => {
                let system_path = Some(tree.path_of(&found.into_trail()).await?);
                let known = tree.attributes(node).filter(|attributes| attributes.has_contents);
                let start = tree.pack.contents(record).iter().take(HEAD as usize).copied();
                Ok(ExecutableFile { system_path, head: known.map(|_| start.collect()) })
            }
            _ => Err(Errno::ACCESS.into()),
        }
    }
}
