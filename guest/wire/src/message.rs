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
    /// Gives a guest that has a clock of its own the time since the Unix epoch.
    SetClock(Duration),
    /// Starts a program. The one before it has ended.
    Run(Program),
    /// Answers one [`FromGuest::WantStdin`]. No bytes mean end of file.
    Stdin(Vec<u8>),
    /// Answers one [`FromGuest::File`]. Answers come in the order of the requests.
    File(file::Result),
    /// Does to the running program what Ctrl-C would.
    Interrupt,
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
    /// Asks for the next piece of standard input. One that is unanswered at an interrupt or at
    /// [`FromGuest::Ended`] lapses. A late answer is kept for as long as the interpreter stays.
    WantStdin,
    /// Asks the workspace for something.
    File(file::Request),
    /// The next piece of what the cell runner reports about a request.
    Report(Vec<u8>),
    /// The next piece of the record of clocks and entropy with which a program can be rerun.
    Readings(Vec<u8>),
    /// The program is over, and all its output has been sent.
    Ended(Exit),
}

/// What holds for the whole life of a sandbox.
#[derive(Debug, Clone, Default, PartialEq, Eq, Encode, Decode)]
pub struct Setup {
    /// Every variable that programs see.
    pub env: Vec<(String, String)>,
    /// The memory that programs may use together, in bytes.
    pub memory: u64,
    /// The processes and threads that may exist at once.
    pub pids: u32,
    /// The granted folders that have paths of their own.
    pub mounts: Vec<Mount>,
    /// Whether to ask for input only once a program waits for it, as a terminal's must be.
    pub lazy_input: bool,
}

/// One tree of the workspace, and where programs find it.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Mount {
    /// An absolute path without `.`, `..` or a doubled or final slash.
    pub path: String,
    /// The top of the tree.
    pub root: file::NodeId,
    /// Whether programs may change it.
    pub writable: bool,
}

/// Something to run, in the workspace, as the job's user.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum Program {
    /// A request for the Python cell runner, which alone reads it.
    Python(Vec<u8>),
    /// Such a request, for an interpreter that stays. After any ending but [`Ending::Returned`], a
    /// VM starts a new one, and a wasm sandbox is good only for [`Program::Rewind`].
    Cell(Vec<u8>),
    /// Takes a wasm interpreter back to the end of the last cell that returned.
    Rewind,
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
    /// A cell is over, with this status, and its interpreter waits for the next.
    Returned(u8),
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
