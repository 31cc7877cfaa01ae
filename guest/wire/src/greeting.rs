//! Finding the start of a channel on a pipe that has carried one before.
//!
//! A restored VM may still have the end of its last channel under way, in either direction. So the
//! host sends a mark, the guest answers with the same, and each drops all that came before it.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The greeting. Its number is the protocol's version.
const MARK: &[u8] = b"\xffrung channel 1\n";
/// More than a channel's windows and a machine's buffers can hold.
const MAX_LEFTOVERS: u64 = 32 << 20;

/// Greets a guest, and waits for its answer. A [`Channel`](crate::Channel) can start on `pipe` afterwards.
pub async fn greet(pipe: &mut (impl AsyncBufRead + AsyncWrite + Unpin)) -> io::Result<()> {
    send_greeting(pipe).await?;
    await_greeting(pipe).await
}

/// Sends the mark.
pub async fn send_greeting(pipe: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    pipe.write_all(MARK).await?;
    pipe.flush().await
}

/// Reads up to the end of the next mark.
pub async fn await_greeting(pipe: &mut (impl AsyncBufRead + Unpin)) -> io::Result<()> {
    let mut pipe = pipe.take(MAX_LEFTOVERS);
    let mut line = Vec::new();
    while !line.ends_with(MARK) {
        line.clear();
        if pipe.read_until(b'\n', &mut line).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn leftovers_are_dropped_and_what_follows_is_kept() {
        let bytes = [b"old\nframes \xffrung", MARK, b"new"].concat();
        let mut pipe = &bytes[..];
        await_greeting(&mut pipe).await.unwrap();
        assert_eq!(pipe, b"new");
    }

    #[tokio::test]
    async fn a_guest_that_babbles_is_given_up() {
        let mut endless = tokio::io::BufReader::new(tokio::io::repeat(b'x'));
        assert!(await_greeting(&mut endless).await.is_err());
    }
}
