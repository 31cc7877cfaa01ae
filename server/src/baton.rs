//! What goes with a request from one worker to the next, when its job or session is handed over.

use std::sync::{Arc, Mutex};

use rung_scheduler::{Abandoned, Outcome, Status};

use crate::lock;

/// A request's extension, which no client can give. Clones share it.
#[derive(Clone, Default)]
pub struct Baton {
    brought: Option<Arc<Abandoned>>,
    passed: Arc<Mutex<Option<Passed>>>,
}

/// A job or cell that needs another worker, with any attempt that it made on this one.
pub struct Passed(pub Option<Abandoned>);

impl Baton {
    /// For a job or cell that goes on from another worker's attempt, or else starts here.
    pub fn new(brought: Option<Abandoned>) -> Self {
        Self { brought: brought.map(Arc::new), passed: Arc::default() }
    }

    pub(crate) fn brought(&self) -> Option<Arc<Abandoned>> {
        self.brought.clone()
    }

    /// Notes it and says so, if this is the outcome of a hand-over.
    pub(crate) fn passes(&self, outcome: &mut Outcome) -> bool {
        let passes = outcome.status == Status::HandedOver;
        *lock(&self.passed) = passes.then(|| Passed(outcome.abandoned.take().map(|it| *it)));
        passes
    }

    /// Once the answer has ended, whether that was for a hand-over.
    pub fn take(&self) -> Option<Passed> {
        lock(&self.passed).take()
    }
}
