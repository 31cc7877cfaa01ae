//! Pausing, resuming, copying and removing. Each goes on to its end even if its caller hangs up.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rung_scheduler::{Data, Job, Live, Paused, Slot, Thaw, blocking};
use serde_json::{Map, Value};

use super::{Entry, Label, OnTimeout, Phase, check_quota};
use crate::admission::Need;
use crate::to_the_end;
use crate::{App, Fault, Key, Secret, Settings, lock, token, warn};

/// The time that an interrupted cell gets to end, even from a server that is in a hurry.
const LEAST_STOPPING: Duration = Duration::from_secs(3);
const MAX_FORKS: usize = 100;

/// What a session that changes workers needs beside its stored form.
#[derive(Clone)]
pub struct Luggage {
    /// Their values.
    pub secrets: Vec<Secret>,
    /// How much of its lifetime is over.
    pub age: Duration,
}

/// One of a key's paused sessions, while it is being stored.
struct Place<'a>(&'a App, &'a Key);

impl<'a> Place<'a> {
    fn take(app: &'a App, key: &'a Key) -> Result<Self, Fault> {
        let mut storing = lock(&app.storing);
        check_quota(
            app.all().iter(),
            key,
            true,
            1 + storing.iter().filter(|it| **it == key.id).count(),
        )?;
        storing.push(key.id.clone());
        Ok(Self(app, key))
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut storing = lock(&self.0.storing);
        if let Some(at) = storing.iter().position(|it| *it == self.1.id) {
            storing.swap_remove(at);
        }
    }
}

impl Entry {
    /// Lists the paused session `id`, if a server stored it.
    pub(crate) fn load(app: &Arc<App>, id: &str) -> Result<Option<Arc<Self>>, Fault> {
        let (label, tier) = Paused::glance(app.data(), id)?;
        let Some(label) = Label::parse(&label)? else { return Ok(None) };
        let entry = Self::new(app, id.into(), label, Phase::Paused(tier));
        Ok(Some(lock(&app.sessions).entry(id.into()).or_insert(entry).clone()))
    }

    fn label(&self) -> Result<String, Fault> {
        self.state().label.to_json()
    }

    /// A session like this one, which is not listed yet.
    fn sibling(&self, app: &Arc<App>, notes: Map<String, Value>) -> Arc<Self> {
        let mut label = self.state().label.clone();
        label.created = SystemTime::now();
        label.notes = notes;
        let secrets = self.state().secrets.clone();
        let copy = Self::new(app, token()[..20].into(), label, Phase::Removed);
        copy.state().secrets = secrets;
        copy
    }

    fn claim(&self, app: &App) -> Result<Slot, Fault> {
        Ok(app.data().claim(Data::SESSION, &self.id)?)
    }

    async fn read(&self, app: &App) -> Result<Paused, Fault> {
        let (data, id) = (app.data().clone(), self.id.clone());
        if data.folder(Data::SESSION, &id).is_err() {
            return Err(
                Self::missing().hint("another server or `rung session remove` has taken it")
            );
        }
        Ok(blocking(move || Paused::open(&data, &id)).await?)
    }

    /// Stores it and frees its sandbox, after any cells that are under way. Gives whether it was live.
    pub async fn pause(self: &Arc<Self>) -> Result<bool, Fault> {
        if self.is_paused() {
            return Ok(false);
        }
        let (entry, admitted) = (self.clone(), self.admit_for(0).await?);
        to_the_end(async move { entry.store(&admitted, true).await }).await
    }

    /// Pauses it for another worker to take, whatever its key's quota of paused sessions.
    pub async fn depart(&self) -> Result<Luggage, Fault> {
        self.store(&self.live()?, false).await?;
        let state = self.state();
        Ok(Luggage { secrets: state.secrets.clone(), age: state.began.elapsed() })
    }

    /// Resumes one that has [departed](Self::depart), with no more life than it had.
    pub async fn arrive(self: &Arc<Self>, luggage: Luggage) -> Result<(), Fault> {
        self.resume(Thaw::Whole, luggage.secrets).await?;
        self.state().began = Instant::now().checked_sub(luggage.age).unwrap_or_else(Instant::now);
        Ok(())
    }

    async fn store(&self, live: &Live, is_counted: bool) -> Result<bool, Fault> {
        let _changing = self.changing.lock().await;
        if self.is_paused() {
            return Ok(false);
        }
        let (app, key) = self.owners()?;
        let _place = is_counted.then(|| Place::take(&app, &key)).transpose()?;
        live.settled().await;
        self.state().count_memory();
        live.pause(self.claim(&app)?, self.label()?).await?;
        self.state().phase = Phase::Paused(live.tier());
        Ok(true)
    }

    /// Makes it live again, and removes what was stored. Gives whether it was paused. `secrets` are
    /// needed only if the server has been restarted.
    pub async fn resume(self: &Arc<Self>, how: Thaw, secrets: Vec<Secret>) -> Result<bool, Fault> {
        let entry = self.clone();
        to_the_end(async move {
            let _changing = entry.changing.lock().await;
            if !entry.is_paused() {
                return entry.live().map(|_| false);
            }
            let (app, key) = entry.owners()?;
            let given = Settings { secrets, ..Settings::default() };
            if !given.secrets.is_empty() {
                entry.state().secrets = given.check_size().map(|()| given.secrets)?;
            }
            let slot = entry.claim(&app)?;
            entry.wake(&app, &key, entry.read(&app).await?, how).await?;
            blocking(move || Ok(slot.remove()?)).await.unwrap_or_else(warn);
            Ok(true)
        })
        .await
    }

    async fn wake(
        self: &Arc<Self>,
        app: &App,
        key: &Arc<Key>,
        paused: Paused,
        how: Thaw,
    ) -> Result<(), Fault> {
        let (mut job, secrets) = (key.base(), self.state().secrets.clone());
        job.policy = self.policy();
        // The key's ceiling may have come down since.
        key.check(&job.policy)?;
        if let Some(only) = job.tier.filter(|only| paused.pinned() != Some(*only)) {
            return Err(Fault::forbidden(format!(
                "the key may now use only the {} tier",
                only.as_str()
            )));
        }
        key.add_secrets(&mut job, &secrets)?;
        check_quota(app.all().iter(), key, false, 1)?;
        self.equip(app, key, &mut job);
        let _permit = app.admission.admit(key, Need { cpus: 1, memory: 0 }).await?;
        let memory = self.state().label.memory;
        let hold = app.admission.hold(key, memory)?;
        let session =
            app.scheduler().resume(paused, job, Box::pin(tokio::io::empty()), how).await?;
        self.enlist(app, key, Phase::Live(Live::new(session), hold))
    }

    /// Makes `count` live copies, or none.
    pub async fn fork(
        self: &Arc<Self>,
        count: usize,
        notes: Map<String, Value>,
    ) -> Result<Vec<Arc<Self>>, Fault> {
        if !(1..=MAX_FORKS).contains(&count) {
            return Err(Fault::invalid(format!("the count must be from 1 to {MAX_FORKS}")));
        }
        let (entry, (app, key)) = (self.clone(), self.owners()?);
        check_quota(app.all().iter(), &key, false, count)?;
        let copies: Vec<_> = (0..count).map(|_| self.sibling(&app, notes.clone())).collect();
        to_the_end(async move {
            let made = entry.fill(&app, &key, &copies).await;
            if made.is_err() {
                copies.iter().for_each(|copy| copy.forget(&app));
            }
            made.map(|()| copies)
        })
        .await
    }

    async fn fill(
        self: &Arc<Self>,
        app: &App,
        key: &Arc<Key>,
        copies: &[Arc<Self>],
    ) -> Result<(), Fault> {
        let changing = self.changing.lock().await;
        if self.is_paused() {
            let paused = self.read(app).await?;
            for copy in copies {
                copy.wake(app, key, paused.clone().copy(""), Thaw::Whole).await?;
            }
            return Ok(());
        }
        drop(changing);
        let admitted = self.admit().await?;
        let each = self.state().label.memory;
        let holds =
            copies.iter().map(|_| app.admission.hold(key, each)).collect::<Result<Vec<_>, _>>()?;
        let changes = copies.iter().map(|copy| {
            let mut own = key.base();
            copy.equip(app, key, &mut own);
            move |job: &mut Job| (job.approver, job.tools) = (own.approver, own.tools)
        });
        let forks = admitted.fork(changes.collect()).await?;
        let phases = forks.into_iter().zip(holds).map(|(live, hold)| Phase::Live(live, hold));
        copies.iter().zip(phases).try_for_each(|(copy, phase)| copy.enlist(app, key, phase))
    }

    /// Makes a paused copy.
    pub async fn snapshot(self: &Arc<Self>, notes: Map<String, Value>) -> Result<Arc<Self>, Fault> {
        let (entry, (app, key)) = (self.clone(), self.owners()?);
        to_the_end(async move {
            let _place = Place::take(&app, &key)?;
            let copy = entry.sibling(&app, notes);
            let (slot, label, changing) =
                (copy.claim(&app)?, copy.label()?, entry.changing.lock().await);
            if entry.is_paused() {
                let paused = entry.read(&app).await?.copy(&label);
                blocking(move || paused.fork(&slot)).await?;
            } else {
                drop(changing);
                entry.admit().await?.pause_copy(slot, label).await?;
            }
            copy.enlist(&app, &key, Phase::Paused(entry.tier())).map(|()| copy)
        })
        .await
    }

    /// Ends it with all that it is running, and removes what is stored of it.
    pub async fn remove(self: &Arc<Self>) -> Result<(), Fault> {
        let (entry, app) = (self.clone(), self.app.upgrade().ok_or_else(Fault::draining)?);
        // Before the lock, which a pause that waits for a cell may hold.
        self.live().iter().for_each(Live::end);
        to_the_end(async move {
            let was_changing = entry.changing.try_lock().is_err();
            let _changing = entry.changing.lock().await;
            // A pause that was cut short may still be writing.
            for _ in (0..600).take_while(|_| was_changing && entry.claim(&app).is_err()) {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            if app.data().folder(Data::SESSION, &entry.id).is_ok() {
                let slot = entry.claim(&app)?;
                blocking(move || Ok(slot.remove()?)).await?;
            }
            entry.forget(&app);
            Ok(())
        })
        .await
    }

    fn forget(&self, app: &App) {
        self.live().iter().for_each(Live::end);
        lock(&app.sessions).remove(&self.id);
        self.state().phase = Phase::Removed;
        // Dropped outside the lock, since it may hold the entry.
        let _attached = std::mem::take(&mut self.state().attached);
    }

    /// Pauses a live session that asked for that, if its cell ends within `time`; else ends it.
    pub(crate) async fn expire(self: &Arc<Self>, time: Duration) {
        let (Ok(live), Some(app)) = (self.live(), self.app.upgrade()) else { return };
        if self.state().label.on_timeout == OnTimeout::Pause {
            live.interrupt();
            let paused = match tokio::time::timeout(time.max(LEAST_STOPPING), live.settled()).await
            {
                Ok(()) => self.store(&live, true).await,
                Err(_) => Err(Fault::conflict("its cell would not stop")),
            };
            match paused {
                Ok(_) => return,
                Err(why) => warn(format_args!("the session {} was not paused: {why}", self.id)),
            }
        }
        live.end();
        let _changing = self.changing.lock().await;
        if !self.is_paused() {
            self.forget(&app);
        }
    }
}
