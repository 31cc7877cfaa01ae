//! Forks and snapshots. Each goes on to its end even if its caller hangs up.

use std::sync::Arc;
use std::time::SystemTime;

use rung_scheduler::{JobSettings, RestoreScope, blocking};
use serde_json::{Map, Value};

use super::quota::{PausedPlace, Quota};
use super::{Phase, ServerSession, new_id};
use crate::{App, Error, Key, Result, to_the_end};

const MAX_FORKS: usize = 100;

impl ServerSession {
    /// Returns a session with this one's label and secrets, which is not listed yet.
    fn unlisted_copy(&self, app: &Arc<App>, notes: Map<String, Value>) -> Arc<Self> {
        let mut label = self.state().label.clone();
        label.created = SystemTime::now();
        label.notes = notes;
        label.suspension = None;
        label.stored = Some(label.created);
        let secrets = self.state().secrets.clone();
        let copy = Self::new(app, new_id(), label, Phase::Removed);
        copy.state().secrets = secrets;
        copy
    }

    /// Makes `count` live forks of the session, or none.
    pub async fn fork(
        self: &Arc<Self>,
        count: usize,
        notes: Map<String, Value>,
    ) -> Result<Vec<Arc<Self>>> {
        if !(1..=MAX_FORKS).contains(&count) {
            return Err(Error::denied(format!("the count must be from 1 to {MAX_FORKS}")));
        }
        let session = self.clone();
        let (app, key) = self.app_and_key()?;
        Quota::Live.check(app.sessions().iter(), &key, count)?;
        Quota::All.check(app.sessions().iter(), &key, count)?;
        let copies: Vec<_> = (0..count).map(|_| self.unlisted_copy(&app, notes.clone())).collect();
        to_the_end(async move {
            let made = session.start_forks(&app, &key, &copies).await;
            if made.is_err() {
                for copy in &copies {
                    copy.forget(&app);
                }
            }
            made.map(|()| copies)
        })
        .await
    }

    /// Makes each of `copies` a live fork of this session.
    async fn start_forks(
        self: &Arc<Self>,
        app: &App,
        key: &Arc<Key>,
        copies: &[Arc<Self>],
    ) -> Result<()> {
        let changing = self.changing.lock().await;
        if self.is_paused() {
            key.check(&self.policy())?;
            let paused = self.open_stored_copy(app).await?;
            for copy in copies {
                let phase = copy
                    .start_from(
                        app,
                        key,
                        paused.clone().copy(""),
                        RestoreScope::Whole,
                        Self::reserve_for_fork,
                    )
                    .await?;
                copy.register(app, key, phase)?;
            }
            return Ok(());
        }
        drop(changing);
        let admitted = self.admit().await?;
        let reservations = copies
            .iter()
            .map(|_| self.reserve_for_fork(app, key))
            .collect::<Result<Vec<_>, _>>()?;
        let changes = copies.iter().map(|copy| {
            let mut own = key.defaults.clone();
            copy.configure(app, key, &mut own);
            move |job: &mut JobSettings| {
                job.approver = own.approver;
                job.tools = own.tools;
            }
        });
        let forks = admitted.fork(changes.collect()).await?;
        let phases = forks
            .into_iter()
            .zip(reservations)
            .map(|(handle, reservation)| Phase::Live(handle, reservation));
        copies.iter().zip(phases).try_for_each(|(copy, phase)| copy.register(app, key, phase))
    }

    /// Makes a paused fork of the session.
    pub async fn snapshot(self: &Arc<Self>, notes: Map<String, Value>) -> Result<Arc<Self>> {
        let session = self.clone();
        let (app, key) = self.app_and_key()?;
        to_the_end(async move {
            let _place = PausedPlace::take(&app, &key)?;
            let copy = session.unlisted_copy(&app, notes);
            let slot = copy.claim(&app).await?;
            let label = copy.state().label.to_json()?;
            let changing = session.changing.lock().await;
            if session.is_paused() {
                let paused = session.open_stored_copy(&app).await?.copy(&label);
                blocking(move || paused.fork(&slot)).await?;
            } else {
                drop(changing);
                session.admit().await?.pause_copy(slot, label).await?;
            }
            copy.register(&app, &key, Phase::Paused(session.tier())).map(|()| copy)
        })
        .await
    }
}
