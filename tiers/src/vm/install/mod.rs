//! Layers: what an install left on the disk of a sandbox that did nothing else.
//!
//! The guest that builds one is as hostile as any, so the host never reads a layer, and names it
//! only by what it knows itself: the request, the disks below, the indexes and what they served.

mod export;
mod site;
mod steps;
mod template;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rung_egress::{Ecosystem, Gateway, Served};
use rung_store::{Check, Format, Part, PathContext, Recipe, SEAL, Store};
use serde::{Deserialize, Serialize};

pub use self::site::Site;
use self::steps::{Step, Steps};
use super::guest::Guest;
use super::machine::create;
use super::unattended::{Unattended, failure};
use crate::bundle::{Bundle, Purity};
use crate::error::{Doing, blocking};
use crate::{
    ByteSize, Context, Ending, Error, Event, Job, Packages, Policy, Result, Status, Stdin, Streams,
    TierName,
};

const FORMAT: Format = Format { kind: "layer", version: 1 };
/// How long the answer to a request that is not pinned stays good.
const FRESH: Duration = Duration::from_secs(24 * 60 * 60);
/// The limits of a building sandbox. It gets more memory if the job has more.
const STEP_LIMIT: Duration = Duration::from_secs(600);
const MEMORY: ByteSize = ByteSize::mib(2048);
const PIDS: u32 = 1024;

/// What a cached layer is sealed with.
#[derive(Serialize, Deserialize)]
struct About {
    /// Its key, and the name of its disk.
    disk: String,
    packages: Packages,
    /// Each file that went into it, as its ecosystem, package, name and SHA-256.
    served: Vec<Ingredient>,
    #[serde(default)]
    purity: Purity,
}

type Ingredient = (Ecosystem, String, String, String);

/// What an install left.
#[derive(Clone)]
pub struct Layer {
    pub disk: Part,
    pub bundle: Bundle,
}

/// A whole layer in the cache.
struct Found {
    layer: Layer,
    /// When the index was last asked about it.
    resolved: SystemTime,
    served: Vec<Ingredient>,
}

/// Makes layers.
pub struct Builder<'a, 'b> {
    pub context: &'a Context,
    pub policy: &'a Policy,
    pub gateway: &'a Gateway,
    pub streams: &'a mut Streams<'b>,
}

/// The packages of the cached layer in `folder`.
pub fn packages_of(folder: &Path) -> Option<Packages> {
    FORMAT.unseal(folder, Check::Seal).ok().map(|about: About| about.packages)
}

impl Builder<'_, '_> {
    /// The layer with the job's packages: the one that it has had before, else the cache's, unless
    /// that is absent, damaged or stale.
    pub async fn cached(&mut self, site: Site<'_>, job: &Job) -> Result<Layer> {
        if let Some(layer) = self.streams.job_context.given().layer.get() {
            return Ok(layer.clone());
        }
        self.streams.job_context.check_indexes(self.gateway, job).await?;
        let layer = match job.tier {
            Some(TierName::Wasm) => self.find_any(site, &job.packages).await?,
            _ => self.find_or_build(site, &job.packages).await?,
        };
        Ok(self.streams.job_context.given().layer.get_or_init(|| layer).clone())
    }

    /// An install runs the packages' code in another tier, which a job pinned to wasm may not use.
    async fn find_any(&mut self, site: Site<'_>, packages: &Packages) -> Result<Layer> {
        let recipe = self.recipe(site, packages).await?;
        match self.find(&recipe).await?.filter(|_| !packages.refresh) {
            Some(layer) => self.reuse(&layer),
            None => Err(not_installed(packages)),
        }
    }

    async fn find_or_build(&mut self, site: Site<'_>, packages: &Packages) -> Result<Layer> {
        let recipe = self.recipe(site, packages).await?;
        let asked = SystemTime::now();
        let oldest = match packages.refresh {
            true => asked,
            false if packages.are_pinned() => SystemTime::UNIX_EPOCH,
            false => asked - FRESH,
        };
        let (draft, stale) = loop {
            let found = self.find(&recipe).await?;
            if let Some(layer) = found.as_ref().filter(|layer| layer.resolved >= oldest) {
                return self.reuse(layer);
            } else if let Some(draft) = self.context.draft(&recipe).await? {
                break (draft, found);
            }
        };

        self.streams.tell(Event::Installing);
        let new = draft.path().join("disk");
        let steps = Steps { export: site.export(packages), ..Steps::installing(packages)? };
        let built = self.build(site, &new, steps, Stdin::empty()).await;
        let (served, Bundle { purity, .. }) = match (built, &stale) {
            (Err(error), Some(old)) if error.status == Status::Failed && !packages.refresh => {
                self.streams.tell(Event::Note(format!("{error}; using the earlier install")));
                return self.reuse(old);
            }
            (built, _) => built?,
        };
        let served: Vec<_> = served.into_iter().map(record).collect();
        let disk = served
            .iter()
            .flat_map(|it| [it.0.as_str(), &it.1, &it.2, &it.3])
            .fold(recipe.clone(), Recipe::input)
            .key();
        // Keeping it keeps the snapshots that were made on it.
        if let Some(same) = stale.map(|old| old.layer).filter(|it| it.disk.path().ends_with(&disk))
        {
            let seal = same.disk.path().with_file_name(SEAL);
            let touched =
                std::fs::File::open(&seal).and_then(|it| it.set_modified(SystemTime::now()));
            return Ok(touched.map(|()| same).at("write", seal)?);
        }
        let (context, packages) = (self.context.clone(), packages.normalised());
        blocking(move || {
            std::fs::rename(&new, draft.path().join(&disk)).at("move", &new)?;
            let about = About { disk, packages, served, purity };
            FORMAT.seal(draft.path(), &about)?;
            about.open(&context.publish(&draft, &recipe)?)
        })
        .await
    }

    /// A layer is shared, so it may hold dependencies that this job's policy forbids.
    fn reuse(&self, layer: &Found) -> Result<Layer> {
        let job_context = &self.streams.job_context;
        for (ecosystem, name, ..) in &layer.served {
            job_context.check_package(*ecosystem, name)?;
        }
        for (ecosystem, name, file, sha256) in layer.served.iter().cloned() {
            job_context.note_cached(ecosystem, [name, file, sha256]);
        }
        Ok(layer.layer.clone())
    }

    async fn recipe(&mut self, site: Site<'_>, packages: &Packages) -> Result<Recipe> {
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
        Ok(site.foundations().into_iter().fold(recipe, Recipe::input))
    }

    async fn find(&mut self, recipe: &Recipe) -> Result<Option<Found>> {
        let Some(folder) = self.context.store.find(recipe)? else { return Ok(None) };
        let open = |folder: PathBuf| {
            let about: About = FORMAT.unseal(&folder, Check::Quick).ok()?;
            Store::note_use(&folder);
            let resolved = folder.join(SEAL).metadata().and_then(|it| it.modified()).ok()?;
            Some(Found { layer: about.open(&folder).ok()?, resolved, served: about.served })
        };
        blocking(move || Ok(open(folder))).await
    }

    /// Runs the steps in a new sandbox, which leaves its layer in the new file `path`, and any
    /// bundle beside that.
    async fn build(
        &mut self,
        site: Site<'_>,
        path: &Path,
        steps: Steps,
        stdin: Stdin,
    ) -> Result<(Vec<Served>, Bundle)> {
        let policy =
            Policy { memory: self.policy.memory.max(MEMORY), pids: PIDS, ..Policy::default() };
        let gateway = self.streams.job_context.installer(self.gateway);
        let sandbox = site.open(self.context, policy, create(path)?, gateway).await?;

        let mut machine = Unattended::new(self.context, sandbox, &steps.files);
        machine.stdin = stdin;
        machine.stdin.stop_recording();
        for Step { what, program } in steps.steps {
            let (ending, log) = machine.run(program, STEP_LIMIT).await?;
            if ending != Ending::Code(0) {
                self.streams.write_stderr(log);
                let blame = |why: Error| Error { message: format!("{what} failed: {why}"), ..why };
                let denial = self.streams.job_context.record().last_package_denial.clone();
                return Err(denial
                    .map(Error::denied)
                    .or_else(|| machine.sandbox.index_failure())
                    .map_or_else(|| failure(ending, &what), blame));
            }
        }
        let bundle = match steps.export {
            Ok(export) => export.run(&mut machine, &path.with_file_name(Bundle::FILE)).await?,
            Err(reason) => Bundle::none(reason),
        };
        let (base, gateway) = Guest::leave(machine.sandbox).await?;
        base.child().end().await;
        Ok((gateway.served(), bundle))
    }
}

impl About {
    fn open(&self, folder: &Path) -> Result<Layer> {
        let is_pure = matches!(self.purity, Purity::Pure(_));
        let pack = is_pure.then(|| Part::open(folder.join(Bundle::FILE))).transpose()?;
        let bundle = Bundle { purity: self.purity.clone(), pack };
        Ok(Layer { disk: Part::open(folder.join(&self.disk))?, bundle })
    }
}

/// The refusal of a job that is pinned to wasm, and whose packages are not in the cache.
pub fn not_installed(packages: &Packages) -> Error {
    Error::unsupported(format!(
        "installing {packages} needs pip, and the job may not leave its tier"
    ))
    .hint("run it once with --tier auto, or build a template")
}

fn record(served: Served) -> Ingredient {
    (served.ecosystem, served.package, served.file, served.sha256)
}
