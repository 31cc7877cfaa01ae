//! Moving bytes between a program's pipes and the host.

use std::io;
use std::os::fd::OwnedFd;

use rung_wire::FromGuest;
use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, watch};

use super::Events;

/// What a pipe holds by default.
const PIECE: usize = 64 << 10;

/// Makes the message that carries a pipe's bytes.
pub type Wrap = fn(Vec<u8>) -> FromGuest;

/// Fills a program's standard input, asking for a piece only once the last one is in the pipe.
/// It fails when the program closes its end.
pub async fn feed(
    pipe: OwnedFd,
    mut input: mpsc::Receiver<Vec<u8>>,
    events: Events,
) -> io::Result<()> {
    let mut pipe = pipe::Sender::from_owned_fd(pipe)?;
    while events.send(FromGuest::WantStdin).await.is_ok() {
        match input.recv().await {
            Some(bytes) if !bytes.is_empty() => pipe.write_all(&bytes).await?,
            _ => break,
        }
    }
    Ok(())
}

/// Sends on what a program writes, until the pipe closes, or is empty once `finished` is true.
/// A write end can outlive every process, in flight on a Unix socket.
pub async fn forward(
    pipe: OwnedFd,
    wrap: Wrap,
    mut finished: watch::Receiver<bool>,
    events: Events,
) -> io::Result<()> {
    let mut pipe = pipe::Receiver::from_owned_fd(pipe)?;
    let mut buffer = Vec::with_capacity(PIECE);
    loop {
        buffer.clear();
        tokio::select! {
            biased;
            read = pipe.read_buf(&mut buffer) => drop(read?),
            // The event loop may not have heard of the last bytes yet, so the kernel is asked.
            _ = finished.wait_for(|&finished| finished) => {
                match rustix::io::read(&pipe, spare_capacity(&mut buffer)) {
                    Ok(_) | Err(Errno::AGAIN) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        if buffer.is_empty() || events.send(wrap(buffer.clone())).await.is_err() {
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn output_is_drained_although_a_writer_remains() {
        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(b"last words").unwrap();
        let (events, mut heard) = mpsc::channel(4);
        let (_finish, finished) = watch::channel(true);
        forward(reader.into(), FromGuest::Stderr, finished, events).await.unwrap();
        assert_eq!(heard.recv().await, Some(FromGuest::Stderr(b"last words".into())));
        assert_eq!(heard.recv().await, None);
    }

    #[tokio::test]
    async fn output_that_nobody_takes_blocks_the_writer() {
        let (reader, writer) = io::pipe().unwrap();
        let (events, _never_read) = mpsc::channel(1);
        let (_finish, finished) = watch::channel(false);
        tokio::spawn(forward(reader.into(), FromGuest::Stdout, finished, events));
        let mut writer = pipe::Sender::from_owned_fd(writer.into()).unwrap();
        let flood = vec![0; 64 * PIECE];
        let written = tokio::time::timeout(Duration::from_millis(200), writer.write_all(&flood));
        assert!(written.await.is_err());
    }

    #[tokio::test]
    async fn input_is_asked_for_piece_by_piece_until_its_end() {
        let (mut reader, writer) = io::pipe().unwrap();
        let (events, mut heard) = mpsc::channel(4);
        let (answers, input) = mpsc::channel(1);
        tokio::spawn(feed(writer.into(), input, events));
        for piece in ["one ", "two", ""] {
            assert_eq!(heard.recv().await, Some(FromGuest::WantStdin));
            assert!(heard.is_empty());
            answers.send(piece.into()).await.unwrap();
        }
        assert_eq!(heard.recv().await, None);
        let mut text = String::new();
        reader.read_to_string(&mut text).unwrap();
        assert_eq!(text, "one two");
    }
}
