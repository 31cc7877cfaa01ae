//! A package's file in one of the host's folders, as a body to send.

use std::io;
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use tokio::io::{AsyncRead, ReadBuf};

const CHUNK: u64 = 256 << 10;

pub(crate) struct LocalFile {
    file: tokio::fs::File,
    bytes_left: u64,
}

impl LocalFile {
    pub async fn open(path: &Path) -> io::Result<Self> {
        let file = tokio::fs::File::open(path).await?;
        Ok(Self { bytes_left: file.metadata().await?.len(), file })
    }
}

impl Body for LocalFile {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        if this.bytes_left == 0 {
            return Poll::Ready(None);
        }
        let mut bytes = vec![0; this.bytes_left.min(CHUNK).try_into().unwrap_or(1)];
        let mut buffer = ReadBuf::new(&mut bytes);
        ready!(Pin::new(&mut this.file).poll_read(context, &mut buffer))?;
        let length = buffer.filled().len();
        if length == 0 {
            return Poll::Ready(Some(Err(io::ErrorKind::UnexpectedEof.into())));
        }
        bytes.truncate(length);
        this.bytes_left -= length as u64;
        Poll::Ready(Some(Ok(Frame::data(bytes.into()))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.bytes_left)
    }
}
