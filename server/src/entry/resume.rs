//! Listing a stored session, and making it live again. Its stored copy stays until the next pause.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use rung_scheduler::{Data, Paused, RestoreScope, SessionHandle, Slot, TierName, blocking};

use super::quota::Quota;
use super::{Entry, Label, Losses, Phase, SessionTransfer, State, instant};
use crate::admission::Need;
use crate::{App, Fault, Key, Secret, Settings, lock, to_the_end};

/// Why a session is made live.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    /// Its caller has asked, so its lifetime begins again.
    Request,
    /// It is suspended, and has work to do.
    Use,
}

impl Entry {
    /// Lists the paused session `id`, if a server stored it.
    pub(crate) fn load(app: &Arc<App>, id: &str) -> Result<Option<Arc<Self>>, Fault> {
        let (label, tier) = Paused::glance(app.data(), id)?;
        let Some(label) = Label::parse(&label)? else { return Ok(None) };
        let entry = Self::new(app, id.into(), label, Phase::Paused(tier));
        if app.data().was_resumed(id) {
            entry.state().roll_back();
        }
        Ok(Some(lock(&app.sessions).entry(id.into()).or_insert(entry).clone()))
    }

    /// Records that a paused session was live after its copy was made, on a worker that has died.
    pub fn mark_rolled_back(&self) -> Result<(), Fault> {
        self.claim(&*self.app()?)?.set_resumed(true)?;
        self.state().roll_back();
        Ok(())
    }

    /// The right to change its stored copy.
    pub(super) fn claim(&self, app: &App) -> Result<Slot, Fault> {
        let held = self.state().slot.clone();
        held.map_or_else(|| Ok(app.data().claim(Data::SESSION, &self.id)?), Ok)
    }

    pub(super) async fn read(&self, app: &App) -> Result<Paused, Fault> {
        let data = app.data().clone();
        let id = self.id.clone();
        if data.folder(Data::SESSION, &id).is_err() {
            return Err(Self::missing().hint("another server or `rung session remove` removed it"));
        }
        Ok(blocking(move || Paused::open(&data, &id)).await?)
    }

    /// Catches up with another server on the data folder, which may have used the paused session.
    pub(super) fn reread_label(&self, app: &App, label: &str) -> Result<(), Fault> {
        let label = Label::parse(label)?.ok_or_else(Self::missing)?;
        let was_resumed = app.data().was_resumed(&self.id);
        let mut state = self.state();
        if label.stored != state.label.stored {
            state.label = label;
            state.is_own = false;
        }
        state.is_rolled_back = false;
        if was_resumed {
            state.roll_back();
        }
        Ok(())
    }

    /// Counts as a use. Waits for any pause that is being written, and makes the session live if it
    /// is [suspended](Self::is_suspended).
    pub async fn wake(self: &Arc<Self>) -> Result<(), Fault> {
        {
            let mut state = self.state();
            state.last_used = Instant::now();
            if !state.is_storing && !state.is_suspended() && !state.is_rolled_back {
                return Ok(());
            }
        }
        let entry = self.clone();
        to_the_end(async move {
            let _changing = entry.changing.lock().await;
            // Another server may have had it live, and paused it since.
            if entry.is_rolled_back() {
                let app = entry.app()?;
                if let Ok((label, _)) = Paused::glance(app.data(), &entry.id) {
                    entry.reread_label(&app, &label)?;
                }
            }
            if entry.is_suspended() {
                entry.check_secrets()?;
                entry.restore(RestoreScope::Whole, Cause::Use).await?;
            }
            Ok(())
        })
        .await
    }

    /// Makes it live again, and gives whether it was paused. `secrets` are needed only if the server
    /// has been restarted. It goes on if its caller hangs up.
    pub async fn resume(
        self: &Arc<Self>,
        how: RestoreScope,
        secrets: Vec<Secret>,
    ) -> Result<bool, Fault> {
        let entry = self.clone();
        to_the_end(async move {
            let _changing = entry.changing.lock().await;
            if !entry.is_paused() {
                return entry.live().map(|_| false);
            }
            let given = Settings { secrets, ..Settings::default() };
            if !given.secrets.is_empty() {
                entry.state().secrets = given.check_size().map(|()| given.secrets)?;
            }
            entry.restore(how, Cause::Request).await.map(|()| true)
        })
        .await
    }

    /// Resumes one that has [departed](Self::depart), with no more life than it had.
    pub async fn arrive(self: &Arc<Self>, luggage: SessionTransfer) -> Result<(), Fault> {
        self.resume(RestoreScope::Whole, luggage.secrets).await?;
        self.state().began = Instant::now().checked_sub(luggage.age).unwrap_or_else(Instant::now);
        Ok(())
    }

    fn check_secrets(&self) -> Result<(), Fault> {
        let key = self.owners()?.1;
        let state = self.state();
        let mut names = state.label.policy.network.secrets.iter().map(|grant| grant.name());
        let is_known =
            |name: &str| key.has_secret(name) || state.secrets.iter().any(|it| it.name == name);
        match names.find(|name| !is_known(name)) {
            Some(name) => Err(Fault::paused(format!(
                "the session is paused, and the value of its secret {name} was not stored"
            ))
            .hint("resume it, with its `secrets`")),
            None => Ok(()),
        }
    }

    /// Needs the lock `changing`.
    async fn restore(self: &Arc<Self>, how: RestoreScope, cause: Cause) -> Result<(), Fault> {
        let (app, key) = self.owners()?;
        let slot = self.claim(&app)?;
        let paused = self.read(&app).await?;
        self.reread_label(&app, paused.label())?;
        if cause == Cause::Use && !self.is_suspended() {
            return Ok(());
        }
        // The key's ceiling may have come down since. One that only wakes goes on as a live one would.
        if cause == Cause::Request {
            key.check(&self.policy())?;
        }
        let clocks = self.state().label.suspension.filter(|_| cause == Cause::Use);
        let was_resumed = self.is_rolled_back();
        let phase = self.thaw(&app, &key, paused, how).await?;

        let marked = slot.clone();
        let marked = blocking(move || Ok(marked.set_resumed(true)?)).await.map_err(Fault::from);
        if let Err(fault) = marked.and_then(|()| self.enlist(&app, &key, phase)) {
            let _ = slot.set_resumed(was_resumed);
            return Err(fault);
        }
        let mut state = self.state();
        state.slot = Some(slot);
        if let Some(clocks) = clocks {
            state.began = instant(clocks.began);
            state.deadline = clocks.deadline.map(instant);
        }
        Ok(())
    }

    /// Starts a sandbox from `paused`, as far as the key now allows.
    pub(super) async fn thaw(
        &self,
        app: &App,
        key: &Arc<Key>,
        paused: Paused,
        how: RestoreScope,
    ) -> Result<Phase, Fault> {
        let mut job = key.base();
        job.policy = self.policy();
        let is_weak = |tier: TierName| matches!(tier, TierName::Process | TierName::Gvisor);
        let only = job.tier.or(paused.pinned().is_some_and(is_weak).then_some(job.native));
        if let Some(only) = only.filter(|only| paused.pinned() != Some(*only)) {
            return Err(Fault::forbidden(format!(
                "the key may now use only the {} tier",
                only.as_str()
            )));
        }
        let secrets = self.state().secrets.clone();
        key.add_secrets(&mut job, &secrets)?;
        Quota::SessionHandle.check(app.all().iter(), key, 1)?;
        self.equip(app, key, &mut job);
        let _permit = app.admission.admit(key, Need { cpus: 1, memory: 0 }).await?;
        let memory = self.state().label.memory;
        let hold = app.admission.hold(key, memory)?;
        let session =
            app.scheduler().resume(paused, job, Box::pin(tokio::io::empty()), how).await?;
        Ok(Phase::SessionHandle(SessionHandle::new(session), hold))
    }
}

impl State {
    fn roll_back(&mut self) {
        self.is_rolled_back = true;
        self.label.losses.add(Losses::since(self.label.stored));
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
