//! Telling one program's processes from the others without a cgroup.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::{Stat, all_processes, kill_all, note_if_full};
use crate::error::Result;

static SESSIONS: AtomicUsize = AtomicUsize::new(0);
static HAS_HAD_COMMANDS: AtomicBool = AtomicBool::new(false);

/// One program's processes: those in the session that it leads, and their descendants.
///
/// A daemon leaves both. So while the sandbox has no other program, and has never had a command,
/// every process counts as this program's.
pub struct Session {
    /// `None` if the program could not be executed.
    pub leader: Option<i32>,
}

/// Notes that processes may be alive that belong to no [`Session`].
pub fn note_command() {
    HAS_HAD_COMMANDS.store(true, Relaxed);
}

fn is_only_session() -> bool {
    SESSIONS.load(Relaxed) == 1 && !HAS_HAD_COMMANDS.load(Relaxed)
}

impl Session {
    pub fn new() -> Self {
        SESSIONS.fetch_add(1, Relaxed);
        Self { leader: None }
    }

    pub fn kill(&self) -> Result<()> {
        self.kill_among(&all_processes()?).map(drop)
    }

    /// Kills the program's processes, and waits until they are gone.
    pub async fn empty(&self) -> Result<()> {
        let mut all = all_processes()?;
        note_if_full(&all);
        while self.kill_among(&all)? {
            tokio::time::sleep(Duration::from_millis(1)).await;
            all = all_processes()?;
        }
        Ok(())
    }

    /// Kills the program's processes, and returns whether any of them was alive in `all`.
    fn kill_among(&self, all: &[Stat]) -> Result<bool> {
        // A process that forks and exits over and over could slip between the lines of a listing. A
        // signal to every process, or to a process group, reaches it all the same.
        if is_only_session() {
            kill_all()?;
            return Ok(all.iter().any(Stat::is_alive));
        }
        let Some(leader) = self.leader else { return Ok(false) };
        let members = members(leader, all);
        // Each of these fails only if there is nobody left to kill.
        if let Some(group) = Pid::from_raw(leader) {
            let _ = kill_process_group(group, Signal::KILL);
        }
        for member in members.iter().copied().filter_map(Pid::from_raw) {
            let _ = kill_process(member, Signal::KILL);
        }
        Ok(all.iter().any(|process| process.is_alive() && members.contains(&process.id)))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        SESSIONS.fetch_sub(1, Relaxed);
    }
}

/// Returns the processes in the session of `leader`, and their descendants.
fn members(leader: i32, all: &[Stat]) -> BTreeSet<i32> {
    let mut members = BTreeSet::new();
    loop {
        let count = members.len();
        for process in all {
            if process.session == leader || members.contains(&process.parent) {
                members.insert(process.id);
            }
        }
        if members.len() == count {
            return members;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_in_a_session_of_its_own_still_belongs_to_its_program() {
        let process = |(id, parent, session)| Stat { id, parent, session, ..Stat::default() };
        let all = [(3, 8, 8), (5, 1, 5), (6, 1, 5), (8, 6, 8), (9, 1, 9)].map(process);
        assert!(members(5, &all).into_iter().eq([3, 5, 6, 8]));
    }
}
