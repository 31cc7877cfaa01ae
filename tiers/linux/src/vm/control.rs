//! The socket on which a machine's process takes commands: lines, some with descriptors.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Interest};
use tokio::net::UnixStream;

const MAX_LINE: u64 = 64 << 10;

pub struct Control(BufReader<UnixStream>);

impl Control {
    /// Returns the parent's end, and the child's.
    pub fn pair() -> io::Result<(Self, std::os::unix::net::UnixStream)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        Ok((Self(BufReader::new(UnixStream::from_std(ours)?)), theirs))
    }

    /// Sends a short line, and at most two descriptors.
    pub async fn send(&self, line: &str, files: &[BorrowedFd<'_>]) -> io::Result<()> {
        let socket = self.0.get_ref();
        let line = format!("{line}\n");
        let send = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
            let mut extra = SendAncillaryBuffer::new(&mut space);
            if !files.is_empty() {
                extra.push(SendAncillaryMessage::ScmRights(files));
            }
            Ok(sendmsg(socket, &[IoSlice::new(line.as_bytes())], &mut extra, SendFlags::NOSIGNAL)?)
        };
        if socket.async_io(Interest::WRITABLE, send).await? == line.len() {
            Ok(())
        } else {
            Err(io::ErrorKind::WriteZero.into())
        }
    }

    pub async fn receive(&mut self) -> io::Result<String> {
        let mut line = String::new();
        (&mut self.0).take(MAX_LINE).read_line(&mut line).await?;
        match line.pop() {
            Some('\n') => Ok(line),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}
