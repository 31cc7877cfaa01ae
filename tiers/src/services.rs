//! What the tiers of one scheduler share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rung_egress::Gateway;
use rung_store::{Draft, Progress, Recipe, Registries, Store};

use crate::{Children, Config, Result, block_in_place, blocking, cache};

/// How often a cache entry that another process is building is looked at.
const DRAFT_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The cache, the child processes and the settings that the tiers of one scheduler share.
#[derive(Clone)]
pub struct TierServices {
    /// The cache.
    pub store: Store,
    /// Is told of set-up work.
    pub progress: Arc<dyn Progress>,
    /// The tiers' child processes.
    pub children: Children,
    /// The operator's settings.
    pub config: Arc<Config>,
}

impl TierServices {
    /// Starts nothing.
    pub fn new(store: Store, config: Arc<Config>, progress: Arc<dyn Progress>) -> Self {
        let children = Children::new(config.cgroup_root.clone());
        Self { store, progress, children, config }
    }

    /// Returns a gateway with the host's settings, from which each job's gateway is made.
    pub fn gateway(&self) -> Gateway {
        let store = self.store.clone();
        let find_registries = move || {
            let found = Registries::find(&store).inspect_err(|error| {
                tracing::warn!(%error, "cannot read the public registries' addresses");
            });
            found.ok().flatten()
        };
        let settings = self.config.egress.clone().remember_in(self.store.root().join("indexes"));
        Gateway::new(settings.find_registries_with(find_registries))
    }

    /// Returns a cache entry, which is built on a blocking thread if `find` does not find it.
    pub async fn cached<T: Send + 'static>(
        &self,
        find: impl FnOnce(&Store) -> rung_store::Result<Option<T>>,
        ensure: impl FnOnce(&Store, &dyn Progress) -> rung_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        match block_in_place(|| find(&self.store))? {
            Some(entry) => Ok(entry),
            None => self.build(ensure).await,
        }
    }

    /// Does set-up work on a blocking thread. [`Children::gone`] waits for it.
    pub async fn build<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store, &dyn Progress) -> rung_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.store.clone();
        let progress = self.progress.clone();
        let building = self.children.hold();
        blocking(move || {
            let _building = building;
            Ok(work(&store, &*progress)?)
        })
        .await
    }

    /// Takes the right to build a cache entry. Returns `None` once another builder of the same
    /// entry has finished.
    pub async fn draft(&self, recipe: &Recipe) -> Result<Option<Draft>> {
        let try_draft = || block_in_place(|| self.store.draft(&recipe.key()));
        if let Some(draft) = try_draft()? {
            return block_in_place(|| {
                cache::trim(&self.store, self.config.cache_cap)?;
                self.store.check_room(recipe)?;
                Ok(Some(draft))
            });
        }
        while try_draft()?.is_none() {
            tokio::time::sleep(DRAFT_POLL_INTERVAL).await;
        }
        Ok(None)
    }

    /// Makes a draft the cache entry, and trims the cache to its cap. This blocks.
    pub fn publish(&self, draft: &Draft, recipe: &Recipe) -> Result<PathBuf> {
        let entry = self.store.publish(draft, recipe)?;
        cache::trim(&self.store, self.config.cache_cap)?;
        Ok(entry)
    }
}
