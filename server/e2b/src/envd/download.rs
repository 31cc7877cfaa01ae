//! A file's bytes, on their way out.

use std::io::{self, Write};
use std::mem::take;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{AppendHeaders, IntoResponse, Response};
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::{StreamExt, stream};
use rung_scheduler::FileKind;

use super::Visit;
use crate::failure::{Failure, Result};
use crate::input::header;

/// What `read_at` gives, except at the end.
const PIECE: usize = 1 << 20;

struct Download {
    visit: Visit,
    path: String,
    /// `None` once all is read.
    offset: Option<u64>,
    packer: Option<GzEncoder<Vec<u8>>>,
}

pub async fn send(visit: Visit, path: &str, headers: &HeaderMap) -> Result<Response> {
    let path = visit.user.resolve(path);
    if visit.stat(&path).await?.kind != FileKind::File {
        return Err(Failure::invalid(format!("{path} is not a regular file")));
    }
    // Every client lists gzip. Only one that asks for it alone finds it worth the processor time.
    let packs = header(headers, "accept-encoding") == Some("gzip");
    let packer = packs.then(|| GzEncoder::new(Vec::new(), Compression::fast()));
    let mut download = Download { visit, path, offset: Some(0), packer };
    let first = download.next().await?.unwrap_or_default();
    let body = if download.offset.is_none() {
        Body::from(first)
    } else {
        let rest = stream::try_unfold(download, |mut download| async {
            let piece = download.next().await.map_err(|why| io::Error::other(why.message))?;
            Ok::<_, io::Error>(piece.map(|piece| (piece, download)))
        });
        Body::from_stream(stream::iter([Ok(first)]).chain(rest))
    };
    // A browser must never run a guest's file under this origin.
    let kind = [(CONTENT_TYPE, "application/octet-stream"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((kind, AppendHeaders(packs.then_some((CONTENT_ENCODING, "gzip"))), body).into_response())
}

impl Download {
    async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        let Some(offset) = self.offset else { return Ok(None) };
        let disk = self.visit.sandbox.disk(self.visit.user).await?;
        let piece = disk.read_at(&self.path, offset).await?;
        self.offset = (piece.len() >= PIECE).then_some(offset + piece.len() as u64);
        let Some(packer) = &mut self.packer else { return Ok(Some(piece)) };
        let finish = if self.offset.is_none() { GzEncoder::try_finish } else { GzEncoder::flush };
        let packed = packer.write_all(&piece).and_then(|()| finish(packer));
        packed.map_err(|why| Failure::broken(why.to_string()))?;
        Ok(Some(take(packer.get_mut())))
    }
}
