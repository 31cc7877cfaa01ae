//! A call to one worker: what it is for, and then most often one HTTP request.

use std::sync::Arc;
use std::time::Duration;

use async_nats::RequestError;
use axum::extract::Request;
use axum::response::Response;
use bincode::{Decode, Encode};
use rung_api::Secret;
use rung_scheduler::Continuation;
use rung_server::SessionTransfer;

use crate::bus::unavailable;
use crate::pipe::{self, Pipe};
use crate::{Bus, Result};

/// The header that names the worker which gave an answer.
pub const WORKER_HEADER: &str = "rung-worker";

/// The first thing in a pipe to a worker.
#[derive(Encode, Decode)]
pub enum Purpose {
    /// A request follows. If it is for a cell, that goes on from any attempt on another worker.
    Request(Option<Arc<Continuation>>),
    /// The worker is to take over a paused session and resume it. It replies with any error's
    /// message.
    TakeSession { id: String, secrets: Secrets, age: Duration },
}

/// The name, host and value of each of a request's secrets.
#[derive(Clone, Default, Encode, Decode)]
pub struct Secrets(Vec<[String; 3]>);

impl From<Vec<Secret>> for Secrets {
    fn from(all: Vec<Secret>) -> Self {
        Self(all.into_iter().map(|secret| [secret.name, secret.host, secret.value]).collect())
    }
}

impl From<Secrets> for Vec<Secret> {
    fn from(all: Secrets) -> Self {
        all.0.into_iter().map(|[name, host, value]| Secret { name, host, value }).collect()
    }
}

impl Purpose {
    pub fn take_session(id: &str, SessionTransfer { secrets, age }: SessionTransfer) -> Self {
        Self::TakeSession { id: id.into(), secrets: secrets.into(), age }
    }
}

/// Returns the body of a refusal, as the last line of a stream that has begun.
pub fn error_line(failure: &[u8]) -> Vec<u8> {
    [br#"{"type":"error","#, failure.get(1..).unwrap_or_default(), b"\n"].concat()
}

/// Returns the subject on which a worker takes pipes.
pub fn pipe_subject(worker: &str) -> String {
    format!("rung.worker.{worker}.door")
}

/// Returns the subject on which a worker shows that it is alive.
pub fn ping_subject(worker: &str) -> String {
    format!("rung.worker.{worker}.bell")
}

impl Bus {
    /// Opens a pipe to a worker. If this fails, the worker has been asked nothing.
    pub(crate) async fn call(&self, worker: &str) -> std::result::Result<Pipe, RequestError> {
        pipe::dial(&self.client, pipe_subject(worker)).await
    }
}

/// Sends a request down a new pipe to a worker. `held` is dropped when its answer has ended.
pub async fn send_request(
    mut pipe: Pipe,
    request: Request,
    continuation: Option<Arc<Continuation>>,
    held: impl Send + Sync + 'static,
) -> Result<Response> {
    pipe::write(&mut pipe, &Purpose::Request(continuation)).await?;
    rung_server::relay(pipe, request, held).await.map_err(|error| {
        unavailable("the worker stopped answering, and may have carried out the request")
            .caused_by(error)
    })
}
