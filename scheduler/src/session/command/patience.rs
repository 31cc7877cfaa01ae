//! How long a command may stay in wasm while others wait for it.

use std::collections::VecDeque;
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
/// A command is idle if it has used under so much processor time over so many readings: it sleeps or
/// waits for input, or else it polls.
const IDLENESS: [(usize, Duration); 2] =
    [(3, Duration::from_millis(3)), (MAX_READINGS, Duration::from_millis(150))];
const MAX_READINGS: usize = 15;
/// A worker that is starting, or short of processors, gives no readings and then several at once. Those
/// that come closer together than this do not count.
const LEAST_INTERVAL: Duration = Duration::from_millis(50);

/// Decides when a command must climb, from readings of its processor time.
#[derive(Debug, Clone, Default)]
pub(in crate::session) struct Patience {
    /// How long the caller waits for a command that computes. `None` if it waits for any command's end.
    caller_wait: Option<Duration>,
    gives_way: bool,
    /// The command's age and processor time at its last readings, the newest first.
    readings: VecDeque<(Duration, Duration)>,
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

    /// Has a command climb at its first reading, for a caller that only wants to start it.
    pub fn of_busy_caller() -> Self {
        Self { caller_wait: Some(Duration::ZERO), ..Self::of_other_work() }
    }

    /// Takes the processor time that the command has used in its first `age`, and whether other work
    /// waits for it. Returns who it must climb for.
    pub(super) fn check(
        &mut self,
        age: Duration,
        cpu: Duration,
        is_awaited: bool,
    ) -> Option<Waiter> {
        if self.readings.front().is_none_or(|(then, _)| age.saturating_sub(*then) >= LEAST_INTERVAL)
        {
            self.readings.truncate(MAX_READINGS);
            self.readings.push_front((age, cpu));
        }
        let is_idle = IDLENESS.into_iter().any(|(count, most)| {
            self.readings.get(count).is_some_and(|(_, then)| cpu.saturating_sub(*then) < most)
        });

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
    fn a_burst_of_late_readings_is_no_sign_of_rest() {
        let mut patience = Patience::of_caller(None);
        assert_eq!((0..9).find_map(|_| patience.check(9 * TENTH, Duration::ZERO, false)), None);
    }

    #[test]
    fn a_command_climbs_when_someone_has_waited_too_long() {
        let limited = |seconds| Patience::of_caller(Some(Duration::from_secs(seconds)));
        let idle = Duration::ZERO;
        let polling = TENTH / 20;
        let busy = TENTH;
        let never = u32::MAX;
        for (mut patience, cpu_per_tenth, awaited_from, expected) in [
            (Patience::unlimited(), idle, 0, None),
            (Patience::of_other_work(), idle, never, None),
            (Patience::of_other_work(), idle, 50, Some((50, OtherWork))),
            (Patience::of_other_work(), busy, 50, Some((70, OtherWork))),
            (Patience::of_caller(None), idle, never, Some((4, Caller))),
            (Patience::of_caller(None), polling, never, Some((16, Caller))),
            (Patience::of_caller(None), busy, never, Some((100, Caller))),
            (Patience::of_busy_caller(), busy, never, Some((1, Caller))),
            (limited(10), busy, never, Some((20, Caller))),
            (limited(1), busy, never, Some((10, Caller))),
        ] {
            let case = format!("{patience:?} {cpu_per_tenth:?} {awaited_from}");
            let mut check = |n| patience.check(TENTH * n, cpu_per_tenth * n, n >= awaited_from);
            assert_eq!((1..1000).find_map(|n| Some((n, check(n)?))), expected, "{case}");
        }
    }
}
