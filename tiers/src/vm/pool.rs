//! Machines that have been restored ahead of their jobs. Each is given out once.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::task::JoinSet;

use super::guest::Greeted;
use super::snapshots::Snapshot;
use crate::Result;

/// The kinds of machine that are kept warm: those that were asked for last.
const KINDS: usize = 4;

/// A restore that ends if it is dropped.
type Warming = JoinSet<Result<Greeted>>;

pub struct Pool(Mutex<State>);

struct State {
    size: usize,
    kinds: VecDeque<(String, VecDeque<Warming>)>,
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self(Mutex::new(State { size, kinds: VecDeque::new() }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sets how many of each kind are kept.
    pub fn resize(&self, size: usize) {
        let mut state = self.state();
        state.size = size;
        state.kinds.iter_mut().for_each(|(_, machines)| machines.truncate(size));
    }

    /// The machine that was started first, if there is one and it came up.
    pub async fn take(&self, snapshot: &Snapshot) -> Option<Greeted> {
        let key = snapshot.key();
        let mut warming =
            self.state().kinds.iter_mut().find(|(it, _)| *it == key)?.1.pop_front()?;
        warming.join_next().await?.ok()?.ok()
    }

    /// Starts restoring as many as are missing.
    pub fn fill(&self, snapshot: &Snapshot) {
        let (State { size, kinds }, key) = (&mut *self.state(), snapshot.key());
        let known = kinds.iter().position(|(it, _)| *it == key).and_then(|at| kinds.remove(at));
        let mut machines = known.unwrap_or_default().1;
        machines.resize_with(*size, || {
            let (mut warming, snapshot) = (Warming::new(), snapshot.clone());
            warming.spawn(async move { snapshot.restore().await });
            warming
        });
        kinds.push_front((key, machines));
        kinds.truncate(KINDS);
    }
}
