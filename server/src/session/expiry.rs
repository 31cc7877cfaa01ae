//! A session's deadlines, what they do to it, and its removal.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rung_api::ErrorCode;
use rung_scheduler::blocking;

use super::pause::{Cause, SHORT_GRACE};
use super::{OnTimeout, Phase, ServerSession, State, StoredMetadata, wall_time};
use crate::{App, Result, errors, to_the_end};

/// The time that an interrupted cell gets to end, when its session is paused at its deadline.
const GRACE: Duration = Duration::from_secs(30);
/// The waits before a pause or a removal that failed is tried again. Each is twice the last.
const FIRST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// How long a removal waits for a pause that is still being written.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(60);

/// What the server does to a session by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Action {
    Pause(Cause),
    /// Removes a live session.
    End,
    /// Removes a paused session.
    Discard,
}

/// When an action that failed is tried again.
#[derive(Clone, Copy)]
pub struct Retry {
    at: Instant,
    wait: Duration,
}

/// Returns what is done to a live session.
fn choose(
    on_timeout: OnTimeout,
    is_life_over: bool,
    is_idle: bool,
    has_key: bool,
) -> Option<Action> {
    match on_timeout {
        OnTimeout::Suspend if is_life_over => Some(Action::End),
        OnTimeout::Remove if is_life_over || is_idle => Some(Action::End),
        _ if !has_key => Some(Action::Pause(Cause::Halt(SHORT_GRACE))),
        _ if is_life_over => Some(Action::Pause(Cause::Halt(GRACE))),
        _ => is_idle.then_some(Action::Pause(Cause::Idle)),
    }
}

impl ServerSession {
    /// Returns when the session is next paused or removed, unless it is used meanwhile.
    pub fn deadline(&self) -> SystemTime {
        let state = self.state();
        state.removal_time().unwrap_or_else(|| wall_time(state.due()))
    }

    /// Returns when a paused session is removed, unless it is kept until it is resumed.
    pub fn removal_time(&self) -> Option<SystemTime> {
        self.state().removal_time()
    }

    /// Fixes a live session's deadline, whether or not it is used.
    pub fn set_deadline(&self, from_now: Duration) -> Result<()> {
        let most = self.app_and_key()?.1.ceiling().lifetime;
        if from_now > most {
            return Err(errors::forbidden(format!("the key's sessions last at most {most:?}")));
        }
        let mut state = self.state();
        state.deadline = Some((Instant::now() + from_now).min(state.began + most));
        Ok(())
    }

    /// Makes the session's idle timeout pass now, since its caller seems to have gone.
    pub fn set_idle(&self) {
        let mut state = self.state();
        let earlier = Instant::now().checked_sub(state.label.policy.idle_timeout);
        state.last_used = earlier.unwrap_or(state.last_used);
    }

    /// Catches up with a climb that nobody waited for. Starts pausing or removing the session if
    /// its time is up, or its key has been removed.
    pub(crate) fn check_expiry(self: &Arc<Self>) {
        let has_key = self.app_and_key().is_ok();
        let mut state = self.state();
        if state.requests.count() == 0 {
            state.count_memory();
        }
        if state.handle().is_some_and(|handle| handle.take_sandbox_death()) {
            tracing::warn!(session = %self.id, "the session's sandbox has died; its files remain");
        }
        if state.is_in_use() {
            state.last_used = Instant::now();
        }
        let Some(action) = state.action(has_key) else { return };
        // A pause that is under way, or that keeps failing, does not put off the session's end.
        let must_wait = match action {
            Action::End => {
                state.handle().is_none_or(|handle| handle.has_ended() && state.is_expiring)
            }
            _ => state.is_expiring || state.retry.is_some_and(|retry| Instant::now() < retry.at),
        };
        if must_wait {
            return;
        }
        if let (Action::End, Some(handle)) = (action, state.handle()) {
            handle.end();
        }
        state.is_expiring = true;
        tokio::spawn(self.clone().act(action));
    }

    async fn act(self: Arc<Self>, action: Action) {
        let (verb, done) = match action {
            Action::Pause(cause) => ("pause", self.pause_because(cause).await.map(drop)),
            Action::End => ("remove", self.remove_ended().await),
            Action::Discard => ("remove", self.remove_overdue().await),
        };
        let mut state = self.state();
        state.is_expiring = false;
        let Err(error) = done else { return };
        let wait = state.retry.map_or(FIRST_WAIT, |last| (last.wait * 2).min(LONGEST_WAIT));
        state.retry = Some(Retry { at: Instant::now() + wait, wait });
        let is_expected = match action {
            Action::Pause(_) => state.handle().is_none_or(|handle| handle.has_ended()),
            Action::End => false,
            // Another server has it.
            Action::Discard => error.code == ErrorCode::Conflict,
        };
        drop(state);
        if !is_expected {
            tracing::warn!(
                session = %self.id,
                error = error.message,
                "cannot {verb} the session for now"
            );
        }
    }

    /// Ends the session with all that it is running, and removes its stored copy. This goes on if
    /// the caller hangs up.
    pub async fn remove(self: &Arc<Self>) -> Result<()> {
        let session = self.clone();
        let app = self.app()?;
        // Before the lock, which a pause that waits for a cell may hold.
        self.end();
        to_the_end(async move {
            let was_changing = session.changing.try_lock().is_err();
            let _changing = session.changing.lock().await;
            session.discard(&app, was_changing).await
        })
        .await
    }

    /// Removes a live session that has been ended, unless a pause was quicker.
    async fn remove_ended(&self) -> Result<()> {
        let app = self.app()?;
        let was_changing = self.changing.try_lock().is_err();
        let _changing = self.changing.lock().await;
        if self.is_paused() {
            return Ok(());
        }
        let discarded = self.discard(&app, was_changing).await;
        self.forget(&app);
        discarded
    }

    /// Removes a paused session whose time is up, unless any server has used it meanwhile.
    async fn remove_overdue(&self) -> Result<()> {
        let app = self.app()?;
        let _changing = self.changing.lock().await;
        if !self.is_paused() {
            return Ok(());
        }
        let slot = self.claim(&app).await?;
        let stored = slot.clone();
        if blocking(move || Ok(stored.is_taken())).await? {
            self.update_label(StoredMetadata::load(&app, &self.id).await?);
            if self.removal_time().is_none_or(|time| SystemTime::now() < time) {
                return Ok(());
            }
            blocking(move || Ok(slot.remove()?)).await?;
        }
        self.forget(&app);
        Ok(())
    }

    /// Removes the session and its stored copy. The caller holds `changing`.
    async fn discard(&self, app: &App, was_changing: bool) -> Result<()> {
        // A pause that was cut short may still be writing, and has the name until it is done.
        self.state().slot = None;
        let start = Instant::now();
        while was_changing && start.elapsed() < CLAIM_TIMEOUT && self.claim(app).await.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        if self.has_stored_copy(app).await? {
            let slot = self.claim(app).await?;
            blocking(move || Ok(slot.remove()?)).await?;
        }
        self.forget(app);
        Ok(())
    }

    /// Ends the session's sandboxes, and returns whether it was live.
    pub(crate) fn end(&self) -> bool {
        let handle = self.state().handle().filter(|handle| !handle.has_ended());
        handle.inspect(|handle| handle.end()).is_some()
    }

    /// Ends the session, and takes it off the server's list.
    pub(super) fn forget(&self, app: &App) {
        self.end();
        let listed = app.sessions.lock().remove(&self.id);
        if listed.is_some() {
            tracing::info!(session = %self.id, "session removed");
        }
        self.state().phase = Phase::Removed;
        // Dropped outside the lock, since it may hold the session.
        let _attached = std::mem::take(&mut self.state().attached);
    }
}

impl State {
    pub(super) fn end_of_life(&self) -> Instant {
        self.deadline.unwrap_or(self.began + self.label.policy.lifetime)
    }

    /// Returns when a live session next times out.
    pub(super) fn due(&self) -> Instant {
        let idle = self.last_used + self.label.policy.idle_timeout;
        self.deadline.unwrap_or(self.end_of_life().min(idle))
    }

    fn is_in_use(&self) -> bool {
        self.requests.count() > 0 || self.streams.count() > 0
    }

    pub(super) fn is_idle(&self) -> bool {
        self.deadline.is_none()
            && !self.is_in_use()
            && self.last_used.elapsed() >= self.label.policy.idle_timeout
    }

    fn removal_time(&self) -> Option<SystemTime> {
        let suspension =
            self.label.suspension.filter(|_| matches!(self.phase, Phase::Paused(_)))?;
        if self.is_rolled_back {
            // Nothing says when it was last used.
            return suspension
                .deadline
                .or(suspension.began.checked_add(self.label.policy.lifetime));
        }
        Some(suspension.kept_until)
    }

    fn action(&self, has_key: bool) -> Option<Action> {
        if !matches!(self.phase, Phase::Live(..)) {
            return (self.removal_time()? <= SystemTime::now()).then_some(Action::Discard);
        }
        let is_life_over = self.end_of_life() <= Instant::now();
        choose(self.label.on_timeout, is_life_over, self.is_idle(), has_key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_timeout_that_was_meant_to_removes_a_live_session() {
        let end = Some(Action::End);
        let [idle, slow, quick] = [Cause::Idle, Cause::Halt(GRACE), Cause::Halt(SHORT_GRACE)]
            .map(|cause| Some(Action::Pause(cause)));
        for (on_timeout, at_lifetime, when_idle) in [
            (OnTimeout::Suspend, end, idle),
            (OnTimeout::Pause, slow, idle),
            (OnTimeout::Remove, end, end),
        ] {
            assert_eq!(choose(on_timeout, false, false, true), None);
            assert_eq!(choose(on_timeout, true, true, true), at_lifetime);
            assert_eq!(choose(on_timeout, false, true, true), when_idle);
            assert_eq!(choose(on_timeout, false, false, false), quick);
        }
    }
}
