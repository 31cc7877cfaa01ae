//! Open files, and the calls that take a descriptor.

use bincode::{Decode, Encode};
use rung_wire::file::{self, AttrChange, NodeId, Request};
use rung_wire::{FromGuest, MAX_CHUNK, Need};
use wasmtime_wasi::p1::types::{Errno, Fd, Fdflags, Fdstat, Filetype, Rights, Whence};

use super::tree::{Device, DirEntry, Node, Trail, Tree, inode};
use super::{Climb, Host, Journal, LinuxChanges, Result};

/// Where an interpreter's paths start: the root, until it changes directory. `python/c/directory.c`
/// has the same.
pub const ROOT_FD: u32 = 1024;
/// The cursors that follow `.` and `..`, which are above all of the workspace's.
const AFTER_DOT: u64 = 1 << 62;
const AFTER_DOTS: u64 = AFTER_DOT + 1;
/// What every SQLite database that is not empty starts with.
const SQLITE_HEADER: &[u8] = b"SQLite format 3\0";

#[derive(Clone, Encode, Decode)]
pub struct OpenFile {
    pub node: Node,
    /// For a directory, the way to it; else empty.
    pub trail: Trail,
    pub offset: u64,
    pub readable: bool,
    pub writable: bool,
    /// WASI's `fdflags`.
    flags: u16,
}

impl OpenFile {
    pub fn new(node: Node, readable: bool, writable: bool) -> Self {
        Self { node, trail: Vec::new(), offset: 0, readable, writable, flags: 0 }
    }

    pub fn folder(node: Node, trail: Trail) -> Self {
        Self { trail, ..Self::new(node, true, false) }
    }

    pub fn flags(&self) -> Fdflags {
        Fdflags::from_bits_truncate(self.flags)
    }

    pub fn set_flags(&mut self, flags: Fdflags) {
        self.flags = flags.bits();
    }
}

#[derive(Clone, Encode, Decode)]
pub struct Descriptors {
    table: Vec<Option<OpenFile>>,
    /// What [`ROOT_FD`] stands for.
    working_folder: OpenFile,
}

impl Default for Descriptors {
    fn default() -> Self {
        let stream =
            |device, is_input: bool| OpenFile::new(Node::Device(device), is_input, !is_input);
        let root = OpenFile::folder(Tree::ROOT, vec![Tree::ROOT]);
        let streams = [(Device::Stdin, true), (Device::Stdout, false), (Device::Stderr, false)];
        let table = streams.map(|(device, is_input)| Some(stream(device, is_input))).into();
        Self { table, working_folder: root }
    }
}

impl Descriptors {
    pub fn get(&mut self, fd: Fd) -> Result<&mut OpenFile> {
        match u32::from(fd) {
            ROOT_FD => Ok(&mut self.working_folder),
            fd => {
                Ok(self.table.get_mut(fd as usize).and_then(Option::as_mut).ok_or(Errno::Badf)?)
            }
        }
    }

    /// Makes `fd` stand for `open`, or for nothing. It closes no node.
    pub fn set(&mut self, fd: u32, open: Option<OpenFile>) {
        if fd < ROOT_FD {
            self.table.resize(self.table.len().max(fd as usize + 1), None);
            self.table[fd as usize] = open;
        }
    }

    /// Forgets every descriptor. It closes no node.
    pub fn clear(&mut self) {
        self.table.clear();
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &OpenFile)> {
        (0..).zip(&self.table).filter_map(|(fd, slot)| Some((fd, slot.as_ref()?)))
    }

    /// Returns the lowest free descriptor under `limit`, and its slot.
    pub fn vacant(&mut self, limit: usize) -> Result<(Fd, &mut Option<OpenFile>)> {
        if self.table.len() < limit && self.table.iter().all(Option::is_some) {
            self.table.push(None);
        }
        let free = (0u32..).zip(&mut self.table).find(|(_, slot)| slot.is_none());
        Ok(free.map(|(fd, slot)| (fd.into(), slot)).ok_or(Errno::Mfile)?)
    }

    /// Corrects the trail of each open folder that `moved`, or is in it. `above` leads to its new place.
    pub fn follow_move(&mut self, moved: Node, above: &Trail) {
        for open in self.table.iter_mut().flatten().chain([&mut self.working_folder]) {
            if let Some(depth) = open.trail.iter().position(|node| *node == moved) {
                open.trail.splice(..depth, above.iter().copied());
            }
        }
    }
}

impl Host {
    /// Makes standard input look like `/dev/null`, or like a pipe again.
    pub fn set_no_input(&mut self, has_no_input: bool) {
        self.tree.has_no_input = has_no_input;
    }

    /// Returns the nodes that the instance has open in the workspace, each as often as it is open.
    pub fn open_nodes(&self) -> Vec<NodeId> {
        let node = |open: &OpenFile| match open.node {
            Node::Work(node, _) => Some(node),
            _ => None,
        };
        // Entering the working directory does not open it, since it cannot be removed.
        let entered = node(&self.descriptors.working_folder).filter(|id| *id != NodeId::WORKSPACE);
        self.descriptors.table.iter().flatten().filter_map(node).chain(entered).collect()
    }

    /// Whether any open file may be an SQLite database. The instance may then hold locks on it, which
    /// nobody else can see. A new database is an empty file until its first commit.
    pub async fn has_open_database(&mut self) -> Result<bool> {
        let link = &mut self.tree.link;
        link.begin(&LinuxChanges::default());
        link.journal = Journal::Off;
        let length = u32::try_from(SQLITE_HEADER.len())?;
        for open in self.descriptors.table.iter().flatten().filter(|open| open.readable) {
            let Node::Work(node, file::Kind::File) = open.node else { continue };
            let start = link.request_data(Request::Read { node, offset: 0, length }).await?;
            if start == SQLITE_HEADER || (start.is_empty() && open.writable) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn close(&mut self, fd: Fd) -> Result<()> {
        if self.is_in_kernel(fd) {
            return self.close_in_kernel(fd).await;
        }
        let open = self.descriptors.table.get_mut(u32::from(fd) as usize).and_then(Option::take);
        self.preopens.retain(|(preopen, _)| *preopen != fd);
        match open.ok_or(Errno::Badf)?.node {
            Node::Work(node, _) => self.tree.link.notify(Request::Close(node)).await,
            _ => Ok(()),
        }
    }

    /// Returns another descriptor for an open folder, with which the C library lists it.
    pub(super) async fn duplicate_folder(&mut self, fd: Fd) -> Result<Fd> {
        let open = self.descriptors.get(fd)?.clone();
        if open.trail.is_empty() {
            return Err(Errno::Notdir.into());
        }
        let (copy, slot) = self.descriptors.vacant(self.open_files)?;
        if let Node::Work(node, _) = slot.insert(open).node {
            self.tree.link.notify(Request::Open(node)).await?;
        }
        Ok(copy)
    }

    /// Fails as even a read of no bytes would.
    pub(super) fn check_readable(&mut self, fd: Fd) -> Result<()> {
        let open = self.descriptors.get(fd)?;
        if !open.readable {
            return Err(Errno::Badf.into());
        } else if !open.trail.is_empty() {
            return Err(Errno::Isdir.into());
        }
        Ok(())
    }

    /// Closes `to`, and moves `from` there.
    pub(super) async fn renumber(&mut self, from: Fd, to: Fd) -> Result<()> {
        let [source, target] = [from, to].map(|fd| u32::from(fd) as usize);
        if [source, target]
            .iter()
            .any(|at| !matches!(self.descriptors.table.get(*at), Some(Some(_))))
        {
            return Err(Errno::Badf.into());
        }
        if from != to {
            self.close(to).await?;
            self.descriptors.table.swap(source, target);
            for (fd, _) in self.preopens.iter_mut().filter(|(fd, _)| *fd == from) {
                *fd = to;
            }
        }
        Ok(())
    }

    pub(super) fn describe(&mut self, fd: Fd) -> Result<Fdstat> {
        self.refresh(fd)?;
        let open = self.descriptors.get(fd)?;
        let mut rights = Rights::all();
        rights.set(Rights::FD_READ | Rights::FD_READDIR, open.readable);
        rights.set(Rights::FD_WRITE, open.writable);
        if self.is_command && !open.trail.is_empty() {
            rights.remove(Rights::FD_SEEK | Rights::FD_TELL);
            rights.remove(Rights::FD_FILESTAT_SET_SIZE | Rights::PATH_FILESTAT_SET_SIZE);
        }
        Ok(Fdstat {
            fs_filetype: self.tree.filetype(open.node),
            fs_flags: open.flags(),
            fs_rights_base: rights,
            fs_rights_inheriting: Rights::all(),
        })
    }

    /// Reads at `offset`, or at the descriptor's own offset, which then moves.
    pub(super) async fn read(
        &mut self,
        fd: Fd,
        length: u32,
        offset: Option<u64>,
    ) -> Result<Vec<u8>> {
        if self.is_in_kernel(fd) {
            return self.read_in_kernel(fd, length, offset).await;
        }
        let open = self.descriptors.get(fd)?;
        let start = offset.unwrap_or(open.offset);
        let may_not_wait = self.is_command && open.flags().contains(Fdflags::NONBLOCK);
        let mut bytes = match open.node {
            _ if !open.readable => return Err(Errno::Badf.into()),
            _ if self.tree.is_pipe(open.node) && offset.is_some() => {
                return Err(Errno::Spipe.into());
            }
            node if self.tree.filetype(node) == Filetype::Directory => {
                return Err(Errno::Isdir.into());
            }
            Node::System(record) if self.tree.linux_changes.affects_file(record) => {
                let name = String::from_utf8_lossy(self.tree.pack.name(record));
                return Err(Climb::new(Need::Files, format!("{name} needs the VM's files")).into());
            }
            Node::System(record) => {
                let contents = self.tree.pack.contents(record);
                let rest = usize::try_from(start).ok().and_then(|start| contents.get(start..));
                rest.map_or(Vec::new(), |rest| rest[..rest.len().min(length as usize)].into())
            }
            Node::Work(node, _) => {
                self.tree.link.request_data(Request::Read { node, offset: start, length }).await?
            }
            Node::Device(Device::Stdin)
                if may_not_wait && !self.tree.link.input().is_ready().await =>
            {
                return Err(Errno::Again.into());
            }
            Node::Device(Device::Stdin) => self.tree.link.read_stdin(length as usize).await?,
            Node::Device(Device::Zero | Device::Random) => vec![0; length as usize],
            Node::Device(_) | Node::MountParent(_) => Vec::new(),
        };
        if offset.is_none() {
            open.offset = start.saturating_add(bytes.len() as u64);
        }
        if open.node == Node::Device(Device::Random) {
            self.fill_with_entropy(&mut bytes)?;
        }
        Ok(bytes)
    }

    /// Writes all of `data`, at most [`MAX_CHUNK`] bytes; `offset` is as for [`Host::read`].
    pub(super) async fn write(&mut self, fd: Fd, data: Vec<u8>, offset: Option<u64>) -> Result<()> {
        debug_assert!(data.len() <= MAX_CHUNK);
        let open = self.descriptors.get(fd)?;
        let is_pipe = self.tree.is_pipe(open.node);
        let link = &mut self.tree.link;
        match open.node {
            _ if !open.writable => Err(Errno::Badf.into()),
            _ if is_pipe && offset.is_some() => Err(Errno::Spipe.into()),
            Node::Device(Device::Stdout) => link.send(FromGuest::Stdout(data)).await,
            Node::Device(Device::Stderr) => link.send(FromGuest::Stderr(data)).await,
            Node::Device(_) => Ok(()),
            Node::System(_) | Node::MountParent(_) => Err(Errno::Badf.into()),
            Node::Work(node, _) => {
                let appends = open.flags().contains(Fdflags::APPEND);
                let start = (!appends).then(|| offset.unwrap_or(open.offset));
                let length = data.len() as u64;
                let attr = link.request_attr(Request::Write { node, offset: start, data }).await?;
                if offset.is_none() {
                    open.offset = start.map_or(attr.size, |start| start + length);
                }
                self.check_keeps_mode(attr.mode)
            }
        }
    }

    /// Climbs if changing a file of this `mode` may take a bit out of it on Linux.
    fn check_keeps_mode(&self, mode: u16) -> Result<()> {
        if u32::from(mode) & (libc::S_ISUID | libc::S_ISGID) != 0 && !self.is_command {
            return Err(Climb::other("changing a set-id file needs a Linux kernel").into());
        }
        Ok(())
    }

    pub(super) async fn seek(&mut self, fd: Fd, distance: i64, whence: Whence) -> Result<u64> {
        if self.is_in_kernel(fd) {
            return self.seek_in_kernel(fd, distance, whence).await;
        }
        let open = self.descriptors.get(fd)?;
        let base = match whence {
            _ if self.tree.is_pipe(open.node) => return Err(Errno::Spipe.into()),
            Whence::Set => 0,
            Whence::Cur => open.offset,
            Whence::End => self.tree.stat(open.node).await?.size,
        };
        let target = base.checked_add_signed(distance).filter(|to| i64::try_from(*to).is_ok());
        open.offset = target.ok_or(Errno::Inval)?;
        Ok(open.offset)
    }

    pub(super) fn tell(&mut self, fd: Fd) -> Result<u64> {
        self.refresh(fd)?;
        let open = self.descriptors.get(fd)?;
        if self.tree.is_pipe(open.node) { Err(Errno::Spipe.into()) } else { Ok(open.offset) }
    }

    pub(super) async fn truncate(&mut self, fd: Fd, size: u64) -> Result<()> {
        let open = self.descriptors.get(fd)?;
        match open.node {
            node @ Node::Work(id, _) if open.writable => {
                let attr = self.tree.link.request_attr(Request::GetAttr(id)).await?;
                self.check_keeps_mode(attr.mode)?;
                self.change(node, AttrChange { size: Some(size), ..AttrChange::default() }).await
            }
            _ => Err(Errno::Inval.into()),
        }
    }

    pub(super) async fn change(&mut self, node: Node, change: AttrChange) -> Result<()> {
        if matches!(node, Node::System(record) if self.tree.pack.is_installed(record)) {
            self.tree.permit(node, 0o200).await?;
        }
        let Node::Work(node, _) = node else { return Err(Errno::Perm.into()) };
        self.tree.link.request(Request::SetAttr(node, change)).await.map(drop)
    }

    /// Returns `length` bytes of WASI's `dirent` records from `cursor` on, or fewer at the end.
    pub(super) async fn list(&mut self, fd: Fd, mut cursor: u64, length: usize) -> Result<Vec<u8>> {
        let OpenFile { node, ref trail, .. } = *self.descriptors.get(fd)?;
        let above = trail.iter().nth_back(1).copied().unwrap_or(node);
        let has_dots = self.is_command && !trail.is_empty();
        let mut bytes = Vec::new();
        while bytes.len() < length {
            let entries = match cursor {
                0 if has_dots => vec![DirEntry { name: ".".into(), node, cursor: AFTER_DOT }],
                AFTER_DOT => vec![DirEntry { name: "..".into(), node: above, cursor: AFTER_DOTS }],
                AFTER_DOTS => self.tree.list(node, 0).await?,
                _ => self.tree.list(node, cursor).await?,
            };
            let Some(last) = entries.last() else { break };
            cursor = last.cursor;
            for entry in entries {
                bytes.extend(entry.cursor.to_le_bytes());
                bytes.extend(inode(entry.node).to_le_bytes());
                bytes.extend(u32::try_from(entry.name.len())?.to_le_bytes());
                bytes.extend([self.tree.filetype(entry.node).into(), 0, 0, 0]);
                bytes.extend(entry.name);
            }
        }
        bytes.truncate(length);
        Ok(bytes)
    }
}
