//! Builds a machine, up to the point where only its threads are missing.

use std::sync::Arc;

use kvm_bindings::{KVM_PIT_SPEAKER_DUMMY, kvm_pit_config};
use kvm_ioctls::{IoEventAddress, Kvm, NoDatamatch, VmFd};
use vmm_sys_util::eventfd::{EFD_CLOEXEC, EFD_NONBLOCK, EventFd};

use crate::bus::Bus;
use crate::error::Call;
use crate::layout::{self, Slot};
use crate::memory::{self, Memory};
use crate::run::Events;
use crate::serial::Serial;
use crate::vcpu::{self, Vcpu};
use crate::virtio::{Block, Console, Device, QUEUE_NOTIFY, Rng, Transport};
use crate::{Config, Result, Stop, acpi, boot, cpuid, probe, run};

/// A virtual machine that has not started.
pub struct Machine {
    // Fields drop in this order. The bus holds the channel, so the host sees it close before the
    // slow teardown of the VM; and RAM outlives the VM.
    bus: Arc<Bus>,
    events: Events,
    vcpus: Vec<Vcpu>,
    _vm: VmFd,
    _memory: Memory,
}

impl Machine {
    /// Checks the host as [`probe`](crate::probe()) does, then builds the machine and loads its kernel.
    ///
    /// It starts no thread, and installs a handler for `SIGRTMIN`. KVM ties a VM to the address space
    /// that made it, so the process must not fork between this and [`run`](Self::run).
    pub fn new(config: Config) -> Result<Self> {
        config.check()?;
        let kvm = probe::open()?;
        let memory = memory::allocate(config.memory_bytes)?;
        let vm = create_vm(&kvm)?;
        // SAFETY: the machine keeps `memory`, and `run` joins every vCPU's thread before it returns.
        unsafe { memory::attach(&memory, &vm) }?;
        // Interrupt controllers come before the vCPUs, whose local APICs depend on them.
        vm.set_tss_address(layout::TSS).call("KVM_SET_TSS_ADDR")?;
        vm.create_irq_chip().call("KVM_CREATE_IRQCHIP")?;
        let timer = kvm_pit_config { flags: KVM_PIT_SPEAKER_DUMMY, ..Default::default() };
        vm.create_pit2(timer).call("KVM_CREATE_PIT2")?;

        let events = Events::new(&config.channel)?;
        // The console is first, where `Events` expects it.
        let mut devices: Vec<Box<dyn Device>> =
            vec![Box::new(Console::new(config.channel)), Box::new(Rng)];
        for disk in config.disks {
            devices.push(Box::new(Block::new(disk)?));
        }
        let slots = (0..=u8::MAX).map(Slot).take(devices.len());
        let mut virtio = Vec::new();
        for (slot, device) in slots.clone().zip(devices) {
            let doorbell = doorbell(&vm, slot)?;
            events.watch(slot, &doorbell)?;
            virtio.push(Transport::new(device, memory.clone(), doorbell, irq(&vm, slot.irq())?));
        }
        let serial = Serial::new(irq(&vm, layout::SERIAL_IRQ)?, config.serial);

        let tables = acpi::tables(config.vcpus, slots);
        let entry = boot::load(&memory, config.kernel, config.initramfs, &config.cmdline, &tables)?;
        let supported = cpuid::supported(&kvm)?;
        let mut vcpus = Vec::new();
        for id in 0..config.vcpus {
            let vcpu = Vcpu::new(&vm, id, &cpuid::shape(&supported, id, config.vcpus))?;
            if id == 0 {
                vcpu.enter_at(entry)?;
            }
            vcpus.push(vcpu);
        }
        vcpu::handle_kicks()?;
        let bus = Arc::new(Bus::new(serial, virtio));
        Ok(Self { bus, events, vcpus, _vm: vm, _memory: memory })
    }

    /// Runs the machine until it stops: each vCPU on a new thread, and the devices on this one.
    ///
    /// It opens nothing, and its only ioctls are [`RUN_IOCTLS`](crate::RUN_IOCTLS). No thread outlives it.
    pub fn run(mut self) -> Result<Stop> {
        run::run(&mut self.vcpus, &self.bus, &self.events)
    }
}

fn create_vm(kvm: &Kvm) -> Result<VmFd> {
    loop {
        match kvm.create_vm() {
            // Any pending signal aborts the call.
            Err(error) if error.errno() == libc::EINTR => {}
            result => return result.call("KVM_CREATE_VM"),
        }
    }
}

/// An event that KVM signals when the guest notifies any queue of the device in `slot`.
fn doorbell(vm: &VmFd, slot: Slot) -> Result<EventFd> {
    let event = EventFd::new(EFD_NONBLOCK | EFD_CLOEXEC).call("eventfd")?;
    let address = IoEventAddress::Mmio((slot.address() + QUEUE_NOTIFY).into());
    vm.register_ioevent(&event, &address, NoDatamatch).call("KVM_IOEVENTFD")?;
    Ok(event)
}

/// An event that pulses the interrupt `line`.
fn irq(vm: &VmFd, line: u32) -> Result<EventFd> {
    let event = EventFd::new(EFD_NONBLOCK | EFD_CLOEXEC).call("eventfd")?;
    vm.register_irqfd(&event, line).call("KVM_IRQFD")?;
    Ok(event)
}
