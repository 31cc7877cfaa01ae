//! One job's access to hosts and packages, and what it has used of that.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use parking_lot::Mutex;
use rung_egress::{
    Access, Authority, DeclaredInstall, Ecosystem, EgressHooks, Gateway, Installs, KnownPackages,
    Notice, PackageRules, Rule, Secret, Traffic,
};
use tracing::Span;

use super::{Approvals, JobUsage, Records};
use crate::packages::known_packages;
use crate::policy::refusal;
use crate::tools::ToolDispatcher;
use crate::{
    ApprovalMode, Config, Error, Hint, JobSettings, Network, PackageAccess, Packages, Question,
    Result, block_in_place,
};

/// The authority of every job that needs no stored one. It only answers for package registries.
static REGISTRY_AUTHORITY: LazyLock<Option<Authority>> = LazyLock::new(|| {
    let made = Authority::in_memory().inspect_err(|failure| {
        tracing::warn!(cause = failure.cause, "cannot make a certificate authority");
    });
    made.ok()
});

/// One job's access to hosts and packages. Every gateway that it makes shares its counts.
pub struct JobNetwork {
    rules: Network,
    package_access: PackageAccess,
    package_rules: PackageRules,
    approval_mode: ApprovalMode,
    /// An error is kept for [`admit`](Self::admit), so that the refusal can be logged.
    credentials: Result<Credentials>,
    traffic: Traffic,
    has_host_files: bool,
    known: KnownPackages,
    pub(crate) declared_install: DeclaredInstall,
    hooks: Arc<NetworkHooks>,
}

/// What the proxy needs to send a job's secrets.
#[derive(Clone, Default)]
struct Credentials {
    secrets: Vec<Secret>,
    authority: Option<Authority>,
}

/// Takes the gateway's notices, questions and tool calls to the rest of the job's context.
pub(super) struct NetworkHooks {
    record: Arc<Records>,
    approvals: Arc<Approvals>,
    tools: Arc<ToolDispatcher>,
    /// Why the gateway last refused or failed to get a package, until that has been passed on.
    package_problem: Mutex<Option<Hint>>,
    /// The span of the job's latest work.
    span: Mutex<Span>,
}

/// The hooks of an install, which keep the job's record and grant nothing.
struct InstallerHooks(Arc<NetworkHooks>);

impl Credentials {
    fn load(settings: &JobSettings, config: &Config) -> Result<Self> {
        let network = &settings.policy.network;
        let secrets = network.secrets.iter().map(|grant| settings.secrets.resolve(grant));
        let mut credentials = Self { secrets: secrets.collect::<Result<_>>()?, authority: None };
        if network.needs_authority() {
            let folder = config.data()?.root().join("authority");
            credentials.authority = Some(block_in_place(|| Authority::open(&folder))?);
        }
        Ok(credentials)
    }
}

impl JobNetwork {
    pub(super) fn new(
        settings: &JobSettings,
        config: &Config,
        usage: JobUsage,
        hooks: NetworkHooks,
    ) -> Self {
        let policy = &settings.policy;
        Self {
            rules: policy.network.clone(),
            package_access: policy.packages,
            package_rules: policy.package_rules.clone(),
            approval_mode: policy.approval.mode,
            credentials: Credentials::load(settings, config),
            traffic: Traffic::starting_at(usage.requests, usage.bytes),
            has_host_files: usage.has_host_files || settings.grants.has_host_files(),
            known: known_packages(settings, usage.packages),
            declared_install: DeclaredInstall::default(),
            hooks: hooks.into(),
        }
    }

    pub(super) fn read_manifests(&self) {
        if self.has_host_files {
            block_in_place(|| self.known.manifests());
        }
    }

    /// Refuses a job whose secrets cannot be sent, or that declares a forbidden package.
    pub(super) fn admit(&self, packages: &Packages) -> Result<()> {
        self.credentials.as_ref().map_err(Error::clone)?;
        for (ecosystem, name) in packages.names() {
            if let Some(like) = rung_egress::near_miss(ecosystem, name) {
                self.hooks.notice(Notice::NearMiss { ecosystem, name: name.into(), like });
            }
            self.check_package(ecosystem, name)?;
        }
        Ok(())
    }

    pub(super) fn usage(&self) -> JobUsage {
        JobUsage {
            id: String::new(),
            requests: self.traffic.requests(),
            bytes: self.traffic.bytes(),
            has_host_files: self.has_host_files,
            packages: self.known.to_stored(),
        }
    }

    pub(super) fn take_package_problem(&self) -> Option<Hint> {
        self.hooks.package_problem.lock().take()
    }

    /// Returns the certificate that the job's guests must trust, or nothing.
    pub fn certificate_pem(&self) -> &str {
        self.authority().map_or("", Authority::certificate_pem)
    }

    fn authority(&self) -> Option<&Authority> {
        let stored = self.credentials.as_ref().ok().and_then(|own| own.authority.as_ref());
        stored.or_else(|| REGISTRY_AUTHORITY.as_ref())
    }

    /// Has the job's gateways log in the current span from now on.
    pub fn log_in_current_span(&self) {
        *self.hooks.span.lock() = Span::current();
    }

    /// Refuses a package that the policy forbids.
    pub fn check_package(&self, ecosystem: Ecosystem, name: &str) -> Result<()> {
        self.package_rules.check(ecosystem, name).map_err(|failure| {
            let why = Hint::from(failure.cause.clone()).and(failure.hint.clone());
            self.note_denial(ecosystem, name, why);
            refusal(failure)
        })
    }

    /// Refuses a declared package that the project may mean to come from a server which the host
    /// does not use, whatever the cache holds.
    pub async fn check_indexes(&self, base: &Gateway, packages: &Packages) -> Result<()> {
        let gateway = self.installer_gateway(base);
        for (ecosystem, name) in packages.names().collect::<Vec<_>>() {
            if let Some(why) = gateway.wrong_index(ecosystem, name).await? {
                self.note_denial(ecosystem, name, Hint::operator(&why));
                return Err(Error::denied(why));
            }
        }
        Ok(())
    }

    fn note_denial(&self, ecosystem: Ecosystem, name: &str, why: Hint) {
        self.hooks.notice(Notice::PackageDenied { ecosystem, name: name.into(), why });
    }

    /// Records a file of the package `name` that the job gets from a cached layer.
    pub fn note_cached(&self, ecosystem: Ecosystem, name: String, file: String, sha256: String) {
        self.known.add_file(ecosystem, &name, &file);
        self.hooks.record.lock().note_install(ecosystem, name, file, sha256, true);
    }

    /// Returns the gateway for the job's own code.
    pub fn gateway(&self, base: &Gateway) -> Gateway {
        let installs = match (self.package_access.resolve(self.has_host_files), self.approval_mode)
        {
            (PackageAccess::Allow, ApprovalMode::Strict | ApprovalMode::Auto) => Installs::Open,
            (PackageAccess::Known, ApprovalMode::Strict | ApprovalMode::Auto) => Installs::Known,
            (PackageAccess::Allow | PackageAccess::Known, ApprovalMode::Ask)
            | (PackageAccess::Declared, ApprovalMode::Ask | ApprovalMode::Auto) => Installs::Ask,
            _ => Installs::Closed("this job may not install packages by itself".into()),
        };
        self.log_in_current_span();
        base.with_access(Access {
            rules: self.rules.allow.clone(),
            secrets: self.credentials.clone().unwrap_or_default().secrets,
            authority: self.authority().cloned(),
            max_requests: self.rules.max_requests,
            max_bytes: self.rules.max_traffic.0,
            traffic: self.traffic.clone(),
            installs,
            declared_install: self.declared_install.clone(),
            packages: self.package_rules.clone(),
            known: self.known.clone(),
            hooks: Some(self.hooks.clone()),
        })
    }

    /// Returns the gateway for installing what the job declared. Other jobs share what is installed,
    /// so it reaches none of the job's hosts.
    pub fn installer_gateway(&self, base: &Gateway) -> Gateway {
        self.log_in_current_span();
        base.with_access(Access {
            authority: self.authority().cloned(),
            packages: self.package_rules.clone(),
            known: self.known.clone(),
            hooks: Some(Arc::new(InstallerHooks(self.hooks.clone()))),
            ..Access::default()
        })
    }
}

impl NetworkHooks {
    pub fn new(
        record: Arc<Records>,
        approvals: Arc<Approvals>,
        tools: Arc<ToolDispatcher>,
    ) -> Self {
        Self {
            record,
            approvals,
            tools,
            package_problem: Mutex::default(),
            span: Mutex::new(Span::none()),
        }
    }
}

#[async_trait]
impl EgressHooks for NetworkHooks {
    fn notice(&self, notice: Notice) {
        match &notice {
            Notice::PackageDenied { why, .. } => *self.package_problem.lock() = Some(why.clone()),
            Notice::PackageFailed(failure) => {
                let problem = Hint::from(failure.cause.clone()).and(failure.hint.clone());
                *self.package_problem.lock() = Some(problem);
            }
            _ => {}
        }
        self.record.lock().note(notice);
    }

    async fn may_connect(&self, rule: Rule) -> bool {
        self.approvals.decide(Question::Connect(rule)).await
    }

    async fn may_install(&self, ecosystem: Ecosystem, name: String) -> bool {
        self.approvals.decide(Question::Install(ecosystem, name)).await
    }

    fn span(&self) -> Span {
        self.span.lock().clone()
    }

    async fn call(&self, request: Vec<u8>) -> Vec<u8> {
        self.tools.call(&request).await
    }
}

#[async_trait]
impl EgressHooks for InstallerHooks {
    fn notice(&self, notice: Notice) {
        self.0.notice(notice);
    }

    fn span(&self) -> Span {
        self.0.span()
    }

    async fn may_connect(&self, _: Rule) -> bool {
        false
    }

    async fn may_install(&self, _: Ecosystem, _: String) -> bool {
        false
    }
}
