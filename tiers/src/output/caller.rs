//! What a job's caller does with its output, which decides what may be cut and what taken back.

use std::sync::Arc;

use tokio::sync::watch;

/// The unwritten bytes at which a job is held up.
const MAX_BACKLOG: usize = 16 << 20;

/// What the caller of a [`Job`](crate::Job) does with its output.
#[derive(Debug, Clone, Default)]
pub enum OutputUse {
    /// The caller reads the outcome, which after a climb has only the rerun's output.
    #[default]
    Collected,
    /// The caller also shows the events as they come, so a rerun that contradicts them fails the job.
    Shown,
    /// The caller writes the events to a terminal, pipe or file, and nothing else. A rerun that contradicts
    /// them fails the job.
    Piped {
        /// What the caller has yet to write. The job waits while that is too much.
        backlog: Backlog,
        /// Whether the policy's `max_output` applies, and fails a job that passes it. If not, the
        /// events have all of the output, and the outcome has its start.
        is_capped: bool,
    },
}

/// Counts the bytes of output that a caller has been given and has yet to write. Clones share it.
#[derive(Debug, Clone, Default)]
pub struct Backlog(Arc<watch::Sender<usize>>);

impl Backlog {
    /// Counts bytes that have begun to wait.
    pub fn add(&self, bytes: usize) {
        self.0.send_modify(|count| *count += bytes);
    }

    /// Counts bytes that have been written or dropped.
    pub fn remove(&self, bytes: usize) {
        self.0.send_modify(|count| *count = count.saturating_sub(bytes));
    }

    /// Waits until more can be taken. A job that `is_ending` gets room for its last output.
    pub(crate) async fn room(&self, is_ending: bool) {
        let most = if is_ending { 2 * MAX_BACKLOG } else { MAX_BACKLOG };
        let _ = self.0.subscribe().wait_for(|count| *count < most).await;
    }
}
