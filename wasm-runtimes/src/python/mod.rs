//! CPython, with its standard library in the pack and the common modules imported.

mod compile;
mod layout;

use std::path::Path;

use rung_store::{Build, PathContext, Recipe, Result};

use crate::pack::{Kind, Pack, Tree};
use crate::{Language, snapshot};

pub const LANGUAGE: Language = Language {
    name: "python",
    base: None,
    engine_recipe: compile::recipe,
    make_engine: compile::make,
    module: "python.wasm",
    recipe,
    pack,
};

/// Each Python file of the cell runner and of `rung_wasm`, by its path under `/usr/lib/rung`.
const OWN_CODE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/own_code.rs"));
/// The Rust code that shapes the entry.
const BUILDERS: [&str; 2] = [include_str!("layout.rs"), include_str!("mod.rs")];

fn recipe() -> Recipe {
    let python = OWN_CODE.iter().map(|(_, text)| text);
    python.chain(&BUILDERS).fold(Recipe::new("python", "the wasm tier", 300), Recipe::input)
}

fn pack(build: &Build<'_>, engine: &Path, path: &Path) -> Result<Pack> {
    snapshot::pack(build, &tree(build, engine)?, path)
}

/// The engine's `root`, with rung's own code.
pub fn tree(build: &Build<'_>, engine: &Path) -> Result<Tree> {
    build.step("packing the standard library")?;
    let root = engine.join("root");
    let mut tree = Tree::read(&root).at("read", &root)?;
    layout::apply(&mut tree);
    for (path, text) in OWN_CODE {
        let path = format!("/usr/lib/rung/{path}");
        tree.set(&path, Kind::File, text.as_bytes());
        tree.set(path.rsplit_once('/').unwrap_or_default().0, Kind::Folder, b"");
    }
    Ok(tree)
}
