//! Commands and terminals.

use std::time::Duration;

use axum::http::StatusCode;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rung_scheduler::{Command, Ending, Follower, Listed, News, Window};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Visit;
use super::rpc::{Inbox, Outbox};
use crate::failure::{About, Failure, Result};
use crate::record::Names;
use crate::sandbox::{HELPER, SIGKILL, SIGTERM, Sandbox};

/// Starts the label of a command that has a tag.
const TAG: &str = "e2b tag ";

#[derive(Deserialize)]
pub struct Start {
    process: Config,
    pty: Option<Pty>,
    tag: Option<String>,
    stdin: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    cmd: String,
    args: Vec<String>,
    envs: Names,
    cwd: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
struct Pty {
    size: Size,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Size {
    cols: u16,
    rows: u16,
}

/// Any request about a command that has started.
#[derive(Deserialize)]
pub struct Call {
    process: Selector,
    pty: Option<Pty>,
    input: Option<Input>,
    signal: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Selector {
    Pid(u32),
    Tag(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Input {
    Stdin(String),
    Pty(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Streamed {
    Start { process: Selector },
    Data { input: Input },
    Keepalive {},
}

pub async fn start(
    Visit { sandbox, user }: &Visit,
    Start { process, pty, tag, stdin }: Start,
    timeout: Option<Duration>,
    outbox: &Outbox,
) -> Result<()> {
    let command = Command {
        words: [process.cmd].into_iter().chain(process.args).collect(),
        env: process.envs.into_iter().collect(),
        folder: Some(user.resolve(&process.cwd.unwrap_or_default())),
        terminal: pty.map(Pty::window),
        has_input: stdin.unwrap_or(true),
        timeout,
        label: tag.map(|tag| format!("{TAG}{tag}")).unwrap_or_default(),
        ..Command::default()
    };
    relay(sandbox.start(*user, command).await?, pty.is_some(), outbox).await
}

pub async fn connect(sandbox: &Sandbox, call: Call, outbox: &Outbox) -> Result<()> {
    let Listed { pid, command, .. } = call.process.find(sandbox).await?;
    let follower = sandbox.live()?.follow(pid, None).await.about(subject(pid))?;
    relay(follower, command.terminal.is_some(), outbox).await
}

async fn relay(mut follower: Follower, is_terminal: bool, outbox: &Outbox) -> Result<()> {
    outbox.send(json!({ "event": { "start": { "pid": follower.pid() } } })).await;
    loop {
        match follower.next().await? {
            News::Output(output) => {
                let stream = if output.is_stderr { "stderr" } else { "stdout" };
                let stream = if is_terminal { "pty" } else { stream };
                let data = json!({ stream: STANDARD.encode(output.bytes) });
                outbox.send(json!({ "event": { "data": data } })).await;
            }
            News::Exited(ending) => {
                outbox.send(json!({ "event": { "end": end(ending)? } })).await;
                return Ok(());
            }
        }
    }
}

fn end(ending: Ending) -> Result<Value> {
    let (code, status) = match ending {
        Ending::Code(code) => (i32::from(code), format!("exit status {code}")),
        Ending::Signal(number) => (-1, format!("killed by signal {number}")),
        Ending::OutOfMemory => (-1, "killed at the sandbox's memory limit".into()),
        Ending::Stopped => {
            return Err(Failure::new(StatusCode::GATEWAY_TIMEOUT, "the command timed out"));
        }
        other => return Err(Failure::broken(format!("the command ended with {other:?}"))),
    };
    let mut end = json!({ "exitCode": code, "exited": code >= 0, "status": status });
    if code != 0 {
        end["error"] = status.into();
    }
    Ok(end)
}

pub async fn list(sandbox: &Sandbox) -> Result<Value> {
    let show = |Listed { pid, command, .. }: Listed| {
        let config = json!({
            "cmd": command.words.first(),
            "args": command.words.get(1..),
            "envs": command.env.into_iter().collect::<Names>(),
            "cwd": command.folder,
        });
        json!({ "pid": pid, "tag": command.label.strip_prefix(TAG), "config": config })
    };
    let all = sandbox.running().await?.into_iter();
    let processes: Value =
        all.filter(|it| !it.command.label.starts_with(HELPER)).map(show).collect();
    Ok(json!({ "processes": processes }))
}

pub async fn resize(sandbox: &Sandbox, call: Call) -> Result<Value> {
    let pid = call.process.pid(sandbox).await?;
    if let Some(pty) = call.pty {
        sandbox.live()?.resize(pid, pty.window()).await.about(subject(pid))?;
    }
    Ok(json!({}))
}

pub async fn input(sandbox: &Sandbox, call: Call) -> Result<Value> {
    let input = call.input.ok_or_else(|| Failure::invalid("`input` is missing"))?;
    sandbox.write_input(call.process.pid(sandbox).await?, &input.bytes()?).await?;
    Ok(json!({}))
}

pub async fn stream_input(sandbox: &Sandbox, inbox: &mut Inbox) -> Result<()> {
    let mut pid = None;
    while let Some(message) = inbox.next().await? {
        match message {
            Streamed::Start { process } => pid = Some(process.find(sandbox).await?.pid),
            Streamed::Data { input } => {
                let pid = pid.ok_or_else(|| Failure::invalid("input came before its process"))?;
                sandbox.write_input(pid, &input.bytes()?).await?;
            }
            Streamed::Keepalive {} => {}
        }
    }
    Ok(())
}

pub async fn signal(sandbox: &Sandbox, call: Call) -> Result<Value> {
    let number = match call.signal.unwrap_or_default() {
        signal if signal == "SIGNAL_SIGKILL" || signal == SIGKILL => SIGKILL,
        signal if signal == "SIGNAL_SIGTERM" || signal == SIGTERM => SIGTERM,
        _ => return Err(Failure::invalid("the signal must be SIGKILL or SIGTERM")),
    };
    let pid = call.process.pid(sandbox).await?;
    sandbox.live()?.signal(pid, number).await.about(subject(pid))?;
    Ok(json!({}))
}

pub async fn close(sandbox: &Sandbox, call: Call) -> Result<Value> {
    let pid = call.process.pid(sandbox).await?;
    sandbox.live()?.close_input(pid).await.about(subject(pid))?;
    Ok(json!({}))
}

fn subject(pid: u32) -> String {
    format!("process {pid}")
}

impl Selector {
    async fn find(&self, sandbox: &Sandbox) -> Result<Listed> {
        let mut all = sandbox.running().await?.into_iter();
        let (found, name) = match self {
            Self::Pid(pid) => (all.find(|it| it.pid == *pid), subject(*pid)),
            Self::Tag(tag) => {
                let found = all.find(|it| it.command.label.strip_prefix(TAG) == Some(tag));
                (found, format!("a process with the tag {tag:?}"))
            }
        };
        found.ok_or_else(|| Failure::not_found(format!("{name} is not running")))
    }

    async fn pid(&self, sandbox: &Sandbox) -> Result<u32> {
        match self {
            Self::Pid(pid) => Ok(*pid),
            Self::Tag(_) => Ok(self.find(sandbox).await?.pid),
        }
    }
}

impl Pty {
    fn window(self) -> Window {
        Window { rows: self.size.rows, columns: self.size.cols }
    }
}

impl Input {
    fn bytes(&self) -> Result<Vec<u8>> {
        let (Self::Stdin(text) | Self::Pty(text)) = self;
        STANDARD.decode(text).map_err(|_| Failure::invalid("the input is not base64"))
    }
}
