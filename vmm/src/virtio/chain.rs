//! A descriptor chain, checked once and then used as a reader and a writer.
//!
//! The descriptors are copied as they are checked, so the guest cannot change them afterwards. It
//! can still change the buffers' contents, which is why they are never seen through a Rust
//! reference.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use virtio_queue::DescriptorChain;
use vm_memory::{GuestMemoryBackend, VolatileSlice};

use crate::Fault;
use crate::memory::Memory;

/// The most buffers in a chain, counting those in an indirect table.
pub const MAX_SEGMENTS: u32 = 256;
/// The most bytes in a chain.
pub const MAX_BYTES: u32 = 64 << 20;

pub struct Chain<'m> {
    pub head: u16,
    pub reader: Reader<'m>,
    pub writer: Writer<'m>,
}

impl<'m> Chain<'m> {
    pub fn check(descriptors: DescriptorChain<&Memory>, memory: &'m Memory) -> Result<Self, Fault> {
        let head = descriptors.head_index();
        let mut readable = Segments::default();
        let mut writable = Segments::default();
        let mut bytes = 0_u32;
        let mut writing = false;
        let mut ended = false;
        for (count, descriptor) in (1..).zip(descriptors) {
            bytes = bytes.saturating_add(descriptor.len());
            if count > MAX_SEGMENTS || bytes > MAX_BYTES {
                return Err(Fault::ChainTooLarge);
            }
            if writing && !descriptor.is_write_only() {
                return Err(Fault::BufferOrder);
            }
            writing = descriptor.is_write_only();
            ended = !descriptor.has_next();
            // RAM's regions do not touch, so a buffer in RAM is in one of them.
            let buffer = memory.get_slice(descriptor.addr(), descriptor.len() as usize);
            let segments = if writing { &mut writable } else { &mut readable };
            segments.0.push_back(buffer.map_err(|_| Fault::BufferOutsideRam)?);
        }
        // The iterator just stops at a loop, a bad index or a bad indirect table.
        if !ended {
            return Err(Fault::BrokenChain);
        }
        Ok(Self { head, reader: Reader(readable), writer: Writer { rest: writable, written: 0 } })
    }
}

/// The unread part of what the guest sent.
pub struct Reader<'m>(Segments<'m>);

impl Reader<'_> {
    pub fn remaining(&self) -> usize {
        self.0.len()
    }

    pub fn skip(&mut self, count: usize) {
        self.0.advance(count);
    }

    pub fn read<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let mut bytes = [0; N];
        let mut done = 0;
        for segment in &self.0.0 {
            done += segment.copy_to(&mut bytes[done..]);
        }
        self.0.advance(done);
        if done == N { Ok(bytes) } else { Err(Fault::ShortBuffer) }
    }

    /// Writes some of the bytes to `file` at `offset`, and returns how many.
    pub fn write_to(&mut self, file: &File, offset: i64) -> io::Result<usize> {
        // SAFETY: `transfer` passes a valid list of mapped buffers.
        self.0.transfer(|list, count| unsafe {
            libc::pwritev(file.as_raw_fd(), list, count.into(), offset)
        })
    }

    /// Sends as many of the bytes as `stream` takes without waiting, and returns how many.
    pub fn send(&mut self, stream: &UnixStream) -> io::Result<usize> {
        let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
        // SAFETY: `transfer` passes a valid list of mapped buffers, and the message holds no more.
        self.0.transfer(|list, count| unsafe {
            libc::sendmsg(stream.as_raw_fd(), &message(list, count), flags)
        })
    }
}

/// The unwritten part of the guest's buffers for an answer.
pub struct Writer<'m> {
    rest: Segments<'m>,
    written: usize,
}

impl Writer<'_> {
    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    pub fn written(&self) -> usize {
        self.written
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        if bytes.len() > self.remaining() {
            return Err(Fault::ShortBuffer);
        }
        let mut rest = bytes;
        for segment in &self.rest.0 {
            let (part, after) = rest.split_at(rest.len().min(segment.len()));
            segment.copy_from(part);
            rest = after;
        }
        self.rest.advance(bytes.len());
        self.written += bytes.len();
        Ok(())
    }

    /// Splits off the last byte of the buffers, as a writer of its own.
    pub fn split_last(&mut self) -> Result<Self, Fault> {
        self.rest.0.retain(|segment| !segment.is_empty());
        let last = self.rest.0.pop_back().ok_or(Fault::ShortBuffer)?;
        let (before, byte) = last.split_at(last.len() - 1).map_err(|_| Fault::ShortBuffer)?;
        self.rest.0.push_back(before);
        Ok(Self { rest: Segments([byte].into()), written: 0 })
    }

    /// Fills some of the buffers from `file` at `offset`, and returns how many bytes it read.
    pub fn read_from(&mut self, file: &File, offset: i64) -> io::Result<usize> {
        // SAFETY: `transfer` passes a valid list of mapped buffers, which no reference points into.
        let count = self.rest.transfer(|list, count| unsafe {
            libc::preadv(file.as_raw_fd(), list, count.into(), offset)
        })?;
        self.written += count;
        Ok(count)
    }

    /// Fills some of the buffers with what `stream` has now, and returns how many bytes it read.
    pub fn receive(&mut self, stream: &UnixStream) -> io::Result<usize> {
        // SAFETY: as in `read_from`; the message asks for no address and no control data.
        let count = self.rest.transfer(|list, count| unsafe {
            libc::recvmsg(stream.as_raw_fd(), &mut message(list, count), libc::MSG_DONTWAIT)
        })?;
        self.written += count;
        Ok(count)
    }
}

#[derive(Default)]
struct Segments<'m>(VecDeque<VolatileSlice<'m>>);

impl Segments<'_> {
    fn len(&self) -> usize {
        self.0.iter().map(VolatileSlice::len).sum()
    }

    /// Drops `count` bytes from the front, or all if there are fewer.
    fn advance(&mut self, mut count: usize) {
        while let Some(first) = self.0.pop_front() {
            match first.offset(count) {
                Ok(rest) => return self.0.push_front(rest),
                Err(_) => count = count.saturating_sub(first.len()),
            }
        }
    }

    /// Makes a vectored system call straight on guest memory, and drops the bytes that it moved.
    fn transfer(&mut self, call: impl Fn(*mut libc::iovec, u16) -> isize) -> io::Result<usize> {
        let iovec = |segment: &VolatileSlice<'_>| libc::iovec {
            // RAM is mapped for as long as the segment lives, with or without the guard.
            iov_base: segment.ptr_guard_mut().as_ptr().cast(),
            iov_len: segment.len(),
        };
        let mut list: Vec<_> = self.0.iter().map(iovec).collect();
        let count = u16::try_from(list.len()).map_err(io::Error::other)?;
        loop {
            if let Ok(moved) = usize::try_from(call(list.as_mut_ptr(), count)) {
                self.advance(moved);
                return Ok(moved);
            }
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
    }
}

fn message(list: *mut libc::iovec, count: u16) -> libc::msghdr {
    // SAFETY: all zeroes is a valid, empty `msghdr`.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    message.msg_iov = list;
    message.msg_iovlen = count.into();
    message
}
