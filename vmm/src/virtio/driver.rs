//! A guest's driver, for tests and fuzzers. It goes through the registers and rings, with the
//! offsets of the specification written out afresh, and needs no KVM.

#![allow(clippy::unwrap_used, reason = "this is test code")]
#![cfg_attr(not(test), allow(dead_code, reason = "a fuzzer needs less of it than the tests"))]

use std::collections::VecDeque;

use vm_memory::{Bytes, GuestAddress};
use vmm_sys_util::eventfd::{EFD_NONBLOCK, EventFd};

use super::{Device, Transport};
use crate::Stop;
use crate::memory::Memory;

pub const RAM: u32 = 96 << 20;
/// Rings are below this address, and buffers above.
pub const BUFFERS: u32 = 1 << 20;

pub const NEXT: u16 = 1;
pub const WRITE: u16 = 2;
pub const INDIRECT: u16 = 4;

/// Address, length, flags and next index.
pub type Descriptor = (u64, u32, u16, u16);

pub struct Driver {
    pub transport: Transport,
    memory: Memory,
    doorbell: EventFd,
    irq: EventFd,
    rings: Vec<Ring>,
    free: u32,
}

#[derive(Default)]
struct Ring {
    size: u16,
    descriptors: u16,
    offered: u16,
    taken: u16,
    /// The head and the writable buffers of each chain that is with the device.
    pending: VecDeque<(u16, Vec<(u32, u32)>)>,
}

pub fn table(queue: u32) -> u32 {
    (queue + 1) << 16
}

pub fn available(queue: u32) -> u32 {
    table(queue) + 0x2000
}

pub fn used(queue: u32) -> u32 {
    table(queue) + 0x4000
}

impl Driver {
    /// Starts `device`, with every queue at its largest.
    pub fn new(device: impl Device + 'static) -> Self {
        let memory = Memory::from_ranges(&[(GuestAddress(0), RAM as usize)]).unwrap();
        let [doorbell, irq] = [(); 2].map(|()| EventFd::new(EFD_NONBLOCK).unwrap());
        let [its_doorbell, its_irq] = [&doorbell, &irq].map(|event| event.try_clone().unwrap());
        let transport = Transport::new(Box::new(device), memory.clone(), its_doorbell, its_irq);
        let mut driver =
            Self { transport, memory, doorbell, irq, rings: Vec::new(), free: BUFFERS };
        driver.negotiate(driver.get(0x10), 1);
        for queue in 0.. {
            driver.set(0x30, queue);
            let size = driver.get(0x34);
            if size == 0 {
                break;
            }
            driver.set(0x38, size);
            driver.set(0x80, table(queue));
            driver.set(0x90, available(queue));
            driver.set(0xa0, used(queue));
            driver.set(0x44, 1);
            driver.rings.push(Ring { size: size.try_into().unwrap(), ..Ring::default() });
        }
        driver.set(0x70, 0xf);
        driver
    }

    pub fn negotiate(&self, low: u32, high: u32) {
        let writes = [(0x70, 3), (0x24, 0), (0x20, low), (0x24, 1), (0x20, high), (0x70, 0xb)];
        for (register, value) in writes {
            self.set(register, value);
        }
    }

    pub fn get(&self, register: u32) -> u32 {
        let mut word = [0; 4];
        self.transport.read(register, &mut word);
        u32::from_le_bytes(word)
    }

    pub fn set(&self, register: u32, value: u32) {
        self.transport.write(register, &value.to_le_bytes());
    }

    pub fn serve(&self) -> Option<Stop> {
        self.transport.serve().unwrap()
    }

    /// Whether an interrupt came since the last call.
    pub fn interrupted(&self) -> bool {
        self.irq.read().is_ok()
    }

    /// Whether the doorbell rang since the last call.
    pub fn rang(&self) -> bool {
        self.doorbell.read().is_ok()
    }

    pub fn poke(&self, address: u32, bytes: &[u8]) {
        self.memory.write_slice(bytes, GuestAddress(address.into())).unwrap();
    }

    fn peek(&self, address: u32, length: u32) -> Vec<u8> {
        let mut bytes = vec![0; length as usize];
        self.memory.read_slice(&mut bytes, GuestAddress(address.into())).unwrap();
        bytes
    }

    fn word(&self, address: u32) -> u32 {
        u32::from_le_bytes(self.peek(address, 4).try_into().unwrap())
    }

    /// Returns the last byte of the last buffer that was offered.
    pub fn last_byte(&self) -> u8 {
        self.peek(self.free - 1, 1)[0]
    }

    pub fn describe(&self, table: u32, index: u16, (address, length, flags, next): Descriptor) {
        let fields = [
            &address.to_le_bytes()[..],
            &length.to_le_bytes(),
            &flags.to_le_bytes(),
            &next.to_le_bytes(),
        ];
        self.poke(table + 16 * u32::from(index), &fields.concat());
    }

    /// Makes the chain at `head` available.
    pub fn publish(&mut self, queue: u32, head: u16) {
        let ring = &mut self.rings[queue as usize];
        let place = u32::from(ring.offered % ring.size);
        ring.offered = ring.offered.wrapping_add(1);
        let offered = ring.offered;
        self.poke(available(queue) + 4 + 2 * place, &head.to_le_bytes());
        self.poke(available(queue) + 2, &offered.to_le_bytes());
    }

    /// Offers a chain of the buffers in `data`, and then writable ones of the sizes in `room`.
    pub fn offer(&mut self, queue: u32, data: &[&[u8]], room: &[u32]) {
        let readable = data.iter().map(|bytes| (*bytes, u32::try_from(bytes.len()).unwrap(), 0));
        let mut buffers =
            readable.chain(room.iter().map(|size| (&[][..], *size, WRITE))).peekable();
        let Ring { size, descriptors: head, .. } = self.rings[queue as usize];
        let mut index = head;
        let mut writable = Vec::new();
        while let Some((bytes, length, flags)) = buffers.next() {
            // A byte apart, so that an overrun does not land in the right place.
            let address = self.free + 1;
            self.free = address + length;
            self.poke(address, bytes);
            if flags == WRITE {
                writable.push((address, length));
            }
            let flags = flags | if buffers.peek().is_some() { NEXT } else { 0 };
            self.describe(table(queue), index, (address.into(), length, flags, (index + 1) % size));
            index = (index + 1) % size;
        }
        let ring = &mut self.rings[queue as usize];
        ring.descriptors = index;
        ring.pending.push_back((head, writable));
        self.publish(queue, head);
    }

    /// Returns how many chains the device has returned, modulo 2^16.
    pub fn returned(&self, queue: u32) -> u32 {
        self.word(used(queue)) >> 16
    }

    /// Returns what the device wrote into the next chain that it has returned.
    pub fn take(&mut self, queue: u32) -> Option<Vec<u8>> {
        let returned = self.returned(queue);
        let ring = &mut self.rings[queue as usize];
        if returned == u32::from(ring.taken) {
            return None;
        }
        let entry = used(queue) + 4 + 8 * u32::from(ring.taken % ring.size);
        ring.taken += 1;
        let (head, writable) = ring.pending.pop_front().unwrap();
        assert_eq!(self.word(entry), u32::from(head));
        let room: Vec<_> =
            writable.iter().flat_map(|(at, length)| self.peek(*at, *length)).collect();
        Some(room[..self.word(entry + 4) as usize].to_vec())
    }

    /// Offers a chain, which the device must return in one turn.
    pub fn request(&mut self, queue: u32, data: &[&[u8]], room: &[u32]) -> Vec<u8> {
        self.offer(queue, data, room);
        assert_eq!(self.serve(), None);
        self.take(queue).unwrap()
    }
}
