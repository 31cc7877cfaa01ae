//! The virtio-mmio transport, version 2: a device's registers, doorbell and interrupt.

mod saved;

use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use virtio_queue::{Queue, QueueT};
use vmm_sys_util::eventfd::EventFd;

use super::queue::Virtqueue;
use super::{Description, Device, DeviceStop};
use crate::error::Call;
use crate::memory::Memory;
use crate::snapshot::record;
use crate::{Result, Stop};
pub use saved::Saved;

const MAGIC: u32 = 0x00;
const VERSION: u32 = 0x04;
const DEVICE_ID: u32 = 0x08;
const VENDOR_ID: u32 = 0x0c;
const DEVICE_FEATURES: u32 = 0x10;
const DEVICE_FEATURES_PAGE: u32 = 0x14;
const DRIVER_FEATURES: u32 = 0x20;
const DRIVER_FEATURES_PAGE: u32 = 0x24;
const QUEUE_SELECT: u32 = 0x30;
const QUEUE_SIZE_MAX: u32 = 0x34;
const QUEUE_SIZE: u32 = 0x38;
const QUEUE_READY: u32 = 0x44;
/// The register that a driver writes when a queue has new chains.
pub const QUEUE_NOTIFY: u32 = 0x50;
const INTERRUPT_STATUS: u32 = 0x60;
const INTERRUPT_ACK: u32 = 0x64;
const STATUS: u32 = 0x70;
const DESCRIPTORS_LOW: u32 = 0x80;
const DESCRIPTORS_HIGH: u32 = 0x84;
const AVAILABLE_LOW: u32 = 0x90;
const AVAILABLE_HIGH: u32 = 0x94;
const USED_LOW: u32 = 0xa0;
const USED_HIGH: u32 = 0xa4;
/// The length and base of a shared memory region. All ones says that there is none.
const SHARED_MEMORY: std::ops::Range<u32> = 0xb0..0xc0;
const CONFIG: u32 = 0x100;

const DRIVER_OK: u32 = 4;
const FEATURES_OK: u32 = 8;
const USED_BUFFERS: u32 = 1;

const INDIRECT_DESCRIPTORS: u64 = 1 << 28;
const EVENT_INDEX: u64 = 1 << 29;
const VERSION_1: u64 = 1 << 32;

/// A device as the bus sees it. vCPUs use its registers, and the device thread serves it.
pub struct Transport {
    description: Description,
    memory: Memory,
    doorbell: EventFd,
    irq: EventFd,
    /// The interrupt status register. It is outside the lock, so that the guest's interrupt handler
    /// never waits for a disk.
    interrupt_status: AtomicU32,
    state: Mutex<State>,
}

struct State {
    device: Box<dyn Device>,
    queues: Vec<Virtqueue>,
    registers: Registers,
}

record! {
    #[derive(Default, Clone, Copy)]
    struct Registers {
        status: u32,
        device_features_page: u32,
        driver_features_page: u32,
        driver_features: u64,
        queue: u32,
    }
}

impl Transport {
    /// Returns the transport for `device`. Whoever watches `doorbell` must call
    /// [`serve`](Self::serve) after it rings.
    pub fn new(device: Box<dyn Device>, memory: Memory, doorbell: EventFd, irq: EventFd) -> Self {
        let mut description = device.describe();
        description.features |= VERSION_1 | EVENT_INDEX | INDIRECT_DESCRIPTORS;
        let queues = description.queue_sizes.iter().copied().map(Virtqueue::new).collect();
        let state = Mutex::new(State { device, queues, registers: Registers::default() });
        Self { description, memory, doorbell, irq, interrupt_status: AtomicU32::new(0), state }
    }

    pub fn read(&self, offset: u32, data: &mut [u8]) {
        data.fill(0);
        if let Some(offset) = offset.checked_sub(CONFIG) {
            let config = self.description.config.iter().skip(offset as usize);
            for (to, from) in data.iter_mut().zip(config) {
                *to = *from;
            }
        } else if let Ok(word) = <&mut [u8; 4]>::try_from(data) {
            *word = self.read_register(offset).to_le_bytes();
        }
    }

    pub fn write(&self, offset: u32, data: &[u8]) {
        let Ok(value) = data.try_into().map(u32::from_le_bytes) else { return };
        match offset {
            QUEUE_NOTIFY => self.ring(),
            INTERRUPT_ACK => {
                self.interrupt_status.fetch_and(!value, Ordering::SeqCst);
            }
            STATUS => self.set_status(value),
            _ => self.state.lock().write_register(offset, value),
        }
    }

    /// Serves the device's queues for one turn. Returns the reason to stop, if that stops the
    /// machine.
    pub fn serve(&self) -> Result<Option<Stop>> {
        let device = self.description.name;
        match self.take_turn() {
            Ok(()) => Ok(None),
            Err(DeviceStop::Fault(fault)) => Ok(Some(Stop::GuestFault { device, fault })),
            Err(DeviceStop::ChannelClosed) => Ok(Some(Stop::ChannelClosed)),
            Err(DeviceStop::Failed(error)) => Err(error),
        }
    }

    /// Serves all that a stopped guest has queued, as far as the channel allows.
    pub fn drain(&self) -> Result<Option<Stop>> {
        // A turn takes at least one chain. The count is for a read that refills its own queue.
        for _ in 0..self.description.queue_sizes.iter().copied().max().unwrap_or(0) {
            let _ = self.doorbell.read();
            match self.serve()? {
                None if self.doorbell.read().is_ok() => {}
                stop => return Ok(stop),
            }
        }
        Ok(None)
    }

    pub fn has_backlog(&self) -> bool {
        self.state.lock().device.has_backlog()
    }

    fn take_turn(&self) -> std::result::Result<(), DeviceStop> {
        let State { device, queues, registers } = &mut *self.state.lock();
        if registers.status & (DRIVER_OK | FEATURES_OK) != DRIVER_OK | FEATURES_OK {
            return Ok(());
        }
        device.serve(queues, &self.memory)?;
        if queues.iter().any(Virtqueue::is_spent) {
            self.ring();
        }
        let mut interrupt = false;
        for queue in queues {
            interrupt |= queue.end_turn(&self.memory)?;
        }
        if interrupt {
            self.interrupt_status.fetch_or(USED_BUFFERS, Ordering::SeqCst);
            self.irq.write(1).call("raising an interrupt")?;
        }
        Ok(())
    }

    fn read_register(&self, offset: u32) -> u32 {
        match offset {
            MAGIC => u32::from_le_bytes(*b"virt"),
            VERSION => 2,
            DEVICE_ID => self.description.id,
            VENDOR_ID => u32::from_le_bytes(*b"rung"),
            DEVICE_FEATURES => {
                let page = self.state.lock().registers.device_features_page as usize;
                let features = self.description.features.to_le_bytes();
                features.as_chunks().0.get(page).map_or(0, |word| u32::from_le_bytes(*word))
            }
            QUEUE_SIZE_MAX => {
                self.state.lock().selected().map_or(0, |queue| queue.max_size().into())
            }
            QUEUE_READY => self.state.lock().selected().map_or(0, |queue| queue.ready().into()),
            INTERRUPT_STATUS => self.interrupt_status.load(Ordering::SeqCst),
            STATUS => self.state.lock().registers.status,
            _ if SHARED_MEMORY.contains(&offset) => u32::MAX,
            _ => 0,
        }
    }

    fn set_status(&self, mut status: u32) {
        let State { device, queues, registers } = &mut *self.state.lock();
        if status == 0 {
            *registers = Registers::default();
            for queue in queues.iter_mut() {
                queue.ring.reset();
            }
            device.reset();
            self.interrupt_status.store(0, Ordering::SeqCst);
            return;
        }
        let features = registers.driver_features;
        if features & VERSION_1 == 0 || features & !self.description.features != 0 {
            status &= !FEATURES_OK;
        }
        registers.status |= status;
        for queue in queues.iter_mut() {
            queue.ring.set_event_idx(features & EVENT_INDEX != 0);
        }
        // Drivers may fill queues before they are done with setting up.
        if status & DRIVER_OK != 0 {
            self.ring();
        }
    }

    /// Rings the doorbell, so that the device thread serves this device.
    pub fn ring(&self) {
        // This fails only after 2^64 rings.
        let _ = self.doorbell.write(1);
    }
}

impl State {
    fn selected(&mut self) -> Option<&mut Queue> {
        Some(&mut self.queues.get_mut(self.registers.queue as usize)?.ring)
    }

    fn write_register(&mut self, offset: u32, value: u32) {
        let registers = &mut self.registers;
        match offset {
            DEVICE_FEATURES_PAGE => registers.device_features_page = value,
            DRIVER_FEATURES_PAGE => registers.driver_features_page = value,
            DRIVER_FEATURES => {
                if registers.status & FEATURES_OK == 0 && registers.driver_features_page < 2 {
                    let shift = 32 * registers.driver_features_page;
                    registers.driver_features &= !(u64::from(u32::MAX) << shift);
                    registers.driver_features |= u64::from(value) << shift;
                }
            }
            QUEUE_SELECT => registers.queue = value,
            _ => {
                if let Some(queue) = self.selected() {
                    write_queue_register(queue, offset, value);
                }
            }
        }
    }
}

/// Writes a register of the selected queue, which ignores a size or an alignment that is not
/// allowed.
fn write_queue_register(queue: &mut Queue, offset: u32, value: u32) {
    match offset {
        QUEUE_READY => queue.set_ready(value == 1),
        _ if queue.ready() => {}
        QUEUE_SIZE => queue.set_size(value.try_into().unwrap_or(0)),
        DESCRIPTORS_LOW => queue.set_desc_table_address(Some(value), None),
        DESCRIPTORS_HIGH => queue.set_desc_table_address(None, Some(value)),
        AVAILABLE_LOW => queue.set_avail_ring_address(Some(value), None),
        AVAILABLE_HIGH => queue.set_avail_ring_address(None, Some(value)),
        USED_LOW => queue.set_used_ring_address(Some(value), None),
        USED_HIGH => queue.set_used_ring_address(None, Some(value)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::super::Rng;
    use super::super::driver::Driver;
    use super::*;

    #[test]
    fn features_are_accepted_only_if_modern_and_offered() {
        for (low, high, accepted) in
            [(0, 1, true), (1 << 29, 1, true), (0, 0, false), (1, 1, false)]
        {
            let driver = Driver::new(Rng);
            driver.set(STATUS, 0);
            driver.negotiate(low, high);
            assert_eq!(driver.get(STATUS) & FEATURES_OK != 0, accepted, "{high:x} {low:x}");
        }
    }

    #[test]
    fn an_interrupt_is_raised_for_work_done_and_held_until_acknowledged() {
        let mut driver = Driver::new(Rng);
        driver.serve();
        assert!(!driver.interrupted());
        driver.offer(0, &[], &[8]);
        driver.serve();
        assert!(driver.interrupted());
        assert_eq!(driver.get(INTERRUPT_STATUS), USED_BUFFERS);
        driver.set(INTERRUPT_ACK, USED_BUFFERS);
        assert_eq!(driver.get(INTERRUPT_STATUS), 0);
    }

    #[test]
    fn a_device_that_was_reset_leaves_guest_memory_alone() {
        let mut driver = Driver::new(Rng);
        driver.offer(0, &[], &[8]);
        driver.set(STATUS, 0);
        driver.serve();
        assert_eq!((driver.take(0), driver.get(QUEUE_READY)), (None, 0));
    }

    #[test]
    fn draining_leaves_no_request_behind() {
        let mut driver = Driver::new(Rng);
        for _ in 0..16 {
            driver.offer(0, &[], &[4 << 20]);
        }
        assert_eq!(driver.transport.drain().unwrap(), None);
        assert_eq!(driver.returned(0), 16);
    }

    #[test]
    fn a_long_queue_is_served_over_several_turns() {
        let mut driver = Driver::new(Rng);
        for _ in 0..8 {
            driver.offer(0, &[], &[1 << 20]);
        }
        driver.rang();
        driver.serve();
        assert_eq!(std::iter::from_fn(|| driver.take(0)).count(), 4);
        assert!(driver.rang());
        driver.serve();
        assert_eq!(std::iter::from_fn(|| driver.take(0)).count(), 4);
    }
}
