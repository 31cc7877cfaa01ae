//! Requests about a session's commands, and their answers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Escalation, TierName, Time};

/// A command to start.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCommand {
    /// What to run.
    pub command: Words,
    /// Environment variables for this command alone.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Where the command starts, from the working directory.
    pub cwd: Option<String>,
    /// If it is left out, a foreground command has the policy's, and a background command has none.
    pub timeout: Option<Time>,
    /// Whether the command's input stays open.
    #[serde(default)]
    pub open_stdin: bool,
    /// The size of a terminal to run the command on.
    pub terminal: Option<TerminalSize>,
    /// Whether the command runs as the VM's root.
    #[serde(default)]
    pub root: bool,
    /// Whether the command outlasts this request.
    #[serde(default)]
    pub background: bool,
    /// Whether the answer is a line for each event.
    #[serde(default)]
    pub stream: bool,
}

/// A line for bash, or a program and its arguments.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub enum Words {
    /// A line for bash.
    Line(String),
    /// A program and its arguments.
    List(Vec<String>),
}

/// The size of a terminal.
#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Terminal)]
pub struct TerminalSize {
    /// The terminal's height.
    pub rows: u16,
    /// The terminal's width.
    pub columns: u16,
}

/// A command that is running in the background.
#[derive(Serialize, ToSchema)]
#[schema(as = Started)]
pub struct CommandStarted {
    /// The command's process id in its sandbox.
    pub pid: u32,
}

/// How a command ended.
#[derive(Serialize, ToSchema)]
pub struct CommandResult {
    /// The command's process id in its sandbox.
    pub pid: u32,
    /// The exit status, or 128 plus the signal that killed the command. It is null if time ran out.
    #[schema(required)]
    pub exit_code: Option<u8>,
    /// Whether the command's time ran out.
    pub timed_out: bool,
    /// The standard output.
    pub stdout: String,
    /// The standard error.
    pub stderr: String,
    /// Whether any output is left out.
    pub truncated: bool,
    /// The tier that ran the command.
    pub tier: TierName,
    /// Why the command left wasm, or never entered it.
    #[schema(required)]
    pub escalation: Option<Escalation>,
}

/// A command that is running, or one of the last to end.
#[derive(Serialize, ToSchema)]
pub struct CommandInfo {
    /// The command's process id in its sandbox.
    pub pid: u32,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Whether the command is still running.
    pub running: bool,
    /// The exit status of a command that has ended.
    #[schema(required)]
    pub exit_code: Option<u8>,
}

/// A list of commands.
#[derive(Serialize, ToSchema)]
pub struct Commands {
    /// The commands, by when they started.
    pub commands: Vec<CommandInfo>,
}

/// Input for a command.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Input)]
pub struct CommandInput {
    /// What to write.
    #[serde(default)]
    pub text: String,
    /// Whether the input ends after `text`.
    #[serde(default)]
    pub close: bool,
}

/// A signal for a command.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Signal)]
pub struct CommandSignal {
    /// Linux's number for the signal, which is 9 if it is left out.
    pub signal: Option<u8>,
}
