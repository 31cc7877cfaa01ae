//! A guest that writes what it likes to one device's registers, rings and buffers.

use std::fs::File;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;

use super::dice::Dice;
use super::{IMAGE, image};
use crate::snapshot::Field;
use crate::virtio::driver::{BUFFERS, Driver, RAM, available, table, used};
use crate::virtio::{Block, Console, Rng, Saved};
use crate::{Disk, Stop};

const MAX_STEPS: usize = 300;
const WRITABLE_DISK: usize = 0;

/// How far an input got.
#[derive(Debug)]
pub struct Outcome {
    /// A writable disk, a read-only disk, the console or the rng, from 0 to 3.
    pub device: usize,
    /// Whether the device returned a chain.
    pub served: bool,
    /// What ended the input early.
    pub stop: Option<Stop>,
}

/// Plays `input` to a device, which must not panic, hang, fail, resize a disk, change a read-only one,
/// or reach a state that cannot be restored.
pub fn devices(input: &[u8]) -> Outcome {
    let mut dice = Dice(input);
    let ((host, channel), image) = (UnixStream::pair().unwrap(), image());
    host.set_nonblocking(true).unwrap();
    let block = |writable| Block::new(Disk { file: image.try_clone().unwrap(), writable }).unwrap();
    let device = dice.below(4);
    let (mut driver, queues) = match device {
        WRITABLE_DISK => (Driver::new(block(true)), 1),
        1 => (Driver::new(block(false)), 1),
        2 => (Driver::new(Console::new(channel)), 6),
        _ => (Driver::new(Rng), 1),
    };
    let mut outcome = Outcome { device, served: false, stop: None };
    for _ in 0..MAX_STEPS {
        if dice.0.is_empty() || outcome.stop.is_some() {
            break;
        }
        let queue = dice.below(queues);
        match dice.below(16) {
            0..=9_u8 => meddle(&mut dice, &mut driver, queue),
            10 => use_channel(&mut dice, &host),
            11 => outcome.stop = pause(&driver),
            _ => outcome.stop = driver.serve(),
        }
        outcome.served |= driver.returned(queue) > 0;
    }
    outcome.stop = outcome.stop.or_else(|| pause(&driver));
    check_image(&image, device == WRITABLE_DISK);
    outcome
}

/// One thing that a guest might do. Most are nearly right, so that they get past the first check.
fn meddle(dice: &mut Dice<'_>, driver: &mut Driver, queue: u32) {
    let places = [BUFFERS, table(queue), available(queue), used(queue), RAM - 16, 0].map(u64::from);
    let address = |dice: &mut Dice<'_>| match dice.below(8) {
        7_u8 => u64::MAX - dice.below::<u64>(256),
        _ => dice.near(&places),
    };
    match dice.below(24) {
        0 | 1_u8 => {
            let (register, width) = (dice.below::<u32>(0x48) * 4, dice.pick(&[4, 4, 4, 1, 2, 8]));
            let value = dice.near(&[0, 1, 2, 0xf, u64::from(RAM) - 16, u64::MAX]);
            driver.transport.write(register, &value.to_le_bytes()[..width]);
        }
        2 => driver.transport.read(dice.below(0x1000), &mut [0; 8][..dice.pick(&[4, 1, 2, 8])]),
        3 => {
            // A live queue ignores its registers, so this stops it first.
            let (register, address) = (dice.pick(&[0x80, 0x90, 0xa0, 0x38]), address(dice));
            let [low, high] = [address & 0xffff_ffff, address >> 32].map(|n| n.try_into().unwrap());
            let writes =
                [(0x30, queue), (0x44, 0), (register, low), (register + 4, high), (0x44, 1)];
            writes.into_iter().for_each(|(register, value)| driver.set(register, value));
        }
        4 => {
            let start =
                dice.pick(&[available(queue), used(queue), table(queue), BUFFERS, RAM - 512]);
            driver.poke(start + 2 * dice.below::<u32>(256), &dice.bytes::<2>());
        }
        5 | 6 => {
            let length = dice.near(&[0, 1, 16, 48, 513, 1 << 18, 5 << 20, 1 << 31, u32::MAX]);
            let descriptor = (address(dice), length, dice.below(8), dice.near(&[0, 1, 2, 3, 16]));
            driver.describe(dice.pick(&[table(queue), BUFFERS]), dice.below(8), descriptor);
        }
        7 => driver.publish(queue, dice.near(&[0, 1, 2, 3, 16])),
        _ => {
            // It reads as a block request, and its first half as a control message.
            let (kind, sector) = (dice.near(&[0_u32, 1, 1, 8]), dice.near(&[0, 1, 7, 8, u64::MAX]));
            let event = dice.below::<u32>(8) | dice.pick(&[1 << 16, 0]);
            let header = [&kind.to_le_bytes()[..], &event.to_le_bytes(), &sector.to_le_bytes()];
            let data = vec![0xee; dice.pick(&[0, 3, 512, 1024])];
            driver.offer(queue, &[&header.concat(), &data], &[dice.pick(&[0, 12, 512]), 1]);
        }
    }
}

/// The host's part. Its calls fail when the socket is full, empty or closed, as they may.
fn use_channel(dice: &mut Dice<'_>, mut host: &UnixStream) {
    match dice.below(16) {
        0..=7_u8 => drop(host.write(&[1; 600])),
        8..=14 => drop(host.read(&mut vec![0; dice.pick(&[600, 1 << 16])])),
        _ => drop(host.shutdown(dice.pick(&[Shutdown::Read, Shutdown::Write]))),
    }
}

/// Does to the device what a pause, a save and a restore do, which must leave it as it was.
fn pause(driver: &Driver) -> Option<Stop> {
    let stop = driver.transport.drain().unwrap();
    if stop.is_none() {
        let saved = driver.transport.save().to_bytes();
        driver.set(0x70, 0);
        driver.transport.restore(&Saved::from_bytes(&saved).unwrap()).unwrap();
        assert_eq!(driver.transport.save().to_bytes(), saved);
    }
    stop
}

fn check_image(image: &File, writable: bool) {
    let mut after = [0; IMAGE.len() + 1];
    assert_eq!(image.read_at(&mut after, 0).unwrap(), IMAGE.len());
    assert!(writable || after[..IMAGE.len()] == IMAGE);
}
