//! The pack of the default environment: the folders of Python's packages, as the VM's image has them.
//!
//! The pure packages are there with their bytecode. Of the others there are only the names, so
//! that a search ends as it does in the VM, and the entry points, which libraries read as they load.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rung_environment::{LOCK, Package, SITE_PACKAGES, pure};
use rung_store::{Build, Debian, PathContext, Progress, Recipe, Result, SUITE, Store};
use rung_wasm_runtimes::pack::{GRAFTS, Kind, Tree};
use rung_wasm_runtimes::{snapshot_fingerprint, without_comments};

use crate::NativePackage;
use crate::packages::runs_with;

/// The name of the pack in its entry.
const FILE: &str = "environment.pack";

/// The image's Debian packages that have files in Python's folders, beside the standard library's source.
const DEBIAN_PACKAGES: [&str; 6] = [
    "gyp",
    "libpython3.13-minimal",
    "libpython3.13-stdlib",
    "python3-packaging",
    "python3.13-gdbm",
    "python3.13-tk",
];
/// How the paths end of the large folders that jobs hardly use. Opening one climbs.
const LEFT_OUT: [&str; 3] = ["tests", "jedi/third_party", "plotly/labextension"];
/// The flags of bytecode that is used without a look at its source, which has no time in a pack.
const UNCHECKED: [u8; 4] = 1_u32.to_le_bytes();

pub fn recipe() -> Recipe {
    // Every run of rung that has a Python job asks more than once.
    static RECIPE: LazyLock<Recipe> = LazyLock::new(|| {
        let builders = [include_str!("environment.rs"), include_str!("../packages/mod.rs")];
        let recipe = Recipe::new("environment", "the Python packages for wasm", 400)
            .input(pure::recipe().key())
            .input(LOCK)
            .input(SUITE)
            .input(snapshot_fingerprint());
        let recipe = NativePackage::buildable().map(|it| it.name).fold(recipe, Recipe::input);
        builders.map(without_comments).iter().fold(recipe, Recipe::input)
    });
    RECIPE.clone()
}

/// Returns the pack, if it has been built.
pub fn find(store: &Store) -> Result<Option<PathBuf>> {
    Ok(store.find(&recipe())?.map(|entry| entry.join(FILE)))
}

/// Returns the pack, which is built first if need be.
pub fn ensure(store: &Store, progress: &dyn Progress) -> Result<PathBuf> {
    if let Some(entry) = store.find_or_unpack(&recipe(), progress)? {
        return Ok(entry.join(FILE));
    }
    let installed = pure::ensure(store, progress)?;
    Ok(store.ensure(&recipe(), progress, |build| make(build, &installed))?.join(FILE))
}

fn make(build: &Build<'_>, installed: &Path) -> Result<()> {
    let debian = build.work().join("debian");
    let step = "listing Debian's Python packages";
    Debian::open(build, false)?.unpack(step, &DEBIAN_PACKAGES, false, &debian)?;

    build.step("packing the pure Python packages")?;
    let mut tree = Tree::empty();
    let [_, extensions, debian_packages, _] = GRAFTS;
    for folder in [extensions, debian_packages] {
        add_names(&mut tree, &debian, folder)?;
    }
    tree.set(SITE_PACKAGES, Kind::Folder, b"");
    for package in rung_environment::packages() {
        add_package(&mut tree, installed, package)?;
    }
    // The bytecode of the modules that are single files.
    add_files(&mut tree, installed, &format!("{SITE_PACKAGES}/__pycache__"))?;
    let path = build.out().join(FILE);
    build.write(&path, tree.to_bytes().at("write", &path)?)
}

fn add_package(tree: &mut Tree, installed: &Path, package: &'static Package) -> Result<()> {
    let is_native = package.kind() == rung_environment::Kind::Native;
    let may_run = runs_with(package, &NativePackage::buildable().collect::<Vec<_>>());
    for entry in &package.entries {
        let path = format!("{SITE_PACKAGES}/{entry}");
        match (is_native, *entry == package.dist_info()) {
            (true, true) => add_entry_points(tree, &path, &package.entry_points),
            (false, is_metadata) if is_metadata || may_run => add_files(tree, installed, &path)?,
            _ => tree.set(&path, Kind::VmOnly, b""),
        }
    }
    Ok(())
}

/// Adds a `.dist-info` folder of which nothing else is known.
fn add_entry_points(tree: &mut Tree, folder: &str, lines: &[&str]) {
    let kind = if lines.is_empty() { Kind::Absent } else { Kind::File };
    let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
    tree.set(&format!("{folder}/entry_points.txt"), kind, text.as_bytes());
}

/// Adds the file or folder that `root` has at the absolute `path`.
fn add_files(tree: &mut Tree, root: &Path, path: &str) -> Result<()> {
    let source = below(root, path);
    if source.is_dir() {
        if LEFT_OUT.iter().any(|folder| source.ends_with(folder)) {
            tree.set(path, Kind::VmOnly, b"");
            return Ok(());
        }
        tree.set(path, Kind::Folder, b"");
        for name in names_in(&source)? {
            add_files(tree, root, &format!("{path}/{name}"))?;
        }
        return Ok(());
    }
    let mut contents = fs::read(&source).at("read", &source)?;
    match source.extension().and_then(|extension| extension.to_str()) {
        // `rung_wasm/native.py` decides what an import of the module does.
        Some("so") => contents.clear(),
        Some("pyc") => {
            if let Some(flags) = contents.get_mut(4..8) {
                flags.copy_from_slice(&UNCHECKED);
            }
        }
        _ => {}
    }
    tree.set(path, Kind::File, &contents);
    Ok(())
}

/// Adds the names in a folder of Debian's.
fn add_names(tree: &mut Tree, root: &Path, folder: &str) -> Result<()> {
    tree.set(folder, Kind::Folder, b"");
    for name in names_in(&below(root, folder))?.iter().filter(|name| is_in_the_image(name)) {
        tree.set(&format!("{folder}/{name}"), Kind::VmOnly, b"");
    }
    Ok(())
}

/// The image leaves out the metadata of Debian's packages, and the modules that only test CPython.
fn is_in_the_image(name: &str) -> bool {
    !name.ends_with("-info") && !name.contains("test") && !name.starts_with("xx")
}

fn below(root: &Path, path: &str) -> PathBuf {
    root.join(path.trim_start_matches('/'))
}

fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = fs::read_dir(folder).at("read", folder)?;
    let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
    entries.map(|entry| entry.map(name).at("read", folder)).collect()
}

#[cfg(test)]
mod tests {
    use rung_wasm_runtimes::pack::INSTALLED_AT;

    use super::*;

    #[test]
    fn a_pack_has_the_packages_where_and_when_the_image_has_them() {
        assert_eq!(GRAFTS.last(), Some(&SITE_PACKAGES));
        assert_eq!(u64::from(INSTALLED_AT), rung_environment::MODIFIED_AT);
    }
}
