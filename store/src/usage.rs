//! Lists and prunes the cache's entries.

use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;

use crate::draft::{disk_use, names_in};
use crate::{Draft, Result, Store};

/// One folder of the cache.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CacheEntry {
    /// The key of the entry's recipe.
    pub name: String,
    /// The bytes of disk that the entry takes.
    pub bytes: u64,
    /// When the entry was last [noted as used](Store::note_use), or else built.
    pub used: SystemTime,
}

impl CacheEntry {
    /// Returns the name of the entry's recipe.
    pub fn kind(&self) -> &str {
        self.name.rsplit_once('-').map_or(&self.name, |(kind, _)| kind)
    }
}

impl Store {
    /// Returns every entry, the longest unused first.
    pub fn entries(&self) -> Result<Vec<CacheEntry>> {
        let describe = |name: String| {
            let folder = self.entry_path(&name);
            let used = fs::metadata(&folder).and_then(|metadata| metadata.modified()).ok()?;
            Some(CacheEntry { name, bytes: disk_use(&folder), used })
        };
        let mut all: Vec<_> =
            names_in(&self.entry_path(""))?.into_iter().filter_map(describe).collect();
        all.sort_by_key(|entry| entry.used);
        Ok(all)
    }

    /// Marks an entry as just used, so that it is pruned last. Does nothing if the cache is
    /// read-only.
    pub fn note_use(entry: &Path) {
        let _ = File::open(entry).and_then(|folder| folder.set_modified(SystemTime::now()));
    }

    /// Removes entries for which `is_removable` holds, the longest unused first, until the cache
    /// takes at most `cap` bytes. Returns the removed entries. A job that has one open is not
    /// disturbed.
    pub fn prune(
        &self,
        cap: u64,
        is_removable: impl Fn(&CacheEntry) -> bool,
    ) -> Result<Vec<CacheEntry>> {
        Draft::remove_leftovers(&self.drafts_path());
        let entries = self.entries()?;
        let mut total: u64 = entries.iter().map(|entry| entry.bytes).sum();
        let mut removed = Vec::new();
        for entry in entries.into_iter().filter(is_removable) {
            // An entry that is being built again stays.
            if total > cap
                && let Some(draft) = self.draft(&entry.name)?
            {
                total -= entry.bytes;
                // Another rung may have pruned the entry since it was listed.
                let folder = self.entry_path(&entry.name);
                if folder.exists() {
                    draft.discard(&folder)?;
                    removed.push(entry);
                }
            }
        }
        Ok(removed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Recipe, Silent};

    #[test]
    fn the_longest_unused_go_first_and_only_down_to_the_cap() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::at(home.path()).unwrap();
        for (age, name) in [(9, "needed"), (5, "old"), (7, "used"), (3, "new")] {
            let fill =
                |build: &crate::Build<'_>| build.write(build.out().join("a"), vec![1; 1 << 20]);
            let entry = store.ensure(&Recipe::new(name, "", 0), &Silent, fill).unwrap();
            let then = SystemTime::now() - std::time::Duration::from_secs(age);
            File::open(&entry).unwrap().set_modified(then).unwrap();
            if name == "used" {
                Store::note_use(&entry);
            }
        }
        let removed = store.prune(5 << 19, |entry| entry.kind() != "needed").unwrap();
        assert_eq!(removed.iter().map(CacheEntry::kind).collect::<Vec<_>>(), ["old", "new"]);
        assert_eq!(store.entries().unwrap().len(), 2);
    }

    #[test]
    fn an_entry_that_another_rung_prunes_meanwhile_is_no_error() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::at(home.path()).unwrap();
        let fill = |build: &crate::Build<'_>| build.write(build.out().join("a"), "a");
        store.ensure(&Recipe::new("layer", "", 0), &Silent, fill).unwrap();
        let prune_first = |_: &CacheEntry| store.prune(0, |_| true).unwrap().len() == 1;
        assert!(store.prune(0, prune_first).unwrap().is_empty());
        assert!(store.entries().unwrap().is_empty());
    }
}
