//! The unpacked Debian packages with which the data pack is built.
//!
//! They are a cache entry, so that all the packages, and a set-up that goes on after an interruption,
//! share one download. No runtime needs the entry, so pruning the cache removes it.

use std::path::{Path, PathBuf};

use rung_environment::Pip;
use rung_store::{Build, Debian, Progress, Recipe, Result, SUITE, Store};

use super::NativePackage;

/// Debian's packages that compile and link for WASI.
pub const COMPILER: [&str; 6] = [
    "clang-22",
    "libc++-22-dev-wasm32",
    "libc++abi-22-dev-wasm32",
    "libclang-rt-22-dev-wasm32",
    "lld-22",
    "wasi-libc",
];
/// Wanted only for `llvm-ar` and `llvm-nm`, whose libraries clang has already brought.
const ARCHIVER: [&str; 1] = ["llvm-22"];
/// The host's programs that the Makefiles run, each with its Debian package.
const HOST_TOOLS: [(&str, &str); 4] =
    [("make", "make"), ("patch", "patch"), ("xz", "xz-utils"), ("bzip2", "bzip2")];

/// Returns the entry of `recipe`. If it must be built, `make` gets the toolchain's folder.
pub fn ensure_with(
    store: &Store,
    progress: &dyn Progress,
    recipe: &Recipe,
    make: impl FnOnce(&Build<'_>, &Path) -> Result<()>,
) -> Result<PathBuf> {
    if let Some(entry) = store.find_or_unpack(recipe, progress)? {
        return Ok(entry);
    }
    let toolchain = ensure(store, progress)?;
    Store::note_use(&toolchain);
    store.ensure(recipe, progress, |build| {
        for (program, package) in HOST_TOOLS {
            build.require(program, package)?;
        }
        make(build, &toolchain)
    })
}

fn ensure(store: &Store, progress: &dyn Progress) -> Result<PathBuf> {
    let mut tools = COMPILER.to_vec();
    tools.push(Pip::DEBIAN_PACKAGE);
    tools.extend(NativePackage::buildable().flat_map(|package| package.recipe.debian_tools));
    let recipe = Recipe::new("toolchain", "the data pack's compiler", 1500).input(SUITE);
    let recipe = tools.iter().chain(&ARCHIVER).fold(recipe, Recipe::input);
    store.ensure(&recipe, progress, |build| {
        let debian = Debian::open(build, false)?;
        debian.unpack("downloading the compiler", &tools, true, build.out())?;
        debian.unpack("downloading the archiver", &ARCHIVER, false, build.out())
    })
}
