//! CPython, with its standard library and its native packages in the pack.

pub mod compile;
pub mod environment;
mod layout;

use std::path::Path;

use rung_environment::SITE_PACKAGES;
use rung_store::{Build, PathContext, Recipe, Result};
use rung_wasm_runtimes::pack::{Kind, Tree};
use rung_wasm_runtimes::without_comments;

use crate::NativePackage;
use crate::packages::{self, PackageEntry};
use crate::runtime::Trees;

/// Each Python file of the cell runner and of `rung_wasm`, by its path under [`OWN_FOLDER`].
const OWN_CODE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/own_code.rs"));
const OWN_FOLDER: &str = "/usr/lib/rung";

/// Returns what the snapshot of a Python with these packages depends on, beside its code.
pub fn snapshot_recipe(packages: &[&NativePackage]) -> Recipe {
    let mut recipe = if packages.is_empty() {
        Recipe::new("python", "the wasm tier", 300)
    } else {
        Recipe::new("packages", "the wasm tier with native packages", 300)
    };
    recipe = OWN_CODE.iter().map(|(_, text)| text).fold(recipe, Recipe::input);
    for NativePackage { name, recipe: package } in packages {
        recipe = recipe.input(name).input(package.preloader).input(package.vm_only.join(" "));
    }
    // The environment's key covers the table of packages.
    let builders = [include_str!("layout.rs"), include_str!("mod.rs")].map(without_comments);
    builders.iter().fold(recipe.input(environment::recipe().key()), Recipe::input)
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
    for (path, text) in OWN_CODE {
        let path = format!("{OWN_FOLDER}/{path}");
        tree.set(&path, Kind::File, text.as_bytes());
        tree.set(path.rsplit_once('/').unwrap_or_default().0, Kind::Folder, b"");
    }
    let rows: Vec<_> = packages.iter().map(|entry| entry.package).collect();
    tree.set(
        &format!("{OWN_FOLDER}/packages.txt"),
        Kind::File,
        packages::listing(&rows).as_bytes(),
    );
    for NativePackage { name, recipe } in rows {
        let preloader = format!("{OWN_FOLDER}/rung_preload_{name}.py");
        tree.set(&preloader, Kind::File, recipe.preloader.as_bytes());
        for path in recipe.vm_only {
            tree.set(&format!("{SITE_PACKAGES}/{path}"), Kind::VmOnly, b"");
        }
    }
    Ok(Trees { jobs: tree, start_up: None })
}
