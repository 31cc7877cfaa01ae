//! A runtime: an engine, alone or with the data pack's packages, started and ready for a worker to map.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use rung_store::{Build, PathContext, Progress, Recipe, Result, Store};
use rung_wasm_runtimes::pack::Tree;
use rung_wasm_runtimes::{
    ModuleKind, compiler_fingerprint, load_stack, snapshot_fingerprint, split, take_snapshot,
};
use rung_wire::layout::ENVIRONMENT;

use crate::native::{self, prepare_failed};
use crate::packages::{PackageEntry, link};
use crate::python::environment;
use crate::{Engine, NativePackage, Stack, javascript, make, python};

/// The processor time of compiling the data pack to native code.
const NATIVE_CODE_SECONDS: u64 = 200;
/// The time that the data pack's snapshots take, on one processor.
const SNAPSHOT_SECONDS: u64 = 20;

/// Names a runtime.
#[derive(Debug, Clone)]
pub struct RuntimeKey {
    engine: Engine,
    /// Each comes after those that it requires.
    packages: Vec<&'static NativePackage>,
    /// The recipe of the runtime's own entry, which hashes all the others.
    recipe: OnceLock<Recipe>,
}

/// A runtime's cache entry.
#[derive(Debug, Clone)]
pub struct BuiltRuntime {
    engine: Engine,
    folder: PathBuf,
    /// The pack of Python's default packages, which has an entry of its own.
    environment: Option<PathBuf>,
    /// Which of the data pack's memories is meant.
    stack: Option<Stack>,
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
        Self { engine, packages: Vec::new(), recipe: OnceLock::new() }
    }

    /// Python, with all the native packages that can be built for wasm.
    pub fn data_pack() -> Self {
        Self { packages: NativePackage::buildable().collect(), ..Self::plain(Engine::Python) }
    }

    /// Returns the runtime, if it has been built.
    pub fn find(&self, store: &Store) -> Result<Option<BuiltRuntime>> {
        let Some(folder) = store.find(self.recipe()?)? else { return Ok(None) };
        let environment = match self.engine {
            Engine::Python => match environment::find(store)? {
                None => return Ok(None),
                found => found,
            },
            Engine::JavaScript => None,
        };
        Ok(Some(BuiltRuntime { environment, ..self.at(folder) }))
    }

    /// Whether the runtime has been built, or has come with this release of rung.
    pub fn needs_no_build(&self, store: &Store) -> bool {
        self.recipe().is_ok_and(|recipe| store.has_or_can_unpack(recipe))
    }

    /// Returns the runtime, if it [needs no build](Self::needs_no_build).
    pub fn unpack(&self, store: &Store, progress: &dyn Progress) -> Result<Option<BuiltRuntime>> {
        let folder = store.find_or_unpack(self.recipe()?, progress)?;
        folder.map(|_| self.ensure(store, progress)).transpose()
    }

    /// Returns roughly how long the data pack's missing entries take to build on this host.
    pub fn time_to_build(&self, store: &Store) -> Result<Duration> {
        if self.needs_no_build(store) {
            return Ok(Duration::ZERO);
        }
        let mut steps = link::parts(&self.packages);
        steps.push((self.code_recipe()?, NATIVE_CODE_SECONDS));
        steps.retain(|(recipe, _)| !store.has_or_can_unpack(recipe));
        let shared: u64 = steps.iter().map(|(_, seconds)| seconds).sum();
        Ok(Duration::from_secs(shared / make::processors() as u64 + SNAPSHOT_SECONDS))
    }

    /// Returns the runtime, which is built first if need be.
    pub fn ensure(&self, store: &Store, progress: &dyn Progress) -> Result<BuiltRuntime> {
        let environment = match self.engine {
            Engine::Python => Some(environment::ensure(store, progress)?),
            Engine::JavaScript => None,
        };
        let folder = self.ensure_snapshot(store, progress, environment.as_deref())?;
        Ok(BuiltRuntime { environment, ..self.at(folder) })
    }

    fn ensure_snapshot(
        &self,
        store: &Store,
        progress: &dyn Progress,
        environment: Option<&Path>,
    ) -> Result<PathBuf> {
        let recipe = self.recipe()?;
        if let Some(folder) = store.find_or_unpack(recipe, progress)? {
            return Ok(folder);
        }
        let code_recipe = self.code_recipe()?;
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
            self.make_snapshot(build, &self.at(code), &trees)?;
            match environment {
                Some(environment) if !packages.is_empty() => self.make_stacks(build, environment),
                _ => Ok(()),
            }
        };
        store.ensure(recipe, progress, make)
    }

    /// Returns the names of all the cache entries that this rung builds the runtime in.
    pub fn cache_entries(&self) -> Result<Vec<String>> {
        let mut recipes = vec![self.engine.recipe(), self.recipe()?.clone(), self.code_recipe()?];
        if self.engine == Engine::Python {
            recipes.extend([rung_environment::pure::recipe(), environment::recipe()]);
        }
        if !self.packages.is_empty() {
            recipes.extend(link::parts(&self.packages).into_iter().map(|(recipe, _)| recipe));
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

    fn recipe(&self) -> Result<&Recipe> {
        if let Some(recipe) = self.recipe.get() {
            return Ok(recipe);
        }
        let recipe = match self.engine {
            Engine::Python => python::snapshot_recipe(&self.packages),
            Engine::JavaScript => javascript::snapshot_recipe(),
        };
        let recipe = recipe.input(self.code_recipe()?.key()).input(format!("{ENVIRONMENT:?}"));
        Ok(self.recipe.get_or_init(|| recipe.input(snapshot_fingerprint())))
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
            make::link_or_copy(&code.path(file), &made.path(file))?;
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
        made.write_memory(build, &snapshot.map_err(prepare_failed)?)
    }

    /// Adds the memory of each stack to an entry that has the bare one.
    fn make_stacks(&self, build: &Build<'_>, environment: &Path) -> Result<()> {
        let bare = self.at(build.out().into());
        let open = |path: &Path| File::open(path).at("open", path);
        for stack in Stack::all().filter(|stack| *stack != Stack::Bare) {
            build.step(&format!("importing {}", stack.libraries().join(", ")))?;
            let code = open(&bare.path(RuntimeFile::NativeCode))?;
            let pack = open(&bare.path(RuntimeFile::Stdlib))?;
            let environment = open(environment)?;
            let path = bare.path(RuntimeFile::Memory);
            let memory = fs::read(&path).at("read", &path)?;
            let load = move || load_stack(code, &memory, &pack, environment, stack.libraries());
            let memory = build.compute(load)?.map_err(prepare_failed)?;
            bare.with_stack(stack).write_memory(build, &memory)?;
        }
        Ok(())
    }

    fn at(&self, folder: PathBuf) -> BuiltRuntime {
        BuiltRuntime { engine: self.engine, folder, environment: None, stack: None }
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

    /// Returns the data pack with the memory of `stack`.
    #[must_use]
    pub fn with_stack(&self, stack: Stack) -> Self {
        Self { stack: Some(stack).filter(|stack| *stack != Stack::Bare), ..self.clone() }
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
        let is_memory = matches!(file, RuntimeFile::Memory | RuntimeFile::NativeMemory);
        let stem = self.stack.filter(|_| is_memory).map_or(self.engine.name(), Stack::name);
        self.folder.join(format!("{stem}.{extension}"))
    }

    /// Writes the runtime's memory in both its forms.
    fn write_memory(&self, build: &Build<'_>, memory: &[u8]) -> Result<()> {
        let path = self.path(RuntimeFile::Memory);
        build.write(&path, memory)?;
        native::compile(build, ModuleKind::Memory, &path, &self.path(RuntimeFile::NativeMemory))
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
    fn the_data_pack_shares_only_the_engine_and_the_environment_with_the_plain_python() {
        let plain = RuntimeKey::plain(Engine::Python).cache_entries().unwrap();
        let full = RuntimeKey::data_pack().cache_entries().unwrap();
        let shared: Vec<_> = plain.iter().filter(|name| full.contains(name)).collect();
        let recipes =
            [Engine::Python.recipe(), rung_environment::pure::recipe(), environment::recipe()];
        assert_eq!(shared, recipes.each_ref().map(Recipe::key).each_ref());
    }

    #[test]
    fn stacks_share_all_but_their_memory() {
        let pack = RuntimeKey::data_pack().at(PathBuf::new());
        let names = |stack| {
            let files = [RuntimeFile::NativeCode, RuntimeFile::Stdlib, RuntimeFile::NativeMemory];
            files.map(|file| pack.with_stack(stack).path(file).display().to_string())
        };
        assert_eq!(names(Stack::Bare), ["python.cwasm", "python.pack", "python.cmemory"]);
        assert_eq!(names(Stack::Numpy), ["python.cwasm", "python.pack", "numpy.cmemory"]);
    }
}
