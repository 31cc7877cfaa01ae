//! A shared session's commands and ports.

use std::time::Duration;

use futures_util::future::BoxFuture;
use rung_tiers::agent::long_script::{self, MAX_WORD};
use rung_tiers::agent::{
    AgentRequest, CONTEXT_LABEL_PREFIX, Command, Gauges, Listed, MAX_PIECE, Output, Report,
};
use rung_tiers::{
    AgentStream, Ending, Errno, Error, Result, Script, Tunnel, Window, os_error, unanswered,
};
use tokio::time::Instant;

use super::SessionHandle;
use super::agent::is_broken;

/// How long past a command's timeout the host waits to hear that it has ended.
const EXIT_GRACE: Duration = Duration::from_secs(60);
/// The bytes of a whole command, apart from a long script, so that a list of them fits in one message.
const MAX_COMMAND: usize = 256 << 10;

/// Reads one command's output. Dropping it leaves the command running.
pub struct Follower {
    session: SessionHandle,
    pid: u32,
    position: u64,
    /// When the guest should long have ended the command.
    deadline: Option<Instant>,
    connection: Connection,
    has_gap: bool,
}

enum Connection {
    Open(AgentStream),
    /// Saving a machine closes its streams.
    Reopening(BoxFuture<'static, Result<(AgentStream, Report)>>),
}

/// What a command has done.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CommandEvent {
    /// The command wrote this.
    Output(Output),
    /// The command is over. [`Ending::Stopped`] means that its time ran out.
    Exited(Ending),
}

impl SessionHandle {
    /// Starts a command in the session's VM, which is started if there is none. No context moves.
    pub async fn start(&self, command: Command) -> Result<Follower> {
        check(&command)?;
        let limit = command.timeout.map(|timeout| timeout.saturating_add(EXIT_GRACE));
        let follower = self.attach(AgentRequest::Start(command)).await?;
        Ok(Follower {
            deadline: limit.and_then(|limit| Instant::now().checked_add(limit)),
            ..follower
        })
    }

    /// Reads a command's output from a position, as far as that is kept; or else from now.
    pub async fn follow(&self, pid: u32, from: Option<u64>) -> Result<Follower> {
        self.expect_commands()?;
        self.attach(AgentRequest::Follow(pid, from)).await
    }

    async fn attach(&self, request: AgentRequest) -> Result<Follower> {
        let (stream, Report::Started(pid, position)) = self.begin(request).await? else {
            return Err(unanswered());
        };
        Ok(Follower {
            session: self.clone(),
            pid,
            position,
            deadline: None,
            connection: Connection::Open(stream),
            has_gap: false,
        })
    }

    /// Returns the commands that are running, and the last that ended.
    pub async fn commands(&self) -> Result<Vec<Listed>> {
        if self.expect_commands().is_err() {
            return Ok(Vec::new());
        }
        match self.ask(AgentRequest::Commands).await? {
            Report::Commands(mut all) => {
                all.retain(|listed| !listed.command.label.starts_with(CONTEXT_LABEL_PREFIX));
                Ok(all)
            }
            _ => Err(unanswered()),
        }
    }

    /// Writes to a command's input, and waits until that has room.
    pub async fn write_input(&self, pid: u32, bytes: &[u8]) -> Result<()> {
        for piece in bytes.chunks(MAX_PIECE) {
            self.tell(AgentRequest::Input(pid, piece.into())).await?;
        }
        Ok(())
    }

    /// Ends a command's input.
    pub async fn close_input(&self, pid: u32) -> Result<()> {
        self.tell(AgentRequest::Input(pid, Vec::new())).await
    }

    /// Sends a signal to a command's process group.
    pub async fn signal(&self, pid: u32, signal: u8) -> Result<()> {
        self.tell(AgentRequest::Signal(pid, signal)).await
    }

    /// Resizes a command's terminal.
    pub async fn resize(&self, pid: u32, window: Window) -> Result<()> {
        self.tell(AgentRequest::Resize(pid, window)).await
    }

    /// Returns what the session uses. Of its contexts in wasm, only the memory is known.
    pub async fn gauges(&self) -> Result<Gauges> {
        let in_wasm = self.memory().unwrap_or(0);
        if self.expect_commands().is_err() {
            return Ok(Gauges { memory: in_wasm, ..Gauges::default() });
        }
        match self.ask(AgentRequest::Usage).await? {
            Report::Usage(gauges) => {
                Ok(Gauges { memory: gauges.memory.saturating_add(in_wasm), ..gauges })
            }
            _ => Err(unanswered()),
        }
    }

    /// Connects to a port of the VM's loopback interface.
    pub async fn connect(&self, port: u16) -> Result<Tunnel> {
        self.expect_commands().map_err(|_| os_error(Errno::ECONNREFUSED.0, ""))?;
        Ok(self.begin(AgentRequest::Connect(port)).await?.0.into_tunnel())
    }

    async fn tell(&self, request: AgentRequest) -> Result<()> {
        self.expect_commands()?;
        self.ask(request).await.map(drop)
    }

    /// Fails if the session has no VM and so no commands. It does not start one to find that out.
    fn expect_commands(&self) -> Result<()> {
        self.has_vm().then_some(()).ok_or_else(|| os_error(Errno::ESRCH.0, ""))
    }
}

fn check(Command { words, env, folder, label, .. }: &Command) -> Result<()> {
    let script = long_script::position(words);
    if let Some(index) = script {
        Script::check_size(words[index].as_bytes())?;
    }
    let others = words.iter().enumerate().filter(|(index, _)| Some(*index) != script);
    let texts = || {
        others
            .clone()
            .map(|(_, word)| word)
            .chain(env.iter().flat_map(|(name, value)| [name, value]))
            .chain(folder)
    };
    let why = if words.is_empty() {
        "the command is empty"
    } else if texts().chain(words).any(|text| text.contains('\0')) {
        "the command holds a NUL"
    } else if env.iter().any(|(name, _)| name.is_empty() || name.contains('=')) {
        "a variable's name is empty, or holds `=`"
    } else if texts().any(|text| text.len() > MAX_WORD)
        || texts().chain([label]).map(|text| text.len() + 1).sum::<usize>() > MAX_COMMAND
    {
        "the command's arguments and variables are over 256K, or one of them over 128K; use a file"
    } else {
        return Ok(());
    };
    Err(Error::denied(why))
}

impl Follower {
    /// Returns the command's process id in its sandbox.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Returns where the next output begins.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Whether output was lost while the VM was being saved. A line on standard error says where.
    pub fn has_gap(&self) -> bool {
        self.has_gap
    }

    /// Waits for what the command does next. It is cancel-safe.
    pub async fn next(&mut self) -> Result<CommandEvent> {
        let Some(deadline) = self.deadline else { return self.receive().await };
        tokio::select! {
            biased;
            () = tokio::time::sleep_until(deadline) => Ok(CommandEvent::Exited(Ending::Stopped)),
            event = self.receive() => event,
        }
    }

    async fn receive(&mut self) -> Result<CommandEvent> {
        let mut has_reopened = false;
        loop {
            let report = match &mut self.connection {
                Connection::Open(stream) => stream.receive().await,
                Connection::Reopening(reopening) => {
                    let reopened = reopening.await;
                    self.connection =
                        Connection::Reopening(Box::pin(async { Err(Error::ended()) }));
                    let (stream, started) = reopened?;
                    self.connection = Connection::Open(stream);
                    has_reopened = true;
                    match started {
                        Report::Started(_, next) if next > self.position => {
                            return Ok(self.skip_to(next));
                        }
                        _ => continue,
                    }
                }
            };
            match report {
                Ok(Report::Output(output)) => {
                    self.position = output.position.saturating_add(output.bytes.len() as u64);
                    return Ok(CommandEvent::Output(output));
                }
                Ok(Report::Exited(ending)) => return Ok(CommandEvent::Exited(ending)),
                Err(error)
                    if is_broken(&error) && (!has_reopened || !self.session.is_connected()) =>
                {
                    let session = self.session.clone();
                    let again = AgentRequest::Follow(self.pid, Some(self.position));
                    let reopening = async move { session.begin(again).await };
                    self.connection = Connection::Reopening(Box::pin(reopening));
                }
                _ => return Err(unanswered()),
            }
        }
    }

    /// Goes on from a later position, and returns the line that tells of the gap.
    fn skip_to(&mut self, next: u64) -> CommandEvent {
        let position = std::mem::replace(&mut self.position, next);
        self.has_gap = true;
        let bytes = format!("\nrung: {} bytes of output were lost here\n", next - position).into();
        CommandEvent::Output(Output { position, is_stderr: true, bytes })
    }
}
