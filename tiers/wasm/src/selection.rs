//! Which native packages a cache's Python has built in.
//!
//! Each has a marker file, `wants-NAME`. The markers outlive the cache's entries, so that the set-up
//! of a later rung builds the same packages again.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use rung_store::{PathContext, Progress, Store};
use rung_tiers::{Error, Result, TierServices};
use rung_wasm_recipes::{Engine, NativePackage, RuntimeKey};

/// The native packages that have been chosen for one cache. Its methods block on the disk.
pub struct PackageSelection<'a> {
    store: &'a Store,
}

/// Whether jobs get a native package in wasm.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PackageState {
    /// Nobody has asked for the package.
    NotWanted,
    /// The package is wanted, but this build of rung has no runtime with it yet.
    Unbuilt,
    /// Jobs get the package.
    Ready,
}

impl<'a> PackageSelection<'a> {
    /// Reads nothing yet.
    pub fn new(store: &'a Store) -> Self {
        Self { store }
    }

    /// Returns the packages that have been added, by this rung or by another.
    pub fn wanted(&self) -> Vec<&'static NativePackage> {
        NativePackage::buildable().filter(|package| self.marker(package).exists()).collect()
    }

    /// Returns whether jobs get the package `name`. No job waits for one to be built.
    pub fn state(&self, name: &str) -> PackageState {
        let has = |key: RuntimeKey| key.packages().iter().any(|package| package.name == name);
        if !has(self.wanted_runtime()) {
            PackageState::NotWanted
        } else if has(self.usable_runtime()) {
            PackageState::Ready
        } else {
            PackageState::Unbuilt
        }
    }

    /// Stops wanting the package `name`, and leaves its cache entries to be pruned.
    pub fn remove(&self, name: &str) -> Result<()> {
        let marker = self.marker(buildable(name)?);
        match fs::remove_file(&marker) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => Ok(removed.at("remove", &marker)?),
        }
    }

    /// Returns the Python that has all the wanted packages, built or not.
    pub(crate) fn wanted_runtime(&self) -> RuntimeKey {
        RuntimeKey::python_with(self.wanted())
    }

    /// Returns the Python that new jobs get: the wanted one if that is built, else the plain one.
    pub(crate) fn usable_runtime(&self) -> RuntimeKey {
        let wanted = self.wanted_runtime();
        if wanted.packages().is_empty() || matches!(wanted.find(self.store), Ok(Some(_))) {
            wanted
        } else {
            RuntimeKey::plain(Engine::Python)
        }
    }

    /// A package is marked only once it is built, so that a failed build takes nothing away.
    fn add(
        &self,
        packages: &[&'static NativePackage],
        progress: &dyn Progress,
    ) -> rung_store::Result<()> {
        let all = self.wanted().into_iter().chain(packages.iter().copied());
        RuntimeKey::python_with(all).ensure(self.store, progress)?;
        for package in packages {
            let marker = self.marker(package);
            fs::write(&marker, "").at("write", &marker)?;
        }
        Ok(())
    }

    fn marker(&self, package: &NativePackage) -> PathBuf {
        self.store.root().join(format!("wants-{}", package.name))
    }
}

/// Builds a Python that has the packages `names` beside those that are wanted already, which takes
/// minutes. Tiers that are made afterwards use it.
pub async fn add_packages(services: &TierServices, names: &[&str]) -> Result<()> {
    let packages = names.iter().map(|name| buildable(name)).collect::<Result<Vec<_>>>()?;
    services
        .build(move |store, progress| PackageSelection::new(store).add(&packages, progress))
        .await
}

fn buildable(name: &str) -> Result<&'static NativePackage> {
    NativePackage::named(name).ok_or_else(|| {
        let names: Vec<_> = NativePackage::buildable().map(|package| package.name).collect();
        Error::denied(format!("rung cannot build {name} for wasm, but only {}", names.join(", ")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_without_its_runtime_leaves_jobs_the_plain_python() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::at(home.path()).unwrap();
        let selection = PackageSelection::new(&store);
        assert_eq!(selection.state("numpy"), PackageState::NotWanted);

        fs::write(home.path().join("wants-numpy"), "").unwrap();
        assert_eq!(selection.state("numpy"), PackageState::Unbuilt);
        assert_eq!(selection.usable_runtime(), RuntimeKey::plain(Engine::Python));

        selection.remove("numpy").unwrap();
        selection.remove("numpy").unwrap();
        assert_eq!(selection.state("numpy"), PackageState::NotWanted);
    }

    #[test]
    fn a_package_without_a_recipe_is_refused() {
        assert!(buildable("../numpy").unwrap_err().message.contains("only numpy"));
    }
}
