//! Folders, and what is known about files.

use rung_scheduler::FileKind;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Visit;
use super::entries::show;
use super::metadata::Metadata;
use crate::failure::{Failure, Result};
use crate::record::Note;

/// The most bytes that one list may take, counting each entry as its path, its link and 256 more.
const MAX_LIST: usize = 16 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct At {
    path: String,
    depth: u32,
}

#[derive(Deserialize)]
pub struct Move {
    source: String,
    destination: String,
}

impl Visit {
    pub async fn check_folder(&self, path: &str) -> Result<()> {
        match self.stat(path).await?.kind {
            FileKind::Folder => Ok(()),
            _ => Err(Failure::invalid(format!("{path} is not a directory"))),
        }
    }
}

pub async fn stat(visit: &Visit, at: At) -> Result<Value> {
    Ok(json!({ "entry": visit.describe(&visit.user.resolve(&at.path)).await? }))
}

pub async fn make_folder(visit: &Visit, at: At) -> Result<Value> {
    let path = visit.user.resolve(&at.path);
    let made =
        visit.sandbox.disk(visit.user).await?.make_folder(&path).await.map_err(Failure::from);
    // The SDKs take "it exists" to mean that the folder is there.
    if made.as_ref().is_err_and(Failure::is_conflict) {
        visit.check_folder(&path).await?;
    }
    made?;
    stat(visit, at).await
}

pub async fn rename(visit: &Visit, Move { source, destination }: Move) -> Result<Value> {
    let (from, to) = (visit.user.resolve(&source), visit.user.resolve(&destination));
    visit.sandbox.disk(visit.user).await?.rename(&from, &to).await?;
    Metadata::edit(&visit.sandbox.entry, |all| all.rename(&from, &to));
    Ok(json!({ "entry": visit.describe(&to).await? }))
}

pub async fn remove(visit: &Visit, at: At) -> Result<Value> {
    let path = visit.user.resolve(&at.path);
    match visit.sandbox.disk(visit.user).await?.remove(&path).await.map_err(Failure::from) {
        Err(failure) if !failure.is_not_found() => return Err(failure),
        _ => Metadata::edit(&visit.sandbox.entry, |all| all.forget(&path)),
    }
    Ok(json!({}))
}

/// Each folder is followed by what is in it. Links are not entered.
pub async fn list(visit: &Visit, at: At) -> Result<Value> {
    let top = visit.user.resolve(&at.path);
    visit.check_folder(&top).await?;
    let metadata = Metadata::read(&visit.sandbox.entry).unwrap_or_default();
    let disk = visit.sandbox.disk(visit.user).await?;
    let (mut entries, mut waiting, mut size) = (Vec::new(), Vec::new(), 0);
    let mut next_folder = Some((top, 0));
    loop {
        if let Some((folder, depth)) = next_folder {
            for info in disk.list(&folder).await?.into_iter().rev() {
                let path = format!("{}/{}", folder.trim_end_matches('/'), info.name);
                size += path.len() + info.link.as_ref().map_or(0, String::len) + 256;
                if size > MAX_LIST {
                    return Err(Failure::invalid("the list is too long: ask for less depth"));
                }
                waiting.push((path, info, depth + 1));
            }
        }
        let Some((path, info, depth)) = waiting.pop() else { break };
        entries.push(show(&path, &info, &metadata));
        let is_entered = info.kind == FileKind::Folder && info.link.is_none() && depth < at.depth;
        next_folder = is_entered.then_some((path, depth));
    }
    Ok(json!({ "entries": entries }))
}
