//! The Connect protocol, with JSON messages, and the methods that it leads to.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use rung_api::ErrorCode;
use rung_server::log;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{UserScope, filesystem, process, watch};
use crate::failure::{Failure, Result};
use crate::input::{BodyChunks, MAX_MESSAGE, header, json, parse};
use crate::response_stream::ResponseStream;

/// Every method that is served.
pub const METHODS: [&str; 17] = [
    "process.Process/Start",
    "process.Process/Connect",
    "process.Process/List",
    "process.Process/Update",
    "process.Process/SendInput",
    "process.Process/StreamInput",
    "process.Process/SendSignal",
    "process.Process/CloseStdin",
    "filesystem.Filesystem/Stat",
    "filesystem.Filesystem/MakeDir",
    "filesystem.Filesystem/Move",
    "filesystem.Filesystem/ListDir",
    "filesystem.Filesystem/Remove",
    "filesystem.Filesystem/WatchDir",
    "filesystem.Filesystem/CreateWatcher",
    "filesystem.Filesystem/GetWatcherEvents",
    "filesystem.Filesystem/RemoveWatcher",
];
const STREAM: &str = "application/connect+json";
const MESSAGE: u8 = 0;
const END: u8 = 2;

/// The messages of a streamed request.
pub struct MessageReader {
    body: BodyChunks,
    held: Vec<u8>,
}

/// The messages of a streamed response.
pub struct MessageWriter(ResponseStream);

/// Returns the RPC method that a request calls, such as `process.Process/Start`.
pub fn method(head: &Parts) -> Option<&str> {
    let name = head.uri.path().strip_prefix('/').filter(|_| head.method == Method::POST)?;
    (name.starts_with("process.") || name.starts_with("filesystem.")).then_some(name)
}

pub async fn serve(
    scope: Result<UserScope>,
    method: &str,
    headers: &HeaderMap,
    body: Body,
) -> Response {
    let kind = header(headers, "content-type").unwrap_or_default();
    if kind.starts_with(STREAM) {
        let timeout = header(headers, "connect-timeout-ms").and_then(|text| text.parse().ok());
        return stream(scope, method.into(), timeout.map(Duration::from_millis), body).await;
    }
    if !kind.starts_with("application/json") {
        let message = "rung's envd takes Connect's JSON, and not protobuf or gRPC";
        return Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, ErrorCode::Unsupported, message)
            .into_response();
    }
    match async { unary(&scope?, method, body).await }.await {
        Ok(answer) => Json(answer).into_response(),
        Err(failure) => (failure.status, Json(report(&failure))).into_response(),
    }
}

async fn unary(scope: &UserScope, method: &str, body: Body) -> Result<Value> {
    let sandbox = &scope.sandbox;
    match method.split_once('/').unwrap_or_default() {
        ("process.Process", "List") => process::list(sandbox).await,
        ("process.Process", "Update") => process::resize(sandbox, json(body).await?).await,
        ("process.Process", "SendInput") => process::input(sandbox, json(body).await?).await,
        ("process.Process", "SendSignal") => process::signal(sandbox, json(body).await?).await,
        ("process.Process", "CloseStdin") => process::close(sandbox, json(body).await?).await,
        ("filesystem.Filesystem", name) => match name {
            "Stat" => filesystem::stat(scope, json(body).await?).await,
            "MakeDir" => filesystem::make_folder(scope, json(body).await?).await,
            "Move" => filesystem::rename(scope, json(body).await?).await,
            "ListDir" => filesystem::list(scope, json(body).await?).await,
            "Remove" => filesystem::remove(scope, json(body).await?).await,
            "CreateWatcher" => watch::create(scope, json(body).await?).await,
            "GetWatcherEvents" => watch::poll(scope, json(body).await?).await,
            "RemoveWatcher" => watch::remove(sandbox, json(body).await?).await,
            _ => Err(Failure::unsupported(method)),
        },
        _ => Err(Failure::unsupported(method)),
    }
}

async fn stream(
    scope: Result<UserScope>,
    method: String,
    timeout: Option<Duration>,
    body: Body,
) -> Response {
    let is_watch = method.starts_with("filesystem.");
    let keepalive = json!({ "keepalive": {} });
    let keepalive = if is_watch { keepalive } else { json!({ "event": keepalive }) };
    let (response, answer) = ResponseStream::open(frame(MESSAGE, &keepalive).into());
    let mut messages = MessageReader { body: BodyChunks::new(body), held: Vec::new() };
    // A client may stop sending once it is answered, so this one is done before that.
    let scope = match scope {
        Ok(scope) if method == "process.Process/StreamInput" => {
            let done = process::stream_input(&scope.sandbox, &mut messages).await;
            if done.is_ok() {
                response.send(frame(MESSAGE, &json!({}))).await;
            }
            response.send(end(&done)).await;
            return ([(CONTENT_TYPE, STREAM)], answer).into_response();
        }
        scope => scope,
    };
    let call = async { Ok::<_, Failure>((scope?, messages.first::<Value>().await?)) }.await;
    log::spawn(async move {
        let writer = MessageWriter(response.clone());
        let work = async {
            let (scope, request) = call?;
            match method.as_str() {
                "process.Process/Start" => {
                    process::start(&scope, convert(request)?, timeout, &writer).await
                }
                "process.Process/Connect" => {
                    process::connect(&scope.sandbox, convert(request)?, &writer).await
                }
                "filesystem.Filesystem/WatchDir" => {
                    watch::stream(&scope, convert(request)?, &writer).await
                }
                _ => Err(Failure::unsupported(&method)),
            }
        };
        tokio::select! {
            () = response.closed() => {}
            done = work => response.send(end(&done)).await,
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
    frame(END, &done.as_ref().map_or_else(|why| json!({ "error": report(why) }), |()| json!({})))
}

/// Logs `failure`, and returns it as Connect's error.
fn report(failure: &Failure) -> Value {
    failure.log();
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

impl MessageReader {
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

impl MessageWriter {
    pub async fn send(&self, message: Value) {
        self.0.send(frame(MESSAGE, &message)).await;
    }
}
