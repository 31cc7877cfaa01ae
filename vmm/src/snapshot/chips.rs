//! The timer and the interrupt controllers that KVM emulates for the whole machine.

use kvm_bindings::{
    KVM_IRQCHIP_IOAPIC, KVM_IRQCHIP_PIC_MASTER, KVM_IRQCHIP_PIC_SLAVE, kvm_irqchip, kvm_pit_state2,
};
use kvm_ioctls::VmFd;

use super::record;
use crate::error::Call;
use crate::{BadState, Result};

const CONTROLLERS: [u32; 3] = [KVM_IRQCHIP_PIC_MASTER, KVM_IRQCHIP_PIC_SLAVE, KVM_IRQCHIP_IOAPIC];

record! {
    pub struct Chips {
        pub timer: kvm_pit_state2,
        pub controllers: [kvm_irqchip; 3],
    }
}

impl Chips {
    pub fn save(vm: &VmFd) -> Result<Self> {
        let timer = vm.get_pit2().call("KVM_GET_PIT2")?;
        let mut controllers =
            CONTROLLERS.map(|chip_id| kvm_irqchip { chip_id, ..Default::default() });
        for controller in &mut controllers {
            vm.get_irqchip(controller).call("KVM_GET_IRQCHIP")?;
        }
        Ok(Self { timer, controllers })
    }

    pub fn check(&self) -> std::result::Result<(), BadState> {
        match self.controllers.map(|controller| controller.chip_id) {
            CONTROLLERS => Ok(()),
            _ => Err(BadState::Invalid("interrupt controller")),
        }
    }

    /// Restores the timer and the controllers. The I/O APIC delivers what it holds at once, so the
    /// vCPUs must have been restored.
    pub fn restore(&self, vm: &VmFd) -> Result<()> {
        vm.set_pit2(&self.timer).call("KVM_SET_PIT2")?;
        self.controllers.iter().try_for_each(|chip| vm.set_irqchip(chip).call("KVM_SET_IRQCHIP"))
    }
}
