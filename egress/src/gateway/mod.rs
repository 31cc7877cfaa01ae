//! The host's end of a guest's connections.

mod admission;
mod connection;
mod packages;
mod project_index;
mod releases;
mod stand_in;
mod tools;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::access::{Access, Installs};
use crate::apt::PoolIndex;
use crate::ecosystem::Ecosystem;
use crate::failure::{Failure, origin};
use crate::host::Locator;
use crate::job::{JobState, Served};
use crate::net::Dialer;
use crate::page_cache::PageCache;
use crate::registry::PublicRegistries;
use crate::settings::Settings;
use crate::upstream::Upstream;

/// A read-only view of the host's package servers, and a proxy to the hosts that a job is granted.
/// Clones share everything.
#[derive(Clone)]
pub struct Gateway {
    shared: Arc<Shared>,
    job: Arc<JobState>,
}

struct Shared {
    settings: Settings,
    /// The upstream server of each ecosystem, in the order of [`Ecosystem`].
    upstreams: [UpstreamSlot; 3],
    page_cache: Mutex<PageCache>,
    /// The pool of each of Debian's archives, in the order of [`Archive`](crate::apt::Archive).
    debian_pools: [tokio::sync::Mutex<PoolIndex>; 2],
    public_registries: OnceCell<Arc<PublicRegistries>>,
    dialer: Dialer,
}

struct UpstreamSlot {
    locator: tokio::sync::Mutex<Locator>,
    upstream: OnceCell<Upstream>,
}

impl Gateway {
    /// Returns a gateway with the default [`Access`]. This does no I/O: each server is found when
    /// it is first needed.
    pub fn new(settings: Settings) -> Self {
        let upstreams = Ecosystem::ALL.map(|ecosystem| UpstreamSlot {
            locator: Locator::new(ecosystem).into(),
            upstream: OnceCell::new(),
        });
        let job = JobState::new(Access::default(), &settings.limits);
        let dialer = Dialer::new(&settings);
        let shared = Shared {
            settings,
            upstreams,
            page_cache: Mutex::default(),
            debian_pools: Default::default(),
            public_registries: OnceCell::new(),
            dialer,
        };
        Self { shared: Arc::new(shared), job }
    }

    /// Returns a gateway for one more job, with this one's [`Access`]. It shares the servers, their
    /// connections and the cached pages, but has its own [`last_failure`](Self::last_failure) and
    /// [`served`](Self::served), and cannot hold up another job.
    pub fn for_job(&self) -> Self {
        self.with_access(self.job.access.clone())
    }

    /// Returns a gateway for one more job, as [`for_job`](Self::for_job) does, but with `access`.
    pub fn with_access(&self, access: Access) -> Self {
        Self {
            shared: self.shared.clone(),
            job: JobState::new(access, &self.shared.settings.limits),
        }
    }

    /// Returns a gateway for a job that may have no packages and no network. It answers every
    /// request for a package with 403 and `reason`, and asks nothing upstream.
    pub fn closed(&self, reason: &str) -> Self {
        self.with_access(Access { installs: Installs::Closed(reason.into()), ..Access::default() })
    }

    /// Returns why installs are [closed](Installs::Closed), once the guest has been told so.
    pub fn refusal(&self) -> Option<String> {
        let Installs::Closed(reason) = &self.job.access.installs else { return None };
        self.job.was_refused.load(Ordering::SeqCst).then(|| reason.clone())
    }

    /// Returns the latest failure to get something from upstream, unless a retry has since got it.
    /// pip reports one as a missing package, so show this when an install fails.
    pub fn last_failure(&self) -> Option<Failure> {
        self.job.last_failure.lock().as_ref().map(|(_, failure)| failure.clone())
    }

    /// Returns the package files that this job was sent whole, sorted and without repeats. A file
    /// is here before the guest has its last byte. Pages, indexes and metadata files are left out.
    pub fn served(&self) -> Vec<Served> {
        self.job.served.lock().iter().cloned().collect()
    }

    /// Returns the server's scheme, host and port. This also checks the settings for proxies and
    /// certificates, but sends nothing upstream.
    pub async fn origin(&self, ecosystem: Ecosystem) -> Result<String, Failure> {
        Ok(origin(&self.upstream(ecosystem).await?.location.server.url))
    }

    /// Returns where packages come from, for a cache's key: the server's URL without credentials,
    /// marked if some are used, then any npm scopes that have a registry of their own, or pip's
    /// other places. This sends nothing upstream, and with [`Settings::remember_in`] seldom runs a
    /// tool.
    pub async fn source(&self, ecosystem: Ecosystem) -> Result<String, Failure> {
        self.upstream_slot(ecosystem).locator.lock().await.source(&self.shared.settings).await
    }

    fn upstream_slot(&self, ecosystem: Ecosystem) -> &UpstreamSlot {
        &self.shared.upstreams[ecosystem as usize]
    }

    async fn upstream(&self, ecosystem: Ecosystem) -> Result<&Upstream, Failure> {
        let upstream_slot = self.upstream_slot(ecosystem);
        let settings = &self.shared.settings;
        let open = || async move {
            let location = upstream_slot.locator.lock().await.location(settings).await?;
            Upstream::open(settings, ecosystem, location).await
        };
        upstream_slot.upstream.get_or_try_init(open).await
    }
}
