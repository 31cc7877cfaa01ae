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
//! Closing the stream ends the sandbox, unless it is a VM that has been parked:
//!
//! ```text
//! Park               ->
//!                    <-     Parked, after which the machine can be saved
//! a greeting, a new channel and a new stream
//! Wake               ->
//! Open(setup)        ->     unless the same job goes on
//! ```
//!
//! A further [context](crate::agent::AgentRequest::OpenContext) in a Linux sandbox has a stream of
//! its own, on which programs are run in the same way.

use std::time::Duration;

use bincode::{Decode, Encode};

use crate::{LinuxState, Need, file};

/// What the host says.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum ToGuest {
    /// Sets the sandbox up. Sent again, it changes the limits, adds mounts and starts a new input.
    Open(Setup),
    /// Lets a VM's programs run, after setting its clock and reseeding its kernel.
    Wake {
        /// The time since the Unix epoch.
        now: Duration,
        /// Entropy that no other machine has been given.
        seed: [u8; 32],
    },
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
    /// Between programs: makes a VM freeze its processes, write out its disk and wait for a greeting.
    Park,
    /// Resizes the running program's terminal.
    Resize(Window),
    /// Asks for [`FromGuest::Cpu`]. There is no answer if the program has ended.
    Measure,
    /// Between programs: the workspace has changed, so nothing that is cached of it holds.
    Forget,
    /// Answers the [`FromGuest::Call`] that has this number.
    Result(u32, Vec<u8>),
    /// Between programs, to a wasm sandbox: what its session's Linux sandbox has of its own. It
    /// replaces the state that was sent before.
    LinuxState(LinuxState),
    /// During a further context's program, if its agent has said [`FromGuest::Ready`] on the stream: lets
    /// the program outlast the stream. [`FromGuest::Parked`] is then the last that is said of it. A
    /// [`ToGuest::Run`] on a later stream waits for its end.
    Detach,
    /// On a further context's new stream: goes on with the program that was detached.
    Attach,
    /// Between programs, to a wasm sandbox: the absolute path at which its next command starts.
    Folder(String),
    /// Between programs, to a wasm sandbox: the process id of its next command. Its children count up
    /// from there.
    Pid(u32),
    /// Between programs, to a wasm sandbox: the processors that its programs are told of, if not one.
    Cpus(u8),
    /// Between programs, to a wasm sandbox: the release and the version of the kernel that its job
    /// would climb to.
    KernelNames([String; 2]),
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
    /// Answers [`ToGuest::Park`]. File requests that are unanswered now are made again later.
    Parked,
    /// Withdraws a [`FromGuest::WantStdin`], which may have crossed the interrupt that ended the read.
    WantNoStdin,
    /// The processor time of the running program so far.
    Cpu(Duration),
    /// The path and the arguments of a program that is being executed, if [`Setup::trace`] is on.
    Executed(Vec<Vec<u8>>),
    /// A wasm sandbox's numbered call to one of the host's tools. A VM's goes to the gateway.
    Call(u32, Vec<u8>),
    /// So many more bytes of the last piece of input have been read. A [`FromGuest::WantStdin`] stands
    /// for all the rest of it.
    StdinRead(u32),
    /// What a wasm program lacks. It comes just before [`Ending::Escalate`].
    Need(Need),
}

/// A terminal's size, in characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub struct Window {
    /// The height.
    pub rows: u16,
    /// The width.
    pub columns: u16,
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
    /// The descriptors that one process may hold.
    pub open_files: u32,
    /// A certificate authority to trust, in PEM, or nothing.
    pub authority: String,
    /// Whether to tell of each program that is executed.
    pub trace: bool,
}

impl Setup {
    /// Where programs start: the working directory's second path, if it has one.
    pub fn folder(&self) -> &str {
        let own = self.mounts.iter().rfind(|mount| mount.root == file::NodeId::WORKSPACE);
        own.map_or(crate::layout::WORKSPACE, |mount| &mount.path)
    }
}

/// One tree of the workspace, and where programs find it.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Mount {
    /// An absolute path without `.`, `..` or a doubled or final slash.
    pub path: String,
    /// The top of the tree. The working directory's may have a second path.
    pub root: file::NodeId,
    /// Whether programs may change the tree.
    pub writable: bool,
}

/// Something to run, in the workspace, as the job's user.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum Program {
    /// A request for the Python cell runner, which alone reads it.
    Python(Vec<u8>),
    /// A request for a Python that stays. After any ending but [`Ending::Returned`], a
    /// VM starts a new one, and a wasm sandbox is good only for [`Program::Rewind`].
    Cell(Vec<u8>),
    /// Takes a wasm interpreter back to the end of the last cell that returned.
    Rewind,
    /// A program, looked up on the job's `PATH`, and its arguments.
    Command(Vec<Vec<u8>>),
    /// A native program on a terminal. All of its output is [`FromGuest::Stdout`].
    Terminal(Vec<Vec<u8>>, Window),
    /// A native program, as root and in `/`. No job's code is run so.
    Privileged(Vec<Vec<u8>>),
    /// A request for a VM's interpreter, which then waits in `/` for the first job's own.
    Prestart(Vec<u8>),
    /// Makes a wasm sandbox report its interpreter's state, as the record `state`.
    Save,
    /// A piece of a state from [`Program::Save`]. The empty piece ends it, and puts it in place.
    Load(Vec<u8>),
    /// Makes an agent mount the job's folders, so that [agent requests](crate::agent) work.
    Nothing,
    /// node's command line, and a request for the script that node loads first. Wasm's interpreter
    /// takes only the request.
    JavaScript(Vec<Vec<u8>>, Vec<u8>),
    /// A command line that starts an interpreter which stays, and a request for it.
    CellOf(Vec<Vec<u8>>, Vec<u8>),
    /// Makes an agent kill this context's interpreter, and all that it started.
    EndContext,
    /// Makes an agent copy the workspace's [`/tmp`](file::NodeId::TMP) into its own.
    ImportTmp,
    /// Ends this context's interpreter, and gives the next one a `/tmp` and mounts of its own. The
    /// file requests for those mounts come on the context's stream, which must not be the first.
    BeginReplay,
    /// Shows the interpreter the sandbox's real files, after [`Program::BeginReplay`].
    EndReplay,
    /// Asks a wasm sandbox whether its interpreter has an SQLite database open. It ends in
    /// [`Ending::Returned`], with 1 if it may have, else 0.
    FindDatabases,
    /// Makes a wasm sandbox report which nodes its interpreter has open, as the record `open_files`.
    FindOpenFiles,
    /// A [`Program::Command`] whose standard input is `/dev/null`. It is only for a new sandbox, since
    /// a paused VM's agent may not know it.
    CommandWithoutInput(Vec<Vec<u8>>),
}

/// The first record of a request for work that has no input. An older runner passes over it.
const NO_INPUT: &[u8] = b"no_input 0\n";

impl Program {
    /// Whether the program is a cell, whose interpreter stays and may outlive an interrupt.
    pub fn is_cell(&self) -> bool {
        matches!(self, Self::Cell(_) | Self::CellOf(..))
    }

    /// Tells the program's runner, if it has one, that its standard input is to be `/dev/null`.
    pub fn declare_no_input(&mut self) {
        if let Self::Python(request)
        | Self::Cell(request)
        | Self::JavaScript(_, request)
        | Self::CellOf(_, request) = self
        {
            request.splice(..0, NO_INPUT.iter().copied());
        }
    }

    /// Whether [`declare_no_input`](Self::declare_no_input) was the last to change the request.
    pub fn declares_no_input(&self) -> bool {
        matches!(
            self,
            Self::Python(request)
            | Self::Cell(request)
            | Self::JavaScript(_, request)
            | Self::CellOf(_, request) if request.starts_with(NO_INPUT)
        )
    }
}

/// The end of a program.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Exit {
    /// How the program ended.
    pub ending: Ending,
    /// The processor time that the program and its children used.
    pub cpu: Duration,
    /// The most memory that the sandbox's programs have held, in bytes.
    pub peak_memory: u64,
}

/// How a program ended.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum Ending {
    /// The program exited with this status.
    Code(u8),
    /// A cell is over, with this status, and its interpreter waits for the next.
    Returned(u8),
    /// This signal killed the program.
    Signal(u8),
    /// The program was killed at the memory limit.
    OutOfMemory,
    /// The program was killed by [`ToGuest::Stop`].
    Stopped,
    /// The program needs what this tier lacks, for the reason given.
    Escalate(String),
    /// The sandbox itself broke, for the reason given.
    Failed(String),
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn bytes(message: impl Encode) -> String {
        let encoded = bincode::encode_to_vec(message, bincode::config::standard()).unwrap();
        encoded.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    #[test]
    fn what_a_paused_vm_says_and_hears_keeps_its_encoding() {
        let mount = Mount { path: "/m".into(), root: file::NodeId(3), writable: true };
        let env = vec![("A".into(), "b".into())];
        let setup = Setup {
            env,
            memory: 7,
            pids: 8,
            mounts: vec![mount],
            lazy_input: true,
            open_files: 9,
            authority: "c".into(),
            trace: true,
        };
        assert_eq!(bytes(ToGuest::Open(setup)), "000101410162070801022f6d03010109016301");
        let wake = ToGuest::Wake { now: Duration::new(5, 6), seed: [0; 32] };
        assert_eq!(bytes(wake), format!("010506{}", "00".repeat(32)));
        let missing = ToGuest::File(Err(file::Errno::NotFound));
        let said = [ToGuest::Run(Program::Cell(vec![9])), ToGuest::Stdin(vec![9]), missing];
        assert_eq!(said.map(bytes), ["02010109", "030109", "040101"]);
        assert_eq!(
            [ToGuest::Interrupt, ToGuest::Stop, ToGuest::Park].map(bytes),
            ["05", "06", "07"]
        );
        assert_eq!([ToGuest::Measure, ToGuest::Forget].map(bytes), ["09", "0a"]);
        let told = [FromGuest::Cpu(Duration::new(1, 2)), FromGuest::Executed(vec![vec![9]])];
        assert_eq!(told.map(bytes), ["0a0102", "0b010109"]);

        let exit = Exit { ending: Ending::Returned(1), cpu: Duration::new(2, 3), peak_memory: 4 };
        let heard =
            [FromGuest::File(file::Request::Space), FromGuest::Ended(exit), FromGuest::Parked];
        assert_eq!(heard.map(bytes), ["0410", "070101020304", "08"]);
    }
}
