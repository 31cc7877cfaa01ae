//! One program, from its start until its last byte has been sent.

mod cgroup;
mod pipes;
mod spawn;
mod thrashing;

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use rung_wire::{Ending, Exit, FromGuest, Program, Setup};
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::task::{JoinSet, spawn_blocking};

use self::cgroup::Cgroup;
pub use self::spawn::reserve_descriptors;
use self::spawn::{Launch, Refusal};
use crate::error::{Context, Result};
use crate::workspace::Mount;

/// Where a program's messages go. It is bounded, which is what holds a flood of output back.
type Events = mpsc::Sender<FromGuest>;

/// What the programs of one sandbox share.
pub struct Sandbox {
    env: Vec<(String, String)>,
    cgroup: Cgroup,
    workspace: Mount,
}

impl Sandbox {
    pub fn new(setup: Setup, workspace: Mount) -> Result<Self> {
        Ok(Self { cgroup: Cgroup::new(setup.memory, setup.pids)?, env: setup.env, workspace })
    }
}

/// The host's hold on a program.
pub struct Running {
    stdin: mpsc::Sender<Vec<u8>>,
    stop: Arc<Notify>,
}

impl Running {
    /// Starts `program`. Whatever happens, its last event is [`FromGuest::Ended`].
    pub fn start(sandbox: Arc<Sandbox>, program: Program, events: Events) -> Self {
        let (stdin, input) = mpsc::channel(1);
        let stop = Arc::new(Notify::new());
        let running = Self { stdin, stop: stop.clone() };
        tokio::spawn(async move {
            let exit =
                run(&sandbox, program, input, &stop, &events).await.unwrap_or_else(|error| {
                    let ending = Ending::Failed(error.to_string());
                    Exit { ending, cpu: Duration::ZERO, peak_memory: 0 }
                });
            let _ = events.send(FromGuest::Ended(exit)).await;
        });
        running
    }

    /// Hands over the answer to a [`FromGuest::WantStdin`], unless the program is past reading it.
    pub fn feed(&self, bytes: Vec<u8>) {
        let _ = self.stdin.try_send(bytes);
    }

    /// Kills the program and all that it started.
    pub fn stop(&self) {
        self.stop.notify_one();
    }
}

async fn run(
    sandbox: &Sandbox,
    program: Program,
    input: mpsc::Receiver<Vec<u8>>,
    stop: &Notify,
    events: &Events,
) -> Result<Exit> {
    let before = sandbox.cgroup.usage()?;
    let (launch, ends) = Launch::new(program, &sandbox.env, sandbox.cgroup.entrance()?)?;

    // Dropping a set ends its tasks, so that none can speak after `Ended`.
    let (mut feeder, mut forwarders) = (JoinSet::new(), JoinSet::new());
    let (finished, is_finished) = watch::channel(false);
    feeder.spawn(pipes::feed(ends.stdin, input, events.clone()));
    for (pipe, wrap) in ends.outputs {
        forwarders.spawn(pipes::forward(pipe, wrap, is_finished.clone(), events.clone()));
    }

    let ended = supervise(launch, &sandbox.cgroup, stop).await;
    feeder.shutdown().await;
    sandbox.cgroup.empty().await?;
    finished.send_replace(true);
    for forwarded in forwarders.join_all().await {
        forwarded.context("read the program's output")?;
    }
    sandbox.workspace.settle().await?;

    let after = sandbox.cgroup.usage()?;
    let ending = match ended? {
        Ended::Killed(ending) => ending,
        Ended::Exited(status) => ending(status, after.oom_kills > before.oom_kills),
        Ended::Refused(Refusal { code, line }) => {
            let _ = events.send(FromGuest::Stderr(line.into_bytes())).await;
            Ending::Code(code)
        }
    };
    Ok(Exit { ending, cpu: after.cpu.saturating_sub(before.cpu), peak_memory: after.peak_memory })
}

/// What became of a program's main process.
enum Ended {
    Exited(ExitStatus),
    Refused(Refusal),
    /// The agent killed it, for this reason.
    Killed(Ending),
}

async fn supervise(launch: Launch, cgroup: &Cgroup, stop: &Notify) -> Result<Ended> {
    let (started, has_started) = oneshot::channel();
    // Starting blocks until the exec, which may need the event loop to reach the workspace.
    let mut main = spawn_blocking(move || match launch.spawn()? {
        Ok(mut child) => {
            let _ = started.send(());
            child.wait().map(Ended::Exited).context("wait for the program")
        }
        Err(refusal) => Ok(Ended::Refused(refusal)),
    });
    let ending = tokio::select! {
        biased;
        ended = &mut main => return ended.context("watch the program")?,
        () = stop.notified() => Ending::Stopped,
        thrashing = cgroup.thrashing() => thrashing.map(|()| Ending::OutOfMemory)?,
    };
    // The first kill misses a process that has yet to enter the cgroup.
    cgroup.kill()?;
    let _ = has_started.await;
    cgroup.kill()?;
    main.await.context("watch the program")?.map(|_| Ended::Killed(ending))
}

/// A shell or pip whose child was killed for memory fails with a status of its own, so any failure
/// after such a kill is put down to it.
fn ending(status: ExitStatus, after_oom_kill: bool) -> Ending {
    let [signal, code, ..] = status.into_raw().to_le_bytes();
    match status.signal() {
        _ if after_oom_kill && !status.success() => Ending::OutOfMemory,
        Some(_) => Ending::Signal(signal & 0x7f),
        None => Ending::Code(code),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failure_is_blamed_on_the_oom_killer() {
        const DUMPED_CORE: i32 = 0x80;
        for (status, after_oom_kill, expected) in [
            (0, false, Ending::Code(0)),
            (0, true, Ending::Code(0)),
            (255 << 8, false, Ending::Code(255)),
            (137 << 8, true, Ending::OutOfMemory),
            (libc::SIGKILL, false, Ending::Signal(9)),
            (libc::SIGKILL, true, Ending::OutOfMemory),
            (libc::SIGSEGV | DUMPED_CORE, false, Ending::Signal(11)),
        ] {
            assert_eq!(ending(ExitStatus::from_raw(status), after_oom_kill), expected);
        }
    }
}
