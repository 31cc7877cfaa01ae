//! WASI preview 1: moves each call's arguments and results across the guest's memory.

use std::time::SystemTime;

use rung_wire::MAX_CHUNK;
use rung_wire::file::{AttrChange, Timestamp};
use wasmtime_wasi::p1::types::{
    Advice, CiovecArray, Clockid, Errno, Event, EventFdReadwrite, Eventrwflags, Eventtype, Fd,
    Fdflags, Fdstat, Filestat, Fstflags, IovecArray, Lookupflags, Oflags, Prestat, PrestatDir,
    Riflags, Rights, Roflags, Sdflags, Signal, Subclockflags, Subscription, SubscriptionU, Whence,
};
use wasmtime_wasi::p1::wasi_snapshot_preview1::WasiSnapshotPreview1;
use wiggle::{GuestMemory, GuestPtr};

use super::paths::At;
use super::readings::Source;
use super::tree::Node;
use super::{Climb, Halt, Host, Result};

type Memory<'a> = GuestMemory<'a>;
type Text = GuestPtr<str>;
type Bytes = GuestPtr<u8>;

/// Linux's limit on the buffers of one call.
const MAX_BUFFERS: u32 = 1024;
#[expect(clippy::cast_possible_truncation, reason = "it is 128 KiB")]
pub const CHUNK: u32 = MAX_CHUNK as u32;

/// Reads a name from the guest. Names are bytes on Linux, so it need not be UTF-8.
fn text(memory: &Memory<'_>, text: Text) -> Result<Vec<u8>> {
    if text.len() > CHUNK {
        return Err(Errno::Nametoolong.into());
    }
    Ok(memory.to_vec(text.as_bytes())?)
}

fn at(memory: &Memory<'_>, directory: Fd, path: Text) -> Result<At> {
    Ok(At { directory, path: text(memory, path)? })
}

fn follows(flags: Lookupflags) -> bool {
    flags.contains(Lookupflags::SYMLINK_FOLLOW)
}

/// Copies as much of `bytes` as fits.
fn fill(memory: &mut Memory<'_>, buffer: Bytes, length: u32, bytes: &[u8]) -> Result<u32> {
    let length = length.min(u32::try_from(bytes.len())?);
    memory.copy_from_slice(&bytes[..length as usize], buffer.as_array(length))?;
    Ok(length)
}

pub fn times(accessed: u64, modified: u64, flags: Fstflags) -> Result<AttrChange> {
    let time = |given: u64, use_given, use_now| -> Result<_> {
        let nanos = match (flags.contains(use_given), flags.contains(use_now)) {
            (true, true) => return Err(Errno::Inval.into()),
            (true, _) => given.into(),
            (_, true) => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos(),
            _ => return Ok(None),
        };
        Ok(Some(Timestamp(nanos.try_into()?)))
    };
    Ok(AttrChange {
        accessed: time(accessed, Fstflags::ATIM, Fstflags::ATIM_NOW)?,
        modified: time(modified, Fstflags::MTIM, Fstflags::MTIM_NOW)?,
        ..AttrChange::default()
    })
}

pub fn source(clock: Clockid) -> Source {
    match clock {
        Clockid::Realtime => Source::Wall,
        Clockid::Monotonic => Source::Monotonic,
        Clockid::ProcessCputimeId | Clockid::ThreadCputimeId => Source::Processor,
    }
}

impl Host {
    /// Refuses a command an offset in a folder, as WASI does. Linux and the interpreters allow one.
    fn refuse_folder(&mut self, fd: Fd) -> Result<()> {
        let is_folder = !self.descriptors.get(fd)?.trail.is_empty();
        if is_folder && self.is_command { Err(Errno::Isdir.into()) } else { Ok(()) }
    }

    /// Refuses to sync a pipe or a device, as Linux does. Every write has reached the workspace.
    fn sync(&mut self, fd: Fd) -> Result<()> {
        let is_device = matches!(self.descriptors.get(fd)?.node, Node::Device(_));
        if is_device && !self.is_command { Err(Errno::Inval.into()) } else { Ok(()) }
    }

    fn no_socket<T>(&mut self, fd: Fd) -> Result<T> {
        self.descriptors.get(fd).and(Err(Errno::Notsock.into()))
    }

    /// Fills the buffers in turn, and stops at the first short read.
    async fn scatter(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        buffers: IovecArray,
        offset: Option<u64>,
    ) -> Result<u32> {
        let mut total = 0u32;
        for buffer in buffers.iter().take(MAX_BUFFERS as usize) {
            let buffer = memory.read(buffer?)?;
            let mut done = 0;
            while done < buffer.buf_len {
                let wanted = CHUNK.min(buffer.buf_len - done);
                let offset = offset.map(|start| start.saturating_add(total.into()));
                let bytes = self.read(fd, wanted, offset).await;
                let bytes = bytes.inspect_err(|_| self.deliver_interrupt(memory))?;
                let count = fill(memory, buffer.buf.add(done)?, wanted, &bytes)?;
                done += count;
                total = total.saturating_add(count);
                if count < wanted || self.tell(fd).is_err() {
                    return Ok(total);
                }
                tokio::task::coop::consume_budget().await;
            }
        }
        self.check_readable(fd).map(|()| total)
    }

    /// Writes the buffers in turn. An error after some bytes is left for the next call to meet.
    async fn gather(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        buffers: CiovecArray,
        offset: Option<u64>,
    ) -> Result<u32> {
        let mut total = 0u32;
        for buffer in buffers.iter().take(MAX_BUFFERS as usize) {
            let buffer = memory.read(buffer?)?;
            for done in (0..buffer.buf_len).step_by(MAX_CHUNK) {
                let count = CHUNK.min(buffer.buf_len - done);
                let bytes = memory.to_vec(buffer.buf.add(done)?.as_array(count))?;
                let offset = offset.map(|start| start.saturating_add(total.into()));
                let written = if self.is_in_kernel(fd) {
                    let written = self.write_in_kernel(fd, &bytes, offset).await;
                    self.deliver_interrupt(memory);
                    written
                } else {
                    self.write(fd, bytes, offset).await.map(|()| count)
                };
                let written = match written {
                    Err(error) if total > 0 && error.downcast_ref().is_some() => return Ok(total),
                    written => written?,
                };
                total = total.saturating_add(written);
                if written < count {
                    return Ok(total);
                }
                tokio::task::coop::consume_budget().await;
            }
        }
        if self.descriptors.get(fd)?.writable { Ok(total) } else { Err(Errno::Badf.into()) }
    }
}

impl WasiSnapshotPreview1 for Host {
    fn set_hostcall_fuel(&mut self, fuel: usize) {
        self.wasi.set_hostcall_fuel(fuel);
    }

    fn args_get(
        &mut self,
        memory: &mut Memory<'_>,
        starts: GuestPtr<Bytes>,
        buffer: Bytes,
    ) -> Result<()> {
        self.wasi.args_get(memory, starts, buffer)
    }

    fn args_sizes_get(&mut self, memory: &mut Memory<'_>) -> Result<(u32, u32)> {
        self.wasi.args_sizes_get(memory)
    }

    fn environ_get(
        &mut self,
        memory: &mut Memory<'_>,
        starts: GuestPtr<Bytes>,
        buffer: Bytes,
    ) -> Result<()> {
        self.wasi.environ_get(memory, starts, buffer)
    }

    fn environ_sizes_get(&mut self, memory: &mut Memory<'_>) -> Result<(u32, u32)> {
        self.wasi.environ_sizes_get(memory)
    }

    fn clock_res_get(&mut self, memory: &mut Memory<'_>, clock: Clockid) -> Result<u64> {
        match source(clock) {
            Source::Processor if self.is_command => Ok(1),
            _ => self.wasi.clock_res_get(memory, clock),
        }
    }

    fn clock_time_get(&mut self, _: &mut Memory<'_>, clock: Clockid, _: u64) -> Result<u64> {
        Ok(self.read_clock(source(clock)).cast_unsigned())
    }

    fn random_get(&mut self, memory: &mut Memory<'_>, buffer: Bytes, length: u32) -> Result<()> {
        // This cannot yield, and an interpreter shares its thread.
        if length > CHUNK && !self.is_command {
            return Err(Errno::Inval.into());
        }
        for done in (0..length).step_by(MAX_CHUNK) {
            let mut bytes = vec![0; CHUNK.min(length - done) as usize];
            self.fill_with_entropy(&mut bytes)?;
            fill(memory, buffer.add(done)?, CHUNK, &bytes)?;
        }
        Ok(())
    }

    async fn poll_oneoff(
        &mut self,
        memory: &mut Memory<'_>,
        subscriptions: GuestPtr<Subscription>,
        events: GuestPtr<Event>,
        count: u32,
    ) -> Result<u32> {
        if self.is_command {
            return self.poll(memory, subscriptions.as_array(count), events).await;
        }
        let only = (count == 1).then(|| memory.read(subscriptions)).transpose()?;
        let Some(Subscription { userdata, u: SubscriptionU::Clock(timer) }) = only else {
            return Err(Climb::other("waiting on a descriptor needs a Linux kernel").into());
        };
        let mut time = i64::try_from(timer.timeout).unwrap_or(i64::MAX);
        if timer.flags.contains(Subclockflags::SUBSCRIPTION_CLOCK_ABSTIME) {
            time -= self.read_clock(source(timer.id));
        }
        if self.wait(time).await > 0 {
            self.deliver_interrupt(memory);
            return Err(Errno::Intr.into());
        }
        let fd_readwrite = EventFdReadwrite { nbytes: 0, flags: Eventrwflags::empty() };
        let event =
            Event { userdata, error: Errno::Success, type_: Eventtype::Clock, fd_readwrite };
        Ok(memory.write(events, event).map(|()| 1)?)
    }

    fn sched_yield(&mut self, _: &mut Memory<'_>) -> Result<()> {
        Ok(())
    }

    fn proc_exit(&mut self, _: &mut Memory<'_>, status: u32) -> wasmtime::Error {
        Halt::Exit(status.to_le_bytes()[0]).into()
    }

    fn proc_raise(&mut self, _: &mut Memory<'_>, _: Signal) -> Result<()> {
        if self.is_command {
            return Err(Errno::Notsup.into());
        }
        Err(Climb::other("a signal needs a Linux kernel").into())
    }

    async fn fd_advise(
        &mut self,
        _: &mut Memory<'_>,
        fd: Fd,
        _: u64,
        _: u64,
        _: Advice,
    ) -> Result<()> {
        self.descriptors.get(fd).map(drop)
    }

    fn fd_allocate(&mut self, _: &mut Memory<'_>, fd: Fd, _: u64, _: u64) -> Result<()> {
        if self.is_command {
            return self.refuse_folder(fd).and(Err(Errno::Notsup.into()));
        }
        Err(Climb::other("posix_fallocate needs a Linux kernel").into())
    }

    async fn fd_close(&mut self, _: &mut Memory<'_>, fd: Fd) -> Result<()> {
        self.close(fd).await
    }

    async fn fd_datasync(&mut self, _: &mut Memory<'_>, fd: Fd) -> Result<()> {
        self.sync(fd)
    }

    async fn fd_sync(&mut self, _: &mut Memory<'_>, fd: Fd) -> Result<()> {
        self.sync(fd)
    }

    async fn fd_fdstat_get(&mut self, _: &mut Memory<'_>, fd: Fd) -> Result<Fdstat> {
        self.describe(fd)
    }

    fn fd_fdstat_set_flags(&mut self, _: &mut Memory<'_>, fd: Fd, flags: Fdflags) -> Result<()> {
        if self.is_in_kernel(fd) {
            return self.set_flags_in_kernel(fd, flags);
        }
        if flags.contains(Fdflags::NONBLOCK) && !self.is_command && self.tell(fd).is_err() {
            return Err(Climb::other("a non-blocking pipe needs a Linux kernel").into());
        }
        self.descriptors.get(fd).map(|open| open.set_flags(flags))
    }

    fn fd_fdstat_set_rights(
        &mut self,
        _: &mut Memory<'_>,
        _: Fd,
        _: Rights,
        _: Rights,
    ) -> Result<()> {
        Err(Errno::Notsup.into())
    }

    async fn fd_filestat_get(&mut self, _: &mut Memory<'_>, fd: Fd) -> Result<Filestat> {
        self.stat_open(fd).await
    }

    async fn fd_filestat_set_size(&mut self, _: &mut Memory<'_>, fd: Fd, size: u64) -> Result<()> {
        self.truncate(fd, size).await
    }

    async fn fd_filestat_set_times(
        &mut self,
        _: &mut Memory<'_>,
        fd: Fd,
        accessed: u64,
        modified: u64,
        flags: Fstflags,
    ) -> Result<()> {
        let node = self.descriptors.get(fd)?.node;
        self.change(node, times(accessed, modified, flags)?).await
    }

    async fn fd_read(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        buffers: IovecArray,
    ) -> Result<u32> {
        self.scatter(memory, fd, buffers, None).await
    }

    async fn fd_pread(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        buffers: IovecArray,
        offset: u64,
    ) -> Result<u32> {
        self.scatter(memory, fd, buffers, Some(offset)).await
    }

    async fn fd_write(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        buffers: CiovecArray,
    ) -> Result<u32> {
        self.gather(memory, fd, buffers, None).await
    }

    async fn fd_pwrite(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        buffers: CiovecArray,
        offset: u64,
    ) -> Result<u32> {
        self.gather(memory, fd, buffers, Some(offset)).await
    }

    // An interpreter has none: it tells its C library of `ROOT_FD` itself.
    fn fd_prestat_get(&mut self, _: &mut Memory<'_>, fd: Fd) -> Result<Prestat> {
        Ok(Prestat::Dir(PrestatDir { pr_name_len: self.preopen_name(fd)?.len().try_into()? }))
    }

    fn fd_prestat_dir_name(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        buffer: Bytes,
        length: u32,
    ) -> Result<()> {
        match self.preopen_name(fd)? {
            name if name.len() > length as usize => Err(Errno::Nametoolong.into()),
            name => fill(memory, buffer, length, name.as_bytes()).map(drop),
        }
    }

    async fn fd_renumber(&mut self, _: &mut Memory<'_>, from: Fd, to: Fd) -> Result<()> {
        if self.is_command {
            return self.renumber(from, to).await;
        }
        Err(Climb::other("dup2 needs a Linux kernel").into())
    }

    async fn fd_seek(
        &mut self,
        _: &mut Memory<'_>,
        fd: Fd,
        distance: i64,
        whence: Whence,
    ) -> Result<u64> {
        self.refuse_folder(fd)?;
        self.seek(fd, distance, whence).await
    }

    fn fd_tell(&mut self, _: &mut Memory<'_>, fd: Fd) -> Result<u64> {
        self.refuse_folder(fd)?;
        self.tell(fd)
    }

    async fn fd_readdir(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        buffer: Bytes,
        length: u32,
        cursor: u64,
    ) -> Result<u32> {
        // The length bounds what the host allocates, so the buffer must really be there.
        memory.as_slice(buffer.as_array(length))?;
        let records = self.list(fd, cursor, length as usize).await?;
        fill(memory, buffer, length, &records)
    }

    async fn path_create_directory(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        path: Text,
    ) -> Result<()> {
        self.make_directory(&at(memory, fd, path)?).await
    }

    async fn path_filestat_get(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        flags: Lookupflags,
        path: Text,
    ) -> Result<Filestat> {
        let at = at(memory, fd, path)?;
        self.check_locks(&at.path)?;
        if let Some(fd) = self.descriptor_at(&at.path).filter(|_| follows(flags)) {
            return self.stat_open(fd).await;
        }
        let node = self.find(&at, follows(flags)).await?.existing()?;
        if !follows(flags) {
            self.refuse_stream_link(node)?;
        }
        match self.stream_of(node) {
            Some(fd) => self.stat_open(fd).await,
            None => self.tree.stat(node).await,
        }
    }

    async fn path_filestat_set_times(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        flags: Lookupflags,
        path: Text,
        accessed: u64,
        modified: u64,
        which: Fstflags,
    ) -> Result<()> {
        let node = self.find(&at(memory, fd, path)?, follows(flags)).await?.existing()?;
        self.change(node, times(accessed, modified, which)?).await
    }

    async fn path_link(
        &mut self,
        memory: &mut Memory<'_>,
        from_fd: Fd,
        flags: Lookupflags,
        from: Text,
        to_fd: Fd,
        to: Text,
    ) -> Result<()> {
        self.link(&at(memory, from_fd, from)?, follows(flags), &at(memory, to_fd, to)?).await
    }

    async fn path_open(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        lookup: Lookupflags,
        path: Text,
        how: Oflags,
        rights: Rights,
        _: Rights,
        flags: Fdflags,
    ) -> Result<Fd> {
        let at = at(memory, fd, path)?;
        self.check_locks(&at.path)?;
        if self.process.is_some() && at.path.starts_with(b"/dev/fd/") {
            return self.reopen(&at.path, how, rights, flags).await;
        }
        let fd = self.open(&at, follows(lookup), how, rights, flags).await?;
        let node = self.descriptors.get(fd)?.node;
        let Some(stream) = self.stream_of(node) else { return Ok(fd) };
        self.close(fd).await?;
        self.reopen(format!("/dev/fd/{}", u32::from(stream)).as_bytes(), how, rights, flags).await
    }

    async fn path_readlink(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        path: Text,
        buffer: Bytes,
        length: u32,
    ) -> Result<u32> {
        let node = self.find(&at(memory, fd, path)?, false).await?.existing()?;
        self.refuse_stream_link(node)?;
        let target = self.tree.read_link(node).await?;
        fill(memory, buffer, length, &target)
    }

    async fn path_remove_directory(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        path: Text,
    ) -> Result<()> {
        self.remove_directory(&at(memory, fd, path)?).await
    }

    async fn path_unlink_file(
        &mut self,
        memory: &mut Memory<'_>,
        fd: Fd,
        path: Text,
    ) -> Result<()> {
        self.unlink(&at(memory, fd, path)?).await
    }

    async fn path_rename(
        &mut self,
        memory: &mut Memory<'_>,
        from_fd: Fd,
        from: Text,
        to_fd: Fd,
        to: Text,
    ) -> Result<()> {
        self.rename(&at(memory, from_fd, from)?, &at(memory, to_fd, to)?).await
    }

    async fn path_symlink(
        &mut self,
        memory: &mut Memory<'_>,
        target: Text,
        fd: Fd,
        path: Text,
    ) -> Result<()> {
        self.symlink(text(memory, target)?, &at(memory, fd, path)?).await
    }

    fn sock_accept(&mut self, _: &mut Memory<'_>, fd: Fd, _: Fdflags) -> Result<Fd> {
        self.no_socket(fd)
    }

    fn sock_recv(
        &mut self,
        _: &mut Memory<'_>,
        fd: Fd,
        _: IovecArray,
        _: Riflags,
    ) -> Result<(u32, Roflags)> {
        self.no_socket(fd)
    }

    fn sock_send(&mut self, _: &mut Memory<'_>, fd: Fd, _: CiovecArray, _: u16) -> Result<u32> {
        self.no_socket(fd)
    }

    fn sock_shutdown(&mut self, _: &mut Memory<'_>, fd: Fd, _: Sdflags) -> Result<()> {
        self.no_socket(fd)
    }
}
