//! Requests, results, events and errors, as plain data.
//!
//! The command, the policy file, the server and its OpenAPI document all use these types. The crate
//! does no I/O and depends on no other part of rung. The serde names are a public format: clients
//! read them, and paused sessions store some of them.

#![forbid(unsafe_code)]

mod display;
mod errno;
mod error;
mod event;
mod hint;
pub mod http;
mod id;
mod language;
mod limit;
mod need;
mod policy;
mod result;
mod size;
mod status;
mod tier;
mod time;

pub use self::display::DisplayDetails;
pub use self::errno::Errno;
pub use self::error::{Doing, Error, ErrorCode, Result};
pub use self::event::{Escalation, Event, Means, Moved, When};
pub use self::hint::{CommandHint, Hint};
pub use self::id::Id;
pub use self::language::Language;
pub use self::limit::{Limit, LimitValue};
pub use self::need::Need;
pub use self::policy::{ApprovalMode, PackageAccess, PolicyPatch, Secret, Size, TierChoice, Time};
pub use self::result::{FileChange, FileChangeKind, JobError, RunResult, RunUsage};
pub use self::size::ByteSize;
pub use self::status::Status;
pub use self::tier::{Backend, TierName};
pub use self::time::parse_duration;
