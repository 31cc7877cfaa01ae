//! Guest RAM.

use std::fs::File;
use std::io;
use std::sync::Arc;

use kvm_bindings::kvm_userspace_memory_region;
use kvm_ioctls::VmFd;
use vm_memory::{
    FileOffset, GuestAddress, GuestMemoryBackend, GuestMemoryMmap, GuestMemoryRegion,
    GuestRegionMmap, MmapRegion,
};

use crate::error::Call;
use crate::{Error, Result, layout};

pub type Memory = GuestMemoryMmap<()>;

pub const HUGE_PAGE: u64 = 2 << 20;

/// Maps zeroed RAM, which costs the host nothing until it is touched.
pub fn allocate(bytes: u64) -> Result<Memory> {
    let ranges: Vec<_> = layout::ram(bytes.next_multiple_of(HUGE_PAGE))
        .iter()
        .map(|ram| (GuestAddress(ram.start), to_usize(ram.end - ram.start)))
        .collect();
    let memory =
        Memory::from_ranges(&ranges).map_err(|source| Error::MapMemory { bytes, source })?;
    for region in memory.iter() {
        // Each first touch of a page is a VM exit, and a boot touches about 80 MiB. A host without
        // transparent huge pages refuses, and is only slower.
        // SAFETY: the range is a mapping of ours, and this advice leaves its contents alone.
        unsafe { libc::madvise(region.as_ptr().cast(), region.size(), libc::MADV_HUGEPAGE) };
    }
    Ok(memory)
}

/// Maps the `bytes` of RAM that `file` holds, copy-on-write. A page is shared with every other
/// machine on that file until the guest writes to it, so nothing is prefaulted and no huge page is
/// asked for.
pub fn map(file: File, bytes: u64) -> Result<Memory> {
    // A page past the file's end would be a SIGBUS.
    let found = file.metadata().call("examining the memory file")?.len();
    if found != bytes {
        return Err(Error::MemoryFileLength { expected: bytes, found });
    }
    let file = Arc::new(file);
    let mut offset = 0;
    let mut regions = Vec::new();
    for ram in layout::ram(bytes) {
        let mapping = MmapRegion::build(
            Some(FileOffset::from_arc(Arc::clone(&file), offset)),
            to_usize(ram.end - ram.start),
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_NORESERVE,
        );
        let mapping = mapping.map_err(io::Error::other).call("mapping the memory file")?;
        regions.extend(GuestRegionMmap::new(mapping, GuestAddress(ram.start)));
        offset += ram.end - ram.start;
    }
    Memory::from_regions(regions).map_err(io::Error::other).call("mapping the memory file")
}

/// Returns how many bytes of RAM there are.
pub fn size(memory: &Memory) -> u64 {
    memory.iter().map(GuestMemoryRegion::len).sum()
}

/// Makes `memory` the RAM of `vm`.
///
/// # Safety
///
/// `memory` must stay mapped for as long as any vCPU of `vm` can run.
pub unsafe fn attach(memory: &Memory, vm: &VmFd) -> Result<()> {
    for (slot, region) in (0..).zip(memory.iter()) {
        let region = kvm_userspace_memory_region {
            slot,
            flags: 0,
            guest_phys_addr: region.start_addr().0,
            memory_size: region.len(),
            userspace_addr: region.as_ptr() as u64,
        };
        // SAFETY: the regions are whole mappings that do not overlap, and the caller keeps them.
        unsafe { vm.set_user_memory_region(region) }.call("KVM_SET_USER_MEMORY_REGION")?;
    }
    Ok(())
}

#[expect(clippy::cast_possible_truncation, reason = "vm-memory builds for 64-bit hosts only")]
pub fn to_usize(bytes: u64) -> usize {
    bytes as usize
}
