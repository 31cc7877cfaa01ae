//! The workspace, driven by requests as a guest drives it.

#![expect(clippy::unwrap_used, clippy::panic, reason = "test helpers fail by panicking")]

mod changes;
mod differential;
mod grants;
mod guest;
mod hostile;
mod quota;
mod save;
mod semantics;
mod undo;
