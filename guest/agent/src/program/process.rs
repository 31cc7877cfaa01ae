//! A main process and its pipes. It serves one program, or each cell of a session in turn.

use std::process::ExitStatus;

use rung_wire::Ending;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::{Notify, oneshot};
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
    /// Tells that an interrupt has been passed on.
    pub interrupted: Notify,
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
    /// Takes each cell's request after its length, and gives a byte of status.
    cells: Option<UnixStream>,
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
            let cells = ends.cells.map(UnixStream::from_std).transpose()?;
            let outputs = ends.outputs.into_iter().map(|(pipe, wrap)| Output::new(pipe, wrap));
            std::io::Result::Ok((
                cells,
                Input::new(ends.stdin)?,
                outputs.collect::<std::io::Result<_>>()?,
            ))
        };
        let (cells, stdin, outputs) = watch().context("watch the program's pipes")?;
        Ok(Self { main: Main { id: id.await.ok(), ended, cells }, stdin, outputs })
    }
}

impl Main {
    /// Waits for its end, or for that of the `cell` that it is given.
    pub async fn supervise(
        &mut self,
        cell: Option<Vec<u8>>,
        cgroup: &Cgroup,
        controls: &Controls,
    ) -> Result<Ended> {
        let returned = async {
            let (socket, request) = self.cells.as_mut().zip(cell)?;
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
        let ending = tokio::select! {
            biased;
            ended = &mut self.ended => return ended.context("watch the program")?,
            Some(status) = returned => return Ok(Ended::Returned(status)),
            () = controls.stop.notified() => Ending::Stopped,
            thrashing = cgroup.thrashing() => thrashing.map(|()| Ending::OutOfMemory)?,
            never = pass_interrupts => never,
        };
        cgroup.kill()?;
        (&mut self.ended).await.context("watch the program")?.map(|_| Ended::Killed(ending))
    }
}
