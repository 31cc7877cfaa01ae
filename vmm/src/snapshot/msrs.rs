//! The model-specific registers that a guest can change, and their way in and out of KVM.

use std::io;
use std::ops::RangeInclusive;

use kvm_bindings::{Msrs, kvm_msr_entry};
use kvm_ioctls::VcpuFd;

use super::record;
use crate::error::Call;
use crate::{Error, Result};

pub const TSC_DEADLINE: u32 = 0x6e0;

/// The MSRs that are saved, in the order of restoring. A state may set no other, since KVM lets its
/// caller write registers that a guest cannot. EFER, the APIC base and the FS and GS bases travel
/// with the segment registers.
const SAVED: &[RangeInclusive<u32>] = &[
    0x3b..=0x3b,               // TSC_ADJUST
    0x48..=0x48,               // SPEC_CTRL
    0x122..=0x122,             // TSX_CTRL
    0x140..=0x140,             // MISC_FEATURES_ENABLES
    0x174..=0x176,             // SYSENTER
    0x17a..=0x17a,             // MCG_STATUS
    0x1a0..=0x1a0,             // MISC_ENABLE
    0x1d9..=0x1d9,             // DEBUGCTL
    0x1fc..=0x1fc,             // POWER_CTL
    0x200..=0x20f,             // variable MTRRs
    0x250..=0x250,             // fixed MTRRs: 64 KiB,
    0x258..=0x259,             // 16 KiB
    0x268..=0x26f,             // and 4 KiB
    0x277..=0x277,             // PAT
    0x2ff..=0x2ff,             // MTRR_DEF_TYPE
    0x400..=0x47f,             // machine-check banks
    0xd90..=0xd90,             // BNDCFGS
    0xda0..=0xda0,             // XSS
    0xc000_0081..=0xc000_0084, // SYSCALL
    0xc000_0102..=0xc000_0103, // KERNEL_GS_BASE, TSC_AUX
    0xc001_0015..=0xc001_0015, // HWCR
    0xc001_011f..=0xc001_011f, // VIRT_SPEC_CTRL
    0x4b56_4d06..=0x4b56_4d06, // the vector of asynchronous page faults, before they are enabled
    0x4b56_4d00..=0x4b56_4d05, // kvmclock, asynchronous page faults, steal time, EOI, polling
    TSC_DEADLINE..=TSC_DEADLINE,
];

record! {
    #[derive(Debug, Clone, Copy, PartialEq)]
    pub struct Msr {
        pub index: u32,
        pub value: u64,
    }
}

pub fn saved() -> impl Iterator<Item = u32> {
    SAVED.iter().cloned().flatten()
}

/// Returns whether `msrs` are some of [`saved`], each once and in that order.
pub fn are_allowed(msrs: &[Msr]) -> bool {
    let mut allowed = saved();
    msrs.iter().all(|msr| allowed.any(|index| index == msr.index))
}

/// Reads those of the registers that this vCPU has.
pub fn read(vcpu: &VcpuFd, indices: impl IntoIterator<Item = u32>) -> Result<Vec<Msr>> {
    let wanted: Vec<_> = indices.into_iter().map(|index| Msr { index, value: 0 }).collect();
    let mut rest = &wanted[..];
    let mut found = Vec::new();
    while !rest.is_empty() {
        let mut list = list(rest)?;
        // The ioctl stops at the first register that it refuses, and still succeeds.
        let count = vcpu.get_msrs(&mut list).call("KVM_GET_MSRS")?;
        let entries = list.as_slice().iter().take(count);
        found.extend(entries.map(|entry| Msr { index: entry.index, value: entry.data }));
        rest = rest.get(count + 1..).unwrap_or_default();
    }
    Ok(found)
}

/// Writes each register's value, in order.
pub fn write(vcpu: &VcpuFd, mut msrs: &[Msr]) -> Result<()> {
    while !msrs.is_empty() {
        let count = vcpu.set_msrs(&list(msrs)?).call("KVM_SET_MSRS")?;
        let Some([refused, rest @ ..]) = msrs.get(count..) else { break };
        // KVM reads some registers of absent features, but will not write them. Nothing is lost if
        // the value is there already, or if it is zero and this KVM has no such register.
        let present = read(vcpu, [refused.index])?.first().map_or(0, |msr| msr.value);
        if present != refused.value {
            return Err(Error::MsrRefused(refused.index));
        }
        msrs = rest;
    }
    Ok(())
}

fn list(msrs: &[Msr]) -> Result<Msrs> {
    let entry = |msr: &Msr| kvm_msr_entry { index: msr.index, data: msr.value, reserved: 0 };
    let entries: Vec<_> = msrs.iter().map(entry).collect();
    Msrs::from_entries(&entries).map_err(io::Error::other).call("listing MSRs")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_fit_in_one_ioctl_with_the_deadline_last() {
        assert!(saved().count() < 256);
        assert_eq!(saved().last(), Some(TSC_DEADLINE));
    }
}
