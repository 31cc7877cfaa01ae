//! Messages on a byte stream: a little-endian length, then bincode.

use std::io;
use std::marker::PhantomData;

use bincode::{Decode, Encode};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};

use crate::Stream;

/// The most bytes of output, input or file data that one message carries.
pub const MAX_CHUNK: usize = 128 << 10;
/// The longest message, in bytes. Only a request for the cell runner comes near it.
pub const MAX_MESSAGE: usize = 28 << 20;
/// The longest call to one of the host's tools, and the longest answer, in bytes.
pub const MAX_CALL: usize = 4 << 20;

const HEADER: usize = size_of::<u32>();

fn config() -> impl bincode::config::Config {
    bincode::config::standard().with_limit::<MAX_MESSAGE>()
}

/// Why a message did not get through.
#[derive(Debug, thiserror::Error)]
pub enum CodecError {
    /// The stream broke.
    #[error("the channel broke: {0}")]
    Io(#[from] io::Error),
    /// A message is longer than [`MAX_MESSAGE`].
    #[error("a message of {0} bytes is over the limit of {MAX_MESSAGE}")]
    TooLong(usize),
    /// The bytes are not a message.
    #[error("a message is malformed: {0}")]
    Malformed(String),
}

/// Turns a stream into a sender of `S` and a receiver of `R`. It closes when both are dropped.
pub fn split<S, R>(stream: Stream) -> (Sender<S>, Receiver<R>) {
    let (reader, writer) = tokio::io::split(stream);
    (Sender::new(writer), Receiver::new(reader))
}

/// Returns the stream, and the bytes that have been read from it past the last message.
pub fn rejoin<S, R>(sender: Sender<S>, mut receiver: Receiver<R>) -> (Stream, Vec<u8>) {
    (receiver.reader.unsplit(sender.writer), receiver.buffer.split_off(receiver.consumed))
}

/// Goes on with other types of message on the same stream. Nothing queued or buffered is lost.
pub fn retype<S, R, NewS, NewR>(
    sender: Sender<S>,
    receiver: Receiver<R>,
) -> (Sender<NewS>, Receiver<NewR>) {
    let Sender { writer, queued, written, .. } = sender;
    let Receiver { reader, buffer, consumed, .. } = receiver;
    (
        Sender { writer, queued, written, message: PhantomData },
        Receiver { reader, buffer, consumed, message: PhantomData },
    )
}

/// Sends messages of type `T`.
pub struct Sender<T, W = WriteHalf<Stream>> {
    writer: W,
    queued: Vec<u8>,
    written: usize,
    message: PhantomData<fn(T)>,
}

impl<T, W> Sender<T, W> {
    fn new(writer: W) -> Self {
        Self { writer, queued: Vec::new(), written: 0, message: PhantomData }
    }
}

impl<T: Encode, W: AsyncWrite + Unpin> Sender<T, W> {
    /// Holds a message until the next [`flush`](Self::flush), so that several cost one write.
    pub fn queue(&mut self, message: &T) -> Result<(), CodecError> {
        let start = self.queued.len();
        self.queued.extend([0; HEADER]);
        let length = bincode::encode_into_std_write(message, &mut self.queued, config())
            .map_err(|error| CodecError::Malformed(error.to_string()))
            .and_then(|length| match u32::try_from(length) {
                Ok(header) if length <= MAX_MESSAGE => Ok(header),
                _ => Err(CodecError::TooLong(length)),
            })
            .inspect_err(|_| self.queued.truncate(start))?;
        self.queued[start..start + HEADER].copy_from_slice(&length.to_le_bytes());
        Ok(())
    }

    /// The bytes that wait for a flush.
    pub fn queued(&self) -> usize {
        self.queued.len() - self.written
    }

    /// Sends what is queued. If it is cancelled, the next flush sends the rest.
    pub async fn flush(&mut self) -> Result<(), CodecError> {
        while self.written < self.queued.len() {
            match self.writer.write(&self.queued[self.written..]).await? {
                0 => return Err(io::Error::from(io::ErrorKind::WriteZero).into()),
                count => self.written += count,
            }
        }
        self.queued.clear();
        self.written = 0;
        Ok(())
    }

    /// Queues a message and flushes.
    pub async fn send(&mut self, message: &T) -> Result<(), CodecError> {
        self.queue(message)?;
        self.flush().await
    }
}

/// Receives messages of type `T`.
pub struct Receiver<T, R = ReadHalf<Stream>> {
    reader: R,
    buffer: Vec<u8>,
    consumed: usize,
    message: PhantomData<fn() -> T>,
}

impl<T, R> Receiver<T, R> {
    fn new(reader: R) -> Self {
        Self { reader, buffer: Vec::new(), consumed: 0, message: PhantomData }
    }
}

impl<T: Decode<()>, R: AsyncRead + Unpin> Receiver<T, R> {
    /// Returns the next message, or `None` once the other end has closed the stream. Cancelling it loses
    /// nothing.
    pub async fn receive(&mut self) -> Result<Option<T>, CodecError> {
        loop {
            if let Some(message) = self.take_buffered()? {
                return Ok(Some(message));
            }
            self.buffer.drain(..self.consumed);
            self.consumed = 0;
            // The buffer grows with the bytes that arrive, not with the length that was claimed.
            self.buffer.reserve(4096);
            if self.reader.read_buf(&mut self.buffer).await? == 0 {
                return if self.buffer.is_empty() {
                    Ok(None)
                } else {
                    Err(io::Error::from(io::ErrorKind::UnexpectedEof).into())
                };
            }
        }
    }

    fn take_buffered(&mut self) -> Result<Option<T>, CodecError> {
        let Some((header, rest)) = self.buffer[self.consumed..].split_first_chunk() else {
            return Ok(None);
        };
        let length = u32::from_le_bytes(*header) as usize;
        if length > MAX_MESSAGE {
            return Err(CodecError::TooLong(length));
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        self.consumed += HEADER + length;
        match bincode::decode_from_slice(body, config()) {
            Ok((message, used)) if used == length => Ok(Some(message)),
            Ok(_) => Err(CodecError::Malformed("bytes follow its end".into())),
            Err(error) => Err(CodecError::Malformed(error.to_string())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FromGuest;

    async fn receive(bytes: &[u8]) -> Result<Option<FromGuest>, CodecError> {
        Receiver::new(bytes).receive().await
    }

    #[tokio::test]
    async fn messages_survive_a_pipe_that_passes_one_byte_at_a_time() {
        let (near, far) = tokio::io::duplex(1);
        let sent = [FromGuest::Ready, FromGuest::Stdout(vec![7; 5000]), FromGuest::WantStdin];
        let messages = sent.clone();
        tokio::spawn(async move {
            let mut sender = Sender::new(near);
            for message in messages.iter() {
                sender.queue(message).unwrap();
            }
            sender.flush().await.unwrap();
        });
        let mut receiver = Receiver::<FromGuest, _>::new(far);
        for message in sent {
            assert_eq!(receiver.receive().await.unwrap(), Some(message));
        }
        assert_eq!(receiver.receive().await.unwrap(), None);
    }

    #[tokio::test]
    async fn hostile_bytes_are_refused() {
        assert!(matches!(receive(&[0xff; 4]).await, Err(CodecError::TooLong(_))));
        assert!(matches!(receive(&[9, 0, 0, 0, 1]).await, Err(CodecError::Io(_))));
        assert!(matches!(receive(&[1, 0, 0, 0, 99]).await, Err(CodecError::Malformed(_))));
        assert!(matches!(receive(&[2, 0, 0, 0, 0, 0]).await, Err(CodecError::Malformed(_))));
        let claims_a_terabyte = [10, 0, 0, 0, 1, 253, 0, 0, 0, 0, 0, 1, 0, 0];
        assert!(matches!(receive(&claims_a_terabyte).await, Err(CodecError::Malformed(_))));
    }

    #[test]
    fn an_oversized_message_leaves_the_queue_as_it_was() {
        let mut sender = Sender::new(Vec::new());
        let refused = sender.queue(&FromGuest::Stdout(vec![0; MAX_MESSAGE]));
        assert!(matches!(refused, Err(CodecError::TooLong(_))));
        assert_eq!(sender.queued(), 0);
    }
}
