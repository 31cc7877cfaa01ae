//! A main process and its pipes. It serves one program, or each cell of a session in turn.

use std::os::fd::OwnedFd;
use std::process::ExitStatus;

use rung_wire::{Ending, Window};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::spawn_blocking;

use super::limiter::{Limiter, ProcessGroup};
use super::pipes::{Input, Output};
use super::spawn::{Ends, Launch, Refusal};
use crate::error::{Doing, Error, Result};
use crate::mount_namespace::MountNamespace;

/// What the host can ask of a running program.
#[derive(Default)]
pub struct Controls {
    pub stop: Notify,
    pub interrupt: Notify,
    pub measure: Notify,
    /// Tells that an interrupt has been passed on.
    pub interrupted: Notify,
    pub window: watch::Sender<Option<Window>>,
}

pub struct Process {
    pub main: Main,
    pub stdin: Input,
    pub outputs: Vec<Output>,
}

pub struct Main {
    /// `None` if the program could not be executed.
    id: Option<Pid>,
    ended: oneshot::Receiver<Result<Ended>>,
    /// The socket on which an interpreter takes each request after its length, and answers with a
    /// byte of status.
    requests: Option<UnixStream>,
    terminal: Option<OwnedFd>,
}

/// What became of a program.
pub enum Ended {
    Exited(ExitStatus),
    /// The process could not come under the limits, or enter its folder.
    NotStarted(Error),
    /// The program could not be executed.
    Refused(Refusal),
    /// The agent killed it, for this reason.
    Killed(Ending),
    Returned(u8),
}

impl Process {
    /// Starts a process, in `namespace` or else in the agent's own.
    pub async fn start(
        launch: Launch,
        ends: Ends,
        namespace: Option<&MountNamespace>,
    ) -> Result<Self> {
        let (started, id) = oneshot::channel();
        // Starting blocks until the exec, which may need the event loop to reach the workspace.
        let start_and_wait = move || match launch.spawn() {
            Ok(Ok(mut child)) => {
                let _ = started.send(Pid::from_child(&child));
                child.wait().map(Ended::Exited).doing("wait for the program")
            }
            Ok(Err(refusal)) => Ok(Ended::Refused(refusal)),
            Err(error) => Ok(Ended::NotStarted(error)),
        };
        let ended = match namespace {
            Some(namespace) => namespace.run(start_and_wait),
            None => {
                let (answer, ended) = oneshot::channel();
                spawn_blocking(move || drop(answer.send(start_and_wait())));
                ended
            }
        };
        let watch = || {
            let requests = ends.requests.map(UnixStream::from_std).transpose()?;
            let outputs = ends.outputs.into_iter().map(|(pipe, wrap)| Output::new(pipe, wrap));
            std::io::Result::Ok((
                requests,
                Input::new(ends.stdin)?,
                outputs.collect::<std::io::Result<_>>()?,
            ))
        };
        let (requests, stdin, outputs) = watch().doing("watch the program's pipes")?;
        let main = Main { id: id.await.ok(), ended, requests, terminal: ends.terminal };
        Ok(Self { main, stdin, outputs })
    }
}

impl Main {
    pub fn id(&self) -> Option<Pid> {
        self.id
    }

    /// Waits for the process to end, or until an interpreter has served `request`.
    pub async fn supervise(
        &mut self,
        request: Vec<u8>,
        limiter: &Limiter,
        group: &ProcessGroup,
        controls: &Controls,
    ) -> Result<Ended> {
        let returned = async {
            let socket = self.requests.as_mut()?;
            socket.write_u32_le(u32::try_from(request.len()).ok()?).await.ok()?;
            socket.write_all(&request).await.ok()?;
            socket.read_u8().await.ok()
        };
        let pass_interrupts = async {
            loop {
                controls.interrupt.notified().await;
                let _ = self.id.map(|leader| kill_process_group(leader, Signal::INT));
                controls.interrupted.notify_one();
            }
        };
        let mut window = controls.window.subscribe();
        window.mark_changed();
        let pass_sizes = async {
            while window.changed().await.is_ok() {
                if let Some((master, size)) = self.terminal.as_ref().zip(*window.borrow()) {
                    let _ = super::terminal::resize(master, size);
                }
            }
            std::future::pending().await
        };
        let ending = tokio::select! {
            biased;
            ended = &mut self.ended => return ended.doing("watch the program")?,
            Some(status) = returned => return Ok(Ended::Returned(status)),
            () = controls.stop.notified() => Ending::Stopped,
            thrashing = limiter.thrashing() => thrashing.map(|()| Ending::OutOfMemory)?,
            never = pass_interrupts => never,
            never = pass_sizes => never,
        };
        group.kill()?;
        (&mut self.ended).await.doing("watch the program")?.map(|_| Ended::Killed(ending))
    }
}
