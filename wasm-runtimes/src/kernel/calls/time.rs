//! Clocks, sleeping and timers.

use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep_until};

use crate::kernel::signals::MAX_SIGNAL;
use crate::kernel::timers::Setting;
use crate::kernel::{Errno, Error, Process, ProcessMemory, Result};

/// Where the monotonic clock starts. Programs take zero to mean long ago.
const UPTIME: Duration = Duration::from_secs(1);
/// The unit of `times`.
const CLOCK_TICK: Duration = Duration::from_millis(10);
/// The bytes of `struct rusage`.
const RUSAGE: usize = 144;

impl Process {
    pub(super) fn read_clock(&self, clock: i32) -> Result<Duration> {
        match clock {
            libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE => Ok(wall()),
            libc::CLOCK_MONOTONIC
            | libc::CLOCK_MONOTONIC_COARSE
            | libc::CLOCK_MONOTONIC_RAW
            | libc::CLOCK_BOOTTIME => Ok(self.uptime()),
            libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID => Ok(self.cpu.used()),
            _ => Err(unknown_clock(clock)),
        }
    }

    pub(super) fn uptime(&self) -> Duration {
        UPTIME + self.kernel.started.elapsed()
    }

    pub(super) fn clock_getres(
        &self,
        memory: &mut ProcessMemory<'_>,
        clock: i32,
        address: u64,
    ) -> Result<()> {
        if matches!(clock, libc::CLOCK_REALTIME_COARSE | libc::CLOCK_MONOTONIC_COARSE) {
            return Err(unknown_clock(clock));
        }
        self.read_clock(clock)?;
        if address != 0 {
            memory.write_timespec(address, Duration::from_nanos(1))?;
        }
        Ok(())
    }

    pub(super) fn times(&self, memory: &mut ProcessMemory<'_>, address: u64) -> Result<u64> {
        let ticks = |time: Duration| {
            (time.as_nanos() / CLOCK_TICK.as_nanos()).try_into().unwrap_or(u64::MAX)
        };
        if address != 0 {
            let children = self.kernel.table.lock().children_cpu(self.pid)?;
            memory.write_words(address, &[ticks(self.cpu.used()), 0, ticks(children), 0])?;
        }
        Ok(ticks(self.uptime()))
    }

    pub(super) fn getrusage(
        &self,
        memory: &mut ProcessMemory<'_>,
        who: i32,
        address: u64,
    ) -> Result<()> {
        let cpu = match who {
            libc::RUSAGE_SELF | libc::RUSAGE_THREAD => self.cpu.used(),
            libc::RUSAGE_CHILDREN => self.kernel.table.lock().children_cpu(self.pid)?,
            _ => return Err(Errno::INVAL.into()),
        };
        write_rusage(memory, address, cpu)
    }

    /// `clock_nanosleep`.
    pub(super) async fn sleep(
        &mut self,
        memory: &mut ProcessMemory<'_>,
        clock: i32,
        flags: i32,
        time: u64,
        left: u64,
    ) -> Result<()> {
        check_waitable(clock)?;
        let is_absolute = flags & libc::TIMER_ABSTIME != 0;
        let mut time = memory.timespec(time)?;
        if is_absolute {
            time = time.saturating_sub(self.read_clock(clock)?);
        }
        // The timer would round a wait of nothing up to a millisecond.
        if time.is_zero() {
            return Ok(());
        }
        let deadline = Instant::now() + time;
        let slept = self.signals.interruptible(sleep_until(deadline)).await;
        if slept.is_err() && !is_absolute && left != 0 {
            memory.write_timespec(left, deadline - Instant::now())?;
        }
        slept.map_err(Error::without_restart)
    }

    pub(super) fn alarm(&mut self, seconds: u32) -> u64 {
        let new = Setting { left: Duration::from_secs(seconds.into()), interval: Duration::ZERO };
        let left = self.timers.real.set(&self.kernel, &self.signals, new).left;
        // An alarm that is still to come is never said to have no time left.
        (left + Duration::from_millis(500)).as_secs().max((!left.is_zero()).into())
    }

    pub(super) fn getitimer(&self, memory: &mut ProcessMemory<'_>, address: u64) -> Result<()> {
        write_itimerval(memory, address, self.timers.real.get())
    }

    pub(super) fn setitimer(
        &mut self,
        memory: &mut ProcessMemory<'_>,
        new: u64,
        old: u64,
    ) -> Result<()> {
        let interval = memory.timeval(new)?;
        let new = Setting { left: memory.timeval(new + 16)?, interval };
        let before = self.timers.real.set(&self.kernel, &self.signals, new);
        if old != 0 {
            write_itimerval(memory, old, before)?;
        }
        Ok(())
    }

    pub(super) fn timer_create(
        &mut self,
        memory: &mut ProcessMemory<'_>,
        clock: i32,
        event: u64,
        id: u64,
    ) -> Result<()> {
        check_waitable(clock)?;
        let event = if event == 0 { None } else { Some(read_event(memory, event)?) };
        memory.write(id, &self.timers.create(event)?.to_le_bytes())
    }

    pub(super) fn timer_settime(
        &mut self,
        memory: &mut ProcessMemory<'_>,
        id: i32,
        new: u64,
        old: u64,
    ) -> Result<()> {
        let interval = memory.timespec(new)?;
        let new = Setting { left: memory.timespec(new + 16)?, interval };
        let before = self.timers.find(id)?.set(&self.kernel, &self.signals, new);
        if old != 0 {
            write_itimerspec(memory, old, before)?;
        }
        Ok(())
    }

    pub(super) fn timer_gettime(
        &mut self,
        memory: &mut ProcessMemory<'_>,
        id: i32,
        address: u64,
    ) -> Result<()> {
        write_itimerspec(memory, address, self.timers.find(id)?.get())
    }
}

pub fn gettimeofday(memory: &mut ProcessMemory<'_>, time: u64, zone: u64) -> Result<()> {
    if time != 0 {
        memory.write_timeval(time, wall())?;
    }
    if zone != 0 {
        memory.write_words(zone, &[0])?;
    }
    Ok(())
}

pub fn time(memory: &mut ProcessMemory<'_>, address: u64) -> Result<u64> {
    let seconds = wall().as_secs();
    if address != 0 {
        memory.write_words(address, &[seconds])?;
    }
    Ok(seconds)
}

/// Writes a `struct rusage` in which all of `cpu` is user time.
pub fn write_rusage(memory: &mut ProcessMemory<'_>, address: u64, cpu: Duration) -> Result<()> {
    memory.write(address, &[0; RUSAGE])?;
    memory.write_timeval(address, cpu)
}

fn wall() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn unknown_clock(clock: i32) -> Error {
    Error::unsupported(format_args!("this use of the clock {clock}"))
}

fn check_waitable(clock: i32) -> Result<()> {
    match clock {
        libc::CLOCK_REALTIME | libc::CLOCK_MONOTONIC | libc::CLOCK_BOOTTIME => Ok(()),
        _ => Err(unknown_clock(clock)),
    }
}

/// Reads the signal and the value of a `struct sigevent`.
fn read_event(memory: &ProcessMemory<'_>, address: u64) -> Result<(i32, u64)> {
    let [value] = memory.words(address)?;
    let signal = i32::from_le_bytes(memory.array(address + 8)?);
    if i32::from_le_bytes(memory.array(address + 12)?) != libc::SIGEV_SIGNAL {
        return Err(Error::unsupported("a timer that sends no signal"));
    }
    if !(1..=MAX_SIGNAL).contains(&signal) {
        return Err(Errno::INVAL.into());
    }
    Ok((signal, value))
}

fn write_itimerval(memory: &mut ProcessMemory<'_>, address: u64, setting: Setting) -> Result<()> {
    memory.write_timeval(address, setting.interval)?;
    memory.write_timeval(address + 16, setting.left)
}

fn write_itimerspec(memory: &mut ProcessMemory<'_>, address: u64, setting: Setting) -> Result<()> {
    memory.write_timespec(address, setting.interval)?;
    memory.write_timespec(address + 16, setting.left)
}
