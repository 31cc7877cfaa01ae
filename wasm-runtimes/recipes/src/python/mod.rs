//! CPython, with its standard library and its native packages in the pack.

pub mod compile;
pub mod environment;
mod layout;
pub mod stack;

use std::path::Path;

use rung_environment::SITE_PACKAGES;
use rung_store::{Build, PathContext, Recipe, Result};
use rung_wasm_runtimes::pack::{Kind, Tree};
use rung_wasm_runtimes::without_comments;

use self::stack::Stack;
use crate::NativePackage;
use crate::packages::{self, PackageEntry};
use crate::runtime::Trees;

/// Each of rung's own Python files for wasm, by its path under [`OWN_FOLDER`].
const OWN_CODE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/own_code.rs"));
const OWN_FOLDER: &str = "/usr/lib/rung";

/// Returns what the snapshot of a Python with these packages depends on, beside its code.
pub fn snapshot_recipe(packages: &[&NativePackage]) -> Recipe {
    let mut recipe = if packages.is_empty() {
        Recipe::new("python", "the wasm tier", 300)
    } else {
        Recipe::new("packages", "the wasm tier with native packages", 300)
    };
    recipe = own_code(packages).map(|(_, text)| text).fold(recipe, Recipe::input);
    for NativePackage { name, recipe: package, .. } in packages {
        recipe = recipe.input(name).input(package.vm_only.join(" "));
    }
    if !packages.is_empty() {
        recipe = Stack::all().map(|stack| stack.libraries().join(" ")).fold(recipe, Recipe::input);
    }
    // The environment's key covers the table of packages.
    let builders = [include_str!("layout.rs"), include_str!("mod.rs")].map(without_comments);
    builders.iter().fold(recipe.input(environment::recipe().key()), Recipe::input)
}

/// Returns the files of [`OWN_CODE`] that a Python with these packages has. `rung_NAME` adapts the
/// package NAME, and only a Python with packages has stacks.
fn own_code(packages: &[&NativePackage]) -> impl Iterator<Item = (&'static str, &'static str)> {
    let mut folders = vec!["rung_cell".to_owned(), "rung_wasm".to_owned()];
    folders.extend((!packages.is_empty()).then(|| "rung_stack".to_owned()));
    folders.extend(packages.iter().map(|it| format!("rung_{}", it.name.replace('-', "_"))));
    OWN_CODE.iter().copied().filter(move |(path, _)| {
        path.split_once('/').is_some_and(|(folder, _)| folders.iter().any(|it| it == folder))
    })
}

/// Returns the `root` of the engine's entry and of each package's, with rung's own code.
pub fn trees(build: &Build<'_>, engine: &Path, packages: &[PackageEntry]) -> Result<Trees> {
    build.step("packing the standard library")?;
    let mut tree = Tree::empty();
    for entry in [engine].into_iter().chain(packages.iter().map(|entry| &*entry.folder)) {
        let root = entry.join("root");
        tree.add_folder(&root).at("read", &root)?;
    }
    layout::apply(&mut tree);
    let rows: Vec<_> = packages.iter().map(|entry| entry.package).collect();
    for (path, text) in own_code(&rows) {
        let path = format!("{OWN_FOLDER}/{path}");
        tree.set(&path, Kind::File, text.as_bytes());
        tree.set(path.rsplit_once('/').unwrap_or_default().0, Kind::Folder, b"");
    }
    tree.set(
        &format!("{OWN_FOLDER}/packages.txt"),
        Kind::File,
        packages::listing(&rows).as_bytes(),
    );
    for path in rows.iter().flat_map(|package| package.recipe.vm_only) {
        tree.set(&format!("{SITE_PACKAGES}/{path}"), Kind::VmOnly, b"");
    }
    Ok(Trees { jobs: tree, start_up: None })
}
