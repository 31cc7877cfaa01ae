//! The parts of a request, each refused with a [`Fault`]. The key is checked before a body is read.

use std::sync::Arc;

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use super::Result;
use crate::buffers::Charge;
use crate::{App, Entry, Fault, Key, read_body};

/// The longest JSON body: the longest source, and then some.
pub const MAX_JSON: usize = 32 << 20;
const SMALL: usize = 16 << 10;

pub struct Caller(pub Arc<Key>);

/// The caller's session that the path names, which has been [woken](Entry::wake).
pub struct Own(pub Arc<Entry>);

/// The caller's session that the path names, as it is.
pub struct Found(pub Arc<Entry>);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Id {
    /// As the server gave it.
    pub id: String,
}

pub struct Path<T>(pub T);

pub struct Query<T>(pub T);

/// A body, and the room that it takes among its key's. No body is `{}`.
pub struct Body<T>(pub T, pub Option<Charge>);

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        app.key(&parts.headers).map(Self)
    }
}

impl FromRequestParts<Arc<App>> for Own {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let Found(entry) = Found::from_request_parts(parts, app).await?;
        entry.wake().await?;
        Ok(Self(entry))
    }
}

impl FromRequestParts<Arc<App>> for Found {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let key = app.key(&parts.headers)?;
        let Path(Id { id }) = Path::from_request_parts(parts, app).await?;
        app.find(&key, &id).map(Self)
    }
}

impl<T: DeserializeOwned + Send> FromRequestParts<Arc<App>> for Path<T> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, app).await;
        path.map(|it| Self(it.0)).map_err(|why| Fault::invalid(why.body_text()))
    }
}

impl<T: DeserializeOwned> FromRequestParts<Arc<App>> for Query<T> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<App>) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|it| Self(it.0)).map_err(|why| Fault::invalid(why.body_text()))
    }
}

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Body<T> {
    type Rejection = Fault;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self> {
        let key = app.key(request.headers())?;
        let (value, _, room) = read_json(&key, request.into_body()).await?;
        Ok(Self(value, room))
    }
}

/// A body's value, its text, and the room that it takes among its key's.
pub async fn read_json<T: DeserializeOwned>(
    key: &Key,
    body: axum::body::Body,
) -> Result<(T, Bytes, Option<Charge>)> {
    let size = body.size_hint().upper().and_then(|it| it.try_into().ok());
    let size = size.unwrap_or(MAX_JSON).min(MAX_JSON);
    // What ends a job, and so makes room, is small.
    let room = (size > SMALL).then(|| key.buffers.take(size)).transpose()?;
    let bytes = read_body(body, MAX_JSON).await?;
    let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).trim_ascii();
    let text = if text.is_empty() { Bytes::from_static(b"{}") } else { bytes.slice_ref(text) };
    parse(&text).map(|value| (value, text, room))
}

fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    if !text.starts_with(b"{") {
        return Err(Fault::invalid("the body is not a JSON object"));
    }
    serde_json::from_slice(text).map_err(|plain| {
        let reader = &mut serde_json::Deserializer::from_slice(text);
        let why = serde_path_to_error::deserialize::<_, T>(reader).err().map(|it| it.to_string());
        Fault::invalid(format!("the body will not do: {:.500}", why.unwrap_or(plain.to_string())))
    })
}
