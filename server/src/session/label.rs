//! What a server stores with a paused session.

use std::time::SystemTime;

use rung_scheduler::Policy;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::WASM_OVERHEAD;
use crate::{Error, Key, Result};

const VERSION: u32 = 2;

/// What a session's idle timeout and its lifetime do to it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnTimeout {
    /// The idle timeout [suspends](super::ServerSession::is_suspended) the session, and the
    /// lifetime removes it.
    #[default]
    Suspend,
    /// Either pauses the session, until it is resumed.
    Pause,
    /// Either removes the session.
    Remove,
}

/// A paused session's label.
#[derive(Clone, Serialize, Deserialize)]
pub struct Label {
    /// The version. A label without it is not a server's.
    server: u32,
    /// [The id](Key::id) of the session's key.
    pub key: String,
    pub created: SystemTime,
    pub policy: Policy,
    pub tools: Vec<String>,
    pub on_timeout: OnTimeout,
    pub notes: Map<String, Value>,
    /// The bytes that the session holds while it is live.
    pub memory: u64,
    /// When the stored copy was made, which tells that copy from any other. Version 1 lacks it.
    pub stored: Option<SystemTime>,
    pub suspension: Option<Suspension>,
    #[serde(default)]
    pub losses: Losses,
}

/// The clocks of a session that the server paused by itself. They run on.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Suspension {
    /// When the session's lifetime began.
    pub began: SystemTime,
    /// In place of the lifetime and the idle timeout.
    pub deadline: Option<SystemTime>,
    /// When the session is removed, unless it has been used.
    pub kept_until: SystemTime,
}

/// What a session has lost, and its caller has not been told.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Losses {
    /// Whether the session's variables are among the losses.
    pub restarted: bool,
    /// One warning for each loss.
    pub warnings: Vec<String>,
}

impl Losses {
    pub(super) fn add(&mut self, other: Self) {
        self.restarted |= other.restarted;
        for warning in other.warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }

    pub(super) fn remove(&mut self, told: &Self) {
        self.warnings.retain(|warning| !told.warnings.contains(warning));
        self.restarted &= !self.warnings.is_empty();
    }
}

/// Returns a session's label for a caller who takes it over from any server, which then never
/// removes it.
pub fn without_retention(label: &str) -> String {
    let Ok(Some(mut parsed)) = Label::parse(label) else { return label.into() };
    // A running server reads the label again when `stored` differs.
    parsed.stored = None;
    parsed.suspension = None;
    parsed.to_json().unwrap_or_else(|_| label.into())
}

impl Label {
    pub fn new(
        key: &Key,
        policy: &Policy,
        tools: Vec<String>,
        on_timeout: OnTimeout,
        notes: Map<String, Value>,
    ) -> Self {
        Self {
            server: VERSION,
            key: key.id.clone(),
            created: SystemTime::now(),
            policy: policy.clone(),
            tools,
            on_timeout,
            notes,
            memory: WASM_OVERHEAD,
            stored: None,
            suspension: None,
            losses: Losses::default(),
        }
    }

    /// Reads any version that this rung knows. Returns `None` if no server wrote it.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let mut json: Value = serde_json::from_str(text).unwrap_or_default();
        let Some(version) = json["server"].as_u64() else { return Ok(None) };
        if version == 1 {
            // Its key's name is that key's id. It does not say whether removal was asked for.
            let pauses = json["pauses_on_timeout"] == true;
            json["on_timeout"] = if pauses { "pause" } else { "suspend" }.into();
            json["server"] = VERSION.into();
        } else if version != u64::from(VERSION) {
            return Err(Error::failed(format!(
                "this rung reads versions up to {VERSION}, not {version}"
            )));
        }
        serde_json::from_value(json).map_err(Error::failed)
    }

    pub fn to_json(&self) -> Result<String> {
        serde_json::to_string(self).map_err(Error::failed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_of_version_1_is_read_and_the_commands_own_are_left_alone() {
        let label = Label::parse(include_str!("version-1.json")).unwrap().unwrap();
        let label = Label::parse(&label.to_json().unwrap()).unwrap().unwrap();
        assert_eq!((&*label.key, &label.tools[..]), ("default", &["search".to_owned()][..]));
        assert!(label.on_timeout == OnTimeout::Pause && label.suspension.is_none());
        assert!(label.policy.at_home && label.notes["metadata"]["a"] == "b");
        assert!(Label::parse("tier=\"vm\"").unwrap().is_none());
        assert!(Label::parse(r#"{"server": 3}"#).is_err());
    }
}
