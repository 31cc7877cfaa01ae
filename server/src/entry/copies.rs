//! Forks and snapshots. Each goes on to its end even if its caller hangs up.

use std::sync::Arc;
use std::time::SystemTime;

use rung_scheduler::{Job, RestoreScope, blocking};
use serde_json::{Map, Value};

use super::quota::{PausedPlace, Quota};
use super::{Entry, Phase};
use crate::{App, Fault, Key, to_the_end, token};

const MAX_FORKS: usize = 100;

impl Entry {
    /// A session like this one, which is not listed yet.
    fn sibling(&self, app: &Arc<App>, notes: Map<String, Value>) -> Arc<Self> {
        let mut label = self.state().label.clone();
        label.created = SystemTime::now();
        label.notes = notes;
        label.suspension = None;
        label.stored = Some(label.created);
        let secrets = self.state().secrets.clone();
        let copy = Self::new(app, token()[..20].into(), label, Phase::Removed);
        copy.state().secrets = secrets;
        copy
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
        Quota::SessionHandle.check(app.all().iter(), &key, count)?;
        Quota::All.check(app.all().iter(), &key, count)?;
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
            key.check(&self.policy())?;
            let paused = self.read(app).await?;
            for copy in copies {
                let phase =
                    copy.thaw(app, key, paused.clone().copy(""), RestoreScope::Whole).await?;
                copy.enlist(app, key, phase)?;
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
        let phases =
            forks.into_iter().zip(holds).map(|(live, hold)| Phase::SessionHandle(live, hold));
        copies.iter().zip(phases).try_for_each(|(copy, phase)| copy.enlist(app, key, phase))
    }

    /// Makes a paused copy.
    pub async fn snapshot(self: &Arc<Self>, notes: Map<String, Value>) -> Result<Arc<Self>, Fault> {
        let (entry, (app, key)) = (self.clone(), self.owners()?);
        to_the_end(async move {
            let _place = PausedPlace::take(&app, &key)?;
            let copy = entry.sibling(&app, notes);
            let slot = copy.claim(&app)?;
            let label = copy.state().label.to_json()?;
            let changing = entry.changing.lock().await;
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
}
