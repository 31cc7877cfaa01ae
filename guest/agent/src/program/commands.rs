//! Commands that run beside the contexts' programs, and outlast them.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rung_wire::agent::{Command, Listed, long_script};
use rung_wire::{Ending, FromGuest, Program, Window};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinSet, spawn_blocking};

use super::group_entry::check_root;
use super::log::{Log, Reader};
use super::pipes::{CONTROL_D, Output};
use super::run::ending;
use super::spawn::{Launch, Place};
use super::{Sandbox, terminal};

const MAX_RUNNING: usize = 64;
/// The commands that are remembered after their end.
const MAX_ENDED: usize = 16;

#[derive(Default)]
pub struct Commands(Mutex<VecDeque<Arc<Started>>>);

pub struct Started {
    pid: Pid,
    command: Command,
    log: Log,
    input: tokio::sync::Mutex<Option<pipe::Sender>>,
    terminal: Mutex<Option<OwnedFd>>,
}

fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, why.into())
}

impl Commands {
    fn all(&self) -> MutexGuard<'_, VecDeque<Arc<Started>>> {
        self.0.lock()
    }

    pub fn count_running(&self) -> usize {
        self.all().iter().filter(|started| started.log.ending().is_none()).count()
    }

    pub fn list(&self) -> Vec<Listed> {
        let describe = |started: &Arc<Started>| Listed {
            pid: started.id(),
            command: started.command.clone(),
            ending: started.log.ending(),
        };
        self.all().iter().map(describe).collect()
    }

    pub fn find(&self, pid: u32) -> io::Result<Arc<Started>> {
        Ok(self.all().iter().rfind(|started| started.id() == pid).cloned().ok_or(Errno::SRCH)?)
    }

    pub fn running(&self, pid: u32) -> io::Result<Arc<Started>> {
        Ok(Some(self.find(pid)?)
            .filter(|started| started.log.ending().is_none())
            .ok_or(Errno::SRCH)?)
    }

    /// Forgets the ended commands that started first, but never `newest`, which has only just ended.
    fn forget_old(&self, newest: &Arc<Started>) {
        let mut all = self.all();
        let mut excess =
            all.iter().filter_map(|started| started.log.ending()).skip(MAX_ENDED).count();
        all.retain(|started| {
            let goes =
                excess > 0 && started.log.ending().is_some() && !Arc::ptr_eq(started, newest);
            excess -= usize::from(goes);
            !goes
        });
    }
}

impl Sandbox {
    /// Has a command or a file request see the host's files as they are now.
    pub async fn refresh_files(&self) -> io::Result<()> {
        Ok(self.workspace.refresh().await?)
    }

    /// Starts a command, and returns a reader of all its output.
    pub async fn launch(self: &Arc<Self>, command: Command) -> io::Result<Reader> {
        check_root(command.as_root)?;
        self.refresh_files().await?;
        if self.commands.count_running() >= MAX_RUNNING {
            return Err(invalid(format!("{MAX_RUNNING} commands are running already")));
        }
        let sandbox = self.clone();
        let (answer, answered) = oneshot::channel();
        // A task of its own runs it, so that a command which has started is always in the table.
        tokio::spawn(async move {
            let mut answer = Some(answer);
            let mut tell = |result| drop(answer.take().map(|answer| answer.send(result)));
            if let Err(error) = sandbox.run_command(command, &mut tell).await {
                tell(Err(error));
            }
        });
        answered.await.map_err(io::Error::other)?
    }

    async fn run_command(
        &self,
        mut command: Command,
        tell: &mut impl FnMut(io::Result<Reader>),
    ) -> io::Result<()> {
        self.has_started_process.store(true, Relaxed);
        let mut setup = self.setup.lock().clone();
        let place = Place::at(&setup, command.folder.as_deref(), command.as_root);
        let folder = place.folder.clone();
        setup.env.push(("PWD".into(), folder.clone()));
        setup.env.extend(command.terminal.map(|_| ("TERM".into(), "xterm-256color".into())));
        setup.env.extend(command.env.clone());
        let shown = long_script::shown(&command.words);
        let words = std::mem::replace(&mut command.words, shown);
        let words = words.into_iter().map(String::into_bytes).collect();
        let program = match command.terminal {
            Some(window) => Program::Terminal(words, window),
            None if command.has_input => Program::Command(words),
            None => Program::CommandWithoutInput(words),
        };
        let (launch, ends) = Launch::new(&program, &setup, self.limiter.command_entry()?, &place)?;
        drop(program);
        let oom_kills = || self.limiter.usage().map_or(0, |usage| usage.oom_kills);
        let killed_before = oom_kills();

        let (started, pid) = oneshot::channel();
        let mut waiting = spawn_blocking(move || {
            let spawned = launch
                .spawn()
                .map_err(|why| invalid(format!("cannot start in {folder}: {}", why.cause())))?;
            let mut child =
                spawned.map_err(|refusal| invalid(refusal.line.trim().replace("rung: ", "")))?;
            let _ = started.send(Pid::from_child(&child));
            child.wait()
        });
        let Ok(pid) = pid.await else { return waiting.await?.map(drop) };
        rustix::io::ioctl_fionbio(&ends.stdin, true)?;
        let input = Some(pipe::Sender::from_owned_fd_unchecked(ends.stdin)?);
        let input = input.filter(|_| command.has_input || command.terminal.is_some()).into();
        let log = Log::default();
        let terminal = ends.terminal.into();
        let timeout = command.timeout;
        let started = Arc::new(Started { pid, command, log, input, terminal });
        let (events, mut output) = mpsc::channel(1);
        let (finish, finished) = watch::channel(false);
        let mut forwarders = JoinSet::new();
        for (pipe, wrap) in ends.outputs {
            forwarders.spawn(Output::new(pipe, wrap)?.forward(finished.clone(), events.clone()));
        }
        drop(events);
        self.commands.all().push_back(started.clone());
        tell(Ok(started.read(Some(0))));

        let wait = async {
            let in_time =
                tokio::time::timeout(timeout.unwrap_or(Duration::MAX), &mut waiting).await;
            if in_time.is_err() {
                let _ = kill_process_group(pid, Signal::KILL);
                let _ = waiting.await;
            }
            finish.send_replace(true);
            match in_time {
                Ok(Ok(Ok(status))) => {
                    ending(status, status.signal() == Some(9) && oom_kills() > killed_before)
                }
                Ok(_) => Ending::Failed("the command could not be waited for".into()),
                Err(_) => Ending::Stopped,
            }
        };
        let record = async {
            while let Some(event) = output.recv().await {
                if let FromGuest::Stdout(bytes) | FromGuest::Stderr(bytes) = &event {
                    started.log.add(matches!(event, FromGuest::Stderr(_)), bytes).await;
                }
            }
        };
        started.log.end(tokio::join!(wait, record).0);
        self.commands.forget_old(&started);
        started.terminal().take();
        for output in forwarders.join_all().await.into_iter().flatten() {
            tokio::spawn(output.discard());
        }
        started.input.lock().await.take();
        Ok(())
    }
}

impl Started {
    fn id(&self) -> u32 {
        self.pid.as_raw_pid().cast_unsigned()
    }

    fn terminal(&self) -> MutexGuard<'_, Option<OwnedFd>> {
        self.terminal.lock()
    }

    pub fn read(&self, from: Option<u64>) -> Reader {
        self.log.read(self.id(), from)
    }

    /// Writes to the command's input. No bytes close it.
    pub async fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let mut input = self.input.lock().await;
        match (input.as_mut(), bytes) {
            (Some(pipe), []) if self.command.terminal.is_some() => {
                pipe.write_all(&[CONTROL_D]).await?
            }
            (_, []) => *input = None,
            (Some(pipe), _) => pipe.write_all(bytes).await?,
            (None, _) => return Err(invalid("the command's input is not open")),
        }
        Ok(())
    }

    pub fn signal(&self, number: u8) -> io::Result<()> {
        let signal = Signal::from_named_raw(number.into());
        Ok(kill_process_group(self.pid, signal.ok_or_else(|| invalid("there is no such signal"))?)?)
    }

    pub fn resize(&self, window: Window) -> io::Result<()> {
        let master = self.terminal();
        terminal::resize(
            master.as_ref().ok_or_else(|| invalid("the command has no terminal"))?,
            window,
        )
    }
}
