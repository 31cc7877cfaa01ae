//! A virtqueue that hands out checked chains, and only so many in one turn.

use virtio_queue::{Queue, QueueOwnedT, QueueT};

use super::chain::Chain;
use crate::Fault;
use crate::memory::Memory;

/// How many bytes of chains a queue hands out in a turn. A guest that refills its queue as fast as
/// it is served must not keep the other devices, or the order to stop, waiting.
const TURN_BYTES: usize = 4 << 20;
/// What each chain costs on top of its bytes, which allows 256 empty ones in a turn.
const CHAIN_COST: usize = TURN_BYTES / 256;

pub struct Virtqueue {
    /// The registers and positions, which the transport sets.
    pub ring: Queue,
    spent: usize,
    completed: bool,
}

impl Virtqueue {
    /// Returns a queue of at most `size` entries. If that is no power of two, the driver finds no
    /// queue.
    pub fn new(size: u16) -> Self {
        Self { ring: Queue::new(size).unwrap_or_default(), spent: 0, completed: false }
    }

    /// Returns the next chain. After `None`, either the guest will ring for the next one, or the
    /// turn [`is_spent`](Self::is_spent).
    pub fn pop<'m>(&mut self, memory: &'m Memory) -> Result<Option<Chain<'m>>, Fault> {
        if !self.ring.ready() || self.is_spent() {
            return Ok(None);
        }
        let mut next = self.ring.iter(memory).map_err(|_| Fault::BadRing)?.next();
        // A chain may have come after the look, and before the guest saw that it must ring.
        if next.is_none() && self.ring.enable_notification(memory).map_err(|_| Fault::BadRing)? {
            next = Some(self.ring.pop_descriptor_chain(memory).ok_or(Fault::BadRing)?);
        }
        let Some(descriptors) = next else { return Ok(None) };
        let chain = Chain::check(descriptors, memory)?;
        self.spent += CHAIN_COST + chain.reader.remaining() + chain.writer.remaining();
        Ok(Some(chain))
    }

    /// Makes the chain that was popped last the next one again. The guest need not ring for any
    /// after it, so the device must have a reason of its own to come back.
    pub fn put_back(&mut self) {
        self.ring.go_to_previous_position();
        // Another turn now would only block again.
        self.spent = 0;
    }

    /// Returns a chain to the guest, with `written` bytes in it.
    pub fn complete(&mut self, memory: &Memory, head: u16, written: usize) -> Result<(), Fault> {
        let written = u32::try_from(written).map_err(|_| Fault::ChainTooLarge)?;
        self.completed = true;
        self.ring.add_used(memory, head, written).map_err(|_| Fault::BadRing)
    }

    /// Whether this turn is used up, so that chains may be left for another.
    pub fn is_spent(&self) -> bool {
        self.spent >= TURN_BYTES
    }

    /// Ends the turn, and returns whether the guest wants an interrupt for it.
    pub fn end_turn(&mut self, memory: &Memory) -> Result<bool, Fault> {
        self.spent = 0;
        Ok(std::mem::take(&mut self.completed)
            && self.ring.needs_notification(memory).map_err(|_| Fault::BadRing)?)
    }
}
