//! The way to a guest: a channel to its process, and one sandbox's stream on that channel.

use std::sync::Arc;
use std::time::Duration;

use rung_wire::agent::MAX_STREAMS;
use rung_wire::{Channel, FromGuest, Incoming, Receiver, Sender, ToGuest};
use tokio::time::timeout;

use crate::{Child, Error, Layer, Result};

/// The bytes that an in-memory link buffers in each direction.
const MEMORY_PIPE: usize = 256 << 10;

/// A channel, and the child process at its other end. Several sandboxes may share one link.
pub struct Link {
    /// Carries the stream of each sandbox, and of each agent request.
    pub channel: Channel,
    /// `None` if the guest is a task of this process.
    child: Option<Arc<Child>>,
}

/// The guest's end of an [in-memory link](Link::in_memory). Dropping it closes every stream.
pub struct MemoryGuest {
    _channel: Channel,
    incoming: Incoming,
}

/// One sandbox's stream on a [`Link`].
pub struct Connection {
    pub(super) sender: Sender<ToGuest>,
    pub(super) receiver: Receiver<FromGuest>,
    pub(super) link: Arc<Link>,
    /// Whether the stream has broken, or its guest has been killed.
    pub(super) is_broken: bool,
    /// Whether the guest has said that it can [detach](ToGuest::Detach) this stream's programs.
    pub(super) can_detach: bool,
}

impl Link {
    /// Makes a link of a channel to `child`.
    pub fn new(child: Arc<Child>, channel: Channel) -> Arc<Self> {
        Arc::new(Self { channel, child: Some(child) })
    }

    /// Makes a link whose guest is a task of this process. Call it inside a Tokio runtime.
    pub fn in_memory() -> (Arc<Self>, MemoryGuest) {
        let (host_end, guest_end) = tokio::io::duplex(MEMORY_PIPE);
        let (channel, _refused) = Channel::host(host_end, MAX_STREAMS);
        let (guest_channel, incoming) = Channel::guest(guest_end, MAX_STREAMS);
        (Arc::new(Self { channel, child: None }), MemoryGuest { _channel: guest_channel, incoming })
    }

    /// Returns the child process, unless the link is in memory.
    pub fn child(&self) -> Option<&Arc<Child>> {
        self.child.as_ref()
    }

    pub(super) fn weakened(&self) -> &[Layer] {
        self.child.as_ref().map_or(&[], |child| &child.weakened)
    }

    pub(super) fn kill(&self) {
        if let Some(child) = &self.child {
            child.kill();
        }
    }

    /// Whether the guest has gone, or does so within a moment.
    pub(super) async fn ends_soon(&self) -> bool {
        if let Some(child) = &self.child
            && child.ends_soon().await
        {
            return true;
        }
        self.channel.is_closed()
    }

    /// Returns the error for a guest that has closed its channel or its stream.
    pub(super) async fn lost(&self) -> Error {
        match &self.child {
            Some(child) => child.lost().await,
            None => Error::failed("the sandbox stopped unexpectedly"),
        }
    }

    /// Kills the guest's process, and returns an error that says that it `did` something.
    pub(super) async fn stop(&self, did: &str) -> Error {
        match &self.child {
            Some(child) => child.stop(did).await,
            None => Error::failed(format!("the sandbox {did}")),
        }
    }
}

impl MemoryGuest {
    /// Waits for the next stream on which the host has written, to send `S` and receive `R` on it.
    /// Returns `None` once the host has dropped the link.
    pub async fn accept<S, R>(&mut self) -> Option<(Sender<S>, Receiver<R>)> {
        self.incoming.recv().await.map(rung_wire::split)
    }
}

impl Connection {
    /// Opens a stream on `link`. The guest learns of it with the first message.
    pub async fn open(link: Arc<Link>) -> Result<Self> {
        let Ok(stream) = link.channel.open().await else { return Err(link.lost().await) };
        let (sender, receiver) = rung_wire::split(stream);
        Ok(Self::with_stream(link, sender, receiver))
    }

    /// Makes a connection of a stream that is already open on `link`.
    pub fn with_stream(
        link: Arc<Link>,
        sender: Sender<ToGuest>,
        receiver: Receiver<FromGuest>,
    ) -> Self {
        Self { sender, receiver, link, is_broken: false, can_detach: false }
    }

    /// Returns the link that carries the stream.
    pub fn link(&self) -> &Arc<Link> {
        &self.link
    }

    /// Holds a message until the stream is next served.
    pub fn queue(&mut self, message: &ToGuest) -> Result<()> {
        self.sender.queue(message).map_err(Error::denied)
    }

    /// Between programs: sends what is queued, and waits for `answer` if there is to be one. A guest
    /// that takes longer than `limit` is killed.
    pub async fn await_answer(&mut self, answer: Option<FromGuest>, limit: Duration) -> Result<()> {
        let Self { sender, receiver, link, is_broken, .. } = self;
        let answered = timeout(limit, async {
            sender.flush().await.ok()?;
            // A guest that parks makes its file requests again, once it is next told to run.
            while answer.is_some() && Some(receiver.receive().await.ok()??) != answer {}
            Some(())
        });
        let error = match answered.await {
            Ok(Some(())) => return Ok(()),
            Ok(None) => link.lost().await,
            Err(_) => link.stop(&format!("did not answer in {limit:?}")).await,
        };
        *is_broken = true;
        Err(error)
    }
}
