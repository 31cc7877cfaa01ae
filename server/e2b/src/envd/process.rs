//! Commands and terminals.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rung_scheduler::{Command, Ending, Listed, Window};
use rung_server::{CommandRun, CommandStep, SIGKILL};
use serde::Deserialize;
use serde_json::{Value, json};

use super::UserScope;
use super::rpc::{MessageReader, MessageWriter};
use crate::failure::{Failure, Result};
use crate::record::StringMap;
use crate::sandbox::{INTERNAL_LABEL, SIGTERM, Sandbox, about_process};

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
    envs: StringMap,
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
pub struct ProcessRequest {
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
    UserScope { sandbox, user }: &UserScope,
    Start { process, pty, tag, stdin }: Start,
    timeout: Option<Duration>,
    writer: &MessageWriter,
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
    relay(sandbox.start(*user, command).await?, pty.is_some(), writer).await
}

pub async fn connect(
    sandbox: &Sandbox,
    request: ProcessRequest,
    writer: &MessageWriter,
) -> Result<()> {
    let Listed { pid, command, .. } = request.process.find(sandbox).await?;
    let run = sandbox.follow(pid, None).await?;
    relay(run, command.terminal.is_some(), writer).await
}

async fn relay(mut run: CommandRun, is_terminal: bool, writer: &MessageWriter) -> Result<()> {
    writer.send(json!({ "event": { "start": { "pid": run.pid() } } })).await;
    loop {
        match run.next().await? {
            CommandStep::Output(output) => {
                let stream = if output.is_stderr { "stderr" } else { "stdout" };
                let stream = if is_terminal { "pty" } else { stream };
                let data = json!({ stream: STANDARD.encode(output.bytes) });
                writer.send(json!({ "event": { "data": data } })).await;
            }
            CommandStep::Prompt(_) => {}
            CommandStep::Exited(ending) => {
                writer.send(json!({ "event": { "end": end(ending)? } })).await;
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
            return Err(Failure::timeout("the command timed out"));
        }
        other => return Err(Failure::internal(format!("the command ended with {other:?}"))),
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
            "envs": command.env.into_iter().collect::<StringMap>(),
            "cwd": command.folder,
        });
        json!({ "pid": pid, "tag": command.label.strip_prefix(TAG), "config": config })
    };
    let all = sandbox.running_commands().await?.into_iter();
    let processes: Value =
        all.filter(|listed| !listed.command.label.starts_with(INTERNAL_LABEL)).map(show).collect();
    Ok(json!({ "processes": processes }))
}

pub async fn resize(sandbox: &Sandbox, request: ProcessRequest) -> Result<Value> {
    let pid = request.process.pid(sandbox).await?;
    if let Some(pty) = request.pty {
        sandbox.handle()?.resize(pid, pty.window()).await.map_err(about_process(pid))?;
    }
    Ok(json!({}))
}

pub async fn input(sandbox: &Sandbox, request: ProcessRequest) -> Result<Value> {
    let input = request.input.ok_or_else(|| Failure::invalid("`input` is missing"))?;
    sandbox.write_input(request.process.pid(sandbox).await?, &input.bytes()?).await?;
    Ok(json!({}))
}

pub async fn stream_input(sandbox: &Sandbox, messages: &mut MessageReader) -> Result<()> {
    let mut pid = None;
    while let Some(message) = messages.next().await? {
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

pub async fn signal(sandbox: &Sandbox, request: ProcessRequest) -> Result<Value> {
    let number = match request.signal.unwrap_or_default() {
        signal if signal == "SIGNAL_SIGKILL" || signal == SIGKILL => SIGKILL,
        signal if signal == "SIGNAL_SIGTERM" || signal == SIGTERM => SIGTERM,
        _ => return Err(Failure::invalid("the signal must be SIGKILL or SIGTERM")),
    };
    let pid = request.process.pid(sandbox).await?;
    sandbox.handle()?.signal(pid, number).await.map_err(about_process(pid))?;
    Ok(json!({}))
}

pub async fn close(sandbox: &Sandbox, request: ProcessRequest) -> Result<Value> {
    let pid = request.process.pid(sandbox).await?;
    sandbox.handle()?.close_input(pid).await.map_err(about_process(pid))?;
    Ok(json!({}))
}

impl Selector {
    async fn find(&self, sandbox: &Sandbox) -> Result<Listed> {
        let mut all = sandbox.running_commands().await?.into_iter();
        let (found, name) = match self {
            Self::Pid(pid) => (all.find(|listed| listed.pid == *pid), format!("process {pid}")),
            Self::Tag(tag) => {
                let found = all.find(|listed| listed.command.label.strip_prefix(TAG) == Some(tag));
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
