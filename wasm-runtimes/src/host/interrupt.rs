//! Ctrl-C for an instance, and the waits that it ends.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use wiggle::{GuestMemory, GuestPtr};

use super::Host;
use super::journal::{Journal, JournalEntry};

/// The bytes that CPython keeps for each signal: whether it has come, and its handler.
const HANDLER_SIZE: i32 = 8;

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
    /// Does what a signal's handler would, for an interrupt or any caught signal that is pending.
    pub(super) fn deliver_interrupt(&mut self, memory: &mut GuestMemory<'_>) {
        if self.tree.link.interrupt.take() {
            // The moment cannot be found again.
            self.tree.link.journal = Journal::Off;
            self.trip(memory, libc::SIGINT);
        }
        while let Some(signal) = self.process.as_ref().and_then(|it| it.process.signals.take()) {
            self.trip(memory, signal);
        }
    }

    /// Sets the bits that the guest's table lists. See `python/c/waits.c`.
    fn trip(&self, memory: &mut GuestMemory<'_>, signal: i32) {
        let table = GuestPtr::<u32>::new(self.interrupt_words);
        // The first word is that of `SIGINT` in CPython's array of handlers.
        let distances = [(signal - libc::SIGINT) * HANDLER_SIZE, 0, 0];
        // A guest that has spoilt the table only goes uninterrupted.
        let _ = (0..).zip(distances).try_for_each(|(index, distance)| {
            let address: u32 = memory.read(table.add(2 * index)?)?;
            let word = GuestPtr::<u32>::new(address.wrapping_add_signed(distance));
            memory.write(word, memory.read(word)? | memory.read(table.add(2 * index + 1)?)?)
        });
    }

    /// Waits, and returns the nanoseconds that were left when an interrupt or a signal came, or zero.
    pub(super) async fn wait(&mut self, nanoseconds: i64) -> i64 {
        let link = &mut self.tree.link;
        if let Some(JournalEntry::Number(left)) = link.journal.replay() {
            return left;
        }
        let time = Duration::from_nanos(nanoseconds.max(0).cast_unsigned());
        let start = Instant::now();
        let interrupted = async {
            let Some(attached) = &self.process else { return link.interrupt.pending().await };
            let _ = attached.process.signals.interruptible(link.interrupt.pending()).await;
        };
        // The timer would round a wait of nothing up to a millisecond.
        if !time.is_zero() && timeout(time, interrupted).await.is_ok() {
            return time.saturating_sub(start.elapsed()).as_nanos().try_into().unwrap_or(0).max(1);
        }
        link.journal.record(|| JournalEntry::Number(0));
        0
    }
}
