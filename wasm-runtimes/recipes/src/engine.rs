//! The language engines that rung compiles for WASI.

use std::path::PathBuf;

use rung_store::{Progress, Recipe, Result, Store};

use crate::{javascript, python};

/// A language's engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Engine {
    /// CPython.
    Python,
    /// QuickJS, with a library that stands in for node's.
    JavaScript,
}

impl Engine {
    /// Returns the cache entry of the compiled engine, which is built first if need be. Python's has
    /// CPython's own tests, in `suite`.
    pub fn ensure(self, store: &Store, progress: &dyn Progress) -> Result<PathBuf> {
        store.ensure(&self.recipe(), progress, |build| match self {
            Self::Python => python::compile::make(build),
            Self::JavaScript => javascript::make_engine(build),
        })
    }

    pub(crate) fn recipe(self) -> Recipe {
        match self {
            Self::Python => python::compile::recipe(),
            Self::JavaScript => javascript::engine_recipe(),
        }
    }

    /// The name of the module in the engine's entry.
    pub(crate) fn module(self) -> &'static str {
        match self {
            Self::Python => "python.wasm",
            Self::JavaScript => "quickjs.wasm",
        }
    }

    /// The stem of the file names in a runtime's entry.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::JavaScript => "javascript",
        }
    }
}
