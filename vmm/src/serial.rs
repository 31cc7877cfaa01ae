//! A 16550 UART for the kernel's log. It has no input, and its output is capped.

use std::fs::File;
use std::io::{self, Write};

use vm_superio::Trigger;
use vm_superio::serial::NoEvents;
use vmm_sys_util::eventfd::EventFd;

/// How much serial output is kept. The rest is dropped.
pub const SERIAL_CAP_BYTES: usize = 1 << 20;

pub struct Serial(vm_superio::Serial<Line, NoEvents, Capped>);

impl Serial {
    pub fn new(irq: EventFd, log: File) -> Self {
        Self(vm_superio::Serial::new(Line(irq), Capped { log, left: SERIAL_CAP_BYTES }))
    }

    pub fn read(&mut self, register: u8) -> u8 {
        self.0.read(register)
    }

    pub fn write(&mut self, register: u8, value: u8) {
        // A log that cannot be written, as on a full disk, is no reason to stop the guest.
        let _ = self.0.write(register, value);
    }
}

struct Line(EventFd);

impl Trigger for Line {
    type E = io::Error;

    fn trigger(&self) -> io::Result<()> {
        self.0.write(1)
    }
}

struct Capped {
    log: File,
    left: usize,
}

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let kept = bytes.len().min(self.left);
        self.left -= kept;
        match kept {
            0 => Ok(bytes.len()),
            // Hiding the error's kind prevents a retry after the signal that stops a vCPU.
            _ => self.log.write(&bytes[..kept]).map_err(io::Error::other),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_past_the_cap_is_dropped() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut serial = Serial::new(EventFd::new(0).unwrap(), log.reopen().unwrap());
        serial.0.writer_mut().left = 5;
        b"hello, world".iter().for_each(|byte| serial.write(0, *byte));
        assert_eq!(std::fs::read(log.path()).unwrap(), b"hello");
    }
}
