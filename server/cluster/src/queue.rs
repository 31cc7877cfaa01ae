//! The two queues that workers pull from.

use std::time::Duration;

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::context::PublishError;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{Config, DiscardPolicy, RetentionPolicy};
use async_nats::jetstream::{self, ErrorCode, Message};
use bincode::{Decode, Encode};
use futures_util::StreamExt;
use rung_scheduler::Continuation;
use rung_server::errors;

use crate::bus::{RETRY_INTERVAL, RETRY_TIMEOUT, StreamFactory, encode, request_id_headers, retry};
use crate::ledger::LEDGER_RETENTION;
use crate::objects::Payload;
use crate::{Bus, Error, Result};

/// How long a worker may say nothing of a ticket, before another gets it.
pub const ACK_TIMEOUT: Duration = Duration::from_secs(8);
const MAX_TICKETS: i64 = 100_000;
const PULL_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Queue {
    context: jetstream::Context,
    subject: String,
    consumer: PullConsumer,
}

#[derive(Debug, Clone, Encode, Decode)]
pub enum Ticket {
    Job(QueuedJob),
    /// Asks a worker with room to send its id to this subject.
    Offer(String),
}

/// A one-shot job.
#[derive(Debug, Clone, Encode, Decode)]
pub struct QueuedJob {
    pub id: String,
    /// The id of the job's key.
    pub key: String,
    /// Whether the job's gateway keeps secrets for it.
    pub has_secrets: bool,
    /// The job's [`JobInput`].
    pub payload: Payload,
}

/// What a worker needs to run a queued job.
#[derive(Encode, Decode)]
pub struct JobInput {
    /// The request's JSON, without its secrets.
    pub request: Vec<u8>,
    pub continuation: Option<Continuation>,
}

impl Queue {
    pub async fn open(
        factory: &StreamFactory,
        name: &str,
    ) -> std::result::Result<Self, async_nats::Error> {
        let subject = format!("rung.work.{name}");
        let stream = factory.context.get_or_create_stream(Config {
            name: format!("rung_work_{name}"),
            subjects: vec![subject.clone()],
            retention: RetentionPolicy::WorkQueue,
            max_messages: MAX_TICKETS,
            discard: DiscardPolicy::New,
            duplicate_window: LEDGER_RETENTION,
            num_replicas: factory.replicas,
            ..Config::default()
        });
        let config = pull::Config {
            durable_name: Some("workers".into()),
            ack_wait: ACK_TIMEOUT,
            max_ack_pending: MAX_TICKETS,
            max_waiting: 16_384,
            ..pull::Config::default()
        };
        let consumer = stream.await?.get_or_create_consumer("workers", config).await?;
        Ok(Self { context: factory.context.clone(), subject, consumer })
    }

    /// Queues a ticket, which is stored once this returns. A second with the same `id` is dropped.
    pub async fn push(&self, id: &str, ticket: &Ticket) -> Result<()> {
        let message = PublishMessage::build()
            .headers(request_id_headers())
            .message_id(id)
            .payload(encode(ticket));
        let push = || async {
            match self.context.send_publish(self.subject.clone(), message.clone()).await?.await {
                Err(why) if is_full(&why) => Ok(false),
                stored => stored.map(|_| true),
            }
        };
        let is_stored = retry("queue the work", push).await?;
        is_stored.then_some(()).ok_or_else(|| errors::busy("the cluster's queue is full"))
    }

    /// Returns the next ticket, unless none comes soon.
    pub async fn pull(&self) -> Result<Option<Message>, async_nats::Error> {
        let pull = async {
            let batch = self.consumer.batch().max_messages(1).expires(PULL_TIMEOUT);
            batch.messages().await?.next().await.transpose()
        };
        let pulled = tokio::time::timeout(PULL_TIMEOUT + PULL_TIMEOUT / 2, pull).await;
        let pulled = pulled.unwrap_or(Ok(None));
        if !matches!(pulled, Ok(Some(_))) {
            tokio::time::sleep(RETRY_INTERVAL / 40).await;
        }
        pulled
    }
}

/// NATS has one code for all that a stream has no room for.
fn is_full(why: &PublishError) -> bool {
    let cause =
        std::error::Error::source(why).and_then(|source| source.downcast_ref::<jetstream::Error>());
    cause.is_some_and(|error| error.error_code() == ErrorCode::STREAM_STORE_FAILED)
}

impl Bus {
    /// Returns the id of a worker that has room.
    pub(crate) async fn find_room(&self, needs_linux: bool) -> Result<String> {
        let inbox = self.client.new_inbox();
        let mut bids = self.client.subscribe(inbox.clone()).await.map_err(Error::failed)?;
        let ticket = Ticket::Offer(inbox.clone());
        self.queue(needs_linux).push(&inbox, &ticket).await?;
        let bid = tokio::time::timeout(RETRY_TIMEOUT, bids.next()).await.ok().flatten();
        let bid =
            bid.ok_or_else(|| errors::busy(format!("no worker had room in {RETRY_TIMEOUT:?}")))?;
        Ok(String::from_utf8_lossy(&bid.payload).into())
    }
}
