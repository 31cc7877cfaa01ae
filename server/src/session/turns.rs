//! A session's turns to work.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rung_scheduler::{Cell, Placed, SessionHandle, TierName};

use super::{ServerSession, State};
use crate::admission::{Permit, Reservation, Resources};
use crate::prompts::ListenerKind;
use crate::{InUse, RequestId, Result, Run, RunEnd, errors};

/// The requests that may be under way in one session.
const MAX_REQUESTS: usize = 64;

/// A session's permit to work. All of its requests share one, so that none waits for another's.
pub struct Turn {
    pub(super) session: Arc<ServerSession>,
    pub(super) permit: Permit,
    /// What the turn has reserved since it began. See [`Admitted::reserve_for_vm`].
    pub(super) extra: Mutex<Vec<Reservation>>,
}

/// A live session, with room to work.
pub struct Admitted {
    handle: SessionHandle,
    pub(super) turn: Arc<Turn>,
    _request: InUse,
}

impl Deref for Admitted {
    type Target = SessionHandle;

    fn deref(&self) -> &SessionHandle {
        &self.handle
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut state = self.session.state();
        state.last_used = Instant::now();
        state.count_memory();
    }
}

impl ServerSession {
    /// Resumes the session if it is suspended, and waits until there is room for it to work and to
    /// climb.
    pub async fn admit(self: &Arc<Self>) -> Result<Admitted> {
        let memory = self.state().label.policy.memory.0;
        self.admit_for(memory).await
    }

    /// Waits until the session can have `memory` bytes in all.
    pub(super) async fn admit_for(self: &Arc<Self>, memory: u64) -> Result<Admitted> {
        let _not_idle = self.in_use();
        self.resume_if_suspended().await?;
        let handle = self.handle()?;
        let turn = self.turn(memory).await?;
        let mut state = self.state();
        if state.requests.count() >= MAX_REQUESTS {
            // Dropping the turn takes the lock.
            drop(state);
            return Err(errors::busy(format!("the session has {MAX_REQUESTS} requests under way")));
        }
        state.turn = Arc::downgrade(&turn);
        Ok(Admitted { handle, turn, _request: state.requests.enter() })
    }

    /// Returns the turn that the session's other requests have, or else waits for a new one.
    async fn turn(self: &Arc<Self>, memory: u64) -> Result<Arc<Turn>> {
        let (app, key) = self.app_and_key()?;
        let shared = || self.state().turn.upgrade();
        if let Some(turn) = shared() {
            return Ok(turn);
        }
        let resources = self.state().resources_for(memory);
        let permit = app.admission.admit(&key, resources).await?;
        // Another request may have got one meanwhile.
        Ok(shared().unwrap_or_else(|| {
            Arc::new(Turn { session: self.clone(), permit, extra: Mutex::default() })
        }))
    }

    /// Queues a cell, once there is room and any pause that is under way is over. Unless the cell
    /// has an id, it gets the current request's.
    pub async fn run(self: &Arc<Self>, mut cell: Cell) -> Result<Run> {
        let (app, key) = self.app_and_key()?;
        key.check_timeout(cell.timeout)?;
        app.admission.check_open()?;
        cell.id = cell.id.or(RequestId::current().map(|id| id.0));
        let variables = cell.env.iter().map(|(name, value)| name.len() + value.len());
        let charge = key.buffers.take(cell.source.len() + variables.sum::<usize>())?;
        // Before the gate, since a pause that waits for the gate may hold the key's last place.
        let mut admitted = self.admit().await?;
        let _no_pause = self.cell_gate.read().await;
        if admitted.has_ended() {
            drop(admitted);
            admitted = self.admit().await?;
        }
        if admitted.tier_for(&cell) == TierName::Wasm {
            cell.avoids_wasm = !admitted.reserve_for_wasm();
        } else {
            admitted.reserve_for_vm()?;
        }
        let metrics = app.metrics.clone();
        let session = self.clone();
        let losses = self.losses();
        Ok(Run::new(self.listen_as(ListenerKind::Cell), charge, |events| {
            let handle = admitted.handle.clone();
            let running = handle.run(cell, move |event| {
                let _until_the_cell_ends = &admitted;
                events.send(event);
            });
            async move {
                let mut outcome = match running.await {
                    Placed::Here(outcome) => outcome,
                    Placed::HandedOver(handover) => {
                        metrics.count_handover();
                        return Placed::HandedOver(handover);
                    }
                };
                session.state().label.losses.remove(&losses);
                outcome.restarted |= losses.restarted;
                outcome.warnings.extend(losses.warnings);
                metrics.count_run(&outcome);
                Placed::Here(RunEnd { outcome, contents: None })
            }
        }))
    }

    /// Keeps the session from being idle while the guard is held, for a stream that takes no turn.
    pub fn in_use(&self) -> InUse {
        self.state().streams.enter()
    }
}

impl State {
    /// Returns what a turn takes beyond what the session holds, if it is to have `memory` in all.
    fn resources_for(&self, memory: u64) -> Resources {
        let held = self.reserved_bytes();
        Resources { cpus: self.label.policy.cpus.into(), memory: memory.saturating_sub(held) }
    }
}
