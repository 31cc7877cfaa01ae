//! Sandboxes that have been started ahead of their jobs. Each is given out once.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::task::JoinSet;

use crate::Result;

/// The kinds that are kept warm: those that were asked for last.
const KINDS: usize = 4;

/// A start that ends if it is dropped.
type Warming<T> = JoinSet<Result<T>>;

pub struct Pool<T>(Mutex<State<T>>);

struct State<T> {
    size: usize,
    kinds: VecDeque<(String, VecDeque<Warming<T>>)>,
}

impl<T: Send + 'static> Pool<T> {
    pub fn new(size: usize) -> Self {
        Self(Mutex::new(State { size, kinds: VecDeque::new() }))
    }

    fn state(&self) -> MutexGuard<'_, State<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sets how many of each kind are kept.
    pub fn resize(&self, size: usize) {
        let mut state = self.state();
        state.size = size;
        state.kinds.iter_mut().for_each(|(_, waiting)| waiting.truncate(size));
    }

    /// The one that was started first, if there is one and it came up.
    pub async fn take(&self, kind: &str) -> Option<T> {
        let mut warming =
            self.state().kinds.iter_mut().find(|(it, _)| it == kind)?.1.pop_front()?;
        warming.join_next().await?.ok()?.ok()
    }

    /// Starts as many as are missing.
    pub fn fill<F>(&self, kind: String, start: impl Fn() -> F)
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let State { size, kinds } = &mut *self.state();
        let known = kinds.iter().position(|(it, _)| *it == kind).and_then(|at| kinds.remove(at));
        let mut waiting = known.unwrap_or_default().1;
        waiting.resize_with(*size, || {
            let mut warming = Warming::new();
            warming.spawn(start());
            warming
        });
        kinds.push_front((kind, waiting));
        kinds.truncate(KINDS);
    }
}
