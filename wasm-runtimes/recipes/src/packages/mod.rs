//! The table of the native Python packages that the VM's image has.
//!
//! Routing, the interpreter's stand-ins, the export of pure packages and `rung setup` all read it. To
//! bring a package to wasm, give its row a [`PackageRecipe`], whose files go in `packages/NAME`.

mod compile;
pub mod link;
mod numpy;

use rung_store::Recipe;

pub use self::compile::{PackageEntry, PackageRecipe};

/// A Python package with native code. Without a recipe, or until it is built, importing it climbs.
#[derive(Debug)]
pub struct NativePackage {
    /// The project's name, as pip normalises it.
    pub name: &'static str,
    /// The version in the VM's image, which a recipe must build too.
    pub version: &'static str,
    /// The top-level modules that it provides.
    pub modules: &'static [&'static str],
    /// The rows that it needs, all of which come before it.
    pub requires: &'static [&'static str],
    pub(crate) recipe: Option<&'static PackageRecipe>,
}

/// The image's other top-level modules beside the standard library, which no row provides.
const OTHER_MODULES: &str = "_brotli attr attrs brotli contourpy cycler dateutil decorator fontTools \
    fs gyp isympy kiwisolver lxml lz4 mpmath packaging pip platformdirs pyparsing pytz sympy ufoLib2 \
    unicodedata2 wheel zopfli";

impl NativePackage {
    /// Every row.
    pub const ALL: &[Self] = &[
        Self {
            name: "numpy",
            version: "2.2.4",
            modules: &["numpy"],
            requires: &[],
            recipe: Some(&numpy::RECIPE),
        },
        Self {
            name: "pandas",
            version: "2.2.3",
            modules: &["pandas"],
            requires: &["numpy"],
            recipe: None,
        },
        Self { name: "pillow", version: "11.1.0", modules: &["PIL"], requires: &[], recipe: None },
        Self {
            name: "matplotlib",
            version: "3.10.1",
            modules: &["matplotlib", "mpl_toolkits", "pylab"],
            requires: &["numpy", "pillow"],
            recipe: None,
        },
        Self {
            name: "scipy",
            version: "1.15.3",
            modules: &["scipy"],
            requires: &["numpy"],
            recipe: None,
        },
    ];

    /// Returns the row of the project `name`.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|package| package.name == name)
    }

    /// Returns the row that provides a top-level module.
    pub fn providing(module: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|package| package.modules.contains(&module))
    }

    /// Returns the rows that can be built for wasm.
    pub fn buildable() -> impl Iterator<Item = &'static Self> {
        Self::ALL.iter().filter(|package| package.is_buildable())
    }

    /// Whether the package has a recipe for wasm.
    pub fn is_buildable(&self) -> bool {
        self.recipe.is_some()
    }

    /// Returns the buildable ones of `packages` and all that they require, in the table's order.
    pub(crate) fn closure(packages: impl IntoIterator<Item = &'static Self>) -> Vec<&'static Self> {
        let buildable = packages.into_iter().filter(|package| package.is_buildable());
        let mut names: Vec<_> = buildable.map(|package| package.name).collect();
        for package in Self::ALL.iter().rev() {
            if names.contains(&package.name) {
                names.extend(package.requires);
            }
        }
        Self::ALL.iter().filter(|package| names.contains(&package.name)).collect()
    }

    /// Returns the key of the package's own cache entry, if it can be built.
    pub(crate) fn cache_recipe(&self) -> Option<Recipe> {
        let required = self.requires.iter().filter_map(|name| Self::named(name)?.cache_recipe());
        let recipe = self.recipe?.cache_recipe().input(self.version);
        Some(required.fold(recipe, |recipe, required| recipe.input(required.key())))
    }
}

impl PartialEq for NativePackage {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for NativePackage {}

/// Returns the table as `python/rung_wasm/packages.py` reads it, in a Python that has `built_in`.
pub fn listing(built_in: &[&NativePackage]) -> String {
    let native = NativePackage::ALL.iter().flat_map(|package| package.modules).copied();
    let in_image: Vec<_> = native.chain(OTHER_MODULES.split_whitespace()).collect();
    let names: Vec<_> = built_in.iter().map(|package| package.name).collect();
    let provided: Vec<_> = built_in.iter().flat_map(|package| package.modules).copied().collect();
    [("in_image", in_image), ("built_in", names), ("provided", provided)]
        .map(|(key, words)| format!("{key} {}\n", words.join(" ")))
        .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_comes_after_what_it_requires_and_builds_only_if_that_does() {
        for (place, package) in NativePackage::ALL.iter().enumerate() {
            for name in package.requires {
                let earlier = NativePackage::ALL[..place].iter().find(|row| row.name == *name);
                assert!(earlier.unwrap().is_buildable() || !package.is_buildable(), "{name}");
            }
        }
    }

    #[test]
    fn a_recipe_downloads_the_version_of_its_row() {
        for package in NativePackage::buildable() {
            let files = package.recipe.unwrap().files;
            let (_, pins) = files.iter().find(|(path, _)| *path == compile::REQUIREMENTS).unwrap();
            assert!(pins.starts_with(&format!("{}=={} --hash=", package.name, package.version)));
        }
    }

    #[test]
    fn each_module_is_listed_once() {
        let listing = listing(&[NativePackage::named("numpy").unwrap()]);
        let (in_image, rest) = listing.split_once('\n').unwrap();
        let modules: Vec<_> = in_image.split(' ').collect();
        let distinct: std::collections::BTreeSet<_> = modules.iter().collect();
        assert_eq!(modules.len(), distinct.len());
        assert_eq!(rest, "built_in numpy\nprovided numpy\n");
        assert_eq!(NativePackage::providing("PIL").unwrap().name, "pillow");
    }
}
