//! The packages that belong to one job: those of its project, and what they depend on.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::is_well_known;
use crate::ecosystem::Ecosystem;
use crate::manifest::Manifests;

/// How many dependencies that are not well known, and how many unread files, are kept for a job.
const MAX_KEPT: usize = 20_000;

/// What a job may install under [`Installs::Known`](crate::Installs::Known), beside well-known
/// packages. Nothing in it comes from the job. Clones share it, so it can outlive one VM.
#[derive(Clone, Default)]
pub struct KnownPackages(Arc<Inner>);

#[derive(Default)]
struct Inner {
    manifests: OnceLock<Manifests>,
    read_manifests: Option<Box<dyn Fn() -> Manifests + Send + Sync>>,
    dependencies: Mutex<Dependencies>,
    /// A lock that is held while a file's metadata is being fetched.
    reading: tokio::sync::Mutex<()>,
}

/// What a paused session stores of its [`KnownPackages`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredPackages {
    manifests: Option<Manifests>,
    dependencies: Dependencies,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Dependencies {
    /// The packages that the job was served, and those that their metadata names.
    names: BTreeSet<(Ecosystem, String)>,
    /// The Python files whose metadata has not been needed yet, the latest last.
    unread: Vec<PythonFile>,
}

/// A wheel or a source archive that a job was served.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PythonFile {
    pub project: String,
    pub name: String,
}

impl KnownPackages {
    /// Continues from `stored`. Unless that has the manifests, they are read when first needed.
    pub fn new(
        stored: StoredPackages,
        read_manifests: impl Fn() -> Manifests + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Inner {
            manifests: stored.manifests.map_or_else(OnceLock::new, OnceLock::from),
            read_manifests: Some(Box::new(read_manifests)),
            dependencies: Mutex::new(stored.dependencies),
            reading: tokio::sync::Mutex::default(),
        }))
    }

    /// Returns the project's manifests. The first call reads them, and blocks.
    pub fn manifests(&self) -> &Manifests {
        let read = || self.0.read_manifests.as_ref().map(|read| read()).unwrap_or_default();
        self.0.manifests.get_or_init(read)
    }

    /// Returns the [`manifests`](Self::manifests) without blocking the runtime.
    pub(crate) async fn load_manifests(&self) -> &Manifests {
        if self.0.manifests.get().is_none() {
            let known = self.clone();
            // If the thread fails, they are read below.
            let read = tokio::task::spawn_blocking(move || {
                known.manifests();
            });
            if let Err(error) = read.await {
                tracing::warn!(?error, "the thread that reads manifests failed");
            }
        }
        self.manifests()
    }

    /// Returns what a pause stores, for the resumed session to continue from.
    pub fn to_stored(&self) -> StoredPackages {
        let dependencies = self.0.dependencies.lock().clone();
        StoredPackages { manifests: self.0.manifests.get().cloned(), dependencies }
    }

    /// Notes that the job has this file of this package, so that it may have what that depends on.
    pub fn add_file(&self, ecosystem: Ecosystem, package: &str, file: &str) {
        self.add_dependencies(ecosystem, [package]);
        if ecosystem != Ecosystem::Pip {
            return;
        }
        let name = file.strip_suffix(".metadata").unwrap_or(file);
        let file = PythonFile { project: package.into(), name: name.into() };
        let unread = &mut self.0.dependencies.lock().unread;
        if unread.len() < MAX_KEPT && !unread.contains(&file) {
            unread.push(file);
        }
    }

    /// Adds dependencies that a server's metadata named, in their normal form.
    pub(crate) fn add_dependencies<'a>(
        &self,
        ecosystem: Ecosystem,
        names: impl IntoIterator<Item = &'a str>,
    ) {
        let kept = &mut self.0.dependencies.lock().names;
        for name in names {
            if kept.len() < MAX_KEPT && !is_well_known(ecosystem, name) {
                kept.insert((ecosystem, name.into()));
            }
        }
    }

    pub(crate) fn has_dependency(&self, ecosystem: Ecosystem, name: &str) -> bool {
        self.0.dependencies.lock().names.contains(&(ecosystem, name.into()))
    }

    /// Waits until no other request of the job is reading metadata.
    pub(crate) async fn lock_for_reading(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.0.reading.lock().await
    }

    pub(crate) fn unread_files(&self) -> Vec<PythonFile> {
        self.0.dependencies.lock().unread.clone()
    }

    pub(crate) fn mark_read(&self, file: &PythonFile) {
        self.0.dependencies.lock().unread.retain(|unread| unread != file);
    }
}
