//! The bodies of the HTTP API's requests and answers. Their doc comments are the OpenAPI
//! document's.

mod commands;
mod failure;
mod files;
mod jobs;
mod prompts;
mod sessions;
mod stream;

pub use self::commands::{
    CommandInfo, CommandInput, CommandResult, CommandSignal, CommandStarted, Commands, NewCommand,
    TerminalSize, Words,
};
pub use self::failure::{ErrorDetails, Failure};
pub use self::files::{FileDescription, FileType, Listing, MoveFile, NewFolder};
pub use self::jobs::{NewCell, NewFile, NewRun};
pub use self::prompts::{Approval, ApprovalKind, Approvals, Call, Calls, Decision, Reply};
pub use self::sessions::{
    ContextInfo, Fork, NewSession, Restart, Resume, SessionInfo, SessionLanguage, SessionState,
    Sessions, TimeoutChoice,
};
pub use self::stream::StreamEvent;
