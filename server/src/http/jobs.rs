//! One-shot jobs, and a session's cells.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rung_api::http::{NewCell, NewFile, NewRun, StreamEvent};
use rung_api::{Language, RunResult};
use rung_scheduler::{Cell, ContextId, Continuation, Job, OutputUse, Script, Work};

use super::extract::{ActiveSession, Body, Caller, Id};
use super::{Result, RunAnswer};
use crate::app::OneShot;
use crate::{App, Error, Key, errors};

/// Run a job in a fresh sandbox
///
/// Hanging up ends it.
#[utoipa::path(post, path = "/v1/run", request_body = NewRun, responses((status = OK,
    description = "The job has ended, well or not.",
    content((RunResult = "application/json"), (StreamEvent = "application/x-ndjson")))))]
pub async fn run(
    State(app): State<Arc<App>>,
    Caller(key): Caller,
    Body(new, _charge): Body<NewRun>,
) -> Result<Response> {
    let is_streamed = new.stream;
    start_run(&app, &key, new, None).await?.into_response(&key, is_streamed).await
}

/// Returns whether running a job could have any effect but its answer.
pub fn may_have_effects(new: &NewRun, key: &Key) -> bool {
    !new.tools.is_empty() || key.may_use_network(&new.policy)
}

/// Starts a one-shot job, once there is room. It goes on from `continuation`, if another worker has
/// made an attempt. An error means that the job has not started.
pub async fn start_run(
    app: &Arc<App>,
    key: &Arc<Key>,
    new: NewRun,
    continuation: Option<Continuation>,
) -> Result<RunAnswer, Error> {
    app.admission.check_room(key)?;
    let code = if new.lang == Language::Wasi {
        let refusal = |why| Error::denied(format!("a WASI program's code must be base64: {why}"));
        STANDARD.decode(new.code).map_err(refusal)?
    } else {
        check_source(&new.code)?;
        new.code.into()
    };
    let args = new.args.into_iter().map(Into::into).collect();
    let work = Work::new(new.lang, Script { args, ..Script::inline(code) });
    let mut job = Job::with_settings(work, app.job(key, new.policy).await?);
    for file in new.files {
        let (name, bytes) = file_contents(file)?;
        job.grants.add_bytes(name, bytes)?;
    }
    job.continuation = continuation.map(Arc::new);
    if new.stream {
        job.output = OutputUse::Shown;
    }
    let one_shot =
        OneShot { job, tools: new.tools, stdin: new.stdin.into(), collects: new.collect };
    app.run(key, one_shot).await.map(RunAnswer::new)
}

fn file_contents(file: NewFile) -> Result<(String, Vec<u8>), Error> {
    let NewFile { name, content, content_base64 } = file;
    let bytes = match (content, content_base64) {
        (Some(text), None) => text.into_bytes(),
        (None, Some(encoded)) => {
            STANDARD.decode(encoded).map_err(|why| Error::denied(format!("{name:.255}: {why}")))?
        }
        _ => {
            return Err(Error::denied(format!(
                "{name:.255} needs either content or content_base64"
            )));
        }
    };
    Ok((name, bytes))
}

/// Run a cell
///
/// The cells of one context run in turn. Hanging up interrupts the cell.
#[utoipa::path(post, path = "/v1/sessions/{id}/run", params(Id), request_body = NewCell,
    responses((status = OK, description = "The cell has ended, well or not.",
    content((RunResult = "application/json"), (StreamEvent = "application/x-ndjson")))))]
pub async fn run_cell(
    Caller(key): Caller,
    ActiveSession(session): ActiveSession,
    continuation: Option<Extension<Arc<Continuation>>>,
    Body(new, _charge): Body<NewCell>,
) -> Result<Response> {
    check_source(&new.code)?;
    if new.lang == Some(Language::Wasi) {
        return Err(Error::denied("a cell cannot be a WASI program")
            .hint("run it as a job")
            .into());
    }
    let mut cell = Cell::new(new.code);
    cell.language = new.lang;
    cell.context = new.context.as_deref().map(ContextId::new).transpose()?;
    cell.env = new.env.into_iter().collect();
    cell.timeout = new.timeout.map(Into::into);
    cell.continuation = continuation.map(|Extension(continuation)| continuation);
    cell.is_streamed = new.stream;
    RunAnswer::new(session.run(cell).await?).into_response(&key, new.stream).await
}

fn check_source(code: &str) -> Result<(), Error> {
    Script::check_size(code.as_bytes())
        .map_err(|why| errors::too_large(why).hint("send data as files"))
}
