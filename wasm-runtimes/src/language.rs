//! A language's three cache entries: its engine, which is compiled from C; that engine's native
//! code, which depends on wasmtime; and its snapshot, which depends on rung's own code in the language.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rung_store::{Build, PathContext, Progress, Recipe, Result, Store};
use rung_wire::layout::ENVIRONMENT;

use crate::native::{self, Half};
use crate::pack::Pack;
use crate::{javascript, numpy, python, snapshot, split};

/// The memory that the code starts with, in its entry.
const DATA: &str = "data";

/// How to build one language's [`Interpreter`].
#[derive(Clone, Copy)]
pub struct Language {
    /// Names the files in its entries.
    pub(crate) name: &'static str,
    /// The language whose engine this one's is built on. The build finds its entry at `base`.
    pub(crate) base: Option<&'static Self>,
    pub(crate) engine_recipe: fn() -> Recipe,
    pub(crate) make_engine: fn(&Build<'_>) -> Result<()>,
    /// The module in the engine's entry.
    pub(crate) module: &'static str,
    /// What the snapshot depends on, beside the engine and what all languages share.
    pub(crate) recipe: fn() -> Recipe,
    /// Given the engine's entry, writes the pack to the second path, and gives the one to start on.
    pub(crate) pack: fn(&Build<'_>, &Path, &Path) -> Result<Pack>,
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
    /// CPython with numpy built in. It takes long to build, so set-up adds it only on request.
    pub const NUMPY: Self = numpy::LANGUAGE;
    /// QuickJS, with a library that stands in for node's.
    pub const JAVASCRIPT: Self = javascript::LANGUAGE;
    /// Every language that set-up builds unasked.
    pub const ALL: [Self; 2] = [Self::PYTHON, Self::JAVASCRIPT];

    /// The interpreter, if it has been built.
    pub fn find(self, store: &Store) -> Result<Option<Interpreter>> {
        let [_, _, snapshot] = self.recipes()?;
        Ok(store.find(&snapshot)?.map(|entry| self.at(entry)))
    }

    /// The interpreter, built first if need be.
    pub fn ensure(self, store: &Store, progress: &dyn Progress) -> Result<Interpreter> {
        let [_, code, snapshot] = self.recipes()?;
        if let Some(found) = store.find_or_unpack(&snapshot, progress)? {
            return Ok(self.at(found));
        }
        let engine = self.engine(store, progress)?;
        let code = self.at(store.ensure(&code, progress, |build| self.make_code(build, &engine))?);
        let make = |build: &Build<'_>| self.make_snapshot(build, &engine, &code);
        Ok(self.at(store.ensure(&snapshot, progress, make)?))
    }

    /// The engine's entry, built first if need be. Python's has CPython's own tests, in `suite`.
    pub fn engine(self, store: &Store, progress: &dyn Progress) -> Result<PathBuf> {
        let base = self.base.map(|base| base.engine(store, progress)).transpose()?;
        store.ensure(&(self.engine_recipe)(), progress, |build| {
            let link = build.work().join("base");
            base.map_or(Ok(()), |base| symlink(base, &link)).at("write", &link)?;
            (self.make_engine)(build)
        })
    }

    /// The names of the cache entries that this rung builds it in.
    pub fn entries(self) -> Result<[String; 3]> {
        Ok(self.recipes()?.map(|recipe| recipe.key()))
    }

    fn make_code(self, build: &Build<'_>, engine: &Path) -> Result<()> {
        let (made, path) = (self.at(build.out().into()), engine.join(self.module));
        let (code, data) =
            split::split(&fs::read(&path).at("read", &path)?).map_err(native::failed)?;
        let ([portable, ..], [native, _]) = (made.portable(), made.native());
        build.write(&portable, code)?;
        build.write(made.file(DATA), data)?;
        Half::Code.make(build, &portable, &native)
    }

    fn make_snapshot(self, build: &Build<'_>, engine: &Path, code: &Interpreter) -> Result<()> {
        let made = self.at(build.out().into());
        let ([portable_code, memory, pack], [native_code, native_memory]) =
            (made.portable(), made.native());
        // So that this entry is all that a job needs.
        for link in [&portable_code, &native_code] {
            let original = code.entry.join(link.file_name().unwrap_or_default());
            let copy = |_| fs::copy(&original, link).map(drop);
            fs::hard_link(&original, link).or_else(copy).at("write", link)?;
        }
        let pack = (self.pack)(build, engine, &pack)?;
        build.step("starting the interpreter and loading its library")?;
        build.write(&memory, snapshot::take(build, native_code, &code.file(DATA), pack)?)?;
        Half::Memory.make(build, &memory, &native_memory)
    }

    fn recipes(self) -> Result<[Recipe; 3]> {
        let engine = (self.engine_recipe)();
        let code = Recipe::new("code", "an interpreter's native code", 200)
            .input(engine.key())
            .input(native::compiler()?)
            .input(include_str!("split.rs"));
        let snapshot = (self.recipe)().input(code.key()).input(format!("{ENVIRONMENT:?}"));
        Ok([engine, code, snapshot::BUILDERS.iter().fold(snapshot, Recipe::input)])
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

    /// Its code, its memory and its pack: all that a saved interpreter depends on.
    pub fn portable(&self) -> [PathBuf; 3] {
        ["wasm", "memory", "pack"].map(|extension| self.file(extension))
    }

    /// Its code and its memory, compiled.
    pub fn native(&self) -> [PathBuf; 2] {
        ["cwasm", "cmemory"].map(|extension| self.file(extension))
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.entry.join(format!("{}.{extension}", self.name))
    }
}
