//! A session's files.

use std::time::{Duration, SystemTime};

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use rung_api::http::{FileDescription, FileType, Listing, MoveFile, NewFolder};
use rung_scheduler::{FileInfo, FileKind};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::Result;
use super::extract::{ActiveSession, Body, Id, Query};
use super::sessions::timestamp;
use crate::Error;
use crate::body::{check_size, next_piece};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PathQuery {
    /// Absolute, or from the working directory.
    path: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FolderQuery {
    /// The working directory, if it is left out.
    path: Option<String>,
}

#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "only its schema is used")]
struct Contents(Vec<u8>);

fn describe(FileInfo { name, kind, size, mode, modified, link, .. }: FileInfo) -> FileDescription {
    let kind = match kind {
        FileKind::File => FileType::File,
        FileKind::Folder => FileType::Folder,
        FileKind::Other => FileType::Other,
    };
    let age = Duration::from_nanos(modified.0.try_into().unwrap_or(0));
    let modified = timestamp(SystemTime::UNIX_EPOCH + age);
    FileDescription { name, kind, size, mode, modified, link }
}

/// Read a file
///
/// The answer is one version of it. If a program writes over the bytes meanwhile, it may be 409, or
/// break off short of its `Content-Length`.
#[utoipa::path(get, path = "/v1/sessions/{id}/files", operation_id = "read_file", params(Id, PathQuery),
    responses((status = OK, description = "The file's bytes.", body = Contents,
    content_type = "application/octet-stream")))]
pub async fn read(
    ActiveSession(session): ActiveSession,
    Query(PathQuery { path }): Query<PathQuery>,
) -> Result<Response> {
    // Only a download's start can need a VM, so a slow reader holds no turn.
    let download = session.admit().await?.files().download(&path).await?;
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_LENGTH, download.size().to_string()),
    ];
    let pieces =
        stream::try_unfold((download, session.in_use()), async |(mut download, in_use)| {
            Ok::<_, Error>(download.next().await?.map(|piece| (piece, (download, in_use))))
        });
    let body = axum::body::Body::from_stream(pieces);
    Ok((headers, body).into_response())
}

/// Write a file, and make the folders above it
///
/// Once all of it has come, it takes the place and the mode of any old file in one step. If the
/// request breaks off or is refused, the old file stays.
#[utoipa::path(put, path = "/v1/sessions/{id}/files", operation_id = "write_file",
    params(Id, PathQuery),
    request_body(content = Contents, content_type = "application/octet-stream"),
    responses((status = NO_CONTENT, description = "The file is written.")))]
pub async fn write(
    ActiveSession(session): ActiveSession,
    Query(PathQuery { path }): Query<PathQuery>,
    mut body: axum::body::Body,
) -> Result<StatusCode> {
    let limit = session.policy().disk.0;
    check_size(&body, 0, limit)?;
    let _in_use = session.in_use();
    // As for a read, only its start takes a turn.
    let mut upload = session.admit().await?.files().upload(&path).await?;
    while let Some(piece) = next_piece(&mut body).await? {
        check_size(&body, upload.size() + piece.len() as u64, limit)?;
        upload.write(&piece)?;
    }
    upload.finish().await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Remove a file, or a folder and all that is in it
#[utoipa::path(delete, path = "/v1/sessions/{id}/files", operation_id = "remove_file",
    params(Id, PathQuery),
    responses((status = NO_CONTENT, description = "The path is gone.")))]
pub async fn remove(
    ActiveSession(session): ActiveSession,
    Query(PathQuery { path }): Query<PathQuery>,
) -> Result<StatusCode> {
    session.admit().await?.files().remove(&path).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Describe what is at a path
#[utoipa::path(get, path = "/v1/sessions/{id}/stat", params(Id, PathQuery),
    responses((status = OK, description = "What is there.", body = FileDescription)))]
pub async fn stat(
    ActiveSession(session): ActiveSession,
    Query(PathQuery { path }): Query<PathQuery>,
) -> Result<Json<FileDescription>> {
    Ok(Json(describe(session.admit().await?.files().stat(&path).await?)))
}

/// List a folder
#[utoipa::path(get, path = "/v1/sessions/{id}/list", operation_id = "list_files",
    params(Id, FolderQuery),
    responses((status = OK, description = "By name.", body = Listing)))]
pub async fn list(
    ActiveSession(session): ActiveSession,
    Query(FolderQuery { path }): Query<FolderQuery>,
) -> Result<Json<Listing>> {
    let entries = session.admit().await?.files().list(&path.unwrap_or_default()).await?;
    Ok(Json(Listing { entries: entries.into_iter().map(describe).collect() }))
}

/// Make a folder, and those above it
#[utoipa::path(post, path = "/v1/sessions/{id}/mkdir", params(Id), request_body = NewFolder,
    responses((status = NO_CONTENT, description = "The folder is made.")))]
pub async fn make_folder(
    ActiveSession(session): ActiveSession,
    Body(NewFolder { path }, _charge): Body<NewFolder>,
) -> Result<StatusCode> {
    session.admit().await?.files().make_folder(&path).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Move a file or a folder
#[utoipa::path(post, path = "/v1/sessions/{id}/move", params(Id), request_body = MoveFile,
    responses((status = NO_CONTENT, description = "The path is moved.")))]
pub async fn rename(
    ActiveSession(session): ActiveSession,
    Body(MoveFile { from, to }, _charge): Body<MoveFile>,
) -> Result<StatusCode> {
    session.admit().await?.files().rename(&from, &to).await?;
    Ok(StatusCode::NO_CONTENT)
}
