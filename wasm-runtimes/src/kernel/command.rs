//! A command, which starts and ends as it does under the VM's agent.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use rung_wire::agent::long_script;
use rung_wire::{Ending, FromGuest};

use super::exec::needs_linux;
use super::files::ProcessFiles;
use super::table::Status;
use super::{Call, Errno, Error, Image, Kernel, Process, Result, int};

impl Kernel {
    /// Runs a command line, whose program is looked up on the job's `PATH`. It is a `main` for
    /// [`run`](Self::run).
    pub async fn run_command(self: &Arc<Self>, words: Vec<Vec<u8>>) -> Result<Ending> {
        self.shell()?;
        self.link.begin_command(&self.linux_changes);
        let program = words.first().cloned().unwrap_or_default();
        // The VM says why a command cannot start in its folder.
        let files = ProcessFiles::first(self).await.map_err(|error| match error {
            Error::Errno(_) => needs_linux(self.folder().as_bytes()),
            other => other,
        })?;
        let mut process = Process::first(self, None, files)?;
        match search_path(&mut process, &program, words).await {
            Ok(image) => process.start(image),
            Err(Error::Errno(errno)) => {
                let (code, cause) = refusal(&program, errno).ok_or(needs_linux(&program))?;
                let line = format!("rung: {}: {cause}\n", String::from_utf8_lossy(&program));
                self.link.send(FromGuest::Stderr(line.into())).await?;
                process.exit(code);
            }
            Err(other) => return Err(other),
        }
        let status = self.first_status().await;
        self.wait_for_others().await?;
        Ok(match status {
            Status::Exited(code) => Ending::Code(code),
            Status::Signalled(signal) => Ending::Signal(signal.to_le_bytes()[0]),
        })
    }

    /// Lets the processes end that are about to, such as one whose pipe has just been closed. One
    /// that is left running climbs. The first process must be gone.
    pub async fn wait_for_others(&self) -> Result<()> {
        if self.table.lock().running() > 0 {
            self.scheduler.let_others_run().await;
        }
        if self.table.lock().running() > 0 {
            return Err(left_running());
        }
        Ok(())
    }

    async fn first_status(&self) -> Status {
        poll_fn(|context| {
            let mut table = self.table.lock();
            table.watcher = Some(context.waker().clone());
            table.first_status().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

impl Process {
    /// Climbs for a file call that could leave a trace after the first process has ended. In Linux
    /// this process may have been killed by then.
    pub(super) fn check_not_left_running(&self, call: Call) -> Result<()> {
        if !self.kernel.table.lock().has_first_ended() {
            return Ok(());
        }
        let is_pipe = || self.files.describe(int(call.arguments[0]).cast_unsigned()).is_none();
        match call.number {
            libc::SYS_close | libc::SYS_fstat | libc::SYS_lseek | libc::SYS_read => Ok(()),
            libc::SYS_write | libc::SYS_writev if is_pipe() => Ok(()),
            _ => Err(left_running()),
        }
    }
}

pub fn left_running() -> Error {
    Error::unsupported("a process that is left running")
}

/// Finds a command's program as glibc's `execvp` does.
async fn search_path(process: &mut Process, program: &[u8], words: Vec<Vec<u8>>) -> Result<Image> {
    let setup = process.kernel.setup.clone();
    let variables: BTreeMap<_, _> = setup.env.iter().map(|(name, value)| (name, value)).collect();
    let environment: Vec<Vec<u8>> =
        variables.iter().map(|(name, value)| format!("{name}={value}").into()).collect();
    if program.is_empty() || words.iter().chain(&environment).any(|word| word.contains(&0)) {
        return Err(Error::unsupported("this command line"));
    }
    let path = variables.iter().find(|(name, _)| **name == "PATH").map(|(_, path)| path.as_str());
    let folders = if program.contains(&b'/') { "" } else { path.unwrap_or("/bin:/usr/bin") };
    let long_script = long_script::position(&words);
    let mut failure = Errno::NOENT;
    for folder in folders.split(':') {
        let slash: &[u8] = if folder.is_empty() { b"" } else { b"/" };
        let path = [folder.as_bytes(), slash, program].concat();
        let image =
            process.prepare_exec_with(path, words.clone(), environment.clone(), long_script);
        match image.await {
            Err(Error::Errno(errno @ (Errno::NOENT | Errno::NOTDIR | Errno::ACCESS))) => {
                if failure != Errno::ACCESS {
                    failure = errno;
                }
            }
            result => return result,
        }
    }
    Err(failure.into())
}

/// Returns the status and the words of `guest/agent/src/program/spawn.rs` for a program that cannot
/// be executed, or `None` where the agent would go on to try it as a script.
fn refusal(program: &[u8], errno: Errno) -> Option<(u8, String)> {
    match errno {
        Errno::NOENT if !program.contains(&b'/') => Some((127, "command not found".into())),
        Errno::NOENT => Some((127, "no such file, or its interpreter is missing".into())),
        Errno::NOEXEC => None,
        _ => Some((126, format!("cannot execute: {}", std::io::Error::from(errno)))),
    }
}
