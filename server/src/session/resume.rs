//! Making a paused session live again. Its stored copy stays until the next pause.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use rung_api::{PolicyPatch, Secret};
use rung_scheduler::{Paused, RestoreScope, SessionHandle, TierName};

use super::quota::Quota;
use super::stored::set_resumed;
use super::{Losses, Phase, ServerSession, SessionTransfer, StoredMetadata, instant, session_job};
use crate::admission::{Reservation, Resources};
use crate::keys::check_size;
use crate::{App, Key, Result, errors, to_the_end};

/// Why a session is made live.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Cause {
    /// The caller has asked, so the session's lifetime begins again.
    Request,
    /// The session is suspended, and has work to do.
    Use,
}

impl ServerSession {
    /// Waits for any pause that is being written, and makes the session live if it is
    /// [suspended](Self::is_suspended). This counts as a use.
    pub async fn resume_if_suspended(self: &Arc<Self>) -> Result<()> {
        {
            let mut state = self.state();
            state.last_used = Instant::now();
            if !state.is_writing_pause && !state.is_suspended() && !state.is_rolled_back {
                return Ok(());
            }
        }
        let session = self.clone();
        to_the_end(async move {
            let _changing = session.changing.lock().await;
            // Another server may have had it live, and paused it since.
            if session.is_rolled_back() {
                let app = session.app()?;
                if let Ok(metadata) = StoredMetadata::load(&app, &session.id).await {
                    session.update_label(metadata);
                }
            }
            if session.is_suspended() {
                session.check_secrets()?;
                session.restore(RestoreScope::Whole, Cause::Use).await?;
            }
            Ok(())
        })
        .await
    }

    /// Makes the session live again, and returns whether it was paused. `secrets` are needed only
    /// if the server has been restarted. This goes on if the caller hangs up.
    pub async fn resume(
        self: &Arc<Self>,
        scope: RestoreScope,
        secrets: Vec<Secret>,
    ) -> Result<bool> {
        let session = self.clone();
        to_the_end(async move {
            let _changing = session.changing.lock().await;
            if !session.is_paused() {
                return session.handle().map(|_| false);
            }
            let given = PolicyPatch { secrets, ..PolicyPatch::default() };
            if !given.secrets.is_empty() {
                check_size(&given)?;
                session.state().secrets = given.secrets;
            }
            session.restore(scope, Cause::Request).await.map(|()| true)
        })
        .await
    }

    /// Resumes a session that was [paused for a hand-over](Self::pause_for_handover), with no more
    /// life than it had.
    pub async fn resume_after_handover(self: &Arc<Self>, transfer: SessionTransfer) -> Result<()> {
        self.resume(RestoreScope::Whole, transfer.secrets).await?;
        self.state().began = Instant::now().checked_sub(transfer.age).unwrap_or_else(Instant::now);
        Ok(())
    }

    fn check_secrets(&self) -> Result<()> {
        let key = self.app_and_key()?.1;
        let state = self.state();
        let mut names = state.label.policy.network.secrets.iter().map(|grant| grant.name());
        let is_known = |name: &str| {
            key.has_secret(name) || state.secrets.iter().any(|secret| secret.name == name)
        };
        match names.find(|name| !is_known(name)) {
            Some(name) => Err(errors::paused(format!(
                "the session is paused, and the value of its secret {name} was not stored"
            ))
            .hint("resume it, with its `secrets`")),
            None => Ok(()),
        }
    }

    /// Resumes the session from its stored copy. The caller holds `changing`.
    async fn restore(self: &Arc<Self>, scope: RestoreScope, cause: Cause) -> Result<()> {
        let (app, key) = self.app_and_key()?;
        let slot = self.claim(&app).await?;
        let paused = self.open_stored_copy(&app).await?;
        self.update_label(StoredMetadata::load(&app, &self.id).await?);
        if cause == Cause::Use && !self.is_suspended() {
            return Ok(());
        }
        // The key's ceiling may have come down since. A suspended session goes on as a live one
        // would.
        if cause == Cause::Request {
            key.check(&self.policy())?;
        }
        let clocks = self.state().label.suspension.filter(|_| cause == Cause::Use);
        let was_resumed = self.is_rolled_back();
        let phase = self.start_from(&app, &key, paused, scope, Self::reserve_for_resume).await?;

        let marked = set_resumed(&slot, true).await;
        if let Err(error) = marked.and_then(|()| self.register(&app, &key, phase)) {
            if let Err(error) = set_resumed(&slot, was_resumed).await {
                tracing::warn!(
                    session = %self.id,
                    error = error.message,
                    "cannot unmark the stored copy"
                );
            }
            return Err(error);
        }
        tracing::info!(session = %self.id, ?cause, "session resumed");
        let mut state = self.state();
        state.slot = Some(slot);
        if let Some(clocks) = clocks {
            state.began = instant(clocks.began);
            state.deadline = clocks.deadline.map(instant);
        }
        Ok(())
    }

    /// Starts a sandbox from `paused`, as far as the key now allows.
    pub(super) async fn start_from(
        &self,
        app: &App,
        key: &Arc<Key>,
        paused: Paused,
        scope: RestoreScope,
        reserve: fn(&Self, &App, &Key) -> Result<Reservation>,
    ) -> Result<Phase> {
        let mut job = session_job(paused.language(), key.defaults.clone());
        job.policy = self.policy();
        let is_weak = |tier: TierName| matches!(tier, TierName::Process | TierName::Gvisor);
        let only = job.tier.or(paused.pinned().is_some_and(is_weak).then_some(job.native));
        if let Some(only) = only.filter(|only| paused.pinned() != Some(*only)) {
            return Err(errors::forbidden(format!("the key may now use only the {only} tier")));
        }
        let secrets = self.state().secrets.clone();
        key.add_secrets(&mut job, &secrets)?;
        Quota::Live.check(app.sessions().iter(), key, 1)?;
        self.configure(app, key, &mut job);
        let _permit = app.admission.admit(key, Resources { cpus: 1, memory: 0 }).await?;
        let reservation = reserve(self, app, key)?;
        let session =
            app.scheduler().resume(paused, job, Box::pin(tokio::io::empty()), scope).await?;
        Ok(Phase::Live(SessionHandle::new(session), reservation))
    }
}

impl Losses {
    pub(super) fn since(stored: Option<SystemTime>) -> Self {
        let time = stored.map(|time| format!(", {}", humantime::format_rfc3339_seconds(time)));
        let warning = format!(
            "the server stopped without pausing the session, so it is as it was at its last \
             pause{}: later changes to its variables and files are lost",
            time.unwrap_or_default()
        );
        Self { restarted: false, warnings: vec![warning] }
    }
}
