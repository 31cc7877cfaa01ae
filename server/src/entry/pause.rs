//! Storing a live session, at its caller's request or the server's own.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rung_scheduler::{SessionHandle, TierName};

use super::label::Suspension;
use super::quota::PausedPlace;
use super::{Entry, Losses, OnTimeout, Phase, State, wall_time};
use crate::{App, Fault, Secret, to_the_end, warn};

/// The time that an interrupted cell gets to end, when the server or the key is going.
pub const SHORT_GRACE: Duration = Duration::from_secs(3);

/// What a session that changes workers needs beside its stored form.
#[derive(Clone)]
pub struct SessionTransfer {
    /// Their values.
    pub secrets: Vec<Secret>,
    /// How much of its lifetime is over.
    pub age: Duration,
}

/// Why a session is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// Its caller has asked.
    Request,
    /// Another worker is to take it.
    Handover,
    /// Its idle timeout has passed. Using it meanwhile calls the pause off.
    Idle,
    /// It may not go on. A running cell has so long to end.
    Halt(Duration),
    /// The server is ending, and its sandbox could not be stored.
    LastResort,
}

/// Makes a session's requests wait, until it is dropped.
struct Storing<'a>(&'a Entry);

impl Drop for Storing<'_> {
    fn drop(&mut self) {
        self.0.state().is_storing = false;
    }
}

impl Entry {
    /// Stores it until it is resumed, after any cells that are under way. Gives false if it was
    /// stored so already. It goes on if its caller hangs up.
    pub async fn pause(self: &Arc<Self>) -> Result<bool, Fault> {
        let admitted = match self.admit_for(0).await {
            Err(_) if self.awaits_resume() => return Ok(false),
            other => other?,
        };
        let entry = self.clone();
        to_the_end(async move {
            let _turn = admitted;
            entry.store(Cause::Request).await
        })
        .await
    }

    /// Pauses it for another worker to take.
    pub async fn depart(&self) -> Result<SessionTransfer, Fault> {
        self.live()?;
        self.store(Cause::Handover).await?;
        let state = self.state();
        Ok(SessionTransfer { secrets: state.secrets.clone(), age: state.began.elapsed() })
    }

    /// Stores as much of it as can be, for a server that is ending.
    pub(crate) async fn pause_for_shutdown(&self) {
        for cause in [Cause::Halt(SHORT_GRACE), Cause::LastResort] {
            let Err(why) = self.store(cause).await else { return };
            let what = if cause == Cause::LastResort { "files" } else { "sandbox" };
            warn(format_args!("cannot store the {what} of the session {}: {why}", self.id));
        }
    }

    /// Gives whether it paused the session. If this fails, the session stays live.
    pub(super) async fn store(&self, cause: Cause) -> Result<bool, Fault> {
        let app = self.app()?;
        let live = self.state().live();
        // Before the locks, which a pause that waits for the cell may hold.
        if let (Some(live), Cause::Halt(grace)) = (live, cause) {
            live.halt(grace).await;
        }
        // A request has been admitted already.
        let is_admitted = matches!(cause, Cause::Request | Cause::Handover);
        let _writer = if is_admitted { None } else { app.writers.acquire().await.ok() };
        let _no_cells = self.cell_gate.write().await;
        let _changing = self.changing.lock().await;
        if self.is_paused() {
            return Ok(false);
        }
        let live = self.state().live().filter(|live| !live.has_ended());
        let live = live.ok_or_else(Self::missing)?;
        let _place = match cause {
            Cause::Request => Some(PausedPlace::take(&app, &self.owners()?.1)?),
            _ => None,
        };
        match cause {
            Cause::Halt(grace) => live.halt(grace).await,
            _ => live.settled().await,
        }
        let _storing = {
            let mut state = self.state();
            if cause == Cause::Idle && !state.is_idle() {
                return Ok(false);
            }
            state.is_storing = true;
            Storing(self)
        };
        self.write(&app, &live, cause).await.map(|()| true)
    }

    async fn write(&self, app: &App, live: &SessionHandle, cause: Cause) -> Result<(), Fault> {
        let has_started = live.has_started().await?;
        let keeps_sandbox = match cause {
            Cause::Request | Cause::Handover => true,
            Cause::Idle | Cause::Halt(_) => has_started && live.tier().check_saving().is_ok(),
            Cause::LastResort => false,
        };
        let mut label = {
            let mut state = self.state();
            state.count_memory();
            if live.take_lost_variables() {
                state.label.losses.add(Losses::of_interpreter());
            }
            if live.take_lost_sandbox() {
                let lost = Losses::of_sandbox(live.tier(), state.label.policy.folder());
                state.label.losses.add(lost);
            }
            let mut label = state.label.clone();
            if cause != Cause::Request && label.on_timeout != OnTimeout::Pause {
                label.suspension = Some(state.suspension(app.retention()));
            }
            label
        };
        label.stored = Some(SystemTime::now());
        let slot = self.claim(app)?;
        if keeps_sandbox {
            live.pause(slot, label.to_json()?).await?;
        } else {
            if has_started {
                label.losses.add(Losses::of_sandbox(live.tier(), label.policy.folder()));
            }
            live.pause_workspace(slot, label.to_json()?).await?;
        }
        let mut state = self.state();
        state.label.stored = label.stored;
        state.label.suspension = label.suspension;
        state.label.losses = label.losses;
        state.has_departed = cause == Cause::Handover;
        state.phase = Phase::Paused(live.tier());
        state.slot = None;
        state.retry = None;
        Ok(())
    }
}

impl State {
    fn suspension(&self, retention: Duration) -> Suspension {
        let end = match self.label.on_timeout {
            OnTimeout::Remove => self.due(),
            _ => self.end_of_life(),
        };
        Suspension {
            began: wall_time(self.began),
            deadline: self.deadline.map(wall_time),
            kept_until: wall_time(end).min(SystemTime::now() + retention),
        }
    }
}

impl Losses {
    fn of_interpreter() -> Self {
        let warning = "a cell would not stop when the session had to be paused, so the interpreter \
                       was ended and its variables are gone";
        Self { restarted: true, warnings: vec![warning.into()] }
    }

    fn of_sandbox(tier: TierName, folder: &str) -> Self {
        let warning = format!(
            "the session was paused without its {} sandbox: it has its files in {folder}, but not \
             its variables, its processes or what it had installed or written elsewhere",
            tier.as_str()
        );
        Self { restarted: true, warnings: vec![warning] }
    }
}
