//! Contexts in a VM that was paused with an agent that has only one interpreter.
//!
//! Each is a command that runs `relay.py`, which describes what it says. A task of this process plays
//! the context's guest. Its cells have no input, and it cannot replay.

use std::time::Duration;

use rung_tiers::{AgentClient, Error, MemoryGuest, Result, unanswered};
use rung_wire::agent::{
    AgentRequest, CONTEXT_LABEL_PREFIX, Command, ContextOptions, MAX_PIECE, Report,
};
use rung_wire::layout::SHELL_RUNNER;
use rung_wire::{Ending, Exit, FromGuest, Program, Receiver, Sender, ToGuest};
use rustix::process::Signal;

const RELAY: &str = include_str!("relay.py");
/// That VM's image has no runner for bash.
const SHELL: &str = include_str!("../../../../guest/python/shell.py");
const PYTHON_RUNNER: [&str; 2] = ["python3", "/usr/lib/rung/main.py"];
/// More than the longest line that the relay writes.
const MAX_LINE: usize = 1 << 20;

/// One context, and its stream to the sandbox driver.
struct RelayedContext {
    agent: AgentClient,
    options: ContextOptions,
    sender: Sender<FromGuest>,
    receiver: Receiver<ToGuest>,
}

/// Runs the programs of the sandbox whose other end is `guest`, until that is dropped.
pub async fn serve(mut guest: MemoryGuest, agent: AgentClient, options: ContextOptions) {
    let Some((sender, receiver)) = guest.accept().await else { return };
    let mut context = RelayedContext { agent, options, sender, receiver };
    while let Ok(Some(message)) = context.receiver.receive().await {
        let ToGuest::Run(program) = message else { continue };
        let ending = context.run(program).await.unwrap_or_else(|why| Ending::Failed(why.message));
        let exit = Exit { ending, cpu: Duration::ZERO, peak_memory: 0 };
        if context.sender.send(&FromGuest::Ended(exit)).await.is_err() {
            return;
        }
    }
}

impl RelayedContext {
    async fn run(&mut self, program: Program) -> Result<Ending> {
        let (words, request) = match program {
            Program::Cell(request) => (PYTHON_RUNNER.map(String::from).into(), request),
            Program::CellOf(words, request) => (command_line(&words), request),
            Program::Nothing => return Ok(Ending::Returned(0)),
            Program::EndContext => return self.end().await.map(|()| Ending::Returned(0)),
            _ => return Err(Error::unsupported("the VM's agent is too old for this")),
        };
        let start = match self.find_relay().await? {
            Some(pid) => AgentRequest::Follow(pid, None),
            None => AgentRequest::Start(self.relay_command(words)),
        };
        let mut output = self.agent.send(&start).await?;
        let Report::Started(pid, _) = output.receive().await? else { return Err(unanswered()) };

        let tag = hex::encode(rung_tiers::entropy::<8>()?);
        let line = format!("{tag} {}\n", hex::encode(request));
        for piece in line.as_bytes().chunks(MAX_PIECE) {
            self.ask(&AgentRequest::Input(pid, piece.into())).await?;
        }

        let mut unread = Vec::new();
        let mut was_stopped = false;
        loop {
            let report = tokio::select! {
                report = output.receive() => report?,
                message = self.receiver.receive() => {
                    match message {
                        Ok(Some(ToGuest::Interrupt)) => self.signal(pid, Signal::INT).await,
                        Ok(Some(ToGuest::Stop)) => {
                            was_stopped = true;
                            self.signal(pid, Signal::TERM).await;
                        }
                        Ok(Some(_)) => {}
                        Ok(None) | Err(_) => {
                            self.signal(pid, Signal::INT).await;
                            return Ok(Ending::Stopped);
                        }
                    }
                    continue;
                }
            };
            match report {
                Report::Exited(_) if was_stopped => return Ok(Ending::Stopped),
                Report::Exited(ending) => return Ok(ending),
                Report::Output(piece) if piece.is_stderr => {
                    self.tell(&FromGuest::Stderr(piece.bytes)).await?;
                }
                Report::Output(piece) if unread.len() <= MAX_LINE => unread.extend(piece.bytes),
                _ => return Err(unanswered()),
            }
            while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = unread.drain(..=end).collect();
                match parse_line(&line, &tag) {
                    Some(("stdout", bytes)) => self.tell(&FromGuest::Stdout(bytes)).await?,
                    Some(("stderr", bytes)) => self.tell(&FromGuest::Stderr(bytes)).await?,
                    Some(("report", bytes)) => self.tell(&FromGuest::Report(bytes)).await?,
                    Some(("status", bytes)) if !was_stopped => {
                        return Ok(Ending::Returned(bytes.first().copied().unwrap_or(1)));
                    }
                    _ => {}
                }
            }
        }
    }

    /// Kills the context's interpreter, and waits until it is gone.
    async fn end(&self) -> Result<()> {
        let Some(pid) = self.find_relay().await? else { return Ok(()) };
        let mut output = self.agent.send(&AgentRequest::Follow(pid, None)).await?;
        self.signal(pid, Signal::TERM).await;
        while !matches!(output.receive().await?, Report::Exited(_)) {}
        Ok(())
    }

    fn label(&self) -> String {
        format!("{CONTEXT_LABEL_PREFIX}{}", self.options.id)
    }

    fn relay_command(&self, interpreter: Vec<String>) -> Command {
        let mut words = inline_python(RELAY);
        words.extend(interpreter);
        Command {
            words,
            folder: self.options.folder.clone(),
            as_root: self.options.as_root,
            has_input: true,
            label: self.label(),
            ..Command::default()
        }
    }

    /// Returns the process id of the context's relay, if that is running.
    async fn find_relay(&self) -> Result<Option<u32>> {
        let Report::Commands(commands) = self.ask(&AgentRequest::Commands).await? else {
            return Err(unanswered());
        };
        let label = self.label();
        let mut running = commands.iter().filter(|listed| listed.ending.is_none());
        Ok(running.find(|listed| listed.command.label == label).map(|listed| listed.pid))
    }

    async fn signal(&self, pid: u32, signal: Signal) {
        let number = u8::try_from(signal.as_raw()).unwrap_or_default();
        // This fails only if the relay has ended, which its output tells.
        let _ = self.ask(&AgentRequest::Signal(pid, number)).await;
    }

    async fn ask(&self, request: &AgentRequest) -> Result<Report> {
        self.agent.send(request).await?.receive().await
    }

    async fn tell(&mut self, message: &FromGuest) -> Result<()> {
        self.sender.send(message).await.map_err(|_| unanswered())
    }
}

fn inline_python(source: &str) -> Vec<String> {
    ["python3", "-I", "-c", source].map(String::from).into()
}

/// Returns the command line that starts an interpreter in the old image.
fn command_line(words: &[Vec<u8>]) -> Vec<String> {
    let words: Vec<String> =
        words.iter().map(|word| String::from_utf8_lossy(word).into()).collect();
    if words == SHELL_RUNNER { inline_python(SHELL) } else { words }
}

/// Returns the kind and the bytes of one of the relay's lines, if it belongs to the request `tag`.
fn parse_line<'a>(line: &'a [u8], tag: &str) -> Option<(&'a str, Vec<u8>)> {
    let rest = str::from_utf8(line).ok()?.strip_prefix(tag)?.strip_prefix(' ')?;
    let (kind, data) = rest.trim_end().split_once(' ')?;
    Some((kind, hex::decode(data).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_lines_of_the_present_request_are_read() {
        assert_eq!(parse_line(b"ab stdout 6869\n", "ab"), Some(("stdout", b"hi".into())));
        for line in [&b"abc stdout 6869\n"[..], b"cd status 00\n", b"6869\n", b"ab stdout 6\n"] {
            assert_eq!(parse_line(line, "ab"), None);
        }
    }
}
