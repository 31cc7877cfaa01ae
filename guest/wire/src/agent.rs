//! Agent requests: commands, further contexts, files, and connections to a sandbox's ports.
//!
//! The host opens a stream for each, and sends one [`AgentRequest`]. Commands, their output and
//! interpreters belong to the agent, so they outlast a stream, and a machine's being saved.
//!
//! An agent that is older than a request closes the stream without an answer.

pub mod long_script;
pub mod tmp;

use std::time::Duration;

use bincode::{Decode, Encode};

use crate::file::Timestamp;
use crate::{Ending, LinuxState, Window};

/// The streams that a channel to an agent may have, of every kind.
pub const MAX_STREAMS: usize = 128;
/// The agent requests that may be under way at once, apart from open contexts.
pub const MAX_REQUESTS: usize = 48;
/// Starts the label of a command that stands in for a context, under an agent that has none.
pub const CONTEXT_LABEL_PREFIX: &str = "rung-context:";
/// The most bytes of a file or of input that one request carries.
pub const MAX_PIECE: usize = 1 << 20;
/// The most entries of a folder that are listed.
pub const MAX_LISTED: usize = 50_000;
/// Linux's `ESTALE`, with which a download fails if the file was written meanwhile.
pub const STALE: i32 = 116;
/// Starts the name that an upload has until it is renamed into place.
pub const UPLOAD_PREFIX: &str = ".rung-upload-";

/// The name of an upload that is being written. It tells a watcher whether the file will be new.
pub fn upload_name(is_new: bool, number: u64) -> String {
    format!("{UPLOAD_PREFIX}{}{number:x}", if is_new { "new-" } else { "" })
}

/// What the host asks. Each gets one [`Report`], unless it says otherwise.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum AgentRequest {
    /// Returns [`Report::Started`], and then goes on as [`AgentRequest::Follow`] from the start.
    Start(Command),
    /// For a command's process id, returns [`Report::Started`], each [`Report::Output`] from a
    /// position or else from now, and then [`Report::Exited`].
    Follow(u32, Option<u64>),
    /// Returns [`Report::Commands`].
    Commands,
    /// Writes to a command's input. No bytes close it.
    Input(u32, Vec<u8>),
    /// Sends a signal to a command's process group.
    Signal(u32, u8),
    /// Resizes a command's terminal.
    Resize(u32, Window),
    /// Connects to a port of the loopback interface. After [`Report::Done`] the stream is plain bytes.
    Connect(u16),
    /// Returns [`Report::Path`].
    Path(PathRequest),
    /// Returns [`Report::Usage`].
    Usage,
    /// Returns [`Report::Size`], that many bytes in [`Report::Piece`]s, and then [`Report::Done`] if they
    /// were one version of the file.
    Download {
        /// An absolute path.
        path: String,
        /// Whether to act as root, which only a VM allows.
        as_root: bool,
    },
    /// Returns [`Report::WantPiece`] until it has all the bytes, and then [`Report::Done`].
    Upload(Upload),
    /// The answer to [`Report::WantPiece`], on the same stream.
    Piece(Vec<u8>),
    /// Makes the stream that of a context. After [`Report::Done`] it carries
    /// [`ToGuest`](crate::ToGuest) and [`FromGuest`](crate::FromGuest), without the messages that
    /// concern the whole sandbox. File requests stay on the sandbox's first stream.
    ///
    /// Closing the stream interrupts a running cell, and keeps the interpreter.
    OpenContext(ContextOptions),
    /// Returns [`Report::State`].
    Inspect,
    /// Makes running processes see what the host has changed in the workspace.
    Refresh,
    /// Returns [`Report::Tmp`], without the contents of the paths that still have these versions.
    ReadTmp(Vec<(Vec<u8>, tmp::Version)>),
    /// Makes these changes in `/tmp`, as the job's user.
    WriteTmp(tmp::Changes),
}

/// Which context to open, and how its interpreters start.
#[derive(Debug, Clone, Default, PartialEq, Eq, Encode, Decode)]
pub struct ContextOptions {
    /// Names the context, which is made if it is new.
    pub id: String,
    /// Where an interpreter starts, from the working directory.
    pub folder: Option<String>,
    /// Whether an interpreter runs as root, which only a VM allows.
    pub as_root: bool,
}

/// [`Action::Replace`], with bytes for the new file. If the stream closes early, nothing changes.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Upload {
    /// An absolute path.
    pub path: String,
    /// Whether to act as root, which only a VM allows.
    pub as_root: bool,
    /// The length of the whole file.
    pub size: u64,
    /// The file's first [`MAX_PIECE`] bytes.
    pub start: Vec<u8>,
}

/// A program that runs beside a session's cells, under the same limits.
#[derive(Debug, Clone, Default, PartialEq, Eq, Encode, Decode)]
pub struct Command {
    /// The program, which is looked up on the `PATH`, and its arguments.
    pub words: Vec<String>,
    /// Variables on top of the job's.
    pub env: Vec<(String, String)>,
    /// Where the command starts, from the working directory.
    pub folder: Option<String>,
    /// The size of a terminal to run it on. All of its output is then standard output.
    pub terminal: Option<Window>,
    /// Whether the command's input stays open. On a terminal it always does.
    pub has_input: bool,
    /// Whether the command runs as root, which only a VM allows.
    pub as_root: bool,
    /// How long the command may run before its process group is killed.
    pub timeout: Option<Duration>,
    /// A text of the caller's, by which it can find the command in a list.
    pub label: String,
}

/// A command that is running, or that was one of the last to end.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Listed {
    /// The command's process id.
    pub pid: u32,
    /// What the command was started with. A [long script](long_script) is cut short.
    pub command: Command,
    /// How the command ended, if it has.
    pub ending: Option<Ending>,
}

/// Something to do at a path, as the job's user.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct PathRequest {
    /// An absolute path.
    pub path: String,
    /// What to do.
    pub action: Action,
    /// Whether to do it as root instead, which only a VM allows.
    pub as_root: bool,
}

/// What a [`PathRequest`] does at its path.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum Action {
    /// Returns [`PathReply::Entry`].
    Stat,
    /// Returns a folder's [`PathReply::Entries`], by name.
    List,
    /// Returns [`MAX_PIECE`] bytes from an offset as [`PathReply::Data`], or fewer at the end.
    Read(u64),
    /// Writes at an offset. At zero it first makes or empties the file, and makes the folders above.
    Write(u64, Vec<u8>),
    /// Makes a folder where nothing is, and the folders above it.
    MakeFolder,
    /// Removes an entry and all that is in it.
    Remove,
    /// Moves an entry to this absolute path, and makes the folders above that.
    Rename(String),
    /// Puts a new, empty file at the path, or where a link there leads, and makes the folders above.
    /// It has the mode of any old file, which stays as it is for whoever has it open.
    Replace,
}

impl Action {
    /// Whether the action changes anything.
    pub fn writes(&self) -> bool {
        !matches!(self, Self::Stat | Self::List | Self::Read(_))
    }
}

/// What an [`Action`] returns.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum PathReply {
    /// There is nothing to tell.
    Done,
    /// What is at the path.
    Entry(FileInfo),
    /// What is in the folder.
    Entries(Vec<FileInfo>),
    /// Bytes.
    Data(Vec<u8>),
}

/// One entry of a folder. A link is described by what it leads to, if that exists.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct FileInfo {
    /// The entry's own name, with U+FFFD for what is not UTF-8.
    pub name: String,
    /// What the entry is.
    pub kind: FileKind,
    /// The length in bytes.
    pub size: u64,
    /// The permission bits.
    pub mode: u16,
    /// When the contents last changed.
    pub modified: Timestamp,
    /// The owner's user id.
    pub owner: u32,
    /// The group's id.
    pub group: u32,
    /// The target, if the entry is a symbolic link.
    pub link: Option<String>,
}

/// What kind of entry a [`FileInfo`] describes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub enum FileKind {
    /// A regular file.
    File,
    /// A directory.
    Folder,
    /// A device, a pipe, a socket, or a link that leads nowhere.
    Other,
}

/// What a sandbox's programs use.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub struct Gauges {
    /// The programs' processor time so far.
    pub cpu: Duration,
    /// The bytes of memory that the programs hold.
    pub memory: u64,
}

/// What an agent says about a request.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub enum Report {
    /// The request is done.
    Done,
    /// The request failed with this error number of Linux's, and these words if they say more.
    Refused(i32, String),
    /// A command's process id, and the position from which its output follows.
    Started(u32, u64),
    /// A piece of a command's output.
    Output(Output),
    /// A command is over, and all its output has been sent.
    Exited(Ending),
    /// The commands, in the order in which they started.
    Commands(Vec<Listed>),
    /// The result of an [`Action`].
    Path(PathReply),
    /// What the sandbox's programs use.
    Usage(Gauges),
    /// The bytes that a download will have.
    Size(u64),
    /// [`MAX_PIECE`] bytes of a download, or fewer at its end.
    Piece(Vec<u8>),
    /// An upload is ready for its next [`AgentRequest::Piece`].
    WantPiece,
    /// What the sandbox has of its own.
    State(LinuxState),
    /// All that is below `/tmp`, each entry after its folder. `None` if that is not [small and plain](tmp).
    Tmp(Option<Vec<tmp::Entry>>),
}

/// A piece of a command's output.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Output {
    /// The bytes that the command had written before, to both streams together.
    pub position: u64,
    /// Whether this went to standard error.
    pub is_stderr: bool,
    /// What the command wrote.
    pub bytes: Vec<u8>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::tests::bytes;

    #[test]
    fn what_a_paused_vm_says_and_hears_keeps_its_encoding() {
        let command = Command {
            words: vec!["a".into()],
            env: vec![("B".into(), "c".into())],
            folder: Some("d".into()),
            terminal: Some(Window { rows: 2, columns: 3 }),
            has_input: true,
            as_root: false,
            timeout: Some(Duration::new(4, 5)),
            label: "e".into(),
        };
        let write =
            PathRequest { path: "/".into(), action: Action::Write(6, vec![7]), as_root: true };
        assert_eq!(
            [
                AgentRequest::Start(command),
                AgentRequest::Follow(1, Some(2)),
                AgentRequest::Path(write),
                AgentRequest::Usage
            ]
            .map(bytes),
            ["00010161010142016301016401020301000104050165", "01010102", "07012f0306010701", "08"]
        );
        let info = FileInfo {
            name: "a".into(),
            kind: FileKind::Folder,
            size: 2,
            mode: 3,
            modified: Timestamp(2),
            owner: 5,
            group: 6,
            link: None,
        };
        let output = Output { position: 1, is_stderr: true, bytes: vec![9] };
        assert_eq!(
            [Report::Started(1, 2), Report::Output(output), Report::Path(PathReply::Entry(info))]
                .map(bytes),
            ["020102", "0301010109", "0601016101020304050600"]
        );
    }
}
