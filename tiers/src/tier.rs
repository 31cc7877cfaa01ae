//! What every tier offers.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use rung_egress::{Gateway, Settings};
use rung_store::{Draft, Progress, Recipe, Store};
use rustix::rand::{GetRandomFlags, getrandom};

use crate::error::Doing;
use crate::{
    Cache, Children, Error, Installed, Job, JobContext, Policy, Result, Sandbox, SavedSandbox,
    Streams, blocking,
};

/// What a trait's method gives in place of being `async`.
pub type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// A way to run jobs.
pub trait Tier: Send + Sync {
    /// Whether [`prepare`](Self::prepare) would have nothing to build.
    fn is_prepared(&self) -> Result<bool>;

    /// Why this host cannot run the tier, if that can be told without building it.
    fn check_host(&self) -> Pending<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    /// The packages that it has, of those that routing takes to need a native tier.
    fn provides(&self) -> &'static [&'static str] {
        &[]
    }

    /// Builds whatever the tier lacks. Once that is done it costs nothing.
    fn prepare<'a>(&'a self, policy: &'a Policy) -> Pending<'a, ()>;

    /// Installs the job's packages, unless they are cached, and starts nothing else.
    fn install<'a>(&'a self, _: &'a Job, _: &'a mut Streams<'_>) -> Pending<'a, Installed> {
        Box::pin(async { Err(Error::unsupported("this tier installs no packages")) })
    }

    /// Gets the job's packages ready for [`open`](Self::open), by way of an `installer` if it cannot
    /// install them itself. Gives why it cannot run the job, if the install shows that.
    fn obstacle<'a>(
        &'a self,
        _: &'a Job,
        _installer: &'a dyn Tier,
        _: &'a mut Streams<'_>,
    ) -> Pending<'a, Option<String>> {
        Box::pin(async { Ok(None) })
    }

    /// A fresh sandbox with the job's packages, which no other job has used. `streams` hears of an
    /// install, and gets its output if it fails.
    fn open<'a>(&'a self, job: &'a Job, streams: &'a mut Streams<'_>) -> Pending<'a, Sandbox>;

    /// Ends what is idle, and not likely to be needed.
    fn tidy(&self) -> Pending<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    /// A live copy of one of this tier's sandboxes.
    fn thaw<'a>(
        &'a self,
        frozen: &'a SavedSandbox,
        job: &'a Job,
        job_context: &'a JobContext,
        how: RestoreScope,
    ) -> Pending<'a, Sandbox>;
}

/// How much of a saved sandbox to bring back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RestoreScope {
    /// All of it.
    Whole,
    /// Its files, which any host can do, without its interpreter and other processes.
    Files,
}

/// What the tiers share.
#[derive(Clone)]
pub struct Context {
    /// The cache.
    pub store: Store,
    /// Hears about set-up.
    pub progress: Arc<dyn Progress>,
    /// Their child processes.
    pub children: Children,
}

impl Context {
    /// A gateway with the host's settings, from which each job's is made.
    pub(crate) fn gateway(&self) -> Gateway {
        Gateway::new(Settings::from_env().remember_in(self.store.root().join("indexes")))
    }

    /// A cache entry: found at once, or else built on a thread that may block.
    pub(crate) async fn cached<T: Send + 'static>(
        &self,
        find: impl FnOnce(&Store) -> rung_store::Result<Option<T>>,
        ensure: impl FnOnce(&Store, &dyn Progress) -> rung_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        match find(&self.store)? {
            Some(entry) => Ok(entry),
            None => self.build(ensure).await,
        }
    }

    /// Does set-up on a thread that may block.
    pub(crate) async fn build<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store, &dyn Progress) -> rung_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        let Self { store, progress, children } = self.clone();
        let building = children.hold();
        blocking(move || {
            let _building = building;
            Ok(work(&store, &*progress)?)
        })
        .await
    }

    /// The right to build an entry; or `None`, once another that was building it has finished.
    pub(crate) async fn draft(&self, recipe: &Recipe) -> Result<Option<Draft>> {
        if let Some(draft) = self.store.draft(&recipe.key())? {
            Cache(&self.store).trim()?;
            return Ok(self.store.check_room(recipe).map(|()| Some(draft))?);
        }
        while self.store.draft(&recipe.key())?.is_none() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(None)
    }

    /// Makes a draft the entry, and the cache no larger than its cap. It blocks.
    pub(crate) fn publish(&self, draft: &Draft, recipe: &Recipe) -> Result<PathBuf> {
        let entry = self.store.publish(draft, recipe)?;
        Cache(&self.store).trim().map(|()| entry)
    }
}

/// A tier, by its public name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TierName {
    /// CPython or QuickJS on wasmtime.
    Wasm,
    /// A microVM.
    Vm,
    /// gVisor's kernel, in a host process.
    Gvisor,
    /// Host processes, in a jail.
    Process,
}

impl TierName {
    /// Refuses a tier whose sandboxes cannot be saved.
    pub fn check_saving(self) -> Result<()> {
        match self {
            Self::Wasm | Self::Vm => Ok(()),
            Self::Gvisor | Self::Process => Err(self.cannot("pause or fork a session")),
        }
    }

    /// The refusal of something that only the VM does.
    pub(crate) fn cannot(self, what: &str) -> Error {
        Error::unsupported(format!("the {} tier cannot {what}", self.as_str()))
            .hint("the vm tier can: leave --native and --tier out")
    }

    /// The name in results and options.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Wasm => "wasm",
            Self::Vm => "vm",
            Self::Gvisor => "gvisor",
            Self::Process => "process",
        }
    }
}

/// What a tier really ran on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// The wasm tier.
    Wasmtime,
    /// rung's own monitor.
    Kvm,
    /// QEMU's software emulation.
    Emulated,
    /// gVisor's `runsc`.
    Runsc,
    /// The host's kernel, behind namespaces and seccomp.
    Namespaces,
}

impl Backend {
    /// The name in results.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Wasmtime => "wasmtime",
            Self::Kvm => "kvm",
            Self::Emulated => "emulated",
            Self::Runsc => "runsc",
            Self::Namespaces => "namespaces",
        }
    }

    /// The tier that it serves.
    pub fn tier(self) -> TierName {
        match self {
            Self::Wasmtime => TierName::Wasm,
            Self::Kvm | Self::Emulated => TierName::Vm,
            Self::Runsc => TierName::Gvisor,
            Self::Namespaces => TierName::Process,
        }
    }

    /// One of rung's default time limits, made ten times longer under emulation.
    pub fn stretch(self, limit: Duration) -> Duration {
        if self == Self::Emulated { limit * 10 } else { limit }
    }
}

/// Up to 256 random bytes from the host's kernel.
pub fn entropy<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom(&mut bytes[..], GetRandomFlags::empty()).doing("get entropy")?;
    Ok(bytes)
}
