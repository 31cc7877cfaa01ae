//! Reading, writing and seeking.

use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

use rung_wire::file::{self, NodeId, Request};
use rung_wire::{FromGuest, MAX_CHUNK, Need};

use super::attributes::{SET_ID_BITS, check_no_hole, clearing_set_id};
use super::open_file::{Object, OpenFile};
use super::pipe::Pipe;
use crate::host::tree::{Device, Node};
use crate::kernel::{Errno, Error, Result, Signals, scheduler};

/// Where ext4 refuses an offset that FUSE allows.
const MAX_EXT4_OFFSET: u64 = (1 << 44) - 4096;

impl OpenFile {
    /// Reads at `offset`, or at the description's own offset, which then moves.
    pub async fn read(
        &self,
        signals: &Signals,
        buffer: &mut [u8],
        offset: Option<u64>,
    ) -> Result<usize> {
        if offset.is_some() && self.object.is_pipe() {
            return Err(Errno::SPIPE.into());
        } else if !self.is_readable() {
            return Err(Errno::BADF.into());
        } else if self.is_folder() {
            return Err(Errno::ISDIR.into());
        }
        match &self.object {
            _ if buffer.is_empty() => Ok(0),
            Object::Pipe(pipe) => {
                self.wait(signals, |context| pipe.poll_read(context, buffer)).await
            }
            Object::Node(Node::Device(Device::Stdin)) => self.read_input(signals, buffer).await,
            Object::Node(Node::Device(Device::Null)) => Ok(0),
            Object::Node(Node::Device(device)) => {
                for piece in buffer.chunks_mut(MAX_CHUNK) {
                    match device {
                        Device::Zero | Device::Full => piece.fill(0),
                        _ => fill_with_entropy(piece)?,
                    }
                    let_others_run(piece).await;
                }
                Ok(buffer.len())
            }
            Object::Node(node) => self.read_file(*node, buffer, offset).await,
        }
    }

    /// Waits until `poll` is ready, if this description may wait.
    async fn wait<T>(
        &self,
        signals: &Signals,
        mut poll: impl FnMut(&Context<'_>) -> Poll<T>,
    ) -> Result<T> {
        if self.may_wait() {
            return signals.interruptible(poll_fn(|context| poll(context))).await;
        }
        let polled = poll(&Context::from_waker(Waker::noop()));
        match polled {
            Poll::Ready(value) => Ok(value),
            Poll::Pending => Err(Errno::AGAIN.into()),
        }
    }

    async fn read_input(&self, signals: &Signals, buffer: &mut [u8]) -> Result<usize> {
        let input = self.system.link().input();
        if !self.may_wait() && input.waiting().is_none() {
            // In Linux, input that the caller has at hand is in the pipe before the program starts.
            return Err(Error::unsupported("reading the input without waiting"));
        }
        let bytes = signals.interruptible(input.read(buffer.len())).await?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }

    async fn read_file(&self, node: Node, buffer: &mut [u8], offset: Option<u64>) -> Result<usize> {
        let mut tree = self.system.tree().await;
        let start = offset.unwrap_or(self.offset());
        check_range(start, buffer.len())?;
        let mut done = 0;
        match node {
            Node::System(record) if tree.linux_changes.affects_file(record) => {
                return Err(Error::needs(
                    Need::Files,
                    "a changed system file needs the VM's files",
                ));
            }
            Node::System(record) => {
                let start = usize::try_from(start).unwrap_or(usize::MAX);
                let rest = tree.pack.contents(record).get(start..).unwrap_or_default();
                done = rest.len().min(buffer.len());
                buffer[..done].copy_from_slice(&rest[..done]);
            }
            Node::Work(node, _) => {
                for piece in buffer.chunks_mut(MAX_CHUNK) {
                    let length = u32::try_from(piece.len()).unwrap_or(u32::MAX);
                    let request = Request::Read { node, offset: start + done as u64, length };
                    let bytes = tree.link.request_data(request).await?;
                    let count = bytes.len().min(piece.len());
                    piece[..count].copy_from_slice(&bytes[..count]);
                    done += count;
                    if count < piece.len() {
                        break;
                    }
                }
            }
            Node::Device(_) | Node::MountParent(_) => {}
        }
        if offset.is_none() {
            self.set_offset(start + done as u64);
        }
        Ok(done)
    }

    /// Writes `data`. `offset` is as for [`read`](Self::read).
    pub async fn write(
        &self,
        signals: &Signals,
        data: &[u8],
        offset: Option<u64>,
    ) -> Result<usize> {
        if offset.is_some() && self.object.is_pipe() {
            return Err(Errno::SPIPE.into());
        } else if !self.is_writable() {
            return Err(Errno::BADF.into());
        }
        match &self.object {
            Object::Node(Node::Device(Device::Full)) => Err(Errno::NOSPC.into()),
            _ if data.is_empty() => Ok(0),
            Object::Pipe(pipe) => self.write_pipe(signals, pipe, data).await,
            Object::Node(Node::Device(Device::Stdout)) => {
                self.write_output(FromGuest::Stdout, data).await
            }
            Object::Node(Node::Device(Device::Stderr)) => {
                self.write_output(FromGuest::Stderr, data).await
            }
            Object::Node(Node::Work(node, _)) => self.write_file(*node, data, offset).await,
            Object::Node(_) => Ok(data.len()),
        }
    }

    async fn write_pipe(&self, signals: &Signals, pipe: &Pipe, data: &[u8]) -> Result<usize> {
        let mut done = 0;
        while done < data.len() {
            let write = |context: &Context<'_>| pipe.poll_write(context, &data[done..], done == 0);
            match self.wait(signals, write).await {
                Ok(Ok(count)) => done += count,
                Ok(Err(errno)) => {
                    signals.raise(libc::SIGPIPE);
                    return partly(done, errno.into());
                }
                Err(error) => return partly(done, error),
            }
        }
        Ok(done)
    }

    /// Passes output on. No signal ends this wait, which may begin before Linux's pipe would be full.
    async fn write_output(&self, message: fn(Vec<u8>) -> FromGuest, data: &[u8]) -> Result<usize> {
        for piece in data.chunks(MAX_CHUNK) {
            self.system.link().send(message(piece.into())).await?;
        }
        Ok(data.len())
    }

    async fn write_file(&self, node: NodeId, data: &[u8], offset: Option<u64>) -> Result<usize> {
        let mut tree = self.system.tree().await;
        let before = tree.link.request_attr(Request::GetAttr(node)).await?;
        if before.mode & SET_ID_BITS != 0 {
            return Err(clearing_set_id());
        }
        let appends = self.flags() & libc::O_APPEND != 0;
        let mut start = (!appends).then(|| offset.unwrap_or(self.offset()));
        if let Some(start) = start {
            check_range(start, data.len())?;
            check_no_hole(&before, start - start % 4096)?;
        }
        let mut done = 0;
        for piece in data.chunks(MAX_CHUNK) {
            let request = Request::Write { node, offset: start, data: piece.into() };
            let after = match tree.link.request_attr(request).await.map_err(Error::from) {
                Ok(after) => after,
                Err(error) if error.is(Errno::NOSPC) && before.root == NodeId::TMP => {
                    return Err(Error::needs(Need::Files, "so much in /tmp needs the VM's disk"));
                }
                Err(error) => return partly(done, error),
            };
            done += piece.len();
            start = start.map(|start| start + piece.len() as u64);
            if offset.is_none() {
                self.set_offset(start.unwrap_or(after.size));
            }
        }
        Ok(done)
    }

    pub async fn seek(&self, distance: i64, whence: i32) -> Result<u64> {
        let node = match self.object {
            _ if !(libc::SEEK_SET..=libc::SEEK_HOLE).contains(&whence) => {
                return Err(Errno::INVAL.into());
            }
            Object::Node(node) if !self.object.is_pipe() => node,
            _ => return Err(Errno::SPIPE.into()),
        };
        if matches!(node, Node::Device(_)) {
            return Ok(0);
        } else if self.is_folder() && whence > libc::SEEK_CUR {
            return Err(Error::unsupported("seeking a folder's end"));
        }
        let mut tree = self.system.tree().await;
        let target = match whence {
            libc::SEEK_SET => u64::try_from(distance).ok(),
            libc::SEEK_CUR => self.offset().checked_add_signed(distance),
            libc::SEEK_END => tree.stat(node).await?.size.checked_add_signed(distance),
            // FUSE knows of no holes, and a command that makes one in `/tmp` climbs.
            _ => {
                let size = tree.stat(node).await?.size;
                let start = u64::try_from(distance).ok().filter(|start| *start < size);
                let start = start.ok_or(Errno::NXIO)?;
                Some(if whence == libc::SEEK_DATA { start } else { size })
            }
        };
        let target = target.filter(|to| i64::try_from(*to).is_ok()).ok_or(Errno::INVAL)?;
        let is_file = matches!(node, Node::System(_) | Node::Work(_, file::Kind::File));
        if is_file
            && target > MAX_EXT4_OFFSET
            && tree.mount_of(node).await?.is_none_or(|root| root == NodeId::TMP)
        {
            return Err(Error::unsupported("so large an offset"));
        }
        if self.is_folder() && target != self.offset() {
            self.keep_unlisted(Default::default())?;
        }
        self.set_offset(target);
        Ok(target)
    }
}

/// Refuses a range that ends past the largest of Linux's offsets, which are signed.
fn check_range(start: u64, length: usize) -> Result<()> {
    let end = start.checked_add(length as u64).and_then(|end| i64::try_from(end).ok());
    end.map(drop).ok_or(Errno::INVAL.into())
}

/// Returns the bytes that were written before `error`, which the next call will meet again.
pub fn partly(done: usize, error: Error) -> Result<usize> {
    match error {
        Error::Errno(_) | Error::Interrupted if done > 0 => Ok(done),
        error => Err(error),
    }
}

fn fill_with_entropy(buffer: &mut [u8]) -> Result<()> {
    getrandom::fill(buffer).map_err(|error| Error::Failed(format!("no entropy: {error}")))
}

async fn let_others_run(piece: &[u8]) {
    if piece.len() == MAX_CHUNK {
        scheduler::pass().await;
    }
}
