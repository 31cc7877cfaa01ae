//! Interrupting a session's cell from another task.

use std::sync::Arc;

use tokio::sync::Notify;

/// Does to a session's running cell what Ctrl-C would. Clones reach the same session.
#[derive(Debug, Clone, Default)]
pub struct Interrupter(pub(crate) Arc<Notify>);

impl Interrupter {
    /// Does nothing if no cell's own code is running.
    pub fn interrupt(&self) {
        self.0.notify_waiters();
    }
}
