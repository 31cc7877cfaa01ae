//! A session's commands, and the ports that they listen on.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use rung_scheduler::{Clipped, Command, Ending, Follower, Listed, News, SessionHandle, Window};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, OpenApi, ToSchema};

use super::Result;
use super::events::{Decoder, Line, Source, stream, whole};
use super::extract::{Body, Caller, Id, Own, Path, Query};
use crate::{Admitted, Entry, Fault, InUse, Listener, Time};

const KILL: u8 = 9;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCommand {
    command: Words,
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Where it starts, from the working directory.
    cwd: Option<String>,
    /// In the foreground it is the policy's if it is left out; in the background there is none.
    timeout: Option<Time>,
    /// Whether its input stays open.
    #[serde(default)]
    open_stdin: bool,
    terminal: Option<Terminal>,
    /// Whether it runs as the VM's root.
    #[serde(default)]
    root: bool,
    /// Whether it outlasts this request.
    #[serde(default)]
    background: bool,
    /// Whether the answer is a line for each event.
    #[serde(default)]
    stream: bool,
}

/// A line for bash, or a program and its arguments.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum Words {
    Line(String),
    List(Vec<String>),
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Terminal {
    rows: u16,
    columns: u16,
}

#[derive(Serialize, ToSchema)]
struct Started {
    pid: u32,
}

#[derive(Serialize, ToSchema)]
struct CommandResult {
    pid: u32,
    /// 128 plus the signal, if one killed it. It is null if its time ran out.
    #[schema(required)]
    exit_code: Option<u8>,
    timed_out: bool,
    stdout: String,
    stderr: String,
    truncated: bool,
}

#[derive(Serialize, ToSchema)]
struct CommandInfo {
    pid: u32,
    command: Vec<String>,
    running: bool,
    #[schema(required)]
    exit_code: Option<u8>,
}

#[derive(Serialize, ToSchema)]
pub struct Commands {
    commands: Vec<CommandInfo>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Pid {
    #[param(maximum = 4_194_304)]
    pid: u32,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Start {
    /// The position to start at. Without it, only new output is sent.
    from: Option<u64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    #[serde(default)]
    text: String,
    /// Whether its input ends after that.
    #[serde(default)]
    close: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    /// 9 if it is left out.
    signal: Option<u8>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Port {
    #[param(maximum = 65535)]
    port: u16,
}

/// A command that a request is waiting for.
struct Watched {
    follower: Follower,
    listener: Listener,
    decoder: Decoder,
    is_announced: bool,
    _used: InUse,
    /// Only in the foreground, where hanging up kills it.
    turn: Option<Admitted>,
}

fn exit_code(ending: &Ending) -> Option<u8> {
    match ending {
        Ending::Code(code) => Some(*code),
        Ending::Signal(signal) => Some(signal.saturating_add(128)),
        Ending::OutOfMemory => Some(128 + KILL),
        _ => None,
    }
}

/// Run a command in the session's VM
///
/// A session in wasm climbs first. Hanging up kills a command that is not in the background.
#[utoipa::path(post, path = "/v1/sessions/{id}/commands", operation_id = "run_command", params(Id),
    request_body = NewCommand, responses(
    (status = OK, description = "It has ended, or is being streamed.",
        content((CommandResult = "application/json"), (Line = "application/x-ndjson"))),
    (status = CREATED, description = "It is running in the background.", body = Started)))]
pub async fn start(
    Caller(key): Caller,
    Own(entry): Own,
    Body(new, _room): Body<NewCommand>,
) -> Result<Response> {
    let timeout = new.timeout.map(|it| it.0);
    let command = Command {
        words: match new.command {
            Words::Line(line) => vec!["bash".into(), "-c".into(), "--".into(), line],
            Words::List(words) => words,
        },
        env: new.env.into_iter().collect(),
        folder: new.cwd,
        terminal: new.terminal.map(|Terminal { rows, columns }| Window { rows, columns }),
        has_input: new.open_stdin,
        as_root: new.root,
        timeout: if new.background { timeout } else { Some(entry.time_for_command(timeout)?) },
        label: String::new(),
    };
    let (_room, admitted) = (key.buffers.take(0)?, entry.admit().await?);
    let (listener, used) = (entry.listen(), entry.in_use());
    let follower = admitted.start(command).await?;
    let watched = Watched::new(follower, listener, used, (!new.background).then_some(admitted));
    Ok(match (new.stream, new.background) {
        (true, _) => stream(&key, watched),
        (_, true) => {
            (StatusCode::CREATED, Json(Started { pid: watched.follower.pid() })).into_response()
        }
        _ => whole(&key, &watched.finish(&entry).await?)?,
    })
}

impl Watched {
    fn new(follower: Follower, listener: Listener, _used: InUse, turn: Option<Admitted>) -> Self {
        Self { follower, listener, decoder: Decoder::default(), is_announced: false, _used, turn }
    }

    async fn finish(mut self, entry: &Entry) -> Result<CommandResult> {
        self.listener = Listener::deaf();
        let mut streams = [(); 2].map(|()| Clipped::new(entry.policy().max_output));
        let ending = loop {
            match self.follower.next().await? {
                News::Output(output) => streams[usize::from(output.is_stderr)].write(output.bytes),
                News::Exited(ending) => break ending,
            }
        };
        self.turn = None;
        let truncated = streams.iter().any(Clipped::is_cut) || self.follower.has_gap();
        let [stdout, stderr] = streams.map(|it| String::from_utf8_lossy(&it.finish()).into_owned());
        let (pid, timed_out) = (self.follower.pid(), ending == Ending::Stopped);
        Ok(CommandResult {
            pid,
            exit_code: exit_code(&ending),
            timed_out,
            stdout,
            stderr,
            truncated,
        })
    }
}

impl Source for Watched {
    async fn lines(&mut self) -> Vec<Line> {
        if !std::mem::replace(&mut self.is_announced, true) {
            return vec![Line::Started {
                pid: self.follower.pid(),
                position: self.follower.position(),
            }];
        }
        loop {
            let news = tokio::select! {
                news = self.follower.next() => news,
                ask = self.listener.next() => return vec![Line::of_ask(&ask).unwrap_or(Line::Keepalive)],
            };
            let last = match news {
                Ok(News::Output(it)) => {
                    match self.decoder.line(it.is_stderr, &it.bytes, Some(self.follower.position()))
                    {
                        Some(line) => return vec![line],
                        None => continue,
                    }
                }
                Ok(News::Exited(ending)) => {
                    self.turn = None;
                    Line::Exited {
                        exit_code: exit_code(&ending),
                        timed_out: ending == Ending::Stopped,
                        truncated: self.follower.has_gap(),
                    }
                }
                Err(refusal) => Line::Error { error: refusal.into() },
            };
            return self.decoder.finish(last);
        }
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        if let (Some(turn), pid) = (self.turn.take(), self.follower.pid()) {
            tokio::spawn(async move { SessionHandle::signal(&turn, pid, KILL).await });
        }
    }
}

/// List the running commands, and the last 16 that ended
#[utoipa::path(get, path = "/v1/sessions/{id}/commands", operation_id = "list_commands", params(Id),
    responses((status = OK, description = "By when they started.", body = Commands)))]
pub async fn list(Own(entry): Own) -> Result<Json<Commands>> {
    let describe = |Listed { pid, command, ending }| CommandInfo {
        pid,
        command: command.words,
        running: ending.is_none(),
        exit_code: ending.as_ref().and_then(exit_code),
    };
    Ok(Json(Commands {
        commands: entry.live()?.commands().await?.into_iter().map(describe).collect(),
    }))
}

/// Follow a command to its end
///
/// Its last 512K of output are kept. Hanging up leaves it running.
#[utoipa::path(get, path = "/v1/sessions/{id}/commands/{pid}/output", params(Id, Pid, Start),
    responses((status = OK, description = "A line for each event.", body = Line, content_type = "application/x-ndjson")))]
pub async fn output(
    Caller(key): Caller,
    Own(entry): Own,
    Path(Pid { pid }): Path<Pid>,
    Query(Start { from }): Query<Start>,
) -> Result<Response> {
    let follower = entry.live()?.follow(pid, from).await?;
    Ok(stream(&key, Watched::new(follower, entry.listen(), entry.in_use(), None)))
}

/// Write to a command's input
#[utoipa::path(post, path = "/v1/sessions/{id}/commands/{pid}/input", params(Id, Pid), request_body = Input,
    responses((status = NO_CONTENT, description = "It is in the pipe.")))]
pub async fn input(
    Own(entry): Own,
    Path(Pid { pid }): Path<Pid>,
    Body(input, _room): Body<Input>,
) -> Result<StatusCode> {
    let live = entry.live()?;
    live.write_input(pid, input.text.as_bytes()).await?;
    if input.close {
        live.close_input(pid).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Send a signal to a command's process group
#[utoipa::path(post, path = "/v1/sessions/{id}/commands/{pid}/signal", params(Id, Pid), request_body = Signal,
    responses((status = NO_CONTENT, description = "It is sent.")))]
pub async fn signal(
    Own(entry): Own,
    Path(Pid { pid }): Path<Pid>,
    Body(it, _room): Body<Signal>,
) -> Result<StatusCode> {
    entry.live()?.signal(pid, it.signal.unwrap_or(KILL)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Resize a command's terminal
#[utoipa::path(post, path = "/v1/sessions/{id}/commands/{pid}/resize", params(Id, Pid), request_body = Terminal,
    responses((status = NO_CONTENT, description = "It is resized.")))]
pub async fn resize(
    Own(entry): Own,
    Path(Pid { pid }): Path<Pid>,
    Body(it, _room): Body<Terminal>,
) -> Result<StatusCode> {
    entry.live()?.resize(pid, Window { rows: it.rows, columns: it.columns }).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The route is added by hand, since its path may have slashes and its method may be any.
#[derive(OpenApi)]
#[openapi(paths(forward))]
pub struct Ports;

/// Reach a server in the session's VM
///
/// Any method works, and so does WebSocket. The path may have slashes.
#[utoipa::path(get, path = "/v1/sessions/{id}/ports/{port}/{path}", params(Id, Port, ("path" = String, Path)),
    responses((status = OK, description = "Whatever that server answers. It is 424 if there is none.")))]
pub async fn forward(
    Own(entry): Own,
    Path(Port { port }): Path<Port>,
    mut request: Request,
) -> Result<Response> {
    let rest = request.uri().path().splitn(7, '/').nth(6).unwrap_or_default();
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    *request.uri_mut() = format!("/{rest}{query}").parse().map_err(Fault::invalid)?;
    entry.forward(port, request).await
}
