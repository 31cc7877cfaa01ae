//! Clocks and entropy, and the record of what a program saw of them.
//!
//! The record is for a rerun: in the VM, where `guest/python/rung_cell/readings.py` reads it, or in
//! another interpreter in wasm.

mod replay;

use std::time::{Duration, Instant, SystemTime};

use wasmtime_wasi::p1::types::Errno;

use self::replay::Replay;
pub use self::replay::record;
use super::journal::JournalEntry;
use super::limits::CpuClock;
use super::{Host, Result};

/// The bytes that are kept of each kind. Later readings are not repeated in a rerun.
const MAX_KIND: usize = 2 << 20;
/// Where the monotonic clock starts. Programs take zero to mean long ago.
const UPTIME: i64 = 1_000_000_000;

/// A kind of reading. `python/c/host.h` numbers the clocks in this order.
#[derive(Clone, Copy)]
pub enum Source {
    Wall,
    Monotonic,
    Processor,
    Entropy,
    Sleep,
}

const NAMES: [&str; 5] = ["wall", "monotonic", "processor", "entropy", "sleep"];

pub struct Readings {
    started: Instant,
    /// What the monotonic and the processor clock had reached before then.
    earlier: [i64; 2],
    kept: [Vec<u8>; NAMES.len()],
    replay: Replay,
}

impl Readings {
    pub fn new() -> Self {
        let kept = Default::default();
        Self { started: Instant::now(), earlier: [UPTIME, 0], kept, replay: Replay::default() }
    }

    /// Has a script see again what its abandoned attempt saw, if its `request` brings that.
    pub fn replay_from(&mut self, request: &mut Vec<u8>) {
        let Some(replay) = Replay::take_from(request) else { return };
        if let Some(origin) = replay.origin {
            self.started = Instant::now();
            self.earlier[0] = wall().saturating_sub(origin);
        }
        self.replay = replay;
    }

    pub fn keep(&mut self, source: Source, bytes: &[u8]) {
        let kept = &mut self.kept[source as usize];
        kept.extend(&bytes[..bytes.len().min(MAX_KIND - kept.len())]);
    }

    /// Returns the record so far, in the cell runner's format, and starts afresh.
    pub fn take(&mut self) -> Vec<u8> {
        let origin = (wall() - self.monotonic()).to_le_bytes().to_vec();
        let origin = (!self.kept[Source::Monotonic as usize].is_empty()).then_some(origin);
        let kinds = NAMES.into_iter().zip(std::mem::take(&mut self.kept));
        let mut records = Vec::new();
        for (name, bytes) in kinds.chain(origin.map(|origin| ("origin", origin))) {
            if !bytes.is_empty() {
                records.extend(record(name, &bytes));
            }
        }
        records
    }

    fn processor(&self, cpu: &CpuClock) -> i64 {
        self.earlier[1].saturating_add(cpu.nanos().cast_signed())
    }

    fn monotonic(&self) -> i64 {
        self.earlier[0]
            .saturating_add(self.started.elapsed().as_nanos().try_into().unwrap_or(i64::MAX))
    }
}

fn wall() -> i64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    elapsed.as_nanos().try_into().unwrap_or(i64::MAX)
}

impl Host {
    /// Returns a clock's nanoseconds.
    pub(super) fn read_clock(&mut self, clock: Source) -> i64 {
        self.tree.link.journal.number(|| match clock {
            Source::Wall => wall(),
            Source::Monotonic => self.readings.monotonic(),
            _ => self.readings.processor(&self.cpu),
        })
    }

    /// Returns a clock's nanoseconds to a program that has asked by name, and keeps them.
    pub(super) fn read_recorded_clock(&mut self, clock: Source) -> i64 {
        let replayed = self.readings.replay.next_reading(clock);
        if let (Source::Processor, Some(reading)) = (clock, replayed) {
            self.readings.earlier[1] = reading.saturating_sub(self.cpu.nanos().cast_signed());
        }
        let reading = replayed.unwrap_or_else(|| self.read_clock(clock));
        self.readings.keep(clock, &reading.to_le_bytes());
        reading
    }

    /// Fills a short buffer for a program that has asked for entropy by name, and keeps the bytes.
    pub(super) fn read_recorded_entropy(&mut self, buffer: &mut [u8]) -> Result<()> {
        let replayed = self.readings.replay.fill(Source::Entropy, buffer);
        self.fill_with_entropy(&mut buffer[replayed..])?;
        self.readings.keep(Source::Entropy, buffer);
        Ok(())
    }

    pub(super) fn clocks(&self) -> [i64; 2] {
        [self.readings.monotonic(), self.readings.processor(&self.cpu)]
    }

    /// Lets a new sandbox's clocks go on from another's.
    pub fn continue_clocks(&mut self, from: [i64; 2]) {
        self.readings.earlier = from;
    }

    /// Starts a process's monotonic clock at the time for which its command has run.
    pub fn continue_from_uptime(&mut self, uptime: Duration) {
        let uptime = uptime.as_nanos().try_into().unwrap_or(i64::MAX);
        self.continue_clocks([UPTIME.saturating_add(uptime), 0]);
    }

    /// Fills a buffer that is short enough to hold no other instance up.
    pub(super) fn fill_with_entropy(&mut self, buffer: &mut [u8]) -> Result<()> {
        let journal = &mut self.tree.link.journal;
        if let Some(JournalEntry::Bytes(bytes)) = journal.replay()
            && bytes.len() == buffer.len()
        {
            buffer.copy_from_slice(&bytes);
            return Ok(());
        }
        getrandom::fill(buffer).map_err(|_| Errno::Io)?;
        journal.record(|| JournalEntry::Bytes(buffer.into()));
        Ok(())
    }
}
