//! Routes a vCPU's port and memory-mapped accesses to the devices. Where there is no device, a read
//! returns all ones and a write is lost, as on a real bus.

use parking_lot::Mutex;

use crate::layout::{self, Slot};
use crate::serial::{self, Serial};
use crate::snapshot::record;
use crate::virtio::{self, Transport};
use crate::{BadState, Result, Stop, acpi};

pub struct Bus {
    serial: Mutex<Serial>,
    virtio: Vec<Transport>,
}

record! {
    pub struct Saved {
        pub serial: serial::Saved,
        pub virtio: Vec<virtio::Saved>,
    }
}

impl Bus {
    /// Returns a bus with each of `virtio` in the slot of its index.
    pub fn new(serial: Serial, virtio: Vec<Transport>) -> Self {
        Self { serial: Mutex::new(serial), virtio }
    }

    pub fn virtio(&self) -> &[Transport] {
        &self.virtio
    }

    pub fn read_port(&self, port: u16, data: &mut [u8]) {
        match (serial_register(port), data) {
            (Some(register), [byte]) => *byte = self.serial.lock().read(register),
            (_, data) => data.fill(0xff),
        }
    }

    /// Writes to an I/O port. Returns the reason to stop, if the write stops the machine.
    pub fn write_port(&self, port: u16, data: &[u8]) -> Option<Stop> {
        match (port, data, serial_register(port)) {
            (layout::SLEEP_CONTROL_PORT, [acpi::POWER_OFF], _) => return Some(Stop::PowerOff),
            (layout::RESET_PORT, [acpi::RESET], _) => return Some(Stop::Reset),
            (_, [byte], Some(register)) => self.serial.lock().write(register, *byte),
            _ => {}
        }
        None
    }

    pub fn read_mmio(&self, address: u64, data: &mut [u8]) {
        match self.device_at(address) {
            Some((device, offset)) => device.read(offset, data),
            None => data.fill(0xff),
        }
    }

    pub fn write_mmio(&self, address: u64, data: &[u8]) {
        if let Some((device, offset)) = self.device_at(address) {
            device.write(offset, data);
        }
    }

    pub fn save(&self) -> Saved {
        let virtio = self.virtio.iter().map(Transport::save).collect();
        Saved { serial: self.serial.lock().save(), virtio }
    }

    /// Restores the devices. They raise their pending interrupts, so the interrupt controllers must
    /// have been restored.
    pub fn restore(&self, saved: &Saved) -> Result<()> {
        if saved.virtio.len() != self.virtio.len() {
            return Err(BadState::OtherDevices.into());
        }
        self.serial.lock().restore(&saved.serial)?;
        self.virtio.iter().zip(&saved.virtio).try_for_each(|(device, saved)| device.restore(saved))
    }

    fn device_at(&self, address: u64) -> Option<(&Transport, u32)> {
        let (slot, offset) = Slot::find(address)?;
        Some((self.virtio.get(usize::from(slot.0))?, offset))
    }
}

fn serial_register(port: u16) -> Option<u8> {
    let register = u8::try_from(port.checked_sub(layout::SERIAL_PORT)?).ok()?;
    (register < layout::SERIAL_REGISTERS).then_some(register)
}

#[cfg(test)]
mod tests {
    use vmm_sys_util::eventfd::EventFd;

    use super::*;

    #[test]
    fn of_all_port_writes_only_power_off_and_reset_stop_the_machine() {
        let serial = Serial::new(EventFd::new(0).unwrap(), tempfile::tempfile().unwrap());
        let bus = Bus::new(serial, Vec::new());
        let mut stops = Vec::new();
        for port in 0..0x700 {
            for byte in 0..=u8::MAX {
                stops.extend(bus.write_port(port, &[byte]).map(|stop| (port, byte, stop)));
                assert_eq!(bus.write_port(port, &[byte; 4]), None);
                bus.read_port(port, &mut [0]);
            }
        }
        assert_eq!(stops, [(0x600, 0x34, Stop::PowerOff), (0x602, 1, Stop::Reset)]);

        let mut data = [0; 4];
        bus.read_mmio(Slot(0).address().into(), &mut data);
        assert_eq!(data, [0xff; 4]);
    }
}
