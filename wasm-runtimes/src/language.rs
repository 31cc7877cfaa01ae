//! A language's two cache entries: its engine, which is compiled from C, and the snapshot of that,
//! which depends on wasmtime and on rung's own code in the language.

use std::fs;
use std::path::{Path, PathBuf};

use rung_store::{Build, PathContext, Progress, Recipe, Result, Store};
use rung_wire::layout::ENVIRONMENT;

use crate::{javascript, python, snapshot};

/// How to build one language's [`Interpreter`].
#[derive(Clone, Copy)]
pub struct Language {
    /// Names its entry, and the files in it.
    pub(crate) name: &'static str,
    pub(crate) engine_recipe: fn() -> Recipe,
    pub(crate) make_engine: fn(&Build<'_>) -> Result<()>,
    /// What the snapshot depends on, beside the engine and what all languages share.
    pub(crate) recipe: fn() -> Recipe,
    /// Given the engine's entry, writes the pack to the second path and gives the started module.
    pub(crate) start: fn(&Build<'_>, &Path, &Path) -> Result<Vec<u8>>,
}

/// A language, ready to be mapped by a [`Worker`](crate::Worker).
#[derive(Debug, Clone)]
pub struct Interpreter {
    name: &'static str,
    entry: PathBuf,
}

impl Language {
    /// CPython.
    pub const PYTHON: Self = python::LANGUAGE;
    /// QuickJS, with a library that stands in for node's.
    pub const JAVASCRIPT: Self = javascript::LANGUAGE;
    /// Every language.
    pub const ALL: [Self; 2] = [Self::PYTHON, Self::JAVASCRIPT];

    /// The interpreter, if it has been built.
    pub fn find(self, store: &Store) -> Result<Option<Interpreter>> {
        Ok(store.find(&self.whole_recipe()?)?.map(|entry| self.at(entry)))
    }

    /// The interpreter, built first if need be.
    pub fn ensure(self, store: &Store, progress: &dyn Progress) -> Result<Interpreter> {
        if let Some(found) = self.find(store)? {
            return Ok(found);
        }
        let engine = self.engine(store, progress)?;
        let make = |build: &Build<'_>| {
            let made = self.at(build.out().into());
            let [source, pack] = made.portable();
            let started = (self.start)(build, &engine, &pack)?;
            build.write(source, &started)?;
            snapshot::make_native(build, started, &made.module())
        };
        Ok(self.at(store.ensure(&self.whole_recipe()?, progress, make)?))
    }

    /// The engine's entry, built first if need be. Python's has CPython's own tests, in `suite`.
    pub fn engine(self, store: &Store, progress: &dyn Progress) -> Result<PathBuf> {
        store.ensure(&(self.engine_recipe)(), progress, self.make_engine)
    }

    /// The names of the cache entries that this rung builds it in.
    pub fn entries(self) -> Result<[String; 2]> {
        Ok([(self.engine_recipe)().key(), self.whole_recipe()?.key()])
    }

    /// The native code for the portable module of another build, which `id` tells from all others.
    pub fn adapt(
        self,
        store: &Store,
        progress: &dyn Progress,
        id: &str,
        source: &Path,
    ) -> Result<PathBuf> {
        let recipe = Recipe::new("older", "a paused session's Python", 200);
        let make = |build: &Build<'_>| {
            let module = self.at(build.out().into()).module();
            snapshot::make_native(build, fs::read(source).at("read", source)?, &module)
        };
        let recipe = recipe.input(id).input(snapshot::compiler()?);
        Ok(self.at(store.ensure(&recipe, progress, make)?).module())
    }

    fn whole_recipe(self) -> Result<Recipe> {
        let recipe = (self.recipe)()
            .input((self.engine_recipe)().key())
            .input(snapshot::compiler()?)
            .input(format!("{ENVIRONMENT:?}"));
        Ok(snapshot::BUILDERS.iter().fold(recipe, Recipe::input))
    }

    fn at(self, entry: PathBuf) -> Interpreter {
        Interpreter { name: self.name, entry }
    }
}

impl Interpreter {
    /// Its cache entry.
    pub fn folder(&self) -> &Path {
        &self.entry
    }

    /// The portable module and the pack: all that a saved interpreter depends on.
    pub fn portable(&self) -> [PathBuf; 2] {
        ["wasm", "pack"].map(|extension| self.file(extension))
    }

    /// The module in native code.
    pub fn module(&self) -> PathBuf {
        self.file("cwasm")
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.entry.join(format!("{}.{extension}", self.name))
    }
}
