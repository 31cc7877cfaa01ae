//! The one way in which every protocol runs a session's command.

use std::sync::Arc;

use rung_scheduler::{
    ByteSize, Clipped, Command, CommandEvent, CommandOptions, Ending, Escalation, Follower,
    Following, Interrupter, Output, TierName,
};

use crate::{
    Admitted, Error, InUse, Prompt, PromptListener, Result, ServerSession, log, to_the_end,
};

/// Linux's number for the signal that no program can catch.
pub const SIGKILL: u8 = 9;
/// What a shell adds to the number of the signal that killed a program.
const SIGNALLED: u8 = 128;

/// A command that a request is following. It keeps its session from being idle.
pub struct CommandRun {
    follower: Follower,
    listener: PromptListener,
    /// Held while a foreground command runs. Dropping the run then kills the command.
    turn: Option<Admitted>,
    _in_use: InUse,
}

/// What a [`CommandRun`] reports.
pub enum CommandStep {
    /// The command wrote this.
    Output(Output),
    /// Something in the session waits for an answer.
    Prompt(Arc<Prompt>),
    /// The command has ended. This is the last step.
    Exited(Ending),
}

/// Gathers a command's output, up to a limit on each stream.
pub struct CommandOutput {
    stdout: Clipped,
    stderr: Clipped,
}

/// What a [`CommandOutput`] has kept.
pub struct CommandText {
    /// The standard output.
    pub stdout: String,
    /// The standard error.
    pub stderr: String,
    /// Whether either was cut.
    pub truncated: bool,
}

/// Tells a command that is still being placed when its request has ended.
#[derive(Default)]
struct HangUp(Interrupter);

impl Drop for HangUp {
    fn drop(&mut self) {
        self.0.interrupt();
    }
}

impl ServerSession {
    /// Starts a command in the foreground, for a caller that needs nothing of it before its end.
    /// Dropping the run, or this future, kills the command.
    pub async fn run_command(self: &Arc<Self>, command: Command) -> Result<CommandRun> {
        self.begin_command(command, Following::AtEnd, true).await
    }

    /// Does as [`run_command`](Self::run_command) does, for a caller that shows the output as it comes.
    pub async fn stream_command(self: &Arc<Self>, command: Command) -> Result<CommandRun> {
        self.begin_command(command, Following::Live, true).await
    }

    /// Starts a command in the background. Dropping the run leaves the command running.
    pub async fn start_command(
        self: &Arc<Self>,
        command: Command,
        following: Following,
    ) -> Result<CommandRun> {
        self.begin_command(command, following, false).await
    }

    async fn begin_command(
        self: &Arc<Self>,
        command: Command,
        following: Following,
        is_foreground: bool,
    ) -> Result<CommandRun> {
        let admitted = self.admit().await?;
        // Only the command's run shows whether it needs the VM.
        admitted.reserve_for_vm()?;
        let hang_up = HangUp::default();
        let mut options = CommandOptions::default();
        options.following = following;
        options.avoids_wasm = admitted.has_vm() && !admitted.reserve_for_wasm();
        options.hang_up = is_foreground.then(|| hang_up.0.listen());
        let listener = self.listen();
        let in_use = self.in_use();
        // In a task, so that a command which starts after its caller has gone is still killed.
        to_the_end(async move {
            let follower = admitted.start_with(command, options).await?;
            let turn = is_foreground.then_some(admitted);
            Ok(CommandRun { follower, listener, turn, _in_use: in_use })
        })
        .await
    }

    /// Follows a command's output from a position, as far as that is kept, or else from now.
    pub async fn follow_command(
        self: &Arc<Self>,
        pid: u32,
        from: Option<u64>,
    ) -> Result<CommandRun> {
        let follower = self.handle()?.follow(pid, from).await?;
        Ok(CommandRun { follower, listener: self.listen(), turn: None, _in_use: self.in_use() })
    }
}

impl CommandRun {
    /// Returns the command's process id in its sandbox.
    pub fn pid(&self) -> u32 {
        self.follower.pid()
    }

    /// Returns the tier that runs the command, or has run it.
    pub fn tier(&self) -> TierName {
        self.follower.tier()
    }

    /// Returns why the command left wasm, or never entered it, if this run started it.
    pub fn escalation(&self) -> Option<&Escalation> {
        self.follower.escalation()
    }

    /// Returns the position at which the next output begins.
    pub fn position(&self) -> u64 {
        self.follower.position()
    }

    /// Returns whether output was lost while the session's VM was being saved.
    pub fn has_gap(&self) -> bool {
        self.follower.has_gap()
    }

    /// Leaves the session's prompts to other requests.
    #[must_use]
    pub fn without_prompts(mut self) -> Self {
        self.listener = PromptListener::closed();
        self
    }

    /// Waits for the next step. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Result<CommandStep> {
        let event = tokio::select! {
            event = self.follower.next() => event?,
            prompt = self.listener.next() => return Ok(CommandStep::Prompt(prompt)),
        };
        match event {
            CommandEvent::Output(output) => Ok(CommandStep::Output(output)),
            CommandEvent::Exited(ending) => {
                self.turn = None;
                log::set_command_end(self.tier(), exit_code(&ending));
                if let Ending::Failed(cause) = &ending {
                    log::set_error(&Error::failed(cause));
                }
                Ok(CommandStep::Exited(ending))
            }
        }
    }
}

impl Drop for CommandRun {
    fn drop(&mut self) {
        let Some(turn) = self.turn.take() else { return };
        // A runtime that has ended has taken the sandbox with it.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let pid = self.pid();
        runtime.spawn(async move {
            if let Err(error) = turn.signal(pid, SIGKILL).await {
                tracing::debug!(pid, error = error.message, "cannot kill an abandoned command");
            }
        });
    }
}

impl CommandOutput {
    /// Keeps the start and the end of each stream, up to `limit` bytes.
    pub fn new(limit: ByteSize) -> Self {
        Self { stdout: Clipped::new(limit), stderr: Clipped::new(limit) }
    }

    /// Adds a piece of output.
    pub fn write(&mut self, output: Output) {
        let stream = if output.is_stderr { &mut self.stderr } else { &mut self.stdout };
        stream.write(output.bytes);
    }

    /// Returns what has been kept, as text.
    pub fn finish(self) -> CommandText {
        let truncated = self.stdout.is_cut() || self.stderr.is_cut();
        let text = |stream: Clipped| String::from_utf8_lossy(&stream.finish()).into_owned();
        CommandText { stdout: text(self.stdout), stderr: text(self.stderr), truncated }
    }
}

/// Returns the exit code that a shell would report, or `None` if the command's time ran out.
pub fn exit_code(ending: &Ending) -> Option<u8> {
    match ending {
        Ending::Code(code) => Some(*code),
        Ending::Signal(signal) => Some(signal.saturating_add(SIGNALLED)),
        Ending::OutOfMemory => Some(SIGNALLED + SIGKILL),
        _ => None,
    }
}
