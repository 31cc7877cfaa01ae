//! Keeping the cluster's records the same as this worker's sessions.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use futures_util::future::join_all;
use parking_lot::Mutex;
use rung_server::{ServerSession, SessionTransfer, errors};
use tokio::sync::OwnedMutexGuard;
use tracing::Instrument;

use super::Worker;
use crate::records::{SessionRecord, VersionedRecord};
use crate::{Error, Result};

/// What a session's record lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// Only the record must be written.
    Record,
    /// The session has a record and has been paused since, so its copy must be uploaded, which is
    /// slow.
    Upload,
}

/// This worker's view of its sessions' records.
#[derive(Default)]
pub struct Directory {
    /// What this worker last wrote of each of its sessions.
    written: Mutex<HashMap<String, Written>>,
    /// Held while a session's record and its place here are brought into step.
    locks: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

/// A record that this worker has written or taken over.
#[derive(Clone)]
struct Written {
    versioned: VersionedRecord,
    /// [Tells](ServerSession::stored_at) which copy the record has.
    stored_at: Option<SystemTime>,
}

impl Written {
    /// Returns whether the session is paused as a copy that the record does not have.
    fn lacks_copy_of(&self, session: &ServerSession) -> bool {
        session.is_paused()
            && (self.versioned.record.paused.is_none() || self.stored_at != session.stored_at())
    }

    fn describes(&self, session: &ServerSession) -> bool {
        let SessionRecord { paused, was_resumed, .. } = &self.versioned.record;
        !self.lacks_copy_of(session)
            && (paused.is_none() || *was_resumed == was_live_since_pause(session))
    }
}

/// Returns whether a session has been live since it was last stored.
fn was_live_since_pause(session: &ServerSession) -> bool {
    !session.is_paused() || session.is_rolled_back()
}

impl Directory {
    /// Waits for the lock of the session or the object with this name.
    pub async fn lock(&self, id: &str) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.locks.lock();
            locks.retain(|_, weak| weak.strong_count() > 0);
            let lock = locks.get(id).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(id.into(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    fn get(&self, id: &str) -> Option<Written> {
        self.written.lock().get(id).cloned()
    }

    fn set(&self, id: &str, versioned: VersionedRecord, stored_at: Option<SystemTime>) {
        self.written.lock().insert(id.into(), Written { versioned, stored_at });
    }
}

impl Worker {
    /// Does what [`sync_records`](Self::sync_records) does, and only logs a failure.
    pub(super) async fn try_sync_records(
        self: &Arc<Self>,
        is_wanted: impl Fn(&str, Change) -> bool,
    ) {
        if let Err(error) = self.sync_records(is_wanted).await {
            tracing::warn!(error = error.message, "cannot update the sessions' records");
        }
    }

    /// Updates the record of each session that has changed and that `is_wanted`.
    pub(super) async fn sync_records(
        self: &Arc<Self>,
        is_wanted: impl Fn(&str, Change) -> bool,
    ) -> Result<()> {
        let all = self.app.sessions();
        let mut now: HashMap<_, _> = all.iter().map(|session| (&*session.id, session)).collect();
        let mut changed = Vec::new();
        for (id, written) in self.directory.written.lock().iter() {
            match now.remove(&**id) {
                Some(session) if written.describes(session) => {}
                Some(session) if written.lacks_copy_of(session) => {
                    changed.push((id.clone(), Change::Upload));
                }
                _ => changed.push((id.clone(), Change::Record)),
            }
        }
        changed.extend(now.into_keys().map(|id| (id.into(), Change::Record)));
        changed.retain(|(id, change)| is_wanted(id, *change));
        // In tasks, so that a caller which hangs up leaves nothing half done.
        let tasks = changed.into_iter().map(|(id, _)| {
            let worker = self.clone();
            let sync = async move {
                let _lock = worker.directory.lock(&id).await;
                worker.sync_record(&id).await
            };
            tokio::spawn(sync.in_current_span())
        });
        join_all(tasks).await.into_iter().try_for_each(|joined| joined.map_err(Error::failed)?)
    }

    /// Updates one session's record. If another worker has taken the session, it ends here. The
    /// caller holds the session's lock.
    pub(super) async fn sync_record(&self, id: &str) -> Result<()> {
        loop {
            let former = self.directory.get(id);
            let Some(session) = self.app.session(id) else {
                if let Some(former) = &former {
                    self.bus.remove_record(id, &former.versioned).await?;
                }
                self.directory.written.lock().remove(id);
                return Ok(());
            };
            if former.as_ref().is_some_and(|written| written.describes(&session)) {
                return Ok(());
            }
            let older = former.as_ref().and_then(|written| written.versioned.record.paused.clone());
            let mut paused = older.clone();
            let mut stored_at = former.as_ref().and_then(|written| written.stored_at);
            if former
                .as_ref()
                .map_or(session.is_paused(), |written| written.lacks_copy_of(&session))
            {
                stored_at = session.stored_at();
                let uploaded = self.upload(id).await;
                // It has been paused again or removed meanwhile, so the upload may be of two
                // copies.
                if session.stored_at() != stored_at || self.app.session(id).is_none() {
                    if let Ok(spoilt) = uploaded {
                        self.bus.paused.remove(&spoilt.object).await;
                    }
                    continue;
                }
                paused = Some(uploaded?);
            }
            let replaced = older.filter(|older| Some(older) != paused.as_ref());
            let record = SessionRecord {
                key: session.key_id.clone(),
                owner: self.id.clone(),
                was_resumed: paused.is_some()
                    && (was_live_since_pause(&session) || session.stored_at() != stored_at),
                paused,
            };
            let former = former.as_ref().map(|written| &written.versioned);
            let Some(versioned) = self.bus.records.swap(id, former, record).await? else {
                self.release(id).await;
                return Err(errors::conflict(format!("another worker has taken the session {id}")));
            };
            self.directory.set(id, versioned, stored_at);
            if let Some(replaced) = replaced {
                self.bus.paused.remove(&replaced.object).await;
            }
        }
    }

    /// Ends a session here, and leaves its record alone. The caller holds the session's lock.
    pub(super) async fn release(&self, id: &str) {
        if let Some(session) = self.app.session(id)
            && let Err(error) = session.remove().await
        {
            tracing::warn!(
                session = %id,
                error = error.message,
                "cannot remove this worker's copy of the session"
            );
        }
        self.directory.written.lock().remove(id);
    }

    /// Takes the stored copy of a session of a worker that is gone, if this one is fit for it.
    pub(super) async fn adopt(
        self: Arc<Self>,
        id: String,
        versioned: VersionedRecord,
    ) -> Result<()> {
        let SessionRecord { key, paused: Some(stored), .. } = &versioned.record else {
            return Ok(());
        };
        // Its key's home lists E2B's sandboxes and snapshots.
        if stored.needs_linux && !(self.tiers.vm && self.bus.home(key).await? == self.id) {
            return Ok(());
        }
        let _lock = self.directory.lock(&id).await;
        if self.bus.records.get(&id).await?.is_none_or(|now| now.revision != versioned.revision) {
            return Ok(());
        }
        self.download(&id, stored).await?;
        let session = self.app.load(&id).await?;
        if versioned.record.was_resumed
            && let Err(error) = session.mark_rolled_back().await
        {
            self.release(&id).await;
            return Err(error);
        }
        let record = SessionRecord { owner: self.id.clone(), ..versioned.record.clone() };
        let swapped = self.bus.records.swap(&id, Some(&versioned), record).await;
        match &swapped {
            Ok(Some(own)) => {
                tracing::info!(
                    session = %id,
                    "took over a paused session from a worker that has gone"
                );
                self.directory.set(&id, own.clone(), session.stored_at());
            }
            _ => self.release(&id).await,
        }
        swapped.map(drop)
    }

    /// Takes a session that another worker has paused for this one. Until it is live here and
    /// recorded, it stays the other's.
    pub(super) async fn take_session(&self, id: &str, transfer: SessionTransfer) -> Result<()> {
        let versioned = self.bus.records.get(id).await?;
        let stored = versioned.as_ref().and_then(|found| found.record.paused.clone());
        let (versioned, stored) =
            versioned.zip(stored).ok_or_else(|| errors::conflict("it is not paused"))?;
        self.download(id, &stored).await?;
        let session = {
            let _lock = self.directory.lock(id).await;
            let session = self.app.load(id).await?;
            self.directory.set(id, versioned, session.stored_at());
            session
        };
        let resumed = session.resume_after_handover(transfer).await;
        let _lock = self.directory.lock(id).await;
        if resumed.is_err() {
            self.release(id).await;
        }
        resumed.and(self.sync_record(id).await)
    }
}
