//! Keeping the cluster's records the same as this worker's sessions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::SystemTime;

use futures_util::future::join_all;
use rung_server::{Entry, Fault, SessionTransfer, lock};
use tokio::sync::OwnedMutexGuard;

use super::Worker;
use crate::Result;
use crate::records::{Filed, Record};

#[derive(Default)]
pub struct Directory {
    /// What this worker last wrote of each of its sessions.
    filed: Mutex<HashMap<String, Written>>,
    /// Held while a session's record and its place here are brought into step.
    turns: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

/// A record that this worker has written or taken over.
#[derive(Clone)]
struct Written {
    filed: Filed,
    /// [Tells](Entry::stored_at) which copy the record has.
    stored_at: Option<SystemTime>,
}

impl Written {
    /// Whether the session is paused as a copy that the record does not have.
    fn lacks_copy_of(&self, entry: &Entry) -> bool {
        entry.is_paused()
            && (self.filed.record.paused.is_none() || self.stored_at != entry.stored_at())
    }

    fn describes(&self, entry: &Entry) -> bool {
        let Record { paused, was_resumed, .. } = &self.filed.record;
        !self.lacks_copy_of(entry) && (paused.is_none() || *was_resumed == has_moved_on(entry))
    }
}

/// Whether a session has been live since it was last stored.
fn has_moved_on(entry: &Entry) -> bool {
    !entry.is_paused() || entry.is_rolled_back()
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

    fn get(&self, id: &str) -> Option<Written> {
        lock(&self.filed).get(id).cloned()
    }

    fn set(&self, id: &str, filed: Filed, stored_at: Option<SystemTime>) {
        lock(&self.filed).insert(id.into(), Written { filed, stored_at });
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
        let mut now: HashMap<_, _> = all.iter().map(|it| (&*it.id, it)).collect();
        let mut changed = Vec::new();
        for (id, written) in lock(&self.directory.filed).iter() {
            match now.remove(&**id) {
                Some(entry) if written.describes(entry) => {}
                Some(entry) => changed.push((id.clone(), written.lacks_copy_of(entry))),
                None => changed.push((id.clone(), false)),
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
            let former = self.directory.get(id);
            let Some(entry) = self.app.find_unchecked(id) else {
                if let Some(former) = &former {
                    self.bus.remove_record(id, &former.filed).await?;
                }
                lock(&self.directory.filed).remove(id);
                return Ok(());
            };
            if former.as_ref().is_some_and(|it| it.describes(&entry)) {
                return Ok(());
            }
            let older = former.as_ref().and_then(|it| it.filed.record.paused.clone());
            let mut paused = older.clone();
            let mut stored_at = former.as_ref().and_then(|it| it.stored_at);
            if former.as_ref().map_or(entry.is_paused(), |it| it.lacks_copy_of(&entry)) {
                stored_at = entry.stored_at();
                let uploaded = self.upload(id).await;
                // It has been paused again or removed meanwhile, so the upload may be of two copies.
                if entry.stored_at() != stored_at || self.app.find_unchecked(id).is_none() {
                    if let Ok(spoilt) = uploaded {
                        self.bus.paused.remove(&spoilt.object).await;
                    }
                    continue;
                }
                paused = Some(uploaded?);
            }
            let replaced = older.filter(|older| Some(older) != paused.as_ref());
            let record = Record {
                key: entry.key.clone(),
                owner: self.id.clone(),
                was_resumed: paused.is_some()
                    && (has_moved_on(&entry) || entry.stored_at() != stored_at),
                paused,
            };
            let former = former.as_ref().map(|it| &it.filed);
            let Some(filed) = self.bus.records.swap(id, former, record).await? else {
                self.release(id).await;
                return Err(Fault::conflict(format!("another worker has taken the session {id}")));
            };
            self.directory.set(id, filed, stored_at);
            if let Some(replaced) = replaced {
                self.bus.paused.remove(&replaced.object).await;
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

    /// Takes the stored copy of a session of a worker that is gone, if this one is fit for it.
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
        let entry = self.app.load(&id)?;
        if filed.record.was_resumed
            && let Err(fault) = entry.mark_rolled_back()
        {
            self.release(&id).await;
            return Err(fault);
        }
        let record = Record { owner: self.id.clone(), ..filed.record.clone() };
        let swapped = self.bus.records.swap(&id, Some(&filed), record).await;
        match &swapped {
            Ok(Some(own)) => self.directory.set(&id, own.clone(), entry.stored_at()),
            _ => self.release(&id).await,
        }
        swapped.map(drop)
    }

    /// Takes a session that another worker has paused for this one. Until it is live here and on
    /// file, it stays the other's.
    pub(super) async fn take(&self, id: &str, luggage: SessionTransfer) -> Result<()> {
        let filed = self.bus.records.get(id).await?;
        let stored = filed.as_ref().and_then(|it| it.record.paused.clone());
        let (filed, stored) =
            filed.zip(stored).ok_or_else(|| Fault::conflict("it is not paused"))?;
        self.download(id, &stored).await?;
        let entry = {
            let _turn = self.directory.turn(id).await;
            let entry = self.app.load(id)?;
            self.directory.set(id, filed, entry.stored_at());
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
