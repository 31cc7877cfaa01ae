//! A session's life.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use rung_scheduler::RestoreScope;
use serde::{Deserialize, Serialize};
use serde_json::{Map, json};
use utoipa::ToSchema;

use super::Result;
use super::extract::{Body, Caller, Found, Id, Own};
use crate::{App, Entry, Fault, NewSession, OnTimeout, Secret, Settings};

const METADATA: &str = "metadata";
const MAX_METADATA: usize = 16 << 10;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewSession)]
pub struct Opening {
    #[serde(default)]
    lang: SessionLanguage,
    #[serde(default)]
    policy: Settings,
    /// The names of functions that its code can call, and that the caller answers.
    #[serde(default)]
    tools: Vec<String>,
    /// The caller's own, up to 16K.
    #[serde(default)]
    metadata: BTreeMap<String, String>,
    /// If it is left out, an idle session is paused until it is next used, and its lifetime removes it.
    on_timeout: Option<TimeoutChoice>,
}

/// The language of its cells.
#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum SessionLanguage {
    #[default]
    Python,
    Js,
    Ts,
}

/// What its idle timeout and its lifetime do to it. With `pause` it is kept until it is resumed.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = OnTimeout)]
enum TimeoutChoice {
    Remove,
    Pause,
}

#[derive(Serialize, ToSchema)]
pub struct Session {
    id: String,
    /// `live` or `paused`.
    state: &'static str,
    /// Where it is, or will start.
    tier: &'static str,
    #[schema(format = DateTime)]
    created: String,
    /// Whether the server has paused it by itself, so that it needs no `resume`.
    wakes_on_use: bool,
    /// When it times out, unless it is used meanwhile. A paused one is then removed; one that is kept
    /// until it is resumed has none.
    #[schema(format = DateTime, required)]
    deadline: Option<String>,
    metadata: BTreeMap<String, String>,
    tools: Vec<String>,
    /// What it has lost in a pause or a crash. The next cell's result has these too, and clears them.
    warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Sessions {
    sessions: Vec<Session>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Resume {
    /// Whether to keep only its files, which any host can.
    #[serde(default)]
    restart: bool,
    /// Its secrets again, if the server has been restarted.
    #[serde(default)]
    secrets: Vec<Secret>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Fork {
    /// One if it is left out.
    #[schema(minimum = 1, maximum = 100)]
    count: Option<usize>,
}

pub fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time.max(SystemTime::UNIX_EPOCH)).to_string()
}

fn describe(entry: &Arc<Entry>) -> Session {
    let (metadata, is_paused) =
        (entry.notes().remove(METADATA).unwrap_or_default(), entry.is_paused());
    let deadline = if is_paused { entry.removal_time() } else { Some(entry.deadline()) };
    Session {
        id: entry.id.clone(),
        state: if is_paused { "paused" } else { "live" },
        tier: entry.tier().as_str(),
        created: timestamp(entry.created),
        wakes_on_use: entry.is_suspended(),
        deadline: deadline.map(timestamp),
        metadata: serde_json::from_value(metadata).unwrap_or_default(),
        tools: entry.tools(),
        warnings: entry.losses().warnings,
    }
}

fn describe_all(entries: &[Arc<Entry>]) -> Json<Sessions> {
    Json(Sessions { sessions: entries.iter().map(describe).collect() })
}

/// Open a session
///
/// Nothing starts until it is first used.
#[utoipa::path(post, path = "/v1/sessions", operation_id = "open_session", request_body = Opening,
    responses((status = CREATED, description = "The session.", body = Session)))]
pub async fn open(
    State(app): State<Arc<App>>,
    Caller(key): Caller,
    Body(opening, _room): Body<Opening>,
) -> Result<(StatusCode, Json<Session>)> {
    let Opening { lang, policy: settings, tools, metadata, on_timeout } = opening;
    if metadata.iter().map(|(name, value)| name.len() + value.len() + 1).sum::<usize>()
        > MAX_METADATA
    {
        return Err(Fault::too_large("the metadata is over 16K"));
    }
    let notes = Map::from_iter([(METADATA.into(), json!(metadata))]);
    let on_timeout = match on_timeout {
        None => OnTimeout::Suspend,
        Some(TimeoutChoice::Pause) => OnTimeout::Pause,
        Some(TimeoutChoice::Remove) => OnTimeout::Remove,
    };
    let language = match lang {
        SessionLanguage::Python => None,
        SessionLanguage::Js => Some("js"),
        SessionLanguage::Ts => Some("ts"),
    };
    let new = NewSession { language, settings, tools, at_home: false, on_timeout, notes };
    Ok((StatusCode::CREATED, Json(describe(&app.open(&key, new).await?))))
}

/// List the key's sessions
#[utoipa::path(get, path = "/v1/sessions", operation_id = "list_sessions",
    responses((status = OK, description = "SessionHandle and paused, oldest first.", body = Sessions)))]
pub async fn list(State(app): State<Arc<App>>, Caller(key): Caller) -> Json<Sessions> {
    describe_all(&app.list(&key))
}

/// Describe a session
#[utoipa::path(get, path = "/v1/sessions/{id}", operation_id = "get_session", params(Id),
    responses((status = OK, description = "The session.", body = Session)))]
pub async fn show(Found(entry): Found) -> Json<Session> {
    Json(describe(&entry))
}

/// End a session, live or paused
#[utoipa::path(delete, path = "/v1/sessions/{id}", operation_id = "remove_session", params(Id),
    responses((status = NO_CONTENT, description = "It is gone, with its files.")))]
pub async fn remove(Found(entry): Found) -> Result<StatusCode> {
    entry.remove().await.map(|()| StatusCode::NO_CONTENT)
}

/// Do to the running cell what Ctrl-C would
#[utoipa::path(post, path = "/v1/sessions/{id}/interrupt", params(Id),
    responses((status = NO_CONTENT, description = "It has been told, if one is running.")))]
pub async fn interrupt(Own(entry): Own) -> Result<StatusCode> {
    entry.live()?.interrupt();
    Ok(StatusCode::NO_CONTENT)
}

/// Give the next cell a new interpreter
#[utoipa::path(post, path = "/v1/sessions/{id}/restart", params(Id),
    responses((status = NO_CONTENT, description = "Its variables are gone, and its files stay.")))]
pub async fn restart(Own(entry): Own) -> Result<StatusCode> {
    entry.admit().await?.restart().await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Store a session on disk, and free its memory
#[utoipa::path(post, path = "/v1/sessions/{id}/pause", params(Id),
    responses((status = OK, description = "The session.", body = Session)))]
pub async fn pause(Found(entry): Found) -> Result<Json<Session>> {
    entry.pause().await.map(|_| Json(describe(&entry)))
}

/// Make a paused session live again
#[utoipa::path(post, path = "/v1/sessions/{id}/resume", params(Id), request_body = Resume,
    responses((status = OK, description = "The session.", body = Session)))]
pub async fn resume(
    Found(entry): Found,
    Body(resume, _room): Body<Resume>,
) -> Result<Json<Session>> {
    let how = if resume.restart { RestoreScope::Files } else { RestoreScope::Whole };
    entry.resume(how, resume.secrets).await.map(|_| Json(describe(&entry)))
}

/// Make live copies of a session
#[utoipa::path(post, path = "/v1/sessions/{id}/fork", params(Id), request_body = Fork,
    responses((status = CREATED, description = "The copies.", body = Sessions)))]
pub async fn fork(
    Found(entry): Found,
    Body(fork, _room): Body<Fork>,
) -> Result<(StatusCode, Json<Sessions>)> {
    // Another protocol's notes may hold a token, which must not open the copy too.
    let notes = entry.notes().into_iter().filter(|(name, _)| name == METADATA).collect();
    Ok((StatusCode::CREATED, describe_all(&entry.fork(fork.count.unwrap_or(1), notes).await?)))
}
