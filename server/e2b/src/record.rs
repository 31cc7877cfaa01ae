//! What E2B knows about a sandbox and rung does not. It is kept in the session's notes, so it
//! goes along through a pause, a fork and the server's restart.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rung_server::{ServerSession, token};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub type StringMap = BTreeMap<String, String>;

/// A value that is stored under a key in a session's notes.
pub trait Note: Serialize + DeserializeOwned + Default {
    const KEY: &str;

    fn read(session: &Arc<ServerSession>) -> Option<Self> {
        session.edit_notes(|notes| Self::from_notes(notes))
    }

    fn edit<T>(session: &Arc<ServerSession>, change: impl FnOnce(&mut Self) -> T) -> T {
        session.edit_notes(|notes| {
            let mut note = Self::from_notes(notes).unwrap_or_default();
            let result = change(&mut note);
            note.put(notes);
            result
        })
    }

    fn from_notes(notes: &Map<String, Value>) -> Option<Self> {
        Self::deserialize(notes.get(Self::KEY)?).ok()
    }

    fn put(&self, notes: &mut Map<String, Value>) {
        notes.insert(Self::KEY.into(), serde_json::to_value(self).unwrap_or_default());
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SandboxRecord {
    pub template: String,
    pub metadata: StringMap,
    pub tokens: Tokens,
    /// Variables on top of the policy's, which a sandbox made from a snapshot cannot change.
    pub env: StringMap,
    /// The hosts that the sandbox was created with, if it named any.
    pub allow_out: Option<Vec<String>>,
    /// Whether the sandbox's ports ask for the traffic token.
    pub is_private: bool,
    pub pauses: bool,
    pub timeout_drops_memory: bool,
    /// Whether the last pause asked to drop memory. `None` if the timeout made that pause.
    pub pause_drops_memory: Option<bool>,
    /// The sandbox's lifetime after a request has resumed it. `None` if auto-resume is off.
    pub wakes_for: Option<Duration>,
    /// Set if the session is a snapshot, and not a sandbox.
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

impl Note for SandboxRecord {
    const KEY: &str = "e2b";
}

impl Default for Tokens {
    fn default() -> Self {
        Self { access: token(), traffic: token() }
    }
}

impl SandboxRecord {
    pub fn drops_memory(&self) -> bool {
        self.pause_drops_memory.unwrap_or(self.timeout_drops_memory)
    }

    /// Returns the notes for a fork of `session`, with this record and tokens of its own.
    pub fn notes_for_fork_of(self, session: &Arc<ServerSession>) -> Map<String, Value> {
        let mut notes = session.notes();
        Self { tokens: Tokens::default(), ..self }.put(&mut notes);
        notes
    }
}
