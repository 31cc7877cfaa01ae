//! E2B's code interpreter. Each of its contexts is a context of the sandbox's session.

mod cell;
mod contexts;
mod legacy;
mod lines;
mod results;
mod source;
mod tables;

use axum::Json;
use axum::extract::Request;
use axum::http::Method;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use rung_api::Language;
use rung_server::log;
use serde::Deserialize;
use serde_json::json;

use self::contexts::{Context, parse_language};
use self::lines::Lines;
use self::results::CellResult;
use crate::Api;
use crate::access::{ACCESS_TOKEN, TRAFFIC_TOKEN, has_token};
use crate::failure::{Failure, Result};
use crate::input::json;
use crate::record::StringMap;
use crate::sandbox::Sandbox;

#[derive(Deserialize)]
struct ExecuteRequest {
    code: String,
    context_id: Option<String>,
    language: Option<String>,
    env_vars: Option<StringMap>,
}

pub async fn serve(api: &Api, id: &str, request: Request) -> Result<Response> {
    let (head, body) = request.into_parts();
    let path: Vec<_> = head.uri.path().split('/').skip(1).collect();
    log::set_route(route_name(&path));
    let sandbox = Sandbox::find_unchecked(&api.app, id)?;
    let tokens = &sandbox.record.tokens;
    let headers = &head.headers;
    // The SDKs send only the traffic token with their calls about contexts, which run no code.
    let may_manage = path != ["execute"] && has_token(headers, TRAFFIC_TOKEN, &tokens.traffic);
    if !may_manage && !has_token(headers, ACCESS_TOKEN, &tokens.access) {
        return Err(Failure::unauthorized("X-Access-Token is missing or wrong"));
    }
    sandbox.ensure_running().await?;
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

/// Returns the route's name for the log, which never has a client's own text.
fn route_name(path: &[&str]) -> &'static str {
    match path {
        ["execute"] => "interpreter:/execute",
        ["health"] => "interpreter:/health",
        ["contexts"] => "interpreter:/contexts",
        ["contexts", _] => "interpreter:/contexts/{id}",
        ["contexts", _, "restart"] => "interpreter:/contexts/{id}/restart",
        _ => "interpreter",
    }
}

fn execute(sandbox: Sandbox, request: ExecuteRequest) -> Result<Response> {
    let context = match (request.context_id, request.language) {
        (Some(_), Some(_)) => {
            return Err(Failure::invalid("give a context or a language, not both"));
        }
        (Some(id), None) => Context::count_cell(&sandbox, &id)?,
        (None, name) => Context::count_default_cell(&sandbox, parse_language(name.as_deref())?)?,
    };
    let is_python = context.language == Language::Python;
    let code = if is_python { source::dedent(&request.code) } else { request.code };
    let env = sandbox.env_with(request.env_vars.unwrap_or_default());
    let (mut lines, body) = Lines::open();
    log::spawn(async move {
        let count = json!({ "type": "number_of_executions", "execution_count": context.cells });
        lines.send(&count).await;
        let result = run(&sandbox, &context, code, env, &mut lines).await;
        lines.finish(result).await;
    });
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], body).into_response())
}

async fn run(
    sandbox: &Sandbox,
    context: &Context,
    code: String,
    env: StringMap,
    lines: &mut Lines,
) -> Result<CellResult> {
    if let Some(result) = legacy::run(sandbox, context, &code, &env, lines).await? {
        return Ok(result);
    }
    let result = cell::run(sandbox, context, code, env, lines).await;
    context.release_if_removed(sandbox).await;
    result
}
