//! Bringing a session to rest, so that it can be saved while cells run in its VM.
//!
//! Saving a VM closes its streams. So a cell that [outlasts saves](crate::Cell::outlasts_saves) is
//! detached from its stream first, and attached to a new one afterwards. In wasm it cannot be saved as
//! it runs, and climbs if it is idle.

use tokio::sync::watch;

use super::Session;
use crate::Placed;
use crate::handover::PINNED_TO_LINUX;

/// Tells the cells that outlast saves whether they must be detached.
#[derive(Clone, Default)]
pub(super) struct RestSignal(watch::Sender<bool>);

impl RestSignal {
    pub fn is_raised(&self) -> bool {
        *self.0.borrow()
    }

    /// Waits until [`is_raised`](Self::is_raised) is as given.
    pub fn until(&self, is_raised: bool) -> impl Future<Output = ()> + use<> {
        let mut signal = self.0.subscribe();
        // This fails only if the session is gone, with its cells.
        async move { drop(signal.wait_for(|now| *now == is_raised).await) }
    }
}

impl Session {
    /// Has the cells that outlast saves be detached, or lets them be attached again.
    pub(crate) fn detach_cells(&self, must_detach: bool) {
        self.rest.0.send_replace(must_detach);
    }

    /// Whether all of the work that has begun is a detached cell, or waits for one.
    pub(crate) fn is_at_rest(&self) -> bool {
        !self.turns.is_claimed()
            && self
                .contexts
                .all()
                .iter()
                .all(|context| context.state.lock().is_detached || context.input.try_lock().is_ok())
    }

    /// Whether the session could have a VM on this host, and be saved with that.
    pub(super) fn can_save_vm(&self) -> bool {
        matches!(self.scheduler.check_linux(PINNED_TO_LINUX), Ok(Placed::Here(())))
            && self.scheduler.check_saving(self.linux_tier()).is_ok()
    }

    pub(crate) fn has_detached_cells(&self) -> bool {
        self.contexts.all().iter().any(|context| context.state.lock().is_detached)
    }
}
