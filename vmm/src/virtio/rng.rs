//! virtio-rng: entropy from the host's kernel.

use rustix::rand::{GetRandomFlags, getrandom};

use super::queue::Virtqueue;
use super::{Description, Device, DeviceStop};
use crate::error::Call;
use crate::memory::Memory;

/// The most that one request gets. Up to this size, `getrandom` is neither short nor interrupted.
const REQUEST_BYTES: usize = 256;

pub struct Rng;

impl Device for Rng {
    fn describe(&self) -> Description {
        Description { name: "rng", id: 4, features: 0, queue_sizes: &[16], config: Vec::new() }
    }

    fn serve(&mut self, queues: &mut [Virtqueue], memory: &Memory) -> Result<(), DeviceStop> {
        let [queue] = queues else { return Ok(()) };
        while let Some(mut chain) = queue.pop(memory)? {
            let mut bytes = [0; REQUEST_BYTES];
            let wanted = chain.writer.remaining().min(REQUEST_BYTES);
            let count =
                getrandom(&mut bytes[..wanted], GetRandomFlags::empty()).call("getrandom")?;
            chain.writer.write(&bytes[..count])?;
            queue.complete(memory, chain.head, count)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::driver::Driver;
    use super::*;

    #[test]
    fn requests_get_fresh_bytes_up_to_a_limit() {
        let mut driver = Driver::new(Rng);
        let first = driver.request(0, &[], &[10, 22]);
        assert_eq!(first.len(), 32);
        assert_ne!(first, driver.request(0, &[], &[10, 22]));
        assert_eq!(driver.request(0, &[], &[100_000]).len(), REQUEST_BYTES);
    }
}
