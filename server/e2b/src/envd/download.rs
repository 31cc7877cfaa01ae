//! Downloads a file, plain or with gzip.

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

use super::UserScope;
use crate::failure::Result;
use crate::input::header;

struct DownloadBody {
    download: Download,
    /// The gzip encoder. `None` if the file is sent as it is, and after its last chunk.
    encoder: Option<GzEncoder<Vec<u8>>>,
}

pub async fn send(scope: UserScope, path: &str, headers: &HeaderMap) -> Result<Response> {
    let path = scope.user.resolve(path);
    let download = scope.sandbox.files(scope.user).await?.download(&path).await?;
    // Every client lists gzip. Only one that asks for it alone finds it worth the processor time.
    let compresses = header(headers, "accept-encoding") == Some("gzip");
    let framing = if compresses {
        (CONTENT_ENCODING, "gzip".into())
    } else {
        (CONTENT_LENGTH, download.size().to_string())
    };
    let encoder = compresses.then(|| GzEncoder::new(Vec::new(), Compression::fast()));
    let pieces = stream::try_unfold(DownloadBody { download, encoder }, |mut body| async move {
        Ok::<_, io::Error>(body.next().await?.map(|piece| (piece, body)))
    });
    let in_use = scope.sandbox.session.in_use();
    let body = Body::from_stream(pieces.inspect(move |_| {
        let _in_use = &in_use;
    }));
    // A browser must never run a guest's file under this origin.
    let kind = [(CONTENT_TYPE, "application/octet-stream"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((kind, [framing], body).into_response())
}

impl DownloadBody {
    async fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        let Some(piece) = self.download.next().await.map_err(io::Error::other)? else {
            return self.encoder.take().map(GzEncoder::finish).transpose();
        };
        let Some(encoder) = &mut self.encoder else { return Ok(Some(piece)) };
        encoder.write_all(&piece)?;
        encoder.flush()?;
        Ok(Some(take(encoder.get_mut())))
    }
}
