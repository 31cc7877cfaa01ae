//! Runs the wasm interpreters, and anyone's WASI program, inside a jailed process.
//!
//! A [`Worker`] maps an interpreter's native code, its memory after start-up and its [`pack`] of
//! files, and serves sandboxes from them, speaking [`rung_wire`] to its parent. This crate knows
//! nothing of the cache: `rung-wasm-recipes` builds those files, with [`split`], [`ModuleKind`] and
//! [`take_snapshot`]. Given [`ShellFiles`], a worker also runs commands, under a small kernel.
//!
//! The compiled module is native code and is trusted, as is the parent. The code inside an instance
//! is not. It reaches no host file: the standard library is a mapped archive, and every other file
//! operation is a request to the parent's workspace.

mod bulk_memory;
mod engine;
mod fingerprint;
mod host;
mod instance;
mod kernel;
mod linked;
mod native;
pub mod pack;
mod page_map;
mod relay;
mod sandbox;
mod snapshot;
mod split;
mod state;
mod ticker;
pub mod wasi;
mod worker;

pub use fingerprint::{compiler_fingerprint, snapshot_fingerprint, without_comments};
pub use kernel::{InterpreterFiles, ProgramFile, ShellFiles};
pub use native::{ModuleKind, PrepareError};
pub use pack::{MAX_BUNDLE, pack_bundle};
pub use snapshot::{load_stack, take_snapshot};
pub use split::{SplitModule, split};
pub use state::snapshot_of;
pub use worker::{MAX_MEMORY, Worker, WorkerError, WorkerFiles};
