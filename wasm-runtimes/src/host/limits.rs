//! An instance's memory and processor time.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use wasmtime::ResourceLimiter;

use crate::kernel::{self, Reservation};

/// Caps what an instance adds to the memory that it starts with, which it shares with the snapshot.
pub struct MemoryLimit {
    limit: u64,
    grown: u64,
    refused: bool,
    /// The instance's part of the job's memory, while it shares that with other processes.
    part: Option<Reservation>,
}

impl MemoryLimit {
    pub fn new(limit: u64) -> Self {
        Self { limit, grown: 0, refused: false, part: None }
    }

    /// Starts the count afresh, for a new instance.
    pub fn reset(&mut self) {
        self.grown = 0;
        self.refused = false;
    }

    /// Changes the cap on further growth.
    pub fn set(&mut self, limit: u64) {
        self.limit = limit;
    }

    /// Adds what the instance has grown by to `part`, and all that it grows by from now on.
    pub fn share(&mut self, mut part: Reservation) -> kernel::Result<()> {
        part.resize(part.bytes() + self.grown)?;
        self.part = Some(part);
        Ok(())
    }

    pub fn stop_sharing(&mut self) {
        self.part = None;
    }

    /// Returns the most that the memory has grown by, which is its present growth: it never shrinks.
    pub fn peak(&self) -> u64 {
        self.grown
    }

    pub fn was_refused(&self) -> bool {
        self.refused
    }
}

impl ResourceLimiter for MemoryLimit {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        // The snapshot is shared, and a GC heap's first page holds one small exception.
        if from == 0 {
            return Ok(true);
        }
        let more = (to - from) as u64;
        let grown = self.grown.saturating_add(more);
        let is_over_part = |part: &mut Reservation| part.resize(part.bytes() + more).is_err();
        if grown > self.limit || self.part.as_mut().is_some_and(is_over_part) {
            self.refused = true;
            return Ok(false);
        }
        self.grown = grown;
        Ok(true)
    }

    fn table_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        // The pool bounds tables.
        Ok(true)
    }
}

/// Caps all of a command's memories and tables together, from their first byte.
pub struct CommandLimits(pub MemoryLimit);

impl CommandLimits {
    pub fn new(limit: u64) -> Self {
        Self(MemoryLimit::new(limit))
    }

    /// Grants `bytes` more if the limit allows. `fits` is whether the memory or table can hold them.
    fn take(&mut self, bytes: usize, fits: bool) -> bool {
        let Self(MemoryLimit { limit, grown, refused, .. }) = self;
        let sum = grown.saturating_add(bytes as u64);
        *refused |= sum > *limit;
        let is_granted = fits && sum <= *limit;
        if is_granted {
            *grown = sum;
        }
        is_granted
    }
}

impl ResourceLimiter for CommandLimits {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        most: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(self.take(to - from, to <= most.unwrap_or(1 << 32)))
    }

    fn table_growing(
        &mut self,
        from: usize,
        to: usize,
        most: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let bytes = (to - from).saturating_mul(size_of::<usize>());
        Ok(self.take(bytes, most.is_none_or(|most| to <= most)))
    }

    fn instances(&self) -> usize {
        1000
    }

    fn tables(&self) -> usize {
        1000
    }

    // Each takes over 4 GiB of addresses.
    fn memories(&self) -> usize {
        64
    }
}

/// The processor time of one instance, on a thread that it shares with others.
#[derive(Default)]
pub struct CpuClock {
    finished_turns: AtomicU64,
    /// The thread's clock when the present turn began, or zero between turns.
    turn_began: AtomicU64,
}

impl CpuClock {
    /// Counts `turn` as this instance's time.
    pub fn measure<T>(&self, turn: impl FnOnce() -> T) -> T {
        self.turn_began.store(thread_nanos(), Relaxed);
        let result = turn();
        self.finished_turns.store(self.nanos(), Relaxed);
        self.turn_began.store(0, Relaxed);
        result
    }

    pub fn nanos(&self) -> u64 {
        let present = match self.turn_began.load(Relaxed) {
            0 => 0,
            began => thread_nanos() - began,
        };
        self.finished_turns.load(Relaxed) + present
    }

    pub fn used(&self) -> Duration {
        Duration::from_nanos(self.nanos())
    }
}

fn thread_nanos() -> u64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    (time.tv_sec * 1_000_000_000 + time.tv_nsec).cast_unsigned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_exception_does_not_reset_the_count() {
        let mut limit = MemoryLimit::new(100);
        let mut grows = |from, to| limit.memory_growing(from, to, None).unwrap();
        assert!(grows(0, 1000) && grows(1000, 1080));
        assert!(grows(0, 10));
        assert!(!grows(1080, 1110));
        assert_eq!((limit.peak(), limit.was_refused()), (80, true));
        limit.reset();
        assert_eq!((limit.peak(), limit.was_refused()), (0, false));
    }
}
