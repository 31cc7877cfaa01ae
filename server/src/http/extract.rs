//! The parts of a request, each refused with an [`HttpError`]. The key is checked before a body is
//! read.

use std::sync::Arc;

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use super::{HttpError, Result};
use crate::buffers::Charge;
use crate::{App, Error, Key, ServerSession, read_body};

/// The longest JSON body: the longest source, and then some.
pub const MAX_JSON: usize = 32 << 20;
/// A body up to this size is not counted against its key.
const SMALL: usize = 16 << 10;

/// The request's key.
pub struct Caller(pub Arc<Key>);

/// The caller's session that the path names, resumed if it was suspended.
pub struct ActiveSession(pub Arc<ServerSession>);

/// The caller's session that the path names, live or paused.
pub struct AnySession(pub Arc<ServerSession>);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Id {
    /// The id that the server gave.
    pub id: String,
}

pub struct Path<T>(pub T);

pub struct Query<T>(pub T);

/// A JSON body, and what it counts against its key's buffers. No body is `{}`.
pub struct Body<T>(pub T, pub Option<Charge>);

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        Ok(Self(app.key(&parts.headers).await?))
    }
}

impl FromRequestParts<Arc<App>> for ActiveSession {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let AnySession(session) = AnySession::from_request_parts(parts, app).await?;
        session.resume_if_suspended().await?;
        Ok(Self(session))
    }
}

impl FromRequestParts<Arc<App>> for AnySession {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let key = app.key(&parts.headers).await?;
        let Path(Id { id }) = Path::from_request_parts(parts, app).await?;
        Ok(Self(app.find(&key, &id).await?))
    }
}

impl<T: DeserializeOwned + Send> FromRequestParts<Arc<App>> for Path<T> {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, app).await;
        Ok(Self(path.map_err(|why| Error::denied(why.body_text()))?.0))
    }
}

impl<T: DeserializeOwned> FromRequestParts<Arc<App>> for Query<T> {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<App>) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        Ok(Self(query.map_err(|why| Error::denied(why.body_text()))?.0))
    }
}

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Body<T> {
    type Rejection = HttpError;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self> {
        let key = app.key(request.headers()).await?;
        let (value, _, charge) = read_json(&key, request.into_body()).await?;
        Ok(Self(value, charge))
    }
}

/// Reads a JSON body. Returns its value, its text, and what it counts against its key's buffers.
pub async fn read_json<T: DeserializeOwned>(
    key: &Key,
    body: axum::body::Body,
) -> Result<(T, Bytes, Option<Charge>), Error> {
    let size = body.size_hint().upper().and_then(|upper| upper.try_into().ok());
    let size = size.unwrap_or(MAX_JSON).min(MAX_JSON);
    // What ends a job, and so makes room, is small.
    let charge = (size > SMALL).then(|| key.buffers.take(size)).transpose()?;
    let bytes = read_body(body, MAX_JSON).await?;
    let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).trim_ascii();
    let text = if text.is_empty() { Bytes::from_static(b"{}") } else { bytes.slice_ref(text) };
    parse(&text).map(|value| (value, text, charge))
}

fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, Error> {
    if !text.starts_with(b"{") {
        return Err(Error::denied("the body is not a JSON object"));
    }
    serde_json::from_slice(text).map_err(|plain| {
        let reader = &mut serde_json::Deserializer::from_slice(text);
        let why = serde_path_to_error::deserialize::<_, T>(reader).err().map(|why| why.to_string());
        Error::denied(format!("the body will not do: {:.500}", why.unwrap_or(plain.to_string())))
    })
}
