//! Approvals and calls to tools, for a caller that polls or that has seen one in a stream.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use rung_api::http::{
    Approval, ApprovalKind, Approvals, Call, Calls, Decision, Reply, StreamEvent,
};
use rung_scheduler::Question;

use super::extract::{Body, Caller, Id, Path};
use super::{HttpError, Result};
use crate::{App, Prompt, PromptSubject, errors};

fn approval(prompt: &Prompt) -> Option<Approval> {
    let PromptSubject::Approval(question) = &prompt.subject else { return None };
    let (kind, subject) = match question {
        Question::Connect(rule) => (ApprovalKind::Connect, rule.to_string()),
        Question::Install(ecosystem, name) => {
            (ApprovalKind::Install, format!("{}:{name}", ecosystem.as_str()))
        }
        _ => return None,
    };
    Some(Approval {
        id: prompt.id.clone(),
        session: prompt.session.clone(),
        kind,
        subject,
        question: format!("May the job {question}?"),
    })
}

fn call(prompt: &Prompt) -> Option<Call> {
    let PromptSubject::Call(call) = &prompt.subject else { return None };
    Some(Call {
        id: prompt.id.clone(),
        session: prompt.session.clone(),
        name: call.name.clone(),
        args: call.args.clone(),
        kwargs: call.kwargs.clone(),
    })
}

/// Returns a prompt as a line of a streamed answer.
pub fn stream_event(prompt: &Prompt) -> Option<StreamEvent> {
    approval(prompt).map(StreamEvent::Approval).or_else(|| call(prompt).map(StreamEvent::Call))
}

fn gone() -> HttpError {
    errors::not_found("no job is waiting for that").into()
}

/// List the approvals that the key's jobs wait for
#[utoipa::path(get, path = "/v1/approvals",
    responses((status = OK, description = "Oldest first.", body = Approvals)))]
pub async fn approvals(State(app): State<Arc<App>>, Caller(key): Caller) -> Json<Approvals> {
    Json(Approvals {
        approvals: app.prompts.of(&key).iter().filter_map(|prompt| approval(prompt)).collect(),
    })
}

/// Allow or refuse
#[utoipa::path(post, path = "/v1/approvals/{id}", params(Id), request_body = Decision,
    responses((status = NO_CONTENT, description = "The job goes on.")))]
pub async fn approve(
    State(app): State<Arc<App>>,
    Caller(key): Caller,
    Path(Id { id }): Path<Id>,
    Body(decision, _charge): Body<Decision>,
) -> Result<StatusCode> {
    let prompt = app
        .prompts
        .find(&key, &id)
        .filter(|found| matches!(found.subject, PromptSubject::Approval(_)));
    prompt.ok_or_else(gone)?.allow(decision.allow);
    Ok(StatusCode::NO_CONTENT)
}

/// List the calls that the key's jobs wait for
#[utoipa::path(get, path = "/v1/calls",
    responses((status = OK, description = "Oldest first.", body = Calls)))]
pub async fn calls(State(app): State<Arc<App>>, Caller(key): Caller) -> Json<Calls> {
    Json(Calls { calls: app.prompts.of(&key).iter().filter_map(|prompt| call(prompt)).collect() })
}

/// Answer a call
#[utoipa::path(post, path = "/v1/calls/{id}", params(Id), request_body = Reply,
    responses((status = NO_CONTENT, description = "The job goes on.")))]
pub async fn reply(
    State(app): State<Arc<App>>,
    Caller(key): Caller,
    Path(Id { id }): Path<Id>,
    Body(Reply { value, error }, _charge): Body<Reply>,
) -> Result<StatusCode> {
    let prompt =
        app.prompts.find(&key, &id).filter(|found| matches!(found.subject, PromptSubject::Call(_)));
    let was_waiting =
        prompt.is_some_and(|prompt| prompt.reply(error.map_or(Ok(value.unwrap_or_default()), Err)));
    was_waiting.then_some(StatusCode::NO_CONTENT).ok_or_else(gone)
}
