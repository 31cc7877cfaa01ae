//! Changes to a folder, which a program in the VM reports.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use axum::http::StatusCode;
use rung_api::ErrorCode;
use rung_scheduler::Command;
use rung_server::{CommandRun, CommandStep, log, to_the_end, token};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::UserScope;
use super::rpc::MessageWriter;
use crate::failure::{Failure, Result};
use crate::record::Note;
use crate::sandbox::{INTERNAL_LABEL, Sandbox, join};

const PROGRAM: &str = include_str!("../../guest/watch.py");
const MAX_LINE: usize = 64 << 10;
/// The most bytes of output that one poll reads: more than a VM keeps.
const MAX_POLL: u64 = 1 << 20;
const WATCHER_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Watch {
    path: String,
    recursive: bool,
    include_entry: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WatcherRequest {
    watcher_id: String,
}

/// Each watcher that a client polls, with how much of its output has been read.
#[derive(Default, Serialize, Deserialize)]
struct Watchers(BTreeMap<String, (Watch, u64)>);

#[derive(Default)]
struct PollLock(Mutex<()>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    Event {
        name: String,
        r#type: Change,
    },
    /// The watcher is ready, or has caught up.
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
    run: CommandRun,
    held: VecDeque<u8>,
    /// Where `held` ends in the watcher's output.
    end: u64,
    stderr: String,
}

/// Kills a watcher when it is dropped, unless the id has been taken out.
struct WatcherGuard {
    sandbox: Sandbox,
    id: Option<String>,
}

impl Note for Watchers {
    const KEY: &str = "e2b_watchers";
}

pub async fn stream(scope: &UserScope, watch: Watch, writer: &MessageWriter) -> Result<()> {
    let (_guard, mut reader) = start(scope, &watch).await?;
    writer.send(json!({ "start": {} })).await;
    loop {
        if let Line::Event { name, r#type } = reader.next().await? {
            writer.send(json!({ "filesystem": show(scope, &watch, name, r#type).await })).await;
        }
    }
}

pub async fn create(scope: &UserScope, mut watch: Watch) -> Result<Value> {
    let (mut guard, reader) = start(scope, &watch).await?;
    let polling = scope.sandbox.session.attached::<PollLock>();
    let _polling = polling.0.lock().await;
    let running = scope.sandbox.running_commands().await?;
    let id = guard.id.take().unwrap_or_default();
    watch.path = scope.user.resolve(&watch.path);
    Watchers::edit(&scope.sandbox.session, |Watchers(all)| {
        all.retain(|id, _| running.iter().any(|listed| listed.command.label.ends_with(id)));
        all.insert(id.clone(), (watch, reader.position()));
    });
    Ok(json!({ "watcherId": id }))
}

pub async fn poll(
    scope: &UserScope,
    WatcherRequest { watcher_id: id }: WatcherRequest,
) -> Result<Value> {
    let scope = scope.clone();
    // An answer that nobody read would end the next poll early.
    to_the_end(async move { read_events(&scope, id).await }).await
}

async fn read_events(scope: &UserScope, id: String) -> Result<Value> {
    let sandbox = &scope.sandbox;
    let session = &scope.sandbox.session;
    let polling = session.attached::<PollLock>();
    let _polling = polling.0.lock().await;
    let found = Watchers::read(session).and_then(|mut all| all.0.remove(&id));
    let ((watch, from), pid) =
        found.zip(sandbox.find_internal_command(&id).await?).ok_or_else(|| missing(&id))?;
    let mut reader = Reader::new(sandbox.follow(pid, Some(from)).await?, from);
    let mut events = Vec::new();
    let read = async {
        sandbox.write_input(pid, b"\n").await?;
        while let Line::Event { name, r#type } = reader.next().await? {
            events.push(show(scope, &watch, name, r#type).await);
            if reader.position() > from + MAX_POLL {
                break;
            }
        }
        Ok(())
    };
    with_timeout(read).await?;
    Watchers::edit(session, |all| all.0.insert(id, (watch, reader.position())));
    Ok(json!({ "events": events }))
}

pub async fn remove(
    sandbox: &Sandbox,
    WatcherRequest { watcher_id: id }: WatcherRequest,
) -> Result<Value> {
    Watchers::edit(&sandbox.session, |all| all.0.remove(&id)).ok_or_else(|| missing(&id))?;
    sandbox.kill_internal_command(&id).await?;
    Ok(json!({}))
}

fn missing(id: &str) -> Failure {
    Failure::not_found(format!("watcher {id} is not running"))
}

async fn with_timeout<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| Failure::timeout("the watcher does not answer");
    timeout(WATCHER_TIMEOUT, work).await.map_err(silent)?
}

async fn start(scope: &UserScope, watch: &Watch) -> Result<(WatcherGuard, Reader)> {
    let path = scope.user.resolve(&watch.path);
    let id = token();
    scope.check_folder(&path).await?;
    // Isolated, so that no file or variable of the user's changes what it imports.
    let words = ["python3", "-I", "-c", PROGRAM, &path].into_iter();
    let command = Command {
        words: words.chain(watch.recursive.then_some("recursive")).map(String::from).collect(),
        has_input: true,
        label: format!("{INTERNAL_LABEL}{id}"),
        ..Command::default()
    };
    let UserScope { sandbox, user } = scope.clone();
    // A watcher that starts after its client has left must still get a guard.
    let started = to_the_end(async move {
        let run = sandbox.start(user, command).await?;
        Ok::<_, Failure>((WatcherGuard { sandbox, id: Some(id) }, Reader::new(run, 0)))
    });
    let (guard, mut reader) = started.await?;
    with_timeout(reader.next()).await?;
    Ok((guard, reader))
}

async fn show(scope: &UserScope, watch: &Watch, name: String, change: Change) -> Value {
    let kind = format!("EVENT_TYPE_{change:?}").to_uppercase();
    let mut event = json!({ "name": name, "type": kind });
    if watch.include_entry && !matches!(change, Change::Remove | Change::Rename) {
        let path = join(&scope.user.resolve(&watch.path), &name);
        if let Ok(entry) = scope.describe(&path).await {
            event["entry"] = entry;
        }
    }
    event
}

impl Reader {
    fn new(run: CommandRun, from: u64) -> Self {
        Self { run, held: VecDeque::new(), end: from, stderr: String::new() }
    }

    fn position(&self) -> u64 {
        self.end.saturating_sub(self.held.len() as u64)
    }

    async fn next(&mut self) -> Result<Line> {
        loop {
            if let Some(end) = self.held.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = self.held.drain(..=end).collect();
                let invalid =
                    |_| Failure::internal("the watcher wrote something that is not an event");
                return serde_json::from_slice(&line).map_err(invalid);
            }
            let CommandStep::Output(output) = self.run.next().await? else {
                return Err(Failure::internal(format!("the watcher has ended: {}", self.stderr)));
            };
            if output.position != self.end || self.held.len() > MAX_LINE {
                let message = "events were lost: start a new watcher, and poll it more often";
                return Err(Failure::new(
                    StatusCode::INSUFFICIENT_STORAGE,
                    ErrorCode::Quota,
                    message,
                ));
            }
            self.end += output.bytes.len() as u64;
            if output.is_stderr {
                self.stderr = String::from_utf8_lossy(&output.bytes).trim().into();
            } else {
                self.held.extend(output.bytes);
            }
        }
    }
}

impl Drop for WatcherGuard {
    fn drop(&mut self) {
        if let Some(id) = self.id.take() {
            let sandbox = self.sandbox.clone();
            log::spawn(async move {
                if let Err(failure) = sandbox.kill_internal_command(&id).await {
                    tracing::debug!(error = failure.message, "cannot kill a watcher");
                }
            });
        }
    }
}
