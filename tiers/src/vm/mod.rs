//! The VM tier: one microVM for each sandbox, on rung's monitor or else on QEMU's emulation.

mod control;
mod emulator;
mod guest;
mod install;
mod machine;
mod monitor;
mod qmp;
mod saved;
mod snapshots;
mod spec;
mod unattended;

use std::ffi::OsString;
use std::path::Path;
use std::sync::OnceLock;

use rung_egress::{Ecosystem, Gateway};
use rung_image::Image;
use rung_store::Part;
use tokio::sync::OnceCell;

pub(crate) use self::emulator::EMULATOR;
use self::guest::Greeted;
pub(crate) use self::guest::{Base, Guest};
pub(crate) use self::install::{Builder, Layer, Site, not_installed, packages_of};
pub(crate) use self::monitor::MONITOR;
pub(crate) use self::saved::Saved;
use self::snapshots::Snapshot;
use self::spec::Spec;
pub(crate) use self::unattended::Unattended;
use crate::bundle::{Bundle, Purity};
use crate::pool::Pool;
use crate::saved_sandbox::Kind;
use crate::tier::Pending;
use crate::{
    Blueprint, Context, Error, Event, Installed, Job, JobContext, Policy, RestoreScope, Result,
    Sandbox, SavedSandbox, Status, Streams, Template, Tier,
};

/// Runs anything that Linux runs.
pub struct VmTier {
    context: Context,
    image: OnceCell<Image>,
    gateway: OnceLock<Gateway>,
    pool: Pool<Greeted>,
}

impl VmTier {
    /// Starts nothing until the first job, and from then on keeps one machine warm.
    pub fn new(context: Context) -> Self {
        Self { context, image: OnceCell::new(), gateway: OnceLock::new(), pool: Pool::new(1) }
    }

    /// What it shares with the other tiers.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Sets how many machines are kept restored for each of the last few kinds of job.
    pub fn keep_warm(&self, count: usize) {
        self.pool.resize(count);
    }

    /// Starts filling the pool for jobs with this policy and no packages, if nothing has to be built.
    pub async fn warm_up(&self, policy: &Policy) -> Result<()> {
        if self.is_prepared()? {
            let snapshot = self.snapshot(self.spec(policy, None).await?, policy)?;
            if snapshot.exists()? {
                self.fill_pool(&snapshot);
            }
        }
        Ok(())
    }

    /// Makes the snapshot that such jobs start from, if it is not there.
    pub async fn make_snapshot(&self, policy: &Policy, template: Option<&Template>) -> Result<()> {
        self.snapshot(self.spec(policy, template).await?, policy)?.restore().await.map(drop)
    }

    /// Builds a template's disks in `folder`. The output of a step that fails goes to `streams`.
    pub async fn build_template(
        &self,
        blueprint: &Blueprint,
        policy: &Policy,
        folder: &Path,
        streams: &mut Streams<'_>,
    ) -> Result<Template> {
        let (context, spec) = (&self.context, self.spec(policy, None).await?);
        let builder = Builder { context, policy, gateway: self.gateway(), streams };
        builder.template(spec, blueprint, folder).await
    }

    /// Why VMs here are emulated, if they are.
    pub fn check_kvm() -> Result<()> {
        if std::env::var_os("RUNG_EMULATE").is_some_and(|value| value == "1") {
            return Err(Error::unsupported("RUNG_EMULATE is set").hint("unset it"));
        }
        rung_vmm::probe().map_err(|why| Error::unsupported(&why).hint(why.hint()))
    }

    /// The origin of the index that an installer's packages come from.
    pub async fn check_index(&self, ecosystem: Ecosystem) -> Result<String> {
        Ok(self.gateway().origin(ecosystem).await?)
    }

    fn gateway(&self) -> &Gateway {
        self.gateway.get_or_init(|| self.context.gateway())
    }

    /// The QEMU to fall back to, or `None` for KVM.
    fn fallback(policy: &Policy) -> Result<Option<OsString>> {
        match Self::check_kvm() {
            Ok(()) => Ok(None),
            Err(why) if policy.require_kvm => {
                Err(Error { message: format!("KVM is required, and {}", why.message), ..why })
            }
            Err(why) => emulator::find(&why).map(Some),
        }
    }

    async fn image(&self) -> Result<&Image> {
        self.image.get_or_try_init(|| self.context.cached(Image::find, Image::ensure)).await
    }

    async fn spec(&self, policy: &Policy, template: Option<&Template>) -> Result<Spec> {
        let (qemu, image) = (Self::fallback(policy)?, self.image().await?);
        let template = match template {
            Some(template) => template.clone(),
            None => Template {
                disks: vec![Part::open(image.root())?],
                about: Default::default(),
                bundle: Bundle { purity: Purity::Pure(Vec::new()), pack: None },
            },
        };
        let (kernel, initramfs) = (Part::open(image.kernel())?, Part::open(image.initramfs())?);
        let memory_mib = rung_image::machine_memory(policy.memory.0) >> 20;
        Ok(Spec { qemu, kernel, initramfs, template, memory_mib, cpus: policy.cpus })
    }

    fn snapshot(&self, spec: Spec, policy: &Policy) -> Result<Snapshot> {
        Snapshot::new(&self.context, spec, policy, self.gateway())
    }

    fn fill_pool(&self, snapshot: &Snapshot) {
        self.pool.fill(snapshot.key(), || {
            let snapshot = snapshot.clone();
            async move { snapshot.restore().await }
        });
    }

    /// The job's machine, with its packages.
    async fn spec_of(&self, job: &Job, streams: &mut Streams<'_>) -> Result<Spec> {
        let policy = &job.policy;
        let mut spec = self.spec(policy, job.template.as_ref()).await?;
        if !job.packages.is_empty() {
            let (context, gateway) = (&self.context, self.gateway());
            let mut builder = Builder { context, policy, gateway, streams };
            let layer = builder.cached(Site::Vm(&spec), job).await?;
            spec.template.disks.push(layer.disk);
            spec.template.bundle = layer.bundle;
            // They could be older than what has just been installed over them.
            spec.template.about.blueprint.preload.retain(|_| job.packages.pip.is_empty());
        }
        Ok(spec)
    }

    async fn start(&self, job: &Job, streams: &mut Streams<'_>) -> Result<Sandbox> {
        let snapshot = self.snapshot(self.spec_of(job, streams).await?, &job.policy)?;
        if let Some(warm) = self.pool.take(&snapshot.key()).await
            && let Ok(sandbox) = self.hand_over(warm, job, &streams.job_context).await
        {
            self.fill_pool(&snapshot);
            return Ok(sandbox);
        }
        let machine = match snapshot.restore().await {
            Err(error) if error.status == Status::Failed => {
                let machine = snapshot.boot().await?;
                streams.tell(Event::Note(format!(
                    "the VM was booted, for want of a snapshot: {error}"
                )));
                machine
            }
            restored => restored.inspect(|_| self.fill_pool(&snapshot))?,
        };
        self.hand_over(machine, job, &streams.job_context).await
    }

    async fn hand_over(
        &self,
        machine: Greeted,
        job: &Job,
        job_context: &JobContext,
    ) -> Result<Sandbox> {
        let setup = job_context.setup(job, &machine.spec().template.about.env);
        machine.open(job_context.gateway(self.gateway()), Some(setup)).await
    }
}

impl Tier for VmTier {
    fn is_prepared(&self) -> Result<bool> {
        Ok(Image::find(&self.context.store)?.is_some())
    }

    fn prepare<'a>(&'a self, policy: &'a Policy) -> Pending<'a, ()> {
        Box::pin(async {
            // A host that cannot run the image should hear so before it waits for it.
            if self.image.get().is_none() {
                Self::fallback(policy)?;
            }
            self.image().await.map(drop)
        })
    }

    fn install<'a>(&'a self, job: &'a Job, streams: &'a mut Streams<'_>) -> Pending<'a, Installed> {
        Box::pin(async {
            let template = match &job.template {
                // It needs neither the image nor a way to run it.
                Some(template) if job.packages.is_empty() => template.clone(),
                _ => self.spec_of(job, streams).await?.template,
            };
            let (bundle, packages) = (template.bundle.clone(), Default::default());
            Ok(Installed { bundle, template: Some(template), packages })
        })
    }

    fn open<'a>(&'a self, job: &'a Job, streams: &'a mut Streams<'_>) -> Pending<'a, Sandbox> {
        Box::pin(self.start(job, streams))
    }

    fn thaw<'a>(
        &'a self,
        frozen: &'a SavedSandbox,
        job: &'a Job,
        job_context: &'a JobContext,
        how: RestoreScope,
    ) -> Pending<'a, Sandbox> {
        Box::pin(async move {
            let Kind::Vm(saved) = &frozen.shape.0 else {
                return Err(Error::failed("the VM tier cannot thaw another's sandbox"));
            };
            let qemu = Self::fallback(&job.policy)?;
            self.hand_over(saved.thaw(&self.context, frozen, qemu, how).await?, job, job_context)
                .await
        })
    }
}
