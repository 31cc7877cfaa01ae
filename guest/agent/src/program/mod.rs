//! One program, from its start until its last byte has been sent.

pub mod census;
mod cgroup;
mod commands;
mod descriptors;
pub mod entrance;
mod log;
mod pipes;
mod process;
mod readers;
mod request;
mod spawn;
mod terminal;
mod thrashing;
mod trace;
mod trust;

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use rung_wire::{Ending, Exit, FromGuest, Program, Setup, Window};
use rustix::fs::StatVfs;
use tokio::sync::{Mutex, mpsc, watch};
use tokio::task::JoinSet;

use self::cgroup::{Cgroup, Group};
use self::commands::Commands;
pub use self::log::Reader;
use self::process::{Controls, Ended, Process};
use self::request::Variables;
pub use self::spawn::reserve_descriptors;
use self::spawn::{Launch, Place, Refusal};
use self::trace::Trace;
use crate::error::{Context, Result};
use crate::workspace::Workspace;

/// Where a program's messages go. It is bounded, which is what holds a flood of output back.
type Events = mpsc::Sender<FromGuest>;

/// What the programs of one sandbox share.
pub struct Sandbox {
    setup: watch::Sender<Setup>,
    pub cgroup: Cgroup,
    pub commands: Commands,
    workspace: Workspace,
    give_input: mpsc::UnboundedSender<Vec<u8>>,
    between: Mutex<Between>,
}

/// What one program leaves to the next.
struct Between {
    /// The host's answers about input.
    input: mpsc::UnboundedReceiver<Vec<u8>>,
    /// The interpreter that waits for a request.
    interpreter: Option<Process>,
    /// Its command line, unless it is Python.
    words: Option<Vec<Vec<u8>>>,
    /// The variables that it was started with, if it has served no job yet.
    unused: Option<Variables>,
    /// Whether any job's program has run.
    has_served: bool,
    trace: Trace,
}

impl Sandbox {
    pub fn new(workspace: Workspace) -> Result<Self> {
        let (give_input, input) = mpsc::unbounded_channel();
        let (interpreter, words, unused, has_served, trace) = Default::default();
        let between = Between { input, interpreter, words, unused, has_served, trace }.into();
        Ok(Self {
            setup: Default::default(),
            cgroup: Cgroup::new()?,
            commands: Commands::default(),
            workspace,
            give_input,
            between,
        })
    }

    /// Takes on a job's settings, while no program runs.
    pub async fn open(&self, setup: Setup) -> Result<()> {
        self.cgroup.limit(setup.memory, setup.pids)?;
        trust::install(&setup.authority)?;
        let Between { input, interpreter, unused, has_served, trace, .. } =
            &mut *self.between.lock().await;
        // An interpreter that is running already would escape the trace.
        if setup.trace && trace.start() && unused.take().is_some() {
            *interpreter = None;
            self.cgroup.empty().await?;
        }
        // The process tier's jail forbids this, so there the host starts it with the right limit.
        let is_other = setup.open_files != self.setup.borrow().open_files;
        if let Some(process) = interpreter.as_ref().filter(|_| unused.is_some() && is_other) {
            descriptors::limit(process.main.id(), setup.open_files)
                .context("limit the interpreter's open files")?;
        }
        self.workspace.plan(&setup.mounts, *has_served);
        self.setup.send_replace(setup);
        while input.try_recv().is_ok() {}
        match interpreter.as_mut().filter(|_| unused.is_none()) {
            Some(process) => process.stdin.renew().context("give the interpreter a new input"),
            None => Ok(()),
        }
    }

    /// Has the next program look at the workspace afresh.
    pub async fn forget(&self) {
        let has_served = self.between.lock().await.has_served;
        self.workspace.plan(&self.setup.borrow().mounts, has_served);
    }

    /// Hands over the answer to a [`FromGuest::WantStdin`].
    pub fn feed(&self, bytes: Vec<u8>) {
        let _ = self.give_input.send(bytes);
    }

    /// The process for `program`, and what to send it first.
    async fn start(&self, program: Program, between: &mut Between) -> Result<(Process, Vec<u8>)> {
        let env = self.setup.borrow().env.clone();
        let (waiting, started_with) = (between.interpreter.take(), between.unused.take());
        let is_python = matches!(program, Program::Python(_) | Program::Cell(_));
        let words =
            if let Program::CellOf(words, _) = &program { Some(words.clone()) } else { None };
        let serves = match &started_with {
            Some(old) => is_python && request::can_change(old, &env),
            None => {
                matches!(program, Program::Cell(_) | Program::CellOf(..)) && words == between.words
            }
        };
        between.words = words;
        let process = match waiting {
            Some(waiting) if serves => waiting,
            waiting => {
                if waiting.is_some() {
                    self.cgroup.empty().await?;
                }
                while between.input.try_recv().is_ok() {}
                let (entrance, setup) =
                    (self.cgroup.entrance(Group::Main)?, self.setup.borrow().clone());
                let (launch, ends) =
                    Launch::new(&program, &setup, entrance, Place::of(&program, &setup))?;
                Process::start(launch, ends).await?
            }
        };
        let request = request::of(program, (serves && started_with.is_some()).then_some(&env));
        Ok((process, request))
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

    /// Has it tell its processor time.
    pub fn measure(&self) {
        self.0.measure.notify_one();
    }

    pub fn resize(&self, window: Window) {
        self.0.window.send_replace(Some(window));
    }
}

async fn run(
    sandbox: &Sandbox,
    program: Program,
    controls: &Controls,
    events: &Events,
) -> Result<Exit> {
    let Sandbox { cgroup, workspace, .. } = sandbox;
    workspace.catch_up().await?;
    let before = cgroup.usage()?;
    let between = &mut *sandbox.between.lock().await;
    let is_prestart = matches!(program, Program::Prestart(_));
    between.has_served |= !is_prestart && !matches!(program, Program::Privileged(_));
    if program == Program::Nothing {
        return Ok(Exit { ending: Ending::Returned(0), cpu: Duration::ZERO, peak_memory: 0 });
    }
    let (Process { mut main, mut stdin, outputs }, request) =
        sandbox.start(program, between).await?;

    // Dropping a set ends its tasks, so that none can speak after `Ended`.
    let mut forwarders = JoinSet::new();
    let (finished, is_finished) = watch::channel(false);
    for output in outputs {
        forwarders.spawn(output.forward(is_finished.clone(), events.clone()));
    }
    let is_lazy = sandbox.setup.borrow().lazy_input;
    if is_lazy && !cgroup.sees_readers() {
        sandbox.feed(Vec::new());
    }
    let pipe = stdin.inode().context("look at the program's input")?;
    let has_reader = || cgroup.processes().into_iter().any(|id| readers::waits_for(id, pipe));
    let is_wanted = || !is_prestart && (!is_lazy || has_reader());
    let feed = async {
        loop {
            tokio::select! {
                () = controls.interrupted.notified() => {
                    let _ = events.send(FromGuest::WantNoStdin).await;
                }
                () = stdin.feed(&mut between.input, is_wanted, events) => {}
            }
        }
    };
    let inform = async {
        loop {
            let message = tokio::select! {
                () = controls.measure.notified() => {
                    FromGuest::Cpu(cgroup.usage()?.cpu.saturating_sub(before.cpu))
                }
                words = between.trace.peek() => FromGuest::Executed(words),
            };
            let was_traced = matches!(message, FromGuest::Executed(_));
            let _ = events.send(message).await;
            if was_traced {
                between.trace.take();
            }
        }
    };
    let ended = tokio::select! {
        failed = inform => failed,
        ended = main.supervise(request, cgroup, controls) => ended,
        never = feed => never,
    };
    let stays = matches!(ended, Ok(Ended::Returned(_)));
    if !stays {
        cgroup.empty().await?;
    }
    finished.send_replace(true);
    let outputs = forwarders.join_all().await.into_iter().collect::<std::io::Result<_>>();
    let outputs = outputs.context("read the program's output")?;
    workspace.settle(stays || sandbox.commands.count_running() > 0).await?;

    if let count @ 1.. = stdin.take_count_read() {
        let _ = events.send(FromGuest::StdinRead(count)).await;
    }
    for words in between.trace.rest() {
        let _ = events.send(FromGuest::Executed(words)).await;
    }
    let after = cgroup.usage()?;
    if after.refused_forks > before.refused_forks {
        let _ = events.send(FromGuest::Report(request::record("hit_pids", b""))).await;
    }
    if is_disk_full() {
        let _ = events.send(FromGuest::Report(request::record("hit_disk", b""))).await;
    }
    let ending = match ended? {
        Ended::Returned(status) => {
            between.interpreter = Some(Process { main, stdin, outputs });
            between.unused = is_prestart.then(|| sandbox.setup.borrow().env.clone());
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

/// Whether no room is left for files outside the workspace.
fn is_disk_full() -> bool {
    let is_full = |disk: StatVfs| disk.f_bavail == 0 || (disk.f_files > 0 && disk.f_favail == 0);
    rustix::fs::statvfs("/").is_ok_and(is_full)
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
