//! Snapshots: paused copies, from which sandboxes are made.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use rung_server::ServerSession;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Caller;
use super::create::OWN_TEMPLATES;
use super::list::paged;
use crate::failure::{Failure, Result};
use crate::input::{json, query};
use crate::record::{Note, SandboxRecord, Snapshot};
use crate::sandbox::Sandbox;

const MAX_NAME: usize = 128;

/// A snapshot, which is a paused session of the key.
pub struct StoredSnapshot {
    pub session: Arc<ServerSession>,
    pub record: SandboxRecord,
}

#[derive(Deserialize)]
struct SnapshotRequest {
    name: Option<String>,
    memory: Option<bool>,
}

#[derive(Deserialize)]
struct Filter {
    #[serde(rename = "sandboxID")]
    source: Option<String>,
    name: Option<String>,
}

/// Returns the key's snapshots, oldest first.
fn all(caller: &Caller) -> Vec<StoredSnapshot> {
    let read = |session| {
        let record = SandboxRecord::read(&session).filter(|record| record.snapshot.is_some())?;
        Some(StoredSnapshot { session, record })
    };
    caller.api.app.list(&caller.key).into_iter().filter_map(read).collect()
}

fn name_of(stored: &StoredSnapshot) -> Option<&str> {
    stored.record.snapshot.as_ref()?.name.as_deref()
}

fn has_id_or_name(stored: &StoredSnapshot, name: &str) -> bool {
    let name = untagged(name);
    stored.session.id == name || name_of(stored) == Some(name)
}

fn untagged(name: &str) -> &str {
    name.strip_suffix(":default").unwrap_or(name)
}

fn show(stored: &StoredSnapshot) -> Value {
    json!({ "snapshotID": stored.session.id, "names": name_of(stored).as_slice() })
}

/// Finds a snapshot by its id or its name.
pub fn find(caller: &Caller, name: &str) -> Option<StoredSnapshot> {
    all(caller).into_iter().rfind(|stored| has_id_or_name(stored, name))
}

pub async fn take(
    caller: Caller,
    Path(id): Path<String>,
    body: Body,
) -> Result<(StatusCode, Json<Value>)> {
    let Sandbox { session, record } = caller.find(&id).await?;
    let request = json::<SnapshotRequest>(body).await?;
    let name = request.name.as_deref().map(untagged);
    if name.is_some_and(|name| name.len() > MAX_NAME || OWN_TEMPLATES.contains(&name)) {
        let message =
            format!("a snapshot's name has {MAX_NAME} bytes at most, and is not built in");
        return Err(Failure::invalid(message));
    }
    let has_name = |stored: &StoredSnapshot| name.is_some() && name_of(stored) == name;
    let replaced: Vec<_> = all(&caller).into_iter().filter(has_name).collect();
    let record = SandboxRecord {
        snapshot: Some(Snapshot { name: name.map(String::from), source: id }),
        pause_drops_memory: Some(request.memory == Some(false)),
        ..record
    };
    let snapshot = session.snapshot(record.clone().notes_for_fork_of(&session)).await?;
    for older in replaced {
        older.session.remove().await?;
    }
    Ok((StatusCode::CREATED, Json(show(&StoredSnapshot { session: snapshot, record }))))
}

pub async fn list(caller: Caller, uri: Uri) -> Result<Response> {
    let Filter { source, name } = query(&uri)?;
    let mut found = all(&caller);
    found.retain(|stored| {
        let is_of = |id: &String| {
            stored.record.snapshot.as_ref().is_some_and(|snapshot| snapshot.source == *id)
        };
        source.as_ref().is_none_or(is_of)
            && name.as_ref().is_none_or(|name| has_id_or_name(stored, name))
    });
    paged(found, &uri, |stored| &stored.session, show)
}

pub async fn remove(caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    let missing = || Failure::not_found(format!("snapshot {name} was not found"));
    find(&caller, &name).ok_or_else(missing)?.session.remove().await?;
    Ok(StatusCode::NO_CONTENT)
}
