//! Puts a kernel in memory as the PVH boot protocol wants it, with no firmware and no
//! decompression.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::ops::Range;

use linux_loader::loader::KernelLoader;
use linux_loader::loader::elf::start_info::{
    hvm_memmap_table_entry, hvm_modlist_entry, hvm_start_info,
};
use linux_loader::loader::elf::{Elf, PvhBootCapability};
use vm_memory::{ByteValued, Bytes, GuestAddress, GuestMemoryBackend, GuestMemoryRegion};

use crate::error::Call;
use crate::layout::{self, LEGACY_HOLE};
use crate::memory::{Memory, to_usize};
use crate::{Error, Result};

const START_INFO_MAGIC: u32 = 0x336e_c578;
const E820_RAM: u32 = 1;
const E820_RESERVED: u32 = 2;
const PAGE: u64 = 4096;

/// Loads all that the kernel starts from, and returns its entry point.
pub fn load(
    memory: &Memory,
    mut kernel: File,
    initramfs: File,
    cmdline: &str,
    acpi_tables: &[u8],
) -> Result<GuestAddress> {
    let lowest = Some(GuestAddress(LEGACY_HOLE.end));
    let kernel = Elf::load(memory, None, &mut kernel, lowest).map_err(Error::Kernel)?;
    let PvhBootCapability::PvhEntryPresent(entry) = kernel.pvh_boot_cap else {
        return Err(Error::NoPvhEntry);
    };
    let module = load_initramfs(memory, initramfs, kernel.kernel_end)?;
    let map = memory_map(memory);
    let start_info = hvm_start_info {
        magic: START_INFO_MAGIC,
        version: 1,
        nr_modules: 1,
        modlist_paddr: layout::MODULE_LIST,
        cmdline_paddr: layout::CMDLINE,
        rsdp_paddr: layout::RSDP,
        memmap_paddr: layout::MEMORY_MAP,
        memmap_entries: map.iter().map(|_| 1).sum(),
        ..Default::default()
    };
    let map: Vec<u8> = map.iter().flat_map(ByteValued::as_slice).copied().collect();
    // Fresh RAM is zero, which ends the command line.
    for (what, address, bytes) in [
        ("the start info", layout::START_INFO, start_info.as_slice()),
        ("the module list", layout::MODULE_LIST, module.as_slice()),
        ("the memory map", layout::MEMORY_MAP, &map),
        ("the command line", layout::CMDLINE, cmdline.as_bytes()),
        ("the ACPI tables", layout::RSDP, acpi_tables),
    ] {
        let written = memory.write_slice(bytes, GuestAddress(address));
        written.map_err(|source| Error::Load { what, source })?;
    }
    Ok(entry)
}

/// Loads the file at the top of the RAM below the gap: Linux keeps 32 bits of its address.
fn load_initramfs(memory: &Memory, mut file: File, kernel_end: u64) -> Result<hvm_modlist_entry> {
    let size = file.seek(SeekFrom::End(0)).call("seeking in the initramfs")?;
    file.rewind().call("seeking in the initramfs")?;
    let top = memory.iter().next().map_or(0, GuestMemoryRegion::len);
    let paddr = top.saturating_sub(size) / PAGE * PAGE;
    if paddr < kernel_end {
        return Err(Error::InitramfsTooLarge { bytes: size });
    }
    memory
        .read_exact_volatile_from(GuestAddress(paddr), &mut file, to_usize(size))
        .map_err(|source| Error::Load { what: "the initramfs", source })?;
    Ok(hvm_modlist_entry { paddr, size, ..Default::default() })
}

fn memory_map(memory: &Memory) -> Vec<hvm_memmap_table_entry> {
    let entry = |range: Range<u64>, type_| hvm_memmap_table_entry {
        addr: range.start,
        size: range.end - range.start,
        type_,
        reserved: 0,
    };
    let mut map = vec![entry(0..LEGACY_HOLE.start, E820_RAM), entry(LEGACY_HOLE, E820_RESERVED)];
    map.extend(memory.iter().map(|region| {
        let start = region.start_addr().0;
        entry(start.max(LEGACY_HOLE.end)..start + region.len(), E820_RAM)
    }));
    map
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::memory::allocate;

    fn file(bytes: &[u8]) -> File {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        file
    }

    #[test]
    fn the_memory_map_offers_neither_hole() {
        let map = memory_map(&allocate(4 << 30).unwrap());
        let map: Vec<_> = map.iter().map(|e| (e.addr, e.addr + e.size, e.type_)).collect();
        let expected = [
            (0, 0xa_0000, E820_RAM),
            (0xa_0000, 0x10_0000, E820_RESERVED),
            (0x10_0000, 3 << 30, E820_RAM),
            (4 << 30, 5 << 30, E820_RAM),
        ];
        assert_eq!(map, expected);
    }

    #[test]
    fn the_initramfs_stays_below_the_gap_and_off_the_kernel() {
        let memory = allocate(4 << 30).unwrap();
        let module = load_initramfs(&memory, file(b"cpio"), 64 << 20).unwrap();
        assert_eq!((module.paddr, module.size), ((3 << 30) - PAGE, 4));
        assert_eq!(&memory.read_obj::<[u8; 4]>(GuestAddress(module.paddr)).unwrap(), b"cpio");

        let crowded = load_initramfs(&memory, file(b"cpio"), (3 << 30) - 1);
        assert!(matches!(crowded, Err(Error::InitramfsTooLarge { bytes: 4 })));
    }

    #[test]
    fn a_kernel_that_is_not_elf_is_refused() {
        let loaded = load(&allocate(2 << 20).unwrap(), file(&[b'M'; 512]), file(b""), "", &[]);
        assert!(loaded.unwrap_err().to_string().contains("uncompressed ELF"));
    }
}
