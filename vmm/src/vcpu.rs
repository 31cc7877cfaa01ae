//! One virtual CPU: its state at power-on, its loop, and how another thread calls it out of the
//! guest.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, ptr};

use kvm_bindings::{CpuId, Msrs, kvm_cpuid_entry2, kvm_msr_entry, kvm_regs, kvm_segment};
use kvm_ioctls::{VcpuExit, VcpuFd, VmFd};
use vm_memory::GuestAddress;
use vmm_sys_util::signal;

use crate::bus::Bus;
use crate::error::Call;
use crate::{Error, Result, Stop, layout};

/// The MSRs that firmware would have set, by register number.
const BOOT_MSRS: [(u32, u64); 2] = [
    // IA32_MISC_ENABLE: fast strings. Without them Linux on Intel avoids `rep movsb`.
    (0x1a0, 1),
    // IA32_MTRR_DEF_TYPE: enabled, write-back. Disabled MTRRs mean that all memory is uncached.
    (0x2ff, 1 << 11 | 6),
];

const CR0_PROTECTED_MODE: u64 = 1;
const CR0_EXTENSION_TYPE: u64 = 1 << 4;
const RFLAGS_RESERVED: u64 = 1 << 1;

thread_local! {
    /// The `immediate_exit` flag of the vCPU that this thread is running, or null.
    static IMMEDIATE_EXIT: Cell<*mut u8> = const { Cell::new(ptr::null_mut()) };
}

/// Returns the signal that makes a vCPU's thread look at its `must_exit` flag.
pub fn kick_signal() -> c_int {
    signal::SIGRTMIN()
}

/// Installs the process's handler for [`kick_signal`].
pub fn handle_kicks() -> Result<()> {
    // A signal interrupts a KVM_RUN under way. The flag covers one that is about to start.
    extern "C" fn on_kick(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        let flag = IMMEDIATE_EXIT.get();
        if !flag.is_null() {
            // SAFETY: the pointer is set only while this thread borrows the vCPU that maps it.
            unsafe { flag.write_volatile(1) };
        }
    }
    signal::register_signal_handler(kick_signal(), on_kick).call("sigaction")
}

pub struct Vcpu {
    id: u8,
    fd: VcpuFd,
}

impl Vcpu {
    /// Creates a vCPU whose APIC id is `id`. All but the first wait for the guest to start them.
    pub fn new(vm: &VmFd, id: u8, cpuid: &[kvm_cpuid_entry2]) -> Result<Self> {
        let fd = vm.create_vcpu(id.into()).call("KVM_CREATE_VCPU")?;
        // KVM checks each MSR against CPUID, so CPUID goes first.
        let cpuid = CpuId::from_entries(cpuid).map_err(io::Error::other).call("listing CPUID")?;
        fd.set_cpuid2(&cpuid).call("KVM_SET_CPUID2")?;
        let msrs = BOOT_MSRS.map(|(index, data)| kvm_msr_entry { index, data, reserved: 0 });
        let msrs = Msrs::from_entries(&msrs).map_err(io::Error::other).call("listing MSRs")?;
        // The ioctl stops at the first register that it refuses, and still succeeds.
        match BOOT_MSRS.get(fd.set_msrs(&msrs).call("KVM_SET_MSRS")?) {
            Some((index, _)) => Err(Error::MsrRefused(*index)),
            None => Ok(Self { id, fd }),
        }
    }

    pub fn fd(&self) -> &VcpuFd {
        &self.fd
    }

    /// Tells the guest that the host stopped it, so that its watchdogs report no stall.
    pub fn notify_guest_of_pause(&self) {
        // This fails only if the guest has not turned kvmclock on.
        let _ = self.fd.kvmclock_ctrl();
    }

    /// Sets the state that PVH promises at `entry`: flat 32-bit protected mode, without paging.
    pub fn enter_at(&self, entry: GuestAddress) -> Result<()> {
        let mut sregs = self.fd.get_sregs().call("KVM_GET_SREGS")?;
        sregs.cs = CODE;
        sregs.tr = TASK;
        sregs.ds = DATA;
        sregs.es = DATA;
        sregs.fs = DATA;
        sregs.gs = DATA;
        sregs.ss = DATA;
        sregs.cr0 = CR0_PROTECTED_MODE | CR0_EXTENSION_TYPE;
        sregs.cr4 = 0;
        self.fd.set_sregs(&sregs).call("KVM_SET_SREGS")?;
        let regs = kvm_regs {
            rip: entry.0,
            rbx: layout::START_INFO,
            rflags: RFLAGS_RESERVED,
            ..Default::default()
        };
        self.fd.set_regs(&regs).call("KVM_SET_REGS")
    }

    /// Runs the guest until it stops the machine, or until this thread is kicked with `must_exit`
    /// set. Then it returns `None`, with no access half done, so the vCPU's state can be read.
    pub fn run(&mut self, bus: &Bus, must_exit: &AtomicBool) -> Result<Option<Stop>> {
        struct Armed;
        impl Drop for Armed {
            fn drop(&mut self) {
                IMMEDIATE_EXIT.set(ptr::null_mut());
            }
        }
        let _armed = Armed;
        IMMEDIATE_EXIT.set(&raw mut self.fd.get_kvm_run().immediate_exit);
        signal::unblock_signal(kick_signal())
            .map_err(|error| io::Error::other(error.to_string()))
            .call("sigprocmask")?;

        // `must_exit` is read after each arming, so a kick that came before it is not lost.
        while !must_exit.load(Ordering::SeqCst) {
            if let Some(stop) = self.run_until_kicked(bus)? {
                return Ok(Some(stop));
            }
            self.fd.set_kvm_immediate_exit(0);
        }
        Ok(None)
    }

    fn run_until_kicked(&mut self, bus: &Bus) -> Result<Option<Stop>> {
        loop {
            match self.fd.run() {
                Ok(VcpuExit::IoIn(port, data)) => bus.read_port(port, data),
                Ok(VcpuExit::IoOut(port, data)) => {
                    if let Some(stop) = bus.write_port(port, data) {
                        return Ok(Some(stop));
                    }
                }
                Ok(VcpuExit::MmioRead(address, data)) => bus.read_mmio(address, data),
                Ok(VcpuExit::MmioWrite(address, data)) => bus.write_mmio(address, data),
                Ok(VcpuExit::Shutdown) => return Ok(Some(Stop::Reset)),
                Ok(exit) => {
                    return Err(Error::VcpuExit { vcpu: self.id, exit: format!("{exit:x?}") });
                }
                // EAGAIN comes when a waiting vCPU is woken.
                Err(error) if matches!(error.errno(), libc::EINTR | libc::EAGAIN) => {
                    return Ok(None);
                }
                Err(error) => return Err(error).call("KVM_RUN"),
            }
        }
    }
}

// Intel refuses to enter a guest unless code and data segments are marked accessed, each limit
// agrees with its granularity bit, and the task segment is busy. AMD checks none of these. The
// kernel loads its own GDT before any segment, so none is in memory.
const CODE: kvm_segment = kvm_segment {
    base: 0,
    limit: u32::MAX,
    selector: 0x08,
    type_: 0xb,
    present: 1,
    dpl: 0,
    db: 1,
    s: 1,
    l: 0,
    g: 1,
    avl: 0,
    unusable: 0,
    padding: 0,
};
const DATA: kvm_segment = kvm_segment { selector: 0x10, type_: 0x3, ..CODE };
const TASK: kvm_segment = kvm_segment { selector: 0x18, limit: 0x67, db: 0, s: 0, g: 0, ..CODE };
