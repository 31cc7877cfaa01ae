//! The cache entry of the packages that need no native code, which the image and wasm share.
//!
//! The entry is a root, as [`install`] makes one. Building it needs no image.

use std::path::PathBuf;

use rung_store::{Progress, Recipe, Result, Store};

use crate::{Kind, Package, install, with_inputs};

/// Returns the packages in the entry: those that are not [`Kind::Native`].
pub fn packages() -> Vec<&'static Package> {
    crate::packages().iter().filter(|package| package.kind() != Kind::Native).collect()
}

/// Returns the entry's recipe.
pub fn recipe() -> Recipe {
    with_inputs(Recipe::new("pure", "the pure Python packages", 900), &packages())
}

/// Returns the entry's folder, which is built first if need be.
pub fn ensure(store: &Store, progress: &dyn Progress) -> Result<PathBuf> {
    store.ensure(&recipe(), progress, |build| install(build, &packages(), build.out()))
}

/// Returns the entry's folder, if it has been built.
pub fn find(store: &Store) -> Result<Option<PathBuf>> {
    store.find(&recipe())
}
