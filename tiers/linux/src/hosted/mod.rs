//! The tiers `process` and `gvisor`: the VM's image and agent, without the VM.

mod inside;
mod launcher;
mod runsc;
mod warm;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use async_trait::async_trait;
use rung_egress::Gateway;
use rung_image::Tree;
use rung_tiers::{
    Backend, Installed, Installer, JobSettings, Language, Need, Policy, Result, Sandbox, Streams,
    Tier, TierName, TierServices, Work, block_in_place, tier_cannot,
};
use rung_wire::Setup;
use tokio::sync::OnceCell;

pub(crate) use self::inside::LAUNCHER;
pub(crate) use self::launcher::{Archive, HostedProcess, Launcher};
use self::runsc::Runsc;
use self::warm::WarmSpec;
use crate::guest::{Guest, cannot_save};
use crate::install::{self, Layer, LayerBase, LayerBuilder};
use crate::pool::Pool;

/// A tier that runs what the VM runs, at the host's own speed and behind a weaker boundary.
pub struct HostedTier {
    services: TierServices,
    backend: Backend,
    launcher: OnceCell<Launcher>,
    gateway: OnceLock<Gateway>,
    pool: Pool<Sandbox>,
}

impl HostedTier {
    /// Makes the tier whose boundary is gVisor's kernel. It starts nothing until the first job.
    pub fn gvisor(services: TierServices) -> Self {
        Self::new(services, Backend::Runsc)
    }

    /// Makes the tier whose boundary is the jail. It starts nothing until the first job.
    pub fn process(services: TierServices) -> Self {
        Self::new(services, Backend::Namespaces)
    }

    fn new(services: TierServices, backend: Backend) -> Self {
        Self {
            services,
            backend,
            launcher: OnceCell::new(),
            gateway: OnceLock::new(),
            pool: Pool::new(1),
        }
    }

    fn is_gvisor(&self) -> bool {
        self.backend == Backend::Runsc
    }

    async fn runsc(&self) -> Result<Option<Runsc>> {
        if !self.is_gvisor() {
            return Ok(None);
        } else if let Some(found) = block_in_place(|| Runsc::find(&self.services))? {
            return Ok(Some(found));
        }
        let path = self.services.build(rung_image::runsc::ensure).await?;
        block_in_place(|| Runsc::at(path)).map(Some)
    }

    async fn tree(&self) -> Result<Tree> {
        if let Some(tree) = block_in_place(|| Tree::find(&self.services.store))? {
            return Ok(tree);
        }
        // A host that cannot run the image should hear so before it waits for it.
        self.check_host().await?;
        let owner = rung_jail::stand_in();
        self.services.build(move |store, progress| Tree::ensure(store, progress, owner)).await
    }

    async fn launcher(&self) -> Result<&Launcher> {
        let prepare =
            async || Ok(Launcher { tree: self.tree().await?, runsc: self.runsc().await? });
        self.launcher.get_or_try_init(prepare).await
    }

    fn gateway(&self) -> &Gateway {
        self.gateway.get_or_init(|| self.services.gateway())
    }

    /// Returns the layer that has the job's packages, if it declares any.
    async fn layer(
        &self,
        settings: &JobSettings,
        streams: &mut Streams<'_>,
    ) -> Result<Option<Layer>> {
        if settings.template.as_ref().is_some_and(|template| !template.only_preloads()) {
            let what = "start from a template that has more than --preload";
            return Err(tier_cannot(self.name(), what));
        } else if !settings.packages.apt.is_empty() {
            return Err(tier_cannot(self.name(), "install Debian packages"));
        } else if !settings.needs_install() {
            return Ok(None);
        }
        let base = LayerBase::Hosted(self.launcher().await?);
        let mut builder = LayerBuilder {
            services: &self.services,
            policy: &settings.policy,
            gateway: self.gateway(),
            streams,
        };
        builder.cached(base, settings).await.map(Some)
    }

    /// Returns a sandbox that has imported the template's modules already, if one is waiting, and
    /// starts another for the next such job.
    async fn take_warm(
        &self,
        launcher: &Launcher,
        settings: &JobSettings,
        gateway: &Gateway,
        setup: &Setup,
    ) -> Option<Sandbox> {
        let modules = &settings.template.as_ref()?.info.blueprint.preload;
        if modules.is_empty() || !settings.packages.is_empty() {
            return None;
        }
        let spec = WarmSpec::new(&settings.policy, setup, modules);
        let waiting = self.pool.take(&spec.kind()).await;
        self.pool.fill(spec.kind(), || {
            let closed = self.gateway().closed("no job has started yet");
            spec.clone().start(self.services.clone(), launcher.clone(), closed)
        });
        let assigned = Guest::assign(waiting?, gateway.clone(), setup.clone()).await;
        assigned
            .inspect_err(|error| tracing::warn!(error = error.message, "a warm sandbox failed"))
            .ok()
    }
}

#[async_trait]
impl Tier for HostedTier {
    fn name(&self) -> TierName {
        self.backend.tier()
    }

    fn runs(&self, language: Language) -> bool {
        language != Language::Wasi
    }

    fn supports(&self, _need: &Need) -> bool {
        true
    }

    fn check_saving(&self) -> Result<()> {
        Err(cannot_save(self.backend))
    }

    fn is_prepared(&self) -> Result<bool> {
        if self.launcher.initialized() {
            return Ok(true);
        }
        block_in_place(|| {
            let has_tree = Tree::find(&self.services.store)?.is_some();
            Ok(has_tree && (!self.is_gvisor() || Runsc::find(&self.services)?.is_some()))
        })
    }

    async fn check_host(&self) -> Result<()> {
        launcher::probe(&self.services, self.is_gvisor().then(Runsc::default)).await
    }

    async fn prepare(&self, _policy: &Policy) -> Result<()> {
        self.launcher().await.map(drop)
    }

    async fn open(
        &self,
        settings: &JobSettings,
        _work: Option<&Work>,
        streams: &mut Streams<'_>,
    ) -> Result<Sandbox> {
        let archive = match self.layer(settings, streams).await? {
            Some(layer) => Archive::Read(block_in_place(|| layer.disk.reopen())?),
            None => Archive::None,
        };
        let setup = streams.job_context.setup(settings, &BTreeMap::new());
        let gateway = streams.job_context.network().gateway(self.gateway());
        let launcher = self.launcher().await?;
        if let Some(sandbox) = self.take_warm(launcher, settings, &gateway, &setup).await {
            return Ok(sandbox);
        }
        launcher.open(&self.services, &settings.policy, archive, gateway, setup).await
    }

    fn installer(&self) -> Option<&dyn Installer> {
        Some(self)
    }

    fn keep_warm(&self, count: usize) {
        self.pool.resize(count);
    }

    fn cache_entries(&self) -> Result<Vec<String>> {
        Ok(Tree::entries(&self.services.store)?)
    }
}

#[async_trait]
impl Installer for HostedTier {
    async fn install(
        &self,
        settings: &JobSettings,
        streams: &mut Streams<'_>,
    ) -> Result<Installed> {
        if let Some(template) = &settings.template
            && settings.packages.is_empty()
        {
            return Ok(install::of_template(template.clone()));
        }
        let layer = self.layer(settings, streams).await?;
        let bundle = layer.map(|layer| layer.bundle).unwrap_or_default();
        Ok(Installed { bundle, template: None, packages: settings.packages.clone() })
    }
}
