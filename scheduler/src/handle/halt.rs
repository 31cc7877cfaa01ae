//! Ending a live session's cells within a bounded time, so that it can be paused.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::{NAGGING, SessionHandle};

/// How long a sandbox has to end its interpreter, before the sandbox itself is dropped.
const STOPPING: Duration = Duration::from_secs(5);

/// What [`SessionHandle::halt`] shares with the session's orders.
#[derive(Default)]
pub struct Halts {
    count: AtomicU64,
    given_up: Notify,
    has_lost_variables: AtomicBool,
    has_lost_sandbox: AtomicBool,
}

impl Halts {
    /// How many there have been.
    pub fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    pub fn note_lost_variables(&self) {
        self.has_lost_variables.store(true, SeqCst);
    }

    /// Waits until a halt gives up on the running order, whose work must then be dropped.
    pub async fn given_up(&self) {
        self.given_up.notified().await;
        self.has_lost_sandbox.store(true, SeqCst);
    }
}

impl SessionHandle {
    /// Ends the running cell, and refuses those that are queued. A cell that ignores interrupts for
    /// `grace` loses its interpreter, or its sandbox if that cannot be ended. The workspace stays.
    pub async fn halt(&self, grace: Duration) {
        let halts = &self.0.halts;
        halts.count.fetch_add(1, SeqCst);
        let start = Instant::now();
        let mut settled = pin!(self.settled());
        loop {
            if start.elapsed() < grace {
                self.interrupt();
            } else if start.elapsed() < grace + STOPPING {
                self.0.interrupter.stop();
            } else {
                halts.given_up.notify_waiters();
            }
            if timeout(NAGGING, &mut settled).await.is_ok() {
                return;
            }
        }
    }

    /// Whether a [halt](Self::halt) has cost it its interpreter, since this was last asked.
    pub fn take_lost_variables(&self) -> bool {
        self.0.halts.has_lost_variables.swap(false, SeqCst)
    }

    /// Whether a [halt](Self::halt) has cost it its whole sandbox, since this was last asked.
    pub fn take_lost_sandbox(&self) -> bool {
        self.0.halts.has_lost_sandbox.swap(false, SeqCst)
    }
}
