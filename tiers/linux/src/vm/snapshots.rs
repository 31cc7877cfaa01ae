//! The cache of started machines. Each has booted and has Python waiting, and has met no job.

use std::path::{Path, PathBuf};

use rung_egress::Gateway;
use rung_store::{Check, Format, Part, Recipe, Store};
use rung_tiers::{
    CacheKind, Error, Grants, Policy, Program, Result, TierServices, block_in_place, blocking,
};

use super::machine::{Machine, ReadyMachine};
use super::spec::Spec;
use crate::guest::{Guest, Platform};
use crate::step_runner::{PRELOAD_TIMEOUT, StepRunner};

const FORMAT: Format = Format { kind: CacheKind::SNAPSHOT, version: 1 };
/// The least that the guest can format.
const MIN_DISK: u64 = 16 << 20;

/// One kind of started machine.
#[derive(Clone)]
pub struct Snapshot {
    services: TierServices,
    spec: Spec,
    /// The limits that shape the machine. A job brings the rest of its own.
    policy: Policy,
    /// A gateway that refuses every request.
    gateway: Gateway,
    recipe: Recipe,
}

impl Snapshot {
    pub fn new(
        services: &TierServices,
        spec: Spec,
        policy: &Policy,
        gateway: &Gateway,
    ) -> Result<Self> {
        let mut limits = Policy::default();
        limits.memory = policy.memory;
        limits.disk = policy.disk;
        let qemu = block_in_place(|| spec.qemu.as_ref().map(Part::open).transpose())?;
        let info = &spec.template.info;
        let shape = (spec.cpus, policy.memory, policy.disk, &info.blueprint.preload, &info.env);
        let recipe = Recipe::new(FORMAT.kind, "a VM's snapshot", 256)
            .input(rung_vmm::host_key())
            .input(super::emulator::PROCESSOR)
            .input(format!("{} {shape:?}", env!("CARGO_PKG_VERSION")));
        let parts = spec.parts().into_iter().chain(qemu);
        let recipe = parts.fold(recipe, |recipe, part| recipe.input(part.id()));
        let gateway = gateway.closed("no job has started yet");
        Ok(Self { services: services.clone(), spec, policy: limits, gateway, recipe })
    }

    pub fn key(&self) -> String {
        self.recipe.key()
    }

    /// Whether the snapshot has been made.
    pub fn exists(&self) -> Result<bool> {
        Ok(block_in_place(|| self.services.store.find(&self.recipe))?.is_some())
    }

    /// Starts a new copy of the machine. The snapshot is made first if it is absent, damaged or foreign.
    pub async fn restore(&self) -> Result<ReadyMachine> {
        let draft = loop {
            if let Some(folder) = self.find().await? {
                match ReadyMachine::restore(&self.services, &self.spec, &folder).await {
                    Ok(machine) => {
                        block_in_place(|| Store::note_use(&folder));
                        return Ok(machine);
                    }
                    Err(error) => {
                        tracing::warn!(error = error.message, "a VM's snapshot did not come up");
                    }
                }
            }
            if let Some(draft) = self.services.draft(&self.recipe).await? {
                break draft;
            }
        };
        self.make(draft.path()).await?;
        let services = self.services.clone();
        let recipe = self.recipe.clone();
        let publish = move || {
            FORMAT.seal(draft.path(), &())?;
            services.publish(&draft, &recipe)
        };
        let folder = blocking(publish).await?;
        ReadyMachine::restore(&self.services, &self.spec, &folder).await
    }

    /// Boots the machine that the snapshot would hold.
    pub async fn boot(&self) -> Result<ReadyMachine> {
        let size = self.policy.disk.0.max(MIN_DISK);
        let disk = block_in_place(|| Machine::empty_disk(&self.services, size))?;
        ReadyMachine::greet(Machine::boot(&self.services, &self.spec, disk).await?).await
    }

    async fn find(&self) -> Result<Option<PathBuf>> {
        let store = self.services.store.clone();
        let recipe = self.recipe.clone();
        blocking(move || {
            let Some(folder) = store.find(&recipe)? else { return Ok(None) };
            if let Err(error) = FORMAT.unseal::<()>(&folder, Check::Quick) {
                tracing::warn!(%error, "a VM's snapshot is damaged");
                return Ok(None);
            }
            Ok(Some(folder))
        })
        .await
    }

    async fn make(&self, folder: &Path) -> Result<()> {
        tracing::debug!("making a VM's snapshot");
        let info = &self.spec.template.info;
        let setup = self.policy.setup(&info.env);
        let sandbox = self.boot().await?.open(self.gateway.clone(), Some(setup)).await?;
        let mut runner = StepRunner::new(&self.services, sandbox, &Grants::default());

        // A base image need not have Python, so this may fail.
        let compile = ["python3", "-m", "compileall", "-q", "/usr/lib/rung"];
        runner.run(Program::Privileged(compile.map(Into::into).into()), PRELOAD_TIMEOUT).await?;
        runner.preload(&info.blueprint.preload).await?;

        let (Platform::Machine(mut machine), _) = Guest::park(runner.sandbox).await? else {
            return Err(Error::failed("only a VM can be saved"));
        };
        machine.save(folder).await?;
        // Its process has had the files open for writing.
        machine.child.end().await;
        Ok(())
    }
}
