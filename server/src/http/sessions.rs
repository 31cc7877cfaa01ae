//! A session's life.

use std::sync::Arc;
use std::time::SystemTime;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use rung_api::http::{
    ContextInfo, Fork, NewSession, Restart, Resume, SessionInfo, SessionState, Sessions,
    TimeoutChoice,
};
use rung_scheduler::{ContextId, ContextStatus, RestoreScope};
use serde::Deserialize;
use serde_json::{Map, json};
use utoipa::IntoParams;

use super::Result;
use super::extract::{ActiveSession, AnySession, Body, Caller, Id, Query};
use crate::{App, OnTimeout, ServerSession, errors};

/// The name of this protocol's [notes](ServerSession::notes).
const METADATA: &str = "metadata";
const MAX_METADATA: usize = 16 << 10;

pub fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time.max(SystemTime::UNIX_EPOCH)).to_string()
}

fn describe(session: &Arc<ServerSession>) -> SessionInfo {
    let metadata = session.notes().remove(METADATA).unwrap_or_default();
    let is_paused = session.is_paused();
    let deadline = if is_paused { session.removal_time() } else { Some(session.deadline()) };
    let context = |ContextStatus { id, language, tier, .. }| ContextInfo {
        id: id.to_string(),
        language,
        tier,
    };
    SessionInfo {
        id: session.id.clone(),
        state: if is_paused { SessionState::Paused } else { SessionState::Live },
        tier: session.tier(),
        created: timestamp(session.created),
        wakes_on_use: session.is_suspended(),
        deadline: deadline.map(timestamp),
        metadata: serde_json::from_value(metadata).unwrap_or_default(),
        tools: session.tools(),
        warnings: session.losses().warnings,
        contexts: (!is_paused).then(|| session.contexts().into_iter().map(context).collect()),
    }
}

fn describe_all(sessions: &[Arc<ServerSession>]) -> Json<Sessions> {
    Json(Sessions { sessions: sessions.iter().map(describe).collect() })
}

/// Open a session
///
/// Nothing starts until it is first used.
#[utoipa::path(post, path = "/v1/sessions", operation_id = "open_session", request_body = NewSession,
    responses((status = CREATED, description = "The session.", body = SessionInfo)))]
pub async fn open(
    State(app): State<Arc<App>>,
    Caller(key): Caller,
    Body(opening, _charge): Body<NewSession>,
) -> Result<(StatusCode, Json<SessionInfo>)> {
    let NewSession { lang, policy, tools, metadata, on_timeout } = opening;
    let size: usize = metadata.iter().map(|(name, value)| name.len() + value.len() + 1).sum();
    if size > MAX_METADATA {
        return Err(errors::too_large("the metadata is over 16K").into());
    }
    let notes = Map::from_iter([(METADATA.into(), json!(metadata))]);
    let on_timeout = match on_timeout {
        None => OnTimeout::Suspend,
        Some(TimeoutChoice::Pause) => OnTimeout::Pause,
        Some(TimeoutChoice::Remove) => OnTimeout::Remove,
    };
    let new = crate::NewSession {
        language: lang.into(),
        settings: policy,
        tools,
        at_home: false,
        on_timeout,
        notes,
    };
    Ok((StatusCode::CREATED, Json(describe(&app.open(&key, new).await?))))
}

/// List the key's sessions
#[utoipa::path(get, path = "/v1/sessions", operation_id = "list_sessions",
    responses((status = OK, description = "Live and paused, oldest first.", body = Sessions)))]
pub async fn list(State(app): State<Arc<App>>, Caller(key): Caller) -> Json<Sessions> {
    describe_all(&app.list(&key))
}

/// Describe a session
#[utoipa::path(get, path = "/v1/sessions/{id}", operation_id = "get_session", params(Id),
    responses((status = OK, description = "The session.", body = SessionInfo)))]
pub async fn show(AnySession(session): AnySession) -> Json<SessionInfo> {
    Json(describe(&session))
}

/// End a session, live or paused
#[utoipa::path(delete, path = "/v1/sessions/{id}", operation_id = "remove_session", params(Id),
    responses((status = NO_CONTENT, description = "The session is gone, with its files.")))]
pub async fn remove(AnySession(session): AnySession) -> Result<StatusCode> {
    session.remove().await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Do to the running cells what Ctrl-C would
#[utoipa::path(post, path = "/v1/sessions/{id}/interrupt", params(Id),
    responses((status = NO_CONTENT, description = "Every running cell has been interrupted.")))]
pub async fn interrupt(ActiveSession(session): ActiveSession) -> Result<StatusCode> {
    session.handle()?.interrupt();
    Ok(StatusCode::NO_CONTENT)
}

/// Restart one context, or all
#[utoipa::path(post, path = "/v1/sessions/{id}/restart", params(Id), request_body = Option<Restart>,
    responses((status = NO_CONTENT, description = "The variables are gone, and the files stay.")))]
pub async fn restart(
    ActiveSession(session): ActiveSession,
    Body(restart, _charge): Body<Restart>,
) -> Result<StatusCode> {
    let context = restart.context.as_deref().map(ContextId::new).transpose()?;
    let admitted = session.admit().await?;
    match context {
        Some(context) => admitted.restart_context(&context).await?,
        None => admitted.restart().await?,
    }
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ContextQuery {
    /// The context's id.
    #[param(min_length = 1, max_length = 64)]
    context: String,
}

/// End a context, with any cell that it is running
#[utoipa::path(delete, path = "/v1/sessions/{id}/contexts", params(Id, ContextQuery),
    responses((status = NO_CONTENT, description = "The session has no such context now.")))]
pub async fn remove_context(
    ActiveSession(session): ActiveSession,
    Query(ContextQuery { context }): Query<ContextQuery>,
) -> Result<StatusCode> {
    let context = ContextId::new(&context)?;
    session.admit().await?.remove_context(&context).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Pause a session to disk, and free its memory
#[utoipa::path(post, path = "/v1/sessions/{id}/pause", params(Id),
    responses((status = OK, description = "The session.", body = SessionInfo)))]
pub async fn pause(AnySession(session): AnySession) -> Result<Json<SessionInfo>> {
    session.pause().await?;
    Ok(Json(describe(&session)))
}

/// Make a paused session live again
#[utoipa::path(post, path = "/v1/sessions/{id}/resume", params(Id), request_body = Resume,
    responses((status = OK, description = "The session.", body = SessionInfo)))]
pub async fn resume(
    AnySession(session): AnySession,
    Body(resume, _charge): Body<Resume>,
) -> Result<Json<SessionInfo>> {
    let scope = if resume.restart { RestoreScope::Files } else { RestoreScope::Whole };
    session.resume(scope, resume.secrets).await?;
    Ok(Json(describe(&session)))
}

/// Make live forks of a session
#[utoipa::path(post, path = "/v1/sessions/{id}/fork", params(Id), request_body = Fork,
    responses((status = CREATED, description = "The forks.", body = Sessions)))]
pub async fn fork(
    AnySession(session): AnySession,
    Body(fork, _charge): Body<Fork>,
) -> Result<(StatusCode, Json<Sessions>)> {
    // Another protocol's notes may hold a token, which must not open the fork too.
    let notes = session.notes().into_iter().filter(|(name, _)| name == METADATA).collect();
    Ok((StatusCode::CREATED, describe_all(&session.fork(fork.count.unwrap_or(1), notes).await?)))
}
