//! A job's files: grants under a copy-on-write layer, one tree for every tier.
//!
//! [`Grants`] say what the working directory starts with, and what is mounted elsewhere. A [`Workspace`] answers a guest's
//! [file requests](rung_wire::file), lists what changed, and saves that to a folder.
//!
//! The operator's grants and quota are trusted; no request is. Granted files are only ever opened
//! for reading, and the kernel keeps each host path inside its folder and off symbolic links.

#![forbid(unsafe_code)]

mod beneath;
mod changes;
mod content;
mod grants;
mod link_check;
mod lower;
mod mounts;
mod names;
mod news;
mod node;
mod quota;
mod requests;
mod save;
mod store;
mod tree;
mod undo;

pub use changes::{Change, ChangeKind};
pub use grants::{GrantError, Grants};
pub use mounts::Access;
pub use quota::Quota;
pub use save::{SaveError, SaveFailure, Saved};
pub use tree::Workspace;
