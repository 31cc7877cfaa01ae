//! One program, from its start until its last byte has been sent.

mod cgroup;
mod pipes;
mod process;
mod spawn;
mod thrashing;

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use rung_wire::{Ending, Exit, FromGuest, Program, Setup};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::task::JoinSet;

use self::cgroup::Cgroup;
use self::process::{Controls, Ended, Process};
pub use self::spawn::reserve_descriptors;
use self::spawn::{Launch, Refusal};
use crate::error::{Context, Result};
use crate::workspace::Workspace;

/// Where a program's messages go. It is bounded, which is what holds a flood of output back.
type Events = mpsc::Sender<FromGuest>;

/// What the programs of one sandbox share.
pub struct Sandbox {
    env: Vec<(String, String)>,
    lazy_input: bool,
    cgroup: Cgroup,
    workspace: Workspace,
    give_input: mpsc::UnboundedSender<Vec<u8>>,
    /// The host's answers about input, and the interpreter that waits for a cell.
    between: Mutex<(mpsc::UnboundedReceiver<Vec<u8>>, Option<Process>)>,
}

impl Sandbox {
    pub fn new(setup: Setup, workspace: Workspace) -> Result<Self> {
        let cgroup = Cgroup::new(setup.memory, setup.pids)?;
        let (give_input, input) = mpsc::unbounded_channel();
        let Setup { env, lazy_input, .. } = setup;
        Ok(Self { env, lazy_input, cgroup, workspace, give_input, between: (input, None).into() })
    }

    /// Hands over the answer to a [`FromGuest::WantStdin`].
    pub fn feed(&self, bytes: Vec<u8>) {
        let _ = self.give_input.send(bytes);
    }
}

/// The host's hold on a program.
pub struct Running(Arc<Controls>);

impl Running {
    /// Starts `program`. Whatever happens, its last event is [`FromGuest::Ended`].
    pub fn start(sandbox: Arc<Sandbox>, program: Program, events: Events) -> Self {
        let controls = Arc::new(Controls::default());
        let running = Self(controls.clone());
        tokio::spawn(async move {
            let exit = run(&sandbox, program, &controls, &events).await.unwrap_or_else(|error| {
                let ending = Ending::Failed(error.to_string());
                Exit { ending, cpu: Duration::ZERO, peak_memory: 0 }
            });
            let _ = events.send(FromGuest::Ended(exit)).await;
        });
        running
    }

    /// Kills the program and all that it started.
    pub fn stop(&self) {
        self.0.stop.notify_one();
    }

    /// Sends SIGINT to its process group.
    pub fn interrupt(&self) {
        self.0.interrupt.notify_one();
    }
}

async fn run(
    sandbox: &Sandbox,
    program: Program,
    controls: &Controls,
    events: &Events,
) -> Result<Exit> {
    let Sandbox { cgroup, workspace, .. } = sandbox;
    workspace.mount_the_rest().await?;
    let before = cgroup.usage()?;
    let (input, interpreter) = &mut *sandbox.between.lock().await;
    let Process { mut main, mut stdin, outputs } = match (interpreter.take(), &program) {
        (Some(waiting), Program::Cell(_)) => waiting,
        (waiting, _) => {
            if waiting.is_some() {
                cgroup.empty().await?;
            }
            while input.try_recv().is_ok() {}
            let (launch, ends) = Launch::new(&program, &sandbox.env, cgroup.entrance()?)?;
            Process::start(launch, ends).await?
        }
    };

    // Dropping a set ends its tasks, so that none can speak after `Ended`.
    let mut forwarders = JoinSet::new();
    let (finished, is_finished) = watch::channel(false);
    for output in outputs {
        forwarders.spawn(output.forward(is_finished.clone(), events.clone()));
    }
    let cell = if let Program::Cell(request) = program { Some(request) } else { None };
    let is_wanted = || !sandbox.lazy_input || cgroup.is_reading_stdin();
    let feed = async {
        loop {
            tokio::select! {
                () = controls.interrupted.notified() => {}
                () = stdin.feed(input, is_wanted, events) => {}
            }
        }
    };
    let ended = tokio::select! {
        ended = main.supervise(cell, cgroup, controls) => ended,
        never = feed => never,
    };
    let stays = matches!(ended, Ok(Ended::Returned(_)));
    if !stays {
        cgroup.empty().await?;
    }
    finished.send_replace(true);
    let outputs = forwarders.join_all().await.into_iter().collect::<std::io::Result<_>>();
    let outputs = outputs.context("read the program's output")?;
    workspace.settle(stays).await?;

    let after = cgroup.usage()?;
    let ending = match ended? {
        Ended::Returned(status) => {
            *interpreter = Some(Process { main, stdin, outputs });
            Ending::Returned(status)
        }
        Ended::Killed(ending) => ending,
        Ended::Exited(status) => ending(status, after.oom_kills > before.oom_kills),
        Ended::Refused(Refusal { code, line }) => {
            let _ = events.send(FromGuest::Stderr(line.into_bytes())).await;
            Ending::Code(code)
        }
    };
    Ok(Exit { ending, cpu: after.cpu.saturating_sub(before.cpu), peak_memory: after.peak_memory })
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
