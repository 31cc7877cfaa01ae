//! Anyone's WASI command: a preview 1 module or a preview 2 component.
//!
//! Nothing here is trusted. [`compile`] reads hostile bytes, so what it returns may be any native
//! code, and [`serve`] runs that. Each belongs in a jailed process that has this one program.

mod compile;
mod run;

use std::hash::{DefaultHasher, Hash, Hasher};

use wasmtime::component::Component;
use wasmtime::{Engine, InstancePre, Module, Result, WasmBacktraceDetails};
use wasmtime_wasi::p2::bindings::CommandPre;

pub use self::compile::{Refusal, compile};
pub use self::run::serve;
use crate::WorkerError;
use crate::host::Command;

/// The native stack of a program's code, as large as Linux gives.
const STACK: usize = 8 << 20;
const TRACEBACK_FRAMES: usize = 20;

enum Compiled {
    Module(Module),
    Component(Component),
}

/// A program that has been given its imports.
enum Linked {
    Module(InstancePre<Command>),
    Component(CommandPre<Command>),
}

fn engine() -> Result<Engine> {
    let mut config = crate::engine::config()?;
    config
        .max_wasm_stack(STACK)
        // Else a few scattered bytes of data would make a large image.
        .memory_guaranteed_dense_image_size(16 << 20)
        .wasm_memory64(false)
        .wasm_exceptions(false)
        .gc_support(false)
        .wasm_backtrace_max_frames(TRACEBACK_FRAMES.try_into().ok())
        .wasm_backtrace_details(WasmBacktraceDetails::Disable);
    Engine::new(&config)
}

/// Returns a cache key's input, which changes whenever a compiled program would: with wasmtime, its
/// settings or the processor's level.
pub fn compiler_fingerprint() -> std::result::Result<[u8; 8], WorkerError> {
    let mut hasher = DefaultHasher::new();
    engine().map_err(WorkerError::Load)?.precompile_compatibility_hash().hash(&mut hasher);
    Ok(hasher.finish().to_le_bytes())
}
