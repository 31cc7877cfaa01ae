//! The cache of layers: finding one for a job's packages, and adding one that has been built.

use std::fs::{self, File};
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use rung_egress::{Ecosystem, Served};
use rung_store::{CacheEntry, Check, Format, Part, PathContext, Recipe, SEAL, Store};
use rung_tiers::{
    Bundle, CacheKind, Doing, Event, JobSettings, Packages, Purity, Result, Status, Stdin,
    TierName, blocking,
};
use serde::{Deserialize, Serialize};

use super::steps::Steps;
use super::{Layer, LayerBase, LayerBuilder, export};

const FORMAT: Format = Format { kind: CacheKind::LAYER, version: 1 };
/// How long the answer to a request that is not pinned stays good.
const MAX_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// What a cached layer is sealed with.
#[derive(Serialize, Deserialize)]
struct LayerInfo {
    /// The layer's key, and the name of its disk.
    disk: String,
    packages: Packages,
    served: Vec<ServedFile>,
    #[serde(default)]
    purity: Purity,
    /// The native packages that wasm could have when `purity` was decided. Older layers do not say.
    #[serde(default)]
    wasm_packages: Option<Vec<String>>,
}

/// A file that went into a layer: its ecosystem, package, name and SHA-256.
type ServedFile = (Ecosystem, String, String, String);

/// An undamaged layer in the cache.
struct CachedLayer {
    layer: Layer,
    /// When the index was last asked about the layer's packages.
    resolved: SystemTime,
    /// Whether the layer's bundle was made for the native packages that wasm can have now.
    has_current_bundle: bool,
    served: Vec<ServedFile>,
}

/// The layer that a job has been given, so that each of its sandboxes gets the same packages.
#[derive(Default)]
struct JobLayer(OnceLock<Layer>);

/// Names the packages of a cache entry, if it is a layer.
pub fn describe_layer(store: &Store, entry: &CacheEntry) -> Option<String> {
    if entry.kind() != FORMAT.kind {
        return None;
    }
    let info = FORMAT.unseal::<LayerInfo>(&store.entry_path(&entry.name), Check::Seal);
    Some(info.map_or_else(|_| "damaged".into(), |info| info.packages.to_string()))
}

impl LayerBuilder<'_, '_> {
    /// Returns the layer with the job's packages: the one that the job has had before, else the
    /// cache's, else a new one if that is absent, damaged or stale.
    pub async fn cached(&mut self, base: LayerBase<'_>, settings: &JobSettings) -> Result<Layer> {
        let given = self.streams.job_context.tier_state::<JobLayer>();
        if let Some(layer) = given.0.get() {
            return Ok(layer.clone());
        }
        let job_context = &self.streams.job_context;
        let packages = &settings.packages.plan(self.gateway, job_context).await?;
        job_context.network().check_indexes(self.gateway, packages).await?;
        // An install runs the packages' code on Linux, which a job pinned to wasm may not use.
        let layer = if settings.tier == Some(TierName::Wasm) {
            self.find_at_any_age(base, packages).await?
        } else {
            self.find_or_build(base, packages).await?
        };
        let layer = match Packages::why_not_all_in_layer(&self.streams.job_context) {
            Some(reason) => Layer { bundle: Bundle::none(reason), ..layer },
            None => layer,
        };
        Ok(given.0.get_or_init(|| layer).clone())
    }

    async fn find_at_any_age(&mut self, base: LayerBase<'_>, packages: &Packages) -> Result<Layer> {
        let recipe = self.recipe(base, packages).await?;
        match self.find(&recipe).await? {
            Some(cached) if !packages.refresh => self.reuse(&cached),
            _ => Err(packages.not_installed()),
        }
    }

    async fn find_or_build(&mut self, base: LayerBase<'_>, packages: &Packages) -> Result<Layer> {
        let recipe = self.recipe(base, packages).await?;
        let oldest = if packages.refresh {
            SystemTime::now()
        } else if packages.are_pinned() {
            SystemTime::UNIX_EPOCH
        } else {
            SystemTime::now() - MAX_AGE
        };
        let is_fresh =
            |cached: &&CachedLayer| cached.has_current_bundle && cached.resolved >= oldest;
        let (draft, stale) = loop {
            let found = self.find(&recipe).await?;
            if let Some(cached) = found.as_ref().filter(is_fresh) {
                return self.reuse(cached);
            } else if let Some(draft) = self.services.draft(&recipe).await? {
                break (draft, found);
            }
        };

        self.streams.tell(Event::Installing);
        let new_disk = draft.path().join("disk");
        let mut steps = Steps::installing(packages)?;
        if !packages.omits_dependencies {
            steps.export = base.export(packages);
        }
        let built = self.build(base, &new_disk, steps, Stdin::empty()).await;
        let (served, Bundle { purity, .. }) = match (built, &stale) {
            (Err(error), Some(old)) if error.status == Status::Failed && !packages.refresh => {
                tracing::warn!(
                    error = error.message,
                    "an install failed, so a stale layer is used"
                );
                self.streams.tell(Event::Note(format!("{error}; using the earlier install")));
                return self.reuse(old);
            }
            (built, _) => built?,
        };
        let served: Vec<_> = served.into_iter().map(served_file).collect();
        let disk = disk_name(&recipe, &served);
        // Keeping a layer that has come out the same keeps the snapshots that were made on it.
        if let Some(old) =
            stale.filter(|old| old.has_current_bundle && old.layer.disk.path().ends_with(&disk))
        {
            return blocking(move || old.renew()).await;
        }
        let wasm_packages = Some(export::buildable_packages().map(String::from).collect());
        let info =
            LayerInfo { disk, packages: packages.normalised(), served, purity, wasm_packages };
        let services = self.services.clone();
        blocking(move || {
            fs::rename(&new_disk, draft.path().join(&info.disk)).at("move", &new_disk)?;
            FORMAT.seal(draft.path(), &info)?;
            info.open(&services.publish(&draft, &recipe)?)
        })
        .await
    }

    /// Checks and records a cached layer's files. A layer is shared, so it may hold dependencies that
    /// this job's policy forbids.
    fn reuse(&self, cached: &CachedLayer) -> Result<Layer> {
        let network = self.streams.job_context.network();
        for (ecosystem, package, ..) in &cached.served {
            network.check_package(*ecosystem, package)?;
        }
        for (ecosystem, package, file, sha256) in cached.served.iter().cloned() {
            network.note_cached(ecosystem, package, file, sha256);
        }
        Ok(cached.layer.clone())
    }

    async fn recipe(&mut self, base: LayerBase<'_>, packages: &Packages) -> Result<Recipe> {
        let request = serde_json::to_vec(&packages.normalised()).doing("describe the packages")?;
        let mut recipe =
            Recipe::new(FORMAT.kind, "a layer", 256).input(request).input(export::SCRIPT);
        for ecosystem in packages.ecosystems() {
            recipe = recipe.input(self.gateway.source(ecosystem).await?);
        }
        // The same request has another answer once young and undated releases are left out.
        if let Some(age) = self.policy.package_rules.min_age {
            recipe = recipe.input(format!("dated, and older than {age:?}"));
        }
        Ok(base.foundations().into_iter().fold(recipe, Recipe::input))
    }

    async fn find(&mut self, recipe: &Recipe) -> Result<Option<CachedLayer>> {
        let store = self.services.store.clone();
        let recipe = recipe.clone();
        blocking(move || {
            let Some(folder) = store.find(&recipe)? else { return Ok(None) };
            let opened = CachedLayer::open(&folder).inspect_err(|error| {
                tracing::warn!(error = error.message, "a cached layer is damaged");
            });
            Ok(opened.ok())
        })
        .await
    }
}

impl CachedLayer {
    fn open(folder: &Path) -> Result<Self> {
        let info: LayerInfo = FORMAT.unseal(folder, Check::Quick)?;
        Store::note_use(folder);
        let seal = folder.join(SEAL);
        let resolved = seal.metadata().and_then(|seal| seal.modified()).at("read", &seal)?;
        let is_current = |names: &Vec<String>| names.iter().eq(export::buildable_packages());
        let has_current_bundle = info.wasm_packages.as_ref().is_none_or(is_current);
        Ok(Self { layer: info.open(folder)?, resolved, has_current_bundle, served: info.served })
    }

    /// Notes that the index has just been asked about the layer's packages.
    fn renew(self) -> Result<Layer> {
        let seal = self.layer.disk.path().with_file_name(SEAL);
        File::open(&seal)
            .and_then(|seal| seal.set_modified(SystemTime::now()))
            .at("write", &seal)?;
        Ok(self.layer)
    }
}

impl LayerInfo {
    fn open(&self, folder: &Path) -> Result<Layer> {
        let is_pure = matches!(self.purity, Purity::Pure(_));
        let pack = is_pure.then(|| Part::open(folder.join(Bundle::FILE))).transpose()?;
        let bundle = Bundle { purity: self.purity.clone(), pack };
        Ok(Layer { disk: Part::open(folder.join(&self.disk))?, bundle })
    }
}

fn served_file(served: Served) -> ServedFile {
    (served.ecosystem, served.package, served.file, served.sha256)
}

/// Names a layer's disk by its request and by every file that went into it.
fn disk_name(recipe: &Recipe, served: &[ServedFile]) -> String {
    let words = served
        .iter()
        .flat_map(|(ecosystem, package, file, sha256)| [ecosystem.as_str(), package, file, sha256]);
    words.fold(recipe.clone(), Recipe::input).key()
}
