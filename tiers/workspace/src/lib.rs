//! A job's files: grants under a copy-on-write layer, one tree for every tier.
//!
//! [`Grants`] say what the working directory starts with, what is mounted elsewhere, and what is
//! hidden. A [`Workspace`] answers a guest's [file requests](rung_wire::file), shows what changed,
//! and saves that to a folder or applies it to its mounts, which a [`Journal`] can undo. It can be
//! forked, rolled back, and written to a stream for a later process to go on with.
//!
//! The operator's grants, quota and journal are trusted; no request is. Granted files are only ever
//! opened for reading, and the kernel keeps each host path inside its folder and off symbolic
//! links.

#![forbid(unsafe_code)]

mod applied;
mod apply;
mod aside;
mod base_copy;
mod batch;
mod beneath;
mod catch_up;
mod changes;
mod checkpoints;
mod conflicts;
mod content;
mod databases;
mod dependents;
mod diff;
mod extents;
mod flush;
mod fork;
mod git;
mod granted_files;
mod grants;
mod hidden;
mod hunks;
mod journal;
mod leaf;
mod link_check;
mod listing;
mod lower;
mod mounts;
mod names;
mod node;
mod observations;
mod paths;
mod pool;
mod quota;
mod read_ahead;
mod rebase;
mod refresh;
mod replaced;
mod replay;
mod reported;
mod requests;
mod restore;
mod rewrites;
mod save;
mod seek;
mod sharing;
mod staging;
mod stamp;
mod store;
mod stream;
mod tree;
mod undo;
mod version;
mod virtual_environments;
mod walk;

pub use apply::Applied;
pub use changes::{Change, ChangeKind};
pub use checkpoints::CheckpointError;
pub use granted_files::{GrantedFile, Search};
pub use grants::{GrantError, Grants};
pub use journal::{ApplyError, Journal, Retention, UndoRecord};
pub use mounts::Access;
pub use paths::{DetachedFile, PathError};
pub use quota::Quota;
pub use replay::OpenFile;
pub use save::{OutFolder, SaveError, SaveFailure, Saved, SavedOut};
pub use stream::LoadError;
pub use tree::Workspace;
