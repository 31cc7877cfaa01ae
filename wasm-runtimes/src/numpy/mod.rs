//! CPython with numpy built in, at the version and the paths of the VM's image.

mod compile;

use std::path::Path;

use rung_store::{Build, Recipe, Result};

use crate::pack::{Kind, Pack};
use crate::{Language, python, snapshot};

pub const LANGUAGE: Language = Language {
    name: "python",
    base: Some(&python::LANGUAGE),
    engine_recipe: compile::recipe,
    make_engine: compile::make,
    module: "python.wasm",
    recipe,
    pack,
};

const PRELOADER: &str = include_str!("../../numpy/rung_pack.py");
const FOLDER: &str = "/usr/lib/python3/dist-packages/numpy";
/// What the recipe leaves out of that folder.
const VM_ONLY: &str = "_core/include _core/lib f2py fft/tests lib/tests linalg/tests \
    ma/tests polynomial/tests random/_examples random/lib random/tests testing/tests tests";

fn recipe() -> Recipe {
    Recipe::new("numpy", "the wasm tier with numpy", 300)
        .input((python::LANGUAGE.recipe)().key())
        .input(PRELOADER)
        .input(include_str!("mod.rs"))
}

fn pack(build: &Build<'_>, engine: &Path, path: &Path) -> Result<Pack> {
    let mut tree = python::tree(build, engine)?;
    tree.set("/usr/lib/rung/rung_pack.py", Kind::File, PRELOADER.as_bytes());
    for name in VM_ONLY.split_whitespace() {
        tree.set(&format!("{FOLDER}/{name}"), Kind::VmOnly, b"");
    }
    snapshot::pack(build, &tree, path)
}
