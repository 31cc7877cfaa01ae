//! Layers: what an install left on the disk of a sandbox that did nothing else.
//!
//! The guest that builds one is as hostile as any, so the host never reads a layer, and names it
//! only by what it knows itself: the request, the disks below, the indexes and what they served.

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
use crate::error::{Doing, blocking};
use crate::{
    ByteSize, Context, Ending, Error, Event, Packages, Policy, Result, Status, Stdin, Streams,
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
}

type Ingredient = (Ecosystem, String, String, String);

/// A whole layer in the cache.
struct Found {
    disk: Part,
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
    /// The layer that has `packages`: from the cache, unless it is absent, damaged or stale.
    pub async fn cached(&mut self, site: Site<'_>, packages: &Packages) -> Result<Part> {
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
        let built = self.build(site, &new, Steps::installing(packages)?, Stdin::empty()).await;
        let served = match (built, &stale) {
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
        if let Some(same) = stale.map(|old| old.disk).filter(|old| old.path().ends_with(&disk)) {
            let seal = same.path().with_file_name(SEAL);
            let touched =
                std::fs::File::open(&seal).and_then(|it| it.set_modified(SystemTime::now()));
            return Ok(touched.map(|()| same).at("write", seal)?);
        }
        let (context, packages) = (self.context.clone(), packages.normalised());
        blocking(move || {
            std::fs::rename(&new, draft.path().join(&disk)).at("move", &new)?;
            FORMAT.seal(draft.path(), &About { disk: disk.clone(), packages, served })?;
            Ok(Part::open(context.publish(&draft, &recipe)?.join(disk))?)
        })
        .await
    }

    /// A layer is shared, so it may hold dependencies that this job's policy forbids.
    fn reuse(&self, layer: &Found) -> Result<Part> {
        let warden = &self.streams.warden;
        for (ecosystem, name, ..) in &layer.served {
            warden.check_package(*ecosystem, name)?;
        }
        for (ecosystem, name, file, sha256) in layer.served.iter().cloned() {
            warden.record().note_install(ecosystem, [name, file, sha256], true);
        }
        Ok(layer.disk.clone())
    }

    async fn recipe(&mut self, site: Site<'_>, packages: &Packages) -> Result<Recipe> {
        let request = serde_json::to_vec(&packages.normalised()).doing("describe the packages")?;
        let mut recipe = Recipe::new(FORMAT.kind, "a layer", 256).input(request);
        for ecosystem in packages.ecosystems() {
            recipe = recipe.input(self.gateway.source(ecosystem).await?);
        }
        // The same request has another answer once young releases are left out.
        if let Some(age) = self.policy.package_rules.min_age {
            recipe = recipe.input(format!("{age:?}"));
        }
        Ok(site.foundations().into_iter().fold(recipe, Recipe::input))
    }

    async fn find(&mut self, recipe: &Recipe) -> Result<Option<Found>> {
        let Some(folder) = self.context.store.find(recipe)? else { return Ok(None) };
        let open = |folder: PathBuf| {
            let about: About = FORMAT.unseal(&folder, Check::Quick).ok()?;
            Store::note_use(&folder);
            let resolved = folder.join(SEAL).metadata().and_then(|it| it.modified()).ok()?;
            Some(Found {
                disk: Part::open(folder.join(about.disk)).ok()?,
                resolved,
                served: about.served,
            })
        };
        blocking(move || Ok(open(folder))).await
    }

    /// Runs the steps in a new sandbox, which leaves its layer in the new file `path`.
    async fn build(
        &mut self,
        site: Site<'_>,
        path: &Path,
        steps: Steps,
        stdin: Stdin,
    ) -> Result<Vec<Served>> {
        let policy =
            Policy { memory: self.policy.memory.max(MEMORY), pids: PIDS, ..Policy::default() };
        let gateway = self.streams.warden.installer(self.gateway);
        let sandbox = site.open(self.context, policy, create(path)?, gateway).await?;

        let mut machine = Unattended::new(self.context, sandbox, &steps.files);
        machine.stdin = stdin;
        machine.stdin.stop_recording();
        for Step { what, program } in steps.steps {
            let (ending, log) = machine.run(program, STEP_LIMIT).await?;
            if ending != Ending::Code(0) {
                self.streams.write_stderr(log);
                let blame = |why: Error| Error { message: format!("{what} failed: {why}"), ..why };
                let denial = self.streams.warden.record().last_package_denial.clone();
                return Err(denial
                    .map(Error::denied)
                    .or_else(|| machine.sandbox.index_failure())
                    .map_or_else(|| failure(ending, &what), blame));
            }
        }
        let (base, gateway) = Guest::leave(machine.sandbox).await?;
        base.child().end().await;
        Ok(gateway.served())
    }
}

fn record(served: Served) -> Ingredient {
    (served.ecosystem, served.package, served.file, served.sha256)
}
