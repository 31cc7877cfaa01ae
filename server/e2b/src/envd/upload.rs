//! Uploads files a chunk at a time, so that only the disk quota limits their size.

use std::convert::Infallible;
use std::io::Write;
use std::mem::take;
use std::pin::pin;
use std::sync::mpsc::{self, TryRecvError};
use std::task::Poll;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use flate2::write::MultiGzDecoder;
use futures_util::{FutureExt, stream};
use multer::Multipart;
use rung_scheduler::Upload;
use serde_json::{Value, json};

use super::UserScope;
use super::entries::name_of;
use super::metadata::{self, Metadata};
use crate::failure::{Failure, Result};
use crate::input::{BodyChunks, header};
use crate::record::{Note, StringMap};

/// The compressed bytes that are taken at once. They can grow a thousandfold.
const COMPRESSED_CHUNK: usize = 1 << 10;
/// The most that a form may hold between one file and the next.
const MAX_GAP: usize = 4 << 20;
const MAX_FILES: usize = 10_000;

/// The request's body, decompressed.
struct Source {
    body: BodyChunks,
    compressed: Bytes,
    decoder: Option<MultiGzDecoder<Vec<u8>>>,
}

/// Feeds the form's parser a chunk only when it is stuck, since it would buffer all that it can get.
struct Feeder {
    source: Source,
    parser: Option<mpsc::Sender<Bytes>>,
}

struct Writer<'a> {
    scope: &'a UserScope,
    path: String,
    upload: Upload,
}

pub async fn receive(
    scope: &UserScope,
    path: &str,
    headers: &HeaderMap,
    body: Body,
) -> Result<Response> {
    let values = metadata::in_headers(headers)?;
    let mut source = Source::new(headers, body)?;
    let _in_use = scope.sandbox.session.in_use();
    let kind = header(headers, "content-type").unwrap_or_default();
    if !kind.starts_with("multipart/") {
        let mut writer = Writer::new(scope, path).await?;
        while let Some(piece) = source.next().await? {
            writer.upload.write(&piece)?;
        }
        return Ok(Json([writer.finish(&values).await?]).into_response());
    }
    let (mut feeder, mut form) =
        Feeder::new(source, multer::parse_boundary(kind).map_err(bad_form)?);
    let mut written = Vec::new();
    while let Some(mut field) = feeder.feed(form.next_field()).await? {
        if field.name() != Some("file") || written.len() == MAX_FILES {
            return Err(Failure::invalid(format!(
                "a form has up to {MAX_FILES} parts named `file`"
            )));
        }
        let path = if path.is_empty() { field.file_name().unwrap_or_default() } else { path };
        let mut writer = Writer::new(scope, path).await?;
        while let Some(piece) = feeder.feed(field.chunk()).await? {
            writer.upload.write(&piece)?;
        }
        written.push(writer.finish(&values).await?);
    }
    Ok(Json(written).into_response())
}

fn bad_form(why: multer::Error) -> Failure {
    Failure::invalid(format!("the form is not valid: {why}"))
}

impl Source {
    fn new(headers: &HeaderMap, body: Body) -> Result<Self> {
        let decoder = match header(headers, "content-encoding") {
            None | Some("identity") => None,
            Some("gzip") => Some(MultiGzDecoder::new(Vec::new())),
            Some(other) => return Err(Failure::unsupported(format!("the encoding {other}"))),
        };
        Ok(Self { body: BodyChunks::new(body), compressed: Bytes::new(), decoder })
    }

    async fn next(&mut self) -> Result<Option<Bytes>> {
        let Some(decoder) = &mut self.decoder else { return self.body.next().await };
        let bad = |why| Failure::invalid(format!("the body is not valid gzip: {why}"));
        while decoder.get_ref().is_empty() {
            if self.compressed.is_empty() {
                let Some(compressed) = self.body.next().await? else {
                    decoder.try_finish().map_err(bad)?;
                    let last = take(decoder.get_mut());
                    self.decoder = None;
                    return Ok(Some(last.into()));
                };
                self.compressed = compressed;
            }
            let piece = self.compressed.split_to(self.compressed.len().min(COMPRESSED_CHUNK));
            decoder.write_all(&piece).map_err(bad)?;
        }
        Ok(Some(take(decoder.get_mut()).into()))
    }
}

impl Feeder {
    fn new(source: Source, boundary: String) -> (Self, Multipart<'static>) {
        let (parser, fed) = mpsc::channel();
        let pieces = stream::poll_fn(move |_| match fed.try_recv() {
            Ok(piece) => Poll::Ready(Some(Ok::<Bytes, Infallible>(piece))),
            Err(TryRecvError::Empty) => Poll::Pending,
            Err(TryRecvError::Disconnected) => Poll::Ready(None),
        });
        (Self { source, parser: Some(parser) }, Multipart::new(pieces, boundary))
    }

    async fn feed<T>(&mut self, step: impl Future<Output = multer::Result<T>>) -> Result<T> {
        let mut step = pin!(step);
        let mut fed = 0;
        loop {
            if let Some(done) = step.as_mut().now_or_never() {
                return done.map_err(bad_form);
            }
            let Some(parser) = self.parser.as_ref().filter(|_| fed <= MAX_GAP) else {
                return Err(Failure::invalid("the form is not valid: a part's head has no end"));
            };
            match self.source.next().await? {
                Some(piece) => {
                    fed += piece.len();
                    let _ = parser.send(piece);
                }
                None => self.parser = None,
            }
        }
    }
}

impl<'a> Writer<'a> {
    async fn new(scope: &'a UserScope, path: &str) -> Result<Self> {
        if path.is_empty() {
            return Err(Failure::invalid("the file has no path"));
        }
        let path = scope.user.resolve(path);
        let upload = scope.sandbox.files(scope.user).await?.upload(&path).await?;
        Ok(Self { scope, path, upload })
    }

    async fn finish(self, values: &StringMap) -> Result<Value> {
        self.upload.finish().await?;
        let session = &self.scope.sandbox.session;
        let path = &self.path;
        let mut written = json!({ "name": name_of(path), "type": "file", "path": path });
        if values.is_empty() {
            Metadata::edit(session, |all| all.forget(path));
        } else {
            let info = self.scope.stat(path).await?;
            Metadata::edit(session, |all| all.set(path, &info, values.clone()))?;
            written["metadata"] = json!(values);
        }
        Ok(written)
    }
}
