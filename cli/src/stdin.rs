//! rung's standard input as a job's. What the job does not read is left for the next program.
//!
//! A guest must be given input before its programs can tell that there is any. So rung only peeks at
//! a pipe, socket or file, and takes the bytes out of it once the guest says that they were read.

use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use rung_scheduler::Input;
use rustix::fs::{FileType, SeekFrom, Stat};
use rustix::net::RecvFlags;
use rustix::pipe::SpliceFlags;
use rustix::stdio::stdin;
use tokio::io::{AsyncRead, ReadBuf};

use crate::lines::{self, Lines};

/// What a pipe holds by default.
const PIECE: usize = 64 << 10;

/// Returns whether rung's input is a terminal that it may read. In the background, reading would
/// stop rung.
pub fn is_own_terminal() -> bool {
    io::stdin().is_terminal()
        && rustix::termios::tcgetpgrp(stdin())
            .map_or(true, |group| group == rustix::process::getpgrp())
}

/// Returns whether rung has an input to pass on: `/dev/null` is none, nor is a terminal that rung
/// may not read.
pub fn has_input() -> bool {
    if io::stdin().is_terminal() {
        return is_own_terminal();
    }
    let device = |status: Stat| (FileType::from_raw_mode(status.st_mode), status.st_rdev);
    let null = rustix::fs::stat("/dev/null").map(device);
    !null.is_ok_and(|null| rustix::fs::fstat(stdin()).map(device) == Ok(null))
}

/// rung's standard input. It holds no `Peeker` where the input cannot be peeked at.
pub struct Stdin(Option<Peeker>);

impl Stdin {
    pub fn new() -> Self {
        Self(Source::of_stdin().map(|source| {
            let piece = vec![0; PIECE];
            let state = State { source, readiness: Lines::new(), piece, taken: 0, peeked: 0 };
            Peeker(Arc::new(Mutex::new(state)))
        }))
    }

    /// Returns the job's input.
    pub fn input(&self) -> Input {
        match &self.0 {
            Some(peeker) => Box::pin(peeker.clone()),
            // A read that the job has given up must not take the answer to a question.
            None if is_own_terminal() => Box::pin(Lines::new()),
            None if io::stdin().is_terminal() => Box::pin(tokio::io::empty()),
            None => Box::pin(tokio::io::stdin()),
        }
    }

    /// Takes the job's first `count` bytes out of the input, if it has been given that many.
    pub fn take_first(&self, count: u64) {
        if let Some(peeker) = &self.0 {
            // An input that has broken has no next reader either.
            let _ = peeker.0.lock().take_first(count);
        }
    }
}

#[derive(Clone)]
struct Peeker(Arc<Mutex<State>>);

struct State {
    source: Source,
    readiness: Lines,
    /// Room for the bytes on their way.
    piece: Vec<u8>,
    /// The bytes that have been taken out of the input.
    taken: u64,
    /// The bytes after those that the job has been given.
    peeked: usize,
}

enum Source {
    /// A pipe, with one of rung's own into which the kernel copies the input's front.
    Pipe(PipeReader, PipeWriter),
    Socket,
    File,
}

impl Source {
    fn of_stdin() -> Option<Self> {
        match FileType::from_raw_mode(rustix::fs::fstat(stdin()).ok()?.st_mode) {
            FileType::Fifo => io::pipe().ok().map(|(reader, writer)| Self::Pipe(reader, writer)),
            FileType::Socket => Some(Self::Socket),
            FileType::RegularFile => rustix::fs::tell(stdin()).ok().map(|_| Self::File),
            _ => None,
        }
    }

    /// Copies the front of the input, and never waits.
    fn peek(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Pipe(reader, writer) => {
                let count =
                    rustix::pipe::tee(stdin(), writer, buffer.len(), SpliceFlags::NONBLOCK)?;
                reader.read_exact(&mut buffer[..count]).map(|()| count)
            }
            Self::Socket => {
                Ok(rustix::net::recv(stdin(), buffer, RecvFlags::PEEK | RecvFlags::DONTWAIT)?.0)
            }
            Self::File => Ok(rustix::io::pread(stdin(), buffer, rustix::fs::tell(stdin())?)?),
        }
    }

    /// Drops bytes that have been peeked at, unless another program has taken them since.
    fn skip(&self, mut count: usize, buffer: &mut [u8]) -> io::Result<()> {
        if matches!(self, Self::File) {
            let end = rustix::fs::tell(stdin())? + count as u64;
            rustix::fs::seek(stdin(), SeekFrom::Start(end))?;
            return Ok(());
        }
        while count > 0 && lines::is_readable()? {
            match rustix::io::read(stdin(), &mut buffer[..count])? {
                0 => break,
                read => count -= read,
            }
        }
        Ok(())
    }
}

impl State {
    fn take_first(&mut self, count: u64) -> io::Result<()> {
        let more = usize::try_from(count.saturating_sub(self.taken)).unwrap_or(usize::MAX);
        let more = more.min(self.peeked);
        self.taken += more as u64;
        self.peeked -= more;
        self.source.skip(more, &mut self.piece)
    }
}

impl AsyncRead for Peeker {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let state = &mut *self.0.lock();
        // A guest asks for a piece when it is done with the last.
        state.take_first(u64::MAX)?;
        loop {
            ready!(state.readiness.poll_readable(context))?;
            match state.source.peek(&mut state.piece[..buffer.remaining().min(PIECE)]) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                peeked => {
                    state.peeked = peeked?;
                    buffer.put_slice(&state.piece[..state.peeked]);
                    return Poll::Ready(Ok(()));
                }
            }
        }
    }
}
