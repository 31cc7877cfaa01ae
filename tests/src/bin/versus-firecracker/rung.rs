//! rung's monitor as a process: this program again, with its standard input as the control.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use rung_vmm::{Config, Disk, Machine, Ports, Stop};

use crate::measure::Monitor;
use crate::process::Process;
use crate::{Result, guest};

const MEMORY: &str = "rung.memory";
const STATE: &str = "rung.state";

pub struct Rung;

impl Monitor for Rung {
    fn boot(&self) -> Result<Process> {
        Process::start(Command::new("/proc/self/exe").arg("boot"))
    }

    fn pause(&self, process: &mut Process) -> Result<()> {
        Ok(process.child.stdin.as_ref().ok_or("the monitor has no input")?.write_all(&[1])?)
    }

    fn save(&self, mut process: Process) -> Result<()> {
        // Waiting closes the input.
        if process.child.wait()?.success() {
            Ok(())
        } else {
            Err("rung's monitor did not save its machine".into())
        }
    }

    fn restore(&self) -> Result<Process> {
        Process::start(Command::new("/proc/self/exe").arg("restore"))
    }
}

/// Runs a machine until there is input, and saves it when the input ends.
pub fn serve(role: &str) -> Result<()> {
    let (_host, channel) = UnixStream::pair()?;
    let ports = Ports {
        disks: vec![Disk { file: File::open(guest::DISK)?, writable: false }],
        channel,
        serial: io::stdout().as_fd().try_clone_to_owned()?.into(),
        control: io::stdin().as_fd().try_clone_to_owned()?,
    };
    let mut machine = match role {
        "restore" => Machine::restore(File::open(MEMORY)?, &fs::read(STATE)?, ports)?,
        _ => Machine::new(Config {
            kernel: File::open(guest::KERNEL)?,
            initramfs: File::open(guest::INITRAMFS)?,
            cmdline: guest::cmdline(),
            memory_bytes: guest::MEMORY_MIB << 20,
            vcpus: 1,
            ports,
        })?,
    };
    match machine.run()? {
        Stop::Paused => io::copy(&mut io::stdin(), &mut io::sink())?,
        stop => return Err(stop.to_string().into()),
    };
    Ok(fs::write(STATE, machine.save(&File::create_new(MEMORY)?)?)?)
}
