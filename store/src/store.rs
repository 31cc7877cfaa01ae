//! Finding and making cache entries.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt, thread};

use sha2::{Digest, Sha256};

use crate::draft::{check_private, private_folder, remove_tree, sync_tree};
use crate::{Build, Draft, Error, PathContext, Progress, Result};

const ENTRIES: &str = "entries";
const BUILDS: &str = "builds";
const SCRATCH: &str = "tmp";

/// Names a cache entry by everything that goes into it.
#[derive(Debug, Clone)]
pub struct Recipe {
    name: &'static str,
    title: &'static str,
    room_mib: u64,
    hash: Sha256,
}

impl Recipe {
    /// Returns a recipe whose folder starts with `name`, which people know as `title`, and whose
    /// build needs `room_mib` MiB of free disk.
    pub fn new(name: &'static str, title: &'static str, room_mib: u64) -> Self {
        Self { name, title, room_mib, hash: Sha256::new() }
    }

    /// Adds something whose change must cause a rebuild.
    #[must_use]
    pub fn input(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.hash.update(bytes.as_ref().len().to_le_bytes());
        self.hash.update(bytes);
        self
    }

    /// Returns the name of the entry's folder. As an input, it makes another recipe depend on this
    /// one.
    pub fn key(&self) -> String {
        format!("{}-{}", self.name, hex::encode(&self.hash.clone().finalize()[..12]))
    }
}

/// rung's cache. Nothing is created on disk until an entry is built.
#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
    mirrors: Mirrors,
}

/// The places that the operator has told set-up to download from.
#[derive(Clone, Default)]
pub(crate) struct Mirrors {
    pub debian: Option<String>,
    pub debian_security: Option<String>,
    pub pip_index: Option<String>,
}

impl fmt::Debug for Mirrors {
    /// Shows no address, since one may hold a password.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Mirrors").finish_non_exhaustive()
    }
}

impl Store {
    /// Returns the cache that the environment variable `RUNG_HOME` names, or else the one in the
    /// XDG cache folder. Its builds download from `RUNG_DEBIAN_MIRROR`,
    /// `RUNG_DEBIAN_SECURITY_MIRROR` and `RUNG_PIP_INDEX`, where those are set.
    pub fn from_env() -> Result<Self> {
        let root = folder_from_env("RUNG_HOME", "XDG_CACHE_HOME", ".cache").ok_or(Error::NoHome)?;
        let address = |name| env::var(name).ok().filter(|url| !url.is_empty());
        let mirrors = Mirrors {
            debian: address("RUNG_DEBIAN_MIRROR"),
            debian_security: address("RUNG_DEBIAN_SECURITY_MIRROR"),
            pip_index: address("RUNG_PIP_INDEX"),
        };
        Ok(Self { mirrors, ..Self::at(root)? })
    }

    /// Returns the cache at `root`, without reading the environment.
    pub fn at(root: impl AsRef<Path>) -> Result<Self> {
        let root = std::path::absolute(&root).at("resolve", &root)?;
        Ok(Self { root, mirrors: Mirrors::default() })
    }

    /// Returns the cache's folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Returns a private folder on the cache's disk, for files that have no name or live only as
    /// long as a job.
    pub fn scratch(&self) -> Result<PathBuf> {
        self.private_folder(SCRATCH)
    }

    /// Returns the path of [`scratch`](Self::scratch), without creating the folder.
    pub fn scratch_path(&self) -> PathBuf {
        self.root.join(SCRATCH)
    }

    /// Returns the entry's folder, if it has been built.
    pub fn find(&self, recipe: &Recipe) -> Result<Option<PathBuf>> {
        let entries = self.root.join(ENTRIES);
        let entry = entries.join(recipe.key());
        if !entry.try_exists().at("read", &entry)? {
            return Ok(None);
        }
        check_private(&entries)?;
        Ok(Some(entry))
    }

    /// Returns the entry's folder, which `make` fills first if it is absent. Of several processes
    /// that ask at once, one builds and the others wait.
    pub fn ensure(
        &self,
        recipe: &Recipe,
        progress: &dyn Progress,
        make: impl FnOnce(&Build<'_>) -> Result<()>,
    ) -> Result<PathBuf> {
        if let Some(entry) = self.find_or_unpack(recipe, progress)? {
            return Ok(entry);
        }
        let entry = self.private_entries()?.join(recipe.key());
        let builds = self.private_folder(BUILDS)?;
        let _lock = self.lock_build(recipe, progress)?;
        if let Some(entry) = self.find(recipe)? {
            return Ok(entry);
        }
        let folder = builds.join(recipe.name);
        remove_tree(&folder).at("remove", &folder)?;
        self.check_room(recipe)?;

        let log = builds.join(format!("{}.log", recipe.name));
        tracing::info!(entry = recipe.key(), log = ?log, "building a cache entry");
        let mirrors = &self.mirrors;
        let built = Build::start(&folder, log, recipe.title, mirrors, progress).and_then(|build| {
            make(&build)?;
            // A crash must not leave the name on disk without the contents.
            sync_tree(build.out()).at("write", build.out())?;
            fs::rename(build.out(), &entry).at("create", &entry)
        });
        // The next build tries again, and reports what it cannot remove.
        if let Err(error) = remove_tree(&folder) {
            tracing::warn!(?folder, %error, "cannot remove a build's work folder");
        }
        built?;
        progress.done(recipe.title);
        Ok(entry)
    }

    /// Returns a folder to fill for the entry `key`, for a builder that [`ensure`](Self::ensure)
    /// does not suit. Returns `None` while someone else is building that entry.
    pub fn draft(&self, key: &str) -> Result<Option<Draft>> {
        Draft::try_new(&private_folder(self.drafts_path())?, key)
    }

    /// Makes a draft the entry, in place of any that is there.
    pub fn publish(&self, draft: &Draft, recipe: &Recipe) -> Result<PathBuf> {
        let entry = self.private_entries()?.join(recipe.key());
        draft.publish(&entry).map(|()| entry)
    }

    /// Fails unless the cache's disk has the room that `recipe` needs.
    pub fn check_room(&self, recipe: &Recipe) -> Result<()> {
        check_room(&self.root, recipe.room_mib)
    }

    /// Returns where the entry `key` is, or would be.
    pub fn entry_path(&self, key: &str) -> PathBuf {
        self.root.join(ENTRIES).join(key)
    }

    /// Waits for the lock on a recipe's build. Locks and work folders go by name, not by key, so
    /// that a build also clears what a killed build of an older recipe left.
    pub(crate) fn lock_build(&self, recipe: &Recipe, progress: &dyn Progress) -> Result<File> {
        lock(&self.private_folder(BUILDS)?.join(format!("{}.lock", recipe.name)), recipe, progress)
    }

    pub(crate) fn private_entries(&self) -> Result<PathBuf> {
        self.private_folder(ENTRIES)
    }

    pub(crate) fn drafts_path(&self) -> PathBuf {
        self.root.join("drafts")
    }

    fn private_folder(&self, name: &str) -> Result<PathBuf> {
        private_folder(self.root.join(name))
    }
}

/// Returns the folder that the environment variable `own` names, or else `rung` in the XDG folder
/// that `xdg` names, whose default is `usual` in the home folder.
pub(crate) fn folder_from_env(own: &str, xdg: &str, usual: &str) -> Option<PathBuf> {
    let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(named) = folder(own) {
        return Some(named);
    }
    let base = folder(xdg).or_else(|| Some(env::home_dir()?.join(usual)))?;
    Some(base.join("rung"))
}

fn check_room(path: &Path, needed_mib: u64) -> Result<()> {
    let disk = rustix::fs::statvfs(path).at("read", path)?;
    let free_mib = disk.f_bavail.saturating_mul(disk.f_frsize) >> 20;
    if free_mib < needed_mib {
        return Err(Error::NoRoom { path: path.to_owned(), free_mib, needed_mib });
    }
    Ok(())
}

fn lock(path: &Path, recipe: &Recipe, progress: &dyn Progress) -> Result<File> {
    let file = File::create(path).at("create", path)?;
    let mut announced = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error).at("lock", path),
            Err(TryLockError::WouldBlock) if progress.cancelled() => {
                return Err(Error::Interrupted);
            }
            Err(TryLockError::WouldBlock) => {}
        }
        if !announced {
            announced = true;
            progress.step(recipe.title, "waiting for another rung that is building it");
        }
        thread::sleep(Duration::from_millis(100));
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::process::Command;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::Silent;

    fn fixture() -> (tempfile::TempDir, Store, Recipe) {
        let home = tempfile::tempdir().unwrap();
        let store = Store::at(home.path()).unwrap();
        (home, store, Recipe::new("thing", "a thing", 1).input("one"))
    }

    #[test]
    fn inputs_do_not_run_together_in_a_key() {
        let recipe = || Recipe::new("thing", "a thing", 1);
        assert_ne!(recipe().input("ab").input("c").key(), recipe().input("a").input("bc").key());
    }

    #[test]
    fn builders_that_race_build_once() {
        let (_home, store, recipe) = fixture();
        let builds = AtomicUsize::new(0);
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let entry = store.ensure(&recipe, &Silent, |build| {
                        builds.fetch_add(1, Ordering::SeqCst);
                        thread::sleep(Duration::from_millis(50));
                        fs::write(build.out().join("file"), "whole").at("write", "file")
                    });
                    assert_eq!(fs::read(entry.unwrap().join("file")).unwrap(), b"whole");
                });
            }
        });
        assert_eq!(builds.into_inner(), 1);
    }

    #[test]
    fn a_failed_step_shows_its_output_and_leaves_no_entry() {
        let (_home, store, recipe) = fixture();
        let failed = store.ensure(&recipe, &Silent, |build| {
            build.write(build.out().join("half"), "")?;
            build.run("trying", Command::new("sh").args(["-c", "echo the cause >&2; exit 1"]))
        });
        assert_eq!(failed.unwrap_err().to_string(), "trying failed:\n  the cause");
        assert_eq!(store.find(&recipe).unwrap(), None);

        let entry = store.ensure(&recipe, &Silent, |_| Ok(())).unwrap();
        assert!(!entry.join("half").exists());
    }

    #[test]
    fn cancelling_ends_the_steps_whole_process_tree() {
        struct CancelOnce(PathBuf);
        impl Progress for CancelOnce {
            fn step(&self, _: &str, _: &str) {}
            fn cancelled(&self) -> bool {
                fs::read_to_string(&self.0).is_ok_and(|pid| pid.ends_with('\n'))
            }
        }
        let (home, store, recipe) = fixture();
        let progress = CancelOnce(home.path().join("pid"));
        let failed = store.ensure(&recipe, &progress, |build| {
            let script = "sleep 600 & echo $! > \"$0\"; wait";
            build.run("sleeping", Command::new("sh").args(["-c", script]).arg(&progress.0))
        });
        assert!(matches!(failed, Err(Error::Interrupted)));
        let stat = format!("/proc/{}/stat", fs::read_to_string(&progress.0).unwrap().trim());
        let alive = || fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z"));
        for _ in 0..1000 {
            if !alive() {
                break;
            }
            thread::sleep(Duration::from_millis(10));
        }
        assert!(!alive());
    }

    #[test]
    fn a_full_disk_is_named_before_the_build_starts() {
        let (_home, store, _) = fixture();
        let huge = Recipe::new("huge", "a huge thing", u64::MAX);
        let error = store.ensure(&huge, &Silent, |_| panic!("started")).unwrap_err();
        assert!(error.hint().to_string().contains("free some space"), "{error}");
    }

    #[test]
    fn a_cache_that_others_can_write_is_refused() {
        let (home, store, recipe) = fixture();
        store.ensure(&recipe, &Silent, |_| Ok(())).unwrap();
        let open = fs::Permissions::from_mode(0o777);
        fs::set_permissions(home.path().join("entries"), open).unwrap();
        assert!(matches!(store.find(&recipe), Err(Error::NotPrivate { .. })));
    }
}
