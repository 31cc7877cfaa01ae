//! The Connect protocol, with JSON messages, and the methods that it leads to.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Visit, filesystem, process, watch};
use crate::failure::{Failure, Result};
use crate::input::{MAX_MESSAGE, Pieces, header, json, parse};
use crate::outlet::Outlet;

const STREAM: &str = "application/connect+json";
const MESSAGE: u8 = 0;
const END: u8 = 2;

/// The messages of a streamed request.
pub struct Inbox {
    body: Pieces,
    held: Vec<u8>,
}

/// The messages of a streamed response.
pub struct Outbox(Outlet);

/// Such as `process.Process/Start`.
pub fn method(head: &Parts) -> Option<&str> {
    let name = head.uri.path().strip_prefix('/').filter(|_| head.method == Method::POST)?;
    (name.starts_with("process.") || name.starts_with("filesystem.")).then_some(name)
}

pub async fn serve(
    visit: Result<Visit>,
    method: &str,
    headers: &HeaderMap,
    body: Body,
) -> Response {
    let kind = header(headers, "content-type").unwrap_or_default();
    if kind.starts_with(STREAM) {
        let timeout = header(headers, "connect-timeout-ms").and_then(|text| text.parse().ok());
        return stream(visit, method.into(), timeout.map(Duration::from_millis), body).await;
    }
    if !kind.starts_with("application/json") {
        let message = "rung's envd takes Connect's JSON, and not protobuf or gRPC";
        return Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message).into_response();
    }
    match async { unary(&visit?, method, body).await }.await {
        Ok(answer) => Json(answer).into_response(),
        Err(failure) => (failure.status, Json(error(&failure))).into_response(),
    }
}

async fn unary(visit: &Visit, method: &str, body: Body) -> Result<Value> {
    let sandbox = &visit.sandbox;
    match method.split_once('/').unwrap_or_default() {
        ("process.Process", "List") => process::list(sandbox).await,
        ("process.Process", "Update") => process::resize(sandbox, json(body).await?).await,
        ("process.Process", "SendInput") => process::input(sandbox, json(body).await?).await,
        ("process.Process", "SendSignal") => process::signal(sandbox, json(body).await?).await,
        ("process.Process", "CloseStdin") => process::close(sandbox, json(body).await?).await,
        ("filesystem.Filesystem", name) => match name {
            "Stat" => filesystem::stat(visit, json(body).await?).await,
            "MakeDir" => filesystem::make_folder(visit, json(body).await?).await,
            "Move" => filesystem::rename(visit, json(body).await?).await,
            "ListDir" => filesystem::list(visit, json(body).await?).await,
            "Remove" => filesystem::remove(visit, json(body).await?).await,
            "CreateWatcher" => watch::create(visit, json(body).await?).await,
            "GetWatcherEvents" => watch::poll(visit, json(body).await?).await,
            "RemoveWatcher" => watch::remove(sandbox, json(body).await?).await,
            _ => Err(Failure::unsupported(method)),
        },
        _ => Err(Failure::unsupported(method)),
    }
}

async fn stream(
    visit: Result<Visit>,
    method: String,
    timeout: Option<Duration>,
    body: Body,
) -> Response {
    let is_watch = method.starts_with("filesystem.");
    let keepalive = json!({ "keepalive": {} });
    let keepalive = if is_watch { keepalive } else { json!({ "event": keepalive }) };
    let (outlet, answer) = Outlet::open(frame(MESSAGE, &keepalive).into());
    let mut inbox = Inbox { body: Pieces::new(body), held: Vec::new() };
    // A client may stop sending once it is answered, so this one is done before that.
    let visit = match visit {
        Ok(visit) if method == "process.Process/StreamInput" => {
            let done = process::stream_input(&visit.sandbox, &mut inbox).await;
            if done.is_ok() {
                outlet.send(frame(MESSAGE, &json!({}))).await;
            }
            outlet.send(end(&done)).await;
            return ([(CONTENT_TYPE, STREAM)], answer).into_response();
        }
        visit => visit,
    };
    let call = async { Ok::<_, Failure>((visit?, inbox.first::<Value>().await?)) }.await;
    tokio::spawn(async move {
        let outbox = Outbox(outlet.clone());
        let work = async {
            let (visit, request) = call?;
            match method.as_str() {
                "process.Process/Start" => {
                    process::start(&visit, convert(request)?, timeout, &outbox).await
                }
                "process.Process/Connect" => {
                    process::connect(&visit.sandbox, convert(request)?, &outbox).await
                }
                "filesystem.Filesystem/WatchDir" => {
                    watch::stream(&visit, convert(request)?, &outbox).await
                }
                _ => Err(Failure::unsupported(&method)),
            }
        };
        tokio::select! {
            () = outlet.closed() => {}
            done = work => outlet.send(end(&done)).await,
        }
    });
    ([(CONTENT_TYPE, STREAM)], answer).into_response()
}

fn convert<T: DeserializeOwned>(request: Value) -> Result<T> {
    T::deserialize(request)
        .map_err(|why| Failure::invalid(format!("the request is not valid: {why}")))
}

fn frame(flags: u8, message: &Value) -> Vec<u8> {
    let text = message.to_string();
    let length = u32::try_from(text.len()).unwrap_or(u32::MAX);
    [&[flags][..], &length.to_be_bytes(), text.as_bytes()].concat()
}

fn end(done: &Result<()>) -> Vec<u8> {
    frame(END, &done.as_ref().map_or_else(|why| json!({ "error": error(why) }), |()| json!({})))
}

fn error(failure: &Failure) -> Value {
    let code = match failure.status.as_u16() {
        400 | 422 => "invalid_argument",
        401 => "unauthenticated",
        403 => "permission_denied",
        404 => "not_found",
        408 | 504 => "deadline_exceeded",
        409 => "already_exists",
        413 | 429 | 507 => "resource_exhausted",
        502 | 503 => "unavailable",
        _ => "internal",
    };
    json!({ "code": code, "message": failure.message })
}

impl Inbox {
    pub async fn first<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.next().await?.ok_or_else(|| Failure::invalid("the request has no message"))
    }

    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        loop {
            if let Some((&[flags, a, b, c, d], rest)) = self.held.split_first_chunk() {
                let length = u32::from_be_bytes([a, b, c, d]) as usize;
                if flags != MESSAGE || length > MAX_MESSAGE {
                    return Err(Failure::invalid("a message is compressed, or larger than 8 MiB"));
                }
                if let Some(text) = rest.get(..length) {
                    let message = parse(text);
                    self.held.drain(..5 + length);
                    return message.map(Some);
                }
            }
            match self.body.next().await? {
                Some(piece) => self.held.extend(piece),
                None if self.held.is_empty() => return Ok(None),
                None => return Err(Failure::invalid("the request ends inside a message")),
            }
        }
    }
}

impl Outbox {
    pub async fn send(&self, message: Value) {
        self.0.send(frame(MESSAGE, &message)).await;
    }
}
