//! The tiers `process` and `gvisor`: the VM's image and agent, without the VM.

mod inside;
mod launcher;
mod runsc;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use rung_egress::Gateway;
use rung_image::Tree;
use tokio::sync::OnceCell;

pub(crate) use self::inside::LAUNCHER;
pub(crate) use self::launcher::{Archive, Launcher};
use self::runsc::Runsc;
use crate::tier::Pending;
use crate::vm::{Builder, Layer, Site};
use crate::{
    Context, Frozen, Installed, Job, Policy, Result, Sandbox, Streams, Thaw, Tier, TierName, Warden,
};

/// Runs what the VM runs, at the host's own speed and behind a weaker boundary.
pub struct NativeTier {
    context: Context,
    name: TierName,
    launcher: OnceCell<Launcher>,
    gateway: OnceLock<Gateway>,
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
        Self { context, name, launcher: OnceCell::new(), gateway: OnceLock::new() }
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
        if job.template.is_some() {
            return Err(self.name.cannot("start from a template"));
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
        let setup = streams.warden.setup(job, &BTreeMap::new());
        let gateway = streams.warden.gateway(self.gateway());
        self.launcher().await?.open(&self.context, &job.policy, archive, gateway, setup).await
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
            let bundle = self.layer(job, streams).await?.map(|it| it.bundle).unwrap_or_default();
            Ok(Installed { bundle, template: None, packages: job.packages.clone() })
        })
    }

    fn open<'a>(&'a self, job: &'a Job, streams: &'a mut Streams<'_>) -> Pending<'a, Sandbox> {
        Box::pin(self.start(job, streams))
    }

    fn thaw<'a>(
        &'a self,
        _: &'a Frozen,
        _: &'a Job,
        _: &'a Warden,
        _: Thaw,
    ) -> Pending<'a, Sandbox> {
        Box::pin(async { Err(self.name.cannot("resume a session")) })
    }
}
