//! Compiles an interpreter's two modules for this wasmtime and this processor.

use wasmtime::Engine;

use crate::{bulk_memory, engine, split};

/// Why an interpreter cannot be split, compiled or started. It is always a fault of rung's.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct PrepareError(wasmtime::Error);

impl From<wasmtime::Error> for PrepareError {
    fn from(error: wasmtime::Error) -> Self {
        Self(error)
    }
}

/// One of the two modules that an interpreter is [split](crate::split()) into.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ModuleKind {
    /// The code, which imports its memory.
    Code,
    /// The contents of that memory, byte for byte.
    Memory,
}

impl ModuleKind {
    /// Returns the native form of a module, which a [`Worker`](crate::Worker) can map. A memory may
    /// come from anyone, since it has no code.
    pub fn compile(self, portable: &[u8]) -> Result<Vec<u8>, PrepareError> {
        let module = match self {
            Self::Code => bulk_memory::in_pieces(portable)?,
            Self::Memory => split::memory_module(portable)?,
        };
        Ok(Engine::new(&engine::config()?)?.precompile_module(&module)?)
    }
}
