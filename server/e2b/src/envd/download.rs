//! A file's bytes, on their way out.

use std::io::{self, Write};
use std::mem::take;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::{StreamExt, stream};
use rung_scheduler::Download;

use super::Visit;
use crate::failure::Result;
use crate::input::header;

struct Sending {
    download: Download,
    /// `None` if the bytes go as they are, and after the last.
    packer: Option<GzEncoder<Vec<u8>>>,
}

pub async fn send(visit: Visit, path: &str, headers: &HeaderMap) -> Result<Response> {
    let path = visit.user.resolve(path);
    let download = visit.sandbox.disk(visit.user).await?.download(&path).await?;
    // Every client lists gzip. Only one that asks for it alone finds it worth the processor time.
    let packs = header(headers, "accept-encoding") == Some("gzip");
    let framing = if packs {
        (CONTENT_ENCODING, "gzip".into())
    } else {
        (CONTENT_LENGTH, download.size().to_string())
    };
    let packer = packs.then(|| GzEncoder::new(Vec::new(), Compression::fast()));
    let pieces = stream::try_unfold(Sending { download, packer }, |mut sending| async move {
        Ok::<_, io::Error>(sending.next().await?.map(|piece| (piece, sending)))
    });
    let used = visit.sandbox.entry.in_use();
    let body = Body::from_stream(pieces.inspect(move |_| used.keep()));
    // A browser must never run a guest's file under this origin.
    let kind = [(CONTENT_TYPE, "application/octet-stream"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((kind, [framing], body).into_response())
}

impl Sending {
    async fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        let Some(piece) = self.download.next().await.map_err(io::Error::other)? else {
            return self.packer.take().map(GzEncoder::finish).transpose();
        };
        let Some(packer) = &mut self.packer else { return Ok(Some(piece)) };
        packer.write_all(&piece)?;
        packer.flush()?;
        Ok(Some(take(packer.get_mut())))
    }
}
