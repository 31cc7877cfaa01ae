//! A folder of `wasm-runtimes/packages`, and running its Makefile. `docs/pack-build.md` has the contract.

use std::path::Path;
use std::sync::LazyLock;

use rung_store::{Build, Debian, Recipe, Result};

use super::toolchain;
use crate::Engine;
use crate::make::{self, show, with_files};

/// The files of `packages/shared`, which every Makefile finds beside it.
const SHARED: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/shared.rs"));
/// The free disk that the largest build needs.
const ROOM_MIB: u64 = 1500;

/// How to build a native package, the C++ runtime, or the module that links them. `build.rs` makes
/// one from each folder that has a row, `package.toml`.
#[derive(Debug)]
pub struct PackageRecipe {
    /// The name of the folder.
    pub name: &'static str,
    /// What the name of its cache entry starts with.
    pub entry: &'static str,
    /// What set-up calls the build.
    pub title: &'static str,
    /// Roughly the processor time that the build takes.
    pub seconds: u64,
    /// The memory that its largest command takes.
    pub job_mib: u64,
    /// The native packages whose entries the build reads, for their headers.
    pub builds_on: &'static [&'static str],
    /// Debian's packages that the build runs or reads, beside the compiler.
    pub debian_tools: &'static [&'static str],
    /// Debian's source packages that it compiles.
    pub debian_sources: &'static [&'static str],
    /// What the build leaves out of the locked wheel, so that using it climbs.
    pub vm_only: &'static [&'static str],
    /// The text of the row.
    pub row: &'static str,
    /// The paths and contents of its `recipe/Makefile` and of all that this uses.
    pub files: &'static [(&'static str, &'static str)],
}

impl PackageRecipe {
    /// Returns the key of all that the folder puts into its entry. The row's estimates are no part of it.
    pub(super) fn cache_recipe(&self) -> Recipe {
        // The key of what all folders are built with. A job that needs the pack asks once for each.
        static COMMON: LazyLock<String> = LazyLock::new(|| {
            let recipe = Engine::Python.recipe().input(toolchain::COMPILER.join(" "));
            with_files(recipe, SHARED).key()
        });
        let recipe = Recipe::new(self.entry, self.title, ROOM_MIB).input(&*COMMON);
        let lists = [self.debian_tools, self.debian_sources, self.vm_only];
        let recipe = lists.iter().map(|words| words.join(" ")).fold(recipe, Recipe::input);
        with_files(recipe, self.files)
    }

    /// Returns the text of one of its files.
    pub(super) fn file(&self, path: &str) -> Option<&'static str> {
        self.files.iter().find(|(name, _)| *name == path).map(|(_, text)| *text)
    }

    /// Fills the work folder with what every Makefile expects: its files, Debian's sources, the
    /// unpacked `toolchain` and the entry of `cpython`.
    pub(super) fn prepare(
        &self,
        build: &Build<'_>,
        toolchain: &Path,
        cpython: &Path,
    ) -> Result<()> {
        let row = [("package.toml", self.row)];
        make::write_files(build, self.files.iter().chain(SHARED).chain(&row))?;
        show(build, toolchain, "debian")?;
        show(build, cpython, "base")?;
        if !self.debian_sources.is_empty() {
            let step = "downloading Debian's sources";
            let sources = build.work().join("sources");
            Debian::open(build, true)?.download_sources(step, self.debian_sources, &sources)?;
        }
        self.make(build, &[("tools", "preparing the compiler")])
    }

    /// Makes each target of the Makefile, as a step of the name beside it.
    pub(super) fn make(&self, build: &Build<'_>, steps: &[(&str, &str)]) -> Result<()> {
        make::run_within(build, steps, self.job_mib)
    }
}
