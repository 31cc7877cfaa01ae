//! All that the shell is built from: Debian's tools, unpacked, and Debian's source packages.
//!
//! They are a cache entry, so that all the packages, and a set-up that goes on after an interruption,
//! share one download. No job needs the entry, so pruning the cache removes it.

use std::path::PathBuf;

use rung_store::{Debian, Progress, Recipe, Result, SUITE, Store};

use super::package::{PACKAGES, Package};

/// The entry's folder of unpacked packages.
pub const TOOLS: &str = "debian";
/// The entry's folder with the files of the source packages.
pub const SOURCES: &str = "sources";

/// Returns the entry, which is filled first if need be.
pub fn ensure(store: &Store, progress: &dyn Progress) -> Result<PathBuf> {
    let tools = named_by_any(|package| package.debian_tools);
    let files = named_by_any(|package| package.debian_files);
    let sources = named_by_any(|package| package.debian_sources);
    let recipe = Recipe::new("shell_downloads", "the shell's compiler and sources", 1200);
    let lists = [&tools, &files, &sources].map(|names| names.join(" "));
    let recipe = lists.iter().fold(recipe.input(SUITE), Recipe::input);
    let entry = store.ensure(&recipe, progress, |build| {
        let debian = Debian::open(build, true)?;
        let root = build.out().join(TOOLS);
        debian.unpack("downloading the compiler", &tools, true, &root)?;
        debian.unpack("downloading Debian's files", &files, false, &root)?;
        debian.download_sources("downloading the sources", &sources, &build.out().join(SOURCES))
    })?;
    Store::note_use(&entry);
    Ok(entry)
}

fn named_by_any(list: fn(&Package) -> &'static [&'static str]) -> Vec<&'static str> {
    let mut names: Vec<_> = PACKAGES.iter().flat_map(list).copied().collect();
    names.sort_unstable();
    names.dedup();
    names
}
