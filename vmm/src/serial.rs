//! A 16550 UART for the kernel's log. It has no input, and its output is capped.

use std::fs::File;
use std::io::{self, Write};

use vm_superio::Trigger;
use vm_superio::serial::{NoEvents, SerialState};
use vmm_sys_util::eventfd::EventFd;

use crate::error::Call;
use crate::snapshot::record;
use crate::{BadState, Result};

/// How much serial output is kept. The rest is dropped.
pub const SERIAL_CAP_BYTES: usize = 1 << 20;

pub struct Serial(vm_superio::Serial<Line, NoEvents, Capped>);

record! {
    pub struct Saved {
        divisor: [u8; 2],
        interrupt_enable: u8,
        interrupt_identification: u8,
        line_control: u8,
        line_status: u8,
        modem_control: u8,
        modem_status: u8,
        scratch: u8,
        /// What the guest sent itself in loopback mode.
        pub input: Vec<u8>,
    }
}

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

    pub fn save(&self) -> Saved {
        let state = self.0.state();
        Saved {
            divisor: [state.baud_divisor_low, state.baud_divisor_high],
            interrupt_enable: state.interrupt_enable,
            interrupt_identification: state.interrupt_identification,
            line_control: state.line_control,
            line_status: state.line_status,
            modem_control: state.modem_control,
            modem_status: state.modem_status,
            scratch: state.scratch,
            input: state.in_buffer,
        }
    }

    /// Restores the port from `saved`, and raises the interrupt if one is pending there.
    pub fn restore(&mut self, saved: &Saved) -> Result<()> {
        let state = SerialState {
            baud_divisor_low: saved.divisor[0],
            baud_divisor_high: saved.divisor[1],
            interrupt_enable: saved.interrupt_enable,
            interrupt_identification: saved.interrupt_identification,
            line_control: saved.line_control,
            line_status: saved.line_status,
            modem_control: saved.modem_control,
            modem_status: saved.modem_status,
            scratch: saved.scratch,
            in_buffer: saved.input.clone(),
        };
        let line = Line(self.0.interrupt_evt().0.try_clone().call("copying an eventfd")?);
        let Capped { log, left } = self.0.writer();
        let log = Capped { log: log.try_clone().call("copying the serial log")?, left: *left };
        self.0 = vm_superio::Serial::from_state(&state, line, NoEvents, log)
            .map_err(|_| BadState::Invalid("serial port"))?;
        Ok(())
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
        for byte in b"hello, world".iter() {
            serial.write(0, *byte);
        }
        assert_eq!(std::fs::read(log.path()).unwrap(), b"hello");
    }
}
