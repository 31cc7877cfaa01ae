//! The zip from which the cell runner imports IPython on a root that has none, such as a base image.

use std::fs;
use std::io::{self, Cursor, Write};
use std::path::Path;

use rung_environment::{Package, SITE_PACKAGES, pure};
use rung_store::{Build, PathContext, Progress, Recipe, Result, Store};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// Where `spare_ipython.py` looks for the zip, from the guest's root.
pub(crate) const PATH: &str = "usr/lib/rung/ipython.zip";

/// IPython and what it requires, but for what only its terminal and its completer use.
const PACKAGES: [&str; 12] = [
    "asttokens",
    "executing",
    "ipython",
    "ipython-pygments-lexers",
    "matplotlib-inline",
    "pexpect",
    "ptyprocess",
    "pure-eval",
    "pygments",
    "stack-data",
    "traitlets",
    // IPython requires it only of Python 3.11.
    "typing-extensions",
];

/// Adds to `recipe` all that decides what [`make`] returns.
pub(crate) fn with_inputs(recipe: Recipe) -> Recipe {
    recipe.input(pure::recipe().key()).input(PACKAGES.join(" "))
}

/// Returns the zip. It has no bytecode, which would fit one Python only.
pub(crate) fn make(build: &Build<'_>, store: &Store, progress: &dyn Progress) -> Result<Vec<u8>> {
    let folder = pure::ensure(store, progress)?.join(SITE_PACKAGES.trim_start_matches('/'));
    build.compute(move || compress(&folder).at("compress IPython from", &folder))?
}

fn packages() -> impl Iterator<Item = &'static Package> {
    pure::packages().into_iter().filter(|package| PACKAGES.contains(&package.name))
}

fn compress(folder: &Path) -> io::Result<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for entry in packages().flat_map(|package| &package.entries) {
        add(&mut zip, folder, entry)?;
    }
    Ok(zip.finish()?.into_inner())
}

/// Adds the file `name` of `folder`, or all that is below that name.
fn add(zip: &mut ZipWriter<Cursor<Vec<u8>>>, folder: &Path, name: &str) -> io::Result<()> {
    let path = folder.join(name);
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
    if !path.is_dir() {
        zip.start_file(name, options)?;
        return zip.write_all(&fs::read(path)?);
    }
    zip.add_directory(name, options)?;
    let children = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name()));
    let mut children = children.collect::<io::Result<Vec<_>>>()?;
    children.sort();
    for child in children.iter().filter(|child| *child != "__pycache__") {
        add(zip, folder, &format!("{name}/{}", child.display()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_package_is_locked_and_has_what_it_requires() {
        assert_eq!(packages().count(), PACKAGES.len());
        let required = packages().flat_map(|package| package.requires.iter().copied());
        let left_out: Vec<_> = required.filter(|name| !PACKAGES.contains(name)).collect();
        assert_eq!(left_out, ["jedi", "prompt-toolkit", "psutil"]);
    }
}
