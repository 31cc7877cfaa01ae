//! A runtime: an engine with a set of native packages, started and ready for a worker to map.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rung_store::{Build, PathContext, Progress, Recipe, Result, Store};
use rung_wasm_runtimes::pack::Tree;
use rung_wasm_runtimes::{
    ModuleKind, compiler_fingerprint, snapshot_fingerprint, split, take_snapshot,
};
use rung_wire::layout::ENVIRONMENT;

use crate::native::{self, prepare_failed};
use crate::packages::{PackageEntry, link};
use crate::python::environment;
use crate::{Engine, NativePackage, javascript, python};

/// Names a runtime.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RuntimeKey {
    engine: Engine,
    /// In the table's order, and with all that they require.
    packages: Vec<&'static NativePackage>,
}

/// A runtime's cache entry.
#[derive(Debug, Clone)]
pub struct BuiltRuntime {
    engine: Engine,
    folder: PathBuf,
    /// The pack of Python's default packages, which has an entry of its own.
    environment: Option<PathBuf>,
}

/// One of a [`BuiltRuntime`]'s files. A saved interpreter depends on the first three, and on any
/// [environment](BuiltRuntime::environment).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RuntimeFile {
    /// The code, as WebAssembly.
    Code,
    /// The memory after start-up.
    Memory,
    /// The pack of the interpreter's own files.
    Stdlib,
    /// The code, compiled for this host.
    NativeCode,
    /// The memory, compiled for this host.
    NativeMemory,
}

/// The files that an interpreter sees.
pub(crate) struct Trees {
    /// What jobs see.
    pub jobs: Tree,
    /// What start-up sees, if that is more.
    pub start_up: Option<Tree>,
}

impl RuntimeKey {
    /// The runtime that has an engine and no native package.
    pub fn plain(engine: Engine) -> Self {
        Self { engine, packages: Vec::new() }
    }

    /// Python, with `packages` and the native packages that they require.
    pub fn python_with(packages: impl IntoIterator<Item = &'static NativePackage>) -> Self {
        Self { engine: Engine::Python, packages: NativePackage::closure(packages) }
    }

    /// The native packages that are linked in, each after those that it requires.
    pub fn packages(&self) -> &[&'static NativePackage] {
        &self.packages
    }

    /// Returns the runtime, if it has been built.
    pub fn find(&self, store: &Store) -> Result<Option<BuiltRuntime>> {
        let recipe = self.snapshot_recipe(&self.code_recipe()?);
        let environment = match self.engine {
            Engine::Python => match environment::find(store)? {
                None => return Ok(None),
                found => found,
            },
            Engine::JavaScript => None,
        };
        Ok(store.find(&recipe)?.map(|folder| BuiltRuntime { environment, ..self.at(folder) }))
    }

    /// Returns the runtime, which is built first if need be.
    pub fn ensure(&self, store: &Store, progress: &dyn Progress) -> Result<BuiltRuntime> {
        let environment = match self.engine {
            Engine::Python => Some(environment::ensure(store, progress)?),
            Engine::JavaScript => None,
        };
        Ok(BuiltRuntime { environment, ..self.at(self.ensure_snapshot(store, progress)?) })
    }

    fn ensure_snapshot(&self, store: &Store, progress: &dyn Progress) -> Result<PathBuf> {
        let code_recipe = self.code_recipe()?;
        let recipe = self.snapshot_recipe(&code_recipe);
        if let Some(folder) = store.find_or_unpack(&recipe, progress)? {
            return Ok(folder);
        }
        let engine = self.engine.ensure(store, progress)?;
        let mut packages = Vec::new();
        for package in &self.packages {
            packages.push(package.ensure(store, progress, &engine, &packages)?);
        }
        let linked = if packages.is_empty() {
            engine.clone()
        } else {
            link::ensure(store, progress, &engine, &packages)?
        };
        let module = linked.join(self.engine.module());
        let code = store.ensure(&code_recipe, progress, |build| self.make_code(build, &module))?;
        let make = |build: &Build<'_>| {
            let trees = self.trees(build, &engine, &packages)?;
            self.make_snapshot(build, &self.at(code), &trees)
        };
        store.ensure(&recipe, progress, make)
    }

    /// Returns the names of all the cache entries that this rung builds the runtime in.
    pub fn cache_entries(&self) -> Result<Vec<String>> {
        let code = self.code_recipe()?;
        let mut recipes = vec![self.engine.recipe(), self.snapshot_recipe(&code), code];
        if self.engine == Engine::Python {
            recipes.extend([rung_environment::pure::recipe(), environment::recipe()]);
        }
        if !self.packages.is_empty() {
            recipes.extend(self.packages.iter().map(|package| package.cache_recipe()));
            recipes.push(link::recipe(&self.packages));
        }
        Ok(recipes.iter().map(Recipe::key).collect())
    }

    fn code_recipe(&self) -> Result<Recipe> {
        let module = if self.packages.is_empty() {
            self.engine.recipe()
        } else {
            link::recipe(&self.packages)
        };
        Ok(Recipe::new("code", "an interpreter's native code", 200)
            .input(module.key())
            .input(compiler_fingerprint().map_err(prepare_failed)?))
    }

    fn snapshot_recipe(&self, code: &Recipe) -> Recipe {
        let recipe = match self.engine {
            Engine::Python => python::snapshot_recipe(&self.packages),
            Engine::JavaScript => javascript::snapshot_recipe(),
        };
        recipe.input(code.key()).input(format!("{ENVIRONMENT:?}")).input(snapshot_fingerprint())
    }

    fn trees(&self, build: &Build<'_>, engine: &Path, packages: &[PackageEntry]) -> Result<Trees> {
        match self.engine {
            Engine::Python => python::trees(build, engine, packages),
            Engine::JavaScript => Ok(javascript::trees()),
        }
    }

    /// Fills an entry with the module's code in both forms, and with the memory that it starts with.
    fn make_code(&self, build: &Build<'_>, module: &Path) -> Result<()> {
        let made = self.at(build.out().into());
        let module = split(&fs::read(module).at("read", module)?).map_err(prepare_failed)?;
        let code = made.path(RuntimeFile::Code);
        build.write(&code, module.code)?;
        build.write(made.path(RuntimeFile::Memory), module.memory)?;
        native::compile(build, ModuleKind::Code, &code, &made.path(RuntimeFile::NativeCode))
    }

    fn make_snapshot(&self, build: &Build<'_>, code: &BuiltRuntime, trees: &Trees) -> Result<()> {
        let made = self.at(build.out().into());
        // So that a job does not need the entry of the code.
        for file in [RuntimeFile::Code, RuntimeFile::NativeCode] {
            let original = code.path(file);
            let link = made.path(file);
            let copy = |_| fs::copy(&original, &link).map(drop);
            fs::hard_link(&original, &link).or_else(copy).at("write", &link)?;
        }
        let mut pack = write_pack(build, &trees.jobs, &made.path(RuntimeFile::Stdlib))?;
        if let Some(tree) = &trees.start_up {
            pack = write_pack(build, tree, &build.work().join("pack"))?;
        }

        build.step("starting the interpreter and loading its library")?;
        let path = made.path(RuntimeFile::NativeCode);
        let native_code = File::open(&path).at("open", &path)?;
        let path = code.path(RuntimeFile::Memory);
        let first_memory = fs::read(&path).at("read", &path)?;
        let snapshot = build.compute(move || take_snapshot(native_code, &first_memory, &pack))?;
        let memory = made.path(RuntimeFile::Memory);
        build.write(&memory, snapshot.map_err(prepare_failed)?)?;
        native::compile(build, ModuleKind::Memory, &memory, &made.path(RuntimeFile::NativeMemory))
    }

    fn at(&self, folder: PathBuf) -> BuiltRuntime {
        BuiltRuntime { engine: self.engine, folder, environment: None }
    }
}

impl BuiltRuntime {
    /// The entry's folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns where the pack of the default environment's packages is, if this is a Python.
    pub fn environment(&self) -> Option<&Path> {
        self.environment.as_deref()
    }

    /// Returns where one of the runtime's files is.
    pub fn path(&self, file: RuntimeFile) -> PathBuf {
        let extension = match file {
            RuntimeFile::Code => "wasm",
            RuntimeFile::Memory => "memory",
            RuntimeFile::Stdlib => "pack",
            RuntimeFile::NativeCode => "cwasm",
            RuntimeFile::NativeMemory => "cmemory",
        };
        self.folder.join(format!("{}.{extension}", self.engine.name()))
    }
}

/// Writes `tree` to `path` as a pack, and opens that.
fn write_pack(build: &Build<'_>, tree: &Tree, path: &Path) -> Result<File> {
    build.write(path, tree.to_bytes().at("write", path)?)?;
    File::open(path).at("open", path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runtime_with_packages_shares_only_the_engine_and_the_environment_with_the_plain_one() {
        let plain = RuntimeKey::plain(Engine::Python).cache_entries().unwrap();
        let full = RuntimeKey::python_with(NativePackage::buildable()).cache_entries().unwrap();
        let shared: Vec<_> = plain.iter().filter(|name| full.contains(name)).collect();
        let recipes =
            [Engine::Python.recipe(), rung_environment::pure::recipe(), environment::recipe()];
        assert_eq!(shared, recipes.each_ref().map(Recipe::key).each_ref());
    }

    #[test]
    fn a_key_depends_on_the_set_of_packages_alone() {
        let all = NativePackage::buildable;
        assert_eq!(
            RuntimeKey::python_with(all().rev().chain(all())),
            RuntimeKey::python_with(all())
        );
        assert_eq!(RuntimeKey::python_with([]), RuntimeKey::plain(Engine::Python));
    }
}
