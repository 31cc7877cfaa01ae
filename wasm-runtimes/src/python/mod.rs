//! The Python runtime, in two cache entries: the interpreter, which takes minutes, and its snapshot,
//! which depends on wasmtime and on rung's own Python code.

mod compile;
mod layout;
mod snapshot;

use std::fs;
use std::path::{Path, PathBuf};

use rung_store::{PathContext, Progress, Recipe, Result, Store};

const MODULE: &str = "python.cwasm";
const PACK: &str = "python.pack";
/// What the module was compiled from.
const SOURCE: &str = "python.wasm";

/// Pairs each path with the contents of that file under a folder of this crate.
macro_rules! embed {
    ($folder:literal: $($path:literal),+ $(,)?) => {
        [$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $folder, "/", $path)))),+]
    };
}
use embed;

/// CPython, ready to be mapped by a [`Worker`](crate::Worker).
#[derive(Debug, Clone)]
pub struct Python {
    entry: PathBuf,
}

impl Python {
    /// The runtime, if it has been built.
    pub fn find(store: &Store) -> Result<Option<Self>> {
        Ok(store.find(&snapshot::recipe()?)?.map(|entry| Self { entry }))
    }

    /// The runtime, built first if need be.
    pub fn ensure(store: &Store, progress: &dyn Progress) -> Result<Self> {
        let recipe = snapshot::recipe()?;
        if let Some(entry) = store.find(&recipe)? {
            return Ok(Self { entry });
        }
        let interpreter = store.ensure(&compile::recipe(), progress, compile::make)?;
        let entry = store.ensure(&recipe, progress, |build| snapshot::make(build, &interpreter))?;
        Ok(Self { entry })
    }

    /// The folder that holds CPython's own `test` package, from the interpreter's source.
    pub fn test_suite(store: &Store, progress: &dyn Progress) -> Result<PathBuf> {
        Ok(store.ensure(&compile::recipe(), progress, compile::make)?.join("suite"))
    }

    /// Its cache entry.
    pub fn folder(&self) -> &Path {
        &self.entry
    }

    /// The names of the cache entries that this rung builds the runtime in.
    pub fn entries() -> Result<[String; 2]> {
        Ok([compile::recipe().key(), snapshot::recipe()?.key()])
    }

    /// The portable module and the pack: all that a saved interpreter depends on.
    pub fn portable(&self) -> [PathBuf; 2] {
        [SOURCE, PACK].map(|name| self.entry.join(name))
    }

    /// The module in native code.
    pub fn module(&self) -> PathBuf {
        self.entry.join(MODULE)
    }

    /// The native code for the portable module of another build, which `id` tells from all others.
    pub fn adapt(
        store: &Store,
        progress: &dyn Progress,
        id: &str,
        source: &Path,
    ) -> Result<PathBuf> {
        let recipe = Recipe::new("older", "a paused session's Python", 200);
        let make = |build: &rung_store::Build<'_>| {
            snapshot::make_native(build, fs::read(source).at("read", source)?)
        };
        let recipe = recipe.input(id).input(snapshot::compiler()?);
        Ok(store.ensure(&recipe, progress, make)?.join(MODULE))
    }
}
