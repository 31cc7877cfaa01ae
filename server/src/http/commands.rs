//! A session's commands, and the ports that they listen on.

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use rung_api::http::{
    CommandInfo, CommandInput, CommandResult, CommandSignal, CommandStarted, Commands, NewCommand,
    StreamEvent, TerminalSize, Words,
};
use rung_scheduler::{ByteSize, Command, Ending, Following, Listed, Window};
use serde::Deserialize;
use utoipa::IntoParams;

use super::events::{EventSource, OutputDecoder, json, stream};
use super::extract::{ActiveSession, Body, Caller, Id, Path, Query};
use super::{Result, error_body, prompts};
use crate::command::SIGKILL;
use crate::{CommandOutput, CommandRun, CommandStep, CommandText, Error, exit_code};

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

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Port {
    #[param(maximum = 65535)]
    port: u16,
}

/// A command whose output a request is streaming.
struct StreamedCommand {
    run: CommandRun,
    decoder: OutputDecoder,
    is_announced: bool,
}

/// Run a command
///
/// It runs in wasm, or else in the session's VM, which starts if need be. Contexts stay where they
/// are. Hanging up kills a command that is not in the background.
#[utoipa::path(post, path = "/v1/sessions/{id}/commands", operation_id = "run_command", params(Id),
    request_body = NewCommand, responses(
    (status = OK, description = "The command has ended, or is being streamed.",
        content((CommandResult = "application/json"), (StreamEvent = "application/x-ndjson"))),
    (status = CREATED, description = "The command is running in the background.",
    body = CommandStarted)))]
pub async fn start(
    Caller(key): Caller,
    ActiveSession(session): ActiveSession,
    Body(new, _charge): Body<NewCommand>,
) -> Result<Response> {
    let timeout = new.timeout.map(Into::into);
    let command = Command {
        words: match new.command {
            Words::Line(line) => vec!["bash".into(), "-c".into(), "--".into(), line],
            Words::List(words) => words,
        },
        env: new.env.into_iter().collect(),
        folder: new.cwd,
        terminal: new.terminal.map(window),
        has_input: new.open_stdin,
        as_root: new.root,
        timeout: if new.background { timeout } else { Some(session.command_timeout(timeout)?) },
        ..Command::default()
    };
    // A key whose buffers are full gets no more output.
    key.buffers.take(0)?;
    let run = if new.background {
        session.start_command(command, Following::Later).await?
    } else if new.stream {
        session.stream_command(command).await?
    } else {
        session.run_command(command).await?
    };
    if new.stream {
        Ok(stream(&key, StreamedCommand::new(run)))
    } else if new.background {
        Ok((StatusCode::CREATED, Json(CommandStarted { pid: run.pid() })).into_response())
    } else {
        json(&key, &wait_for(run.without_prompts(), session.policy().max_output).await?)
    }
}

fn window(TerminalSize { rows, columns }: TerminalSize) -> Window {
    Window { rows, columns }
}

async fn wait_for(mut run: CommandRun, max_output: ByteSize) -> Result<CommandResult> {
    let mut output = CommandOutput::new(max_output);
    let ending = loop {
        match run.next().await? {
            CommandStep::Output(piece) => output.write(piece),
            CommandStep::Prompt(_) => {}
            CommandStep::Exited(ending) => break ending,
        }
    };
    let CommandText { stdout, stderr, truncated } = output.finish();
    Ok(CommandResult {
        pid: run.pid(),
        exit_code: exit_code(&ending),
        timed_out: ending == Ending::Stopped,
        stdout,
        stderr,
        truncated: truncated || run.has_gap(),
        tier: run.tier(),
        escalation: run.escalation().cloned(),
    })
}

impl StreamedCommand {
    fn new(run: CommandRun) -> Self {
        Self { run, decoder: OutputDecoder::default(), is_announced: false }
    }
}

impl EventSource for StreamedCommand {
    async fn events(&mut self) -> Vec<StreamEvent> {
        let Self { run, decoder, is_announced } = self;
        if !*is_announced {
            *is_announced = true;
            return vec![StreamEvent::Started { pid: run.pid(), position: run.position() }];
        }
        loop {
            let event = match run.next().await {
                Ok(CommandStep::Output(output)) => {
                    decoder.decode(output.is_stderr, &output.bytes, Some(run.position()))
                }
                Ok(CommandStep::Prompt(prompt)) => prompts::stream_event(&prompt),
                Ok(CommandStep::Exited(ending)) => {
                    return decoder.finish(StreamEvent::Exited {
                        exit_code: exit_code(&ending),
                        timed_out: ending == Ending::Stopped,
                        truncated: run.has_gap(),
                        tier: run.tier(),
                        escalation: run.escalation().cloned(),
                    });
                }
                Err(error) => {
                    return decoder.finish(StreamEvent::Error { error: error_body(error) });
                }
            };
            if let Some(event) = event {
                return vec![event];
            }
        }
    }
}

/// List the running commands, and the last 16 that ended
#[utoipa::path(get, path = "/v1/sessions/{id}/commands", operation_id = "list_commands", params(Id),
    responses((status = OK, description = "By when they started.", body = Commands)))]
pub async fn list(ActiveSession(session): ActiveSession) -> Result<Json<Commands>> {
    let describe = |Listed { pid, command, ending }| CommandInfo {
        pid,
        command: command.words,
        running: ending.is_none(),
        exit_code: ending.as_ref().and_then(exit_code),
    };
    Ok(Json(Commands {
        commands: session.handle()?.commands().await?.into_iter().map(describe).collect(),
    }))
}

/// Follow a command to its end
///
/// Its last 512K of output are kept. Hanging up leaves it running.
#[utoipa::path(get, path = "/v1/sessions/{id}/commands/{pid}/output", params(Id, Pid, Start),
    responses((status = OK, description = "A line for each event.", body = StreamEvent,
    content_type = "application/x-ndjson")))]
pub async fn output(
    Caller(key): Caller,
    ActiveSession(session): ActiveSession,
    Path(Pid { pid }): Path<Pid>,
    Query(Start { from }): Query<Start>,
) -> Result<Response> {
    Ok(stream(&key, StreamedCommand::new(session.follow_command(pid, from).await?)))
}

/// Write to a command's input
#[utoipa::path(post, path = "/v1/sessions/{id}/commands/{pid}/input", params(Id, Pid),
    request_body = CommandInput,
    responses((status = NO_CONTENT, description = "The input is in the pipe.")))]
pub async fn input(
    ActiveSession(session): ActiveSession,
    Path(Pid { pid }): Path<Pid>,
    Body(input, _charge): Body<CommandInput>,
) -> Result<StatusCode> {
    let handle = session.handle()?;
    handle.write_input(pid, input.text.as_bytes()).await?;
    if input.close {
        handle.close_input(pid).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Send a signal to a command's process group
#[utoipa::path(post, path = "/v1/sessions/{id}/commands/{pid}/signal", params(Id, Pid),
    request_body = CommandSignal,
    responses((status = NO_CONTENT, description = "The signal is sent.")))]
pub async fn signal(
    ActiveSession(session): ActiveSession,
    Path(Pid { pid }): Path<Pid>,
    Body(CommandSignal { signal }, _charge): Body<CommandSignal>,
) -> Result<StatusCode> {
    session.handle()?.signal(pid, signal.unwrap_or(SIGKILL)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Resize a command's terminal
#[utoipa::path(post, path = "/v1/sessions/{id}/commands/{pid}/resize", params(Id, Pid),
    request_body = TerminalSize,
    responses((status = NO_CONTENT, description = "The terminal is resized.")))]
pub async fn resize(
    ActiveSession(session): ActiveSession,
    Path(Pid { pid }): Path<Pid>,
    Body(size, _charge): Body<TerminalSize>,
) -> Result<StatusCode> {
    session.handle()?.resize(pid, window(size)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Reach a server in the session's VM
///
/// Any method works, and so does WebSocket. The path may have slashes.
#[utoipa::path(get, path = "/v1/sessions/{id}/ports/{port}/{path}",
    params(Id, Port, ("path" = String, Path)),
    responses((status = OK, description = "Whatever that server answers. It is 424 if there is none.")))]
pub async fn forward(
    ActiveSession(session): ActiveSession,
    Path(Port { port }): Path<Port>,
    mut request: Request,
) -> Result<Response> {
    let rest = request.uri().path().splitn(7, '/').nth(6).unwrap_or_default();
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    *request.uri_mut() = format!("/{rest}{query}").parse().map_err(Error::denied)?;
    Ok(session.forward(port, request).await?)
}
