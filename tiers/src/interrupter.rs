//! Interrupting a session's cell from another task.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::{Notify, watch};

/// Does to a session's running cell what Ctrl-C would. Clones reach the same session.
#[derive(Debug, Clone, Default)]
pub struct Interrupter {
    /// What the running program waits on.
    pub(crate) running: Arc<Notify>,
    listeners: watch::Sender<()>,
    stops: Arc<AtomicU64>,
}

/// Remembers whether there has been an interrupt since it began to listen.
#[derive(Debug, Clone)]
pub struct Interrupts(watch::Receiver<()>);

impl Interrupter {
    /// Interrupts the running cell, if there is one. A cell that is climbing ends there.
    pub fn interrupt(&self) {
        self.listeners.send_replace(());
        self.running.notify_waiters();
    }

    /// Ends the running cell's time within a second, and its interpreter with it. Does nothing if
    /// no cell is running.
    pub fn stop(&self) {
        self.stops.fetch_add(1, Ordering::Relaxed);
    }

    /// Returns how many [stops](Self::stop) there have been.
    pub(crate) fn stops(&self) -> u64 {
        self.stops.load(Ordering::Relaxed)
    }

    /// Begins to listen for interrupts.
    pub fn listen(&self) -> Interrupts {
        Interrupts(self.listeners.subscribe())
    }
}

impl Interrupts {
    /// Whether there has been an interrupt.
    pub fn have_come(&self) -> bool {
        self.0.has_changed().unwrap_or(false)
    }

    /// Waits until there has been an interrupt.
    pub async fn wait(mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }
}
