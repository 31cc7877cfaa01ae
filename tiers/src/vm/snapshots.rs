//! The cache of started machines. Each has booted and has Python waiting, and has met no job.

use std::path::{Path, PathBuf};

use rung_egress::Gateway;
use rung_store::{Check, Format, Part, Recipe, Store};

use super::guest::{Greeted, Guest};
use super::machine::Machine;
use super::spec::Spec;
use super::unattended::{PRELOAD_LIMIT, Unattended};
use crate::error::blocking;
use crate::{Context, Policy, Program, Result};

const FORMAT: Format = Format { kind: "snapshot", version: 1 };
/// The least that the guest can format.
const MIN_DISK: u64 = 16 << 20;

/// One kind of started machine.
#[derive(Clone)]
pub struct Snapshot {
    context: Context,
    spec: Spec,
    /// The limits that shape the machine. A job brings the rest of its own.
    policy: Policy,
    /// It serves nothing.
    gateway: Gateway,
    recipe: Recipe,
}

impl Snapshot {
    pub fn new(context: &Context, spec: Spec, policy: &Policy, gateway: &Gateway) -> Result<Self> {
        let policy = Policy { memory: policy.memory, disk: policy.disk, ..Policy::default() };
        let qemu = spec.qemu.as_ref().map(Part::open).transpose()?;
        let about = &spec.template.about;
        let shape = (spec.cpus, policy.memory, policy.disk, &about.blueprint.preload, &about.env);
        let recipe = Recipe::new(FORMAT.kind, "a VM's snapshot", 256)
            .input(rung_vmm::host_key())
            .input(super::emulator::PROCESSOR)
            .input(format!("{} {shape:?}", env!("CARGO_PKG_VERSION")));
        let parts = spec.parts().into_iter().chain(qemu);
        let recipe = parts.fold(recipe, |recipe, part| recipe.input(part.id()));
        let gateway = gateway.closed("no job has started yet");
        Ok(Self { context: context.clone(), spec, policy, gateway, recipe })
    }

    pub fn key(&self) -> String {
        self.recipe.key()
    }

    /// Whether it has been made.
    pub fn exists(&self) -> Result<bool> {
        Ok(self.context.store.find(&self.recipe)?.is_some())
    }

    /// A new copy of the machine. The snapshot is made first if it is absent, damaged or foreign.
    pub async fn restore(&self) -> Result<Greeted> {
        let draft = loop {
            if let Some(folder) = self.find().await?
                && let Ok(machine) = self.restore_from(&folder).await
            {
                Store::note_use(&folder);
                return Ok(machine);
            }
            if let Some(draft) = self.context.draft(&self.recipe).await? {
                break draft;
            }
        };
        self.make(draft.path()).await?;
        let (context, recipe) = (self.context.clone(), self.recipe.clone());
        let publish = move || {
            FORMAT.seal(draft.path(), &())?;
            context.publish(&draft, &recipe)
        };
        self.restore_from(&blocking(publish).await?).await
    }

    /// The same machine, the slow way.
    pub async fn boot(&self) -> Result<Greeted> {
        let disk = Machine::empty_disk(&self.context, self.policy.disk.0.max(MIN_DISK))?;
        Greeted::new(Machine::boot(&self.context, &self.spec, disk).await?).await
    }

    async fn find(&self) -> Result<Option<PathBuf>> {
        let Some(folder) = self.context.store.find(&self.recipe)? else { return Ok(None) };
        blocking(|| Ok(FORMAT.unseal::<()>(&folder, Check::Quick).is_ok().then_some(folder))).await
    }

    async fn restore_from(&self, folder: &Path) -> Result<Greeted> {
        Greeted::new(Machine::restore(&self.context, &self.spec, folder).await?).await
    }

    async fn make(&self, folder: &Path) -> Result<()> {
        let about = &self.spec.template.about;
        let setup = self.policy.setup(&about.env);
        let sandbox = self.boot().await?.open(self.gateway.clone(), Some(setup)).await?;
        let mut machine = Unattended::new(&self.context, sandbox, &Default::default());

        // A base image need not have Python, so this may fail.
        let compile = ["python3", "-m", "compileall", "-q", "/usr/lib/rung"];
        machine.run(Program::Privileged(compile.map(Into::into).into()), PRELOAD_LIMIT).await?;
        machine.preload(&about.blueprint.preload).await?;

        let (mut machine, _) = Guest::park(machine.sandbox).await?;
        machine.save(folder).await?;
        // It has had the files open for writing.
        machine.child.end().await;
        Ok(())
    }
}
