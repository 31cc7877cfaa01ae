//! A cgroup's work without one: every other process of the PID namespace is the job's, and process 1
//! counts them in `/proc`.
//!
//! The kernel refuses a process too many by itself. Memory is only looked at, so a job can be over
//! its limit for as long as it takes until the next check.

mod memory;
mod session;
mod stat;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

pub use self::session::{Session, note_command};
pub use self::stat::Stat;
use super::limiter::Usage;
use crate::error::{Doing, Result};
use crate::init::exit_with_error;
use crate::init::hosted::{is_gvisor, settings};

/// The time between two checks. After a slow check it is longer, up to the second of these.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
const LONGEST_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// The tasks beyond the limit at which the job is killed, should the kernel not have refused them.
const SPARE_TASKS: u64 = 16;

/// The limits, which are 0 until the sandbox is opened.
static MEMORY: AtomicU64 = AtomicU64::new(0);
static TASKS: AtomicU64 = AtomicU64::new(0);

static CPU_MICROSECONDS: AtomicU64 = AtomicU64::new(0);
static PEAK_MEMORY: AtomicU64 = AtomicU64::new(0);
static OOM_KILLS: AtomicU64 = AtomicU64::new(0);
static TIMES_FULL: AtomicU64 = AtomicU64::new(0);

/// Reaps orphans and holds the job to its limits. This must be the first thread, which inherits them.
pub fn run() -> ! {
    loop {
        // The children of other threads are left to those that wait for them.
        let flags = libc::WNOHANG | libc::__WALL | libc::__WNOTHREAD;
        // SAFETY: the call is given no memory to write to.
        while unsafe { libc::waitpid(-1, std::ptr::null_mut(), flags) } > 0 {}
        let start = Instant::now();
        if MEMORY.load(Relaxed) > 0
            && let Err(error) = check_limits()
        {
            exit_with_error(&error);
        }
        thread::sleep((start.elapsed() * 10).clamp(CHECK_INTERVAL, LONGEST_CHECK_INTERVAL));
    }
}

fn check_limits() -> Result<()> {
    let all = all_processes()?;
    let limit = MEMORY.load(Relaxed);
    let tasks = tasks(&all);
    let most = TASKS.load(Relaxed);
    TIMES_FULL.fetch_add((tasks >= most).into(), Relaxed);
    let used = memory::used(&all, limit)?;
    PEAK_MEMORY.fetch_max(used.min(limit), Relaxed);
    OOM_KILLS.fetch_add((used > limit).into(), Relaxed);
    if used > limit || tasks > most + SPARE_TASKS { kill_all() } else { Ok(()) }
}

pub fn limit(memory: u64, pids: u32) -> Result<()> {
    memory::note_baseline()?;
    TASKS.store(pids.into(), Relaxed);
    MEMORY.store(memory, Relaxed);
    Ok(())
}

/// Returns the limit on tasks for a program that is about to start.
pub fn task_limit() -> Result<u64> {
    if is_gvisor() {
        return Ok(TASKS.load(Relaxed));
    }
    // The agent has the same user, as has the process above it. It will start a thread for the
    // program, and each mount's second thread may be yet to come.
    let coming = 1 + settings().map_or(0, |settings| settings.devices.len());
    let threads = fs::read_dir("/proc/self/task").doing("count the agent's threads")?.count();
    Ok(TASKS.load(Relaxed) + (1 + threads + coming) as u64)
}

pub fn kill_all() -> Result<()> {
    // SAFETY: the call takes two integers. It spares the caller, and fails if there is nobody else.
    let error = (unsafe { libc::kill(-1, libc::SIGKILL) } != 0).then(io::Error::last_os_error);
    let error = error.filter(|error| error.raw_os_error() != Some(libc::ESRCH));
    error.map_or(Ok(()), Err).doing("kill the job's processes")
}

/// Notes if the job is at its limit on tasks as a program ends. A program that was refused a process
/// may have ended before the next check.
fn note_if_full(left: &[Stat]) {
    let was_full = !left.is_empty() && tasks(left) + 1 >= TASKS.load(Relaxed);
    TIMES_FULL.fetch_add(was_full.into(), Relaxed);
}

/// Returns the processor time of all of the job's processes so far.
pub fn cpu() -> Result<Duration> {
    // In this order a process that is reaped meanwhile is missed for once, and never counted twice.
    let (reaped, _) = stat::of_the_reaped();
    let cpu = reaped + all_processes()?.iter().map(|process| process.cpu).sum::<Duration>();
    let cpu = u64::try_from(cpu.as_micros()).unwrap_or(u64::MAX);
    Ok(Duration::from_micros(CPU_MICROSECONDS.fetch_max(cpu, Relaxed).max(cpu)))
}

pub fn usage() -> Result<Usage> {
    let (_, largest) = stat::of_the_reaped();
    let largest = all_processes()?.iter().map(|process| process.resident).fold(largest, u64::max);
    let largest = largest.min(MEMORY.load(Relaxed));
    Ok(Usage {
        peak_memory: PEAK_MEMORY.fetch_max(largest, Relaxed).max(largest),
        oom_kills: OOM_KILLS.load(Relaxed),
        refused_forks: TIMES_FULL.load(Relaxed),
    })
}

pub fn live_processes() -> Result<Vec<i32>> {
    Ok(all_processes()?.into_iter().filter(Stat::is_alive).map(|process| process.id).collect())
}

/// Returns the bytes that the job holds now.
pub fn memory() -> Result<u64> {
    memory::used(&all_processes()?, MEMORY.load(Relaxed))
}

/// Returns the ids of the job's processes, zombies included.
pub fn ids() -> Result<Vec<i32>> {
    let entries = fs::read_dir("/proc").doing("list the processes")?.flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Ok(ids.filter(|id| *id != 1).collect())
}

fn all_processes() -> Result<Vec<Stat>> {
    Ok(ids()?.into_iter().filter_map(Stat::read).collect())
}

fn tasks(all: &[Stat]) -> u64 {
    all.iter().map(|process| process.threads).sum()
}
