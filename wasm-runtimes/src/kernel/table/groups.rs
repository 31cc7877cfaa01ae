//! Process groups and sessions, and sending signals to them.

use super::{Entry, Life, Pid, ProcessTable, no_such};
use crate::kernel::signals::SignalInfo;
use crate::kernel::{Errno, Error, Result};

/// The processes that a call means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Process(Pid),
    Group(Pid),
    Any,
}

impl Target {
    pub(super) fn includes(self, pid: Pid, entry: &Entry) -> bool {
        match self {
            Self::Process(meant) => pid == meant,
            Self::Group(meant) => entry.group == meant,
            Self::Any => true,
        }
    }
}

impl ProcessTable {
    /// Reads the first argument of `kill` or `wait4`.
    pub fn target(&self, caller: Pid, pid: Pid) -> Result<Target> {
        Ok(match pid {
            Pid::MIN => return Err(Errno::SRCH.into()),
            -1 => Target::Any,
            0 => Target::Group(self.group_of(caller)?),
            _ if pid < 0 => Target::Group(-pid),
            _ => Target::Process(pid),
        })
    }

    /// Sends a signal. For signal 0 it only checks that there is a process to send it to.
    pub fn send(&self, target: Target, info: SignalInfo) -> Result<()> {
        let (Target::Process(id) | Target::Group(id)) = target else {
            return Err(Error::unsupported("a signal to every process"));
        };
        let mut receivers =
            self.entries.iter().filter(|(pid, entry)| target.includes(**pid, entry)).peekable();
        receivers.peek().ok_or_else(|| no_such(id))?;
        for (pid, entry) in receivers {
            let Life::Running(signals) = &entry.life else { continue };
            if info.signal == 0 || signals.discards(info.signal) {
                continue;
            }
            if self.is_adopted(*pid) {
                return Err(Error::unsupported("a signal to the job's interpreter"));
            }
            signals.send(info)?;
        }
        Ok(())
    }

    /// Sends `SIGINT` to the first process's group, as the VM's agent does.
    pub fn interrupt(&mut self) {
        self.is_interrupted = true;
        for (pid, entry) in &self.entries {
            if let Life::Running(signals) = &entry.life
                && Some(entry.group) == self.first
                && !self.is_adopted(*pid)
            {
                signals.raise(libc::SIGINT);
            }
        }
    }

    pub fn is_adopted(&self, pid: Pid) -> bool {
        self.is_first_adopted && Some(pid) == self.first
    }

    pub fn group_of(&self, pid: Pid) -> Result<Pid> {
        Ok(self.entry(pid)?.group)
    }

    pub fn session_of(&self, pid: Pid) -> Result<Pid> {
        Ok(self.entry(pid)?.session)
    }

    /// `setpgid`, with any zero among its arguments replaced.
    pub fn set_group(&mut self, caller: Pid, pid: Pid, group: Pid) -> Result<()> {
        if group < 0 {
            return Err(Errno::INVAL.into());
        }
        let session = self.session_of(caller)?;
        let is_in_session = |entry: &Entry| entry.group == group && entry.session == session;
        let is_allowed = group == pid || self.entries.values().any(is_in_session);
        let entry = self.entries.get_mut(&pid).ok_or(Errno::SRCH)?;
        if pid != caller {
            if entry.parent != caller {
                return Err(Errno::SRCH.into());
            }
            if entry.session == session && entry.has_executed {
                return Err(Errno::ACCESS.into());
            }
        }
        if entry.session != session || entry.session == pid || !is_allowed {
            return Err(Errno::PERM.into());
        }
        entry.group = group;
        Ok(())
    }

    /// `setsid`.
    pub fn start_session(&mut self, caller: Pid) -> Result<()> {
        if self.entries.values().any(|entry| entry.group == caller) {
            return Err(Errno::PERM.into());
        }
        let entry = self.entries.get_mut(&caller).ok_or(Errno::SRCH)?;
        entry.group = caller;
        entry.session = caller;
        Ok(())
    }
}
