//! The table of processes: their parents, groups and sessions, and how they ended.

mod groups;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

pub use self::groups::Target;
use super::signals::{SignalInfo, Signals};
use super::{Errno, Error, MAX_RUNNING, Reservation, Result};

pub type Pid = i32;

/// The parent of orphans.
const INIT: Pid = 1;
/// The parent of the first process.
const AGENT: Pid = 41;
/// The ids below the VM's `pid_max`.
const VM_PIDS: Range<Pid> = 1..32768;
/// The ids that are given out here. They end at the most that `pid_max` can be.
const OWN_PIDS: Range<Pid> = 1_000_000..4 << 20;

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Exited(u8),
    Signalled(i32),
}

impl Status {
    /// Returns the status as `wait4` gives it. No process dumps core, since its limit for that is zero.
    pub fn encode(self) -> i32 {
        match self {
            Self::Exited(code) => i32::from(code) << 8,
            Self::Signalled(signal) => signal,
        }
    }

    /// Returns the `SIGCHLD` that tells of it.
    pub fn signal_info(self, child: Pid) -> SignalInfo {
        let (code, value) = match self {
            Self::Exited(code) => (libc::CLD_EXITED, code.into()),
            Self::Signalled(signal) => (libc::CLD_KILLED, signal.cast_unsigned().into()),
        };
        SignalInfo { signal: libc::SIGCHLD, code, source: child, value }
    }
}

/// A child that has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ended {
    pub pid: Pid,
    pub status: Status,
    /// Its processor time, with that of the children that it waited for.
    pub cpu: Duration,
}

enum Life {
    Running(Arc<Signals>),
    Zombie(Ended),
}

struct Entry {
    parent: Pid,
    group: Pid,
    session: Pid,
    life: Life,
    has_executed: bool,
    /// The processor time of the children that it has waited for.
    children_cpu: Duration,
    _memory: Reservation,
}

pub struct ProcessTable {
    entries: BTreeMap<Pid, Entry>,
    /// The job's limit on processes, zombies included.
    limit: u32,
    running: u32,
    /// The id that was given out last.
    last: Option<Pid>,
    /// The id that the parent has chosen for a command.
    chosen: Option<Pid>,
    first: Option<Pid>,
    /// Whether the first process is an interpreter that runs by itself.
    is_first_adopted: bool,
    /// Whether an interrupt has come before there was a process.
    is_interrupted: bool,
    pub has_refused_fork: bool,
    /// Who is told when the first process ends.
    pub watcher: Option<Waker>,
}

impl ProcessTable {
    pub fn new(limit: u32, first_pid: Option<u32>) -> Self {
        Self {
            entries: BTreeMap::new(),
            limit,
            running: 0,
            last: None,
            chosen: first_pid.map(u32::cast_signed).filter(|pid| *pid > AGENT),
            first: None,
            is_first_adopted: false,
            is_interrupted: false,
            has_refused_fork: false,
            watcher: None,
        }
    }

    /// Adds the first process, which leads a session. An `adopted` one has its id already.
    pub fn add_first(
        &mut self,
        adopted: Option<Pid>,
        signals: Arc<Signals>,
        memory: Reservation,
    ) -> Pid {
        let pid = adopted.or(self.chosen).unwrap_or_else(|| self.new_pid());
        self.insert(pid, [AGENT, pid, pid], signals, memory);
        self.first = Some(pid);
        self.is_first_adopted = adopted.is_some();
        if self.is_interrupted {
            self.interrupt();
        }
        pid
    }

    pub fn add_child(
        &mut self,
        parent: Pid,
        signals: Arc<Signals>,
        memory: Reservation,
    ) -> Result<Pid> {
        if self.entries.len() >= self.limit as usize {
            self.has_refused_fork = true;
            return Err(Errno::AGAIN.into());
        }
        if self.running >= MAX_RUNNING {
            return Err(Error::unsupported(format_args!("running over {MAX_RUNNING} processes")));
        }
        let Entry { group, session, .. } = *self.entry(parent)?;
        let pid = self.new_pid();
        self.insert(pid, [parent, group, session], signals, memory);
        Ok(pid)
    }

    fn insert(&mut self, pid: Pid, family: [Pid; 3], signals: Arc<Signals>, memory: Reservation) {
        let [parent, group, session] = family;
        let entry = Entry {
            parent,
            group,
            session,
            life: Life::Running(signals),
            has_executed: false,
            children_cpu: Duration::ZERO,
            _memory: memory,
        };
        self.entries.insert(pid, entry);
        self.running += 1;
    }

    /// The ids count up from a random one, so that `$$` makes names that differ between commands.
    fn new_pid(&mut self) -> Pid {
        let random = || {
            let count = (OWN_PIDS.end - OWN_PIDS.start).cast_unsigned();
            OWN_PIDS.start + (getrandom::u32().unwrap_or(0) % count).cast_signed()
        };
        let start = self.last.map_or_else(random, |last| last + 1);
        let mut ids = (start..OWN_PIDS.end).chain(OWN_PIDS);
        // The limit on processes is far below the number of ids.
        *self.last.insert(ids.find(|pid| !self.entries.contains_key(pid)).unwrap_or(start))
    }

    fn entry(&self, pid: Pid) -> Result<&Entry> {
        self.entries.get(&pid).ok_or_else(|| no_such(pid))
    }

    /// Takes out a process that never ran.
    pub fn remove(&mut self, pid: Pid) {
        if self.entries.remove(&pid).is_some() {
            self.running -= 1;
        }
        self.leave_orphans(pid);
    }

    pub fn note_exec(&mut self, pid: Pid) {
        if let Some(entry) = self.entries.get_mut(&pid) {
            entry.has_executed = true;
        }
    }

    /// Makes a process a zombie, and tells its parent. `cpu` is its own processor time.
    pub fn exit(&mut self, pid: Pid, status: Status, cpu: Duration) {
        let Some(entry) = self.entries.get_mut(&pid) else { return };
        entry.life = Life::Zombie(Ended { pid, status, cpu: cpu + entry.children_cpu });
        let parent = entry.parent;
        self.running -= 1;
        self.leave_orphans(pid);
        if let Some(watcher) = self.watcher.take_if(|_| parent == AGENT) {
            watcher.wake();
        }
        let mut is_waited_for = parent == AGENT;
        if let Some(Entry { life: Life::Running(signals), .. }) = self.entries.get(&parent) {
            let action = signals.action(libc::SIGCHLD);
            is_waited_for = !action.is_ignored() && !action.has_flag(libc::SA_NOCLDWAIT);
            if !action.is_ignored() {
                let _ = signals.send(status.signal_info(pid));
            }
            signals.wake();
        }
        if !is_waited_for {
            self.entries.remove(&pid);
        }
    }

    /// Hands a process's children to init, which waits for them at once.
    fn leave_orphans(&mut self, parent: Pid) {
        self.entries.retain(|_, entry| {
            if entry.parent != parent {
                return true;
            }
            entry.parent = INIT;
            matches!(entry.life, Life::Running(_))
        });
    }

    /// Returns a child that has ended, and takes it out unless it is to be `kept`. Returns `None` if
    /// every child that is meant is still running.
    pub fn reap(&mut self, parent: Pid, target: Target, is_kept: bool) -> Result<Option<Ended>> {
        let mut children = (self.entries.iter())
            .filter(|(pid, entry)| entry.parent == parent && target.includes(**pid, entry))
            .peekable();
        children.peek().ok_or(Errno::CHILD)?;
        let ended = children.find_map(|(_, entry)| entry.ended());
        if let Some(ended) = ended.filter(|_| !is_kept) {
            self.entries.remove(&ended.pid);
            if let Some(parent) = self.entries.get_mut(&parent) {
                parent.children_cpu += ended.cpu;
            }
        }
        Ok(ended)
    }

    /// Returns how the first process ended, once it has.
    pub fn first_status(&self) -> Option<Status> {
        Some(self.entries.get(&self.first?)?.ended()?.status)
    }

    pub fn has_first_ended(&self) -> bool {
        self.first.is_some_and(|pid| self.entries.get(&pid).is_none_or(|it| it.ended().is_some()))
    }

    pub fn running(&self) -> u32 {
        self.running
    }

    pub fn has_others(&self) -> bool {
        self.entries.keys().any(|pid| Some(*pid) != self.first)
    }

    pub fn parent_of(&self, pid: Pid) -> Result<Pid> {
        Ok(self.entry(pid)?.parent)
    }

    pub fn children_cpu(&self, pid: Pid) -> Result<Duration> {
        Ok(self.entry(pid)?.children_cpu)
    }
}

impl Entry {
    fn ended(&self) -> Option<Ended> {
        match self.life {
            Life::Running(_) => None,
            Life::Zombie(ended) => Some(ended),
        }
    }
}

/// Returns the error for an id that no process here has. It climbs if one of the VM's own may.
fn no_such(pid: Pid) -> Error {
    if VM_PIDS.contains(&pid) {
        return Error::unsupported(format_args!("the process {pid}"));
    }
    Errno::SRCH.into()
}

#[cfg(test)]
mod tests;
