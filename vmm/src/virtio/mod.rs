//! Virtio 1.x devices on the MMIO transport.
//!
//! Only [`chain`] and [`queue`] touch guest memory. A device sees requests as readers and writers
//! over buffers that are known to be in RAM.

mod block;
mod chain;
mod console;
mod mmio;
mod queue;
mod rng;

#[cfg(any(test, feature = "fuzzing"))]
pub mod driver;
#[cfg(test)]
mod hostile_tests;

use std::os::unix::net::UnixStream;

pub use block::Block;
pub use console::Console;
pub use mmio::{QUEUE_NOTIFY, Saved, Transport};
pub use rng::Rng;

use crate::memory::Memory;
use crate::{BadState, Disk, Error, Fault};
use queue::Virtqueue;

/// Returns a machine's devices, in the order of their slots. The console is first, where the device
/// thread expects it.
pub fn devices(channel: UnixStream, disks: Vec<Disk>) -> crate::Result<Vec<Box<dyn Device>>> {
    let mut devices: Vec<Box<dyn Device>> = vec![Box::new(Console::new(channel)), Box::new(Rng)];
    for disk in disks {
        devices.push(Box::new(Block::new(disk)?));
    }
    Ok(devices)
}

/// What a driver learns about a device before it starts it.
pub struct Description {
    pub name: &'static str,
    /// The device type's number in the virtio specification.
    pub id: u32,
    /// The type's own feature bits. The transport adds those that all types share.
    pub features: u64,
    /// The largest size of each queue, a power of two.
    pub queue_sizes: &'static [u16],
    /// The configuration space, which never changes.
    pub config: Vec<u8>,
}

pub trait Device: Send {
    fn describe(&self) -> Description;

    /// Does the work that can be done now, without waiting for the guest or the channel. There is
    /// a queue for each of the description's sizes.
    fn serve(&mut self, queues: &mut [Virtqueue], memory: &Memory) -> Result<(), DeviceStop>;

    /// Returns the device to its state before any driver used it.
    fn reset(&mut self) {}

    /// Whether the last turn left output from the guest unsent.
    fn has_backlog(&self) -> bool {
        false
    }

    /// Returns what the device remembers between turns.
    fn save(&self) -> Vec<u8> {
        Vec::new()
    }

    /// Restores the device from what [`save`](Self::save) returned.
    fn restore(&mut self, saved: &[u8]) -> Result<(), BadState> {
        if saved.is_empty() { Ok(()) } else { Err(BadState::Length) }
    }
}

/// Why a device cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum DeviceStop {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error("the channel is closed")]
    ChannelClosed,
    #[error(transparent)]
    Failed(#[from] Error),
}
