//! What each entry of the cache is for, and which entries may be removed.

use std::sync::Arc;
use std::time::Duration;

use rung_store::{CacheEntry, Store};

use crate::{ByteSize, Result, Tier};

/// The kinds of entry that jobs add to the cache, each of which can be made again in seconds or
/// with one install.
pub struct CacheKind;

impl CacheKind {
    /// What an install of packages left.
    pub const LAYER: &str = "layer";
    /// The compiled interpreter of a session that another version of rung paused.
    pub const OLDER: &str = "older";
    /// A wasm interpreter that has imported a template's modules.
    pub const PRELOADED: &str = "preloaded";
    /// A compiled WASI program.
    pub const WASI_PROGRAM: &str = "program";
    /// A started VM.
    pub const SNAPSHOT: &str = "snapshot";
    /// The data pack's compiler, which only pruning removes. A build that uses it holds the draft of
    /// this name.
    pub const TOOLCHAIN: &str = "toolchain";
}

/// Each [`CacheKind`] that is trimmed, and how `rung cache` describes it unless a tier says more.
const DISPOSABLE: [(&str, &str); 5] = [
    (CacheKind::LAYER, "installed packages"),
    (CacheKind::OLDER, "a paused session's interpreter"),
    (CacheKind::PRELOADED, "a template's Python, for wasm"),
    (CacheKind::WASI_PROGRAM, "a compiled WASI program"),
    (CacheKind::SNAPSHOT, "a started VM"),
];
/// The kinds that each host makes from the rest with no network, for its own processor or user.
const LOCAL: [&str; 3] = ["agent", "code", "tree"];
/// How long a used entry is spared. A process that has just found it may not have opened it yet.
const JUST_USED: Duration = Duration::from_secs(60);

/// The cache, as `rung cache` shows it. All of its methods block.
pub struct Cache<'a> {
    store: &'a Store,
    tiers: &'a [Arc<dyn Tier>],
}

/// One entry of the cache, and what it is for.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Cached {
    /// The entry's name, size and last use.
    pub entry: CacheEntry,
    /// What the entry holds, for people.
    pub about: String,
}

impl<'a> Cache<'a> {
    /// Looks at `store` as the cache of `tiers`.
    pub fn new(store: &'a Store, tiers: &'a [Arc<dyn Tier>]) -> Self {
        Self { store, tiers }
    }

    /// Returns every entry, the longest unused first.
    pub fn list(&self) -> Result<Vec<Cached>> {
        let current = self.tier_entries()?;
        let describe = |entry: CacheEntry| {
            let usual = match DISPOSABLE.iter().find(|(kind, _)| *kind == entry.kind()) {
                Some((_, about)) => *about,
                None if current.contains(&entry.name) => "part of a tier",
                None => "not used by this rung",
            };
            let about = self.tiers.iter().find_map(|tier| tier.describe_cache_entry(&entry));
            Cached { entry, about: about.unwrap_or_else(|| usual.into()) }
        };
        Ok(self.store.entries()?.into_iter().map(describe).collect())
    }

    /// Removes the entries that this rung has no use for, and then those that it can make again
    /// until the cache is within `cap`. The tiers themselves stay.
    pub fn prune(&self, cap: ByteSize) -> Result<Vec<CacheEntry>> {
        let current = self.tier_entries()?;
        let no_build = self.store.draft(CacheKind::TOOLCHAIN)?;
        let is_in_use = |entry: &CacheEntry| {
            current.contains(&entry.name)
                || (entry.kind() == CacheKind::TOOLCHAIN && no_build.is_none())
        };
        let mut removed =
            self.store.prune(0, |entry| !is_disposable(entry) && !is_in_use(entry))?;
        removed.extend(self.store.prune(cap.0, is_disposable)?);
        Ok(removed)
    }

    /// Returns the entries that another host needs to run jobs with no network: the tiers' own, and
    /// the layers.
    pub fn portable(&self) -> Result<Vec<String>> {
        let current = self.tier_entries()?;
        let mut entries = self.store.entries()?;
        entries.retain(|entry| entry.kind() == CacheKind::LAYER || current.contains(&entry.name));
        entries.retain(|entry| !LOCAL.contains(&entry.kind()));
        Ok(entries.into_iter().map(|entry| entry.name).collect())
    }

    fn tier_entries(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for tier in self.tiers {
            names.extend(tier.cache_entries()?);
        }
        Ok(names)
    }
}

/// Removes idle disposable entries until the cache is within `cap`. The tiers of other versions of
/// rung are left alone.
pub(crate) fn trim(store: &Store, cap: ByteSize) -> Result<()> {
    let is_idle = |entry: &CacheEntry| entry.used.elapsed().is_ok_and(|time| time > JUST_USED);
    for entry in store.prune(cap.0, |entry| is_disposable(entry) && is_idle(entry))? {
        tracing::debug!(entry = entry.name, "removed a cache entry to stay under the cap");
    }
    Ok(())
}

fn is_disposable(entry: &CacheEntry) -> bool {
    DISPOSABLE.iter().any(|(kind, _)| *kind == entry.kind())
}
