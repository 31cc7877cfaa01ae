//! Approvals and calls to tools, for a caller that polls or that has seen one in a stream.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use rung_scheduler::Question;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Result;
use super::extract::{Body, Caller, Id, Path};
use crate::{App, Ask, Fault, Subject};

/// A job wants more than it was granted. No answer within five minutes is a no.
#[derive(Serialize, ToSchema)]
pub struct Approval {
    id: String,
    #[schema(required)]
    session: Option<String>,
    /// `connect` or `install`.
    kind: &'static str,
    /// `HOST:PORT`, or `INSTALLER:PACKAGE`.
    subject: String,
    /// For people.
    question: String,
}

/// A job has called one of its tools. The arguments are the job's own, so treat them as hostile.
#[derive(Serialize, ToSchema)]
pub struct Call {
    id: String,
    #[schema(required)]
    session: Option<String>,
    name: String,
    #[schema(value_type = Vec<Value>)]
    args: Box<RawValue>,
    #[schema(value_type = Object)]
    kwargs: Box<RawValue>,
}

#[derive(Serialize, ToSchema)]
pub struct Approvals {
    approvals: Vec<Approval>,
}

#[derive(Serialize, ToSchema)]
pub struct Calls {
    calls: Vec<Call>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    allow: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    /// What the call gives, up to 4 MiB.
    #[schema(value_type = Option<Value>)]
    value: Option<Box<RawValue>>,
    /// If it is there, the call raises a `ToolError` with these words instead.
    error: Option<String>,
}

impl Approval {
    pub fn of(ask: &Ask) -> Option<Self> {
        let Subject::Approval(question) = &ask.subject else { return None };
        let (kind, subject) = match question {
            Question::Connect(rule) => ("connect", rule.to_string()),
            Question::Install(ecosystem, name) => {
                ("install", format!("{}:{name}", ecosystem.as_str()))
            }
            _ => return None,
        };
        let (id, session) = (ask.id.clone(), ask.session.clone());
        Some(Self { id, session, kind, subject, question: format!("May the job {question}?") })
    }
}

impl Call {
    pub fn of(ask: &Ask) -> Option<Self> {
        let Subject::Call(call) = &ask.subject else { return None };
        let (id, session, call) = (ask.id.clone(), ask.session.clone(), call.clone());
        Some(Self { id, session, name: call.name, args: call.args, kwargs: call.kwargs })
    }
}

fn gone() -> Fault {
    Fault::not_found("no job is waiting for that")
}

/// List the approvals that the key's jobs wait for
#[utoipa::path(get, path = "/v1/approvals",
    responses((status = OK, description = "Oldest first.", body = Approvals)))]
pub async fn approvals(State(app): State<Arc<App>>, Caller(key): Caller) -> Json<Approvals> {
    Json(Approvals {
        approvals: app.board.of(&key).iter().filter_map(|it| Approval::of(it)).collect(),
    })
}

/// Allow or refuse
#[utoipa::path(post, path = "/v1/approvals/{id}", params(Id), request_body = Decision,
    responses((status = NO_CONTENT, description = "The job goes on.")))]
pub async fn approve(
    State(app): State<Arc<App>>,
    Caller(key): Caller,
    Path(Id { id }): Path<Id>,
    Body(decision, _room): Body<Decision>,
) -> Result<StatusCode> {
    let ask = app.board.find(&key, &id).filter(|it| matches!(it.subject, Subject::Approval(_)));
    ask.ok_or_else(gone)?.allow(decision.allow);
    Ok(StatusCode::NO_CONTENT)
}

/// List the calls that the key's jobs wait for
#[utoipa::path(get, path = "/v1/calls",
    responses((status = OK, description = "Oldest first.", body = Calls)))]
pub async fn calls(State(app): State<Arc<App>>, Caller(key): Caller) -> Json<Calls> {
    Json(Calls { calls: app.board.of(&key).iter().filter_map(|it| Call::of(it)).collect() })
}

/// Answer a call
#[utoipa::path(post, path = "/v1/calls/{id}", params(Id), request_body = Reply,
    responses((status = NO_CONTENT, description = "The job goes on.")))]
pub async fn reply(
    State(app): State<Arc<App>>,
    Caller(key): Caller,
    Path(Id { id }): Path<Id>,
    Body(Reply { value, error }, _room): Body<Reply>,
) -> Result<StatusCode> {
    let ask = app.board.find(&key, &id).filter(|it| matches!(it.subject, Subject::Call(_)));
    let is_heard =
        ask.is_some_and(|ask| ask.reply(error.map_or(Ok(value.unwrap_or_default()), Err)));
    is_heard.then_some(StatusCode::NO_CONTENT).ok_or_else(gone)
}
