//! The life of a sandbox, as messages.
//!
//! ```text
//! host                      guest
//! Open(setup)        ->
//!                    <-     Ready
//! Run(program)       ->
//!                    <-     Stdout, Stderr, WantStdin, File, Report, in any order
//!                    <-     Ended
//! Run(program)       ->     and so on
//! ```
//!
//! Closing the stream ends the sandbox.

use std::time::Duration;

use bincode::{Decode, Encode};

use crate::file;

/// What the host says.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum ToGuest {
    /// The first message, sent once.
    Open(Setup),
    /// Starts a program. The one before it has ended.
    Run(Program),
    /// Answers one [`FromGuest::WantStdin`]. No bytes mean end of file.
    Stdin(Vec<u8>),
    /// Answers one [`FromGuest::File`]. Answers come in the order of the requests.
    File(file::Result),
    /// Kills the running program and all that it started. [`FromGuest::Ended`] follows.
    Stop,
}

/// What a guest says.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum FromGuest {
    /// The sandbox is set up.
    Ready,
    /// Bytes that the program wrote to its standard output.
    Stdout(Vec<u8>),
    /// Bytes that the program wrote to its standard error.
    Stderr(Vec<u8>),
    /// Asks for the next piece of standard input. At most one is unanswered, and one that is still
    /// unanswered at [`FromGuest::Ended`] lapses; a late answer to it is dropped.
    WantStdin,
    /// Asks the workspace for something.
    File(file::Request),
    /// The next piece of what the cell runner reports about a [`Program::Python`].
    Report(Vec<u8>),
    /// The program is over, and all its output has been sent.
    Ended(Exit),
}

/// What holds for the whole life of a sandbox.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Setup {
    /// Every variable that programs see.
    pub env: Vec<(String, String)>,
    /// The memory that programs may use together, in bytes.
    pub memory: u64,
    /// The processes and threads that may exist at once.
    pub pids: u32,
    /// The host's clock, as time since the Unix epoch.
    pub now: Duration,
}

/// Something to run, in the workspace, as the job's user.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum Program {
    /// A request for the Python cell runner, which alone reads it.
    Python(Vec<u8>),
    /// A native program, looked up on the job's `PATH`, and its arguments.
    Command(Vec<Vec<u8>>),
}

/// The end of a program.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Exit {
    /// How it ended.
    pub ending: Ending,
    /// The processor time that it and its children used.
    pub cpu: Duration,
    /// The most memory that the sandbox's programs have held, in bytes.
    pub peak_memory: u64,
}

/// How a program ended.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum Ending {
    /// It exited with this status.
    Code(u8),
    /// This signal killed it.
    Signal(u8),
    /// It was killed at the memory limit.
    OutOfMemory,
    /// It was killed by [`ToGuest::Stop`].
    Stopped,
    /// It needs what this tier lacks, for the reason given.
    Escalate(String),
    /// The sandbox itself broke, for the reason given.
    Failed(String),
}
