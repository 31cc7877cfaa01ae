//! A job: its work, and the settings that the work runs under.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use rung_wire::file::NodeId;
use rung_wire::layout::HOME;
use rung_wire::{Mount, Setup, Window};
use tokio::sync::watch;

use crate::{
    Approver, Audit, ByteSize, Continuation, Error, Grants, Hint, Id, OutputUse, PackageAccess,
    Packages, Policy, PolicyPatch, Result, Secrets, Template, TierName, Tools, Work,
};

/// A request to run something once. It dereferences to its settings, so `job.policy` is
/// `job.settings.policy`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Job {
    /// The code or command.
    pub work: Work,
    /// What the work may use, and what is reported about it.
    pub settings: JobSettings,
    /// Another host's attempt at the job, after which it starts on its Linux tier.
    pub continuation: Option<Arc<Continuation>>,
}

/// All of a job but its work. A session has one for all of its cells and commands.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct JobSettings {
    /// The id of the job's result. Without one, rung picks it.
    pub id: Option<Id>,
    /// Whose job it is. Jobs of two tenants never share a process.
    pub tenant: Arc<str>,
    /// The limits, the environment variables and the network rules.
    pub policy: Policy,
    /// The files that the working directory starts with, and the mounts.
    pub grants: Grants,
    /// What is installed first.
    pub packages: Packages,
    /// What a VM starts from, if not rung's own image.
    pub template: Option<Template>,
    /// The top-level Python modules that the work is expected to import, which a tier may have ready.
    /// The scheduler adds those that it finds in the source, and [`ANY_MODULE`](Self::ANY_MODULE).
    pub expected_imports: Vec<String>,

    /// The only tier to use. With `None`, work starts on the cheapest and climbs.
    pub tier: Option<TierName>,
    /// The Linux tier that work climbs to.
    pub native: TierName,
    /// The most memory that a session's climb may raise its limit to.
    pub most_memory: ByteSize,

    /// For anything but Python: the size of a terminal to run the work on, as that changes.
    pub terminal: Option<watch::Receiver<Window>>,
    /// Whether the work is given an input. If not, its standard input is `/dev/null`, and any
    /// [`Input`](crate::Input) is left unread.
    pub has_input: bool,
    /// Whether the input is shared with a prompt or a shell, and so must not be read ahead.
    pub shares_input: bool,
    /// What the caller does with the standard output and error.
    pub output: OutputUse,
    /// Whether to report the value of a last expression, which costs a call to `repr`.
    pub wants_value: bool,
    /// Whether to report what is displayed. If not, `display` prints text and no figure is drawn.
    pub wants_outputs: bool,

    /// The values of the secrets that the policy names.
    pub secrets: Secrets,
    /// Who is asked under [`ApprovalMode::Ask`](crate::ApprovalMode::Ask). Without an approver, every
    /// answer is no.
    pub approver: Option<Arc<dyn Approver>>,
    /// The audit log.
    pub audit: Option<Audit>,
    /// The host's functions that the code can call.
    pub tools: Option<Tools>,
}

impl Job {
    /// Makes a job with the default policy and no files.
    pub fn new(work: Work) -> Self {
        Self::with_settings(work, JobSettings::default())
    }

    /// Makes a job that runs `work` under `settings`.
    pub fn with_settings(work: Work, settings: JobSettings) -> Self {
        Self { work, settings, continuation: None }
    }
}

impl Deref for Job {
    type Target = JobSettings;

    fn deref(&self) -> &JobSettings {
        &self.settings
    }
}

impl DerefMut for Job {
    fn deref_mut(&mut self) -> &mut JobSettings {
        &mut self.settings
    }
}

impl Default for JobSettings {
    fn default() -> Self {
        Self {
            id: None,
            tenant: Arc::default(),
            policy: Policy::default(),
            grants: Grants::default(),
            packages: Packages::default(),
            template: None,
            expected_imports: Vec::new(),
            tier: None,
            native: TierName::Vm,
            most_memory: ByteSize(u64::MAX),
            terminal: None,
            has_input: true,
            shares_input: false,
            output: OutputUse::default(),
            wants_value: false,
            wants_outputs: false,
            secrets: Secrets::default(),
            approver: None,
            audit: None,
            tools: None,
        }
    }
}

impl JobSettings {
    /// Among the expected imports, says that the work imports modules that its source does not show.
    pub const ANY_MODULE: &str = "*";

    /// Applies `patch` to the [policy](Policy::apply), the tiers and the packages. Its template and
    /// its secrets' values are left to the caller.
    pub fn apply(&mut self, patch: &PolicyPatch) -> Result<()> {
        self.policy.apply(patch)?;
        if let Some(choice) = patch.tier {
            self.tier = choice.pinned();
        }
        self.native = patch.native.unwrap_or(self.native);
        self.packages.pip.extend_from_slice(&patch.pip);
        self.packages.npm.extend_from_slice(&patch.npm);
        self.packages.apt.extend_from_slice(&patch.apt);
        Ok(())
    }

    /// Refuses settings that no tier could honour.
    pub fn check(&self) -> Result<()> {
        if let Some(tools) = &self.tools {
            tools.check()?;
        }
        if self.policy.at_home && !self.grants.mounts().is_empty() {
            return Err(Error::denied("a job that works in its home cannot have mounts"));
        }
        self.policy.check()?;
        self.packages.check()?;
        if self.native == TierName::Wasm {
            return Err(Error::denied("a job cannot climb to the wasm tier"));
        }
        if self.policy.packages == PackageAccess::Deny && !self.packages.is_empty() {
            return Err(Error::denied(format!("the job may not install {}", self.packages))
                .hint(Hint::AllowDeclaredPackages));
        }
        Ok(())
    }

    /// Returns what sets up a sandbox whose image has the environment variables `image_env`. A
    /// sandbox that has a network needs [`JobContext::setup`](crate::JobContext::setup).
    pub fn setup(&self, image_env: &BTreeMap<String, String>) -> Setup {
        let mut env = image_env.clone();
        if self.terminal.is_some() {
            env.insert("TERM".into(), "xterm-256color".into());
        }
        if let Some(tools) = &self.tools {
            env.insert("RUNG_TOOLS".into(), tools.names.join(","));
        }
        Setup { mounts: self.mounts(), lazy_input: self.shares_input, ..self.policy.setup(&env) }
    }

    /// Returns the workspace's trees that have paths of their own.
    pub fn mounts(&self) -> Vec<Mount> {
        let home = || Mount { path: HOME.into(), root: NodeId::WORKSPACE, writable: true };
        self.grants.mounts().into_iter().chain(self.policy.at_home.then(home)).collect()
    }
}
