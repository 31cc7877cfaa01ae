//! A job's files: grants under a copy-on-write layer, one tree for every tier.
//!
//! [`Grants`] say what the working directory starts with, and what is mounted elsewhere. A
//! [`Workspace`] answers a guest's [file requests](rung_wire::file), lists what changed, and saves
//! that to a folder. It can be forked, and written to a stream for a later process to go on with.
//!
//! The operator's grants and quota are trusted; no request is. Granted files are only ever opened
//! for reading, and the kernel keeps each host path inside its folder and off symbolic links.

#![forbid(unsafe_code)]

mod applied;
mod apply;
mod beneath;
mod catch_up;
mod changes;
mod content;
mod extents;
mod fork;
mod grants;
mod kept;
mod link_check;
mod lower;
mod mounts;
mod names;
mod news;
mod node;
mod pool;
mod quota;
mod requests;
mod rescue;
mod save;
mod store;
mod stream;
mod tree;
mod undo;
mod version;
mod walk;

pub use changes::{Change, ChangeKind};
pub use grants::{GrantError, Grants};
pub use mounts::Access;
pub use quota::Quota;
pub use save::{SaveError, SaveFailure, Saved};
pub use stream::LoadError;
pub use tree::Workspace;
