//! The data pack of one cache: whether jobs get it, and building it.
//!
//! Nothing is remembered of its absence, so a server notices a pack that another process builds.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rung_store::{PathContext, Progress, Store};
use rung_tiers::{CacheKind, Error, Hint, Result, TierServices, block_in_place};
use rung_wasm_recipes::{BuiltRuntime, Engine, RuntimeKey};

/// The file in the cache that says that the pack is left out. It outlives the cache's entries.
const LEFT_OUT: &str = "no-data-pack";

/// The Python for wasm that has numpy, pandas, matplotlib and the other native packages. The methods
/// that are not `async` block on the disk.
#[derive(Clone)]
pub struct DataPack {
    services: TierServices,
    key: Arc<RuntimeKey>,
}

/// Whether jobs get the data pack.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DataPackState {
    /// Jobs get the pack.
    Ready,
    /// This build of rung has no pack yet.
    Unbuilt,
    /// A set-up was told to leave the pack out.
    LeftOut,
    /// The scheduler's `Config` has the pack ignored.
    Ignored,
}

impl DataPack {
    /// Reads nothing yet.
    pub fn new(services: &TierServices) -> Self {
        Self { services: services.clone(), key: RuntimeKey::data_pack().into() }
    }

    /// Returns whether jobs get the pack. No job waits for it to be built.
    pub fn state(&self) -> DataPackState {
        if !self.services.config.uses_data_pack {
            DataPackState::Ignored
        } else if self.is_left_out() {
            DataPackState::LeftOut
        } else if self.key.needs_no_build(&self.services.store) {
            DataPackState::Ready
        } else {
            DataPackState::Unbuilt
        }
    }

    /// Keeps the pack from jobs and from later set-ups, and leaves its cache entries to be pruned.
    pub fn leave_out(&self) -> Result<()> {
        // This makes the cache's folder, with the right mode.
        self.services.store.scratch()?;
        Ok(fs::write(self.marker(), "").at("write", self.marker())?)
    }

    /// Undoes [`leave_out`](Self::leave_out).
    pub fn take_in(&self) -> Result<()> {
        if !self.services.config.uses_data_pack {
            let error = Error::denied("the data pack was asked for, and RUNG_DATA_PACK is 0");
            return Err(error.hint(Hint::operator("unset it")));
        }
        match fs::remove_file(self.marker()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => Ok(removed.at("remove", self.marker())?),
        }
    }

    /// Returns roughly how long [`build`](Self::build) would take on this host.
    pub fn time_to_build(&self) -> Result<Duration> {
        Ok(self.key.time_to_build(&self.services.store)?)
    }

    /// Builds what the cache lacks of the pack. A build that is cut short keeps each finished package.
    pub async fn build(&self) -> Result<()> {
        let key = self.key.clone();
        let build = move |store: &Store, progress: &dyn Progress| {
            let _spared = store.draft(CacheKind::TOOLCHAIN)?;
            key.ensure(store, progress).map(drop)
        };
        self.services.build(build).await
    }

    /// Whether the pack is neither ignored nor left out. Unlike its state, that takes no hashing.
    pub(crate) fn is_wanted(&self) -> bool {
        self.services.config.uses_data_pack && !self.is_left_out()
    }

    /// Returns the pack's runtime if the cache has it, or if it is wanted and a release has it.
    pub(crate) async fn find(&self) -> Result<Option<BuiltRuntime>> {
        let found = block_in_place(|| self.key.find(&self.services.store))?;
        if found.is_some() || self.state() != DataPackState::Ready {
            return Ok(found);
        }
        let key = self.key.clone();
        self.services.build(move |store, progress| key.unpack(store, progress)).await
    }

    /// Returns the names of the cache entries that the pack is built in, unless it is left out.
    pub(crate) fn cache_entries(&self) -> Result<Vec<String>> {
        if self.is_left_out() {
            return Ok(Vec::new());
        }
        Ok(self.key.cache_entries()?)
    }

    /// Whether the cache entry `name` is there only for the pack.
    pub(crate) fn owns(&self, name: &str) -> bool {
        static OWN: LazyLock<Vec<String>> = LazyLock::new(|| {
            let shared = RuntimeKey::plain(Engine::Python).cache_entries().unwrap_or_default();
            let all = RuntimeKey::data_pack().cache_entries().unwrap_or_default();
            all.into_iter().filter(|name| !shared.contains(name)).collect()
        });
        !self.is_left_out() && OWN.iter().any(|own| own == name)
    }

    fn is_left_out(&self) -> bool {
        self.marker().exists()
    }

    fn marker(&self) -> PathBuf {
        self.services.store.root().join(LEFT_OUT)
    }
}

#[cfg(test)]
mod tests {
    use rung_store::Silent;
    use rung_tiers::Config;

    use super::*;

    fn pack_at(home: &tempfile::TempDir, uses_data_pack: bool) -> DataPack {
        let mut config = Config::default();
        config.uses_data_pack = uses_data_pack;
        let store = Store::at(home.path().join("cache")).unwrap();
        DataPack::new(&TierServices::new(store, config.into(), Arc::new(Silent)))
    }

    #[test]
    fn a_pack_is_noticed_when_it_appears_and_when_another_process_leaves_it_out() {
        let home = tempfile::tempdir().unwrap();
        let server = pack_at(&home, true);
        let setup = pack_at(&home, true);
        setup.leave_out().unwrap();
        assert_eq!(server.state(), DataPackState::LeftOut);
        assert!(server.cache_entries().unwrap().is_empty());

        setup.take_in().unwrap();
        setup.take_in().unwrap();
        assert_eq!(server.state(), DataPackState::Unbuilt);
        let whole = server.time_to_build().unwrap();
        for name in setup.cache_entries().unwrap() {
            fs::create_dir_all(setup.services.store.entry_path(&name)).unwrap();
        }
        assert_eq!(server.state(), DataPackState::Ready);
        assert!(whole > Duration::ZERO && server.time_to_build().unwrap().is_zero());
    }

    #[test]
    fn the_compiler_is_not_pruned_during_a_build() {
        let home = tempfile::tempdir().unwrap();
        let store = pack_at(&home, true).services.store;
        let recipe = rung_store::Recipe::new(CacheKind::TOOLCHAIN, "", 0);
        store.ensure(&recipe, &Silent, |build| build.write(build.out().join("a"), "a")).unwrap();
        let prune = || rung_tiers::Cache::new(&store, &[]).prune(rung_tiers::ByteSize(0)).unwrap();
        let building = store.draft(CacheKind::TOOLCHAIN).unwrap();
        assert!(prune().is_empty());
        drop(building);
        assert_eq!(prune().len(), 1);
    }

    #[test]
    fn a_pack_that_is_ignored_cannot_be_asked_for_and_is_not_pruned() {
        let home = tempfile::tempdir().unwrap();
        let pack = pack_at(&home, false);
        assert_eq!(pack.state(), DataPackState::Ignored);
        assert!(pack.take_in().unwrap_err().message.contains("RUNG_DATA_PACK"));
        assert!(!pack.cache_entries().unwrap().is_empty());
    }
}
