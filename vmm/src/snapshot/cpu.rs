//! One vCPU's registers.

use std::io;

use kvm_bindings::{
    Xsave, kvm_debugregs, kvm_lapic_state, kvm_mp_state, kvm_regs, kvm_sregs, kvm_vcpu_events,
    kvm_xcrs, kvm_xsave,
};
use kvm_ioctls::{Cap, VcpuFd, VmFd};

use super::msrs::{self, Msr, TSC_DEADLINE};
use super::record;
use crate::error::Call;
use crate::{BadState, Result};

const CR4_VMX: u64 = 1 << 13;
const EFER_SVM: u64 = 1 << 12;

record! {
    pub struct Cpu {
        pub activity: kvm_mp_state,
        pub regs: kvm_regs,
        pub sregs: kvm_sregs,
        pub xsave: Vec<u32>,
        pub xcrs: kvm_xcrs,
        pub debug: kvm_debugregs,
        pub apic: kvm_lapic_state,
        pub msrs: Vec<Msr>,
        pub events: kvm_vcpu_events,
    }
}

impl Cpu {
    /// Reads a vCPU's registers. No vCPU of the machine may be running.
    pub fn save(vcpu: &VcpuFd, xsave: XsaveSize) -> Result<Self> {
        // Reading the activity delivers a pending INIT or SIPI, which changes the rest, so it is
        // first. Any of the others may change the events, so they are last.
        let mut cpu = Self {
            activity: vcpu.get_mp_state().call("KVM_GET_MP_STATE")?,
            regs: vcpu.get_regs().call("KVM_GET_REGS")?,
            sregs: vcpu.get_sregs().call("KVM_GET_SREGS")?,
            xsave: xsave.read(vcpu)?,
            xcrs: vcpu.get_xcrs().call("KVM_GET_XCRS")?,
            debug: vcpu.get_debug_regs().call("KVM_GET_DEBUGREGS")?,
            apic: vcpu.get_lapic().call("KVM_GET_LAPIC")?,
            msrs: msrs::read(vcpu, msrs::saved())?,
            events: vcpu.get_vcpu_events().call("KVM_GET_VCPU_EVENTS")?,
        };
        // A timer that fired after the APIC was read shows in neither. A deadline long past fires
        // again, and a tick too many does no harm.
        for deadline in cpu.msrs.iter_mut().filter(|msr| msr.index == TSC_DEADLINE) {
            deadline.value = deadline.value.max(1);
        }
        Ok(cpu)
    }

    /// Refuses what KVM would take from its caller, but no guest of ours could have done.
    pub fn check(&self) -> std::result::Result<(), BadState> {
        if self.sregs.cr4 & CR4_VMX != 0 || self.sregs.efer & EFER_SVM != 0 {
            return Err(BadState::Invalid("control register"));
        }
        if msrs::are_allowed(&self.msrs) { Ok(()) } else { Err(BadState::Invalid("list of MSRs")) }
    }

    /// Writes a vCPU's registers. The vCPU must already have its CPUID and its time-stamp counter.
    pub fn restore(&self, vcpu: &VcpuFd, xsave: XsaveSize) -> Result<()> {
        vcpu.set_mp_state(self.activity).call("KVM_SET_MP_STATE")?;
        // This clears a pending exception, which the events bring back.
        vcpu.set_regs(&self.regs).call("KVM_SET_REGS")?;
        // The special registers hold the APIC's mode, in which its state is read.
        vcpu.set_sregs(&self.sregs).call("KVM_SET_SREGS")?;
        xsave.write(vcpu, &self.xsave)?;
        vcpu.set_xcrs(&self.xcrs).call("KVM_SET_XCRS")?;
        vcpu.set_debug_regs(&self.debug).call("KVM_SET_DEBUGREGS")?;
        // KVM ignores a deadline unless the APIC's timer is in that mode.
        vcpu.set_lapic(&self.apic).call("KVM_SET_LAPIC")?;
        msrs::write(vcpu, &self.msrs)?;
        vcpu.set_vcpu_events(&self.events).call("KVM_SET_VCPU_EVENTS")
    }
}

/// How many bytes of floating-point and vector state KVM moves. Before Linux 5.17 it does not say,
/// and moves the fixed part.
#[derive(Clone, Copy)]
pub struct XsaveSize(Option<usize>);

impl XsaveSize {
    pub fn of(vm: &VmFd) -> Self {
        Self(usize::try_from(vm.check_extension_int(Cap::Xsave2)).ok().filter(|bytes| *bytes > 0))
    }

    fn buffer(self) -> Result<Xsave> {
        let extra = self.0.unwrap_or(0).saturating_sub(size_of::<kvm_xsave>());
        Xsave::new(extra.div_ceil(4)).map_err(io::Error::other).call("making an XSAVE area")
    }

    fn read(self, vcpu: &VcpuFd) -> Result<Vec<u32>> {
        if self.0.is_none() {
            return Ok(vcpu.get_xsave().call("KVM_GET_XSAVE")?.region.into());
        }
        let mut buffer = self.buffer()?;
        // SAFETY: the buffer has the size that KVM named, and this process enables no more
        // features.
        unsafe { vcpu.get_xsave2(&mut buffer) }.call("KVM_GET_XSAVE2")?;
        Ok([&buffer.as_fam_struct_ref().xsave.region, buffer.as_slice()].concat())
    }

    /// Writes the XSAVE area. The buffer's size is this host's, never the state's. KVM refuses a
    /// header that names a part which this host lacks.
    fn write(self, vcpu: &VcpuFd, words: &[u32]) -> Result<()> {
        let mut buffer = self.buffer()?;
        let mut words = words.iter();
        let mut fill = |part: &mut [u32]| {
            for (to, from) in part.iter_mut().zip(&mut words) {
                *to = *from;
            }
        };
        // SAFETY: the buffer's length field is left alone.
        fill(&mut unsafe { buffer.as_mut_fam_struct() }.xsave.region);
        fill(buffer.as_mut_slice());
        // SAFETY: as in `read`.
        unsafe { vcpu.set_xsave2(&buffer) }.call("KVM_SET_XSAVE")
    }
}
