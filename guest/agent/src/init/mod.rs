//! Process 1: boots the machine, starts the agent, reaps orphans and powers off.
//!
//! The agent is a process of its own, so that reaping never takes the status of one of its children.

pub mod hosted;
pub mod overlay;
mod root;
pub mod sudo;
mod system;

use std::time::{Duration, Instant};
use std::{io, process, thread};

use rustix::process::{Signal, WaitOptions, kill_process, wait};
use rustix::system::{RebootCommand, reboot};

use crate::error::{Doing, Error, Result};

/// How long a device may take to appear. Nested emulation on a busy host is very slow.
const DEVICE_TIMEOUT: Duration = Duration::from_secs(120);

/// Runs `agent` in the booted machine, and powers off when it returns or anything fails.
pub fn run(agent: fn() -> Result<()>) -> ! {
    report_panics();
    if let Err(error) = boot().and_then(|()| supervise(agent)) {
        report(error);
    }
    let _ = rustix::termios::tcdrain(io::stderr());
    let _ = reboot(RebootCommand::PowerOff);
    // The kernel panics when process 1 exits, which ends the machine too.
    process::exit(1)
}

/// Hands the host what has been written outside the workspace.
pub fn sync_scratch() -> Result<()> {
    hosted::settings().map_or_else(root::sync_scratch, |_| hosted::pack_layer())
}

/// Asks `look` until it finds the device that is called `name`.
pub fn wait_for<T>(name: &str, mut look: impl FnMut() -> Option<T>) -> Result<T> {
    let deadline = Instant::now() + DEVICE_TIMEOUT;
    loop {
        if let Some(found) = look() {
            return Ok(found);
        }
        if Instant::now() > deadline {
            return Err(Error::new(format!("find {name}"), "it did not appear in time"));
        }
        thread::sleep(Duration::from_millis(2));
    }
}

/// Ends the agent from any of its threads, and so the machine.
pub fn exit_with_error(error: &Error) -> ! {
    report(error);
    process::exit(1)
}

fn report_panics() {
    std::panic::set_hook(Box::new(|panic| report(panic.to_string().replace('\n', " "))));
}

fn report(problem: impl std::fmt::Display) {
    eprintln!("rung-agent: {problem}");
}

fn boot() -> Result<()> {
    system::load_modules()?;
    sudo::disable_kernel_helpers()?;
    root::switch()?;
    sudo::protect_cgroups()?;
    system::configure()
}

fn supervise(agent: fn() -> Result<()>) -> Result<()> {
    // SAFETY: this process has one thread, so the child may do anything that it could.
    let child = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()).doing("start the agent"),
        0 => match agent() {
            Ok(()) => process::exit(0),
            Err(error) => exit_with_error(&error),
        },
        child => child,
    };
    loop {
        match wait(WaitOptions::UNTRACED).doing("wait for the agent")? {
            // A job can stop the agent through `sudo`, and its limits would then go unwatched.
            Some((pid, status)) if pid.as_raw_pid() == child && status.stopped() => {
                kill_process(pid, Signal::CONT).doing("continue the agent")?;
            }
            Some((pid, status)) if pid.as_raw_pid() == child => {
                return status.terminating_signal().map_or(Ok(()), |signal| {
                    Err(Error::new("go on", format!("signal {signal} killed the agent")))
                });
            }
            _ => {}
        }
    }
}
