//! A monitor's process, seen from outside: its guest's serial output, and its memory.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use crate::Result;
use crate::guest::MEMORY_MIB;

/// A process that is killed and reaped when dropped, so that its teardown disturbs no later measurement.
pub struct Process {
    pub child: Child,
    /// A request that must stay open until it is served.
    pub connection: Option<UnixStream>,
    started: Instant,
    serial: BufReader<ChildStdout>,
}

/// Sizes in KiB.
#[derive(Debug, Default, PartialEq)]
pub struct Memory {
    /// All that is resident outside guest RAM, with the program and its libraries.
    pub own: u32,
    /// What no other process can share, in guest RAM or not.
    pub private: u32,
}

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        let started = Instant::now();
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let serial = BufReader::new(child.stdout.take().ok_or("the monitor has no output")?);
        Ok(Self { child, connection: None, started, serial })
    }

    /// Waits for the guest's next line that is `word`, and returns the time since the process's start.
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
        Ok(Memory::parse(&fs::read_to_string(format!("/proc/{}/smaps", self.child.id()))?))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Memory {
    fn parse(smaps: &str) -> Self {
        let mut memory = Self::default();
        let mut in_guest = false;
        for (name, value) in smaps.lines().filter_map(|line| line.split_once(':')) {
            match (name, value.trim().trim_end_matches(" kB").parse::<u32>()) {
                ("Size", Ok(kib)) => in_guest = u64::from(kib) >= MEMORY_MIB << 10,
                ("Rss", Ok(kib)) if !in_guest => memory.own += kib,
                ("Anonymous", Ok(kib)) => memory.private += kib,
                _ => {}
            }
        }
        memory
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guest_ram_counts_as_private_where_written_and_never_as_the_monitors_own() {
        let mapping = |size, rss, anonymous| {
            format!(
                "0-1 rw-p 0 08:01 7 /a\nSize: {size} kB\nRss: {rss} kB\nAnonymous: {anonymous} kB\n"
            )
        };
        let smaps = [mapping(900, 500, 20), mapping(262_144, 9000, 3000), mapping(64, 8, 8)];
        assert_eq!(Memory::parse(&smaps.concat()), Memory { own: 508, private: 3028 });
    }
}
