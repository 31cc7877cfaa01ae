//! Waiting for children, and a process's group and priority.

use std::future::poll_fn;
use std::task::Poll;

use super::from_pid;
use super::time::write_rusage;
use crate::kernel::signals::SignalInfo;
use crate::kernel::table::{Ended, Target};
use crate::kernel::{Errno, Error, Pid, Process, ProcessMemory, Result, int};

/// The options that change nothing here, where no process stops or has threads.
const IDLE_OPTIONS: i32 = libc::WUNTRACED | libc::WCONTINUED | libc::__WALL;
/// The bytes of a `siginfo_t` that `waitid` fills.
const WAIT_INFO: usize = 28;

impl Process {
    pub(super) async fn wait4(
        &mut self,
        memory: &mut ProcessMemory<'_>,
        pid: Pid,
        status: u64,
        options: i32,
        usage: u64,
    ) -> Result<u64> {
        if options & !(libc::WNOHANG | IDLE_OPTIONS) != 0 {
            return Err(Error::unsupported("this option of wait4"));
        }
        let target = self.kernel.table.lock().target(self.pid, pid)?;
        let Some(ended) = self.wait(target, options).await? else { return Ok(0) };
        if status != 0 {
            memory.write(status, &ended.status.encode().to_le_bytes())?;
        }
        if usage != 0 {
            write_rusage(memory, usage, ended.cpu)?;
        }
        Ok(from_pid(ended.pid))
    }

    pub(super) async fn waitid(
        &mut self,
        memory: &mut ProcessMemory<'_>,
        [kind, id]: [u64; 2],
        info: u64,
        options: i32,
        usage: u64,
    ) -> Result<()> {
        let is_known = options & !(libc::WNOHANG | libc::WNOWAIT | IDLE_OPTIONS) == libc::WEXITED;
        let target = match (int(kind).cast_unsigned(), int(id)) {
            (libc::P_ALL, _) if is_known => Target::Any,
            (libc::P_PID, pid @ 1..) if is_known => Target::Process(pid),
            (libc::P_PGID, group @ 1..) if is_known => Target::Group(group),
            _ => return Err(Error::unsupported("this use of waitid")),
        };
        let ended = self.wait(target, options).await?;
        if info != 0 {
            let bytes = ended.map(|ended| ended.status.signal_info(ended.pid));
            let bytes = bytes.as_ref().map_or([0; 128], SignalInfo::encode);
            memory.write(info, &bytes[..WAIT_INFO])?;
        }
        match ended {
            Some(ended) if usage != 0 => write_rusage(memory, usage, ended.cpu),
            _ => Ok(()),
        }
    }

    async fn wait(&mut self, target: Target, options: i32) -> Result<Option<Ended>> {
        let Self { kernel, signals, pid, .. } = self;
        // A child's end wakes the task that waits for its parent's signals.
        let ended = poll_fn(|_| {
            match kernel.table.lock().reap(*pid, target, options & libc::WNOWAIT != 0) {
                Ok(None) if options & libc::WNOHANG == 0 => Poll::Pending,
                result => Poll::Ready(result),
            }
        });
        signals.interruptible(ended).await?
    }

    pub(super) fn setpgid(&self, pid: u64, group: u64) -> Result<()> {
        let pid = self.or_self(pid);
        let group = if int(group) == 0 { pid } else { int(group) };
        self.kernel.table.lock().set_group(self.pid, pid, group)
    }

    pub(super) fn setsid(&self) -> Result<u64> {
        self.kernel.table.lock().start_session(self.pid)?;
        Ok(from_pid(self.pid))
    }

    pub(super) fn getpriority(&self, which: u64, who: u64) -> Result<u64> {
        self.check_own_priority(which, who)?;
        Ok((20 - self.niceness).cast_unsigned().into())
    }

    pub(super) fn setpriority(&mut self, which: u64, who: u64, niceness: i32) -> Result<()> {
        self.check_own_priority(which, who)?;
        if niceness < self.niceness {
            return Err(Errno::ACCESS.into());
        }
        self.niceness = niceness.min(19);
        Ok(())
    }

    fn check_own_priority(&self, which: u64, who: u64) -> Result<()> {
        if int(which).cast_unsigned() != libc::PRIO_PROCESS || self.or_self(who) != self.pid {
            return Err(Error::unsupported("another process's priority"));
        }
        Ok(())
    }
}
