//! A process, from its fork to its end.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use super::command::left_running;
use super::files::ProcessFiles;
use super::interpreters::{self, Interpreter};
use super::limits::Limits;
use super::table::Status;
use super::timers::Timers;
use super::{Error, Executable, Image, Kernel, MAX_INTERPRETERS, Pid, Result, Signals, program};
use crate::host::CpuClock;

/// The bytes that the kernel is taken to keep for a process, beside its descriptors.
const ENTRY_SIZE: u64 = 4096;
/// The limit on processes and threads below which node's own threads may meet it in Linux.
const PIDS_FOR_NODE: u32 = 64;

/// What a process keeps across `execve`. Whatever runs the process owns it.
pub struct Process {
    pub kernel: Arc<Kernel>,
    pub pid: Pid,
    pub files: ProcessFiles,
    pub signals: Arc<Signals>,
    pub limits: Limits,
    pub cpu: Arc<CpuClock>,
    pub(super) timers: Timers,
    pub(super) niceness: i32,
    /// Whether its program would show the kernel's release, which only the VM knows.
    pub(super) shows_release: bool,
    unstarted: Unstarted,
}

/// How a program ends.
pub enum Outcome {
    Exited(u8),
    /// The process goes on with another program.
    Exec(Box<(Process, Image)>),
}

/// Takes a process out of the table if it is dropped before it has a task.
struct Unstarted(Option<(Arc<Kernel>, Pid)>);

impl Drop for Unstarted {
    fn drop(&mut self) {
        if let Some((kernel, pid)) = &self.0 {
            kernel.table.lock().remove(*pid);
        }
    }
}

impl Process {
    /// Returns the first process, with the limits that the VM's agent gives it.
    pub(super) fn first(
        kernel: &Arc<Kernel>,
        adopted: Option<Pid>,
        files: ProcessFiles,
    ) -> Result<Self> {
        let signals = Arc::new(Signals::new());
        let memory = kernel.memory.reserve(ENTRY_SIZE)?;
        let pid = kernel.table.lock().add_first(adopted, signals.clone(), memory);
        Ok(Self::new(kernel, pid, files, signals, Limits::new(kernel.setup.open_files)))
    }

    fn new(
        kernel: &Arc<Kernel>,
        pid: Pid,
        files: ProcessFiles,
        signals: Arc<Signals>,
        limits: Limits,
    ) -> Self {
        Self {
            kernel: kernel.clone(),
            pid,
            files,
            signals,
            limits,
            cpu: Arc::default(),
            timers: Timers::default(),
            niceness: 0,
            shows_release: false,
            unstarted: Unstarted(Some((kernel.clone(), pid))),
        }
    }

    /// Returns a child that has no memory and does not run yet. Dropping it undoes the fork.
    pub fn fork(&self) -> Result<Self> {
        let files = self.files.fork()?;
        let signals = Arc::new(self.signals.fork());
        let memory = self.kernel.memory.reserve(ENTRY_SIZE)?;
        let pid = self.kernel.table.lock().add_child(self.pid, signals.clone(), memory)?;
        let child = Self::new(&self.kernel, pid, files, signals, self.limits);
        Ok(Self { niceness: self.niceness, ..child })
    }

    /// Lets a new process run `image`.
    pub fn start(mut self, image: Image) {
        self.take_task().run(self.into_exec(&image).execute(image));
    }

    /// Ends a new process that has run no program.
    pub fn exit(mut self, status: u8) {
        let mut task = self.take_task();
        drop(self);
        task.unstarted.0 = None;
        task.kernel.table.lock().exit(task.pid, Status::Exited(status), Duration::ZERO);
    }

    /// Returns a new process's task. Dropping that before it runs undoes the fork.
    pub(super) fn take_task(&mut self) -> Task {
        Task {
            kernel: self.kernel.clone(),
            pid: self.pid,
            signals: self.signals.clone(),
            cpu: self.cpu.clone(),
            unstarted: Unstarted(self.unstarted.0.take()),
        }
    }

    /// Drops what does not outlast an `execve`.
    fn into_exec(mut self, image: &Image) -> Self {
        let is_module = matches!(image.executable, Executable::Module(_));
        self.files.close_on_exec(if is_module { &image.system_path } else { b"" });
        self.files.note_command_line(&image.system_path, &image.arguments);
        self.signals.reset_handlers();
        self.timers.delete_created();
        self.shows_release = image.shows_release();
        self.kernel.table.lock().note_exec(self.pid);
        self
    }

    async fn execute(self, image: Image) -> Result<Outcome> {
        // In Linux a program takes longer to load than a shell takes to fork the rest of a pipeline and
        // to open its files. `cat f | sort > f` shows that.
        self.kernel.scheduler.let_others_run().await;
        match image.executable {
            Executable::Module(index) => program::run(self, index, image).await,
            Executable::Interpreter(interpreter) => {
                let _slot = InterpreterSlot::take(&self.kernel, interpreter)?;
                let kernel = self.kernel.clone();
                let mut running = Box::pin(interpreters::run(self, interpreter, image));
                // An interpreter's files do not all go through the kernel, so it may do nothing late.
                poll_fn(|context| {
                    if kernel.table.lock().has_first_ended() {
                        return Poll::Ready(Err(left_running()));
                    }
                    running.as_mut().poll(context)
                })
                .await
            }
        }
    }
}

async fn run_programs(first: impl Future<Output = Result<Outcome>>) -> Result<Status> {
    let mut outcome = first.await?;
    loop {
        let (process, image) = match outcome {
            Outcome::Exited(code) => return Ok(Status::Exited(code)),
            Outcome::Exec(next) => *next,
        };
        outcome = process.into_exec(&image).execute(image).await?;
    }
}

/// What supervises a process, whichever program has it.
pub(super) struct Task {
    kernel: Arc<Kernel>,
    pid: Pid,
    signals: Arc<Signals>,
    cpu: Arc<CpuClock>,
    unstarted: Unstarted,
}

impl Task {
    /// Schedules `first`, and after it each program that the process executes.
    pub fn run(mut self, first: impl Future<Output = Result<Outcome>> + Send + 'static) {
        self.unstarted.0 = None;
        let programs = Box::pin(run_programs(first));
        self.kernel.clone().scheduler.spawn(self.cpu.clone(), async move {
            let status = self.supervise(programs).await?;
            self.kernel.table.lock().exit(self.pid, status, self.cpu.used());
            Ok(())
        });
    }

    /// Runs the `programs` until they end or a signal kills them.
    async fn supervise(
        &self,
        mut programs: impl Future<Output = Result<Status>> + Unpin,
    ) -> Result<Status> {
        poll_fn(|context| {
            if let Poll::Ready(signal) = self.signals.poll_fatal(context) {
                return Poll::Ready(signal.map(Status::Signalled));
            }
            Pin::new(&mut programs).poll(context)
        })
        .await
    }
}

/// One of a sandbox's slots for interpreters, until it is dropped.
struct InterpreterSlot(Arc<Kernel>);

impl InterpreterSlot {
    fn take(kernel: &Arc<Kernel>, interpreter: Interpreter) -> Result<Self> {
        if matches!(interpreter, Interpreter::Node) && kernel.setup.pids < PIDS_FOR_NODE {
            return Err(Error::unsupported("node under a low limit on threads"));
        }
        if kernel.interpreters.load(Relaxed) >= MAX_INTERPRETERS {
            let what = format_args!("running over {MAX_INTERPRETERS} interpreters");
            return Err(Error::unsupported(what));
        }
        kernel.interpreters.fetch_add(1, Relaxed);
        Ok(Self(kernel.clone()))
    }
}

impl Drop for InterpreterSlot {
    fn drop(&mut self) {
        self.0.interpreters.fetch_sub(1, Relaxed);
    }
}
