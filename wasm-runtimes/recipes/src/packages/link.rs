//! Builds the C++ runtime, and links CPython with it and with a set of compiled packages.

use std::path::{Path, PathBuf};

use rung_store::{Progress, Recipe, Result, Store};

use super::{NativePackage, PackageEntry, PackageRecipe, toolchain};
use crate::make::show;

static CXX: PackageRecipe = include!(concat!(env!("OUT_DIR"), "/cxx.rs"));
static LINK: PackageRecipe = include!(concat!(env!("OUT_DIR"), "/link.rs"));

/// Returns the key of the entry that has `packages` linked in.
pub fn recipe(packages: &[&NativePackage]) -> Recipe {
    let recipe = LINK.cache_recipe().input(CXX.cache_recipe().key());
    packages.iter().map(|package| package.cache_recipe().key()).fold(recipe, Recipe::input)
}

/// Returns every entry on the way to [`recipe`], and that one, each with roughly the seconds of
/// processor time that it takes to build.
pub fn parts(packages: &[&NativePackage]) -> Vec<(Recipe, u64)> {
    let compiled = packages.iter().map(|package| (package.cache_recipe(), package.recipe.seconds));
    compiled.chain([(CXX.cache_recipe(), CXX.seconds), (recipe(packages), LINK.seconds)]).collect()
}

/// Returns the entry with the linked `python.wasm`, which is built first if need be. Its `licenses`
/// has a folder of terms for each package, and for the C++ runtime.
pub fn ensure(
    store: &Store,
    progress: &dyn Progress,
    cpython: &Path,
    packages: &[PackageEntry],
) -> Result<PathBuf> {
    let cxx = ensure_cxx(store, progress, cpython)?;
    let rows: Vec<_> = packages.iter().map(|entry| entry.package).collect();
    toolchain::ensure_with(store, progress, &recipe(&rows), |build, toolchain| {
        LINK.prepare(build, toolchain, cpython)?;
        show(build, &cxx, "cxx")?;
        packages.iter().try_for_each(|entry| entry.show(build))?;
        LINK.make(build, &[("install", "linking")])
    })
}

fn ensure_cxx(store: &Store, progress: &dyn Progress, cpython: &Path) -> Result<PathBuf> {
    toolchain::ensure_with(store, progress, &CXX.cache_recipe(), |build, toolchain| {
        CXX.prepare(build, toolchain, cpython)?;
        CXX.make(build, &[("unpack", "unpacking the sources"), ("install", "compiling")])
    })
}
