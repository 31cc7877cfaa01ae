//! A session's turns to work, and the memory that it holds between them.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Instant;

use rung_scheduler::{Cell, SessionHandle, Status};

use super::{Entry, Phase, State};
use crate::admission::{Need, Permit};
use crate::{Done, Fault, Listener, Run};

/// What a session in wasm is taken to hold, beside what its code has allocated.
pub const IN_WASM: u64 = 2 << 20;
/// The requests that may be under way in one session.
const MAX_REQUESTS: usize = 64;

/// One permit serves all of a session's requests, so that none waits for another's.
pub struct Turn {
    entry: Arc<Entry>,
    _permit: Permit,
}

/// A live session, with room to work.
pub struct Admitted {
    live: SessionHandle,
    _turn: Arc<Turn>,
}

/// Keeps a session from being idle, until it is dropped.
pub struct InUse(#[expect(dead_code, reason = "only its count matters")] Arc<()>);

impl InUse {
    /// Does nothing, but makes a closure take it along.
    pub fn keep(&self) {}
}

impl Deref for Admitted {
    type Target = SessionHandle;

    fn deref(&self) -> &SessionHandle {
        &self.live
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut state = self.entry.state();
        state.last_used = Instant::now();
        state.count_memory();
    }
}

impl Entry {
    /// [Wakes](Self::wake) it, and waits until there is room for it to work, and to climb.
    pub async fn admit(self: &Arc<Self>) -> Result<Admitted, Fault> {
        let memory = self.state().label.policy.memory.0;
        self.admit_for(memory).await
    }

    /// Waits until it can have `memory` in all.
    pub(super) async fn admit_for(self: &Arc<Self>, memory: u64) -> Result<Admitted, Fault> {
        let _not_idle = self.in_use();
        self.wake().await?;
        let (live, (app, key)) = (self.live()?, self.owners()?);
        let (mut turn, need) = {
            let state = self.state();
            let held =
                if let Phase::SessionHandle(_, hold) = &state.phase { hold.bytes() } else { 0 };
            let cpus = state.label.policy.cpus.into();
            (state.turn.upgrade(), Need { cpus, memory: memory.saturating_sub(held) })
        };
        if turn.is_none() {
            let permit = app.admission.admit(&key, need).await?;
            // Another of its requests may have got one meanwhile.
            turn = self.state().turn.upgrade();
            turn.get_or_insert_with(|| Arc::new(Turn { entry: self.clone(), _permit: permit }));
        }
        let turn = turn.filter(|turn| Arc::strong_count(turn) <= MAX_REQUESTS);
        let turn = turn.ok_or_else(|| {
            Fault::busy(format!("the session has {MAX_REQUESTS} requests under way"))
        })?;
        self.state().turn = Arc::downgrade(&turn);
        Ok(Admitted { live, _turn: turn })
    }

    /// Queues a cell, once there is room and any pause that is under way is over.
    pub async fn run(self: &Arc<Self>, cell: Cell) -> Result<Run, Fault> {
        let (app, key) = self.owners()?;
        key.check_timeout(cell.timeout)?;
        app.admission.check_open()?;
        let variables = cell.env.iter().map(|(name, value)| name.len() + value.len());
        let charge = key.buffers.take(cell.source.len() + variables.sum::<usize>())?;
        // Before the gate, since a pause that waits for the gate may hold the key's last place.
        let mut admitted = self.admit().await?;
        let _no_pause = self.cell_gate.read().await;
        if admitted.has_ended() {
            drop(admitted);
            admitted = self.admit().await?;
        }
        let metrics = app.metrics.clone();
        let listener = self.state().desk.as_ref().map_or_else(Listener::deaf, |it| it.listen(true));
        let entry = self.clone();
        let losses = self.losses();
        Ok(Run::new(listener, charge, |teller| {
            let outcome = admitted.clone().run(cell, move |event| {
                let _until_the_cell_ends = &admitted;
                teller.tell(event);
            });
            async move {
                let mut outcome = outcome.await;
                if outcome.status != Status::HandedOver {
                    entry.state().label.losses.remove(&losses);
                    outcome.restarted |= losses.restarted;
                    outcome.warnings.extend(losses.warnings);
                }
                metrics.count_run(&outcome);
                Done { outcome, contents: None }
            }
        }))
    }

    /// For a stream that takes no turn.
    pub fn in_use(&self) -> InUse {
        InUse(self.state().streams.clone())
    }
}

impl State {
    pub(super) fn count_memory(&mut self) {
        let (Phase::SessionHandle(live, hold), label) = (&mut self.phase, &mut self.label) else {
            return;
        };
        // A VM's commands can fill its memory at any time. A copy knows its size once a cell has run.
        label.memory = match (live.has_agent(), live.memory()) {
            (true, _) => live.linux_memory().unwrap_or(label.policy.memory.0),
            (false, None) => label.memory,
            (false, Some(own)) => own.saturating_add(IN_WASM),
        };
        hold.set(label.memory);
    }
}
