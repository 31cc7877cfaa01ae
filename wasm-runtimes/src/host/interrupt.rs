//! Ctrl-C for an instance, and the waits that it ends.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use wiggle::{GuestMemory, GuestPtr};

use super::Host;
use super::journal::{Journal, JournalEntry};

/// An interrupt that the parent has asked for, until the instance has been told.
#[derive(Default)]
pub struct Interrupt {
    pending: AtomicBool,
    raised: Notify,
}

impl Interrupt {
    pub fn raise(&self) {
        self.pending.store(true, Relaxed);
        self.raised.notify_one();
    }

    /// Clears the interrupt, and returns whether it was pending.
    pub fn take(&self) -> bool {
        self.pending.swap(false, Relaxed)
    }

    /// Waits until an interrupt is pending, and leaves it so.
    pub(super) async fn pending(&self) {
        while !self.pending.load(Relaxed) {
            self.raised.notified().await;
        }
    }
}

impl Host {
    /// Does what a signal's handler would, if an interrupt is pending. See `python/c/waits.c`.
    pub(super) fn deliver_interrupt(&mut self, memory: &mut GuestMemory<'_>) {
        if !self.tree.link.interrupt.take() {
            return;
        }
        // The moment cannot be found again.
        self.tree.link.journal = Journal::Off;
        let table = GuestPtr::<u32>::new(self.interrupt_words);
        // A guest that has spoilt the table only goes uninterrupted.
        let _ = (0..3).try_for_each(|index| {
            let word = GuestPtr::<u32>::new(memory.read(table.add(2 * index)?)?);
            memory.write(word, memory.read(word)? | memory.read(table.add(2 * index + 1)?)?)
        });
    }

    /// Waits, and returns the nanoseconds that were left when an interrupt came, or zero.
    pub(super) async fn wait(&mut self, nanoseconds: i64) -> i64 {
        let link = &mut self.tree.link;
        if let Some(JournalEntry::Number(left)) = link.journal.replay() {
            return left;
        }
        let time = Duration::from_nanos(nanoseconds.max(0).cast_unsigned());
        let start = Instant::now();
        // The timer would round a wait of nothing up to a millisecond.
        if !time.is_zero() && timeout(time, link.interrupt.pending()).await.is_ok() {
            return time.saturating_sub(start.elapsed()).as_nanos().try_into().unwrap_or(0).max(1);
        }
        link.journal.record(|| JournalEntry::Number(0));
        0
    }
}
