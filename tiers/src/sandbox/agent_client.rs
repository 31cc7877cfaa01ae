//! Agent requests, which any task can make whether or not a program is running.

use std::io::{self, Cursor};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use rung_wire::agent::{AgentRequest, MAX_REQUESTS, Report};
use rung_wire::{Receiver, Sender, Stream};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::{ContextHost, ContextSpec, Limits, Link, Sandbox, printable};
use crate::{Backend, Ending, Error, LinuxState, Policy, Program, Result, Stdin, Workspace};

/// How long a request waits for a free stream.
const STREAM_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an agent may take to mount the job's folders.
const MOUNT_TIMEOUT: Duration = Duration::from_secs(30);
/// The characters of an agent's explanation that are passed on.
const MAX_EXPLANATION: usize = 500;

/// Makes requests of a sandbox's agent. It does not keep the sandbox alive.
#[derive(Clone)]
pub struct AgentClient {
    link: Weak<Link>,
    backend: Backend,
    context_host: Option<Arc<dyn ContextHost>>,
    free_streams: Arc<Semaphore>,
}

/// The stream of one agent request.
pub struct AgentStream {
    sender: Sender<AgentRequest>,
    receiver: Receiver<Report>,
    permit: OwnedSemaphorePermit,
}

/// A connection to a port in a sandbox.
pub struct Tunnel {
    /// The bytes that came with the agent's answer.
    early: Cursor<Vec<u8>>,
    stream: Stream,
    _permit: OwnedSemaphorePermit,
}

/// Returns the error for a request that a sandbox refused with `errno`, as Linux would. The message
/// is `explanation`, or Linux's own words if that is empty.
pub fn os_error(errno: i32, explanation: &str) -> Error {
    if !explanation.is_empty() {
        return Error::os(errno, printable(explanation, MAX_EXPLANATION));
    }
    let usual = io::Error::from_raw_os_error(errno).to_string();
    Error::os(errno, usual.split(" (os").next().unwrap_or_default().to_lowercase())
}

/// Returns the error for an agent request whose stream broke, or whose answer made no sense.
pub fn unanswered() -> Error {
    Error::failed("the sandbox stopped, or was being saved, before it answered")
}

impl Sandbox {
    /// Returns a client for the sandbox's agent, if it has one. A request that touches the workspace
    /// goes on only while a program runs, or [file requests](Self::next_file_request) are served.
    pub async fn agent_client(&mut self, workspace: &mut Workspace) -> Result<Option<AgentClient>> {
        if !self.has_agent() {
            return Ok(None);
        }
        let limits = Limits::new(self.backend().stretch(MOUNT_TIMEOUT), &Policy::default());
        let (ran, _) =
            self.run_unseen(Program::Nothing, limits, workspace, &mut Stdin::empty()).await?;
        if ran.ending != Ending::Returned(0) {
            return Err(Error::failed(format!("cannot mount the job's folders: {:?}", ran.ending)));
        }
        Ok(Some(AgentClient {
            link: Arc::downgrade(self.link()),
            backend: self.backend(),
            context_host: self.backend.context_host(),
            free_streams: Semaphore::new(MAX_REQUESTS).into(),
        }))
    }
}

impl AgentClient {
    /// Whether the agent can still be reached.
    pub fn is_open(&self) -> bool {
        self.link.upgrade().is_some_and(|link| !link.channel.is_closed())
    }

    /// Returns the link to the agent, which keeps its guest alive for as long as it is held.
    pub fn link(&self) -> Result<Arc<Link>> {
        self.link.upgrade().ok_or_else(unanswered)
    }

    /// Returns what the agent runs on.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Sends a request, on a stream of its own.
    pub async fn send(&self, request: &AgentRequest) -> Result<AgentStream> {
        let permit = timeout(STREAM_TIMEOUT, self.free_streams.clone().acquire_owned()).await;
        let Ok(Ok(permit)) = permit else {
            let message = format!(
                "the session has {MAX_REQUESTS} connections and readers of commands open already"
            );
            return Err(Error::quota(message).hint("close some"));
        };
        let stream = self.link()?.channel.open().await.map_err(|_| unanswered())?;
        let (mut sender, receiver) = rung_wire::split(stream);
        sender.queue(request).map_err(Error::denied)?;
        sender.flush().await.map_err(|_| unanswered())?;
        Ok(AgentStream { sender, receiver, permit })
    }

    /// Returns a sandbox for a further context in the agent's guest. Run its programs with
    /// [`Sandbox::run_without_workspace`], while the guest's own sandbox is served.
    pub async fn open_context(&self, spec: &ContextSpec) -> Result<Sandbox> {
        match &self.context_host {
            Some(host) => host.open_context(self, spec).await,
            None => Err(Error::unsupported("this sandbox holds only one context")),
        }
    }

    /// Returns what the guest has beyond its image, or `None` if its agent cannot say.
    pub async fn linux_state(&self) -> Result<Option<LinuxState>> {
        match &self.context_host {
            Some(host) => host.linux_state(self).await,
            None => Ok(None),
        }
    }
}

impl AgentStream {
    /// Waits for the agent's next report. A refusal is an [`os_error`]. It is cancel-safe.
    pub async fn receive(&mut self) -> Result<Report> {
        match self.receiver.receive().await {
            Ok(Some(Report::Refused(errno, why))) => Err(os_error(errno, &why)),
            Ok(Some(report)) => Ok(report),
            _ => Err(unanswered()),
        }
    }

    /// Sends the next part of a request that has several.
    pub async fn send(&mut self, part: &AgentRequest) -> Result<()> {
        self.sender.send(part).await.map_err(|_| unanswered())
    }

    /// Returns the connection that follows the answer to [`AgentRequest::Connect`].
    pub fn into_tunnel(self) -> Tunnel {
        let (stream, early) = rung_wire::rejoin(self.sender, self.receiver);
        Tunnel { early: Cursor::new(early), stream, _permit: self.permit }
    }
}

impl AsyncRead for Tunnel {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.early.position() < self.early.get_ref().len() as u64 {
            Pin::new(&mut self.early).poll_read(context, buffer)
        } else {
            Pin::new(&mut self.stream).poll_read(context, buffer)
        }
    }
}

impl AsyncWrite for Tunnel {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
