//! A session's files.

use std::time::{Duration, SystemTime};

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use rung_scheduler::{FileInfo, FileKind, Refusal};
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
///
/// The answer is one version of it. If a program writes over the bytes meanwhile, it may be 409, or
/// break off short of its `Content-Length`.
#[utoipa::path(get, path = "/v1/sessions/{id}/files", operation_id = "read_file", params(Id, At),
    responses((status = OK, description = "Its bytes.", body = Contents, content_type = "application/octet-stream")))]
pub async fn read(Own(entry): Own, Query(At { path }): Query<At>) -> Result<Response> {
    // Only its start can make the session climb, so a slow reader holds no turn.
    let download = entry.admit().await?.files().download(&path).await?;
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_LENGTH, download.size().to_string()),
    ];
    let pieces = stream::try_unfold(download, |mut download| async move {
        Ok::<_, Refusal>(download.next().await?.map(|piece| (piece, download)))
    });
    let used = entry.in_use();
    let body = axum::body::Body::from_stream(pieces.inspect(move |_| used.keep()));
    Ok((headers, body).into_response())
}

/// Write a file, and make the folders above it
///
/// Once all of it has come, it takes the place and the mode of any old file in one step. If the request
/// breaks off or is refused, the old file stays.
#[utoipa::path(put, path = "/v1/sessions/{id}/files", operation_id = "write_file", params(Id, At),
    request_body(content = Contents, content_type = "application/octet-stream"),
    responses((status = NO_CONTENT, description = "It is written.")))]
pub async fn write(
    Own(entry): Own,
    Query(At { path }): Query<At>,
    mut body: axum::body::Body,
) -> Result<StatusCode> {
    let limit = entry.policy().disk.0;
    check_size(&body, 0, limit)?;
    let _used = entry.in_use();
    // As for a read, only its start takes a turn.
    let mut upload = entry.admit().await?.files().upload(&path).await?;
    while let Some(piece) = next_piece(&mut body).await? {
        check_size(&body, upload.size() + piece.len() as u64, limit)?;
        upload.write(&piece)?;
    }
    upload.finish().await?;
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
