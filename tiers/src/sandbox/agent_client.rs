//! The way to an agent for errands, which any task can take while a program runs or none does.

use std::io::{self, Cursor};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use rung_wire::agent::{AgentRequest, MAX_ERRANDS, Report};
use rung_wire::{FromGuest, Receiver, Sender, Stream, ToGuest};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::{Home, Limits, Sandbox, printable};
use crate::child::Link;
use crate::{Ending, Error, Policy, Program, Result, Status, Stdin, Workspace};

/// The wait for a free stream, and for an agent to mount its folders.
const PATIENCE: Duration = Duration::from_secs(30);

/// Why an errand was not done.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Refusal {
    /// The sandbox refused it, as Linux would.
    #[error("{message}")]
    Os {
        /// The kind of error.
        kind: io::ErrorKind,
        /// Its number.
        errno: i32,
        /// The cause, for people.
        message: String,
    },
    /// The session has ended, or has been paused.
    #[error("the session has ended")]
    Ended,
    /// There is no sandbox that could do it.
    #[error(transparent)]
    Rung(#[from] Error),
}

impl Refusal {
    /// Linux's error, with its own words unless there are `better`.
    pub fn os(errno: i32, better: &str) -> Self {
        let error = io::Error::from_raw_os_error(errno);
        let usual = error.to_string();
        let usual = usual.split(" (os").next().unwrap_or_default().to_lowercase();
        let message = if better.is_empty() { usual } else { printable(better, 500) };
        Self::Os { kind: error.kind(), errno, message }
    }

    /// For a stream that broke, or an agent that said what it should not.
    pub fn unanswered() -> Self {
        Error::failed("the sandbox stopped, or was being saved, before it answered").into()
    }
}

/// See [`Sandbox::open_door`]. It does not keep the sandbox alive.
#[derive(Clone)]
pub struct AgentClient {
    link: Weak<Link>,
    turns: Arc<Semaphore>,
}

/// One errand's stream.
pub struct AgentStream {
    sender: Sender<AgentRequest>,
    receiver: Receiver<Report>,
    turn: OwnedSemaphorePermit,
}

/// A connection to a port in a sandbox.
pub struct Tunnel {
    early: Cursor<Vec<u8>>,
    stream: Stream,
    _turn: OwnedSemaphorePermit,
}

impl Sandbox {
    /// A door to its agent, if it has one. Errands that touch the workspace go on only while a
    /// program runs, or while someone [attends](Self::attend).
    pub async fn open_door(&mut self, workspace: &mut Workspace) -> Result<Option<AgentClient>> {
        if matches!(self.home, Home::Wasm(_) | Home::Wasi) {
            return Ok(None);
        }
        let limits = Limits::new(self.backend().stretch(PATIENCE), &Policy::default());
        let (ran, _) =
            self.run_unseen(Program::Nothing, limits, workspace, &mut Stdin::empty()).await?;
        if ran.ending != Ending::Returned(0) {
            return Err(Error::failed(format!("cannot mount the job's folders: {:?}", ran.ending)));
        }
        let (link, turns) = (Arc::downgrade(&self.link), Semaphore::new(MAX_ERRANDS).into());
        Ok(Some(AgentClient { link, turns }))
    }

    /// Between programs: the next file request, which needs an [`answer`](Self::answer). It fails
    /// if the sandbox has broken. Cancelling it loses nothing.
    pub async fn attend(&mut self) -> Result<rung_wire::file::Request> {
        loop {
            if self.sender.flush().await.is_ok() {
                match self.receiver.receive().await {
                    Ok(Some(FromGuest::File(request))) => return Ok(request),
                    Ok(Some(_)) => continue,
                    _ => {}
                }
            }
            self.was_killed = true;
            return Err(Error::failed("the sandbox has stopped"));
        }
    }

    /// Answers what [`attend`](Self::attend) gave.
    pub fn answer(&mut self, result: rung_wire::file::Result) -> Result<()> {
        self.queue(&ToGuest::File(result))
    }
}

impl AgentClient {
    /// Whether it still leads to an agent.
    pub fn is_open(&self) -> bool {
        self.link.upgrade().is_some_and(|link| !link.channel.is_closed())
    }

    /// Sends an errand.
    pub async fn send(&self, errand: &AgentRequest) -> std::result::Result<AgentStream, Refusal> {
        let Ok(Ok(turn)) = timeout(PATIENCE, self.turns.clone().acquire_owned()).await else {
            let error = Error::denied(format!(
                "the session has {MAX_ERRANDS} connections and readers of commands open already"
            ));
            return Err(Error { status: Status::Quota, ..error.hint("close some") }.into());
        };
        let stream = self.link.upgrade().ok_or_else(Refusal::unanswered)?.channel.open().await;
        let (mut sender, receiver) = rung_wire::split(stream.map_err(|_| Refusal::unanswered())?);
        sender.queue(errand).map_err(Error::denied)?;
        sender.flush().await.map_err(|_| Refusal::unanswered())?;
        Ok(AgentStream { sender, receiver, turn })
    }
}

impl AgentStream {
    /// The agent's next word. Cancelling it loses nothing.
    pub async fn hear(&mut self) -> std::result::Result<Report, Refusal> {
        match self.receiver.receive().await {
            Ok(Some(Report::Refused(errno, why))) => Err(Refusal::os(errno, &why)),
            Ok(Some(report)) => Ok(report),
            _ => Err(Refusal::unanswered()),
        }
    }

    /// Sends more of an errand that has several parts.
    pub async fn say(&mut self, part: &AgentRequest) -> std::result::Result<(), Refusal> {
        self.sender.send(part).await.map_err(|_| Refusal::unanswered())
    }

    /// What follows the answer to [`AgentRequest::Connect`].
    pub fn into_tunnel(self) -> Tunnel {
        let (stream, early) = rung_wire::rejoin(self.sender, self.receiver);
        Tunnel { early: Cursor::new(early), stream, _turn: self.turn }
    }
}

impl AsyncRead for Tunnel {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match self.early.position() < self.early.get_ref().len() as u64 {
            true => Pin::new(&mut self.early).poll_read(context, buffer),
            false => Pin::new(&mut self.stream).poll_read(context, buffer),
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
