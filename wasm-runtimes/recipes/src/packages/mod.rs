//! The locked packages with native code, and which of them can be built for wasm.
//!
//! `rung-environment` has the one table of packages. To bring a native one to wasm, give it a folder
//! in `wasm-runtimes/packages`, as `docs/pack-build.md` describes.

mod compile;
pub mod link;
mod recipe;
mod toolchain;

use std::sync::LazyLock;

use rung_environment::{Kind, Package};
use rung_store::Recipe;

pub use self::compile::PackageEntry;
pub use self::recipe::PackageRecipe;

static RECIPES: &[PackageRecipe] = include!(concat!(env!("OUT_DIR"), "/packages.rs"));

/// Each comes after those that it requires, which require fewer than it does.
static BUILDABLE: LazyLock<Vec<NativePackage>> = LazyLock::new(|| {
    let package = |recipe: &'static PackageRecipe| NativePackage { name: recipe.name, recipe };
    let mut packages: Vec<_> = RECIPES.iter().map(package).collect();
    packages.sort_by_cached_key(|package| package.locked().flat_map(native_needs).count());
    packages
});

/// A package, and a native one that it requires but imports only for work that climbs anyway.
const UNUSED_REQUIREMENTS: [(&str, &str); 1] = [("ipython", "psutil")];

/// A locked package with native code, and its recipe for wasm. Until it is built, importing it climbs.
#[derive(Debug)]
pub struct NativePackage {
    /// The project's name, as the lock has it.
    pub name: &'static str,
    pub(crate) recipe: &'static PackageRecipe,
}

/// Returns the names of the native packages without which `package` cannot be imported, its own first.
pub fn native_needs(package: &'static Package) -> Vec<&'static str> {
    let native = package.closure().into_iter().filter(|it| it.kind() == Kind::Native);
    native
        .map(|it| it.name)
        .filter(|it| !UNUSED_REQUIREMENTS.contains(&(package.name, it)))
        .collect()
}

/// Whether `package` can be imported in a Python that has `built_in`.
pub(crate) fn runs_with(package: &'static Package, built_in: &[&NativePackage]) -> bool {
    native_needs(package).iter().all(|name| built_in.iter().any(|it| it.name == *name))
}

impl NativePackage {
    /// Returns the packages that can be built for wasm.
    pub fn buildable() -> std::slice::Iter<'static, Self> {
        BUILDABLE.iter()
    }

    /// Returns the package of the project `name`, if that can be built for wasm.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::buildable().find(|package| package.name == name)
    }

    /// Whether `name` is the package's own, or that of one of its top-level modules.
    pub fn is_or_provides(&self, name: &str) -> bool {
        self.name == name || self.locked().any(|row| row.modules.contains(&name))
    }

    /// Returns the package's row of the lock. A test holds that there is one.
    pub(crate) fn locked(&self) -> impl Iterator<Item = &'static Package> + use<> {
        rung_environment::package(self.name).into_iter()
    }

    /// Returns the key of the package's own cache entry.
    pub(crate) fn cache_recipe(&self) -> Recipe {
        let locked: Vec<_> = self.locked().collect();
        let recipe = rung_environment::with_inputs(self.recipe.cache_recipe(), &locked);
        let bases = self.recipe.builds_on.iter().filter_map(|name| Self::named(name));
        bases.map(|base| base.cache_recipe().key()).fold(recipe, Recipe::input)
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
    let pure = rung_environment::pure::packages().into_iter();
    let importable = pure.filter(|row| runs_with(row, built_in)).flat_map(|row| &row.modules);
    let names: Vec<_> = built_in.iter().map(|package| package.name).collect();
    let mut provided = Vec::new();
    for row in built_in.iter().flat_map(|package| package.locked()) {
        provided.extend(row.modules.iter().map(|module| format!("{module}:{}", row.dist_info())));
    }
    let importable: Vec<_> = importable.copied().collect();
    [
        ("pure", importable.join(" ")),
        ("built_in", names.join(" ")),
        ("provided", provided.join(" ")),
    ]
    .map(|(key, words)| format!("{key} {words}\n"))
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recipe_builds_the_locked_version_after_all_that_it_requires() {
        for (place, package) in BUILDABLE.iter().enumerate() {
            let row = package.locked().next().unwrap();
            assert!(runs_with(row, &BUILDABLE[..=place].iter().collect::<Vec<_>>()));
            for base in package.recipe.builds_on {
                assert!(native_needs(row).contains(base), "{}: {base}", row.name);
            }
            let pins = package.recipe.file(compile::REQUIREMENTS).unwrap();
            let pin = format!("{}=={} --hash=", row.name, row.version);
            assert!(pins.lines().any(|line| line.starts_with(&pin)), "{pin}");
        }
    }

    #[test]
    fn packages_that_use_pybind11_pin_one_release() {
        let pins = RECIPES.iter().filter_map(|recipe| recipe.file(compile::TOOLS));
        let mut releases: Vec<_> =
            pins.flat_map(str::lines).filter(|line| line.starts_with("pybind11==")).collect();
        releases.dedup();
        assert!(releases.len() <= 1, "{releases:?}");
    }

    #[test]
    fn a_package_is_not_compiled_again_for_a_change_of_its_python_side() {
        for (path, _) in RECIPES.iter().flat_map(|recipe| recipe.files) {
            assert!(!path.starts_with("rung_"), "{path}");
        }
    }

    #[test]
    fn a_package_needs_the_native_ones_that_it_requires() {
        let needs = |name| native_needs(rung_environment::package(name).unwrap());
        assert_eq!(needs("pandas"), ["pandas", "numpy"]);
        assert_eq!(needs("python-docx"), ["lxml"]);
        for name in ["sympy", "jinja2", "pyyaml", "ipython", "requests", "pytest"] {
            assert!(needs(name).is_empty(), "{name}");
        }
    }

    #[test]
    fn a_built_in_package_lets_those_that_require_it_be_imported() {
        let has = |built_in, module| listing(built_in).split_whitespace().any(|it| it == module);
        let numpy = [NativePackage::named("numpy").unwrap()];
        assert!(has(&[], "yaml") && !has(&[], "patsy"));
        assert!(has(&numpy, "patsy") && !has(&numpy, "seaborn"));
        assert!(
            listing(&numpy).ends_with("built_in numpy\nprovided numpy:numpy-2.2.4.dist-info\n")
        );
    }
}
