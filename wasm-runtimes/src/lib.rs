//! Builds, caches and instantiates the wasm interpreters.
//!
//! [`Python`] makes the cache entry: CPython compiled for WASI, snapshotted after start-up and
//! compiled to native code. [`Worker`] runs in a jailed process and serves sandboxes from that
//! entry, speaking [`rung_wire`] to its parent.
//!
//! The compiled module is native code and is trusted, as is the parent. The code inside an instance
//! is not. It reaches no host file: the standard library is a mapped archive, and every other file
//! operation is a request to the parent's workspace.

mod engine;
mod host;
mod instance;
mod pack;
mod python;
mod sandbox;
mod state;
mod ticker;
mod worker;

pub use python::Python;
pub use worker::{MAX_MEMORY, Worker, WorkerError};
