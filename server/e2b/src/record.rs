//! What E2B knows about a sandbox and rung does not. It is kept in the session's notes, so it
//! goes along through a pause, a fork and the server's restart.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rung_server::{Entry, token};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub type Names = BTreeMap<String, String>;

/// A value that has a place in a session's notes.
pub trait Note: Serialize + DeserializeOwned + Default {
    const KEY: &str;

    fn read(entry: &Arc<Entry>) -> Option<Self> {
        entry.edit_notes(|notes| Self::among(notes))
    }

    fn edit<T>(entry: &Arc<Entry>, change: impl FnOnce(&mut Self) -> T) -> T {
        entry.edit_notes(|notes| {
            let mut note = Self::among(notes).unwrap_or_default();
            let result = change(&mut note);
            note.put(notes);
            result
        })
    }

    fn among(notes: &Map<String, Value>) -> Option<Self> {
        Self::deserialize(notes.get(Self::KEY)?).ok()
    }

    fn put(&self, notes: &mut Map<String, Value>) {
        notes.insert(Self::KEY.into(), serde_json::to_value(self).unwrap_or_default());
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub template: String,
    pub metadata: Names,
    pub tokens: Tokens,
    /// Variables on top of the policy's, which a sandbox made from a snapshot cannot change.
    pub env: Names,
    /// The hosts that it asked for, if it did.
    pub allow_out: Option<Vec<String>>,
    /// Whether its ports ask for the traffic token.
    pub is_private: bool,
    pub pauses: bool,
    pub timeout_drops_memory: bool,
    /// What the last pause asked for, unless the timeout made it.
    pub pause_drops_memory: Option<bool>,
    /// How long it lives after a request has resumed it, if requests may.
    pub wakes_for: Option<Duration>,
    /// Set if this is a snapshot, and no sandbox.
    pub snapshot: Option<Snapshot>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    pub access: String,
    pub traffic: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub name: Option<String>,
    pub source: String,
}

impl Note for Record {
    const KEY: &str = "e2b";
}

impl Default for Tokens {
    fn default() -> Self {
        Self { access: token(), traffic: token() }
    }
}

impl Record {
    pub fn drops_memory(&self) -> bool {
        self.pause_drops_memory.unwrap_or(self.timeout_drops_memory)
    }

    /// The notes for a copy of `entry`, with this record and tokens of its own.
    pub fn for_copy_of(self, entry: &Arc<Entry>) -> Map<String, Value> {
        let mut notes = entry.notes();
        Self { tokens: Tokens::default(), ..self }.put(&mut notes);
        notes
    }
}
