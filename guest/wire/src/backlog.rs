//! A bound on a channel's unread frames. yamux bounds their bytes, but gives each its own
//! allocation, so a window of one-byte frames takes many times its size.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::{Mutex, MutexGuard};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use yamux::DEFAULT_CREDIT;

/// The frames that have arrived and are not yet read.
#[derive(Clone)]
pub struct Backlog(Arc<Mutex<Frames>>);

pub struct Frames {
    /// The unread length of each, by the stream's id and a serial number, since ids can be reused.
    lengths: BTreeMap<(u32, u64), VecDeque<u32>>,
    serial: u64,
    /// How many more may arrive.
    room: usize,
}

impl Backlog {
    /// One stream may fill its window byte by byte, and all may with 64 bytes to a frame.
    pub fn new(max_streams: usize) -> Self {
        let room = DEFAULT_CREDIT as usize / 64 * (64 + max_streams);
        Self(Arc::new(Mutex::new(Frames { lengths: BTreeMap::new(), serial: 0, room })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Frames> {
        self.0.lock()
    }
}

impl Frames {
    pub fn open(&mut self, id: u32) -> (u32, u64) {
        self.serial += 1;
        self.lengths.insert((id, self.serial), VecDeque::new());
        (id, self.serial)
    }

    fn arrive(&mut self, id: u32, length: u32) -> io::Result<()> {
        if let Some((_, lengths)) = self.lengths.range_mut((id, 0)..=(id, u64::MAX)).next_back() {
            let flood = || io::Error::other("too many frames are unread");
            self.room = self.room.checked_sub(1).ok_or_else(flood)?;
            lengths.push_back(length);
        }
        Ok(())
    }

    pub fn consume(&mut self, key: (u32, u64), bytes: usize) {
        let Some(lengths) = self.lengths.get_mut(&key) else { return };
        let mut bytes = u32::try_from(bytes).unwrap_or(u32::MAX);
        while let Some(length) = lengths.pop_front() {
            if length > bytes {
                return lengths.push_front(length - bytes);
            }
            bytes -= length;
            self.room += 1;
        }
    }

    pub fn close(&mut self, key: (u32, u64)) {
        self.room += self.lengths.remove(&key).map_or(0, |lengths| lengths.len());
    }
}

/// A pipe that tells a [`Backlog`] of the data frames that are read from it.
pub struct Watched<P> {
    pipe: P,
    backlog: Backlog,
    /// A version, a type and flags; a stream's id; a length.
    header: [[u8; 4]; 3],
    header_read: usize,
    body_left: usize,
}

impl<P> Watched<P> {
    pub fn new(pipe: P, backlog: Backlog) -> Self {
        Self { pipe, backlog, header: [[0; 4]; 3], header_read: 0, body_left: 0 }
    }

    fn watch(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        const DATA: u8 = 0;
        loop {
            let body = self.body_left.min(bytes.len());
            self.body_left -= body;
            let Some((byte, rest)) = bytes[body..].split_first() else { return Ok(()) };
            bytes = rest;
            self.header.as_flattened_mut()[self.header_read] = *byte;
            self.header_read = (self.header_read + 1) % size_of_val(&self.header);
            let [[_, kind, ..], id, length] = self.header;
            if self.header_read == 0 && kind == DATA && length != [0; 4] {
                self.body_left = u32::from_be_bytes(length) as usize;
                self.backlog.lock().arrive(u32::from_be_bytes(id), u32::from_be_bytes(length))?;
            }
        }
    }
}

impl<P: AsyncRead + Unpin> AsyncRead for Watched<P> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        std::task::ready!(Pin::new(&mut self.pipe).poll_read(context, buffer))?;
        Poll::Ready(self.watch(&buffer.filled()[before..]))
    }
}

impl<P: AsyncWrite + Unpin> AsyncWrite for Watched<P> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.pipe).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.pipe).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.pipe).poll_shutdown(context)
    }
}
