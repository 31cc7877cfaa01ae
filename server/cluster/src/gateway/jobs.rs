//! Queueing a one-shot job, and waiting for its lines and its answer.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_nats::Subscriber;
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use rung_api::http::{NewRun, StreamEvent};
use rung_server::{
    InUse, KEEPALIVE_INTERVAL, Key, error_body, errors, event_line, log, ndjson, read_json, token,
};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::{mpsc, oneshot};

use super::Gateway;
use crate::bus::{decode, encode};
use crate::ledger::{self, Answer};
use crate::pipe::{self, Pipe};
use crate::queue::{JobInput, QueuedJob, Ticket};
use crate::tunnel::{Secrets, WORKER_HEADER, error_line};
use crate::{Bus, Error, Result};

/// How often the ledger is looked at, in case the answer's notification was lost.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// A job's answer, with its body.
type FullAnswer = Result<(Answer, Vec<u8>)>;

/// One client's wait for one job.
struct PendingJob {
    bus: Arc<Bus>,
    id: String,
    /// Whether a client may come back for the answer.
    is_kept: bool,
    is_streamed: bool,
    secrets: Option<Secrets>,
}

impl Gateway {
    pub(super) async fn run(&self, key: &Key, request: Request) -> Result<Response> {
        self.check_open()?;
        let place = self.take_place(key)?;
        let idempotency_key = request.headers().get("idempotency-key").cloned();
        let (mut new, json, charge) = read_json::<NewRun>(key, request.into_body()).await?;
        let secrets = Some(std::mem::take(&mut new.policy.secrets)).filter(|list| !list.is_empty());
        let request = if secrets.is_some() { without_secrets(&json)? } else { json.into() };
        let hash = |name: &HeaderValue| {
            let digest = Sha256::new_with_prefix(format!("{} ", key.id)).chain_update(name);
            hex::encode(digest.finalize())
        };
        let pending = PendingJob {
            bus: self.bus.clone(),
            id: idempotency_key.as_ref().map_or_else(token, hash),
            is_kept: idempotency_key.is_some(),
            is_streamed: new.stream,
            secrets: secrets.map(Into::into),
        };
        let (line_sender, mut lines) = mpsc::channel(4);
        let (ended, ending) = oneshot::channel();
        let is_streamed = pending.is_streamed;
        let key = key.id.clone();
        // In a task of its own, so that a client which hangs up ends its job.
        log::spawn(async move {
            let _held = (place, charge);
            let _ = ended.send(pending.process(key, request, line_sender).await);
        });

        // A worker's first line is empty, and says that the job has been admitted.
        let has_begun = lines.recv().await.is_some();
        let ending = async { ending.await.map_err(Error::failed)? };
        if has_begun {
            let lines = futures_util::stream::unfold(lines, async |mut lines| {
                let next = tokio::time::timeout(KEEPALIVE_INTERVAL, lines.recv()).await;
                Some((next.unwrap_or(Some(event_line(&StreamEvent::Keepalive)))?, lines))
            });
            let lines = lines.filter(|line| std::future::ready(line != b"\n"));
            let all = lines.chain(futures_util::stream::once(async { last_line(ending.await) }));
            return Ok(ndjson(Body::from_stream(all.map(Ok::<_, Infallible>))));
        }
        let (answer, body) = ending.await?;
        let worker = [(WORKER_HEADER, answer.worker.clone())];
        if is_streamed && answer.status == 200 {
            return Ok((worker, ndjson(last_line(Ok((answer, body))).into())).into_response());
        }
        let status = StatusCode::from_u16(answer.status).map_err(Error::failed)?;
        let again = matches!(answer.status, 429 | 503).then_some([(header::RETRY_AFTER, "1")]);
        Ok((status, worker, again, [(header::CONTENT_TYPE, "application/json")], body)
            .into_response())
    }

    /// Counts one more job of `key` at this gateway, if it may have that.
    fn take_place(&self, key: &Key) -> Result<InUse> {
        let mut all = self.jobs.lock();
        let own = all.entry(key.id.clone()).or_default();
        let most = key.quotas.running.saturating_add(self.max_queue);
        if own.count() >= most {
            return Err(errors::busy(format!("the key has {most} jobs at this gateway already")));
        }
        Ok(own.enter())
    }
}

fn without_secrets(json: &Bytes) -> Result<Vec<u8>> {
    let mut request: Value = serde_json::from_slice(json).map_err(Error::denied)?;
    let policy = request["policy"].as_object_mut();
    policy.ok_or_else(|| Error::denied("the policy is not a JSON object"))?.remove("secrets");
    serde_json::to_vec(&request).map_err(Error::failed)
}

fn last_line(ending: FullAnswer) -> Vec<u8> {
    match ending {
        Ok((answer, result)) if answer.status == 200 => {
            [br#"{"type":"result","result":"#, &result[..], b"}\n"].concat()
        }
        Ok((_, failure)) => error_line(&failure),
        Err(error) => event_line(&StreamEvent::Error { error: error_body(error) }),
    }
}

impl PendingJob {
    async fn process(
        self,
        key: String,
        request: Vec<u8>,
        lines: mpsc::Sender<Vec<u8>>,
    ) -> FullAnswer {
        let Self { bus, id, .. } = &self;
        let answers =
            bus.client.subscribe(ledger::answer_subject(id)).await.map_err(Error::failed)?;
        let mut dials = None;
        if self.is_streamed || self.secrets.is_some() {
            // Of two gateways that wait for one job, only one may answer.
            let subscribed =
                bus.client.queue_subscribe(ledger::gateway_subject(id), "gateways".into());
            dials = Some(subscribed.await.map_err(Error::failed)?);
        }
        let earlier = if self.is_kept { bus.ledger.answer(id).await? } else { None };
        let answer = match earlier {
            Some(answer) => Ok(answer),
            None => match self.queue(key, request).await {
                Ok(()) => tokio::select! {
                    answer = self.listen(answers, dials, &lines) => answer,
                    () = lines.closed() => Err(errors::conflict("the client hung up")),
                },
                // It may have been stored all the same.
                Err(error) => Err(error),
            },
        };
        if answer.is_err() && !self.is_kept {
            // A worker ends a job that has an answer.
            let bus = bus.clone();
            let id = id.clone();
            let answer = Answer::of_error("", Error::failed("its client has gone"));
            tokio::spawn(async move { bus.record_answer(&id, &answer).await });
        }
        let answer = answer?;
        let body = bus.payloads.fetch(&answer.body).await?;
        if !self.is_kept {
            bus.payloads.discard(&answer.body).await;
        }
        Ok((answer, body))
    }

    async fn queue(&self, key: String, request: Vec<u8>) -> Result<()> {
        let payload = self
            .bus
            .payloads
            .store(encode(&JobInput { request, continuation: None }).into())
            .await?;
        let job =
            QueuedJob { id: self.id.clone(), key, has_secrets: self.secrets.is_some(), payload };
        self.bus.any.push(&self.id, &Ticket::Job(job)).await
    }

    /// Passes on the lines of each worker in turn, and returns the answer after the last.
    async fn listen(
        &self,
        mut answers: Subscriber,
        dials: Option<Subscriber>,
        lines: &mpsc::Sender<Vec<u8>>,
    ) -> Result<Answer> {
        let (opened, mut pipes) = mpsc::unbounded_channel();
        let accept_pipes = async {
            let mut dials = dials?;
            loop {
                if let Some(mut pipe) = pipe::accept(&self.bus.client, dials.next().await?).await {
                    let _ = pipe::write(&mut pipe, &self.secrets.clone().unwrap_or_default()).await;
                    opened.send(pipe).ok()?;
                }
            }
        };
        let pass_on = async {
            loop {
                let found = tokio::select! {
                    biased;
                    Some(pipe) = pipes.recv() => copy_lines(pipe, lines).await.and(None),
                    Some(answer) = answers.next() => Some(decode(&answer.payload)?),
                    () = tokio::time::sleep(POLL_INTERVAL) => self.bus.ledger.answer(&self.id).await.ok().flatten(),
                };
                if let Some(answer) = found {
                    while let Ok(pipe) = pipes.try_recv() {
                        copy_lines(pipe, lines).await;
                    }
                    return Ok(answer);
                }
            }
        };
        tokio::select! {
            Some::<Infallible>(never) = accept_pipes => match never {},
            answer = pass_on => answer,
        }
    }
}

/// Copies a pipe's lines, without a last one that breaks off.
async fn copy_lines(pipe: Pipe, lines: &mpsc::Sender<Vec<u8>>) -> Option<()> {
    let mut pipe = BufReader::new(pipe);
    loop {
        let mut line = Vec::new();
        pipe.read_until(b'\n', &mut line).await.ok()?;
        lines.send(Some(line).filter(|whole| whole.ends_with(b"\n"))?).await.ok()?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_taken_out_however_the_policy_is_written() {
        let json = r#"{"code":"1","policy":{"secr\u0065ts":[{"value":"hush"}],"pids":3}}"#;
        assert_eq!(without_secrets(&json.into()).unwrap(), br#"{"code":"1","policy":{"pids":3}}"#);
        assert!(without_secrets(&r#"{"policy":[null,[["A","b","hush"]]]}"#.into()).is_err());
    }
}
