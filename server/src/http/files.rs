//! A session's files.

use std::time::{Duration, SystemTime};

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use rung_scheduler::{FileInfo, FileKind, Files, MAX_PIECE};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Result;
use super::extract::{Body, Id, Own, Query};
use super::sessions::timestamp;
use crate::body::{check_size, next_piece};

#[derive(Deserialize, IntoParams, ToSchema)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct At {
    /// Absolute, or from the working directory.
    path: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct In {
    /// The working directory, if it is left out.
    path: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Move {
    from: String,
    to: String,
}

/// A link is described by what it leads to, if that exists.
#[derive(Serialize, ToSchema)]
pub struct File {
    name: String,
    /// `file`, `folder` or `other`.
    kind: &'static str,
    size: u64,
    /// Its permission bits.
    mode: u16,
    #[schema(format = DateTime)]
    modified: String,
    /// If it is a symbolic link, what that says.
    #[schema(required)]
    link: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Listing {
    entries: Vec<File>,
}

#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "only its schema is used")]
struct Contents(Vec<u8>);

impl From<FileInfo> for File {
    fn from(FileInfo { name, kind, size, mode, modified, link, .. }: FileInfo) -> Self {
        let kind = match kind {
            FileKind::File => "file",
            FileKind::Folder => "folder",
            FileKind::Other => "other",
        };
        let age = Duration::from_nanos(modified.0.try_into().unwrap_or(0));
        Self { name, kind, size, mode, modified: timestamp(SystemTime::UNIX_EPOCH + age), link }
    }
}

/// Read a file
#[utoipa::path(get, path = "/v1/sessions/{id}/files", operation_id = "read_file", params(Id, At),
    responses((status = OK, description = "Its bytes.", body = Contents, content_type = "application/octet-stream")))]
pub async fn read(Own(entry): Own, Query(At { path }): Query<At>) -> Result<Response> {
    // Only the first piece can make the session climb, so a slow reader holds no turn.
    let first = entry.admit().await?.files().read_at(&path, 0).await?;
    let kind = [(header::CONTENT_TYPE, "application/octet-stream")];
    if first.len() < MAX_PIECE {
        return Ok((kind, first).into_response());
    }
    let (start, used) = ((entry.live()?.files(), path, Some(first), Some(0)), entry.in_use());
    let pieces = futures_util::stream::unfold(
        start,
        async |(files, path, first, offset): (Files, String, Option<Vec<u8>>, Option<u64>)| {
            let piece = match first {
                Some(first) => Ok(first),
                None => files.read_at(&path, offset?).await,
            };
            let is_full = piece.as_ref().is_ok_and(|it| it.len() == MAX_PIECE);
            Some((
                piece,
                (files, path, None, offset.filter(|_| is_full).map(|it| it + MAX_PIECE as u64)),
            ))
        },
    );
    Ok((kind, axum::body::Body::from_stream(pieces.inspect(move |_| used.keep()))).into_response())
}

/// Write a file, and make the folders above it
///
/// If the request breaks off, the file has what had arrived.
#[utoipa::path(put, path = "/v1/sessions/{id}/files", operation_id = "write_file", params(Id, At),
    request_body(content = Contents, content_type = "application/octet-stream"),
    responses((status = NO_CONTENT, description = "It is written.")))]
pub async fn write(
    Own(entry): Own,
    Query(At { path }): Query<At>,
    mut body: axum::body::Body,
) -> Result<StatusCode> {
    let (limit, mut offset, mut held, mut is_over) = (entry.policy().disk.0, 0, Vec::new(), false);
    let mut files = None;
    while !is_over {
        check_size(&body, offset + held.len() as u64, limit)?;
        match next_piece(&mut body).await? {
            Some(piece) => held.extend(piece),
            None => is_over = true,
        }
        if held.len() >= MAX_PIECE || is_over {
            // As for a read, only the first piece takes a turn.
            let turn = if files.is_none() { Some(entry.admit().await?) } else { None };
            let live = entry.live()?;
            files.get_or_insert_with(|| live.files()).write_at(&path, offset, &held).await?;
            offset += std::mem::take(&mut held).len() as u64;
            drop(turn);
        }
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Remove a file, or a folder and all that is in it
#[utoipa::path(delete, path = "/v1/sessions/{id}/files", operation_id = "remove_file", params(Id, At),
    responses((status = NO_CONTENT, description = "It is gone.")))]
pub async fn remove(Own(entry): Own, Query(At { path }): Query<At>) -> Result<StatusCode> {
    entry.admit().await?.files().remove(&path).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Describe what is at a path
#[utoipa::path(get, path = "/v1/sessions/{id}/stat", params(Id, At),
    responses((status = OK, description = "What is there.", body = File)))]
pub async fn stat(Own(entry): Own, Query(At { path }): Query<At>) -> Result<Json<File>> {
    Ok(Json(entry.admit().await?.files().stat(&path).await?.into()))
}

/// List a folder
#[utoipa::path(get, path = "/v1/sessions/{id}/list", operation_id = "list_files", params(Id, In),
    responses((status = OK, description = "By name.", body = Listing)))]
pub async fn list(Own(entry): Own, Query(In { path }): Query<In>) -> Result<Json<Listing>> {
    let entries = entry.admit().await?.files().list(&path.unwrap_or_default()).await?;
    Ok(Json(Listing { entries: entries.into_iter().map(Into::into).collect() }))
}

/// Make a folder, and those above it
#[utoipa::path(post, path = "/v1/sessions/{id}/mkdir", params(Id), request_body = At,
    responses((status = NO_CONTENT, description = "It is made.")))]
pub async fn make_folder(
    Own(entry): Own,
    Body(At { path }, _room): Body<At>,
) -> Result<StatusCode> {
    entry.admit().await?.files().make_folder(&path).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Move a file or a folder
#[utoipa::path(post, path = "/v1/sessions/{id}/move", params(Id), request_body = Move,
    responses((status = NO_CONTENT, description = "It is moved.")))]
pub async fn rename(
    Own(entry): Own,
    Body(Move { from, to }, _room): Body<Move>,
) -> Result<StatusCode> {
    entry.admit().await?.files().rename(&from, &to).await?;
    Ok(StatusCode::NO_CONTENT)
}
