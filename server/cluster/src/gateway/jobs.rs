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
use rung_scheduler::Error;
use rung_server::{Fault, KEEPALIVE, Key, NewRun, lock, read_json, token};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::{mpsc, oneshot};

use super::Gateway;
use crate::bus::{decode, encode};
use crate::ledger::{self, Answer};
use crate::pipe::{self, Pipe};
use crate::queue::{Load, Order, Ticket};
use crate::tunnel::{Secrets, WORKER, error_line};
use crate::{Bus, Result};

/// How often the ledger is looked at, in case the news was lost.
const LOOK: Duration = Duration::from_secs(2);

/// A job's answer, with its body.
type Ending = Result<(Answer, Vec<u8>)>;

/// One client's wait for one job.
struct Wait {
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
        let seat = self.seat(key)?;
        let name = request.headers().get("idempotency-key").cloned();
        let (mut new, json, room) = read_json::<NewRun>(key, request.into_body()).await?;
        let secrets = Some(std::mem::take(new.secrets())).filter(|it| !it.is_empty());
        let request = if secrets.is_some() { without_secrets(&json)? } else { json.into() };
        let hash = |name: &HeaderValue| {
            let digest = Sha256::new_with_prefix(format!("{} ", key.id)).chain_update(name);
            hex::encode(digest.finalize())
        };
        let wait = Wait {
            bus: self.bus.clone(),
            id: name.as_ref().map_or_else(token, hash),
            is_kept: name.is_some(),
            is_streamed: new.is_streamed(),
            secrets: secrets.map(Into::into),
        };
        let ((teller, mut lines), (ended, ending)) = (mpsc::channel(4), oneshot::channel());
        let (is_streamed, key) = (wait.is_streamed, key.id.clone());
        // In a task of its own, so that a client which hangs up ends its job.
        tokio::spawn(async move {
            let _held = (seat, room);
            let _ = ended.send(wait.see_through(key, request, teller).await);
        });

        // A worker's first line is empty, and says that the job has been let in.
        let has_begun = lines.recv().await.is_some();
        let ending = async { ending.await.map_err(Fault::failed)? };
        if has_begun {
            let lines = futures_util::stream::unfold(lines, async |mut lines| {
                let next = tokio::time::timeout(KEEPALIVE, lines.recv()).await;
                Some((next.unwrap_or(Some(b"{\"type\":\"keepalive\"}\n".into()))?, lines))
            });
            let lines = lines.filter(|line| std::future::ready(line != b"\n"));
            let all = lines.chain(futures_util::stream::once(async { last_line(ending.await) }));
            return Ok(rung_server::lines(Body::from_stream(all.map(Ok::<_, Infallible>))));
        }
        let (answer, body) = ending.await?;
        let worker = [(WORKER, answer.worker.clone())];
        if is_streamed && answer.status == 200 {
            return Ok(
                (worker, rung_server::lines(last_line(Ok((answer, body))).into())).into_response()
            );
        }
        let status = StatusCode::from_u16(answer.status).map_err(Fault::failed)?;
        let again = matches!(answer.status, 429 | 503).then_some([(header::RETRY_AFTER, "1")]);
        Ok((status, worker, again, [(header::CONTENT_TYPE, "application/json")], body)
            .into_response())
    }

    /// A place among those of the key's jobs.
    fn seat(&self, key: &Key) -> Result<Arc<()>> {
        let seat = lock(&self.jobs).entry(key.id.clone()).or_default().clone();
        let most = key.quotas.running.saturating_add(self.max_queue);
        match Arc::strong_count(&seat) - 1 > most {
            true => Err(Fault::busy(format!("the key has {most} jobs at this gateway already"))),
            false => Ok(seat),
        }
    }
}

fn without_secrets(json: &Bytes) -> Result<Vec<u8>> {
    let mut request: Value = serde_json::from_slice(json).map_err(Fault::invalid)?;
    let policy = request["policy"].as_object_mut();
    policy.ok_or_else(|| Fault::invalid("the policy is not a JSON object"))?.remove("secrets");
    serde_json::to_vec(&request).map_err(Fault::failed)
}

fn last_line(ending: Ending) -> Vec<u8> {
    match ending {
        Ok((answer, result)) if answer.status == 200 => {
            [br#"{"type":"result","result":"#, &result[..], b"}\n"].concat()
        }
        Ok((_, failure)) => error_line(&failure),
        Err(fault) => error_line(serde_json::json!({ "error": fault }).to_string().as_bytes()),
    }
}

impl Wait {
    async fn see_through(
        self,
        key: String,
        request: Vec<u8>,
        lines: mpsc::Sender<Vec<u8>>,
    ) -> Ending {
        let Self { bus, id, .. } = &self;
        let news = bus.client.subscribe(ledger::news(id)).await.map_err(Fault::failed)?;
        let mut door = None;
        if self.is_streamed || self.secrets.is_some() {
            // Of two gateways that wait for one job, only one may answer.
            let subscribed = bus.client.queue_subscribe(ledger::door(id), "gateways".into());
            door = Some(subscribed.await.map_err(Fault::failed)?);
        }
        let earlier = if self.is_kept { bus.ledger.answer(id).await? } else { None };
        let answer = match earlier {
            Some(answer) => Ok(answer),
            None => match self.queue(key, request).await {
                Ok(()) => tokio::select! {
                    answer = self.listen(news, door, &lines) => answer,
                    () = lines.closed() => Err(Fault::conflict("the client hung up")),
                },
                // It may have been stored all the same.
                Err(fault) => Err(fault),
            },
        };
        if answer.is_err() && !self.is_kept {
            // A worker ends a job that has an answer.
            let (bus, id) = (bus.clone(), id.clone());
            let answer = Answer::instead("", Error::failed("its client has gone"));
            tokio::spawn(async move { bus.conclude(&id, &answer).await });
        }
        let answer = answer?;
        let body = bus.cargo.unload(&answer.body).await?;
        if !self.is_kept {
            bus.cargo.discard(&answer.body).await;
        }
        Ok((answer, body))
    }

    async fn queue(&self, key: String, request: Vec<u8>) -> Result<()> {
        let cargo = self.bus.cargo.load(encode(&Load { request, abandoned: None }).into()).await?;
        let order = Order { id: self.id.clone(), key, has_secrets: self.secrets.is_some(), cargo };
        self.bus.any.push(&self.id, &Ticket::Job(order)).await
    }

    /// Passes on the lines of each worker in turn, and gives the answer after the last.
    async fn listen(
        &self,
        mut news: Subscriber,
        door: Option<Subscriber>,
        lines: &mpsc::Sender<Vec<u8>>,
    ) -> Result<Answer> {
        let (opened, mut pipes) = mpsc::unbounded_channel();
        let let_in = async {
            let mut door = door?;
            loop {
                if let Some(mut pipe) = pipe::accept(&self.bus.client, door.next().await?).await {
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
                    Some(news) = news.next() => Some(decode(&news.payload)?),
                    () = tokio::time::sleep(LOOK) => self.bus.ledger.answer(&self.id).await.ok().flatten(),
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
            Some::<Infallible>(never) = let_in => match never {},
            answer = pass_on => answer,
        }
    }
}

/// Leaves out a line that breaks off.
async fn copy_lines(pipe: Pipe, lines: &mpsc::Sender<Vec<u8>>) -> Option<()> {
    let mut pipe = BufReader::new(pipe);
    loop {
        let mut line = Vec::new();
        pipe.read_until(b'\n', &mut line).await.ok()?;
        lines.send(Some(line).filter(|it| it.ends_with(b"\n"))?).await.ok()?;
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
