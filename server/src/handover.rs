//! What goes with a request from one worker to the next, when its job or session is handed over.

use std::sync::{Arc, Mutex};

use rung_scheduler::{Continuation, Outcome, Status};

use crate::lock;

/// A request's extension, which no client can give. Clones share it.
#[derive(Clone, Default)]
pub struct HandoverSlot {
    brought: Option<Arc<Continuation>>,
    passed: Arc<Mutex<Option<Handover>>>,
}

/// A job or cell that needs another worker, with any attempt that it made on this one.
pub struct Handover(pub Option<Continuation>);

impl HandoverSlot {
    /// For a job or cell that goes on from another worker's attempt, or else starts here.
    pub fn new(brought: Option<Continuation>) -> Self {
        Self { brought: brought.map(Arc::new), passed: Arc::default() }
    }

    pub(crate) fn brought(&self) -> Option<Arc<Continuation>> {
        self.brought.clone()
    }

    /// Notes it and says so, if this is the outcome of a hand-over.
    pub(crate) fn passes(&self, outcome: &mut Outcome) -> bool {
        let passes = outcome.status == Status::HandedOver;
        *lock(&self.passed) = passes.then(|| Handover(outcome.abandoned.take().map(|it| *it)));
        passes
    }

    /// Once the answer has ended, whether that was for a hand-over.
    pub fn take(&self) -> Option<Handover> {
        lock(&self.passed).take()
    }
}
