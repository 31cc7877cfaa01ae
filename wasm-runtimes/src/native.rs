//! Compiles an interpreter's two halves for this wasmtime and this processor.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use rung_store::{Build, Error, Part, PathContext, Progress, Recipe, Result, Store};
use wasmtime::Engine;

use crate::{bulk_memory, engine, split};

/// One half of an interpreter.
#[derive(Debug, Clone, Copy)]
pub enum Half {
    /// A module that imports its memory.
    Code,
    /// That memory, byte for byte.
    Memory,
}

impl Half {
    /// What a [`Worker`](crate::Worker) can map. A memory may come from anyone, since it has no code.
    pub fn compile(self, portable: &[u8]) -> Result<Vec<u8>> {
        let compile = |wasm: &[u8]| Engine::new(&engine::config()?)?.precompile_module(wasm);
        match self {
            Self::Code => bulk_memory::in_pieces(portable).and_then(|module| compile(&module)),
            Self::Memory => split::holding(portable).and_then(|module| compile(&module)),
        }
        .map_err(failed)
    }

    /// The same for another build's, which a paused session has kept. It is cached.
    pub fn adapt(self, store: &Store, progress: &dyn Progress, part: &Part) -> Result<PathBuf> {
        let recipe = Recipe::new("older", "a paused session's interpreter", 200);
        let make = |build: &Build<'_>| self.make(build, part.path(), &build.out().join("native"));
        let recipe = recipe.input(part.id()).input(compiler()?);
        Ok(store.ensure(&recipe, progress, make)?.join("native"))
    }

    pub(crate) fn make(self, build: &Build<'_>, portable: &Path, native: &Path) -> Result<()> {
        let portable = fs::read(portable).at("read", portable)?;
        if matches!(self, Self::Code) {
            build.step("compiling to native code")?;
        }
        build.write(native, build.compute(move || self.compile(&portable))??)
    }
}

/// Covers wasmtime's version and settings, the processor's level, and what is done to the code first.
pub fn compiler() -> Result<[u8; 8]> {
    let mut compiler = DefaultHasher::new();
    let engine = engine::config().and_then(|config| Engine::new(&config)).map_err(failed)?;
    engine.precompile_compatibility_hash().hash(&mut compiler);
    include_str!("bulk_memory.rs").hash(&mut compiler);
    Ok(compiler.finish().to_le_bytes())
}

pub fn failed(error: wasmtime::Error) -> Error {
    Error::Recipe {
        message: format!("cannot prepare the wasm tier: {error:#}"),
        hint: "this is a fault in rung; until it is fixed, use --tier vm".into(),
    }
}
