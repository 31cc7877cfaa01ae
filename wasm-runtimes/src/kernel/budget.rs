//! The job's memory, which its processes, their pipes and the kernel's tables share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rung_wire::Need;

use super::{Error, Result};

/// Counts bytes against the job's limit.
///
/// Going over it climbs. Linux counts only the pages that are touched, and shares those of a fork,
/// so it alone can tell whether the job is out of memory.
pub struct MemoryBudget {
    limit: u64,
    used: AtomicU64,
    peak: AtomicU64,
}

/// Bytes that count against a [`MemoryBudget`] until this is dropped.
pub struct Reservation {
    budget: Arc<MemoryBudget>,
    bytes: u64,
}

impl MemoryBudget {
    pub fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicU64::new(0), peak: AtomicU64::new(0) })
    }

    pub fn reserve(self: &Arc<Self>, bytes: u64) -> Result<Reservation> {
        let mut reservation = Reservation { budget: self.clone(), bytes: 0 };
        reservation.resize(bytes)?;
        Ok(reservation)
    }

    /// Returns the most that has been reserved at once.
    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }
}

impl Reservation {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Changes the reservation to `bytes` in all. Making it smaller never fails.
    pub fn resize(&mut self, bytes: u64) -> Result<()> {
        let budget = &self.budget;
        let used = (budget.used.load(Relaxed) - self.bytes).saturating_add(bytes);
        if bytes > self.bytes && used > budget.limit {
            let reason = "the processes need more memory than the job has in wasm";
            return Err(Error::needs(Need::Memory, reason));
        }
        // A worker has one thread, so nothing comes between the load and the store.
        budget.used.store(used, Relaxed);
        budget.peak.fetch_max(used, Relaxed);
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reservations_share_the_limit_until_they_are_dropped() {
        let budget = MemoryBudget::new(100);
        let first = budget.reserve(60).unwrap();
        let mut second = budget.reserve(40).unwrap();
        assert!(second.resize(41).is_err() && budget.reserve(u64::MAX).is_err());
        drop(first);
        second.resize(90).unwrap();
        assert_eq!((second.bytes(), budget.peak()), (90, 100));
    }
}
