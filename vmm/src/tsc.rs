//! The rate of the host's time-stamp counter.

use std::thread;
use std::time::{Duration, Instant};

/// Measures the time-stamp counter's rate in kHz, to within about 0.01%. This takes 5 ms.
pub fn tsc_khz() -> u64 {
    let (first_ticks, first_time) = sample();
    thread::sleep(Duration::from_millis(5));
    let (ticks, time) = sample();
    let khz =
        u128::from(ticks.wrapping_sub(first_ticks)) * 1_000_000 / (time - first_time).as_nanos();
    khz.try_into().unwrap_or(u64::MAX)
}

/// Reads the counter and the clock at one moment. Of several tries, the least disturbed is
/// returned.
fn sample() -> (u64, Instant) {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    let ticks = || unsafe { std::arch::x86_64::_rdtsc() };
    let once = || {
        let before = ticks();
        let time = Instant::now();
        (ticks().wrapping_sub(before), before, time)
    };
    let (width, before, time) = (0..15).fold(once(), |best, _| best.min(once()));
    (before.wrapping_add(width / 2), time)
}
