//! How long a command may stay in wasm while others wait for it.

use std::time::Duration;

use rung_tiers::{Need, UnmetNeed};

/// How long a command that computes keeps a caller from its process id and its output. It is long,
/// since the command must start again, and may be far slower in a VM.
const CALLER_WAIT: Duration = Duration::from_secs(10);
/// That wait takes at most the time limit divided by this, unless that is under the least.
const CALLER_SHARE: u32 = 5;
const LEAST_CALLER_WAIT: Duration = Duration::from_secs(1);
/// How long a command that computes keeps other work from the workspace.
const OTHER_WORK_WAIT: Duration = Duration::from_secs(2);
/// A command is idle after so many readings in a row, each with less than this much more processor
/// time. A worker that is short of processors gives no readings, so it does not seem idle.
const IDLE_READINGS: u32 = 3;
const IDLE_CPU: Duration = Duration::from_millis(1);

/// Decides when a command must climb, from readings of its processor time.
#[derive(Debug, Clone, Default)]
pub(in crate::session) struct Patience {
    /// How long the caller waits for a command that computes. `None` if it waits for any command's end.
    caller_wait: Option<Duration>,
    gives_way: bool,
    cpu: Option<Duration>,
    idle_readings: u32,
    /// When other work began to wait, from the command's start.
    awaited_since: Option<Duration>,
}

/// Who has waited too long for a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Waiter {
    Caller,
    OtherWork,
}

impl Patience {
    /// Lets a command take all of its time.
    pub fn unlimited() -> Self {
        Self::default()
    }

    /// Lets a command take all of its time, unless other work needs the session.
    pub fn of_other_work() -> Self {
        Self { gives_way: true, ..Self::default() }
    }

    /// Also has a command climb for its caller, who wants to see it running. `timeout` is its limit.
    pub fn of_caller(timeout: Option<Duration>) -> Self {
        let share = timeout.map_or(CALLER_WAIT, |timeout| timeout / CALLER_SHARE);
        let caller_wait = Some(share.clamp(LEAST_CALLER_WAIT, CALLER_WAIT));
        Self { caller_wait, ..Self::of_other_work() }
    }

    /// Takes the processor time that the command has used in its first `age`, and whether other work
    /// waits for it. Returns who it must climb for.
    pub(super) fn check(
        &mut self,
        age: Duration,
        cpu: Duration,
        is_awaited: bool,
    ) -> Option<Waiter> {
        let has_rested =
            self.cpu.replace(cpu).is_some_and(|before| cpu.saturating_sub(before) < IDLE_CPU);
        self.idle_readings = if has_rested { self.idle_readings.saturating_add(1) } else { 0 };
        let is_idle = self.idle_readings >= IDLE_READINGS;

        self.awaited_since =
            (self.gives_way && is_awaited).then(|| self.awaited_since.unwrap_or(age));
        let awaited_for = self.awaited_since.map(|since| age.saturating_sub(since));
        if awaited_for.is_some_and(|time| is_idle || time >= OTHER_WORK_WAIT) {
            return Some(Waiter::OtherWork);
        }
        self.caller_wait.filter(|wait| is_idle || age >= *wait).map(|_| Waiter::Caller)
    }
}

impl Waiter {
    pub fn need(self) -> UnmetNeed {
        let reason = match self {
            Self::Caller => "following a command while it runs needs Linux",
            Self::OtherWork => "running beside the session's other work needs Linux",
        };
        UnmetNeed::new(Need::Linux, reason)
    }
}

#[cfg(test)]
mod tests {
    use super::Waiter::{Caller, OtherWork};
    use super::*;

    const TENTH: Duration = Duration::from_millis(100);

    #[test]
    fn a_command_climbs_when_someone_has_waited_too_long() {
        let limited = |seconds| Patience::of_caller(Some(Duration::from_secs(seconds)));
        let (idle, busy, never) = (Duration::ZERO, TENTH, u32::MAX);
        for (mut patience, cpu_per_tenth, awaited_from, expected) in [
            (Patience::unlimited(), idle, 0, None),
            (Patience::of_other_work(), idle, never, None),
            (Patience::of_other_work(), idle, 50, Some((50, OtherWork))),
            (Patience::of_other_work(), busy, 50, Some((70, OtherWork))),
            (Patience::of_caller(None), idle, never, Some((4, Caller))),
            (Patience::of_caller(None), busy, never, Some((100, Caller))),
            (limited(10), busy, never, Some((20, Caller))),
            (limited(1), busy, never, Some((10, Caller))),
        ] {
            let case = format!("{patience:?} {cpu_per_tenth:?} {awaited_from}");
            let mut check = |n| patience.check(TENTH * n, cpu_per_tenth * n, n >= awaited_from);
            assert_eq!((1..1000).find_map(|n| Some((n, check(n)?))), expected, "{case}");
        }
    }
}
