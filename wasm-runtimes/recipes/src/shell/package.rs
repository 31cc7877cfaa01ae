//! A folder of `wasm-runtimes/shell`, and running its Makefile. `docs/shell-build.md` has the contract.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rung_store::{Build, PathContext, Progress, Recipe, Result, SUITE, Store};

use super::downloads;
use crate::make;

pub static PACKAGES: &[Package] = include!(concat!(env!("OUT_DIR"), "/shell_packages.rs"));
/// The files of `shared` and `unwind`, which every Makefile finds beside it.
const SHARED: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/shell_shared.rs"));

/// The package that all others are compiled against.
const LIBC: &str = "libc";
/// The free disk that the largest build needs.
const ROOM_MIB: u64 = 600;
/// The host's programs that the Makefiles run, each with its Debian package.
const HOST_TOOLS: [(&str, &str); 5] =
    [("make", "make"), ("cc", "gcc"), ("patch", "patch"), ("xz", "xz-utils"), ("bzip2", "bzip2")];
const STEPS: [(&str, &str); 4] = [
    ("tools", "preparing the compiler"),
    ("unpack", "unpacking the sources"),
    ("configure", "configuring"),
    ("install", "compiling"),
];

/// How to build some of the shell's programs, or a library of theirs. `build.rs` makes one from each
/// folder that has a row, `package.toml`.
#[derive(Debug)]
pub struct Package {
    /// The name of the folder.
    pub name: &'static str,
    /// What the name of its cache entry starts with.
    pub entry: &'static str,
    /// What set-up calls the build.
    pub title: &'static str,
    /// Roughly the processor time that the build takes.
    pub seconds: u64,
    /// The packages whose entries the build reads, beside the C library's.
    pub builds_on: &'static [&'static str],
    /// Debian's packages that the build runs, and so needs with their dependencies.
    pub debian_tools: &'static [&'static str],
    /// Debian's packages of which it needs only their own files.
    pub debian_files: &'static [&'static str],
    /// Debian's source packages that it compiles.
    pub debian_sources: &'static [&'static str],
    /// The modules that it makes.
    pub modules: &'static [Module],
    /// The text of the row.
    pub row: &'static str,
    /// The paths and contents of its other files, and of those in the `folders` that its row names.
    pub files: &'static [(&'static str, &'static str)],
}

/// One WebAssembly module, which holds one program or several.
#[derive(Debug)]
pub struct Module {
    pub name: &'static str,
    /// The files of the image that it stands for.
    pub paths: &'static [&'static str],
}

impl Module {
    /// Returns where an entry has the module as WebAssembly.
    pub fn portable_in(&self, entry: &Path) -> PathBuf {
        entry.join(format!("{}.wasm", self.name))
    }

    /// Returns where an entry has its native code.
    pub fn native_in(&self, entry: &Path) -> PathBuf {
        entry.join(format!("{}.cwasm", self.name))
    }
}

impl Package {
    /// Returns the packages that must be built before this one.
    pub fn bases(&self) -> impl Iterator<Item = &'static Self> {
        let is_base = |name| name == LIBC || self.builds_on.contains(&name);
        PACKAGES.iter().filter(move |other| other.name != self.name && is_base(other.name))
    }

    /// Returns the key of the package's entry. The row's estimate is no part of it.
    pub fn recipe(&self) -> Recipe {
        // Each command asks for all keys, and most of them hold the C library's.
        static LIBC_KEY: LazyLock<String> = LazyLock::new(|| {
            let libc = PACKAGES.iter().filter(|package| package.name == LIBC);
            libc.map(|package| package.recipe().key()).collect()
        });
        let mut recipe = Recipe::new(self.entry, self.title, ROOM_MIB).input(SUITE);
        if self.name == LIBC {
            recipe = make::with_files(recipe, SHARED);
        }
        for base in self.bases() {
            let key = if base.name == LIBC { LIBC_KEY.clone() } else { base.recipe().key() };
            recipe = recipe.input(key);
        }
        for words in [self.debian_tools, self.debian_files, self.debian_sources] {
            recipe = recipe.input(words.join(" "));
        }
        for module in self.modules {
            recipe = recipe.input(module.name).input(module.paths.join(" "));
        }
        make::with_files(recipe, self.files)
    }

    /// Returns the package's entry, which is built first if need be, on those of its bases. Each of
    /// the build's commands may count on `job_mib` MiB of memory.
    pub fn ensure(
        &self,
        store: &Store,
        progress: &dyn Progress,
        downloads: &Path,
        job_mib: u64,
    ) -> Result<PathBuf> {
        store.ensure(&self.recipe(), progress, |build| {
            for (program, package) in HOST_TOOLS {
                build.require(program, package)?;
            }
            let row = [("package.toml", self.row)];
            make::write_files(build, self.files.iter().chain(SHARED).chain(&row))?;
            make::show(build, &downloads.join(downloads::TOOLS), "debian")?;
            for base in self.bases() {
                let folder = if base.name == LIBC { "" } else { "packages/" };
                let entry = store.entry_path(&base.recipe().key());
                make::show(build, &entry, &format!("{folder}{}", base.name))?;
            }
            self.keep_sources(build, &downloads.join(downloads::SOURCES))?;
            make::run_within(build, &STEPS, job_mib)
        })
    }

    /// Puts the files of its source packages into the entry, since whoever passes the modules on
    /// must pass those on too, and shows them to the build.
    fn keep_sources(&self, build: &Build<'_>, downloaded: &Path) -> Result<()> {
        let kept = build.out().join("sources");
        fs::create_dir(&kept).at("create", &kept)?;
        for file in fs::read_dir(downloaded).at("read", downloaded)? {
            let name = file.at("read", downloaded)?.file_name();
            let source = name.to_str().and_then(|name| name.split('_').next());
            if source.is_some_and(|source| self.debian_sources.contains(&source)) {
                make::link_or_copy(&downloaded.join(&name), &kept.join(&name))?;
            }
        }
        make::show(build, &kept, "sources")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_package_builds_on_the_c_library_and_on_all_that_its_row_names() {
        for package in PACKAGES {
            let expected = package.builds_on.len() + usize::from(package.name != LIBC);
            assert_eq!(package.bases().count(), expected, "{}", package.name);
            assert!(package.files.iter().any(|(path, _)| *path == "recipe/Makefile"));
        }
    }
}
