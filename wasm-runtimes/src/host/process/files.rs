//! WASI's calls on a descriptor that the kernel holds.

use rung_wire::Need;
use wasmtime_wasi::p1::types::{Errno, Fd, Fdflags, Filestat, Oflags, Rights, Whence};

use super::from_kernel;
use crate::host::linux_changes::SQLITE_SUFFIXES;
use crate::host::tree::{Device, Node};
use crate::host::{Climb, Host, Result};
use crate::kernel::{Call, ProcessMemory};

/// Where a call's one buffer starts, since the address zero is null.
const BUFFER: u64 = 8;
/// The words of Linux's `struct stat`.
const STAT_WORDS: usize = 18;
/// `st_dev` for a pipe that is the job's. `python/c/files.c` takes only the pack's to be root's.
const PIPE_DEVICE: u64 = 1 << 15;
/// The flags that WASI and `fcntl` have in common.
const FLAGS: [(Fdflags, i32); 2] =
    [(Fdflags::APPEND, libc::O_APPEND), (Fdflags::NONBLOCK, libc::O_NONBLOCK)];

impl Host {
    /// Whether the kernel holds `fd`.
    pub(in crate::host) fn is_in_kernel(&self, fd: Fd) -> bool {
        self.process.as_ref().is_some_and(|attached| attached.process.files.is_open(fd.into()))
    }

    /// Makes a system call on `fd`. `memory` has any buffer at [`BUFFER`].
    async fn call_on(
        &mut self,
        number: i64,
        fd: Fd,
        rest: &[u64],
        memory: &mut [u8],
    ) -> Result<u64> {
        let mut arguments = [u32::from(fd).into(), 0, 0, 0, 0, 0];
        arguments[1..=rest.len()].copy_from_slice(rest);
        let call = Call { number, arguments };
        self.syscall(&mut ProcessMemory(memory), call).await.map_err(from_kernel)
    }

    pub(in crate::host) async fn read_in_kernel(
        &mut self,
        fd: Fd,
        length: u32,
        offset: Option<u64>,
    ) -> Result<Vec<u8>> {
        let mut memory = with_buffer(&vec![0; length as usize]);
        let number = if offset.is_some() { libc::SYS_pread64 } else { libc::SYS_read };
        let rest = [BUFFER, length.into(), offset.unwrap_or(0)];
        let count = self.call_on(number, fd, &rest, &mut memory).await?;
        memory.truncate(usize::try_from(BUFFER + count)?);
        Ok(memory.split_off(usize::try_from(BUFFER)?))
    }

    /// Returns how many bytes have been written.
    pub(in crate::host) async fn write_in_kernel(
        &mut self,
        fd: Fd,
        data: &[u8],
        offset: Option<u64>,
    ) -> Result<u32> {
        let number = if offset.is_some() { libc::SYS_pwrite64 } else { libc::SYS_write };
        let rest = [BUFFER, data.len() as u64, offset.unwrap_or(0)];
        Ok(self.call_on(number, fd, &rest, &mut with_buffer(data)).await?.try_into()?)
    }

    pub(in crate::host) async fn seek_in_kernel(
        &mut self,
        fd: Fd,
        distance: i64,
        whence: Whence,
    ) -> Result<u64> {
        // WASI numbers the three as Linux does.
        let rest = [distance.cast_unsigned(), u8::from(whence).into()];
        self.call_on(libc::SYS_lseek, fd, &rest, &mut []).await
    }

    pub(in crate::host) async fn close_in_kernel(&mut self, fd: Fd) -> Result<()> {
        self.descriptors.set(fd.into(), None);
        self.call_on(libc::SYS_close, fd, &[], &mut []).await.map(drop)
    }

    /// Brings the mirror of `fd` up to date, since other processes may share its file.
    pub(in crate::host) fn refresh(&mut self, fd: Fd) -> Result<()> {
        let attached = self.process.as_mut().filter(|it| it.process.files.is_open(fd.into()));
        let Some(attached) = attached else { return Ok(()) };
        let flags = attached.flags(fd.into()).map_err(from_kernel)?;
        let open = self.descriptors.get(fd)?;
        open.offset = attached.process.files.describe(fd.into()).map_or(0, |file| file.offset);
        let shown = FLAGS.iter().filter(|(_, bit)| flags & bit != 0).map(|(flag, _)| *flag);
        open.set_flags(shown.collect());
        Ok(())
    }

    pub(in crate::host) fn set_flags_in_kernel(&mut self, fd: Fd, flags: Fdflags) -> Result<()> {
        let attached = self.process.as_mut().ok_or(Errno::Badf)?;
        attached.set_flags(fd.into(), linux_flags(flags)).map_err(from_kernel)
    }

    /// Returns the attributes of the file that `fd` has open.
    pub(in crate::host) async fn stat_open(&mut self, fd: Fd) -> Result<Filestat> {
        let node = self.descriptors.get(fd)?.node;
        let mut stat = self.tree.stat(node).await?;
        if self.is_in_kernel(fd) && self.tree.is_pipe(node) {
            let mut memory = with_buffer(&[0; STAT_WORDS * size_of::<u64>()]);
            self.call_on(libc::SYS_fstat, fd, &[BUFFER], &mut memory).await?;
            let [_, inode, _, mode_and_owner] =
                ProcessMemory(&mut memory).words(BUFFER).map_err(from_kernel)?;
            stat.ino = inode;
            stat.dev = if mode_and_owner >> 32 == 0 { stat.dev } else { PIPE_DEVICE };
            self.tree.last_read.mode = (mode_and_owner & 0o7777) as u16;
        }
        Ok(stat)
    }

    /// Returns the descriptor that a path which has led to `node` stands for in a process.
    pub(in crate::host) fn stream_of(&self, node: Node) -> Option<Fd> {
        let streams = [Device::Stdin, Device::Stdout, Device::Stderr];
        let fd = (0_u32..).zip(streams).find(|(_, device)| node == Node::Device(*device))?.0;
        self.process.is_some().then_some(fd.into())
    }

    /// Returns the open descriptor that `path` names in `/dev/fd`.
    pub(in crate::host) fn descriptor_at(&self, path: &[u8]) -> Option<Fd> {
        let digits = path.strip_prefix(b"/dev/fd/")?;
        let fd: u32 = str::from_utf8(digits).ok()?.parse().ok()?;
        (fd.to_string().as_bytes() == digits && self.is_in_kernel(fd.into())).then_some(fd.into())
    }

    /// Climbs at a look at `/dev/stdin` or its like as the link that it is in Linux.
    pub(in crate::host) fn refuse_stream_link(&self, node: Node) -> Result<()> {
        if self.stream_of(node).is_some() {
            return Err(Climb::new(Need::Files, "a stream's link needs the VM's files").into());
        }
        Ok(())
    }

    /// Opens one of the process's descriptors again, by its path in `/dev/fd`.
    pub(in crate::host) async fn reopen(
        &mut self,
        path: &[u8],
        how: Oflags,
        rights: Rights,
        flags: Fdflags,
    ) -> Result<Fd> {
        let mode = match (rights.contains(Rights::FD_READ), rights.contains(Rights::FD_WRITE)) {
            (true, true) => libc::O_RDWR,
            (false, true) => libc::O_WRONLY,
            (_, false) => libc::O_RDONLY,
        };
        if how.intersects(Oflags::EXCL | Oflags::DIRECTORY) || !(flags - Fdflags::APPEND).is_empty()
        {
            return Err(
                Climb::new(Need::Files, "opening a descriptor so needs a Linux kernel").into()
            );
        }
        let bits = mode
            | libc::O_CLOEXEC
            | if how.contains(Oflags::TRUNC) { libc::O_TRUNC } else { 0 }
            | if flags.contains(Fdflags::APPEND) { libc::O_APPEND } else { 0 };
        let mut memory = with_buffer(&[path, &[0]].concat());
        let [folder, bits] = [libc::AT_FDCWD, bits].map(|number| i64::from(number).cast_unsigned());
        let call = Call { number: libc::SYS_openat, arguments: [folder, BUFFER, bits, 0, 0, 0] };
        let opened = self.call_on_table(&mut ProcessMemory(&mut memory), call).await?;
        Ok(u32::try_from(opened.map_err(from_kernel)?)?.into())
    }

    /// Climbs at the look for a journal with which SQLite begins a transaction, if another interpreter
    /// may have the database open. Its locks hold only within one instance.
    pub(in crate::host) fn check_locks(&self, path: &[u8]) -> Result<()> {
        let is_journal = SQLITE_SUFFIXES.iter().any(|suffix| path.ends_with(suffix));
        if is_journal && self.process.as_ref().is_some_and(|attached| attached.has_neighbour()) {
            return Err(
                Climb::other("a database that other processes may use needs file locks").into()
            );
        }
        Ok(())
    }
}

pub(super) fn linux_flags(flags: Fdflags) -> i32 {
    FLAGS.iter().filter(|(flag, _)| flags.contains(*flag)).map(|(_, bit)| bit).sum()
}

fn with_buffer(bytes: &[u8]) -> Vec<u8> {
    [&BUFFER.to_le_bytes(), bytes].concat()
}
