//! Moving bytes between a program's pipes and the host.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::{Duration, Instant};

use rung_wire::FromGuest;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, watch};

use super::Events;

/// What a pipe holds by default.
const PIECE: usize = 64 << 10;
/// The interval between two looks at whether input is wanted. It grows from the first to the usual,
/// and after a slow look it is longer.
const FIRST_POLL_INTERVAL: Duration = Duration::from_millis(1);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const LONGEST_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A program that has read so much is in a hurry for more, so the pipe is kept full from there on.
const READ_AHEAD_AFTER: usize = 1 << 20;

/// What a terminal takes for the end of input.
pub const CONTROL_D: u8 = 4;

/// Makes the message that carries a pipe's bytes.
pub type Wrap = fn(Vec<u8>) -> FromGuest;

/// A program's standard input.
pub struct Input {
    /// `None` once the host has ended it.
    pipe: Option<pipe::Sender>,
    unwritten: VecDeque<u8>,
    /// The bytes of the last piece that the host takes to be unread.
    unreported: usize,
    /// The bytes of all pieces.
    received: usize,
    /// Names the pipe without being one of its ends.
    name: File,
}

fn reopen(file: &impl AsRawFd, write: bool, flags: i32) -> io::Result<File> {
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    File::options().read(!write).write(write).custom_flags(flags).open(path)
}

impl Input {
    pub fn new(pipe: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let name = reopen(&pipe, false, libc::O_PATH)?;
        let pipe = Some(pipe::Sender::from_owned_fd_unchecked(pipe)?);
        Ok(Self { pipe, unwritten: VecDeque::new(), unreported: 0, received: 0, name })
    }

    /// Drops what is unread, and takes input again even if it had ended.
    pub fn renew(&mut self) -> io::Result<()> {
        let mut reader = reopen(&self.name, false, libc::O_NONBLOCK)?;
        let writer = reopen(&self.name, true, libc::O_NONBLOCK)?;
        // It ends with "try again".
        let _ = io::copy(&mut reader, &mut io::sink());
        Self::new(writer.into()).map(|new| *self = new)
    }

    /// The pipe's inode, by which its readers are known.
    pub fn inode(&self) -> io::Result<u64> {
        Ok(self.name.metadata()?.ino())
    }

    /// The bytes of the last piece that have been read since the host was last told.
    pub fn take_count_read(&mut self) -> u32 {
        let unread = self.unwritten.len() + self.pipe.as_ref().map_or(0, unread_in);
        let count = self.unreported.saturating_sub(unread);
        self.unreported -= count;
        count.try_into().unwrap_or(u32::MAX)
    }

    /// Asks for a piece only once the last one has been read, so that the host can leave the rest to
    /// another reader. It never returns, and cancelling it loses nothing.
    pub async fn feed(
        &mut self,
        answers: &mut mpsc::UnboundedReceiver<Vec<u8>>,
        is_wanted: impl Fn() -> bool,
        events: &Events,
    ) {
        while let Some(pipe) = &mut self.pipe {
            if self.unwritten.is_empty() {
                let may_read_ahead = self.received > READ_AHEAD_AFTER;
                let is_due = || (may_read_ahead || unread_in(pipe) == 0) && is_wanted();
                wait_until(|| !answers.is_empty() || is_due()).await;
                if answers.is_empty() {
                    let _ = events.send(FromGuest::WantStdin).await;
                    self.unreported = 0;
                }
                self.unwritten = answers.recv().await.unwrap_or_default().into();
                self.unreported = self.unwritten.len();
                self.received += self.unwritten.len();
            }
            match pipe.write(self.unwritten.as_slices().0).await {
                Ok(0) if pipe.as_fd().is_terminal() => {
                    // The first may only end a line.
                    let _ = pipe.write_all(&[CONTROL_D; 2]).await;
                    self.pipe = None;
                }
                Ok(0) => self.pipe = None,
                // Nobody is left to read, and the pipe still tells how much they did.
                Err(_) => break,
                Ok(count) => drop(self.unwritten.drain(..count)),
            }
        }
        std::future::pending().await
    }
}

/// The bytes that wait in a pipe. A terminal does not tell.
fn unread_in(pipe: &pipe::Sender) -> usize {
    if pipe.as_fd().is_terminal() {
        return 0;
    }
    rustix::io::ioctl_fionread(pipe).map_or(0, |count| count.try_into().unwrap_or(usize::MAX))
}

async fn wait_until(is_due: impl Fn() -> bool) {
    let mut interval = FIRST_POLL_INTERVAL;
    loop {
        let start = Instant::now();
        if is_due() {
            return;
        }
        tokio::time::sleep((start.elapsed() * 20).clamp(interval, LONGEST_POLL_INTERVAL)).await;
        interval = POLL_INTERVAL.min(interval * 2);
    }
}

/// One of a program's output streams.
pub struct Output {
    pipe: pipe::Receiver,
    wrap: Wrap,
    is_terminal: bool,
}

impl Output {
    pub fn new(pipe: OwnedFd, wrap: Wrap) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let is_terminal = pipe.is_terminal();
        Ok(Self { pipe: pipe::Receiver::from_owned_fd_unchecked(pipe)?, wrap, is_terminal })
    }

    /// Reads for as long as a daemon holds the pipe, which would else kill it. A terminal hangs up.
    pub async fn discard(mut self) {
        if !self.is_terminal {
            let _ = tokio::io::copy(&mut self.pipe, &mut tokio::io::sink()).await;
        }
    }

    /// Sends on what a program writes, until the pipe closes, and no further than what it holds
    /// when `finished` becomes true. A writer can remain: a session's, or one in flight on a socket.
    pub async fn forward(
        mut self,
        mut finished: watch::Receiver<bool>,
        events: Events,
    ) -> io::Result<Self> {
        while !*finished.borrow() {
            let mut piece = Vec::with_capacity(PIECE);
            tokio::select! {
                // A terminal ends with an error.
                read = self.pipe.read_buf(&mut piece) => if !self.is_terminal {
                    read?;
                },
                _ = finished.wait_for(|&finished| finished) => break,
            }
            if piece.is_empty() {
                return Ok(self);
            }
            // An abandoned cell's output is dropped, so that none of it comes with the next.
            let _ = events.send((self.wrap)(piece)).await;
        }
        // The event loop may not have heard of the last bytes yet, so the kernel is asked.
        let mut left = usize::try_from(rustix::io::ioctl_fionread(&self.pipe)?).unwrap_or(0);
        // A terminal does not count all that it holds.
        left += if self.is_terminal { 16 * PIECE } else { 0 };
        while left > 0 {
            let mut piece = vec![0; left.min(PIECE)];
            let Ok(count @ 1..) = rustix::io::read(&self.pipe, &mut piece) else { break };
            piece.truncate(count);
            left -= count;
            let _ = events.send((self.wrap)(piece)).await;
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[tokio::test]
    async fn output_is_drained_although_a_writer_remains() {
        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(b"last words").unwrap();
        let (events, mut heard) = mpsc::channel(4);
        let (_finish, finished) = watch::channel(true);
        Output::new(reader.into(), FromGuest::Stderr)
            .unwrap()
            .forward(finished, events)
            .await
            .unwrap();
        assert_eq!(heard.recv().await, Some(FromGuest::Stderr(b"last words".into())));
        assert_eq!(heard.recv().await, None);
    }

    #[tokio::test]
    async fn output_that_nobody_takes_blocks_the_writer() {
        let (reader, writer) = io::pipe().unwrap();
        let (events, _never_read) = mpsc::channel(1);
        let (_finish, finished) = watch::channel(false);
        tokio::spawn(
            Output::new(reader.into(), FromGuest::Stdout).unwrap().forward(finished, events),
        );
        let mut writer = pipe::Sender::from_owned_fd(writer.into()).unwrap();
        let flood = vec![0; 64 * PIECE];
        let written = tokio::time::timeout(Duration::from_millis(200), writer.write_all(&flood));
        assert!(written.await.is_err());
    }

    #[tokio::test]
    async fn a_renewed_input_has_nothing_of_the_last() {
        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(b"old").unwrap();
        let mut stdin = Input::new(writer.into()).unwrap();
        stdin.pipe = None;
        stdin.renew().unwrap();
        stdin.pipe.take().unwrap().write_all(b"new").await.unwrap();
        assert_eq!(io::read_to_string(reader).unwrap(), "new");
    }

    #[tokio::test]
    async fn input_is_asked_for_piece_by_piece_until_its_end() {
        let (reader, writer) = io::pipe().unwrap();
        let (events, mut heard) = mpsc::channel(4);
        let (answers, mut input) = mpsc::unbounded_channel();
        let mut stdin = Input::new(writer.into()).unwrap();
        tokio::spawn(async move { stdin.feed(&mut input, || true, &events).await });
        let text = tokio::task::spawn_blocking(move || io::read_to_string(reader));
        for piece in ["one ", "two", ""] {
            assert_eq!(heard.recv().await, Some(FromGuest::WantStdin));
            assert!(heard.is_empty());
            answers.send(piece.into()).unwrap();
        }
        assert_eq!(text.await.unwrap().unwrap(), "one two");
    }
}
