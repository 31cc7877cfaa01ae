//! The workspace, driven by requests as a guest drives it.

#![expect(clippy::unwrap_used, clippy::panic, reason = "test helpers fail by panicking")]

mod apply;
mod changes;
mod checkpoints;
mod conflicts;
mod diff;
mod differential;
mod fork;
mod git;
mod grants;
mod guest;
mod hidden;
mod host;
mod hostile;
mod journal;
mod kills;
mod logged;
mod pause;
mod quota;
mod read_ahead;
mod refresh;
mod save;
mod semantics;
mod sharing;
mod special;
mod stream;
mod undo;
