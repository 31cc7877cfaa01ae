//! Reading a request's body, within a size and a time.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use http_body_util::BodyExt;
use rung_api::{ByteSize, ErrorCode};
use tokio::time::timeout;

use crate::{Error, Result, errors};

/// The longest silence in a body.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// The time for a whole body that is held in memory.
const BODY_TIMEOUT: Duration = Duration::from_secs(120);

fn stalled() -> Error {
    Error::new(ErrorCode::Stalled, "the request's body came too slowly")
}

/// Refuses a body that says it is over `limit`, or has come to that.
pub fn check_size(body: &Body, so_far: u64, limit: u64) -> Result<()> {
    if body.size_hint().lower().saturating_add(so_far) > limit {
        Err(errors::too_large(format!("the request's body is over {}", ByteSize(limit))))
    } else {
        Ok(())
    }
}

/// Returns a body's next bytes, or `None` at the end.
pub async fn next_piece(body: &mut Body) -> Result<Option<Bytes>> {
    while let Some(frame) = timeout(READ_TIMEOUT, body.frame()).await.map_err(|_| stalled())? {
        let frame =
            frame.map_err(|why| Error::denied(format!("cannot read the request: {why}")))?;
        if let Ok(bytes) = frame.into_data() {
            return Ok(Some(bytes));
        }
    }
    Ok(None)
}

/// Reads a whole body of at most `limit` bytes.
pub async fn read_body(mut body: Body, limit: usize) -> Result<Bytes> {
    let read = async {
        let mut all = Vec::new();
        loop {
            check_size(&body, all.len() as u64, limit as u64)?;
            match next_piece(&mut body).await? {
                Some(piece) => all.extend(piece),
                None => return Ok(all.into()),
            }
        }
    };
    timeout(BODY_TIMEOUT, read).await.map_err(|_| stalled())?
}
