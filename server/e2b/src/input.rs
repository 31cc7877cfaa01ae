//! Reads a request's headers, query and body.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes};
use axum::extract::Query;
use axum::http::{HeaderMap, Uri};
use futures_util::StreamExt;
use rung_api::{Error, ErrorCode};
use rung_server::read_body;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::failure::{Failure, Result};

/// The most bytes of one JSON message.
pub const MAX_MESSAGE: usize = 8 << 20;
const READ_TIMEOUT: Duration = Duration::from_mins(5);

/// A request body of any length, read a chunk at a time.
pub struct BodyChunks(BodyDataStream);

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T> {
    Query::try_from_uri(uri).map(|query| query.0).map_err(|why| Failure::invalid(why.body_text()))
}

pub async fn json<T: DeserializeOwned>(body: Body) -> Result<T> {
    parse(&read_body(body, MAX_MESSAGE).await?)
}

/// Parses a JSON message. An empty one counts as `{}`.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(if bytes.is_empty() { b"{}" } else { bytes })
        .map_err(|why| Failure::invalid(format!("the request's JSON is not valid: {why}")))
}

impl BodyChunks {
    pub fn new(body: Body) -> Self {
        Self(body.into_data_stream())
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let stalled = |_| Error::new(ErrorCode::Stalled, "nothing came for 5 minutes");
        let piece = timeout(READ_TIMEOUT, self.0.next()).await.map_err(stalled)?;
        piece.transpose().map_err(|why| Failure::invalid(format!("the request broke off: {why}")))
    }
}
