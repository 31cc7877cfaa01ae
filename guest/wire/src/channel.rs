//! Many flow-controlled streams over one pipe, by yamux.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, BufStream, ReadBuf};
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use yamux::{Config, Connection, DEFAULT_CREDIT, Mode};

use crate::backlog::{Backlog, Watched};

/// What a guest's busy streams may buffer beyond their first 256 KiB, so that a download does not
/// stop for every window update.
const GUESTS_SPARE_WINDOW: usize = 4 << 20;

/// The streams that the other end opens. Dropping it refuses them all.
pub type Incoming = mpsc::Receiver<Stream>;

/// One end of a channel. Dropping it closes the pipe and every stream.
pub struct Channel {
    requests: mpsc::UnboundedSender<oneshot::Sender<Stream>>,
    /// The task that owns the pipe.
    driver: AbortHandle,
    was_closed: AtomicBool,
}

impl Channel {
    /// Starts the host's end. It refuses streams beyond `max_streams`, and each buffers at most 256 KiB.
    /// A flood of tiny unread frames breaks the channel. Call it inside a Tokio runtime.
    pub fn host<P>(pipe: P, max_streams: usize) -> (Self, Incoming)
    where
        P: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        Self::start(pipe, Mode::Client, max_streams)
    }

    /// Starts the guest's end; see [`Channel::host`].
    pub fn guest<P>(pipe: P, max_streams: usize) -> (Self, Incoming)
    where
        P: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        Self::start(pipe, Mode::Server, max_streams)
    }

    fn start<P>(pipe: P, mode: Mode, max_streams: usize) -> (Self, Incoming)
    where
        P: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        let spare = if mode == Mode::Server { GUESTS_SPARE_WINDOW } else { 0 };
        let mut config = Config::default();
        config
            .set_max_connection_receive_window(None)
            .set_max_num_streams(max_streams)
            .set_max_connection_receive_window(Some(max_streams * DEFAULT_CREDIT as usize + spare))
            .set_split_send_size(64 << 10);
        let backlog = Backlog::new(max_streams);
        let pipe = Watched::new(BufStream::new(pipe), backlog.clone());
        let mut connection = Connection::new(pipe.compat(), config, mode);
        let (requests, mut opens) = mpsc::unbounded_channel::<oneshot::Sender<Stream>>();
        let (accepted, incoming) = mpsc::channel(max_streams);

        let mut waiting = None;
        let driver = tokio::spawn(poll_fn(move |context| {
            loop {
                if waiting.is_none() {
                    match opens.poll_recv(context) {
                        Poll::Ready(None) => return Poll::Ready(()),
                        Poll::Ready(request) => waiting = request,
                        Poll::Pending => break,
                    }
                }
                let Poll::Ready(opened) = connection.poll_new_outbound(context) else { break };
                if let (Some(request), Ok(stream)) = (waiting.take(), opened) {
                    let _ = request.send(Stream::new(stream, &backlog));
                }
            }
            loop {
                match std::task::ready!(connection.poll_next_inbound(context)) {
                    // A stream that nobody takes is dropped, which resets it.
                    Some(Ok(stream)) => drop(accepted.try_send(Stream::new(stream, &backlog))),
                    _ => return Poll::Ready(()),
                }
            }
        }));
        (Self { requests, driver: driver.abort_handle(), was_closed: false.into() }, incoming)
    }

    /// Opens a stream. The other end learns of it with its first bytes.
    pub async fn open(&self) -> io::Result<Stream> {
        let closed = || io::Error::new(io::ErrorKind::BrokenPipe, "the channel is closed");
        let (request, stream) = oneshot::channel();
        self.requests.send(request).map_err(|_| closed())?;
        stream.await.map_err(|_| closed())
    }

    /// Closes the pipe and every stream, as dropping the channel does.
    pub fn close(&self) {
        self.was_closed.store(true, Relaxed);
        self.driver.abort();
    }

    /// Whether the channel was closed, its pipe has broken, or the other end broke the protocol.
    pub fn is_closed(&self) -> bool {
        self.was_closed.load(Relaxed) || self.requests.is_closed()
    }
}

/// A two-way byte stream on a [`Channel`]. Dropping it closes it after what was already written.
pub struct Stream {
    inner: Compat<yamux::Stream>,
    tasks: Arc<Tasks>,
    backlog: Backlog,
    /// The stream's key in the backlog.
    key: (u32, u64),
}

/// The tasks that read and write a stream. yamux parks both in a slot that holds one waker, so it
/// is given a waker that wakes both.
#[derive(Default)]
struct Tasks(Mutex<[Option<Waker>; 2]>);

#[derive(Clone, Copy)]
enum Role {
    Reader,
    Writer,
}

impl Wake for Tasks {
    fn wake(self: Arc<Self>) {
        let tasks = std::mem::take(&mut *self.0.lock());
        tasks.into_iter().flatten().for_each(Waker::wake);
    }
}

impl Stream {
    fn new(inner: yamux::Stream, backlog: &Backlog) -> Self {
        let key = backlog.lock().open(inner.id().val());
        Self { inner: inner.compat(), tasks: Arc::default(), backlog: backlog.clone(), key }
    }

    fn poll_as<T>(
        &mut self,
        role: Role,
        context: &Context<'_>,
        poll: impl FnOnce(Pin<&mut Compat<yamux::Stream>>, &mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.tasks.0.lock()[role as usize] = Some(context.waker().clone());
        let both = Waker::from(self.tasks.clone());
        poll(Pin::new(&mut self.inner), &mut Context::from_waker(&both))
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let poll =
            self.poll_as(Role::Reader, context, |inner, context| inner.poll_read(context, buffer));
        self.backlog.lock().consume(self.key, buffer.filled().len() - before);
        poll
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_as(Role::Writer, context, |inner, context| inner.poll_write(context, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_as(Role::Writer, context, AsyncWrite::poll_flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_as(Role::Writer, context, AsyncWrite::poll_shutdown)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.backlog.lock().close(self.key);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    fn pair(max_streams: usize) -> (Channel, (Channel, Incoming)) {
        let (near, far) = tokio::io::duplex(4096);
        (Channel::host(near, max_streams).0, Channel::guest(far, 16))
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_stalled_stream_holds_up_no_other() {
        let (host, (_guest, mut incoming)) = pair(16);
        let mut stalled = host.open().await.unwrap();
        let flood = tokio::spawn(async move { stalled.write_all(&vec![0; 8 << 20]).await });
        let _never_read = incoming.recv().await.unwrap();

        let (mut reader, mut writer) = tokio::io::split(host.open().await.unwrap());
        let sent: Vec<u8> = (0..=250).cycle().take(4 << 20).collect();
        let bytes = sent.clone();
        tokio::spawn(async move {
            for piece in bytes.chunks(1000) {
                writer.write_all(piece).await.unwrap();
            }
            writer.shutdown().await.unwrap();
        });
        let (mut from, mut to) = tokio::io::split(incoming.recv().await.unwrap());
        tokio::spawn(async move { tokio::io::copy(&mut from, &mut to).await });

        let mut echoed = Vec::new();
        let reading = reader.read_to_end(&mut echoed);
        tokio::time::timeout(Duration::from_secs(60), reading).await.unwrap().unwrap();
        assert!(echoed == sent);
        assert!(!flood.is_finished());
    }

    #[tokio::test]
    async fn garbage_closes_the_channel() {
        let (near, mut far) = tokio::io::duplex(4096);
        let (host, mut incoming) = Channel::host(near, 16);
        far.write_all(&[0xff; 64]).await.unwrap();
        assert!(incoming.recv().await.is_none());
        assert!(host.open().await.is_err());
    }

    #[tokio::test]
    async fn closing_the_channel_ends_the_streams_at_both_ends() {
        let (host, (_guest, mut incoming)) = pair(16);
        let mut near = host.open().await.unwrap();
        near.write_all(b"x").await.unwrap();
        let mut far = incoming.recv().await.unwrap();
        host.close();
        assert!(host.is_closed());
        assert_eq!(near.read(&mut [0]).await.unwrap(), 0);
        assert_eq!(far.read_to_end(&mut Vec::new()).await.unwrap(), 1);
    }

    #[tokio::test]
    async fn dropping_the_channel_ends_the_other_ends_streams() {
        let (host, (_guest, mut incoming)) = pair(16);
        let mut near = host.open().await.unwrap();
        near.write_all(b"x").await.unwrap();
        let mut far = incoming.recv().await.unwrap();
        drop(host);
        let mut bytes = Vec::new();
        far.read_to_end(&mut bytes).await.unwrap();
        assert_eq!(bytes, b"x");
    }
}
