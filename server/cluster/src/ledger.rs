//! What has become of each one-shot job. An entry is written only where there is none, so however
//! often a job is delivered, it has one answer, and it has its effects once.

use std::time::Duration;

use async_nats::jetstream::kv::{self, CreateErrorKind};
use axum::body::Bytes;
use bincode::{Decode, Encode};
use rung_scheduler::{Error, Outcome};

use crate::bus::{Maker, decode, encode, patiently};
use crate::objects::Cargo;
use crate::{Bus, Result};

/// How long an entry lasts.
pub const KEPT: Duration = Duration::from_mins(15);

pub struct Ledger(kv::Store);

#[derive(Debug, Clone, Encode, Decode)]
pub struct Answer {
    /// With 200 the body is a result, and else a fault.
    pub status: u16,
    /// The name of the worker that gave it.
    pub worker: String,
    pub body: Cargo,
}

/// Who may have had a job's effects, in one of the queues.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum Claim {
    /// A worker's id, and a token for the one run.
    Run(String, String),
    /// It has gone on to the other queue.
    Handover,
}

impl Answer {
    /// A result that no job gave.
    pub fn instead(worker: &str, error: Error) -> Self {
        let body = Cargo::Inline(serde_json::to_vec(&Outcome::from(error)).unwrap_or_default());
        Self { status: 200, worker: worker.into(), body }
    }
}

/// Where a job's gateways hear of its answer.
pub fn news(id: &str) -> String {
    format!("rung.job.{id}.answer")
}

/// Where its gateway takes a pipe, to give its secrets and get its lines.
pub fn door(id: &str) -> String {
    format!("rung.job.{id}.door")
}

fn claim_name(id: &str, is_native: bool) -> String {
    format!("{id}.{}", if is_native { "native" } else { "any" })
}

impl Ledger {
    pub async fn open(maker: &Maker) -> std::result::Result<Self, async_nats::Error> {
        maker.bucket("rung_jobs", KEPT).await.map(Self)
    }

    /// Gives what is there afterwards.
    async fn write_once(&self, name: &str, value: Bytes) -> Result<Bytes> {
        let write = || async {
            match self.0.create(name, value.clone()).await {
                Err(why) if why.kind() == CreateErrorKind::AlreadyExists => {
                    self.0.get(name).await?.ok_or("it has just been removed".into())
                }
                written => Ok::<_, async_nats::Error>(written.map(|_| value.clone())?),
            }
        };
        patiently("record a job", write).await
    }

    pub async fn answer(&self, id: &str) -> Result<Option<Answer>> {
        let bytes = patiently("look for an answer", || self.0.get(id)).await?;
        bytes.as_deref().map(decode).transpose()
    }

    /// Gives the first claim that was made.
    pub async fn claim(&self, id: &str, is_native: bool, own: &Claim) -> Result<Claim> {
        decode(&self.write_once(&claim_name(id, is_native), encode(own)).await?)
    }

    /// Replaces one's own claim. With none, the job did not start after all.
    pub async fn amend(&self, id: &str, is_native: bool, claim: Option<Claim>) -> Result<()> {
        let name = claim_name(id, is_native);
        match claim.as_ref().map(encode) {
            Some(claim) => {
                patiently("record a job", || self.0.put(&name, claim.clone())).await.map(drop)
            }
            None => patiently("record a job", || self.0.delete(&name)).await,
        }
    }
}

impl Bus {
    /// Makes this the job's answer unless it has one, and tells its gateways.
    pub(crate) async fn conclude(&self, id: &str, answer: &Answer) -> Result<()> {
        let first = self.ledger.write_once(id, encode(answer)).await?;
        // A gateway that misses this finds the entry.
        let _ = self.client.publish(news(id), first).await;
        Ok(())
    }
}
