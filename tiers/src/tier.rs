//! What every tier offers.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use rung_store::{Progress, Store};

use crate::error::Doing;
use crate::{Children, Job, Policy, Result, Sandbox};

pub type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// A way to run jobs.
pub trait Tier: Send + Sync {
    /// Whether [`prepare`](Self::prepare) would have nothing to build.
    fn is_prepared(&self) -> Result<bool>;

    /// Builds whatever the tier lacks. Once that is done it costs nothing.
    fn prepare<'a>(&'a self, policy: &'a Policy) -> Pending<'a, ()>;

    /// A fresh sandbox, which no other job has used.
    fn open<'a>(&'a self, job: &'a Job) -> Pending<'a, Sandbox>;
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
    /// A cache entry: found at once, or else built on a thread that may block.
    pub(crate) async fn cached<T: Send + 'static>(
        &self,
        find: fn(&Store) -> rung_store::Result<Option<T>>,
        ensure: fn(&Store, &dyn Progress) -> rung_store::Result<T>,
    ) -> Result<T> {
        if let Some(entry) = find(&self.store)? {
            return Ok(entry);
        }
        let Self { store, progress, children } = self.clone();
        let building = children.hold();
        let build = move || {
            let _building = building;
            ensure(&store, &*progress)
        };
        Ok(tokio::task::spawn_blocking(build).await.doing("finish set-up")??)
    }
}

/// A tier, by its public name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TierName {
    /// CPython on wasmtime.
    Wasm,
    /// A microVM.
    Vm,
}

impl TierName {
    /// The name in results and options.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Wasm => "wasm",
            Self::Vm => "vm",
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
}

impl Backend {
    /// The name in results.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Wasmtime => "wasmtime",
            Self::Kvm => "kvm",
            Self::Emulated => "emulated",
        }
    }

    /// The tier that it serves.
    pub fn tier(self) -> TierName {
        match self {
            Self::Wasmtime => TierName::Wasm,
            Self::Kvm | Self::Emulated => TierName::Vm,
        }
    }

    /// One of rung's default time limits, made ten times longer under emulation.
    pub fn stretch(self, limit: Duration) -> Duration {
        if self == Self::Emulated { limit * 10 } else { limit }
    }
}
