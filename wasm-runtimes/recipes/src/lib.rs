//! Builds the wasm interpreters, their native packages and the [`shell`], and keeps them in the cache.
//!
//! A [`RuntimeKey`] names one runtime: an [`Engine`] alone, or the data pack, which is Python linked
//! with every [`NativePackage`]. Building it makes these cache entries, each from those before it:
//!
//! 1. the engine, compiled from C for WASI;
//! 2. each package's object files, and then one module that links them all with the engine;
//! 3. that module's native code, which depends on wasmtime and the processor;
//! 4. the [`BuiltRuntime`]: the memory after start-up, which depends on rung's own Python or
//!    JavaScript, beside all else that a worker maps. Python's also maps the pack of the default
//!    environment's pure packages, which has an entry of its own. The data pack has a memory for each
//!    [`Stack`].
//!
//! The sources come from Debian's signed archive, or are checked against a hash, and are trusted.

#![forbid(unsafe_code)]

mod engine;
mod javascript;
mod make;
mod native;
mod packages;
mod python;
mod runtime;
pub mod shell;

pub use engine::Engine;
pub use native::{ensure_native, prepare_failed};
pub use packages::{NativePackage, native_needs};
pub use python::stack::Stack;
pub use runtime::{BuiltRuntime, RuntimeFile, RuntimeKey};
