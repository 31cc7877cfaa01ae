//! The ACPI tables, which are a stock kernel's only way to find its CPUs and virtio-mmio devices.

use acpi_tables::Aml;
use acpi_tables::aml::{
    Device, EISAName, IO, Interrupt, Memory32Fixed, Name, Package, ResourceTemplate,
};
use acpi_tables::fadt::{FADTBuilder, Flags};
use acpi_tables::gas::{AccessSize, AddressSpace, GAS};
use acpi_tables::madt::{
    EnabledStatus, IoApic, LocalInterruptController, MADT, ProcessorLocalApic,
};
use acpi_tables::rsdp::Rsdp;
use acpi_tables::sdt::Sdt;
use acpi_tables::xsdt::XSDT;

use crate::layout::{self, Slot};

const OEM: [u8; 6] = *b"RUNG  ";
const OEM_TABLE: [u8; 8] = *b"RUNGVMM ";
const HEADER_BYTES: u32 = 36;

/// The sleep type of the state S5, soft off.
const SOFT_OFF: u8 = 5;
/// What the guest writes to the sleep control register to power off: the type, and the enable bit.
pub const POWER_OFF: u8 = SOFT_OFF << 2 | 1 << 5;
/// What the guest writes to the reset register.
pub const RESET: u8 = 1;

// The FADT's boot architecture flags. A clear bit 1 also says that there is no keyboard controller.
const NO_VGA: u16 = 1 << 2;
const NO_CMOS_CLOCK: u16 = 1 << 5;

/// Returns the root pointer and all the tables, to be placed at [`layout::RSDP`].
pub fn tables(vcpus: u8, slots: impl Iterator<Item = Slot>) -> Vec<u8> {
    let mut bytes = vec![0; Rsdp::len()];
    let mut place = |table: &dyn Aml| {
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        let address = layout::RSDP + bytes.len() as u64;
        table.to_aml_bytes(&mut bytes);
        address
    };
    let dsdt = place(&dsdt(slots));
    let mut xsdt = XSDT::new(OEM, OEM_TABLE, 1);
    xsdt.add_entry(place(&fadt(dsdt)));
    xsdt.add_entry(place(&madt(vcpus)));
    let mut root = Vec::new();
    Rsdp::new(OEM, place(&xsdt)).to_aml_bytes(&mut root);
    bytes.splice(..root.len(), root);
    bytes
}

fn fadt(dsdt: u64) -> impl Aml {
    let port =
        |port: u16| GAS::new(AddressSpace::SystemIo, 8, 0, AccessSize::ByteAccess, port.into());
    // The two button flags mean "not a fixed-hardware button".
    let mut fadt = FADTBuilder::new(OEM, OEM_TABLE, 1)
        .dsdt_64(dsdt)
        .flag(Flags::HwReducedAcpi)
        .flag(Flags::ResetRegSup)
        .flag(Flags::PwrButton)
        .flag(Flags::SlpButton);
    fadt.iapc_boot_arch = (NO_VGA | NO_CMOS_CLOCK).into();
    fadt.sleep_control_reg = port(layout::SLEEP_CONTROL_PORT);
    fadt.sleep_status_reg = port(layout::SLEEP_STATUS_PORT);
    fadt.reset_reg = port(layout::RESET_PORT);
    fadt.reset_value = RESET;
    fadt.finalize()
}

fn madt(vcpus: u8) -> MADT {
    let mut madt =
        MADT::new(OEM, OEM_TABLE, 1, LocalInterruptController::Address(layout::LOCAL_APIC));
    madt.add_structure(IoApic::new(0, layout::IO_APIC, 0));
    for id in 0..vcpus {
        madt.add_structure(ProcessorLocalApic::new(id, id, EnabledStatus::Enabled));
    }
    madt
}

/// Builds the DSDT. Linux probes devices in the order of this table, which is what names the disks.
fn dsdt(slots: impl Iterator<Item = Slot>) -> Sdt {
    let mut body = Vec::new();
    let mut device = |name: &str, id: &dyn Aml, unit: u8, registers: &dyn Aml, irq| {
        // Edge-triggered and active high, as an irqfd delivers it.
        let interrupt = Interrupt::new(true, true, false, false, irq);
        let id = Name::new("_HID".into(), id);
        let unit = Name::new("_UID".into(), &unit);
        let resources =
            Name::new("_CRS".into(), &ResourceTemplate::new(vec![registers, &interrupt]));
        let path = format!("\\_SB_.{name}");
        Device::new(path.as_str().into(), vec![&id, &unit, &resources]).to_aml_bytes(&mut body);
    };
    let ports = IO::new(layout::SERIAL_PORT, layout::SERIAL_PORT, 1, layout::SERIAL_REGISTERS);
    device("COM1", &EISAName::new("PNP0501"), 0, &ports, layout::SERIAL_IRQ);
    for slot in slots {
        let window = Memory32Fixed::new(true, slot.address(), layout::VIRTIO_WINDOW);
        device(&format!("V{:03}", slot.0), &"LNRO0005", slot.0, &window, slot.irq());
    }
    Name::new("_S5_".into(), &Package::new(vec![&SOFT_OFF, &SOFT_OFF])).to_aml_bytes(&mut body);

    let mut dsdt = Sdt::new(*b"DSDT", HEADER_BYTES, 2, OEM, OEM_TABLE, 1);
    dsdt.append_slice(&body);
    dsdt
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::to_usize;
    use crate::{MAX_DISKS, MAX_VCPUS};

    fn sum(bytes: &[u8]) -> u8 {
        bytes.iter().fold(0, |sum, byte| sum.wrapping_add(*byte))
    }

    #[test]
    fn the_largest_machines_tables_link_up_and_fit() {
        let all = tables(MAX_VCPUS, (0..MAX_DISKS + 2).map(Slot));
        assert!(layout::RSDP + all.len() as u64 <= layout::LEGACY_HOLE.end);
        let follow = |pointer: &[u8], signature: &[u8]| {
            let address = u64::from_le_bytes(*pointer.first_chunk().unwrap());
            let table = &all[to_usize(address - layout::RSDP)..];
            let table = &table[..u32::from_le_bytes(*table[4..].first_chunk().unwrap()) as usize];
            assert_eq!((&table[..4], sum(table)), (signature, 0));
            table
        };
        assert_eq!((&all[..8], sum(&all[..20]), sum(&all[..36])), (&b"RSD PTR "[..], 0, 0));
        let xsdt = follow(&all[24..], b"XSDT");
        let fadt = follow(&xsdt[36..], b"FACP");
        let madt = follow(&xsdt[44..], b"APIC");
        let dsdt = follow(&fadt[140..], b"DSDT");
        assert_eq!(madt.len(), 44 + 12 + 8 * usize::from(MAX_VCPUS));
        assert_eq!(dsdt.windows(8).filter(|id| id == b"LNRO0005").count(), 18);
    }
}
