//! The line with which an agent says whose connection to the gateway a stream carries.
//!
//! No client's first byte is the line's. An agent leaves the line out if it cannot tell, and an
//! older agent never sends it. A guest that lies only confuses the contexts of its own session.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

const MARK: u8 = 0xff;
/// More than the line of the longest context id has.
const MAX_LINE: u64 = 128;

/// Whose process has opened a connection to the gateway.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Caller {
    /// The interpreter of the further context that has this id, or a process that it started.
    Context(String),
    /// A command or a daemon.
    Other,
}

impl Caller {
    /// Returns the bytes that go before the connection's own.
    pub fn line(&self) -> Vec<u8> {
        let id = match self {
            Self::Context(id) => id,
            Self::Other => "",
        };
        [&[MARK], id.as_bytes(), b"\n"].concat()
    }

    /// Waits for a stream's first byte, and takes the caller's line off it if there is one.
    pub async fn read(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Self>> {
        if stream.fill_buf().await?.first() != Some(&MARK) {
            return Ok(None);
        }
        stream.consume(1);
        let mut line = String::new();
        stream.take(MAX_LINE).read_line(&mut line).await?;
        match line.strip_suffix('\n') {
            Some("") => Ok(Some(Self::Other)),
            Some(id) => Ok(Some(Self::Context(id.into()))),
            None => Err(io::Error::new(io::ErrorKind::InvalidData, "the caller's line has no end")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_callers_line_is_taken_off_a_stream() {
        for caller in [Some(Caller::Context("é 1".into())), Some(Caller::Other), None] {
            let line = caller.as_ref().map(Caller::line).unwrap_or_default();
            let bytes = [&line[..], b"GET /\n"].concat();
            let mut stream = &bytes[..];
            assert_eq!(Caller::read(&mut stream).await.unwrap(), caller);
            assert_eq!(stream, b"GET /\n");
        }
        let endless = Caller::Context("x".repeat(1000)).line();
        assert!(Caller::read(&mut &endless[..]).await.is_err());
    }
}
