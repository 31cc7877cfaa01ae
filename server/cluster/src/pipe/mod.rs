//! A byte stream between two members, over plain NATS messages, which are not stored.
//!
//! NATS has no back-pressure and drops what is on its way when it restarts, so each end counts.

mod flow;

use std::time::{Duration, Instant};

use async_nats::connection::State;
use async_nats::{Client, Message, RequestError, RequestErrorKind, Subscriber};
use axum::body::Bytes;
use bincode::{Decode, Encode};
use futures_util::StreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use self::flow::Flow;
use crate::bus::{decode, encode, request_id_headers, unavailable};
use crate::{Error, Result};

const PIECE: usize = 64 << 10;
const TICK_INTERVAL: Duration = Duration::from_secs(1);
/// After so long without a frame, the pipe ends.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

pub type Pipe = DuplexStream;

/// Opens a pipe to whoever listens on `subject`, who is told the current request's id.
pub async fn dial(client: &Client, subject: String) -> std::result::Result<Pipe, RequestError> {
    let inbox = client.new_inbox();
    let frames = client.subscribe(inbox.clone()).await.map_err(|_| RequestErrorKind::Other)?;
    let reply = client.request_with_headers(subject, request_id_headers(), inbox.into()).await?;
    Ok(start(client, frames, &reply))
}

/// Answers a [`dial`].
pub async fn accept(client: &Client, dial: Message) -> Option<Pipe> {
    let inbox = client.new_inbox();
    let frames = client.subscribe(inbox.clone()).await.ok()?;
    client.publish(dial.reply.clone()?, inbox.into()).await.ok()?;
    Some(start(client, frames, &dial))
}

pub async fn write(pipe: &mut Pipe, value: &impl Encode) -> Result<()> {
    let bytes = encode(value);
    pipe.write_all(&[&(bytes.len() as u64).to_le_bytes()[..], &bytes].concat())
        .await
        .map_err(broken)
}

pub async fn read<T: Decode<()>>(pipe: &mut Pipe) -> Result<T> {
    let size = pipe.read_u64_le().await.map_err(broken)?;
    let mut bytes = Vec::new();
    pipe.take(size).read_to_end(&mut bytes).await.map_err(broken)?;
    decode(&bytes)
}

fn broken(_: std::io::Error) -> Error {
    unavailable("another member of the cluster stopped answering")
}

fn start(client: &Client, frames: Subscriber, peer: &Message) -> Pipe {
    let (near, far) = tokio::io::duplex(PIECE);
    let peer = String::from_utf8_lossy(&peer.payload).into();
    tokio::spawn(pump(client.clone(), frames, peer, far));
    near
}

async fn pump(client: Client, mut frames: Subscriber, peer: String, local: Pipe) -> Option<()> {
    let (mut reader, mut writer) = tokio::io::split(local);
    let mut flow = Flow::default();
    let mut last_heard = Instant::now();
    let mut buffer = vec![0; PIECE];
    let mut ticks =
        tokio::time::interval_at((Instant::now() + TICK_INTERVAL).into(), TICK_INTERVAL);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    while !(flow.is_over() && flow.waiting.is_empty()) {
        let next = flow.waiting.front().cloned();
        let pass_on = async {
            match next? {
                end if end.is_empty() => Some(writer.shutdown().await.map_or(0, |()| 0)),
                // What nobody will read is taken too.
                bytes => Some(writer.write(&bytes).await.unwrap_or(bytes.len())),
            }
        };
        let outgoing = tokio::select! {
            frame = frames.next() => {
                flow.receive(&frame?.payload);
                last_heard = Instant::now();
                Vec::new()
            }
            Some(count) = pass_on => {
                let rest = flow.waiting.pop_front()?.slice(count..);
                if rest.is_empty() {
                    vec![flow.receipt()]
                } else {
                    flow.waiting.push_front(rest);
                    Vec::new()
                }
            }
            count = reader.read(&mut buffer), if flow.has_room() => {
                vec![flow.send(Bytes::copy_from_slice(&buffer[..count.unwrap_or(0)]))]
            }
            _ = ticks.tick(), if !flow.is_over() => {
                if last_heard.elapsed() >= IDLE_TIMEOUT {
                    tracing::debug!("the other end of a pipe has stopped answering");
                    return None;
                }
                if client.connection_state() == State::Connected { flow.tick() } else { Vec::new() }
            }
        };
        for frame in outgoing {
            client.publish(peer.clone(), frame).await.ok()?;
        }
    }
    Some(())
}
