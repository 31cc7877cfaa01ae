//! An interpreter's process, and the child that it is preparing.

use std::sync::Arc;

use crate::host::tree::{Trail, Tree};
use crate::kernel::exec::read_words;
use crate::kernel::files::ProcessFiles;
use crate::kernel::{Call, Errno, Error, Image, Kernel, Process, ProcessMemory, Result, int};

/// The kernel's side of an interpreter.
///
/// An interpreter's memory is never copied. Its `vfork` makes a child that does not run, in which it
/// makes system calls until one is an `execve` or an `exit`.
pub struct InterpreterProcess {
    pub process: Process,
    child: Option<Process>,
    /// What the process goes on with, once its own `execve` has succeeded.
    next: Option<Image>,
    /// Whether it is a script's or a cell's interpreter, which the kernel has not started.
    is_adopted: bool,
    /// Whether it has started a program.
    pub has_had_child: bool,
}

impl InterpreterProcess {
    pub(super) fn new(process: Process) -> Self {
        Self { process, child: None, next: None, is_adopted: false, has_had_child: false }
    }

    /// Makes the interpreter of a script or a cell the first process, with no descriptor.
    pub fn adopt(kernel: &Arc<Kernel>) -> Result<Self> {
        kernel.shell()?;
        let files = ProcessFiles::empty(kernel.files()?, &vec![Tree::ROOT], 0o022)?;
        Ok(Self { is_adopted: true, ..Self::new(kernel.adopt(files)?) })
    }

    /// Whether another interpreter is running, whose locks this one cannot see.
    pub fn has_neighbour(&self) -> bool {
        self.process.kernel.running_interpreters() > 1
    }

    /// Whether the interpreter must stop, because its process has another program.
    pub fn has_executed(&self) -> bool {
        self.next.is_some()
    }

    pub(super) fn into_exec(self) -> Option<(Process, Image)> {
        Some((self.process, self.next?))
    }

    /// Returns the flags of the file that `fd` has open.
    pub fn flags(&mut self, fd: u32) -> Result<i32> {
        self.process.files.fcntl(fd.into(), libc::F_GETFL, 0).map(int)
    }

    pub fn set_flags(&mut self, fd: u32, flags: i32) -> Result<()> {
        self.process.files.fcntl(fd.into(), libc::F_SETFL, flags.cast_unsigned().into()).map(drop)
    }

    /// Makes a system call from the working directory at the end of `folder`. The one argument of
    /// `vfork` is the child's umask.
    pub async fn call(
        &mut self,
        memory: &mut ProcessMemory<'_>,
        call: Call,
        folder: &Trail,
    ) -> Result<u64> {
        let meets_others = matches!(call.number, libc::SYS_vfork | libc::SYS_kill);
        if meets_others && self.process.kernel.linux_changes.has_processes {
            return Err(Error::unsupported("a process beside those of the session's VM"));
        }
        match call.number {
            libc::SYS_vfork => {
                self.child = None;
                let mut child = self.process.fork()?;
                child.files.set_working_folder(folder)?;
                child.files.umask = (call.arguments[0] & 0o777) as u16;
                Ok(self.child.insert(child).pid.cast_unsigned().into())
            }
            libc::SYS_execve if !self.is_adopted => {
                self.process.files.set_working_folder(folder)?;
                self.next = Some(prepare_exec(&mut self.process, memory, call).await?);
                Ok(0)
            }
            _ => self.process.syscall(memory, call).await,
        }
    }

    /// Makes a system call in the child of the last `vfork`.
    pub async fn call_in_child(
        &mut self,
        memory: &mut ProcessMemory<'_>,
        call: Call,
    ) -> Result<u64> {
        let mut child = self.child.take().ok_or(Errno::SRCH)?;
        let result = match call.number {
            libc::SYS_exit => {
                child.exit(int(call.arguments[0]).to_le_bytes()[0]);
                return Ok(0);
            }
            libc::SYS_execve => match prepare_exec(&mut child, memory, call).await {
                Ok(image) => {
                    child.start(image);
                    self.has_had_child = true;
                    return Ok(0);
                }
                Err(error) => Err(error),
            },
            // The child has no task that a signal could end.
            _ if child.signals.has_fatal() => Err(Error::unsupported("a signal to a new child")),
            _ => child.syscall(memory, call).await,
        };
        self.child = Some(child);
        result
    }
}

async fn prepare_exec(
    process: &mut Process,
    memory: &ProcessMemory<'_>,
    Call { arguments: [path, arguments, environment, ..], .. }: Call,
) -> Result<Image> {
    let path = memory.path(path)?;
    let arguments = read_words(memory, arguments)?;
    process.prepare_exec(path, arguments, read_words(memory, environment)?).await
}
