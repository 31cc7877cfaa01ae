//! The tiers `process` and `gvisor`: the VM's image and agent, without the VM.

mod inside;
mod launcher;
mod runsc;
mod warm;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use rung_egress::Gateway;
use rung_image::Tree;
use tokio::sync::OnceCell;

pub(crate) use self::inside::LAUNCHER;
pub(crate) use self::launcher::{Archive, Launcher};
use self::runsc::Runsc;
use self::warm::Warm;
use crate::pool::Pool;
use crate::tier::Pending;
use crate::vm::{Builder, Guest, Layer, Site};
use crate::{
    Context, Installed, Job, JobContext, Policy, RestoreScope, Result, Sandbox, SavedSandbox,
    Streams, Tier, TierName,
};

/// Runs what the VM runs, at the host's own speed and behind a weaker boundary.
pub struct NativeTier {
    context: Context,
    name: TierName,
    launcher: OnceCell<Launcher>,
    gateway: OnceLock<Gateway>,
    pool: Pool<Sandbox>,
}

impl NativeTier {
    /// The tier whose boundary is gVisor's kernel. It starts nothing until the first job.
    pub fn gvisor(context: Context) -> Self {
        Self::new(context, TierName::Gvisor)
    }

    /// The tier whose boundary is the jail. It starts nothing until the first job.
    pub fn process(context: Context) -> Self {
        Self::new(context, TierName::Process)
    }

    fn new(context: Context, name: TierName) -> Self {
        Self {
            context,
            name,
            launcher: OnceCell::new(),
            gateway: OnceLock::new(),
            pool: Pool::new(1),
        }
    }

    /// Sets how many sandboxes wait, with their modules imported, for each of the last few templates.
    pub fn keep_warm(&self, count: usize) {
        self.pool.resize(count);
    }

    async fn runsc(&self) -> Result<Option<Runsc>> {
        if self.name != TierName::Gvisor {
            return Ok(None);
        }
        match Runsc::find(&self.context.store)? {
            None => Runsc::at(self.context.build(rung_image::runsc::ensure).await?).map(Some),
            found => Ok(found),
        }
    }

    async fn launcher(&self) -> Result<&Launcher> {
        let prepare = async || {
            let tree = match Tree::find(&self.context.store)? {
                Some(tree) => tree,
                None => {
                    // A host that cannot run the image should hear so before it waits for it.
                    self.check_host().await?;
                    let owner = rung_jail::stand_in();
                    self.context.build(move |store, it| Tree::ensure(store, it, owner)).await?
                }
            };
            Ok(Launcher { tree, runsc: self.runsc().await? })
        };
        self.launcher.get_or_try_init(prepare).await
    }

    fn gateway(&self) -> &Gateway {
        self.gateway.get_or_init(|| self.context.gateway())
    }

    async fn layer(&self, job: &Job, streams: &mut Streams<'_>) -> Result<Option<Layer>> {
        if job.template.as_ref().is_some_and(|it| !it.only_preloads()) {
            return Err(self.name.cannot("start from a template that has more than --preload"));
        } else if !job.packages.apt.is_empty() {
            return Err(self.name.cannot("install Debian packages"));
        } else if job.packages.is_empty() {
            return Ok(None);
        }
        let (context, policy, gateway) = (&self.context, &job.policy, self.gateway());
        let site = Site::Native(self.launcher().await?);
        Builder { context, policy, gateway, streams }.cached(site, job).await.map(Some)
    }

    async fn start(&self, job: &Job, streams: &mut Streams<'_>) -> Result<Sandbox> {
        let archive = match self.layer(job, streams).await? {
            Some(layer) => Archive::Read(layer.disk.reopen()?),
            None => Archive::None,
        };
        let setup = streams.job_context.setup(job, &BTreeMap::new());
        let gateway = streams.job_context.gateway(self.gateway());
        let launcher = self.launcher().await?;
        let modules = job.template.as_ref().map_or(&[][..], |it| &it.about.blueprint.preload);
        if !modules.is_empty() && job.packages.is_empty() {
            let warm = Warm::new(&job.policy, &setup, modules);
            let waiting = self.pool.take(&warm.kind()).await;
            self.pool.fill(warm.kind(), || {
                let closed = self.gateway().closed("no job has started yet");
                warm.clone().start(self.context.clone(), launcher.clone(), closed)
            });
            if let Some(waiting) = waiting
                && let Ok(sandbox) = Guest::assign(waiting, gateway.clone(), setup.clone()).await
            {
                return Ok(sandbox);
            }
        }
        launcher.open(&self.context, &job.policy, archive, gateway, setup).await
    }
}

impl Tier for NativeTier {
    fn is_prepared(&self) -> Result<bool> {
        let store = &self.context.store;
        Ok(Tree::find(store)?.is_some()
            && (self.name != TierName::Gvisor || Runsc::find(store)?.is_some()))
    }

    fn check_host(&self) -> Pending<'_, ()> {
        let runsc = (self.name == TierName::Gvisor).then(Runsc::default);
        Box::pin(launcher::probe(&self.context, runsc))
    }

    fn prepare<'a>(&'a self, _: &'a Policy) -> Pending<'a, ()> {
        Box::pin(async { self.launcher().await.map(drop) })
    }

    fn install<'a>(&'a self, job: &'a Job, streams: &'a mut Streams<'_>) -> Pending<'a, Installed> {
        Box::pin(async {
            if let Some(template) = job.template.clone().filter(|_| job.packages.is_empty()) {
                let (bundle, packages) = (template.bundle.clone(), Default::default());
                return Ok(Installed { bundle, template: Some(template), packages });
            }
            let bundle = self.layer(job, streams).await?.map(|it| it.bundle).unwrap_or_default();
            Ok(Installed { bundle, template: None, packages: job.packages.clone() })
        })
    }

    fn open<'a>(&'a self, job: &'a Job, streams: &'a mut Streams<'_>) -> Pending<'a, Sandbox> {
        Box::pin(self.start(job, streams))
    }

    fn thaw<'a>(
        &'a self,
        _: &'a SavedSandbox,
        _: &'a Job,
        _: &'a JobContext,
        _: RestoreScope,
    ) -> Pending<'a, Sandbox> {
        Box::pin(async { Err(self.name.cannot("resume a session")) })
    }
}
