//! A live session's commands and ports.

use std::time::Duration;

use rung_tiers::agent::{AgentRequest, Command, Gauges, Listed, MAX_PIECE, Output, Report};
use rung_tiers::{AgentStream, Ending, Error, Refusal, Tunnel, Window};
use tokio::time::Instant;

use super::{Pending, Result, SessionHandle};

/// How long past a command's timeout the host waits for its guest's word.
const GRACE: Duration = Duration::from_secs(60);
const NO_SUCH_PROCESS: i32 = 3;
/// Linux's limit on one argument or variable.
const MAX_WORD: usize = 128 << 10;
/// The bytes of a whole command, so that a list of them fits in one message.
const MAX_COMMAND: usize = 256 << 10;

/// Reads one command's output. Dropping it leaves the command running.
pub struct Follower {
    live: SessionHandle,
    pid: u32,
    position: u64,
    /// When the guest should long have ended the command.
    deadline: Option<Instant>,
    line: Line,
    has_gap: bool,
}

enum Line {
    Open(AgentStream),
    /// Saving a machine closes its streams.
    Mending(Pending<'static, Result<(AgentStream, Report)>>),
}

/// What a command has done.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum News {
    /// It wrote this.
    Output(Output),
    /// It is over. [`Ending::Stopped`] means that its time ran out.
    Exited(Ending),
}

impl SessionHandle {
    /// Starts a command, for which the session climbs if it must.
    pub async fn start(&self, command: Command) -> Result<Follower> {
        check(&command)?;
        let limit = command.timeout.map(|it| it.saturating_add(GRACE));
        let follower = self.attach(AgentRequest::Start(command)).await?;
        Ok(Follower { deadline: limit.and_then(|it| Instant::now().checked_add(it)), ..follower })
    }

    /// Reads a command's output from a position, as far as that is kept; or else from now.
    pub async fn follow(&self, pid: u32, from: Option<u64>) -> Result<Follower> {
        self.expect_commands()?;
        self.attach(AgentRequest::Follow(pid, from)).await
    }

    async fn attach(&self, errand: AgentRequest) -> Result<Follower> {
        let (conversation, Report::Started(pid, position)) = self.begin(errand).await? else {
            return Err(Refusal::unanswered());
        };
        Ok(Follower {
            live: self.clone(),
            pid,
            position,
            deadline: None,
            line: Line::Open(conversation),
            has_gap: false,
        })
    }

    /// The commands that are running, and the last that ended.
    pub async fn commands(&self) -> Result<Vec<Listed>> {
        if self.expect_commands().is_err() {
            return Ok(Vec::new());
        }
        match self.ask(AgentRequest::Commands).await? {
            Report::Commands(all) => Ok(all),
            _ => Err(Refusal::unanswered()),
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

    /// What it uses. In wasm only its memory is known.
    pub async fn gauges(&self) -> Result<Gauges> {
        if self.expect_commands().is_err() {
            return Ok(Gauges { memory: self.memory().unwrap_or(0), ..Gauges::default() });
        }
        match self.ask(AgentRequest::Usage).await? {
            Report::Usage(gauges) => Ok(gauges),
            _ => Err(Refusal::unanswered()),
        }
    }

    /// Connects to a port of its loopback interface.
    pub async fn connect(&self, port: u16) -> Result<Tunnel> {
        const CONNECTION_REFUSED: i32 = 111;
        self.expect_commands().map_err(|_| Refusal::os(CONNECTION_REFUSED, ""))?;
        Ok(self.begin(AgentRequest::Connect(port)).await?.0.into_tunnel())
    }

    async fn tell(&self, errand: AgentRequest) -> Result<()> {
        self.expect_commands()?;
        self.ask(errand).await.map(drop)
    }

    /// A session without an agent has none, and does not start one to find that out.
    fn expect_commands(&self) -> Result<()> {
        self.has_agent().then_some(()).ok_or_else(|| Refusal::os(NO_SUCH_PROCESS, ""))
    }
}

fn check(Command { words, env, folder, label, .. }: &Command) -> Result<()> {
    let texts =
        || words.iter().chain(env.iter().flat_map(|(name, value)| [name, value])).chain(folder);
    let why = if words.is_empty() {
        "the command is empty"
    } else if texts().any(|text| text.contains('\0')) {
        "the command holds a NUL"
    } else if env.iter().any(|(name, _)| name.is_empty() || name.contains('=')) {
        "a variable's name is empty, or holds `=`"
    } else if texts().any(|text| text.len() >= MAX_WORD)
        || texts().chain([label]).map(|text| text.len() + 1).sum::<usize>() > MAX_COMMAND
    {
        "the command is over 256K, or one of its words over 128K; put it in a file"
    } else {
        return Ok(());
    };
    Err(Error::denied(why).into())
}

impl Follower {
    /// The command's process id in its sandbox.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Where the next output begins.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Whether output was lost while its machine was being saved. A line on standard error says where.
    pub fn has_gap(&self) -> bool {
        self.has_gap
    }

    /// The next news. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Result<News> {
        let Some(deadline) = self.deadline else { return self.hear().await };
        tokio::select! {
            biased;
            () = tokio::time::sleep_until(deadline) => Ok(News::Exited(Ending::Stopped)),
            news = self.hear() => news,
        }
    }

    async fn hear(&mut self) -> Result<News> {
        let mut has_mended = false;
        loop {
            let report = match &mut self.line {
                Line::Open(conversation) => conversation.hear().await,
                Line::Mending(mending) => {
                    let mended = mending.await;
                    self.line = Line::Mending(Box::pin(async { Err(Refusal::Ended) }));
                    let (conversation, started) = mended?;
                    (self.line, has_mended) = (Line::Open(conversation), true);
                    if let Report::Started(_, next) = started
                        && next > self.position
                    {
                        let position = std::mem::replace(&mut self.position, next);
                        self.has_gap = true;
                        let lost = next - position;
                        let bytes =
                            format!("\nrung: {lost} bytes of output were lost here\n").into();
                        return Ok(News::Output(Output { position, is_stderr: true, bytes }));
                    }
                    continue;
                }
            };
            match report {
                Ok(Report::Output(output)) => {
                    self.position = output.position.saturating_add(output.bytes.len() as u64);
                    return Ok(News::Output(output));
                }
                Ok(Report::Exited(ending)) => return Ok(News::Exited(ending)),
                Err(Refusal::Rung(_)) if !has_mended || !self.live.has_door() => {
                    let (live, again) =
                        (self.live.clone(), AgentRequest::Follow(self.pid, Some(self.position)));
                    self.line = Line::Mending(Box::pin(async move { live.begin(again).await }));
                }
                _ => return Err(Refusal::unanswered()),
            }
        }
    }
}
