//! The cache of started machines. Each has booted and has Python waiting, and has met no job.
//!
//! Machines of one kind differ in the [`Stack`] that their Python has imported.

use std::path::{Path, PathBuf};

use rung_egress::Gateway;
use rung_store::{Check, Format, Part, Recipe, Store};
use rung_tiers::{
    CacheKind, Error, Grants, Policy, Program, Result, TierServices, block_in_place, blocking,
};

use super::machine::{Machine, ReadyMachine};
use super::spec::Spec;
use super::stack::Stack;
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
    stack: Stack,
    /// The recipe of the snapshot that has no stack.
    plain_recipe: Recipe,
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
        Ok(Self {
            services: services.clone(),
            spec,
            policy: limits,
            gateway,
            stack: Stack::NONE,
            plain_recipe: recipe,
        })
    }

    /// Returns the snapshot of the same machine that has `stack`.
    pub fn with_stack(&self, stack: Stack) -> Self {
        Self { stack, ..self.clone() }
    }

    /// Returns the snapshot of the same machine that best serves a job which imports `wanted`.
    pub fn covering(&self, wanted: Stack) -> Result<Self> {
        let mut made = Vec::new();
        for stack in Stack::all() {
            if self.with_stack(stack).exists()? {
                made.push(stack);
            }
        }
        Ok(self.with_stack(wanted.choose(&made)))
    }

    pub fn stack(&self) -> Stack {
        self.stack
    }

    pub fn key(&self) -> String {
        self.recipe().key()
    }

    fn recipe(&self) -> Recipe {
        self.stack.libraries().fold(self.plain_recipe.clone(), Recipe::input)
    }

    /// Whether the snapshot has been made.
    pub fn exists(&self) -> Result<bool> {
        Ok(block_in_place(|| self.services.store.find(&self.recipe()))?.is_some())
    }

    /// Starts a new copy of the machine. The snapshot is made first if it is absent, damaged or foreign.
    pub async fn restore(&self) -> Result<ReadyMachine> {
        self.restore_or_make(None).await
    }

    /// Does what [`restore`](Self::restore) does. A missing snapshot is made from `base`, a copy of one
    /// of the same machine that has part of the stack.
    pub async fn restore_or_make(&self, base: Option<ReadyMachine>) -> Result<ReadyMachine> {
        let recipe = self.recipe();
        let draft = loop {
            if let Some(machine) = self.restore_if_made().await? {
                return Ok(machine);
            }
            if let Some(draft) = self.services.draft(&recipe).await? {
                break draft;
            }
        };
        let original = self.make(base, draft.path()).await?;
        let services = self.services.clone();
        let publish = move || {
            FORMAT.seal(draft.path(), &())?;
            services.publish(&draft, &recipe)
        };
        let folder = blocking(publish).await?;
        match original {
            Some(machine) => ReadyMachine::greet(machine).await,
            None => ReadyMachine::restore(&self.services, &self.spec, &folder).await,
        }
    }

    async fn restore_if_made(&self) -> Result<Option<ReadyMachine>> {
        let Some(folder) = self.find().await? else { return Ok(None) };
        match ReadyMachine::restore(&self.services, &self.spec, &folder).await {
            Ok(machine) => {
                block_in_place(|| Store::note_use(&folder));
                Ok(Some(machine))
            }
            Err(error) => {
                tracing::warn!(error = error.message, "a VM's snapshot did not come up");
                Ok(None)
            }
        }
    }

    /// Boots the machine that the snapshot would hold.
    pub async fn boot(&self) -> Result<ReadyMachine> {
        let size = self.policy.disk.0.max(MIN_DISK);
        let disk = block_in_place(|| Machine::empty_disk(&self.services, size))?;
        ReadyMachine::greet(Machine::boot(&self.services, &self.spec, disk).await?).await
    }

    async fn find(&self) -> Result<Option<PathBuf>> {
        let store = self.services.store.clone();
        let recipe = self.recipe();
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

    /// Saves the machine in `folder`. Returns that very machine, if it is the better one for a job.
    async fn make(&self, base: Option<ReadyMachine>, folder: &Path) -> Result<Option<Machine>> {
        tracing::debug!(stack = ?self.stack, "making a VM's snapshot");
        let mut runner = match base {
            Some(machine) => self.open(machine).await?,
            None => self.start_python().await?,
        };
        if self.stack != Stack::NONE {
            runner.load_stack(self.stack.libraries()).await?;
        }

        let (Platform::Machine(mut machine), _) = Guest::park(runner.sandbox).await? else {
            return Err(Error::failed("only a VM can be saved"));
        };
        machine.save(folder).await?;
        // QEMU has translated much of what the job will run, and never had the snapshot's files.
        if self.spec.qemu.is_some() {
            return Ok(Some(*machine));
        }
        // The monitor has had the files open for writing.
        machine.child.end().await;
        Ok(None)
    }

    /// Starts a machine whose Python waits, with as much of the stack as any snapshot has.
    async fn start_python(&self) -> Result<StepRunner> {
        for base in self.stack.bases() {
            if let Some(machine) = self.with_stack(base).restore_if_made().await? {
                return self.open(machine).await;
            }
        }
        let mut runner = self.open(self.boot().await?).await?;
        // A base image need not have Python, so this may fail.
        let compile = ["python3", "-m", "compileall", "-q", "/usr/lib/rung"];
        runner.run(Program::Privileged(compile.map(Into::into).into()), PRELOAD_TIMEOUT).await?;
        runner.preload(&self.spec.template.info.blueprint.preload).await?;
        Ok(runner)
    }

    async fn open(&self, machine: ReadyMachine) -> Result<StepRunner> {
        let setup = self.policy.setup(&self.spec.template.info.env);
        let sandbox = machine.open(self.gateway.clone(), Some(setup)).await?;
        Ok(StepRunner::new(&self.services, sandbox, &Grants::default()))
    }
}
