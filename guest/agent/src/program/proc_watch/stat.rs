//! What the kernel says of one process.

use std::fs;
use std::mem::MaybeUninit;
use std::time::Duration;

const TICK_MILLISECONDS: u64 = 10;
const PAGE: u64 = 4096;

/// The part of `/proc/ID/stat` that the agent uses.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Stat {
    pub id: i32,
    pub parent: i32,
    pub session: i32,
    /// Whether its first thread has ended. Others may run on.
    pub is_headless: bool,
    pub threads: u64,
    /// The processor time, with that of the children that it has waited for.
    pub cpu: Duration,
    /// The resident bytes, with the files that it has mapped.
    pub resident: u64,
}

impl Stat {
    /// Returns `None` if the process is gone.
    pub fn read(id: i32) -> Option<Self> {
        Self::parse(id, &String::from_utf8_lossy(&fs::read(format!("/proc/{id}/stat")).ok()?))
    }

    pub fn is_alive(&self) -> bool {
        !self.is_headless || self.threads > 1
    }

    fn parse(id: i32, line: &str) -> Option<Self> {
        // The name before it is the process's own choice.
        let fields: Vec<_> = line.rsplit_once(") ")?.1.split(' ').collect();
        // As proc(5) numbers them.
        let field = |place: usize| fields.get(place - 3).copied();
        let number = |place| field(place)?.parse::<u64>().ok();
        let ticks: u64 = (14..=17).map(number).sum::<Option<_>>()?;
        Some(Self {
            id,
            parent: field(4)?.parse().ok()?,
            session: field(6)?.parse().ok()?,
            is_headless: matches!(field(3)?, "Z" | "X"),
            threads: number(20)?,
            cpu: Duration::from_millis(ticks * TICK_MILLISECONDS),
            resident: number(24)? * PAGE,
        })
    }
}

/// Returns the processor time of all that the agent has waited for, and the most bytes that one held.
pub fn of_the_reaped() -> (Duration, u64) {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the call writes one `rusage`, which is valid as zeroes too.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr());
        usage.assume_init()
    };
    let time = |time: libc::timeval| {
        Duration::from_secs(time.tv_sec.unsigned_abs())
            + Duration::from_micros(time.tv_usec.unsigned_abs())
    };
    (time(usage.ru_utime) + time(usage.ru_stime), usage.ru_maxrss.unsigned_abs() << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_the_fields_after_it() {
        let line = "7 (a) Z 1 \n) R 5 1 1 0 0 0 0 0 0 0 1 2 3 4 20 0 6 0 31 11157504 931 0\n";
        let cpu = Duration::from_millis(100);
        let resident = 931 * PAGE;
        let expected =
            Stat { id: 7, parent: 5, session: 1, is_headless: false, threads: 6, cpu, resident };
        assert_eq!(Stat::parse(7, line), Some(expected));
    }
}
