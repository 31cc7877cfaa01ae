//! What watches over one job or session, in whichever tier it is: the policy's ways out, the
//! approvals, and the record of both.

mod apply;
mod asking;
mod audit;
mod record;

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use rung_egress::{
    Access, Authority, Ecosystem, EgressHooks, Gateway, Installs, KnownPackages, Notice, Rule,
    Secret, StoredPackages, Traffic,
};
use rung_store::Data;
use rung_wire::Setup;

pub use self::apply::journal;
use self::asking::Asking;
pub use self::audit::{Audit, Entry};
pub use self::record::Record;
use crate::packages::known_packages;
use crate::tools::Switchboard;
use crate::{Calls, Error, Job, Mode, PackageAccess, Policy, Question, Result, vm, wasm};

/// One job's or session's. Clones share it, so a climb grants nothing and resets no count.
#[derive(Clone, Default)]
pub struct JobContext(Arc<Inner>);

/// What a paused session stores of its warden.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Past {
    id: String,
    requests: u64,
    bytes: u64,
    /// Stored grants do not show whether a stream was the host's.
    has_host_files: bool,
    packages: StoredPackages,
}

impl Past {
    /// A fork has used what its parent has, and has its own name in the log.
    #[must_use]
    pub fn forked(self) -> Self {
        Self { id: String::new(), ..self }
    }
}

#[derive(Default)]
struct Inner {
    policy: Policy,
    secrets: Vec<Secret>,
    authority: Option<Authority>,
    traffic: Traffic,
    has_host_files: bool,
    known: KnownPackages,
    /// Why the gateway last refused or failed to get a package, until that has been passed on.
    package_problem: Mutex<Option<String>>,
    asking: Asking,
    switchboard: Switchboard,
    audit: Option<Audit>,
    /// Names the job in the audit log.
    id: String,
    has_lost_a_line: AtomicBool,
    record: Mutex<Record>,
    /// Why the job cannot be served. It is kept, so that the refusal can be logged.
    refusal: Option<Error>,
    given: Given,
}

/// What a job has been given, so that each of its sandboxes gets the same packages.
#[derive(Default)]
pub(crate) struct Given {
    pub layer: OnceLock<vm::Layer>,
    pub runtime: OnceLock<Arc<wasm::Runtime>>,
}

impl JobContext {
    /// A session's, which goes on from `past`; for a new one that is the default. This reads the
    /// project's manifests, before any of the session's changes can reach the host.
    pub fn new(job: &Job, past: Past) -> Self {
        let job_context = Self::after(job, past);
        job_context.0.known.manifests();
        job_context
    }

    /// That of a job that runs once. Its changes reach the host only when it has ended, so the
    /// project's manifests can wait until it wants a package.
    pub fn for_one_run(job: &Job) -> Self {
        Self::after(job, Past::default())
    }

    fn after(job: &Job, past: Past) -> Self {
        let mut inner = Inner {
            policy: job.policy.clone(),
            traffic: Traffic::starting_at(past.requests, past.bytes),
            has_host_files: past.has_host_files || job.grants.has_host_files(),
            known: known_packages(job, past.packages),
            id: past.id,
            asking: Asking::new(job.approver.clone()),
            audit: job.audit.clone(),
            ..Inner::default()
        };
        inner.switchboard.tools.clone_from(&job.tools);
        inner.refusal = inner.equip(job).err();
        Self(Arc::new(inner))
    }

    /// Refuses what no tier could honour, and what the policy forbids, whatever the cache holds.
    pub fn admit(&self, job: &Job) -> Result<()> {
        job.check()?;
        self.0.refusal.clone().map_or(Ok(()), Err)?;
        job.packages.names().try_for_each(|(ecosystem, name)| {
            if let Some(like) = rung_egress::near_miss(ecosystem, name) {
                self.0.notice(Notice::NearMiss { ecosystem, name: name.into(), like });
            }
            self.check_package(ecosystem, name)
        })
    }

    pub(crate) fn given(&self) -> &Given {
        &self.0.given
    }

    /// What a later life of the same session goes on from.
    pub fn past(&self) -> Past {
        let Inner { id, traffic, has_host_files, known, .. } = &*self.0;
        Past {
            id: id.clone(),
            requests: traffic.requests(),
            bytes: traffic.bytes(),
            has_host_files: *has_host_files,
            packages: known.to_stored(),
        }
    }

    /// Why the gateway has refused or failed to get a package since the last call, if it has. pip
    /// shows either as a missing package.
    pub fn take_package_problem(&self) -> Option<String> {
        self.record().last_package_denial = None;
        self.0.package_problem().take()
    }

    /// What has happened since the last job or cell ended.
    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.0.record()
    }

    /// How long the job has been kept waiting for approvals, the present one included.
    pub fn waited(&self) -> Duration {
        self.0.asking.waited()
    }

    /// Has the next attempt get these answers, in place of calling its tools again.
    pub fn owe(&self, calls: Calls, allows_new: bool) {
        self.0.switchboard.owe(calls, allows_new);
    }

    pub(crate) fn switchboard(&self) -> &Switchboard {
        &self.0.switchboard
    }

    /// Refuses a package that the policy forbids.
    pub(crate) fn check_package(&self, ecosystem: Ecosystem, name: &str) -> Result<()> {
        self.0.policy.package_rules.check(ecosystem, name).map_err(|failure| {
            let (name, why) = (name.into(), failure.cause.clone());
            self.0.notice(Notice::PackageDenied { ecosystem, name, why });
            Error::refusal(failure)
        })
    }

    /// Refuses a declared package that the project may mean to come from a server which the host
    /// does not use, whatever the cache holds.
    pub(crate) async fn check_indexes(&self, gateway: &Gateway, job: &Job) -> Result<()> {
        let gateway = self.installer(gateway);
        for (ecosystem, name) in job.packages.names().collect::<Vec<_>>() {
            if let Some(why) = gateway.wrong_index(ecosystem, name).await? {
                let error = Error::denied(&why);
                self.0.notice(Notice::PackageDenied { ecosystem, name: name.into(), why });
                return Err(error);
            }
        }
        Ok(())
    }

    /// Notes a file that went into a cached layer.
    pub(crate) fn note_cached(&self, ecosystem: Ecosystem, [name, file, sha256]: [String; 3]) {
        self.0.known.add_file(ecosystem, &name, &file);
        self.record().note_install(ecosystem, [name, file, sha256], true);
    }

    /// The way out for the job's own code.
    pub(crate) fn gateway(&self, gateway: &Gateway) -> Gateway {
        let Inner { policy, secrets, authority, traffic, known, .. } = &*self.0;
        let installs = match (policy.packages.resolve(self.0.has_host_files), policy.approval.mode)
        {
            (PackageAccess::Allow, Mode::Strict | Mode::Auto) => Installs::Open,
            (PackageAccess::Known, Mode::Strict | Mode::Auto) => Installs::Known,
            (PackageAccess::Allow | PackageAccess::Known, Mode::Ask)
            | (PackageAccess::Declared, Mode::Ask | Mode::Auto) => Installs::Ask,
            _ => Installs::Closed("this job may not install packages by itself".into()),
        };
        gateway.with_access(Access {
            rules: policy.network.allow.clone(),
            secrets: secrets.clone(),
            authority: authority.clone(),
            max_requests: policy.network.max_requests,
            max_bytes: policy.network.max_traffic.0,
            traffic: traffic.clone(),
            installs,
            packages: policy.package_rules.clone(),
            known: known.clone(),
            overseer: Some(self.0.clone()),
        })
    }

    /// The way out for installing what the job declared. The layer is shared, so it gets no network.
    pub(crate) fn installer(&self, gateway: &Gateway) -> Gateway {
        let packages = self.0.policy.package_rules.clone();
        let overseer = Some(Arc::new(Installer(self.0.clone())) as _);
        let known = self.0.known.clone();
        gateway.with_access(Access { packages, known, overseer, ..Access::default() })
    }

    /// The job's sandbox, on an image that has the variables `env`.
    pub(crate) fn setup(&self, job: &Job, env: &BTreeMap<String, String>) -> Setup {
        let authority = self.0.authority.as_ref().map_or("", Authority::certificate_pem).into();
        Setup { authority, trace: self.0.audit.is_some(), ..job.setup(env) }
    }
}

impl Inner {
    fn equip(&mut self, job: &Job) -> Result<()> {
        if self.audit.is_some() && self.id.is_empty() {
            self.id = format!("{:016x}", u64::from_le_bytes(crate::entropy()?));
        }
        let network = &job.policy.network;
        let secrets = network.secrets.iter().map(|grant| job.secrets.resolve(grant));
        self.secrets = secrets.collect::<Result<_>>()?;
        if network.needs_authority() {
            self.authority = Some(Authority::open(&Data::from_env()?.root().join("authority"))?);
        }
        Ok(())
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn package_problem(&self) -> MutexGuard<'_, Option<String>> {
        self.package_problem.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn decide(&self, question: Question) -> bool {
        let approval = &self.policy.approval;
        let answer = match approval.settle(&question) {
            Some(answer) => answer,
            None => self.asking.ask(&question).await,
        };
        if approval.mode != Mode::Strict {
            self.record().note_answer(&question, answer);
        }
        answer
    }
}

type Answer<'a> = Pin<Box<dyn Future<Output = bool> + Send + 'a>>;

impl EgressHooks for Inner {
    fn notice(&self, notice: Notice) {
        match &notice {
            Notice::PackageDenied { why, .. } => *self.package_problem() = Some(why.clone()),
            Notice::PackageFailed(why) => {
                *self.package_problem() = Some(format!("{why}; {}", why.hint));
            }
            _ => {}
        }
        self.record().note(notice);
    }

    fn may_connect(&self, rule: Rule) -> Answer<'_> {
        Box::pin(self.decide(Question::Connect(rule)))
    }

    fn may_install(&self, ecosystem: Ecosystem, name: String) -> Answer<'_> {
        Box::pin(self.decide(Question::Install(ecosystem, name)))
    }

    fn call(&self, request: Vec<u8>) -> Pin<Box<dyn Future<Output = Vec<u8>> + Send + '_>> {
        Box::pin(async move {
            match self.switchboard.parse(&request) {
                Ok(call) => self.switchboard.answer(call, &request).await,
                Err(answer) => answer,
            }
        })
    }
}

/// Keeps the job's record, and grants nothing.
struct Installer(Arc<Inner>);

impl EgressHooks for Installer {
    fn notice(&self, notice: Notice) {
        self.0.notice(notice);
    }

    fn may_connect(&self, _: Rule) -> Answer<'_> {
        Box::pin(async { false })
    }

    fn may_install(&self, _: Ecosystem, _: String) -> Answer<'_> {
        Box::pin(async { false })
    }
}
