//! Compiles one native package for WASI, into a cache entry of its own.
//!
//! The entry holds `objects`; `options`, which lists those for the linker; `modules.def`, which names
//! the native modules; `root`, the files that the package reads; and `licenses`.

use std::path::{Path, PathBuf};

use rung_environment::Pip;
use rung_store::{Build, Progress, Result, Store};

use super::{NativePackage, toolchain};
use crate::make::show;

/// The file of a recipe that pins its sources, by version and hash.
pub const REQUIREMENTS: &str = "recipe/requirements.txt";
/// The file that pins the wheels of its build tools, if it has any.
pub const TOOLS: &str = "recipe/tools.txt";

const STEPS: [(&str, &str); 4] = [
    ("unpack", "adapting the sources"),
    ("translate", "generating C"),
    ("compile", "compiling"),
    ("install", "byte-compiling"),
];

/// A package that has been compiled.
pub struct PackageEntry {
    pub package: &'static NativePackage,
    pub folder: PathBuf,
}

impl PackageEntry {
    /// Shows the entry to a build, as `packages/NAME`.
    pub(super) fn show(&self, build: &Build<'_>) -> Result<()> {
        show(build, &self.folder, &format!("packages/{}", self.package.name))
    }
}

impl NativePackage {
    /// Returns the package's entry, which is built first if need be, on the entry of `cpython` and on
    /// those of the packages `before` it that its row names.
    pub(crate) fn ensure(
        &'static self,
        store: &Store,
        progress: &dyn Progress,
        cpython: &Path,
        before: &[PackageEntry],
    ) -> Result<PackageEntry> {
        let make = |build: &Build<'_>, toolchain: &Path| {
            self.recipe.prepare(build, toolchain, cpython)?;
            for entry in before {
                if self.recipe.builds_on.contains(&entry.package.name) {
                    entry.show(build)?;
                }
            }
            self.download(build, &Pip::new(build, toolchain)?)?;
            self.recipe.make(build, &STEPS)
        };
        let folder = toolchain::ensure_with(store, progress, &self.cache_recipe(), make)?;
        Ok(PackageEntry { package: self, folder })
    }

    /// Fills `wheel`, `sources` and `tools` in the work folder.
    fn download(&self, build: &Build<'_>, pip: &Pip<'_>) -> Result<()> {
        let work = build.work();
        let locked: Vec<_> = self.locked().collect();
        pip.install(&locked, &work.join("wheel"))?;
        let what = format!("the source of {}", self.name);
        pip.download_sources(&what, &work.join(REQUIREMENTS), &work.join("sources"))?;
        if self.recipe.file(TOOLS).is_some() {
            let what = format!("the build tools of {}", self.name);
            pip.download_wheels(&what, &work.join(TOOLS), &work.join("tool-wheels"))?;
            self.recipe.make(build, &[("unzip-tools", "unpacking the build tools")])?;
        }
        Ok(())
    }
}
