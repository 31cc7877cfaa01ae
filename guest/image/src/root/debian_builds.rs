//! The native files of locked wheels that the image takes from Debian instead.
//!
//! These wheels bundle a release of a library whose source no signed archive has, so wasm cannot be
//! built on it. With Debian's file, both tiers run one source and give one answer, and the library
//! gets Debian's security updates. The wheel's metadata stays, so pip can still replace the package.

use std::fs;
use std::path::Path;

use rung_store::{Build, Debian, PathContext, Recipe, Result};

use super::{overwrite, site_packages};

/// The Debian packages that have the files. What they link to is among the image's own packages.
const PACKAGES: [&str; 3] = ["libfreetype6", "python3-lxml", "python3-matplotlib"];

/// The native modules that Debian builds from the same source, on its libxml2, libxslt and FreeType.
const MODULES: [&str; 3] = ["lxml/etree", "lxml/objectify", "matplotlib/ft2font"];
const MODULE_SUFFIX: &str = ".cpython-313-x86_64-linux-gnu.so";
const DEBIAN_MODULES: &str = "usr/lib/python3/dist-packages";

/// Pillow's own FreeType is the same release as Debian's, but has other options and no updates.
const PILLOW_FREETYPE: &str = "pillow.libs/libfreetype-083ff72c.so.6.20.2";
const DEBIAN_FREETYPE: &str = "usr/lib/x86_64-linux-gnu/libfreetype.so.6";

/// Returns each file of the wheels, with the one in Debian's packages that replaces it.
fn replacements() -> impl Iterator<Item = (String, String)> {
    let modules = MODULES.into_iter().map(|module| {
        let file = format!("{module}{MODULE_SUFFIX}");
        let debian = format!("{DEBIAN_MODULES}/{file}");
        (file, debian)
    });
    modules.chain([(PILLOW_FREETYPE.to_owned(), DEBIAN_FREETYPE.to_owned())])
}

/// Adds to `recipe` all that decides what [`install`] does.
pub(super) fn with_inputs(recipe: Recipe) -> Recipe {
    replacements().fold(recipe, |recipe, (file, debian)| recipe.input(file).input(debian))
}

/// Replaces the files in the environment that is installed below `root`.
pub(super) fn install(build: &Build<'_>, debian: &Debian<'_>, root: &Path) -> Result<()> {
    let unpacked = build.work().join("debian-builds");
    let step = "downloading Debian's builds of lxml and of FreeType's modules";
    debian.unpack(step, &PACKAGES, false, &unpacked)?;
    for (file, replacement) in replacements() {
        let source = unpacked.join(replacement);
        let contents = fs::read(&source).at("read", &source)?;
        let target = site_packages(root).join(file);
        overwrite(&target, &contents).at("replace", &target)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_locked_releases_are_those_that_debians_files_fit() {
        for (name, start) in [("lxml", "5.4.0"), ("matplotlib", "3.10."), ("pillow", "11.3.")] {
            let locked = rung_environment::package(name).unwrap();
            assert!(locked.version.starts_with(start), "{locked:?}");
        }
    }
}
