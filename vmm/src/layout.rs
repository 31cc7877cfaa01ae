//! Where things are: guest-physical addresses, I/O ports and interrupt lines.

use std::ops::Range;

/// The PVH start info. The module list, memory map and command line follow it.
pub const START_INFO: u64 = 0x6000;
pub const MODULE_LIST: u64 = 0x6100;
pub const MEMORY_MAP: u64 = 0x6200;
pub const CMDLINE: u64 = 0x7000;
/// The PC's hole for video memory and firmware. It is backed by RAM, but not offered as RAM.
pub const LEGACY_HOLE: Range<u64> = 0xa_0000..0x10_0000;
/// The ACPI root pointer, inside the legacy hole. The tables follow it.
pub const RSDP: u64 = 0xe_0000;

/// The range without RAM, so that devices have 32-bit addresses.
pub const GAP: Range<u64> = 0xc000_0000..0x1_0000_0000;
const VIRTIO: u32 = 0xd000_0000;
pub const VIRTIO_WINDOW: u32 = 0x1000;
pub const IO_APIC: u32 = 0xfec0_0000;
pub const LOCAL_APIC: u32 = 0xfee0_0000;
/// Three pages that KVM needs on Intel, outside RAM. It takes the page below for an identity map.
pub const TSS: usize = 0xfffb_d000;

pub const SERIAL_PORT: u16 = 0x3f8;
pub const SERIAL_REGISTERS: u8 = 8;
pub const SLEEP_CONTROL_PORT: u16 = 0x600;
pub const SLEEP_STATUS_PORT: u16 = 0x601;
pub const RESET_PORT: u16 = 0x602;

pub const SERIAL_IRQ: u32 = 4;
const FIRST_VIRTIO_IRQ: u32 = 5;

/// The place of a virtio device, by its number.
#[derive(Debug, Clone, Copy)]
pub struct Slot(pub u8);

impl Slot {
    pub fn address(self) -> u32 {
        VIRTIO + u32::from(self.0) * VIRTIO_WINDOW
    }

    pub fn irq(self) -> u32 {
        FIRST_VIRTIO_IRQ + u32::from(self.0)
    }

    /// Returns the slot whose window holds `address`, and the offset in that window.
    pub fn find(address: u64) -> Option<(Self, u32)> {
        let offset = u32::try_from(address).ok()?.checked_sub(VIRTIO)?;
        Some((Self(u8::try_from(offset / VIRTIO_WINDOW).ok()?), offset % VIRTIO_WINDOW))
    }
}

/// Returns where `bytes` of RAM go: from zero up to the gap, and the rest above it.
pub fn ram(bytes: u64) -> Vec<Range<u64>> {
    let low = bytes.min(GAP.start);
    [0..low, GAP.end..GAP.end + (bytes - low)].into_iter().filter(|ram| !ram.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ram_steps_over_the_gap() {
        const GIB: u64 = 1 << 30;
        let ends = |bytes| ram(bytes).iter().map(|ram| (ram.start, ram.end)).collect::<Vec<_>>();
        assert_eq!(ends(GIB), [(0, GIB)]);
        assert_eq!(ends(3 * GIB), [(0, 3 * GIB)]);
        assert_eq!(ends(5 * GIB), [(0, 3 * GIB), (4 * GIB, 6 * GIB)]);
    }

    #[test]
    fn the_last_disk_has_a_pin_and_a_window_of_its_own() {
        let last = Slot(crate::MAX_DISKS + 1);
        assert!(last.irq() < 24);
        let (found, offset) = Slot::find(u64::from(last.address()) + 0x50).unwrap();
        assert_eq!((found.0, offset), (last.0, 0x50));
        for address in [0, u64::from(VIRTIO) - 1, u64::from(IO_APIC), u64::from(VIRTIO) + (1 << 32)]
        {
            assert!(Slot::find(address).is_none(), "{address:#x}");
        }
    }
}
