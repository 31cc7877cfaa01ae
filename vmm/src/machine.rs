//! Builds a machine, afresh or from a snapshot, and takes it through its life.

use std::fs::File;
use std::sync::Arc;

use kvm_bindings::{KVM_PIT_SPEAKER_DUMMY, kvm_pit_config};
use kvm_ioctls::{IoEventAddress, Kvm, NoDatamatch, VmFd};
use vmm_sys_util::eventfd::{EFD_CLOEXEC, EFD_NONBLOCK, EventFd};

use crate::bus::Bus;
use crate::cpuid::Features;
use crate::error::Call;
use crate::layout::{self, Slot};
use crate::memory::{self, Memory};
use crate::run::Events;
use crate::serial::Serial;
use crate::snapshot::{Chips, Clock, Cpu, Pages, State, XsaveSize};
use crate::vcpu::{self, Vcpu};
use crate::virtio::{self, QUEUE_NOTIFY, Transport};
use crate::{Config, Error, Ports, Result, Stop, acpi, boot, cpuid, probe, run};

/// A virtual machine that is not executing, except during [`run`](Self::run).
pub struct Machine {
    // Fields drop in this order. The bus holds the channel, so the host sees it close before the
    // slow teardown of the VM; and RAM outlives the VM.
    bus: Arc<Bus>,
    events: Events,
    vcpus: Vec<Vcpu>,
    vm: VmFd,
    memory: Memory,
    features: Features,
    xsave: XsaveSize,
    pages: Pages,
    ended: bool,
}

impl Machine {
    /// Checks the host as [`probe`](crate::probe()) does, then builds the machine and loads its
    /// kernel.
    ///
    /// It starts no thread, and installs a handler for `SIGRTMIN`. KVM ties a VM to the address
    /// space that made it, so the process must not fork between this and [`run`](Self::run).
    pub fn new(config: Config) -> Result<Self> {
        config.check()?;
        let kvm = probe::open()?;
        let memory = memory::allocate(config.memory_bytes)?;
        let machine = Self::assemble(&kvm, memory, config.vcpus, None, config.ports)?;
        let tables = acpi::tables(config.vcpus, slots().take(machine.bus.virtio().len()));
        let entry =
            boot::load(&machine.memory, config.kernel, config.initramfs, &config.cmdline, &tables)?;
        machine.vcpus[0].enter_at(entry)?;
        Ok(machine)
    }

    /// Builds a paused machine from what [`save`](Self::save) made, with the cautions of
    /// [`new`](Self::new). The guest's monotonic clock goes on from the save.
    ///
    /// `memory` may be read-only, and shared by many machines. It must not change while any lives.
    /// The disks must have the number, sizes, writability and contents that they had at the save.
    pub fn restore(memory: File, state: &[u8], ports: Ports) -> Result<Self> {
        ports.check()?;
        let state = State::decode(state)?;
        let memory = memory::map(memory, state.memory_bytes)?;
        let kvm = probe::open()?;
        let machine = Self::assemble(&kvm, memory, state.vcpus()?, Some(state.features), ports)?;
        // The order matters, and each of these methods documents why.
        state.clock.restore(&machine.vm, &machine.vcpus)?;
        for (cpu, vcpu) in state.cpus.iter().zip(&machine.vcpus) {
            cpu.restore(vcpu.fd(), machine.xsave)?;
            vcpu.notify_guest_of_pause();
        }
        state.chips.restore(&machine.vm)?;
        machine.bus.restore(&state.devices)?;
        Ok(machine)
    }

    /// Runs the machine until it stops: each vCPU on a new thread, and the devices on this one.
    /// After [`Stop::Paused`], another call continues it; its clocks have kept running meanwhile.
    ///
    /// It opens nothing, and its ioctls are among [`JAILED_IOCTLS`](crate::JAILED_IOCTLS). No
    /// thread outlives it. The channel stays open until the machine is dropped.
    pub fn run(&mut self) -> Result<Stop> {
        if self.ended {
            return Err(Error::Ended);
        }
        // A failed run ends the machine too.
        self.ended = true;
        let stop = run::run(&mut self.vcpus, &self.bus, &self.events)?;
        self.ended = stop != Stop::Paused;
        Ok(stop)
    }

    /// Writes a paused machine's RAM to the empty file `memory`, with holes for pages of zeroes,
    /// and returns the rest of its state. It syncs nothing. Even if it fails, the machine can
    /// continue.
    ///
    /// It opens nothing, and its ioctls are among [`JAILED_IOCTLS`](crate::JAILED_IOCTLS).
    pub fn save(&mut self, memory: &File) -> Result<Vec<u8>> {
        if self.ended {
            return Err(Error::Ended);
        }
        let cpus = self.vcpus.iter().map(|vcpu| Cpu::save(vcpu.fd(), self.xsave));
        // RAM comes last, so that the time it takes does not pass for the restored guest.
        let state = State {
            memory_bytes: memory::size(&self.memory),
            features: self.features,
            devices: self.bus.save(),
            cpus: cpus.collect::<Result<_>>()?,
            clock: Clock::save(&self.vm, &self.vcpus)?,
            chips: Chips::save(&self.vm)?,
        };
        // SAFETY: vCPUs and devices run only during `run`, which borrows the machine as this does.
        unsafe { self.pages.save(&self.memory, memory) }?;
        Ok(state.encode())
    }

    /// Builds a machine in its power-on state, with `features` or else with all that this host can
    /// offer.
    fn assemble(
        kvm: &Kvm,
        memory: Memory,
        count: u8,
        features: Option<Features>,
        ports: Ports,
    ) -> Result<Self> {
        let vm = create_vm(kvm)?;
        // SAFETY: the machine keeps `memory`, and `run` joins every vCPU's thread before it
        // returns.
        unsafe { memory::attach(&memory, &vm) }?;
        // Interrupt controllers come before the vCPUs, whose local APICs depend on them.
        vm.set_tss_address(layout::TSS).call("KVM_SET_TSS_ADDR")?;
        vm.create_irq_chip().call("KVM_CREATE_IRQCHIP")?;
        let timer = kvm_pit_config { flags: KVM_PIT_SPEAKER_DUMMY, ..Default::default() };
        vm.create_pit2(timer).call("KVM_CREATE_PIT2")?;

        let events = Events::new(&ports.channel, ports.control)?;
        let devices = virtio::devices(ports.channel, ports.disks)?;
        let mut virtio = Vec::new();
        for (slot, device) in slots().zip(devices) {
            let doorbell = doorbell(&vm, slot)?;
            events.watch(slot, &doorbell)?;
            virtio.push(Transport::new(device, memory.clone(), doorbell, irq(&vm, slot.irq())?));
        }
        let serial = Serial::new(irq(&vm, layout::SERIAL_IRQ)?, ports.serial);

        let supported = cpuid::supported(kvm)?;
        let features =
            features.unwrap_or_else(|| Features::of(&cpuid::shape(&supported, 0, count)));
        let mut vcpus = Vec::new();
        for id in 0..count {
            let mut leaves = cpuid::shape(&supported, id, count);
            features.restrict(&mut leaves)?;
            vcpus.push(Vcpu::new(&vm, id, &leaves)?);
        }
        vcpu::handle_kicks()?;
        let bus = Arc::new(Bus::new(serial, virtio));
        let xsave = XsaveSize::of(&vm);
        let pages = Pages::open();
        Ok(Self { bus, events, vcpus, vm, memory, features, xsave, pages, ended: false })
    }
}

fn slots() -> impl Iterator<Item = Slot> {
    (0..=u8::MAX).map(Slot)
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

/// Returns an event that KVM signals when the guest notifies any queue of the device in `slot`.
fn doorbell(vm: &VmFd, slot: Slot) -> Result<EventFd> {
    let event = EventFd::new(EFD_NONBLOCK | EFD_CLOEXEC).call("eventfd")?;
    let address = IoEventAddress::Mmio((slot.address() + QUEUE_NOTIFY).into());
    vm.register_ioevent(&event, &address, NoDatamatch).call("KVM_IOEVENTFD")?;
    Ok(event)
}

/// Returns an event that pulses the interrupt `line`.
fn irq(vm: &VmFd, line: u32) -> Result<EventFd> {
    let event = EventFd::new(EFD_NONBLOCK | EFD_CLOEXEC).call("eventfd")?;
    vm.register_irqfd(&event, line).call("KVM_IRQFD")?;
    Ok(event)
}
