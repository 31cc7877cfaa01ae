//! One program, from its start until its last byte has been sent.

use std::convert::Infallible;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rung_wire::{Ending, Exit, FromGuest, Program};
use rustix::fs::StatVfs;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::context::{ContextState, Interpreter};
use super::limiter::ProcessGroup;
use super::pipes::Input;
use super::process::{Controls, Ended, Process};
use super::running::exit_of;
use super::spawn::{Launch, Place, Refusal};
use super::{Context, Events, Prestarted, Sandbox, readers, request};
use crate::error::{Doing, Error, Result};
use crate::init::hosted::is_gvisor;
use crate::workspace::FileCalls;

/// All that running one program takes.
pub struct Run<'a> {
    pub sandbox: &'a Sandbox,
    pub context: &'a Context,
    pub controls: &'a Controls,
    pub events: &'a Events,
    /// Where a replay's file requests go. The sandbox's own context has no such place.
    pub replay_calls: Option<FileCalls>,
}

impl Run<'_> {
    pub async fn carry_out(self, program: Program) -> Result<Exit> {
        // An abandoned program may still be ending.
        let mut state = tokio::select! {
            biased;
            state = self.context.state.lock() => state,
            () = self.controls.stop.notified() => return Ok(exit_of(Ending::Stopped)),
        };
        if program != Program::EndContext {
            self.sandbox.workspace.catch_up().await?;
        }
        if !matches!(program, Program::Prestart(_) | Program::Privileged(_) | Program::EndContext) {
            self.sandbox.has_served.store(true, Relaxed);
        }
        match program {
            Program::Nothing => {}
            Program::ImportTmp => tokio::select! {
                imported = self.sandbox.workspace.import_tmp() => imported?,
                () = self.controls.stop.notified() => return Ok(exit_of(Ending::Stopped)),
            },
            Program::EndContext => {
                self.end_interpreter(&mut state).await?;
                *self.context.replay.lock() = None;
                self.send_trace().await;
            }
            Program::BeginReplay => {
                self.end_interpreter(&mut state).await?;
                *self.context.replay.lock() = None;
                self.begin_replay().await?;
            }
            Program::EndReplay => self.end_replay().await?,
            program => return self.run_process(program, &mut state).await,
        }
        Ok(exit_of(Ending::Returned(0)))
    }

    async fn end_interpreter(&self, state: &mut ContextState) -> Result<()> {
        match state.interpreter.take() {
            Some(interpreter) => interpreter.group.empty().await,
            None => Ok(()),
        }
    }

    async fn begin_replay(&self) -> Result<()> {
        let no_stream = || Error::new("replay", "the context has no stream of its own");
        let calls = self.replay_calls.clone().ok_or_else(no_stream)?;
        let view = self.sandbox.workspace.replay_view(calls).await?;
        *self.context.replay.lock() = Some(Arc::new(view));
        Ok(())
    }

    async fn end_replay(&self) -> Result<()> {
        let view = self.context.replay.lock().take();
        match view {
            Some(view) => view.uncover().await,
            None => Ok(()),
        }
    }

    async fn run_process(&self, program: Program, state: &mut ContextState) -> Result<Exit> {
        let Sandbox { limiter, workspace, commands, contexts, .. } = self.sandbox;
        if let Some(view) = self.context.replay() {
            view.catch_up().await?;
        }
        self.renew_input(state)?;
        let is_prestart = matches!(program, Program::Prestart(_));
        let totals_before = limiter.usage()?;
        // A second prestart loads a stack into the Python that waits, at no cost to the job.
        let waiting = self.sandbox.prestarted.lock().take_if(|_| is_prestart);
        let loads_stack = waiting.is_some();
        let (interpreter, request) = match waiting {
            Some(Prestarted { interpreter, .. }) => {
                interpreter.group.exempt(interpreter.process.main.id(), true)?;
                (interpreter, request::of(program, None))
            }
            None => self.find_or_start(program, state).await?,
        };
        let Interpreter { process: Process { mut main, mut stdin, outputs }, group, words } =
            interpreter;
        *self.context.leader.lock() = main.id();

        // Dropping a set ends its tasks, so that none can speak after `Ended`.
        let mut forwarders = JoinSet::new();
        let (finished, is_finished) = watch::channel(false);
        for output in outputs {
            forwarders.spawn(output.forward(is_finished.clone(), self.events.clone()));
        }
        let ended = tokio::select! {
            Err(error) = self.report_cpu(&group) => Err(error),
            never = self.sandbox.trace.forward(self.events) => match never {},
            ended = main.supervise(request, limiter, &group, self.controls) => ended,
            Err(error) = self.feed(&mut stdin, &mut state.input, &group, is_prestart) => Err(error),
        };
        let stays = matches!(ended, Ok(Ended::Returned(_)));
        if !stays {
            group.empty().await?;
        } else if loads_stack {
            group.exempt(main.id(), false)?;
        }
        finished.send_replace(true);
        let outputs = forwarders.join_all().await.into_iter().collect::<std::io::Result<_>>();
        let outputs = outputs.doing("read the program's output")?;
        let others_may_run = commands.count_running() > 0 || contexts.has_further();
        workspace.wait_for_requests(stays || others_may_run).await?;

        if let count @ 1.. = stdin.take_count_read() {
            self.send(FromGuest::StdinRead(count)).await;
        }
        self.send_trace().await;
        let cpu = group.cpu()?;
        let totals = limiter.usage()?;
        if totals.refused_forks > totals_before.refused_forks {
            self.report("hit_pids", "").await;
        }
        if is_disk_full() {
            self.report("hit_disk", "").await;
        }
        let ending = match ended? {
            Ended::Returned(status) => {
                let process = Process { main, stdin, outputs };
                self.keep(Interpreter { process, group, words }, is_prestart, state);
                Ending::Returned(status)
            }
            Ended::Killed(ending) => ending,
            Ended::Exited(status) => ending(status, totals.oom_kills > totals_before.oom_kills),
            Ended::Refused(Refusal { code, line }) => {
                self.send(FromGuest::Stderr(line.into_bytes())).await;
                Ending::Code(code)
            }
            Ended::NotStarted(error) => self.report_bad_folder(error).await?,
        };
        Ok(Exit { ending, cpu, peak_memory: totals.peak_memory })
    }

    /// Starts a new input if the host has sent a new setup since the context's last program.
    fn renew_input(&self, state: &mut ContextState) -> Result<()> {
        let setup_count = self.sandbox.setup_count.load(Relaxed);
        if std::mem::replace(&mut state.setup_count, setup_count) == setup_count {
            return Ok(());
        }
        state.drop_input();
        match &mut state.interpreter {
            Some(interpreter) => interpreter.process.stdin.renew().doing("start a new input"),
            None => Ok(()),
        }
    }

    /// Returns the process for `program`, and what to send it first.
    async fn find_or_start(
        &self,
        program: Program,
        state: &mut ContextState,
    ) -> Result<(Interpreter, Vec<u8>)> {
        let words = match &program {
            Program::CellOf(words, _) => Some(words.clone()),
            _ => None,
        };
        let fits = |own: &mut Interpreter| program.is_cell() && own.words == words;
        if let Some(mut own) = state.interpreter.take_if(fits) {
            own.group.restart_clock()?;
            return Ok((own, request::of(program, None)));
        }
        self.end_interpreter(state).await?;
        state.drop_input();

        let setup = self.sandbox.setup.lock().clone();
        let place = Place::of(&program, &setup, &self.context.options.lock());
        let replay = self.context.replay();
        let is_python = matches!(program, Program::Python(_) | Program::Cell(_));
        if is_python && replay.is_none() && place == Place::usual(&setup) {
            self.sandbox.end_prestarted_if_outdated().await?;
            let fits = |waiting: &mut Prestarted| request::can_change(&waiting.env, &setup.env);
            let prestarted = self.sandbox.prestarted.lock().take_if(fits);
            if let Some(Prestarted { mut interpreter, .. }) = prestarted {
                interpreter.group.restart_clock()?;
                return Ok((interpreter, request::of(program, Some(&setup.env))));
            }
        }
        // Beside a further context in another language, a Python context may yet come.
        if is_python || self.replay_calls.is_none() {
            self.sandbox.end_prestarted().await?;
        }

        if !matches!(program, Program::Prestart(_) | Program::Privileged(_)) {
            self.sandbox.has_started_process.store(true, Relaxed);
        }
        let mut group = self.sandbox.limiter.new_group()?;
        let (launch, ends) = Launch::new(&program, &setup, group.entry()?, &place)?;
        let namespace = replay.as_ref().map(|view| view.namespace());
        let process = Process::start(launch, ends, namespace).await?;
        group.set_leader(process.main.id());
        Ok((Interpreter { process, group, words }, request::of(program, None)))
    }

    /// Keeps an interpreter that has returned, for the next cell or for the first job.
    fn keep(&self, interpreter: Interpreter, is_prestart: bool, state: &mut ContextState) {
        if is_prestart {
            let env = self.sandbox.setup.lock().env.clone();
            *self.sandbox.prestarted.lock() = Some(Prestarted { interpreter, env });
        } else {
            state.interpreter = Some(interpreter);
        }
    }

    /// Passes the host's input on to the program, for as long as that runs.
    async fn feed(
        &self,
        stdin: &mut Input,
        answers: &mut mpsc::UnboundedReceiver<Vec<u8>>,
        group: &ProcessGroup,
        is_prestart: bool,
    ) -> Result<Infallible> {
        let is_lazy = self.sandbox.setup.lock().lazy_input;
        // gVisor does not tell what a process waits for.
        if is_lazy && is_gvisor() {
            self.context.feed(Vec::new());
        }
        let pipe = stdin.inode().doing("look at the program's input")?;
        let has_reader = || group.processes().into_iter().any(|id| readers::waits_for(id, pipe));
        let is_wanted = || !is_prestart && (!is_lazy || has_reader());
        loop {
            tokio::select! {
                () = self.controls.interrupted.notified() => self.send(FromGuest::WantNoStdin).await,
                () = stdin.feed(answers, is_wanted, self.events) => {}
            }
        }
    }

    /// Answers each of the host's questions about the program's processor time.
    async fn report_cpu(&self, group: &ProcessGroup) -> Result<Infallible> {
        loop {
            self.controls.measure.notified().await;
            self.send(FromGuest::Cpu(group.cpu()?)).await;
        }
    }

    /// Makes an interpreter that did not start its cell's error, if the context chose its folder.
    async fn report_bad_folder(&self, error: Error) -> Result<Ending> {
        let Some(folder) = self.context.options.lock().folder.clone() else { return Err(error) };
        let message = format!("cannot start in {folder}: {}", error.cause());
        self.report("error_name", "OSError").await;
        self.report("error_message", &message).await;
        self.send(FromGuest::Stderr(format!("rung: {message}\n").into_bytes())).await;
        Ok(Ending::Code(1))
    }

    async fn send_trace(&self) {
        if self.events.is_closed() {
            return;
        }
        for words in self.sandbox.trace.take_waiting() {
            self.send(FromGuest::Executed(words)).await;
        }
    }

    /// Adds a record to the runner's report.
    async fn report(&self, key: &str, value: &str) {
        self.send(FromGuest::Report(request::record(key, value.as_bytes()))).await;
    }

    async fn send(&self, event: FromGuest) {
        // This fails only if the stream has closed.
        let _ = self.events.send(event).await;
    }
}

/// Whether no room is left for files outside the workspace.
fn is_disk_full() -> bool {
    let is_full = |disk: StatVfs| disk.f_bavail == 0 || (disk.f_files > 0 && disk.f_favail == 0);
    rustix::fs::statvfs("/").is_ok_and(is_full)
}

/// Returns how a process ended. A shell or pip whose child was killed for memory fails with a status
/// of its own, so any failure after such a kill is put down to it.
pub(super) fn ending(status: ExitStatus, after_oom_kill: bool) -> Ending {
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
