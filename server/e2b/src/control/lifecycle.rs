//! Requests that describe, connect to, pause, fork or kill one sandbox.

use std::time::SystemTime;

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::StatusCode;
use rung_scheduler::RestoreScope;
use rung_server::{errors, to_the_end};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Caller, view};
use crate::failure::{Failure, Result};
use crate::input::json;
use crate::record::{Note, SandboxRecord};
use crate::sandbox::Sandbox;

type Id = Path<String>;

/// The body of any request in this module.
#[derive(Deserialize)]
struct Options {
    timeout: Option<u64>,
    memory: Option<bool>,
    count: Option<usize>,
    #[serde(rename = "cpuCount")]
    cpu_count: Option<u8>,
    #[serde(rename = "memoryMB")]
    memory_mb: Option<u64>,
}

pub async fn describe(caller: Caller, Path(id): Id) -> Result<Json<Value>> {
    Ok(Json(view::detail(&caller, &caller.find(&id).await?)))
}

pub async fn kill(caller: Caller, Path(id): Id) -> Result<StatusCode> {
    caller.find(&id).await?.session.remove().await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Resumes the sandbox if it is paused, and never shortens its lifetime.
pub async fn connect(
    caller: Caller,
    Path(id): Id,
    body: Body,
) -> Result<(StatusCode, Json<Value>)> {
    let sandbox = caller.find(&id).await?;
    let options = json::<Options>(body).await?;
    let policy = sandbox.session.policy();
    if options.cpu_count.is_some_and(|count| count != policy.cpus)
        || options.memory_mb.is_some_and(|count| count != policy.memory.0 >> 20)
    {
        return Err(Failure::unsupported("changing a sandbox's memory or processors"));
    }
    let drops_memory = options.memory == Some(false) || sandbox.record.drops_memory();
    let lifetime = caller.lifetime(options.timeout);
    if options.memory != Some(false) {
        sandbox.session.resume_if_suspended().await?;
    }
    let was_paused = sandbox
        .resume(if drops_memory { RestoreScope::Files } else { RestoreScope::Whole }, lifetime)
        .await?;
    if !was_paused && sandbox.session.deadline() < SystemTime::now() + lifetime {
        sandbox.session.set_deadline(lifetime)?;
    }
    let status = if was_paused { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, Json(view::detail(&caller, &sandbox))))
}

pub async fn set_timeout(caller: Caller, Path(id): Id, body: Body) -> Result<StatusCode> {
    let sandbox = caller.find(&id).await?;
    let options = json::<Options>(body).await?;
    let seconds = options.timeout.ok_or_else(|| Failure::invalid("`timeout` is missing"))?;
    sandbox.session.resume_if_suspended().await?;
    sandbox.session.set_deadline(caller.lifetime(Some(seconds)))?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn pause(caller: Caller, Path(id): Id, body: Body) -> Result<StatusCode> {
    let Sandbox { session, .. } = caller.find(&id).await?;
    let options = json::<Options>(body).await?;
    let already = || Failure::from(errors::conflict(format!("sandbox {id} is paused already")));
    if session.awaits_resume() {
        return Err(already());
    }
    let note = |drops| SandboxRecord::edit(&session, |record| record.pause_drops_memory = drops);
    note(Some(options.memory == Some(false)));
    let has_paused = session.pause().await.inspect_err(|_| note(None))?;
    if has_paused { Ok(StatusCode::NO_CONTENT) } else { Err(already()) }
}

pub async fn fork(caller: Caller, Path(id): Id, body: Body) -> Result<(StatusCode, Json<Value>)> {
    let Sandbox { session, record } = caller.find(&id).await?;
    let options = json::<Options>(body).await?;
    let notes = SandboxRecord { pause_drops_memory: None, ..record }.notes_for_fork_of(&session);
    // A client that hangs up must leave no copy without its deadline.
    to_the_end(async move {
        let mut results = Vec::new();
        for copy in session.fork(options.count.unwrap_or(1), notes).await? {
            SandboxRecord::edit(&copy, |record| record.tokens = Default::default());
            copy.set_deadline(caller.lifetime(options.timeout))?;
            let copy = Sandbox::of(copy).ok_or_else(Failure::gone)?;
            results.push(json!({ "sandbox": view::detail(&caller, &copy) }));
        }
        Ok((StatusCode::CREATED, Json(results.into())))
    })
    .await
}
