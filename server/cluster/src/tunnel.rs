//! A call to one worker: what it is for, and then most often one HTTP request.

use std::time::Duration;

use async_nats::RequestError;
use axum::extract::Request;
use axum::response::Response;
use bincode::{Decode, Encode};
use rung_scheduler::Continuation;
use rung_server::{Secret, SessionTransfer};

use crate::bus::unavailable;
use crate::pipe::{self, Pipe};
use crate::{Bus, Result};

/// The header that names the worker which gave an answer.
pub const WORKER: &str = "rung-worker";

/// The first thing in a pipe to a worker.
#[derive(Encode, Decode)]
pub enum Purpose {
    /// A request follows. If it is for a cell, that goes on from any such attempt.
    Request(Option<Continuation>),
    /// The worker is to take over a paused session and resume it. It replies with any fault's words.
    Take { id: String, secrets: Secrets, age: Duration },
}

/// Each one's name, host and value.
#[derive(Clone, Default, Encode, Decode)]
pub struct Secrets(Vec<[String; 3]>);

impl From<Vec<Secret>> for Secrets {
    fn from(all: Vec<Secret>) -> Self {
        Self(all.into_iter().map(|it| [it.name, it.host, it.value]).collect())
    }
}

impl From<Secrets> for Vec<Secret> {
    fn from(all: Secrets) -> Self {
        all.0.into_iter().map(|[name, host, value]| Secret { name, host, value }).collect()
    }
}

impl Purpose {
    pub fn take(id: &str, SessionTransfer { secrets, age }: SessionTransfer) -> Self {
        Self::Take { id: id.into(), secrets: secrets.into(), age }
    }
}

/// The body of a refusal, as the last line of a stream that has begun.
pub fn error_line(failure: &[u8]) -> Vec<u8> {
    [br#"{"type":"error","#, failure.get(1..).unwrap_or_default(), b"\n"].concat()
}

/// Where a worker takes pipes.
pub fn door(worker: &str) -> String {
    format!("rung.worker.{worker}.door")
}

/// Where it shows that it is alive.
pub fn bell(worker: &str) -> String {
    format!("rung.worker.{worker}.bell")
}

impl Bus {
    /// If this fails, the worker has been asked nothing.
    pub(crate) async fn call(&self, worker: &str) -> std::result::Result<Pipe, RequestError> {
        pipe::dial(&self.client, door(worker)).await
    }
}

/// Sends a request down a new pipe to a worker. `held` is dropped when its answer has ended.
pub async fn ask(
    mut pipe: Pipe,
    request: Request,
    abandoned: Option<Continuation>,
    held: impl Send + Sync + 'static,
) -> Result<Response> {
    pipe::write(&mut pipe, &Purpose::Request(abandoned)).await?;
    rung_server::relay(pipe, request, held).await.map_err(|_| {
        unavailable("the worker stopped answering, and may have carried out the request")
    })
}
