//! A count of things that are under way.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Counts the [`InUse`] guards that it has given out and that are still held.
#[derive(Default)]
pub struct UseCounter(Arc<AtomicUsize>);

/// Counts as one use of a [`UseCounter`], until it is dropped.
pub struct InUse(Arc<AtomicUsize>);

impl UseCounter {
    /// Adds a use.
    pub fn enter(&self) -> InUse {
        self.0.fetch_add(1, SeqCst);
        InUse(self.0.clone())
    }

    /// Returns the number of uses.
    pub fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
