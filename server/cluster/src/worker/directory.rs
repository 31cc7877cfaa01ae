//! Keeping the cluster's records the same as this worker's sessions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use futures_util::future::join_all;
use rung_server::{Fault, Luggage, lock};
use tokio::sync::OwnedMutexGuard;

use super::Worker;
use crate::Result;
use crate::records::{Filed, Record};

#[derive(Default)]
pub struct Directory {
    /// What this worker last wrote of each of its sessions.
    filed: Mutex<HashMap<String, Filed>>,
    /// Held while a session's record and its place here are brought into step.
    turns: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

impl Directory {
    pub async fn turn(&self, id: &str) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = lock(&self.turns);
            turns.retain(|_, it| it.strong_count() > 0);
            let turn = turns.get(id).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(id.into(), Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }

    fn get(&self, id: &str) -> Option<Filed> {
        lock(&self.filed).get(id).cloned()
    }
}

impl Worker {
    /// Files the sessions that have changed and that `is_wanted`. That is told whether the change is
    /// the pause of a session on file, which is slow.
    pub(super) async fn file(
        self: &Arc<Self>,
        is_wanted: impl Fn(&str, bool) -> bool,
    ) -> Result<()> {
        let all = self.app.all();
        let mut now: HashMap<_, _> = all.iter().map(|it| (&*it.id, it.is_paused())).collect();
        let mut changed = Vec::new();
        for (id, filed) in lock(&self.directory.filed).iter() {
            let is_paused = now.remove(&**id);
            if is_paused != Some(filed.record.paused.is_some()) {
                changed.push((id.clone(), is_paused == Some(true)));
            }
        }
        changed.extend(now.into_keys().map(|id| (id.into(), false)));
        changed.retain(|(id, is_slow)| is_wanted(id, *is_slow));
        // In tasks, so that a caller which hangs up leaves nothing half done.
        let tasks = changed.into_iter().map(|(id, _)| {
            let worker = self.clone();
            tokio::spawn(async move {
                let _turn = worker.directory.turn(&id).await;
                worker.file_one(&id).await
            })
        });
        join_all(tasks).await.into_iter().try_for_each(|it| it.map_err(Fault::failed)?)
    }

    /// Needs the session's turn. If another worker has taken it, it ends here.
    pub(super) async fn file_one(&self, id: &str) -> Result<()> {
        loop {
            let (entry, former) = (self.app.find_unchecked(id), self.directory.get(id));
            let stored = former.as_ref().and_then(|it| it.record.paused.as_ref());
            let Some(entry) = entry else {
                if let Some(filed) = &former {
                    self.bus.remove_record(id, filed).await?;
                }
                lock(&self.directory.filed).remove(id);
                return Ok(());
            };
            let paused = match entry.is_paused() {
                is_paused if former.is_some() && is_paused == stored.is_some() => return Ok(()),
                false => None,
                true => match self.upload(id).await {
                    // It has been resumed or removed meanwhile.
                    Err(_) if !entry.is_paused() => continue,
                    uploaded => Some(uploaded?),
                },
            };
            let record = Record {
                key: entry.key.clone(),
                owner: self.id.clone(),
                paused,
                was_resumed: false,
            };
            let Some(filed) = self.bus.records.swap(id, former.as_ref(), record).await? else {
                self.release(id).await;
                return Err(Fault::conflict(format!("another worker has taken the session {id}")));
            };
            lock(&self.directory.filed).insert(id.into(), filed);
            if let Some(stored) = stored {
                self.bus.paused.remove(&stored.object).await;
            }
        }
    }

    /// Needs the session's turn. Ends it here, and leaves its record alone.
    pub(super) async fn release(&self, id: &str) {
        if let Some(entry) = self.app.find_unchecked(id) {
            let _ = entry.remove().await;
        }
        lock(&self.directory.filed).remove(id);
    }

    /// Takes the paused session of a worker that is gone, if this one is fit for it.
    pub(super) async fn adopt(self: Arc<Self>, id: String, filed: Filed) -> Result<()> {
        let Record { key, paused: Some(stored), .. } = &filed.record else { return Ok(()) };
        // Its key's home lists E2B's sandboxes and snapshots.
        if stored.is_native && !(self.tiers.vm && self.bus.home(key).await? == self.id) {
            return Ok(());
        }
        let _turn = self.directory.turn(&id).await;
        if self.bus.records.get(&id).await?.is_none_or(|now| now.revision != filed.revision) {
            return Ok(());
        }
        self.download(&id, stored).await?;
        self.app.load(&id)?;
        let record = Record { owner: self.id.clone(), ..filed.record.clone() };
        let swapped = self.bus.records.swap(&id, Some(&filed), record).await;
        match &swapped {
            Ok(Some(own)) => drop(lock(&self.directory.filed).insert(id, own.clone())),
            _ => self.release(&id).await,
        }
        swapped.map(drop)
    }

    /// Takes a session that another worker has paused for this one. Until it is live here and on
    /// file, it stays the other's.
    pub(super) async fn take(&self, id: &str, luggage: Luggage) -> Result<()> {
        let filed = self.bus.records.get(id).await?;
        let stored = filed.as_ref().and_then(|it| it.record.paused.clone());
        let (filed, stored) =
            filed.zip(stored).ok_or_else(|| Fault::conflict("it is not paused"))?;
        self.download(id, &stored).await?;
        let entry = {
            let _turn = self.directory.turn(id).await;
            let entry = self.app.load(id)?;
            lock(&self.directory.filed).insert(id.into(), filed);
            entry
        };
        let arrived = entry.arrive(luggage).await;
        let _turn = self.directory.turn(id).await;
        if arrived.is_err() {
            self.release(id).await;
        }
        arrived.and(self.file_one(id).await)
    }
}
