//! A session's deadlines, what they do to it, and its removal.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rung_scheduler::{Data, Paused, blocking};

use super::pause::{Cause, SHORT_GRACE};
use super::{Entry, OnTimeout, Phase, State, wall_time};
use crate::{App, Fault, lock, to_the_end, warn};

/// The time that an interrupted cell gets to end, when its session is paused at its deadline.
const GRACE: Duration = Duration::from_secs(30);
/// The waits before a pause or a removal that failed is tried again. Each is twice the last.
const FIRST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// What the server does to a session by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Action {
    Pause(Cause),
    /// Removes a live one.
    End,
    /// Removes a paused one.
    Discard,
}

/// The last action failed.
#[derive(Clone, Copy)]
pub struct Retry {
    at: Instant,
    wait: Duration,
}

/// What is done to a live session.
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

impl Entry {
    /// When it is next paused or removed, unless it is used meanwhile.
    pub fn deadline(&self) -> SystemTime {
        let state = self.state();
        state.removal_time().unwrap_or_else(|| wall_time(state.due()))
    }

    /// When a paused session is removed, unless it is kept until it is resumed.
    pub fn removal_time(&self) -> Option<SystemTime> {
        self.state().removal_time()
    }

    /// Fixes a live session's deadline, whether or not it is used.
    pub fn set_deadline(&self, from_now: Duration) -> Result<(), Fault> {
        let most = self.owners()?.1.ceiling().lifetime;
        if from_now > most {
            return Err(Fault::forbidden(format!("the key's sessions last at most {most:?}")));
        }
        let mut state = self.state();
        state.deadline = Some((Instant::now() + from_now).min(state.began + most));
        Ok(())
    }

    /// Makes its idle timeout pass now, since its caller seems to have gone.
    pub fn set_idle(&self) {
        let mut state = self.state();
        let earlier = Instant::now().checked_sub(state.label.policy.idle_timeout);
        state.last_used = earlier.unwrap_or(state.last_used);
    }

    /// Catches up with a climb that nobody waited for. Starts pausing or removing the session if its
    /// time is up, or its key has been removed.
    pub(crate) fn tend(self: &Arc<Self>) {
        let has_key = self.owners().is_ok();
        let mut state = self.state();
        if state.turn.strong_count() == 0 {
            state.count_memory();
        }
        if state.live().is_some_and(|live| live.take_sandbox_death()) {
            warn(format_args!("the sandbox of the session {} has died; its files remain", self.id));
        }
        if state.is_in_use() {
            state.last_used = Instant::now();
        }
        let Some(action) = state.action(has_key) else { return };
        // A pause that is under way, or that keeps failing, does not put off the session's end.
        let must_wait = match action {
            Action::End => state.live().is_none_or(|live| live.has_ended() && state.is_tended),
            _ => state.is_tended || state.retry.is_some_and(|retry| Instant::now() < retry.at),
        };
        if must_wait {
            return;
        }
        if let (Action::End, Some(live)) = (action, state.live()) {
            live.end();
        }
        state.is_tended = true;
        tokio::spawn(self.clone().act(action));
    }

    async fn act(self: Arc<Self>, action: Action) {
        let (verb, done) = match action {
            Action::Pause(cause) => ("pause", self.store(cause).await.map(drop)),
            Action::End => ("remove", self.remove_ended().await),
            Action::Discard => ("remove", self.remove_overdue().await),
        };
        let mut state = self.state();
        state.is_tended = false;
        let Err(why) = done else { return };
        let wait = state.retry.map_or(FIRST_WAIT, |last| (last.wait * 2).min(LONGEST_WAIT));
        state.retry = Some(Retry { at: Instant::now() + wait, wait });
        let is_expected = match action {
            Action::Pause(_) => state.live().is_none_or(|live| live.has_ended()),
            Action::End => false,
            // Another server has it.
            Action::Discard => why.code == "conflict",
        };
        drop(state);
        if !is_expected {
            warn(format_args!("cannot {verb} the session {} for now: {why}", self.id));
        }
    }

    /// Ends it with all that it is running, and removes what is stored of it. It goes on if its
    /// caller hangs up.
    pub async fn remove(self: &Arc<Self>) -> Result<(), Fault> {
        let entry = self.clone();
        let app = self.app()?;
        // Before the lock, which a pause that waits for a cell may hold.
        self.end();
        to_the_end(async move {
            let was_changing = entry.changing.try_lock().is_err();
            let _changing = entry.changing.lock().await;
            entry.discard(&app, was_changing).await
        })
        .await
    }

    /// Removes a live session that has been ended, unless a pause was quicker.
    async fn remove_ended(&self) -> Result<(), Fault> {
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
    async fn remove_overdue(&self) -> Result<(), Fault> {
        let app = self.app()?;
        let _changing = self.changing.lock().await;
        if !self.is_paused() {
            return Ok(());
        }
        let slot = self.claim(&app)?;
        if slot.is_taken() {
            self.reread_label(&app, &Paused::glance(app.data(), &self.id)?.0)?;
            if self.removal_time().is_none_or(|time| SystemTime::now() < time) {
                return Ok(());
            }
            blocking(move || Ok(slot.remove()?)).await?;
        }
        self.forget(&app);
        Ok(())
    }

    /// Needs the lock `changing`.
    async fn discard(&self, app: &App, was_changing: bool) -> Result<(), Fault> {
        // A pause that was cut short may still be writing, and has the name until it is done.
        self.state().slot = None;
        for _ in (0..600).take_while(|_| was_changing && self.claim(app).is_err()) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        if app.data().folder(Data::SESSION, &self.id).is_ok() {
            let slot = self.claim(app)?;
            blocking(move || Ok(slot.remove()?)).await?;
        }
        self.forget(app);
        Ok(())
    }

    /// Ends its sandbox, and gives whether it had one.
    pub(crate) fn end(&self) -> bool {
        let live = self.state().live().filter(|live| !live.has_ended());
        live.inspect(|live| live.end()).is_some()
    }

    pub(super) fn forget(&self, app: &App) {
        self.end();
        lock(&app.sessions).remove(&self.id);
        self.state().phase = Phase::Removed;
        // Dropped outside the lock, since it may hold the entry.
        let _attached = std::mem::take(&mut self.state().attached);
    }
}

impl State {
    pub(super) fn end_of_life(&self) -> Instant {
        self.deadline.unwrap_or(self.began + self.label.policy.lifetime)
    }

    /// When a live session next times out.
    pub(super) fn due(&self) -> Instant {
        let idle = self.last_used + self.label.policy.idle_timeout;
        self.deadline.unwrap_or(self.end_of_life().min(idle))
    }

    fn is_in_use(&self) -> bool {
        self.turn.strong_count() > 0 || Arc::strong_count(&self.streams) > 1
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
        if !matches!(self.phase, Phase::SessionHandle(..)) {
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
