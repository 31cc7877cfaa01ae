//! Who has each session, and where a paused one is stored.

use std::time::Duration;

use async_nats::jetstream::kv;
use serde::{Deserialize, Serialize};

use crate::bus::{StreamFactory, retry};
use crate::objects::subjects;
use crate::{Bus, Result, document};

/// How long a lost session is told from one that never was.
const LOST_RETENTION: Duration = Duration::from_hours(24);

pub struct Records {
    sessions: kv::Store,
    /// The id of each lost session's key.
    lost: kv::Store,
}

/// What the cluster knows of one session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionRecord {
    /// The id of the session's key.
    pub key: String,
    /// A worker's id. That worker has a copy of a paused session too.
    pub owner: String,
    /// The session's newest stored copy.
    pub paused: Option<StoredCopy>,
    /// Whether the session has been live since that copy was made.
    #[serde(default)]
    pub was_resumed: bool,
}

impl document::Format for SessionRecord {
    const VERSION: u32 = 2;
}

/// A paused session in the object store. Each object's name starts with the id of the worker that
/// wrote it and a slash, and no other worker writes a record that brings in such a name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredCopy {
    /// The object that holds the session itself.
    pub object: String,
    /// The objects that hold its parts. Each name ends with a slash and the part's id.
    pub parts: Vec<String>,
    /// Whether the session was paused on a worker with a VM, and so may need one.
    #[serde(rename = "is_native")]
    pub needs_linux: bool,
}

/// A record as it was read or written.
#[derive(Debug, Clone)]
pub struct VersionedRecord {
    pub record: SessionRecord,
    pub revision: u64,
}

/// Returns whether a session could have this id, which is then safe in a subject.
fn is_id(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

impl Records {
    pub async fn open(factory: &StreamFactory) -> std::result::Result<Self, async_nats::Error> {
        let sessions = factory.bucket("rung_sessions", Duration::ZERO).await?;
        Ok(Self { sessions, lost: factory.bucket("rung_lost", LOST_RETENTION).await? })
    }

    pub async fn get(&self, id: &str) -> Result<Option<VersionedRecord>> {
        if !is_id(id) {
            return Ok(None);
        }
        let found = document::read(&self.sessions, id).await?;
        Ok(found.map(|(record, revision)| VersionedRecord { record, revision }))
    }

    /// Writes a record. Returns `None` if the one that is there is no longer `former`.
    pub async fn swap(
        &self,
        id: &str,
        former: Option<&VersionedRecord>,
        record: SessionRecord,
    ) -> Result<Option<VersionedRecord>> {
        let revision = former.map_or(0, |former| former.revision);
        let revision = document::swap(&self.sessions, id, &record, revision).await?;
        Ok(revision.map(|revision| VersionedRecord { record, revision }))
    }

    pub async fn all(&self) -> Result<Vec<(String, VersionedRecord)>> {
        let mut all = Vec::new();
        for id in subjects(&self.sessions.stream, &self.sessions.prefix).await? {
            all.extend(self.get(&id).await?.map(|versioned| (id, versioned)));
        }
        Ok(all)
    }

    /// Returns whether this key had the session, and its worker has gone with it.
    pub async fn is_lost(&self, id: &str, key: &str) -> Result<bool> {
        let owner = if is_id(id) { document::read::<String>(&self.lost, id).await? } else { None };
        Ok(owner.is_some_and(|(owner, _)| owner == key))
    }
}

impl Bus {
    /// Removes a record, with its object, unless it has changed since.
    pub(crate) async fn remove_record(&self, id: &str, versioned: &VersionedRecord) -> Result<()> {
        let bucket = &self.records.sessions;
        let remove = || async {
            if bucket.entry(id).await?.is_none_or(|found| found.revision != versioned.revision) {
                return Ok(false);
            }
            // The bucket's own way would leave a marker for ever.
            Ok::<_, async_nats::Error>(bucket.stream.delete_message(versioned.revision).await?)
        };
        if retry("remove a session", remove).await?
            && let Some(stored) = &versioned.record.paused
        {
            self.paused.remove(&stored.object).await;
        }
        Ok(())
    }

    /// Removes the record of a session that has gone with its worker.
    pub(crate) async fn mark_lost(&self, id: &str, versioned: &VersionedRecord) -> Result<()> {
        document::swap(&self.records.lost, id, &versioned.record.key, 0).await?;
        tracing::error!(session = %id, "a session was lost with its worker");
        self.remove_record(id, versioned).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_version_1_is_read() {
        let record: SessionRecord =
            document::from_json("", include_bytes!("record-version-1.json")).unwrap();
        assert!(!record.was_resumed);
        let stored = record.paused.unwrap();
        assert_eq!((&*record.key, &*record.owner, stored.needs_linux), ("team", "b2", true));
        assert_eq!((&*stored.object, stored.parts.len()), ("a1/77", 1));
    }

    #[test]
    fn an_id_cannot_be_a_wildcard() {
        assert!(is_id("0a") && !["", "*", ">", "a.b", "a b"].into_iter().any(is_id));
    }
}
