//! What has become of each one-shot job. An entry is written only where there is none, so however
//! often a job is delivered, it has one answer, and it has its effects once.

use std::time::Duration;

use async_nats::jetstream::kv::{self, CreateErrorKind};
use axum::body::Bytes;
use bincode::{Decode, Encode};
use rung_server::run_result;

use crate::bus::{StreamFactory, decode, encode, retry};
use crate::objects::Payload;
use crate::{Bus, Error, Result};

/// How long an entry lasts.
pub const LEDGER_RETENTION: Duration = Duration::from_mins(15);

pub struct Ledger(kv::Store);

#[derive(Debug, Clone, Encode, Decode)]
pub struct Answer {
    /// With 200 the body is a result, and else an error.
    pub status: u16,
    /// The name of the worker that gave it.
    pub worker: String,
    pub body: Payload,
}

/// Who may have had a job's effects, in one of the queues.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum Claim {
    /// A worker's id, and a token for the one run.
    Run(String, String),
    /// The job has gone on to the other queue.
    HandedOver,
}

impl Answer {
    /// Returns a result that reports `error`, for a job that gave none.
    pub fn of_error(worker: &str, error: Error) -> Self {
        let body =
            Payload::Inline(serde_json::to_vec(&run_result(error.into())).unwrap_or_default());
        Self { status: 200, worker: worker.into(), body }
    }
}

/// Returns the subject on which a job's gateways hear of its answer.
pub fn answer_subject(id: &str) -> String {
    format!("rung.job.{id}.answer")
}

/// Returns the subject on which a job's gateway takes a pipe, to give its secrets and get its
/// lines.
pub fn gateway_subject(id: &str) -> String {
    format!("rung.job.{id}.door")
}

fn claim_name(id: &str, needs_linux: bool) -> String {
    format!("{id}.{}", if needs_linux { "native" } else { "any" })
}

impl Ledger {
    pub async fn open(factory: &StreamFactory) -> std::result::Result<Self, async_nats::Error> {
        factory.bucket("rung_jobs", LEDGER_RETENTION).await.map(Self)
    }

    /// Writes an entry unless there is one, and returns what is there afterwards.
    async fn write_once(&self, name: &str, value: Bytes) -> Result<Bytes> {
        let write = || async {
            match self.0.create(name, value.clone()).await {
                Err(why) if why.kind() == CreateErrorKind::AlreadyExists => {
                    self.0.get(name).await?.ok_or("it has just been removed".into())
                }
                written => Ok::<_, async_nats::Error>(written.map(|_| value.clone())?),
            }
        };
        retry("record a job", write).await
    }

    pub async fn answer(&self, id: &str) -> Result<Option<Answer>> {
        let bytes = retry("look for an answer", || self.0.get(id)).await?;
        bytes.as_deref().map(decode).transpose()
    }

    /// Claims a job unless that has been done, and returns the first claim.
    pub async fn claim(&self, id: &str, needs_linux: bool, own: &Claim) -> Result<Claim> {
        decode(&self.write_once(&claim_name(id, needs_linux), encode(own)).await?)
    }

    /// Replaces one's own claim. With none, the job did not start after all.
    pub async fn amend(&self, id: &str, needs_linux: bool, claim: Option<Claim>) -> Result<()> {
        let name = claim_name(id, needs_linux);
        match claim.as_ref().map(encode) {
            Some(claim) => {
                retry("record a job", || self.0.put(&name, claim.clone())).await.map(drop)
            }
            None => retry("record a job", || self.0.delete(&name)).await,
        }
    }
}

impl Bus {
    /// Makes this the job's answer unless it has one, and tells its gateways.
    pub(crate) async fn record_answer(&self, id: &str, answer: &Answer) -> Result<()> {
        let first = self.ledger.write_once(id, encode(answer)).await?;
        // A gateway that misses this finds the entry.
        let _ = self.client.publish(answer_subject(id), first).await;
        Ok(())
    }
}
