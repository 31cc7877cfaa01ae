//! What one job may have.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::authority::Authority;
use crate::net::{Rule, Target};
use crate::notice::EgressHooks;
use crate::secret::Secret;
use crate::vetting::{KnownPackages, PackageRules};

/// A job's grants and caps. The default has no network, open installs and no hooks.
#[derive(Clone)]
pub struct Access {
    /// The hosts that the job may reach. Rules add up.
    pub rules: Vec<Rule>,
    /// The job's secrets. Each also grants its host, unless a rule names that host and port: then
    /// the rules decide.
    pub secrets: Vec<Secret>,
    /// The certificate authority, which is needed for TLS to a host that has a secret, or only
    /// rules with methods or a path, and to a registry that the gateway stands in for.
    pub authority: Option<Authority>,
    /// How many requests and tunnels the job may ask the proxy for, refused ones included.
    pub max_requests: u64,
    /// How many bytes the proxy may send and receive for the job. Packages do not count.
    pub max_bytes: u64,
    /// How many requests and bytes the job has used.
    pub traffic: Traffic,
    /// Whether the job may install packages.
    pub installs: Installs,
    /// Opens closed installs to known packages, while what the job declared is being installed.
    pub declared_install: DeclaredInstall,
    /// Which packages the job may install.
    pub packages: PackageRules,
    /// The packages that the job's project names, and those that the job has been served.
    pub known: KnownPackages,
    /// The hooks that are told what the job does, and asked to approve more. Without hooks, nothing
    /// is approved.
    pub hooks: Option<Arc<dyn EgressHooks>>,
}

impl Access {
    /// The default of [`max_requests`](Self::max_requests).
    pub const MAX_REQUESTS: u64 = 10_000;
    /// The default of [`max_bytes`](Self::max_bytes).
    pub const MAX_BYTES: u64 = 1 << 30;

    /// Whether a rule or a secret names `target`.
    pub(crate) fn grants(&self, target: &Target) -> bool {
        self.rules.iter().any(|rule| rule.names(target)) || self.has_secret_for(target)
    }

    pub(crate) fn has_secret_for(&self, target: &Target) -> bool {
        self.secrets.iter().any(|secret| secret.grant().rule().names(target))
    }
}

impl Default for Access {
    fn default() -> Self {
        Self {
            rules: Vec::new(),
            secrets: Vec::new(),
            authority: None,
            max_requests: Self::MAX_REQUESTS,
            max_bytes: Self::MAX_BYTES,
            traffic: Traffic::default(),
            installs: Installs::Open,
            declared_install: DeclaredInstall::default(),
            packages: PackageRules::default(),
            known: KnownPackages::default(),
            hooks: None,
        }
    }
}

/// Whether a job may have the packages that its [`PackageRules`] allow.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Installs {
    /// The job may install any of them.
    #[default]
    Open,
    /// The job may install those that are well known or among its [`KnownPackages`]. The
    /// [`EgressHooks`] are asked about any other.
    Known,
    /// The [`EgressHooks`] are asked about each package.
    Ask,
    /// The job may install nothing, and is told this reason.
    Closed(String),
}

/// Tells whether a job's declared packages are being installed in its own sandbox. Clones share that.
#[derive(Debug, Clone, Default)]
pub struct DeclaredInstall(Arc<AtomicBool>);

impl DeclaredInstall {
    /// Runs `install`, during which the job may have known packages even if its installs are closed.
    pub async fn run<T>(&self, install: impl Future<Output = T>) -> T {
        struct Running<'a>(&'a AtomicBool);
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                self.0.store(false, Ordering::SeqCst);
            }
        }
        self.0.store(true, Ordering::SeqCst);
        let _running = Running(&self.0);
        install.await
    }

    pub(crate) fn is_running(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

/// What a job has used of its caps. Clones share the count, so it can outlive one VM.
#[derive(Debug, Clone, Default)]
pub struct Traffic(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    requests: AtomicU64,
    bytes: AtomicU64,
}

fn add(count: &AtomicU64, more: u64) -> u64 {
    let sum = |before: u64| before.saturating_add(more);
    let (Ok(before) | Err(before)) =
        count.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |before| Some(sum(before)));
    sum(before)
}

impl Traffic {
    /// Returns a count that continues from earlier totals.
    pub fn starting_at(requests: u64, bytes: u64) -> Self {
        Self(Arc::new(Counts { requests: requests.into(), bytes: bytes.into() }))
    }

    /// Returns the requests and tunnels so far, refused ones included.
    pub fn requests(&self) -> u64 {
        self.0.requests.load(Ordering::Relaxed)
    }

    /// Returns the bytes sent to servers and received from them so far.
    pub fn bytes(&self) -> u64 {
        self.0.bytes.load(Ordering::Relaxed)
    }

    /// Counts one request, and returns the new total.
    pub(crate) fn add_request(&self) -> u64 {
        add(&self.0.requests, 1)
    }

    /// Counts `bytes` more bytes, and returns the new total.
    pub(crate) fn add_bytes(&self, bytes: usize) -> u64 {
        add(&self.0.bytes, bytes as u64)
    }
}
