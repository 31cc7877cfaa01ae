//! envd's filesystem calls: stat, list, make a folder, rename and remove.

use rung_api::Errno;
use rung_scheduler::FileKind;
use serde::Deserialize;
use serde_json::{Value, json};

use super::UserScope;
use super::entries::show;
use super::metadata::Metadata;
use crate::failure::{Failure, Result};
use crate::record::Note;

/// The most bytes that one list may take, counting each entry as its path, its link and 256 more.
const MAX_LIST: usize = 16 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PathRequest {
    path: String,
    depth: u32,
}

#[derive(Deserialize)]
pub struct MoveRequest {
    source: String,
    destination: String,
}

impl UserScope {
    pub async fn check_folder(&self, path: &str) -> Result<()> {
        match self.stat(path).await?.kind {
            FileKind::Folder => Ok(()),
            _ => Err(Failure::invalid(format!("{path} is not a directory"))),
        }
    }
}

pub async fn stat(scope: &UserScope, request: PathRequest) -> Result<Value> {
    Ok(json!({ "entry": scope.describe(&scope.user.resolve(&request.path)).await? }))
}

pub async fn make_folder(scope: &UserScope, request: PathRequest) -> Result<Value> {
    let path = scope.user.resolve(&request.path);
    let made = scope.sandbox.files(scope.user).await?.make_folder(&path).await;
    // The SDKs take "it exists" to mean that the folder is there.
    if made.as_ref().is_err_and(|error| error.errno == Some(Errno::EEXIST)) {
        scope.check_folder(&path).await?;
    }
    made?;
    stat(scope, request).await
}

pub async fn rename(
    scope: &UserScope,
    MoveRequest { source, destination }: MoveRequest,
) -> Result<Value> {
    let from = scope.user.resolve(&source);
    let to = scope.user.resolve(&destination);
    scope.sandbox.files(scope.user).await?.rename(&from, &to).await?;
    Metadata::edit(&scope.sandbox.session, |all| all.rename(&from, &to));
    Ok(json!({ "entry": scope.describe(&to).await? }))
}

pub async fn remove(scope: &UserScope, request: PathRequest) -> Result<Value> {
    let path = scope.user.resolve(&request.path);
    match scope.sandbox.files(scope.user).await?.remove(&path).await {
        Err(error) if error.errno != Some(Errno::ENOENT) => return Err(error.into()),
        _ => Metadata::edit(&scope.sandbox.session, |all| all.forget(&path)),
    }
    Ok(json!({}))
}

/// Lists a folder depth first. Links are not followed.
pub async fn list(scope: &UserScope, request: PathRequest) -> Result<Value> {
    let top = scope.user.resolve(&request.path);
    scope.check_folder(&top).await?;
    let metadata = Metadata::read(&scope.sandbox.session).unwrap_or_default();
    let files = scope.sandbox.files(scope.user).await?;
    let mut entries = Vec::new();
    let mut waiting = Vec::new();
    let mut size = 0;
    let mut next_folder = Some((top, 0));
    loop {
        if let Some((folder, depth)) = next_folder {
            for info in files.list(&folder).await?.into_iter().rev() {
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
        let is_entered =
            info.kind == FileKind::Folder && info.link.is_none() && depth < request.depth;
        next_folder = is_entered.then_some((path, depth));
    }
    Ok(json!({ "entries": entries }))
}
