//! Builds, caches and instantiates the wasm interpreters.
//!
//! A [`Language`] makes its cache entry: an engine compiled for WASI and on to native code, and
//! its memory after start-up. [`Worker`] runs in a jailed process and serves sandboxes from that
//! entry, speaking [`rung_wire`] to its parent.
//!
//! The compiled module is native code and is trusted, as is the parent. The code inside an instance
//! is not. It reaches no host file: the standard library is a mapped archive, and every other file
//! operation is a request to the parent's workspace.

mod bulk_memory;
mod engine;
mod host;
mod instance;
mod javascript;
mod language;
mod linked;
mod make;
mod native;
mod numpy;
mod pack;
mod python;
mod sandbox;
mod snapshot;
mod split;
mod state;
mod ticker;
pub mod wasi;
mod worker;

pub use language::{Interpreter, Language};
pub use native::Half;
pub use pack::{MAX_BUNDLE, pack_bundle};
pub use state::snapshot_of;
pub use worker::{MAX_MEMORY, Worker, WorkerError};
