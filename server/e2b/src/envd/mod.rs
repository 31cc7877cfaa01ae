//! What E2B's envd does inside a sandbox: commands, terminals and files. Here it is on the host,
//! so that files need no VM.

mod download;
mod entries;
mod filesystem;
mod metadata;
mod process;
mod rpc;
mod upload;
mod watch;

use std::time::{SystemTime, UNIX_EPOCH};

use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rung_server::log;
use serde::Deserialize;

use crate::Api;
use crate::access::{ACCESS_TOKEN, Signature, has_token};
use crate::failure::{Failure, Result};
use crate::input::{header, query};
use crate::sandbox::{Sandbox, User};

/// The query of `/files`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct FileQuery {
    path: String,
    username: String,
    signature: Option<String>,
    signature_expiration: Option<i64>,
}

/// A running sandbox that a request is authorized for, and the user that the request acts as.
#[derive(Clone)]
struct UserScope {
    sandbox: Sandbox,
    user: User,
}

pub fn is_signed(uri: &Uri) -> bool {
    uri.path() == "/files" && uri.query().is_some_and(|query| query.contains("signature="))
}

pub async fn serve(api: &Api, id: Option<&str>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    log::set_route(route_name(head.uri.path()));
    let scope = authorize(api, id, &head).await;
    if let Some(method) = rpc::method(&head) {
        return rpc::serve(scope, method, &head.headers, body).await;
    }
    let answer = async {
        let scope = scope?;
        let path = query::<FileQuery>(&head.uri)?.path;
        match (&head.method, head.uri.path()) {
            (&Method::GET, "/health") => Ok(StatusCode::NO_CONTENT.into_response()),
            (&Method::GET, "/files") => download::send(scope, &path, &head.headers).await,
            (&Method::POST, "/files") => upload::receive(&scope, &path, &head.headers, body).await,
            (method, path) => Err(Failure::unsupported(format!("envd's {method} {path}"))),
        }
    };
    answer.await.into_response()
}

/// Returns the route's name for the log, which never has a client's own text.
fn route_name(path: &str) -> &str {
    let is_rpc = path.strip_prefix('/').is_some_and(|method| rpc::METHODS.contains(&method));
    if is_rpc || matches!(path, "/health" | "/files") { path } else { "envd" }
}

async fn authorize(api: &Api, id: Option<&str>, head: &Parts) -> Result<UserScope> {
    let is_transfer = head.uri.path() == "/files";
    let transfer = if is_transfer { query(&head.uri)? } else { FileQuery::default() };
    let (sandbox, user) = match &transfer.signature {
        Some(given) => (signed(api, id, &head.method, given, &transfer)?, transfer.username),
        None => {
            let sandbox = Sandbox::find_unchecked(&api.app, id.unwrap_or_default())?;
            if !has_token(&head.headers, ACCESS_TOKEN, &sandbox.record.tokens.access) {
                return Err(Failure::unauthorized("X-Access-Token is missing or wrong"));
            }
            (sandbox, basic_user(&head.headers).unwrap_or(transfer.username))
        }
    };
    let user = User::named(&user)?;
    sandbox.ensure_running().await?;
    Ok(UserScope { sandbox, user })
}

fn signed(
    api: &Api,
    id: Option<&str>,
    method: &Method,
    given: &str,
    FileQuery { path, username, signature_expiration: expiry, .. }: &FileQuery,
) -> Result<Sandbox> {
    let signature = Signature::new(given, path, method != Method::GET, username, *expiry);
    let sandbox = id
        .map(String::from)
        .or_else(|| api.known.signer(&signature))
        .and_then(|id| Sandbox::find_unchecked(&api.app, &id).ok())
        .filter(|sandbox| signature.is_by(&sandbox.record.tokens.access))
        .ok_or_else(|| Failure::unauthorized("the signature is wrong, or its sandbox has ended"))?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    if expiry.is_some_and(|expiry| expiry < now.cast_signed()) {
        return Err(Failure::unauthorized("signature is already expired"));
    }
    Ok(sandbox)
}

fn basic_user(headers: &HeaderMap) -> Option<String> {
    let pair = STANDARD.decode(header(headers, "authorization")?.strip_prefix("Basic ")?).ok()?;
    String::from_utf8_lossy(&pair).split(':').next().map(String::from)
}
