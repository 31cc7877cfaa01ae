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
use rung_server::Fault;

use crate::bus::{Maker, PATIENCE, RETRY, encode, patiently};
use crate::ledger::KEPT;
use crate::objects::Cargo;
use crate::{Bus, Result};

/// How long a worker may say nothing of a ticket, before another gets it.
pub const SILENCE: Duration = Duration::from_secs(8);
const MAX_TICKETS: i64 = 100_000;
const PULL: Duration = Duration::from_secs(2);

pub struct Queue {
    context: jetstream::Context,
    subject: String,
    consumer: PullConsumer,
}

#[derive(Debug, Clone, Encode, Decode)]
pub enum Ticket {
    Job(Order),
    /// Asks a worker with room to send its id to this subject.
    Offer(String),
}

/// A one-shot job.
#[derive(Debug, Clone, Encode, Decode)]
pub struct Order {
    pub id: String,
    /// Its key's name.
    pub key: String,
    /// Whether its gateway keeps secrets for it.
    pub has_secrets: bool,
    /// Its [`Load`].
    pub cargo: Cargo,
}

#[derive(Encode, Decode)]
pub struct Load {
    /// The request's JSON, without its secrets.
    pub request: Vec<u8>,
    pub abandoned: Option<Continuation>,
}

impl Queue {
    pub async fn open(maker: &Maker, name: &str) -> std::result::Result<Self, async_nats::Error> {
        let subject = format!("rung.work.{name}");
        let stream = maker.context.get_or_create_stream(Config {
            name: format!("rung_work_{name}"),
            subjects: vec![subject.clone()],
            retention: RetentionPolicy::WorkQueue,
            max_messages: MAX_TICKETS,
            discard: DiscardPolicy::New,
            duplicate_window: KEPT,
            num_replicas: maker.replicas,
            ..Config::default()
        });
        let config = pull::Config {
            durable_name: Some("workers".into()),
            ack_wait: SILENCE,
            max_ack_pending: MAX_TICKETS,
            max_waiting: 16_384,
            ..pull::Config::default()
        };
        let consumer = stream.await?.get_or_create_consumer("workers", config).await?;
        Ok(Self { context: maker.context.clone(), subject, consumer })
    }

    /// Once this returns, the ticket is stored. A second with the same `id` is dropped.
    pub async fn push(&self, id: &str, ticket: &Ticket) -> Result<()> {
        let message = PublishMessage::build().message_id(id).payload(encode(ticket));
        let push = || async {
            match self.context.send_publish(self.subject.clone(), message.clone()).await?.await {
                Err(why) if is_full(&why) => Ok(false),
                stored => stored.map(|_| true),
            }
        };
        let is_stored = patiently("queue the work", push).await?;
        is_stored.then_some(()).ok_or_else(|| Fault::busy("the cluster's queue is full"))
    }

    /// The next ticket, unless none comes soon.
    pub async fn pull(&self) -> Option<Message> {
        let pull = async {
            let batch = self.consumer.batch().max_messages(1).expires(PULL).messages().await;
            batch.ok()?.next().await?.ok()
        };
        let message = tokio::time::timeout(PULL + PULL / 2, pull).await.ok().flatten();
        if message.is_none() {
            tokio::time::sleep(RETRY / 40).await;
        }
        message
    }
}

/// NATS has one code for all that a stream has no room for.
fn is_full(why: &PublishError) -> bool {
    let cause = std::error::Error::source(why).and_then(|it| it.downcast_ref::<jetstream::Error>());
    cause.is_some_and(|it| it.error_code() == ErrorCode::STREAM_STORE_FAILED)
}

impl Bus {
    /// The id of a worker that has room.
    pub(crate) async fn find_room(&self, is_native: bool) -> Result<String> {
        let inbox = self.client.new_inbox();
        let mut bids = self.client.subscribe(inbox.clone()).await.map_err(Fault::failed)?;
        let ticket = Ticket::Offer(inbox.clone());
        self.queue(is_native).push(&inbox, &ticket).await?;
        let bid = tokio::time::timeout(PATIENCE, bids.next()).await.ok().flatten();
        let bid = bid.ok_or_else(|| Fault::busy(format!("no worker had room in {PATIENCE:?}")))?;
        Ok(String::from_utf8_lossy(&bid.payload).into())
    }
}
