//! A shared session's cells: queueing them, interrupting them, and ending them within a bounded time.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use rung_tiers::{Error, Event, Interrupter, Outcome, Result};
use tokio::sync::{Notify, oneshot};
use tokio::task::unconstrained;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::SessionHandle;
use crate::handover::OnHandover;
use crate::session::{CellOptions, Phase};
use crate::{Cell, ContextId, Placed, Session};

/// How often a cell is interrupted when nobody waits for it, or when the session must be paused.
const INTERRUPT_INTERVAL: Duration = Duration::from_secs(1);
/// How often the cells of a context that is being restarted are stopped.
const STOP_INTERVAL: Duration = Duration::from_millis(100);
/// How long a sandbox has to end its interpreter for a halt, before the sandbox itself is dropped.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// What a session's handles share with its running cells.
#[derive(Default)]
pub(super) struct RunningCells {
    state: Mutex<State>,
    /// Notified when a halt gives up on what is running, which must then be dropped.
    given_up: Notify,
}

#[derive(Default)]
struct State {
    /// How many cells have been queued, which numbers them.
    queued: u64,
    /// The cells up to this number are refused, since they were queued before a halt.
    halted_up_to: u64,
    running: BTreeMap<u64, (ContextId, Interrupter)>,
    halt_cost_variables: bool,
    halt_cost_sandbox: bool,
}

/// Lists a cell as running, until it is dropped.
struct Listing<'a> {
    cells: &'a RunningCells,
    number: u64,
}

impl RunningCells {
    fn next_number(&self) -> u64 {
        let mut state = self.state.lock();
        state.queued += 1;
        state.queued
    }

    fn is_halted(&self, number: u64) -> bool {
        number <= self.state.lock().halted_up_to
    }

    fn list(&self, number: u64, context: ContextId, interrupter: Interrupter) -> Listing<'_> {
        self.state.lock().running.insert(number, (context, interrupter));
        Listing { cells: self, number }
    }

    fn visit_running(&self, mut visit: impl FnMut(u64, &ContextId, &Interrupter)) {
        for (number, (context, interrupter)) in &self.state.lock().running {
            visit(*number, context, interrupter);
        }
    }

    /// Waits until a halt gives up on the running work, and returns that work's error.
    pub async fn given_up(&self) -> Error {
        self.given_up.notified().await;
        warn!("a session's work was dropped, since it did not stop for a pause");
        Error::failed("its sandbox was ended, since the session had to be paused")
    }

    /// Takes note of what dropping a cell, or the start of its VM, has cost `session`.
    pub fn note_dropped_work(&self, session: &Session) {
        self.state.lock().halt_cost_sandbox |= !session.has_live_vm();
    }

    /// Takes note of what dropping a command has cost `session`. In wasm it has no state to lose.
    pub fn note_dropped_command(&self, session: &Session) {
        self.state.lock().halt_cost_sandbox |= session.has_lost_vm();
    }

    /// Runs the cell with this `number`, unless its caller has gone by the time that it can begin.
    async fn run(
        &self,
        session: &Session,
        number: u64,
        cell: &Cell,
        events: &mut (dyn FnMut(Event) + Send),
        answer: &mut oneshot::Sender<Placed<Outcome>>,
    ) -> Option<Placed<Outcome>> {
        // Yielding on the way to the queue would let a later cell overtake this one.
        let queued = match unconstrained(session.queue_cell(cell)).await {
            Ok(queued) => queued,
            Err(error) => return Some(Placed::Here(cell.refused(error))),
        };
        if answer.is_closed() {
            return None;
        }
        if self.is_halted(number) {
            let refusal = Error::denied("the cell was not run: the session is being paused");
            return Some(Placed::Here(cell.refused(refusal)));
        }
        let interrupter = Interrupter::default();
        let _listing = self.list(number, cell.context_id(session.language()), interrupter.clone());
        let options =
            CellOptions { interrupter: interrupter.clone(), on_handover: OnHandover::Return };
        let ended = tokio::select! {
            ran = session.run_cell(queued, cell, options, events) => Ok(ran),
            never = interrupt_when_abandoned(answer, &interrupter) => match never {},
            error = self.given_up() => Err(error),
        };
        let outcome = match ended {
            Ok((_, Some(handover))) => return Some(Placed::HandedOver(handover)),
            Ok((outcome, None)) => outcome,
            Err(error) => {
                self.note_dropped_work(session);
                let mut outcome = cell.refused(error);
                outcome.restarted = true;
                outcome
            }
        };
        if outcome.restarted && self.is_halted(number) {
            self.state.lock().halt_cost_variables = true;
        }
        Some(Placed::Here(outcome))
    }
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        self.cells.state.lock().running.remove(&self.number);
    }
}

async fn interrupt_when_abandoned<T>(
    answer: &mut oneshot::Sender<T>,
    interrupter: &Interrupter,
) -> Infallible {
    answer.closed().await;
    loop {
        interrupter.interrupt();
        sleep(INTERRUPT_INTERVAL).await;
    }
}

impl SessionHandle {
    /// Queues a cell. If the future is dropped, the cell is interrupted until it ends; `events` is
    /// dropped only then.
    ///
    /// The cells of one context run in order. Cells in wasm take turns; a cell in the VM runs at the
    /// same time as those of other contexts.
    pub fn run<E>(
        &self,
        cell: Cell,
        mut events: E,
    ) -> impl Future<Output = Placed<Outcome>> + use<E>
    where
        E: FnMut(Event) + Send + 'static,
    {
        let cells = self.0.cells.clone();
        let number = cells.next_number();
        let id = cell.id;
        let ran = self.order(move |session, mut answer| {
            Box::pin(async move {
                let placed = cells.run(session, number, &cell, &mut events, &mut answer).await;
                drop(events);
                if let Some(placed) = placed {
                    drop(answer.send(placed));
                }
            })
        });
        async move {
            ran.await.unwrap_or_else(|ended| {
                Placed::Here(Cell { id, ..Cell::default() }.refused(Error::failed(ended)))
            })
        }
    }

    /// Does to every running cell what Ctrl-C would.
    pub fn interrupt(&self) {
        self.0.cells.visit_running(|_, _, interrupter| interrupter.interrupt());
    }

    /// Ends every interpreter, once the cells that have been queued so far are over. Files stay, and
    /// so do commands.
    pub async fn restart(&self) -> Result<()> {
        self.order_alone(|session| Box::pin(session.restart())).await
    }

    /// Ends the interpreter of one context, and stops the cells that have been queued for it. Its next
    /// cell starts a new one.
    pub async fn restart_context(&self, id: &ContextId) -> Result<()> {
        self.end_context(id, false).await
    }

    /// Ends a context as [`restart_context`](Self::restart_context) does, and forgets it.
    pub async fn remove_context(&self, id: &ContextId) -> Result<()> {
        self.end_context(id, true).await
    }

    async fn end_context(&self, id: &ContextId, removes_it: bool) -> Result<()> {
        let cells = self.0.cells.clone();
        let last_cell = cells.state.lock().queued;
        let context = id.clone();
        let mut ended = pin!(self.order(move |session, answer| {
            Box::pin(async move {
                session.end_context(&context, removes_it).await;
                answer.send(()).unwrap_or_default();
            })
        }));
        loop {
            cells.visit_running(|number, context, interrupter| {
                if number <= last_cell && context == id {
                    // A cell that is climbing hears only interrupts.
                    interrupter.interrupt();
                    interrupter.stop();
                }
            });
            if let Ok(ended) = timeout(STOP_INTERVAL, &mut ended).await {
                return ended;
            }
        }
    }

    /// Takes cells again, after a hand-over that came to nothing. Until then, each cell that follows
    /// one that was handed over is handed over too.
    pub async fn cancel_handover(&self) {
        let status = self.0.session.status.clone();
        let cancelled = self.order_alone(move |_| {
            status.send_modify(|status| {
                if status.phase == Phase::HandingOver {
                    status.phase = Phase::Open;
                }
            });
            Box::pin(async {})
        });
        cancelled.await.unwrap_or_default();
    }

    /// Waits until the cells that have been queued so far are over.
    pub async fn wait_for_cells(&self) {
        self.order_alone(|_| Box::pin(async {})).await.unwrap_or_default();
    }

    /// Ends the running cells, and refuses those that are queued. A cell that ignores interrupts for
    /// `grace` loses its interpreter, or its sandbox if that cannot be ended. The workspace stays.
    pub async fn halt(&self, grace: Duration) {
        let cells = &self.0.cells;
        {
            let mut state = cells.state.lock();
            state.halted_up_to = state.queued;
        }
        let start = Instant::now();
        let mut over = pin!(self.wait_for_cells());
        loop {
            if start.elapsed() < grace {
                self.interrupt();
            } else if start.elapsed() < grace + STOP_TIMEOUT {
                cells.visit_running(|_, _, interrupter| interrupter.stop());
            } else {
                cells.given_up.notify_waiters();
            }
            if timeout(INTERRUPT_INTERVAL, &mut over).await.is_ok() {
                return;
            }
        }
    }

    /// Whether a [halt](Self::halt) has cost a context its interpreter, since this was last asked.
    pub fn take_lost_variables(&self) -> bool {
        std::mem::take(&mut self.0.cells.state.lock().halt_cost_variables)
    }

    /// Whether a [halt](Self::halt) has cost the session a whole sandbox, since this was last asked.
    pub fn take_lost_sandbox(&self) -> bool {
        std::mem::take(&mut self.0.cells.state.lock().halt_cost_sandbox)
    }
}
