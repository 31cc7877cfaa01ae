//! The measurements, which are the same for both monitors.

use std::path::Path;
use std::thread;

use crate::Result;
use crate::firecracker::Firecracker;
use crate::guest::TICK;
use crate::process::Process;
use crate::rung::Rung;

/// A monitor with one snapshot, whose files are in the working directory.
pub trait Monitor {
    /// Boots the guest in the fastest way.
    fn boot(&self) -> Result<Process>;

    /// Boots the guest so that it can be paused and saved.
    fn boot_to_save(&self) -> Result<Process> {
        self.boot()
    }

    fn pause(&self, process: &mut Process) -> Result<()>;

    fn save(&self, process: Process) -> Result<()>;

    /// Starts to restore the snapshot, and waits for nothing more than it must.
    fn restore(&self) -> Result<Process>;
}

/// One round's figures for one monitor.
pub struct Sample {
    pub boot_ms: f64,
    pub restore_ms: f64,
    pub own_mib: f64,
    pub private_mib: f64,
}

/// rung's samples, then Firecracker's.
pub fn both(firecracker: &Path, rounds: usize) -> Result<[Vec<Sample>; 2]> {
    let monitors: [&dyn Monitor; 2] = [&Rung, &Firecracker::new(firecracker)?];
    for monitor in monitors {
        snapshot(monitor)?;
        // The first restore is not counted, nor was the first boot.
        monitor.restore()?.wait_for("tick")?;
    }
    rustix::fs::sync();
    let mut samples = [Vec::new(), Vec::new()];
    for round in 0..rounds {
        for turn in [round % 2, 1 - round % 2] {
            samples[turn].push(sample(monitors[turn])?);
        }
    }
    Ok(samples)
}

/// Saves a sleeping guest whose next tick is overdue, so that it wakes as soon as it is restored.
/// Under both monitors a guest's clock runs from the pause to the save.
fn snapshot(monitor: &dyn Monitor) -> Result<()> {
    let mut process = monitor.boot_to_save()?;
    // By the third tick the kernel has done what it put off while booting.
    for _ in 0..3 {
        process.wait_for("tick")?;
    }
    thread::sleep(TICK / 4);
    monitor.pause(&mut process)?;
    thread::sleep(TICK);
    monitor.save(process)
}

fn sample(monitor: &dyn Monitor) -> Result<Sample> {
    let mut booted = monitor.boot()?;
    let boot = booted.wait_for("started")?;
    booted.wait_for("tick")?;
    let own = booted.memory()?.own;
    drop(booted);

    let mut restored = monitor.restore()?;
    let restore = restored.wait_for("tick")?;
    restored.wait_for("tick")?;
    Ok(Sample {
        boot_ms: boot.as_secs_f64() * 1000.0,
        restore_ms: restore.as_secs_f64() * 1000.0,
        own_mib: f64::from(own) / 1024.0,
        private_mib: f64::from(restored.memory()?.private) / 1024.0,
    })
}
