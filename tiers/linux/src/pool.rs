//! Sandboxes that have been started ahead of their jobs. Each is given out once.

use std::collections::VecDeque;

use parking_lot::Mutex;
use rung_tiers::Result;
use tokio::task::JoinSet;

/// The kinds that are kept warm: those that were asked for last.
const KINDS: usize = 4;

/// The start of one sandbox, which ends if this is dropped. It yields `None` if it failed.
type Starting<T> = JoinSet<Option<T>>;

pub struct Pool<T>(Mutex<State<T>>);

struct State<T> {
    size: usize,
    kinds: VecDeque<(String, VecDeque<Starting<T>>)>,
}

impl<T: Send + 'static> Pool<T> {
    pub fn new(size: usize) -> Self {
        Self(Mutex::new(State { size, kinds: VecDeque::new() }))
    }

    /// Sets how many sandboxes of each kind are kept.
    pub fn resize(&self, size: usize) {
        let mut state = self.0.lock();
        state.size = size;
        for (_, waiting) in &mut state.kinds {
            waiting.truncate(size);
        }
    }

    /// Returns the sandbox of `kind` that was started first, if there is one and it came up.
    pub async fn take(&self, kind: &str) -> Option<T> {
        let mut starting =
            self.0.lock().kinds.iter_mut().find(|(name, _)| name == kind)?.1.pop_front()?;
        starting.join_next().await?.ok()?
    }

    /// Starts as many sandboxes of `kind` as are missing.
    pub fn fill<F>(&self, kind: String, start: impl Fn() -> F)
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let State { size, kinds } = &mut *self.0.lock();
        let position = kinds.iter().position(|(name, _)| *name == kind);
        let mut waiting = position.and_then(|at| kinds.remove(at)).unwrap_or_default().1;
        waiting.resize_with(*size, || {
            let mut starting = Starting::new();
            starting.spawn(log_failure(start()));
            starting
        });
        kinds.push_front((kind, waiting));
        kinds.truncate(KINDS);
    }
}

async fn log_failure<T>(start: impl Future<Output = Result<T>>) -> Option<T> {
    let started = start.await;
    started
        .inspect_err(|error| tracing::warn!(error = error.message, "a warm sandbox did not start"))
        .ok()
}

#[cfg(test)]
mod tests {
    use rung_tiers::Error;

    use super::*;

    #[tokio::test]
    async fn each_sandbox_is_given_out_once_and_a_failed_one_never() {
        let pool = Pool::new(1);
        pool.fill("good".into(), || async { Ok(7) });
        pool.fill("bad".into(), || async { Err(Error::failed("it broke")) });
        assert_eq!(pool.take("bad").await, None);
        assert_eq!(pool.take("good").await, Some(7));
        assert_eq!(pool.take("good").await, None);
    }

    #[tokio::test]
    async fn only_the_kinds_that_were_asked_for_last_are_kept() {
        let pool = Pool::new(1);
        for kind in 0..=KINDS {
            pool.fill(kind.to_string(), || async move { Ok(kind) });
        }
        assert_eq!(pool.take("0").await, None);
        assert_eq!(pool.take("1").await, Some(1));
    }
}
