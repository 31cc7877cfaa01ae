//! A virtio device in a snapshot. Its rings are in RAM, and are checked on each use as ever.

use std::sync::atomic::Ordering;

use virtio_queue::{Queue, QueueState, QueueT};

use super::{EVENT_INDEX, Registers, State, Transport};
use crate::error::Call;
use crate::snapshot::record;
use crate::{BadState, Result};

record! {
    pub struct Saved {
        // What the driver was told, which must stay true.
        id: u32,
        features: u64,
        config: Vec<u8>,
        registers: Registers,
        interrupt_status: u32,
        rings: Vec<Ring>,
        device: Vec<u8>,
    }
}

record! {
    struct Ring {
        size: u16,
        ready: bool,
        descriptors: u64,
        available: u64,
        used: u64,
        next_available: u16,
        next_used: u16,
    }
}

impl Transport {
    pub fn save(&self) -> Saved {
        let state = self.state.lock();
        Saved {
            id: self.description.id,
            features: self.description.features,
            config: self.description.config.clone(),
            registers: state.registers,
            interrupt_status: self.interrupt_status.load(Ordering::SeqCst),
            rings: state.queues.iter().map(|queue| Ring::of(&queue.ring)).collect(),
            device: state.device.save(),
        }
    }

    pub fn restore(&self, saved: &Saved) -> Result<()> {
        let State { device, queues, registers } = &mut *self.state.lock();
        let ours = &self.description;
        if (saved.id, saved.features, &saved.config, saved.rings.len())
            != (ours.id, ours.features, &ours.config, queues.len())
        {
            return Err(BadState::OtherDevices.into());
        }
        device.restore(&saved.device)?;
        *registers = saved.registers;
        let event_index = registers.driver_features & EVENT_INDEX != 0;
        for (queue, ring) in queues.iter_mut().zip(&saved.rings) {
            let ring = Queue::try_from(ring.state(queue.ring.max_size(), event_index));
            queue.ring = ring.map_err(|_| BadState::Invalid("virtqueue"))?;
        }
        self.interrupt_status.store(saved.interrupt_status, Ordering::SeqCst);
        // KVM delivers an interrupt from a worker thread, which may not have run before the save.
        if saved.interrupt_status != 0 {
            self.irq.write(1).call("raising an interrupt")?;
        }
        Ok(())
    }
}

impl Ring {
    fn of(queue: &Queue) -> Self {
        Self {
            size: queue.size(),
            ready: queue.ready(),
            descriptors: queue.desc_table(),
            available: queue.avail_ring(),
            used: queue.used_ring(),
            next_available: queue.next_avail(),
            next_used: queue.next_used(),
        }
    }

    fn state(&self, max_size: u16, event_idx_enabled: bool) -> QueueState {
        QueueState {
            max_size,
            event_idx_enabled,
            size: self.size,
            ready: self.ready,
            desc_table: self.descriptors,
            avail_ring: self.available,
            used_ring: self.used,
            next_avail: self.next_available,
            next_used: self.next_used,
        }
    }
}
