//! Builds the packages side by side, and gathers their modules and licences in one entry.
//!
//! Configuring and linking use one processor each, so a build of one package at a time would leave
//! the others idle.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, panic, thread};

use rung_store::{Build, PathContext, Progress, Recipe, Result, Store};

use super::downloads;
use super::package::{PACKAGES, Package};
use crate::make;

/// The memory that compiling or rewriting the largest file takes.
const JOB_MIB: u64 = 300;
const LICENSES: &str = "licenses";

pub fn recipe() -> Recipe {
    // It hashes every package's files, and a command asks for it several times.
    static RECIPE: LazyLock<Recipe> = LazyLock::new(|| {
        let recipe = Recipe::new("shell_modules", "the shell for wasm", 100);
        PACKAGES.iter().map(|package| package.recipe().key()).fold(recipe, Recipe::input)
    });
    RECIPE.clone()
}

/// Returns roughly the processor time that [`ensure`] would take.
pub fn seconds_to_build(store: &Store) -> u64 {
    if store.has_or_can_unpack(&recipe()) {
        return 0;
    }
    missing(store).iter().map(|package| package.seconds).sum()
}

/// Returns the entry, which is built first if need be.
pub fn ensure(store: &Store, progress: &dyn Progress) -> Result<PathBuf> {
    if let Some(entry) = store.find_or_unpack(&recipe(), progress)? {
        return Ok(entry);
    }
    let missing = missing(store);
    if !missing.is_empty() {
        let downloads = downloads::ensure(store, progress)?;
        for round in rounds(missing) {
            let lanes = make::jobs_that_fit(JOB_MIB).min(round.len());
            let job_mib = JOB_MIB * lanes as u64;
            let build = |package: &&Package| package.ensure(store, progress, &downloads, job_mib);
            side_by_side(&round, lanes, |package| build(package).map(drop))?;
        }
    }
    store.ensure(&recipe(), progress, |build| {
        let entry = |package: &Package| store.entry_path(&package.recipe().key());
        PACKAGES.iter().try_for_each(|package| gather(build, package, &entry(package)))
    })
}

fn missing(store: &Store) -> Vec<&'static Package> {
    PACKAGES.iter().filter(|package| !store.entry_path(&package.recipe().key()).exists()).collect()
}

/// Divides packages into rounds, so that each comes after its bases. A round starts with its longest
/// builds.
fn rounds(mut packages: Vec<&'static Package>) -> Vec<Vec<&'static Package>> {
    fn depth(package: &Package) -> usize {
        package.bases().map(|base| depth(base) + 1).max().unwrap_or(0)
    }
    packages.sort_by_key(|package| (depth(package), Reverse(package.seconds)));
    packages.chunk_by(|one, next| depth(one) == depth(next)).map(<[_]>::to_vec).collect()
}

/// Does `work` on each item in order, on `lanes` threads. After a failure no more items are begun.
fn side_by_side<T: Sync>(
    items: &[T],
    lanes: usize,
    work: impl Fn(&T) -> Result<()> + Sync,
) -> Result<()> {
    let next = AtomicUsize::new(0);
    let span = tracing::Span::current();
    let lane = || {
        let _entered = span.enter();
        while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
            work(item).inspect_err(|_| next.store(items.len(), Ordering::Relaxed))?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..lanes).map(|_| scope.spawn(lane)).collect();
        let mut results = threads.into_iter().map(thread::ScopedJoinHandle::join);
        results.try_for_each(|result| result.unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })
}

/// Adds the modules and licences of the package's `entry` to the build's result.
fn gather(build: &Build<'_>, package: &Package, entry: &Path) -> Result<()> {
    for module in package.modules {
        make::link_or_copy(&module.portable_in(entry), &module.portable_in(build.out()))?;
    }
    let licenses = entry.join(LICENSES);
    for file in fs::read_dir(&licenses).at("read", &licenses)? {
        let file = file.at("read", &licenses)?;
        let text = fs::read(file.path()).at("read", file.path())?;
        build.write(build.out().join(LICENSES).join(file.file_name()), text)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use rung_store::Error;

    use super::*;

    #[test]
    fn a_package_is_built_in_a_later_round_than_its_bases() {
        let mut built = Vec::new();
        for round in rounds(PACKAGES.iter().collect()) {
            for package in &round {
                assert!(package.bases().all(|base| built.contains(&base.name)), "{}", package.name);
            }
            built.extend(round.iter().map(|package| package.name));
        }
        assert_eq!(built.len(), PACKAGES.len());
    }

    #[test]
    fn lanes_work_at_the_same_time() {
        let both = Barrier::new(2);
        let meet = |(): &()| {
            both.wait();
            Ok(())
        };
        side_by_side(&[(); 4], 2, meet).unwrap();
    }

    #[test]
    fn nothing_is_begun_after_a_failure() {
        let begun = AtomicUsize::new(0);
        let result = side_by_side(&[false, true, false], 1, |&fails| {
            begun.fetch_add(1, Ordering::Relaxed);
            if fails { Err(Error::Interrupted) } else { Ok(()) }
        });
        assert!(matches!(result, Err(Error::Interrupted)));
        assert_eq!(begun.into_inner(), 2);
    }
}
