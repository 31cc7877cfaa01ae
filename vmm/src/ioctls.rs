//! The ioctls that a machine makes once it is built.

use kvm_bindings::{
    KVMIO, kvm_clock_data, kvm_debugregs, kvm_irqchip, kvm_lapic_state, kvm_mp_state, kvm_msrs,
    kvm_pit_state2, kvm_regs, kvm_sregs, kvm_vcpu_events, kvm_xcrs, kvm_xsave,
};

/// Every ioctl request that [`run`](crate::Machine::run) and [`save`](crate::Machine::save) make,
/// for a seccomp filter. None of them sets a register or changes what the machine is made of.
pub const JAILED_IOCTLS: &[u64] = &[
    plain(0x80),                   // KVM_RUN
    plain(0xad),                   // KVM_KVMCLOCK_CTRL
    plain(0xa3),                   // KVM_GET_TSC_KHZ
    read::<kvm_mp_state>(0x98),    // KVM_GET_MP_STATE
    read::<kvm_regs>(0x81),        // KVM_GET_REGS
    read::<kvm_sregs>(0x83),       // KVM_GET_SREGS
    read::<kvm_xsave>(0xa4),       // KVM_GET_XSAVE
    read::<kvm_xsave>(0xcf),       // KVM_GET_XSAVE2
    read::<kvm_xcrs>(0xa6),        // KVM_GET_XCRS
    read::<kvm_debugregs>(0xa1),   // KVM_GET_DEBUGREGS
    read::<kvm_lapic_state>(0x8e), // KVM_GET_LAPIC
    query::<kvm_msrs>(0x88),       // KVM_GET_MSRS
    read::<kvm_vcpu_events>(0x9f), // KVM_GET_VCPU_EVENTS
    read::<kvm_clock_data>(0x7c),  // KVM_GET_CLOCK
    read::<kvm_pit_state2>(0x9f),  // KVM_GET_PIT2
    query::<kvm_irqchip>(0x62),    // KVM_GET_IRQCHIP
];

/// Encodes an ioctl number as `_IO` does.
const fn plain(number: u64) -> u64 {
    (KVMIO as u64) << 8 | number
}

/// Encodes an ioctl number as `_IOR` does.
const fn read<T>(number: u64) -> u64 {
    2 << 30 | (size_of::<T>() as u64) << 16 | plain(number)
}

/// Encodes an ioctl number as `_IOWR` does.
const fn query<T>(number: u64) -> u64 {
    1 << 30 | read::<T>(number)
}
