//! Pausing a live session, at its caller's request or the server's own.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rung_api::Secret;
use rung_scheduler::{SessionHandle, TierName};

use super::label::Suspension;
use super::quota::PausedPlace;
use super::{Losses, OnTimeout, Phase, ServerSession, State, wall_time};
use crate::{App, Result, to_the_end};

/// The time that an interrupted cell gets to end, when the server or the key is going.
pub const SHORT_GRACE: Duration = Duration::from_secs(3);

/// What a session that changes workers needs beside its stored form.
#[derive(Clone)]
pub struct SessionTransfer {
    /// The session's secrets, whose values are never stored.
    pub secrets: Vec<Secret>,
    /// How much of the session's lifetime is over.
    pub age: Duration,
}

/// Why a session is paused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The caller has asked.
    Request,
    /// Another worker is to take the session.
    Handover,
    /// The idle timeout has passed. Using the session meanwhile calls the pause off.
    Idle,
    /// The session may not go on. A running cell has so long to end.
    Halt(Duration),
    /// The server is ending, and the session's sandbox could not be saved.
    LastResort,
}

/// Makes a session's requests wait, until it is dropped.
struct WritingPause<'a>(&'a ServerSession);

impl Drop for WritingPause<'_> {
    fn drop(&mut self) {
        self.0.state().is_writing_pause = false;
    }
}

impl ServerSession {
    /// Pauses the session until it is resumed, after any cells that are under way and do not
    /// outlast saves. Returns false if it was paused so already.
    /// This goes on if the caller hangs up.
    pub async fn pause(self: &Arc<Self>) -> Result<bool> {
        let admitted = match self.admit_for(0).await {
            Err(_) if self.awaits_resume() => return Ok(false),
            other => other?,
        };
        let session = self.clone();
        to_the_end(async move {
            let _turn = admitted;
            session.pause_because(Cause::Request).await
        })
        .await
    }

    /// Pauses the session for another worker to take.
    pub async fn pause_for_handover(&self) -> Result<SessionTransfer> {
        self.handle()?;
        self.pause_because(Cause::Handover).await?;
        let state = self.state();
        Ok(SessionTransfer { secrets: state.secrets.clone(), age: state.began.elapsed() })
    }

    /// Pauses the session, or failing that only its files, for a server that is ending.
    pub(crate) async fn pause_for_shutdown(&self) {
        for cause in [Cause::Halt(SHORT_GRACE), Cause::LastResort] {
            let Err(error) = self.pause_because(cause).await else { return };
            let what = if cause == Cause::LastResort { "files" } else { "sandbox" };
            tracing::error!(
                session = %self.id,
                error = error.message,
                "cannot save the session's {what}"
            );
        }
    }

    /// Pauses the session, and returns false if there was no need. If this fails, it stays live.
    pub(super) async fn pause_because(&self, cause: Cause) -> Result<bool> {
        let app = self.app()?;
        let handle = self.state().handle();
        // Before the locks, which a pause that waits for the cell may hold.
        if let (Some(handle), Cause::Halt(grace)) = (handle, cause) {
            handle.halt(grace).await;
        }
        // A request has been admitted already.
        let is_admitted = matches!(cause, Cause::Request | Cause::Handover);
        let _permit = if is_admitted { None } else { app.pause_permits.acquire().await.ok() };
        let _no_cells = self.cell_gate.write().await;
        let _changing = self.changing.lock().await;
        if self.is_paused() {
            return Ok(false);
        }
        let handle = self.state().handle().filter(|handle| !handle.has_ended());
        let handle = handle.ok_or_else(Self::missing)?;
        let _place = match cause {
            Cause::Request => Some(PausedPlace::take(&app, &self.app_and_key()?.1)?),
            _ => None,
        };
        match cause {
            Cause::Halt(grace) => handle.halt(grace).await,
            Cause::Request => handle.wait_for_rest().await,
            _ => handle.wait_for_cells().await,
        }
        let _writing = {
            let mut state = self.state();
            if cause == Cause::Idle && !state.is_idle() {
                return Ok(false);
            }
            state.is_writing_pause = true;
            WritingPause(self)
        };
        self.write(&app, &handle, cause).await?;
        tracing::info!(session = %self.id, ?cause, "session paused");
        Ok(true)
    }

    async fn write(&self, app: &App, handle: &SessionHandle, cause: Cause) -> Result<()> {
        let has_started = handle.has_started().await?;
        let keeps_sandbox = match cause {
            Cause::Request | Cause::Handover => true,
            Cause::Idle | Cause::Halt(_) => {
                has_started && app.scheduler().check_saving(handle.tier()).is_ok()
            }
            Cause::LastResort => false,
        };
        let mut label = {
            let mut state = self.state();
            state.count_memory();
            if handle.take_lost_variables() {
                state.label.losses.add(Losses::of_interpreter());
            }
            if handle.take_lost_sandbox() {
                let lost = Losses::of_sandbox(handle.tier(), state.label.policy.folder());
                state.label.losses.add(lost);
            }
            let mut label = state.label.clone();
            if cause != Cause::Request && label.on_timeout != OnTimeout::Pause {
                label.suspension = Some(state.suspension(app.retention()));
            }
            label
        };
        label.stored = Some(SystemTime::now());
        let slot = self.claim(app).await?;
        if keeps_sandbox {
            handle.pause(slot, label.to_json()?).await?;
        } else {
            if has_started {
                label.losses.add(Losses::of_sandbox(handle.tier(), label.policy.folder()));
            }
            handle.pause_workspace(slot, label.to_json()?).await?;
        }
        let mut state = self.state();
        state.label.stored = label.stored;
        state.label.suspension = label.suspension;
        state.label.losses = label.losses;
        state.is_handed_over = cause == Cause::Handover;
        state.phase = Phase::Paused(handle.tier());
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
            "the session was paused without its {tier} sandbox: it has its files in {folder}, but not \
             its variables, its processes or what it had installed or written elsewhere"
        );
        Self { restarted: true, warnings: vec![warning] }
    }
}
