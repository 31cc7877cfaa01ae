//! What the devices do with chains, rings and register writes that no driver would make.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use super::driver::{BUFFERS, Descriptor, Driver, INDIRECT, NEXT, RAM, WRITE, available, table};
use super::{Block, Console, Rng};
use crate::{Disk, Fault, Stop};

const AT: u64 = BUFFERS as u64;

fn fault(driver: &Driver) -> Option<Fault> {
    driver.serve().map(|stop| match stop {
        Stop::GuestFault { fault, .. } => fault,
        other => panic!("{other}"),
    })
}

#[test]
fn a_malformed_chain_is_named_and_not_served() {
    let cases: [(&[Descriptor], Fault); 10] = [
        (&[(AT, 1, WRITE | NEXT, 0)], Fault::BrokenChain),
        (&[(AT, 1, WRITE | NEXT, 16)], Fault::BrokenChain),
        (&[(AT, 1, WRITE | NEXT, 1), (AT, 1, 0, 0)], Fault::BufferOrder),
        (&[(u64::from(RAM) - 1, 2, WRITE, 0)], Fault::BufferOutsideRam),
        (&[(u64::MAX, 2, WRITE, 0)], Fault::BufferOutsideRam),
        (&[(AT, u32::MAX, WRITE, 0)], Fault::ChainTooLarge),
        (&[(AT, 40 << 20, NEXT, 1), (AT, 40 << 20, WRITE, 0)], Fault::ChainTooLarge),
        (&[(table(0).into(), 16, INDIRECT, 0)], Fault::BrokenChain),
        (&[(u64::MAX - 15, 32, INDIRECT, 0)], Fault::BrokenChain),
        // The longest indirect table there can be, in which the second entry leads to itself.
        (
            &[(u64::from(table(0)) + 16, 0xf_fff0, INDIRECT, 0), (AT, 0, NEXT, 0)],
            Fault::ChainTooLarge,
        ),
    ];
    for (descriptors, expected) in cases {
        let mut driver = Driver::new(Rng);
        (0..).zip(descriptors).for_each(|(index, each)| driver.describe(table(0), index, *each));
        driver.publish(0, 0);
        assert_eq!((fault(&driver), driver.returned(0)), (Some(expected), 0), "{descriptors:x?}");
    }
}

#[test]
fn a_ring_that_is_overfull_or_outside_ram_is_a_fault() {
    let driver = Driver::new(Rng);
    driver.poke(available(0) + 2, &17_u16.to_le_bytes());
    assert_eq!(fault(&driver), Some(Fault::BadRing));

    for register in [0x94, 0xa4] {
        let mut driver = Driver::new(Rng);
        let writes = [(0x30, 0), (0x44, 0), (register, u32::MAX), (0x44, 1)];
        writes.into_iter().for_each(|(register, value)| driver.set(register, value));
        driver.offer(0, &[], &[8]);
        assert_eq!(fault(&driver), Some(Fault::BadRing));
    }
}

/// A seeded xorshift generator.
struct Dice(u64);

impl Dice {
    fn below<T: TryFrom<u64>>(&mut self, limit: u64) -> T {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        T::try_from(self.0 % limit).ok().unwrap()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below::<usize>(choices.len() as u64)]
    }

    /// One thing that a guest might do. Most are nearly right, so that they get past the first check.
    fn meddle(&mut self, driver: &mut Driver, queue: u32) {
        match self.below(12) {
            0 => {
                let (register, width) =
                    (self.below::<u32>(0x48) * 4, self.pick(&[1, 2, 4, 4, 4, 8]));
                let any = self.below(u64::MAX);
                let value: u64 = self.pick(&[0, 1, 2, 0xf, u64::from(RAM) - 16, u64::MAX, any]);
                driver.transport.write(register, &value.to_le_bytes()[..width]);
                driver.transport.read(self.below(0x1000), &mut [0; 8][..width]);
            }
            1 => driver.poke(available(queue) + self.below::<u32>(32), &[self.below(256)]),
            2 => {
                let address = self.pick(&[AT, table(queue).into(), (RAM - 8).into(), u64::MAX]);
                let length = self.pick(&[0, 1, 16, 48, 513, 1 << 31, u32::MAX]);
                let descriptor = (address, length, self.below(8), self.below(10));
                driver.describe(table(queue), self.below(8), descriptor);
                driver.publish(queue, self.below(10));
            }
            _ => {
                // It reads as a block request, and its first half as a control message.
                let sector = self.pick(&[0, 1, 7, 8, u64::MAX]);
                let (kind, event) = (self.pick(&[0, 1, 1, 8]), self.below::<u32>(8) | 1 << 16);
                let header =
                    [&u32::to_le_bytes(kind)[..], &event.to_le_bytes(), &sector.to_le_bytes()];
                let data = vec![0xee; self.pick(&[0, 3, 512, 1024])];
                driver.offer(queue, &[&header.concat(), &data], &[self.pick(&[0, 12, 512]), 1]);
            }
        }
    }
}

#[test]
fn random_input_neither_panics_nor_hangs_nor_writes_where_it_may_not() {
    let image = tempfile::NamedTempFile::new().unwrap();
    let (mut served, mut faults) = ([0; 4], [0; 4]);
    for seed in 1..=2000_u64 {
        let mut dice = Dice(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let (mut host, channel) = UnixStream::pair().unwrap();
        host.set_nonblocking(true).unwrap();
        host.write_all(&[1; 4096]).unwrap();
        image.reopen().unwrap().write_all(&[7; 4096]).unwrap();
        let block =
            |writable| Block::new(Disk { file: image.reopen().unwrap(), writable }).unwrap();
        let kind: usize = dice.below(4);
        let (mut driver, queues) = match kind {
            0 => (Driver::new(block(true)), 1),
            1 => (Driver::new(block(false)), 1),
            2 => (Driver::new(Console::new(channel)), 6),
            _ => (Driver::new(Rng), 1),
        };
        for _ in 0..60 {
            let queue = dice.below(queues);
            dice.meddle(&mut driver, queue);
            if fault(&driver).is_some() {
                faults[kind] += 1;
                break;
            }
            served[kind] += u32::from(driver.returned(queue) > 0);
            let _ = host.read(&mut [0; 600]);
        }
        let after = std::fs::read(&image).unwrap();
        assert_eq!(after.len(), 4096, "seed {seed}");
        assert!(kind == 0 || after == [7; 4096], "seed {seed}");
    }
    // Input that every device refuses at once, or never, would test little.
    assert!(served.iter().chain(&faults).all(|count| *count > 100), "{served:?} {faults:?}");
}
