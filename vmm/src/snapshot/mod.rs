//! A paused machine as a file of RAM and a string of bytes.
//!
//! The bytes are [`MAGIC`], the format's version, a [`State`] as [`codec`] lays it out, and a
//! CRC-32 of all that. The checksum only finds damage. A compromised monitor can write any state,
//! so each part is checked by whatever takes it.

mod chips;
mod clock;
mod codec;
mod cpu;
mod msrs;
mod ram;

pub use chips::Chips;
pub use clock::Clock;
pub use codec::Field;
pub(crate) use codec::record;
pub use cpu::{Cpu, XsaveSize};
pub use ram::Pages;

use crate::cpuid::Features;
use crate::memory::HUGE_PAGE;
use crate::{BadState, MAX_VCPUS, MEMORY_BYTES, bus};

const MAGIC: [u8; 8] = *b"rung-vmm";
const VERSION: u32 = 1;

/// The most bytes that a saved state can have.
pub const MAX_STATE_BYTES: usize = 1 << 20;

record! {
    /// All of a machine but its RAM and its disks.
    pub struct State {
        pub memory_bytes: u64,
        pub features: Features,
        pub devices: bus::Saved,
        pub cpus: Vec<Cpu>,
        pub clock: Clock,
        pub chips: Chips,
    }
}

impl State {
    pub fn encode(&self) -> Vec<u8> {
        seal(&self.to_bytes())
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, BadState> {
        let state = Self::from_bytes(unseal(bytes)?)?;
        let bytes = state.memory_bytes;
        if !MEMORY_BYTES.contains(&bytes) || !bytes.is_multiple_of(HUGE_PAGE) {
            return Err(BadState::Invalid("size of RAM"));
        }
        state.vcpus()?;
        state.cpus.iter().try_for_each(Cpu::check)?;
        state.chips.check()?;
        Ok(state)
    }

    pub fn vcpus(&self) -> Result<u8, BadState> {
        let count = u8::try_from(self.cpus.len()).ok();
        let count = count.filter(|count| (1..=MAX_VCPUS).contains(count));
        count.ok_or(BadState::Invalid("number of vCPUs"))
    }
}

/// Puts the header before `body` and the checksum after it.
pub fn seal(body: &[u8]) -> Vec<u8> {
    let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes(), body].concat();
    crc32fast::hash(&bytes).put(&mut bytes);
    bytes
}

/// Returns the body of `bytes`, if its header and checksum are right.
pub fn unseal(bytes: &[u8]) -> Result<&[u8], BadState> {
    if bytes.len() > MAX_STATE_BYTES {
        return Err(BadState::Length);
    }
    let mut rest = bytes.strip_prefix(&MAGIC).ok_or(BadState::Magic)?;
    // The version comes before the checksum, which a later format may compute otherwise.
    match u32::take(&mut rest)? {
        VERSION => {}
        other => return Err(BadState::Version(other)),
    }
    let (body, checksum) = rest.split_last_chunk().ok_or(BadState::Length)?;
    if crc32fast::hash(&bytes[..bytes.len() - checksum.len()]).to_le_bytes() == *checksum {
        Ok(body)
    } else {
        Err(BadState::Checksum)
    }
}

#[cfg(test)]
mod tests;
