//! Guest RAM.

use kvm_bindings::kvm_userspace_memory_region;
use kvm_ioctls::VmFd;
use vm_memory::{GuestAddress, GuestMemoryBackend, GuestMemoryMmap, GuestMemoryRegion};

use crate::error::Call;
use crate::{Error, Result, layout};

pub type Memory = GuestMemoryMmap<()>;

const HUGE_PAGE: u64 = 2 << 20;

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
