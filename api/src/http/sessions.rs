//! Requests about a session's life, and its description.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Language, PolicyPatch, Secret, TierName};

/// What a session starts with.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSession {
    /// The language of cells that name none.
    #[serde(default)]
    pub lang: SessionLanguage,
    /// The session's limits and grants.
    #[serde(default)]
    pub policy: PolicyPatch,
    /// The names of functions that the session's code can call, and that the caller answers.
    #[serde(default)]
    pub tools: Vec<String>,
    /// The caller's own notes, up to 16K.
    #[serde(default)]
    pub metadata: BTreeMap<String, String>,
    /// If it is left out, an idle session is paused until it is next used, and its lifetime removes
    /// it.
    pub on_timeout: Option<TimeoutChoice>,
}

/// The languages that a session can have as its own.
#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SessionLanguage {
    /// Python.
    #[default]
    Python,
    /// JavaScript.
    Js,
    /// TypeScript.
    Ts,
}

impl From<SessionLanguage> for Language {
    fn from(language: SessionLanguage) -> Self {
        match language {
            SessionLanguage::Python => Self::Python,
            SessionLanguage::Js => Self::JavaScript,
            SessionLanguage::Ts => Self::TypeScript,
        }
    }
}

/// What a session's idle timeout and its lifetime do to it.
#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = OnTimeout)]
pub enum TimeoutChoice {
    /// Either removes the session.
    Remove,
    /// Either pauses the session, which is kept until it is resumed.
    Pause,
}

/// A session, as it is now.
#[derive(Serialize, ToSchema)]
#[schema(as = Session)]
pub struct SessionInfo {
    /// The session's id.
    pub id: String,
    /// Whether the session is in memory or on disk.
    pub state: SessionState,
    /// The Linux tier, once the session has a sandbox there or must start there. Each context has a
    /// tier of its own.
    pub tier: TierName,
    /// When the session was opened or forked.
    #[schema(format = DateTime)]
    pub created: String,
    /// Whether the server has paused the session by itself, so that it needs no `resume`.
    pub wakes_on_use: bool,
    /// When the session times out, unless it is used meanwhile. A paused one is then removed; one
    /// that is kept until it is resumed has none.
    #[schema(format = DateTime, required)]
    pub deadline: Option<String>,
    /// The caller's own notes.
    pub metadata: BTreeMap<String, String>,
    /// The names of the session's tools.
    pub tools: Vec<String>,
    /// What the session has lost in a pause or a crash. The next cell's result has these too, and
    /// clears them.
    pub warnings: Vec<String>,
    /// The session's interpreters. The field is left out while the session is paused, though they are kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contexts: Option<Vec<ContextInfo>>,
}

/// Whether a session is in memory or on disk.
#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SessionState {
    /// The session is in memory.
    Live,
    /// The session is on disk.
    Paused,
}

/// One of a session's interpreters, with its own variables.
#[derive(Serialize, ToSchema)]
#[schema(as = Context)]
pub struct ContextInfo {
    /// What a cell gives as its `context`.
    pub id: String,
    /// The interpreter's language.
    pub language: Language,
    /// Where the interpreter is.
    pub tier: TierName,
}

/// A list of sessions.
#[derive(Serialize, ToSchema)]
pub struct Sessions {
    /// The sessions, oldest first.
    pub sessions: Vec<SessionInfo>,
}

/// Which interpreters to restart.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Restart {
    /// The id of one context. If it is left out, all are restarted.
    #[schema(min_length = 1, max_length = 64)]
    pub context: Option<String>,
}

/// How to resume a paused session.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Resume {
    /// Whether to keep only the session's files, which any host can.
    #[serde(default)]
    pub restart: bool,
    /// The session's secrets again, if the server has been restarted.
    #[serde(default)]
    pub secrets: Vec<Secret>,
}

/// How to fork a session.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Fork {
    /// The number of forks, which is 1 if it is left out.
    #[schema(minimum = 1, maximum = 100)]
    pub count: Option<usize>,
}
