//! A saved state from a compromised monitor, taken as far as a restore goes without KVM.

use std::fs::File;
use std::os::unix::net::UnixStream;

use vmm_sys_util::eventfd::{EFD_NONBLOCK, EventFd};

use super::image;
use crate::bus::Bus;
use crate::serial::Serial;
use crate::snapshot::{State, seal};
use crate::virtio::{self, Transport};
use crate::{Disk, MAX_DISKS, Result, memory};

/// Restores the devices from `input`, less its header and checksum, which are made right. Nothing
/// may panic or hang, then or as they run. The machine has 16 disks of 4 KiB, of which the last is
/// writable.
pub fn state(input: &[u8]) -> Result<()> {
    let _ = State::decode(input);
    let sealed = seal(input.get(12..input.len().saturating_sub(4)).unwrap_or_default());
    let state = State::decode(&sealed)?;
    assert!(state.encode() == sealed, "two strings of bytes mean one state");

    let memory = memory::allocate(state.memory_bytes)?;
    let image = image();
    let disk = |number| Disk { file: image.try_clone().unwrap(), writable: number == MAX_DISKS };
    let (_host, channel) = UnixStream::pair().unwrap();
    let event = || EventFd::new(EFD_NONBLOCK).unwrap();
    let devices = virtio::devices(channel, (1..=MAX_DISKS).map(disk).collect())?.into_iter();
    let virtio = devices.map(|device| Transport::new(device, memory.clone(), event(), event()));
    let log = File::options().write(true).open("/dev/null").unwrap();
    let bus = Bus::new(Serial::new(event(), log), virtio.collect());
    bus.restore(&state.devices)?;

    for port in 0x3f8..0x400 {
        bus.read_port(port, &mut [0]);
        bus.write_port(port, &[1]);
    }
    for device in bus.virtio() {
        for register in (0..0x100).step_by(4) {
            device.read(register, &mut [0; 4]);
        }
        device.write(0x20, &[1; 4]);
        device.drain().unwrap();
    }
    Ok(())
}
