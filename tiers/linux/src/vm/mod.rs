//! The VM tier: one microVM for each sandbox, on rung's monitor or else on QEMU's emulation.

mod control;
mod emulator;
mod machine;
mod monitor;
mod qmp;
mod saved;
mod snapshots;
mod spec;
mod stack;

use std::ffi::OsString;
use std::path::Path;
use std::sync::OnceLock;

use async_trait::async_trait;
use rung_egress::{Ecosystem, Gateway};
use rung_image::Image;
use rung_store::{CacheEntry, Part};
use rung_tiers::{
    Blueprint, Bundle, Config, Error, Event, Foundations, Hint, Installed, Installer, JobContext,
    JobSettings, Language, Need, Packages, Policy, Purity, RestoreScope, Result, Sandbox,
    SavedSandbox, Status, Streams, Template, TemplateInfo, Tier, TierName, TierServices, Work,
    block_in_place,
};
use tokio::sync::OnceCell;

pub(crate) use self::emulator::EMULATOR;
pub(crate) use self::machine::{Machine, ReadyMachine, create};
pub(crate) use self::monitor::MONITOR;
pub(crate) use self::saved::describe;
use self::snapshots::Snapshot;
pub(crate) use self::spec::Spec;
use self::stack::Stack;
use crate::install::{self, LayerBase, LayerBuilder};
use crate::pool::Pool;

/// The tier that runs anything that Linux runs, each sandbox in a microVM of its own.
pub struct VmTier {
    services: TierServices,
    image: OnceCell<Image>,
    gateway: OnceLock<Gateway>,
    pool: Pool<ReadyMachine>,
}

impl VmTier {
    /// Makes the tier. It starts nothing until the first job, and from then on keeps one machine warm.
    pub fn new(services: TierServices) -> Self {
        Self { services, image: OnceCell::new(), gateway: OnceLock::new(), pool: Pool::new(1) }
    }

    /// Makes the snapshot that jobs with `policy` and `template` start from, if it is not there.
    /// Without a template, it also makes those that have the usual stacks imported.
    pub async fn make_snapshot(&self, policy: &Policy, template: Option<&Template>) -> Result<()> {
        let spec = self.spec(policy, template).await?;
        let has_stacks = template.is_none() && Stack::room(policy.memory, &spec.template).0 > 0;
        let plain = self.snapshot(spec, policy)?;
        let mut machine = plain.restore().await?;
        for stack in Stack::USUAL.into_iter().filter(|_| has_stacks) {
            match plain.with_stack(stack).restore_or_make(Some(machine)).await {
                Ok(next) => machine = next,
                Err(error) => {
                    tracing::warn!(error = error.message, ?stack, "cannot make a stack's snapshot");
                    break;
                }
            }
        }
        Ok(())
    }

    /// Builds a template's disks in `folder`. The output of a step that fails goes to `streams`.
    pub async fn build_template(
        &self,
        blueprint: &Blueprint,
        policy: &Policy,
        folder: &Path,
        streams: &mut Streams<'_>,
    ) -> Result<Template> {
        let spec = self.spec(policy, None).await?;
        self.layer_builder(policy, streams).template(spec, blueprint, folder).await
    }

    /// Fails, with the reason, if VMs here are emulated.
    pub fn check_kvm(config: &Config) -> Result<()> {
        if config.emulate {
            return Err(Error::unsupported("RUNG_EMULATE is set").hint(Hint::operator("unset it")));
        }
        rung_vmm::probe().map_err(|why| Error::unsupported(&why).hint(why.hint()))
    }

    /// Returns the origin of the index that an installer's packages come from.
    pub async fn check_index(&self, ecosystem: Ecosystem) -> Result<String> {
        Ok(self.gateway().origin(ecosystem).await?)
    }

    fn gateway(&self) -> &Gateway {
        self.gateway.get_or_init(|| self.services.gateway())
    }

    fn layer_builder<'a, 'b>(
        &'a self,
        policy: &'a Policy,
        streams: &'a mut Streams<'b>,
    ) -> LayerBuilder<'a, 'b> {
        LayerBuilder { services: &self.services, policy, gateway: self.gateway(), streams }
    }

    /// Returns the QEMU to fall back to, or `None` if KVM works.
    fn choose_emulator(&self, policy: &Policy) -> Result<Option<OsString>> {
        let config = &self.services.config;
        match Self::check_kvm(config) {
            Ok(()) => Ok(None),
            Err(why) if policy.require_kvm => {
                Err(Error { message: format!("KVM is required, and {}", why.message), ..why })
            }
            Err(why) => emulator::find(config, &why).map(Some),
        }
    }

    async fn image(&self) -> Result<&Image> {
        self.image.get_or_try_init(|| self.services.cached(Image::find, Image::ensure)).await
    }

    async fn spec(&self, policy: &Policy, template: Option<&Template>) -> Result<Spec> {
        let qemu = self.choose_emulator(policy)?;
        let image = self.image().await?;
        block_in_place(|| {
            let template = match template {
                Some(template) => template.clone(),
                None => Template {
                    disks: vec![Part::open(image.root())?],
                    info: TemplateInfo::default(),
                    bundle: Bundle { purity: Purity::Pure(Vec::new()), pack: None },
                },
            };
            let room = Stack::room(policy.memory, &template);
            Ok(Spec {
                qemu,
                kernel: Part::open(image.kernel())?,
                initramfs: Part::open(image.initramfs())?,
                template,
                memory_mib: rung_image::machine_memory(policy.memory.0.saturating_add(room.0))
                    >> 20,
                cpus: policy.cpus,
            })
        })
    }

    /// Returns the job's machine, after installing its packages if the cache lacks them.
    async fn spec_with_packages(
        &self,
        settings: &JobSettings,
        streams: &mut Streams<'_>,
    ) -> Result<Spec> {
        let mut spec = self.spec(&settings.policy, settings.template.as_ref()).await?;
        if settings.needs_install() {
            let mut builder = self.layer_builder(&settings.policy, streams);
            let layer = builder.cached(LayerBase::Vm(&spec), settings).await?;
            spec.template.disks.push(layer.disk);
            spec.template.bundle = layer.bundle;
            // Preloaded modules could be older than what has just been installed over them.
            if !settings.packages.pip.is_empty() {
                spec.template.info.blueprint.preload.clear();
            }
        }
        Ok(spec)
    }

    fn snapshot(&self, spec: Spec, policy: &Policy) -> Result<Snapshot> {
        Snapshot::new(&self.services, spec, policy, self.gateway())
    }

    fn fill_pool(&self, snapshot: &Snapshot) {
        self.pool.fill(snapshot.key(), || {
            let snapshot = snapshot.clone();
            async move { snapshot.restore().await }
        });
    }

    /// Gives a job a copy of `snapshot`, which is made first if need be.
    async fn open_from(
        &self,
        snapshot: &Snapshot,
        settings: &JobSettings,
        job_context: &JobContext,
    ) -> Result<Sandbox> {
        tracing::debug!(stack = ?snapshot.stack(), "chose a snapshot by the job's imports");
        if let Some(sandbox) = self.open_warm(snapshot, settings, job_context).await {
            return Ok(sandbox);
        }
        let machine = snapshot.restore().await?;
        self.fill_pool(snapshot);
        self.assign(machine, settings, job_context).await
    }

    /// Gives a job the pool's copy of `snapshot`, if it has one that works.
    async fn open_warm(
        &self,
        snapshot: &Snapshot,
        settings: &JobSettings,
        job_context: &JobContext,
    ) -> Option<Sandbox> {
        let warm = self.pool.take(&snapshot.key()).await?;
        match self.assign(warm, settings, job_context).await {
            Ok(sandbox) => {
                tracing::debug!("took a warm VM");
                self.fill_pool(snapshot);
                Some(sandbox)
            }
            Err(error) => {
                tracing::warn!(error = error.message, "a warm VM failed");
                None
            }
        }
    }

    /// Sets a machine up for a job.
    async fn assign(
        &self,
        machine: ReadyMachine,
        settings: &JobSettings,
        job_context: &JobContext,
    ) -> Result<Sandbox> {
        let setup = job_context.setup(settings, &machine.spec().template.info.env);
        machine.open(job_context.network().gateway(self.gateway()), Some(setup)).await
    }
}

#[async_trait]
impl Tier for VmTier {
    fn name(&self) -> TierName {
        TierName::Vm
    }

    fn runs(&self, language: Language) -> bool {
        language != Language::Wasi
    }

    fn supports(&self, _need: &Need) -> bool {
        true
    }

    fn is_prepared(&self) -> Result<bool> {
        if self.image.initialized() {
            return Ok(true);
        }
        Ok(block_in_place(|| Image::find(&self.services.store))?.is_some())
    }

    async fn prepare(&self, policy: &Policy) -> Result<()> {
        // A host that cannot run the image should hear so before it waits for it.
        if !self.image.initialized() {
            self.choose_emulator(policy)?;
        }
        self.image().await.map(drop)
    }

    async fn open(
        &self,
        settings: &JobSettings,
        _work: Option<&Work>,
        streams: &mut Streams<'_>,
    ) -> Result<Sandbox> {
        let spec = self.spec_with_packages(settings, streams).await?;
        let wanted = Stack::for_job(settings, settings.template.as_ref().unwrap_or(&spec.template));
        let plain = self.snapshot(spec, &settings.policy)?;
        if wanted != Stack::NONE {
            match self.open_from(&plain.covering(wanted)?, settings, &streams.job_context).await {
                Ok(sandbox) => return Ok(sandbox),
                Err(error) => tracing::warn!(error = error.message, "a stack's snapshot failed"),
            }
        }
        if let Some(sandbox) = self.open_warm(&plain, settings, &streams.job_context).await {
            return Ok(sandbox);
        }
        let machine = match plain.restore().await {
            Ok(machine) => {
                self.fill_pool(&plain);
                machine
            }
            Err(error) if error.status == Status::Failed => {
                tracing::warn!(error = error.message, "booting a VM, since its snapshot failed");
                let machine = plain.boot().await?;
                let note = format!("the VM was booted, for want of a snapshot: {error}");
                streams.tell(Event::Note(note));
                machine
            }
            Err(error) => return Err(error),
        };
        self.assign(machine, settings, &streams.job_context).await
    }

    async fn restore(
        &self,
        saved: &SavedSandbox,
        settings: &JobSettings,
        job_context: &JobContext,
        scope: RestoreScope,
    ) -> Result<Sandbox> {
        let qemu = self.choose_emulator(&settings.policy)?;
        let machine = saved::restore(&self.services, saved, qemu, scope).await?;
        self.assign(machine, settings, job_context).await
    }

    fn foundations(&self, saved: &SavedSandbox) -> Result<Foundations> {
        Ok(Foundations { template: Some(saved::template(saved)?), packages: Packages::default() })
    }

    fn installer(&self) -> Option<&dyn Installer> {
        Some(self)
    }

    fn keep_warm(&self, count: usize) {
        self.pool.resize(count);
    }

    async fn warm_up(&self, policy: &Policy) -> Result<()> {
        if self.is_prepared()? {
            let snapshot = self.snapshot(self.spec(policy, None).await?, policy)?;
            if snapshot.exists()? {
                self.fill_pool(&snapshot);
            }
        }
        Ok(())
    }

    fn cache_entries(&self) -> Result<Vec<String>> {
        Ok(Image::entries(&self.services.store)?)
    }

    fn describe_cache_entry(&self, entry: &CacheEntry) -> Option<String> {
        install::describe_layer(&self.services.store, entry)
    }
}

#[async_trait]
impl Installer for VmTier {
    async fn install(
        &self,
        settings: &JobSettings,
        streams: &mut Streams<'_>,
    ) -> Result<Installed> {
        let template = match &settings.template {
            // A template alone needs neither the image nor a way to run it.
            Some(template) if settings.packages.is_empty() => template.clone(),
            _ => self.spec_with_packages(settings, streams).await?.template,
        };
        Ok(install::of_template(template))
    }
}
