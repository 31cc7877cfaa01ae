//! gVisor, from the same Debian release as the image.

use std::fs;
use std::path::PathBuf;

use rung_store::{Debian, PathContext, Progress, Recipe, Result, SUITE, Store};

const NAME: &str = "runsc";

/// The cached `runsc`, which is downloaded first if it is absent.
pub fn ensure(store: &Store, progress: &dyn Progress) -> Result<PathBuf> {
    let entry = store.ensure(&recipe(), progress, |build| {
        let tree = build.work().join("tree");
        Debian::open(build, false)?.unpack("downloading runsc", &[NAME], false, &tree)?;
        let program = tree.join("usr/bin").join(NAME);
        fs::rename(&program, build.out().join(NAME)).at("move", &program)
    })?;
    Ok(entry.join(NAME))
}

/// The cached `runsc`, if there is one.
pub fn find(store: &Store) -> Result<Option<PathBuf>> {
    Ok(store.find(&recipe())?.map(|entry| entry.join(NAME)))
}

pub(crate) fn recipe() -> Recipe {
    Recipe::new(NAME, "gVisor", 300).input(SUITE)
}
