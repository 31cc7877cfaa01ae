//! Keeping work that waits for a disk from holding up the runtime's other tasks.

use tokio::runtime::{Handle, RuntimeFlavor};

use crate::{Doing, Result};

/// Runs `work` on a blocking thread, within the caller's tracing span.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = tracing::Span::current();
    let task = tokio::task::spawn_blocking(move || span.in_scope(work));
    task.await.doing("finish with the disk")?
}

/// Runs `work` on this thread, after moving the runtime's other tasks to another.
///
/// Unlike [`blocking`], it can borrow, cannot be cancelled half way, and does not wait for another
/// thread to wake, so it suits a guest's many small file requests. A runtime with only one thread,
/// such as that of `rung run`, has nowhere to move its tasks, and they wait.
pub fn block_in_place<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn other_tasks_run_while_one_waits() {
        let waiting = tokio::spawn(async {
            let (sender, receiver) = mpsc::channel();
            tokio::spawn(async move { sender.send(()) });
            block_in_place(|| receiver.recv_timeout(Duration::from_secs(30)))
        });
        waiting.await.unwrap().unwrap();
    }

    #[tokio::test]
    async fn a_runtime_with_one_thread_does_the_work_itself() {
        assert_eq!(block_in_place(|| 1), 1);
    }
}
