//! Links CPython with a set of compiled packages. The steps are in `packages/link/recipe/Makefile`.

use std::path::{Path, PathBuf};

use rung_store::{Debian, Progress, Recipe, Result, Store};

use super::compile::{SHARED, TOOLCHAIN, link_entries};
use super::{NativePackage, PackageEntry};
use crate::make::{self, embed};

const FILES: [(&str, &str); 2] = embed!("packages/link": "recipe/Makefile", "c/modules.c");

/// Each package's own key covers CPython, the toolchain and the shared files.
pub fn recipe(packages: &[&NativePackage]) -> Recipe {
    let recipe = Recipe::new("linked", "CPython with native packages", 1000);
    let recipe = FILES.iter().map(|(_, text)| text).fold(recipe, Recipe::input);
    let keys = packages.iter().map(|package| package.cache_recipe());
    keys.fold(recipe, |recipe, package| recipe.input(package.key()))
}

/// Returns the entry with the linked `python.wasm`, which is built first if need be.
pub fn ensure(
    store: &Store,
    progress: &dyn Progress,
    cpython: &Path,
    packages: &[PackageEntry],
) -> Result<PathBuf> {
    let rows: Vec<_> = packages.iter().map(|entry| entry.package).collect();
    store.ensure(&recipe(&rows), progress, |build| {
        build.require("make", "make")?;
        make::write_files(build, FILES.iter().chain(&SHARED))?;
        link_entries(build, cpython, packages)?;
        let libraries = packages.iter().flat_map(|entry| entry.package.recipe.libraries);
        let tools: Vec<_> = TOOLCHAIN.iter().chain(libraries).copied().collect();
        let debian = Debian::open(build, false)?;
        debian.unpack("downloading the linker", &tools, true, &build.work().join("debian"))?;
        make::run(build, &[("tools", "preparing the linker"), ("link", "linking")])
    })
}
