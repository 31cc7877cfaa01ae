//! A guest that writes what it likes to one device's registers, rings and buffers.

use std::fs::File;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;

use super::input::FuzzInput;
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
    /// The device that was driven, from 0 to 3: a writable disk, a read-only disk, the console or
    /// the rng.
    pub device: usize,
    /// Whether the device returned a chain.
    pub served: bool,
    /// What ended the input early.
    pub stop: Option<Stop>,
}

/// Drives a device with `bytes`, which must not panic, hang, fail, resize a disk, change a
/// read-only one, or reach a state that cannot be restored.
pub fn devices(bytes: &[u8]) -> Outcome {
    let mut input = FuzzInput(bytes);
    let (host, channel) = UnixStream::pair().unwrap();
    let image = image();
    host.set_nonblocking(true).unwrap();
    let block = |writable| Block::new(Disk { file: image.try_clone().unwrap(), writable }).unwrap();
    let device = input.below(4);
    let (mut driver, queues) = match device {
        WRITABLE_DISK => (Driver::new(block(true)), 1),
        1 => (Driver::new(block(false)), 1),
        2 => (Driver::new(Console::new(channel)), 6),
        _ => (Driver::new(Rng), 1),
    };
    let mut outcome = Outcome { device, served: false, stop: None };
    for _ in 0..MAX_STEPS {
        if input.0.is_empty() || outcome.stop.is_some() {
            break;
        }
        let queue = input.below(queues);
        match input.below(16) {
            0..=9_u8 => guest_action(&mut input, &mut driver, queue),
            10 => use_channel(&mut input, &host),
            11 => outcome.stop = pause(&driver),
            _ => outcome.stop = driver.serve(),
        }
        outcome.served |= driver.returned(queue) > 0;
    }
    outcome.stop = outcome.stop.or_else(|| pause(&driver));
    check_image(&image, device == WRITABLE_DISK);
    outcome
}

/// Performs one action of a guest's. Most are nearly valid, so that they get past the first check.
fn guest_action(input: &mut FuzzInput<'_>, driver: &mut Driver, queue: u32) {
    let places = [BUFFERS, table(queue), available(queue), used(queue), RAM - 16, 0].map(u64::from);
    let address = |input: &mut FuzzInput<'_>| match input.below(8) {
        7_u8 => u64::MAX - input.below::<u64>(256),
        _ => input.near(&places),
    };
    match input.below(24) {
        0 | 1_u8 => {
            let register = input.below::<u32>(0x48) * 4;
            let width = input.pick(&[4, 4, 4, 1, 2, 8]);
            let value = input.near(&[0, 1, 2, 0xf, u64::from(RAM) - 16, u64::MAX]);
            driver.transport.write(register, &value.to_le_bytes()[..width]);
        }
        2 => driver.transport.read(input.below(0x1000), &mut [0; 8][..input.pick(&[4, 1, 2, 8])]),
        3 => {
            // A live queue ignores its registers, so this stops it first.
            let register = input.pick(&[0x80, 0x90, 0xa0, 0x38]);
            let address = address(input);
            let [low, high] = [address & 0xffff_ffff, address >> 32].map(|n| n.try_into().unwrap());
            let writes =
                [(0x30, queue), (0x44, 0), (register, low), (register + 4, high), (0x44, 1)];
            for (register, value) in writes {
                driver.set(register, value);
            }
        }
        4 => {
            let start =
                input.pick(&[available(queue), used(queue), table(queue), BUFFERS, RAM - 512]);
            driver.poke(start + 2 * input.below::<u32>(256), &input.bytes::<2>());
        }
        5 | 6 => {
            let length = input.near(&[0, 1, 16, 48, 513, 1 << 18, 5 << 20, 1 << 31, u32::MAX]);
            let descriptor =
                (address(input), length, input.below(8), input.near(&[0, 1, 2, 3, 16]));
            driver.describe(input.pick(&[table(queue), BUFFERS]), input.below(8), descriptor);
        }
        7 => driver.publish(queue, input.near(&[0, 1, 2, 3, 16])),
        _ => {
            // This header reads as a block request, and its first half as a control message.
            let kind = input.near(&[0_u32, 1, 1, 8]);
            let sector = input.near(&[0, 1, 7, 8, u64::MAX]);
            let event = input.below::<u32>(8) | input.pick(&[1 << 16, 0]);
            let header = [&kind.to_le_bytes()[..], &event.to_le_bytes(), &sector.to_le_bytes()];
            let data = vec![0xee; input.pick(&[0, 3, 512, 1024])];
            driver.offer(queue, &[&header.concat(), &data], &[input.pick(&[0, 12, 512]), 1]);
        }
    }
}

/// Reads, writes or closes the host's end of the channel. These calls may fail, when the socket is
/// full, empty or closed.
fn use_channel(input: &mut FuzzInput<'_>, mut host: &UnixStream) {
    match input.below(16) {
        0..=7_u8 => drop(host.write(&[1; 600])),
        8..=14 => drop(host.read(&mut vec![0; input.pick(&[600, 1 << 16])])),
        _ => drop(host.shutdown(input.pick(&[Shutdown::Read, Shutdown::Write]))),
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
