//! A main process and its pipes. It serves one program, or each cell of a session in turn.

use std::os::fd::OwnedFd;
use std::process::ExitStatus;

use rung_wire::{Ending, Window};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::{JoinHandle, spawn_blocking};

use super::cgroup::Cgroup;
use super::pipes::{Input, Output};
use super::spawn::{Ends, Launch, Refusal};
use crate::error::{Context, Result};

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
    /// `None` if it could not be executed.
    id: Option<Pid>,
    ended: JoinHandle<Result<Ended>>,
    /// An interpreter's. It takes each request after its length, and gives a byte of status.
    requests: Option<UnixStream>,
    terminal: Option<OwnedFd>,
}

/// What became of a program.
pub enum Ended {
    Exited(ExitStatus),
    Refused(Refusal),
    /// The agent killed it, for this reason.
    Killed(Ending),
    Returned(u8),
}

impl Process {
    pub async fn start(launch: Launch, ends: Ends) -> Result<Self> {
        let (started, id) = oneshot::channel();
        // Starting blocks until the exec, which may need the event loop to reach the workspace.
        let ended = spawn_blocking(move || match launch.spawn()? {
            Ok(mut child) => {
                let _ = started.send(Pid::from_child(&child));
                child.wait().map(Ended::Exited).context("wait for the program")
            }
            Err(refusal) => Ok(Ended::Refused(refusal)),
        });
        let watch = || {
            let requests = ends.requests.map(UnixStream::from_std).transpose()?;
            let outputs = ends.outputs.into_iter().map(|(pipe, wrap)| Output::new(pipe, wrap));
            std::io::Result::Ok((
                requests,
                Input::new(ends.stdin)?,
                outputs.collect::<std::io::Result<_>>()?,
            ))
        };
        let (requests, stdin, outputs) = watch().context("watch the program's pipes")?;
        let main = Main { id: id.await.ok(), ended, requests, terminal: ends.terminal };
        Ok(Self { main, stdin, outputs })
    }
}

impl Main {
    pub fn id(&self) -> Option<Pid> {
        self.id
    }

    /// Waits for its end, or until an interpreter has served `request`.
    pub async fn supervise(
        &mut self,
        request: Vec<u8>,
        cgroup: &Cgroup,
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
            ended = &mut self.ended => return ended.context("watch the program")?,
            Some(status) = returned => return Ok(Ended::Returned(status)),
            () = controls.stop.notified() => Ending::Stopped,
            thrashing = cgroup.thrashing() => thrashing.map(|()| Ending::OutOfMemory)?,
            never = pass_interrupts => never,
            never = pass_sizes => never,
        };
        cgroup.kill()?;
        (&mut self.ended).await.context("watch the program")?.map(|_| Ended::Killed(ending))
    }
}
