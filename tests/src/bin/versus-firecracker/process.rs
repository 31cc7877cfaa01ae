//! A monitor's process, seen from outside: its guest's serial output, and its memory.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rung_tests::memory::Memory;

use crate::Result;
use crate::guest::MEMORY_MIB;

/// It is killed and reaped when dropped, so that its teardown disturbs no later measurement.
pub struct Process {
    pub child: Child,
    /// A request that must stay open until it is served.
    pub connection: Option<UnixStream>,
    started: Instant,
    serial: BufReader<ChildStdout>,
}

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        let started = Instant::now();
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let serial = BufReader::new(child.stdout.take().ok_or("the monitor has no output")?);
        Ok(Self { child, connection: None, started, serial })
    }

    /// Waits for the guest's next line that is `word`, and gives the time since the process's start.
    pub fn wait_for(&mut self, word: &str) -> Result<Duration> {
        let mut others = String::new();
        for line in (&mut self.serial).lines() {
            let line = line?;
            if line.trim() == word {
                return Ok(self.started.elapsed());
            }
            others.extend([&line, "\n"]);
        }
        eprint!("{others}");
        Err(format!("the monitor ended before its guest said `{word}`").into())
    }

    pub fn memory(&self) -> Result<Memory> {
        Ok(Memory::of(self.child.id(), MEMORY_MIB)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
