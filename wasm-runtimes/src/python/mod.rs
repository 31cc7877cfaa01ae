//! The Python runtime, in two cache entries: the interpreter, which takes minutes, and its snapshot,
//! which depends on wasmtime and on rung's own Python code.

mod compile;
mod layout;
mod snapshot;

use std::fs::File;
use std::path::{Path, PathBuf};

use rung_store::{PathContext, Progress, Result, Store};

const MODULE: &str = "python.cwasm";
const PACK: &str = "python.pack";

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

    /// Opens the compiled module and the pack, in the order that [`Worker::load`](crate::Worker::load)
    /// takes them.
    pub fn open(&self) -> Result<[File; 2]> {
        let open = |name| {
            let path = self.entry.join(name);
            File::open(&path).at("open", &path)
        };
        Ok([open(MODULE)?, open(PACK)?])
    }
}
