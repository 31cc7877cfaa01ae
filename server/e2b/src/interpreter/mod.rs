//! E2B's code interpreter. Its default Python is the session itself, and so starts in wasm. Every
//! other context is a program in the VM.

mod contexts;
mod kernel;
mod lines;
mod marks;
mod results;
mod session;
mod source;
mod tables;

use axum::Json;
use axum::extract::Request;
use axum::http::Method;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;

use self::contexts::{Context, Language};
use self::lines::Lines;
use crate::Api;
use crate::access::{ACCESS_TOKEN, TRAFFIC_TOKEN, shows};
use crate::failure::{Failure, Result};
use crate::input::json;
use crate::record::Names;
use crate::sandbox::Sandbox;

#[derive(Deserialize)]
struct Execute {
    code: String,
    context_id: Option<String>,
    language: Option<String>,
    env_vars: Option<Names>,
}

pub async fn serve(api: &Api, id: &str, request: Request) -> Result<Response> {
    let (sandbox, (head, body)) = (Sandbox::unchecked(&api.app, id)?, request.into_parts());
    let path: Vec<_> = head.uri.path().split('/').skip(1).collect();
    let (tokens, headers) = (&sandbox.record.tokens, &head.headers);
    // The SDKs send only the traffic token with their calls about contexts, which run no code.
    let may_manage = path != ["execute"] && shows(headers, TRAFFIC_TOKEN, &tokens.traffic);
    if !may_manage && !shows(headers, ACCESS_TOKEN, &tokens.access) {
        return Err(Failure::unauthorized("X-Access-Token is missing or wrong"));
    }
    sandbox.wake().await?;
    let answer = match (&head.method, path.as_slice()) {
        (&Method::POST, ["execute"]) => return execute(sandbox, json(body).await?),
        (&Method::GET, ["health"]) => json!("OK"),
        (&Method::GET, ["contexts"]) => contexts::list(&sandbox),
        (&Method::POST, ["contexts"]) => contexts::create(&sandbox, json(body).await?)?,
        (&Method::DELETE, ["contexts", id]) => json!(contexts::remove(&sandbox, id).await?),
        (&Method::POST, ["contexts", id, "restart"]) => {
            json!(contexts::restart(&sandbox, id).await?)
        }
        (method, _) => {
            return Err(Failure::unsupported(format!(
                "the interpreter's {method} {}",
                head.uri.path()
            )));
        }
    };
    Ok(Json(answer).into_response())
}

fn execute(sandbox: Sandbox, request: Execute) -> Result<Response> {
    let context = match (request.context_id, request.language) {
        (Some(_), Some(_)) => {
            return Err(Failure::invalid("give a context or a language, not both"));
        }
        (Some(id), None) => Context::next_cell(&sandbox, &id)?,
        (None, name) => Context::next_default_cell(&sandbox, Language::named(name.as_deref())?)?,
    };
    let is_python = context.language == Language::Python;
    let code = if is_python { source::dedent(&request.code) } else { request.code };
    let env = sandbox.env_with(request.env_vars.unwrap_or_default());
    let (mut lines, body) = Lines::open();
    tokio::spawn(async move {
        lines
            .send(&json!({ "type": "number_of_executions", "execution_count": context.cells }))
            .await;
        let ran = if context.is_session() {
            session::run(&sandbox, code, env, &mut lines).await
        } else {
            kernel::run(&sandbox, &context, code, env, &mut lines).await
        };
        lines.finish(ran).await;
    });
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], body).into_response())
}
