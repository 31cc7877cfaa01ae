//! Changes to a folder, which a program in the VM reports.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use axum::http::StatusCode;
use rung_scheduler::{Command, Follower, News};
use rung_server::{to_the_end, token};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::Visit;
use super::rpc::Outbox;
use crate::failure::{Failure, Result};
use crate::record::Note;
use crate::sandbox::{HELPER, Sandbox, join};

const PROGRAM: &str = include_str!("../../guest/watch.py");
const MAX_LINE: usize = 64 << 10;
/// The most bytes of output that one poll reads: more than a VM keeps.
const MAX_POLL: u64 = 1 << 20;
const MAX_WAIT: Duration = Duration::from_mins(2);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Watch {
    path: String,
    recursive: bool,
    include_entry: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Named {
    watcher_id: String,
}

/// Each watcher that a client polls, with how much of its output has been read.
#[derive(Default, Serialize, Deserialize)]
struct Watchers(BTreeMap<String, (Watch, u64)>);

#[derive(Default)]
struct Polling(Mutex<()>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    Event {
        name: String,
        r#type: Change,
    },
    /// That it is ready, or has caught up.
    Mark {},
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Change {
    Create,
    Write,
    Remove,
    Rename,
    Chmod,
}

struct Reader {
    follower: Follower,
    held: VecDeque<u8>,
    /// Where `held` ends in the watcher's output.
    end: u64,
    complaint: String,
}

/// Ends the watcher with it, unless the name is taken out.
struct Owner(Sandbox, Option<String>);

impl Note for Watchers {
    const KEY: &str = "e2b_watchers";
}

pub async fn stream(visit: &Visit, watch: Watch, outbox: &Outbox) -> Result<()> {
    let (_owner, mut reader) = start(visit, &watch).await?;
    outbox.send(json!({ "start": {} })).await;
    loop {
        if let Line::Event { name, r#type } = reader.next().await? {
            outbox.send(json!({ "filesystem": show(visit, &watch, name, r#type).await })).await;
        }
    }
}

pub async fn create(visit: &Visit, mut watch: Watch) -> Result<Value> {
    let (mut owner, reader) = start(visit, &watch).await?;
    let polling = visit.sandbox.entry.attached::<Polling>();
    let _turn = polling.0.lock().await;
    let running = visit.sandbox.running().await?;
    let id = owner.1.take().unwrap_or_default();
    watch.path = visit.user.resolve(&watch.path);
    Watchers::edit(&visit.sandbox.entry, |Watchers(all)| {
        all.retain(|id, _| running.iter().any(|it| it.command.label.ends_with(id)));
        all.insert(id.clone(), (watch, reader.position()));
    });
    Ok(json!({ "watcherId": id }))
}

pub async fn poll(visit: &Visit, Named { watcher_id: id }: Named) -> Result<Value> {
    let visit = visit.clone();
    // An answer that nobody read would end the next poll early.
    to_the_end(async move { catch_up(&visit, id).await }).await
}

async fn catch_up(visit: &Visit, id: String) -> Result<Value> {
    let (sandbox, entry) = (&visit.sandbox, &visit.sandbox.entry);
    let polling = entry.attached::<Polling>();
    let _turn = polling.0.lock().await;
    let found = Watchers::read(entry).and_then(|mut all| all.0.remove(&id));
    let ((watch, from), pid) = found.zip(sandbox.helper(&id).await?).ok_or_else(|| missing(&id))?;
    let mut reader = Reader::new(sandbox.live()?.follow(pid, Some(from)).await?, from);
    let mut events = Vec::new();
    let read = async {
        sandbox.write_input(pid, b"\n").await?;
        while let Line::Event { name, r#type } = reader.next().await? {
            events.push(show(visit, &watch, name, r#type).await);
            if reader.position() > from + MAX_POLL {
                break;
            }
        }
        Ok(())
    };
    patiently(read).await?;
    Watchers::edit(entry, |all| all.0.insert(id, (watch, reader.position())));
    Ok(json!({ "events": events }))
}

pub async fn remove(sandbox: &Sandbox, Named { watcher_id: id }: Named) -> Result<Value> {
    Watchers::edit(&sandbox.entry, |all| all.0.remove(&id)).ok_or_else(|| missing(&id))?;
    sandbox.end_helper(&id).await?;
    Ok(json!({}))
}

fn missing(id: &str) -> Failure {
    Failure::not_found(format!("watcher {id} is not running"))
}

async fn patiently<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| Failure::new(StatusCode::GATEWAY_TIMEOUT, "the watcher does not answer");
    timeout(MAX_WAIT, work).await.map_err(silent)?
}

async fn start(visit: &Visit, watch: &Watch) -> Result<(Owner, Reader)> {
    let (path, id) = (visit.user.resolve(&watch.path), token());
    visit.check_folder(&path).await?;
    // Isolated, so that no file or variable of the user's changes what it imports.
    let words = ["python3", "-I", "-c", PROGRAM, &path].into_iter();
    let command = Command {
        words: words.chain(watch.recursive.then_some("recursive")).map(String::from).collect(),
        has_input: true,
        label: format!("{HELPER}{id}"),
        ..Command::default()
    };
    let Visit { sandbox, user } = visit.clone();
    // A watcher that starts after its client has left must still get an owner.
    let started = to_the_end(async move {
        let follower = sandbox.start(user, command).await?;
        Ok::<_, Failure>((Owner(sandbox, Some(id)), Reader::new(follower, 0)))
    });
    let (owner, mut reader) = started.await?;
    patiently(reader.next()).await?;
    Ok((owner, reader))
}

async fn show(visit: &Visit, watch: &Watch, name: String, change: Change) -> Value {
    let kind = format!("EVENT_TYPE_{change:?}").to_uppercase();
    let mut event = json!({ "name": name, "type": kind });
    if watch.include_entry && !matches!(change, Change::Remove | Change::Rename) {
        let path = join(&visit.user.resolve(&watch.path), &name);
        if let Ok(entry) = visit.describe(&path).await {
            event["entry"] = entry;
        }
    }
    event
}

impl Reader {
    fn new(follower: Follower, from: u64) -> Self {
        Self { follower, held: VecDeque::new(), end: from, complaint: String::new() }
    }

    fn position(&self) -> u64 {
        self.end.saturating_sub(self.held.len() as u64)
    }

    async fn next(&mut self) -> Result<Line> {
        loop {
            if let Some(end) = self.held.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = self.held.drain(..=end).collect();
                let odd = |_| Failure::broken("the watcher wrote something that is not an event");
                return serde_json::from_slice(&line).map_err(odd);
            }
            let News::Output(output) = self.follower.next().await? else {
                return Err(Failure::broken(format!("the watcher has ended: {}", self.complaint)));
            };
            if output.position != self.end || self.held.len() > MAX_LINE {
                let message = "events were lost: start a new watcher, and poll it more often";
                return Err(Failure::new(StatusCode::INSUFFICIENT_STORAGE, message));
            }
            self.end += output.bytes.len() as u64;
            if output.is_stderr {
                self.complaint = String::from_utf8_lossy(&output.bytes).trim().into();
            } else {
                self.held.extend(output.bytes);
            }
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if let Some(id) = self.1.take() {
            let sandbox = self.0.clone();
            tokio::spawn(async move { sandbox.end_helper(&id).await });
        }
    }
}
