//! Snapshots: paused copies, from which sandboxes are made.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use rung_server::Entry;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Caller;
use super::create::OWN_TEMPLATES;
use super::list::paged;
use crate::failure::{Failure, Result};
use crate::input::{json, query};
use crate::record::{Note, Record, Snapshot};
use crate::sandbox::Sandbox;

const MAX_NAME: usize = 128;

type Kept = (Arc<Entry>, Record);

#[derive(Deserialize)]
struct Order {
    name: Option<String>,
    memory: Option<bool>,
}

#[derive(Deserialize)]
struct Filter {
    #[serde(rename = "sandboxID")]
    source: Option<String>,
    name: Option<String>,
}

/// Oldest first.
fn all(caller: &Caller) -> Vec<Kept> {
    let read =
        |entry| Record::read(&entry).filter(|it| it.snapshot.is_some()).map(|it| (entry, it));
    caller.api.app.list(&caller.key).into_iter().filter_map(read).collect()
}

fn name_of((_, record): &Kept) -> Option<&str> {
    record.snapshot.as_ref()?.name.as_deref()
}

fn is_called(kept: &Kept, name: &str) -> bool {
    let name = untagged(name);
    kept.0.id == name || name_of(kept) == Some(name)
}

fn untagged(name: &str) -> &str {
    name.strip_suffix(":default").unwrap_or(name)
}

fn show(kept: &Kept) -> Value {
    json!({ "snapshotID": kept.0.id, "names": name_of(kept).as_slice() })
}

/// By its id or its name.
pub fn find(caller: &Caller, name: &str) -> Option<Kept> {
    all(caller).into_iter().rfind(|kept| is_called(kept, name))
}

pub async fn take(
    caller: Caller,
    Path(id): Path<String>,
    body: Body,
) -> Result<(StatusCode, Json<Value>)> {
    let (Sandbox { entry, record }, order) = (caller.find(&id)?, json::<Order>(body).await?);
    let name = order.name.as_deref().map(untagged);
    if name.is_some_and(|name| name.len() > MAX_NAME || OWN_TEMPLATES.contains(&name)) {
        let message =
            format!("a snapshot's name has {MAX_NAME} bytes at most, and is not built in");
        return Err(Failure::invalid(message));
    }
    let has_name = |kept: &Kept| name.is_some() && name_of(kept) == name;
    let replaced: Vec<_> = all(&caller).into_iter().filter(has_name).collect();
    let record = Record {
        snapshot: Some(Snapshot { name: name.map(String::from), source: id }),
        pause_drops_memory: Some(order.memory == Some(false)),
        ..record
    };
    let snapshot = entry.snapshot(record.clone().for_copy_of(&entry)).await?;
    for (older, _) in replaced {
        older.remove().await?;
    }
    Ok((StatusCode::CREATED, Json(show(&(snapshot, record)))))
}

pub async fn list(caller: Caller, uri: Uri) -> Result<Response> {
    let (Filter { source, name }, mut found) = (query(&uri)?, all(&caller));
    found.retain(|kept| {
        let is_of = |id: &String| kept.1.snapshot.as_ref().is_some_and(|it| it.source == *id);
        source.as_ref().is_none_or(is_of) && name.as_ref().is_none_or(|name| is_called(kept, name))
    });
    paged(found, &uri, |kept| &kept.0, show)
}

pub async fn remove(caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    let missing = || Failure::not_found(format!("snapshot {name} was not found"));
    find(&caller, &name).ok_or_else(missing)?.0.remove().await?;
    Ok(StatusCode::NO_CONTENT)
}
