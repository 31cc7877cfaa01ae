//! The host's end of a guest's connections.

mod admission;
mod connection;
mod packages;
mod project_index;
mod tools;

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;

use crate::access::{Access, Installs};
use crate::apt::Pool;
use crate::ecosystem::Ecosystem;
use crate::failure::{Failure, origin};
use crate::host::Finder;
use crate::job::{Job, Served, lock};
use crate::memory::Memory;
use crate::net::Dialer;
use crate::settings::Settings;
use crate::upstream::Upstream;

/// A read-only view of the host's package servers, and a proxy to the hosts that a job is granted.
/// Clones share everything.
#[derive(Clone)]
pub struct Gateway {
    shared: Arc<Shared>,
    job: Arc<Job>,
}

struct Shared {
    settings: Settings,
    /// In the order of [`Ecosystem`].
    supplies: [Supply; 3],
    memory: Mutex<Memory>,
    debian_pool: tokio::sync::Mutex<Pool>,
    dialer: Dialer,
}

struct Supply {
    finder: tokio::sync::Mutex<Finder>,
    upstream: OnceCell<Upstream>,
}

impl Gateway {
    /// Has the default [`Access`]. Does no I/O: each server is found when it is first needed.
    pub fn new(settings: Settings) -> Self {
        let supplies = Ecosystem::ALL.map(|ecosystem| Supply {
            finder: Finder::new(ecosystem).into(),
            upstream: OnceCell::new(),
        });
        let (job, dialer) = (Job::new(Access::default(), &settings.limits), Dialer::new(&settings));
        let memory = Mutex::default();
        let debian_pool = tokio::sync::Mutex::default();
        Self { shared: Arc::new(Shared { settings, supplies, memory, debian_pool, dialer }), job }
    }

    /// A gateway for one more job. It shares the servers, their connections and the remembered
    /// pages, but has its own [`last_failure`](Self::last_failure) and [`served`](Self::served),
    /// and cannot hold up another job. It has this one's [`Access`].
    pub fn for_job(&self) -> Self {
        self.with_access(self.job.access.clone())
    }

    /// As [`for_job`](Self::for_job), for a job that has `access`.
    pub fn with_access(&self, access: Access) -> Self {
        Self { shared: self.shared.clone(), job: Job::new(access, &self.shared.settings.limits) }
    }

    /// A gateway for a job that may have no packages and no network. It answers every request for
    /// a package with 403 and `reason`, and asks nothing upstream.
    pub fn closed(&self, reason: &str) -> Self {
        self.with_access(Access { installs: Installs::Closed(reason.into()), ..Access::default() })
    }

    /// The reason why installs are [closed](Installs::Closed), once the guest has been told it.
    pub fn refusal(&self) -> Option<String> {
        let Installs::Closed(reason) = &self.job.access.installs else { return None };
        self.job.was_refused.load(Ordering::SeqCst).then(|| reason.clone())
    }

    /// The latest failure to get something from upstream, unless a retry has since got it. pip
    /// reports one as a missing package, so show this when an install fails.
    pub fn last_failure(&self) -> Option<Failure> {
        lock(&self.job.last_failure).as_ref().map(|(_, failure)| failure.clone())
    }

    /// The package files that this job was sent whole, sorted and without repeats. A file is here
    /// before the guest has its last byte. Pages, indexes and metadata files are left out.
    pub fn served(&self) -> Vec<Served> {
        lock(&self.job.served).iter().cloned().collect()
    }

    /// The server's scheme, host and port. This also checks the settings for proxies and
    /// certificates, but sends nothing upstream.
    pub async fn origin(&self, ecosystem: Ecosystem) -> Result<String, Failure> {
        Ok(origin(&self.upstream(ecosystem).await?.location.server.url))
    }

    /// Where packages come from, for a cache's key: the server's URL without credentials, marked
    /// if some are used, then any npm scopes that have a registry of their own, or pip's other
    /// places. This sends nothing upstream, and with [`Settings::remember_in`] seldom runs a tool.
    pub async fn source(&self, ecosystem: Ecosystem) -> Result<String, Failure> {
        self.supply(ecosystem).finder.lock().await.source(&self.shared.settings).await
    }

    fn supply(&self, ecosystem: Ecosystem) -> &Supply {
        &self.shared.supplies[ecosystem as usize]
    }

    async fn upstream(&self, ecosystem: Ecosystem) -> Result<&Upstream, Failure> {
        let (supply, settings) = (self.supply(ecosystem), &self.shared.settings);
        let open = || async move {
            let location = supply.finder.lock().await.location(settings).await?;
            Upstream::open(settings, ecosystem, location).await
        };
        supply.upstream.get_or_try_init(open).await
    }
}
