//! bash and the GNU tools, built for wasm from the source of the image's own packages.
//!
//! Each package is a folder of `wasm-runtimes/shell`, as `docs/shell-build.md` describes. Building
//! them makes these cache entries, each from those before it:
//!
//! 1. `shell_downloads`: the compiler and Debian's sources, which pruning the cache removes;
//! 2. `shell_NAME`: one package's modules and licences, and the sources that they were made from;
//! 3. `shell_modules`: the modules and licences of all packages, which suit any processor;
//! 4. `shell`: their native code, which a worker maps.

mod downloads;
mod modules;
mod package;
pub mod system;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rung_store::{Build, Progress, Recipe, Result, Store};
use rung_wasm_runtimes::{ModuleKind, compiler_fingerprint};

use self::package::{Module, PACKAGES, Package};
use crate::make;
use crate::native::{self, prepare_failed};

/// The processor time of compiling all modules to native code.
const NATIVE_CODE_SECONDS: u64 = 60;

/// The shell's programs, ready for a worker to map.
#[derive(Debug, Clone)]
pub struct ShellPrograms {
    /// The cache entry.
    pub folder: PathBuf,
    /// The table from the image's paths to modules.
    pub modules: Vec<NativeModule>,
}

/// One module, which holds one program or several.
#[derive(Debug, Clone)]
pub struct NativeModule {
    /// The files of the image that it stands for, with every link resolved.
    pub paths: Vec<String>,
    /// The file of its native code.
    pub code: PathBuf,
}

impl ShellPrograms {
    /// Returns the image's path of each program that runs in wasm, with every link resolved.
    pub fn paths() -> impl Iterator<Item = &'static str> {
        all_modules().flat_map(|module| module.paths).copied()
    }

    /// Returns the programs, if they have been built.
    pub fn find(store: &Store) -> Result<Option<Self>> {
        Ok(store.find(&recipe()?)?.map(Self::at))
    }

    /// Whether the programs have been built, or have come with this release of rung.
    pub fn needs_no_build(store: &Store) -> bool {
        recipe().is_ok_and(|recipe| store.has_or_can_unpack(&recipe))
    }

    /// Returns the programs, if they [need no build](Self::needs_no_build).
    pub fn unpack(store: &Store, progress: &dyn Progress) -> Result<Option<Self>> {
        Ok(store.find_or_unpack(&recipe()?, progress)?.map(Self::at))
    }

    /// Returns roughly how long the missing entries take to build on this host.
    pub fn time_to_build(store: &Store) -> Duration {
        if Self::needs_no_build(store) {
            return Duration::ZERO;
        }
        let seconds = modules::seconds_to_build(store) + NATIVE_CODE_SECONDS;
        Duration::from_secs(seconds / make::processors() as u64)
    }

    /// Returns the programs, which are built first if need be.
    pub fn ensure(store: &Store, progress: &dyn Progress) -> Result<Self> {
        if let Some(programs) = Self::unpack(store, progress)? {
            return Ok(programs);
        }
        let modules = modules::ensure(store, progress)?;
        store.ensure(&recipe()?, progress, |build| compile(build, &modules)).map(Self::at)
    }

    /// Returns the names of the cache entries that this rung builds the programs in.
    pub fn cache_entries() -> Result<Vec<String>> {
        let recipes = PACKAGES.iter().map(Package::recipe).chain([modules::recipe(), recipe()?]);
        Ok(recipes.map(|recipe| recipe.key()).collect())
    }

    fn at(folder: PathBuf) -> Self {
        let native = |module: &Module| NativeModule {
            paths: module.paths.iter().map(|&path| path.to_owned()).collect(),
            code: module.native_in(&folder),
        };
        Self { modules: all_modules().map(native).collect(), folder }
    }
}

fn all_modules() -> impl Iterator<Item = &'static Module> {
    PACKAGES.iter().flat_map(|package| package.modules)
}

fn recipe() -> Result<Recipe> {
    Ok(Recipe::new("shell", "the shell's programs", 200)
        .input(modules::recipe().key())
        .input(compiler_fingerprint().map_err(prepare_failed)?))
}

/// Fills an entry with the native code of all that the entry `modules` has.
fn compile(build: &Build<'_>, modules: &Path) -> Result<()> {
    build.step("compiling to native code")?;
    for module in all_modules() {
        let native = module.native_in(build.out());
        native::compile_quietly(build, ModuleKind::Code, &module.portable_in(modules), &native)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_path_names_one_module_and_has_its_links_resolved() {
        let mut seen = BTreeSet::new();
        for path in ShellPrograms::paths() {
            assert!(path.starts_with("/usr/"), "{path}");
            assert!(seen.insert(path), "{path}");
        }
        assert!(seen.contains("/usr/bin/bash") && seen.contains("/usr/bin/dash"));
    }

    #[test]
    fn no_two_modules_or_entries_share_a_name() {
        let modules: BTreeSet<_> = all_modules().map(|module| module.name).collect();
        assert_eq!(modules.len(), all_modules().count());
        let entries = ShellPrograms::cache_entries().unwrap();
        let kinds: BTreeSet<_> = entries.iter().map(|key| key.split('-').next()).collect();
        assert_eq!(kinds.len(), entries.len());
    }

    #[test]
    fn an_empty_cache_has_everything_to_build() {
        let store = Store::at("/nonexistent").unwrap();
        assert!(ShellPrograms::find(&store).unwrap().is_none());
        assert!(modules::seconds_to_build(&store) > NATIVE_CODE_SECONDS);
    }
}
