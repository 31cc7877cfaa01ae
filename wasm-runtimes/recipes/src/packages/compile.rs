//! Compiles one native package for WASI, into a cache entry of its own.
//!
//! The entry holds `objects`; `options`, which lists those and any libraries for the linker;
//! `modules.def`, which names the native modules; and `root`, the files that the package reads, which
//! its build takes from the locked wheel, installed in `wheel`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use rung_store::{Build, Debian, PathContext, Progress, Recipe, Result, Store};

use super::NativePackage;
use crate::Engine;
use crate::make::{self, embed};

/// The file of a recipe that pins its source, by version and hash.
pub const REQUIREMENTS: &str = "recipe/requirements.txt";
/// Debian's packages that compile and link for WASI.
pub const TOOLCHAIN: [&str; 4] = ["clang-19", "libclang-rt-19-dev-wasm32", "lld-19", "wasi-libc"];
/// The files that every package's Makefile, and the one that links, finds beside it.
pub const SHARED: [(&str, &str); 2] = [
    embed!("python": "recipe/tool.sh")[0],
    ("recipe/tools.mk", include_str!("../../../packages/tools.mk")),
];
/// Debian's package whose Python files download the source.
const PIP: &str = "python3-pip";

/// How to build a [`NativePackage`] for wasm.
#[derive(Debug)]
pub struct PackageRecipe {
    /// What the name of its cache entry starts with.
    pub entry: &'static str,
    /// What set-up calls the build.
    pub title: &'static str,
    /// The free disk that the build needs.
    pub room_mib: u64,
    /// The paths and contents of its `recipe/Makefile`, its [`REQUIREMENTS`] and all that those use.
    pub files: &'static [(&'static str, &'static str)],
    /// Debian's packages that the build runs, beside the [`TOOLCHAIN`].
    pub tools: &'static [&'static str],
    /// Debian's packages of wasm libraries, which linking needs too.
    pub libraries: &'static [&'static str],
    /// The Makefile's targets, each with the words that set-up shows for it.
    pub steps: &'static [(&'static str, &'static str)],
    /// A Python module whose `prepare()` imports the package for the snapshot.
    pub preloader: &'static str,
    /// What the build leaves out of the locked wheel, so that using it climbs.
    pub vm_only: &'static [&'static str],
}

/// A package that has been compiled.
pub struct PackageEntry {
    pub package: &'static NativePackage,
    pub folder: PathBuf,
}

impl NativePackage {
    /// Returns the package's entry, which is built first if need be, on the entry of `cpython` and on
    /// those of the packages `before` it that it requires.
    pub(crate) fn ensure(
        &'static self,
        store: &Store,
        progress: &dyn Progress,
        cpython: &Path,
        before: &[PackageEntry],
    ) -> Result<PackageEntry> {
        let is_required = |entry: &&PackageEntry| self.requires().any(|it| it == entry.package);
        let folder = store.ensure(&self.cache_recipe(), progress, |build| {
            link_entries(build, cpython, before.iter().filter(is_required))?;
            let locked: Vec<_> = self.locked().collect();
            rung_environment::install(build, &locked, &build.work().join("wheel"))?;
            self.recipe.make(build, self.name)
        })?;
        Ok(PackageEntry { package: self, folder })
    }
}

impl PackageRecipe {
    pub(super) fn cache_recipe(&self) -> Recipe {
        let recipe = Recipe::new(self.entry, self.title, self.room_mib);
        let debian = TOOLCHAIN.iter().chain(self.tools).chain(self.libraries);
        let files = self.files.iter().chain(&SHARED).map(|(_, text)| text);
        debian.chain(files).fold(recipe.input(Engine::Python.recipe().key()), Recipe::input)
    }

    fn make(&self, build: &Build<'_>, name: &str) -> Result<()> {
        build.require("make", "make")?;
        make::write_files(build, self.files.iter().chain(&SHARED))?;
        let unpacked = build.work().join("debian");
        let debian = Debian::open(build, false)?;
        let tools = [&TOOLCHAIN, self.tools, self.libraries].concat();
        debian.unpack("downloading the compiler", &tools, true, &unpacked)?;
        debian.unpack("downloading Debian's pip", &[PIP], false, &unpacked)?;
        make::run(build, &[("tools", "preparing the compiler")])?;
        download_source(build, name)?;
        make::run(build, self.steps)
    }
}

/// Shows a build the entry of `cpython` as `base`, and each of `packages` as `packages/NAME`.
pub fn link_entries<'a>(
    build: &Build<'_>,
    cpython: &Path,
    packages: impl IntoIterator<Item = &'a PackageEntry>,
) -> Result<()> {
    let base = build.work().join("base");
    symlink(cpython, &base).at("write", &base)?;
    let folder = build.work().join("packages");
    fs::create_dir(&folder).at("create", &folder)?;
    for entry in packages {
        let link = folder.join(entry.package.name);
        symlink(&entry.folder, &link).at("write", &link)?;
    }
    Ok(())
}

/// Downloads the pinned source. Unlike `make`, pip keeps the user's environment, which may name an
/// index, a proxy or certificates.
fn download_source(build: &Build<'_>, name: &str) -> Result<()> {
    let work = build.work();
    let python = work.join("bin/python3.13");
    let mut pip = Command::new(&python);
    pip.args(["-s", "-m", "pip", "download", "--requirement", REQUIREMENTS]);
    pip.args(["--dest=sources", "--no-binary=:all:", "--no-deps", "--no-build-isolation"]);
    pip.args(["--no-cache-dir", "--disable-pip-version-check", "--progress-bar=off"]);
    pip.env("RUNG_WORK", work).env("TMPDIR", work).env("PYTHONEXECUTABLE", &python);
    pip.env("PYTHONPATH", work.join("recipe/backend"));
    build.run(&format!("downloading {name}'s source"), &mut pip)
}
