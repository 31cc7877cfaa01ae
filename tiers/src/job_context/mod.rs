//! What one job or session keeps from tier to tier: its network, approvals, tools and records.

mod activity;
mod apply;
mod approvals;
mod attempt_programs;
mod audit;
pub(crate) mod callers;
mod network;
mod records;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex};
use rung_egress::StoredPackages;
use rung_store::Data;
use rung_wire::{Caller, Setup};
use serde::{Deserialize, Serialize};

pub use self::activity::ActivityRecord;
pub use self::apply::journal;
use self::approvals::Approvals;
pub(crate) use self::attempt_programs::AttemptPrograms;
use self::audit::AuditTrail;
pub use self::audit::{Audit, AuditEntry};
pub use self::network::JobNetwork;
use self::network::NetworkHooks;
use self::records::Records;
use crate::tools::{Replay, ToolDispatcher};
use crate::{Config, Hint, Id, JobSettings, NewCalls, Result, ToolCalls};

/// The state of one job or session that outlasts its sandboxes. Clones share it, so a climb grants
/// nothing and resets no count.
#[derive(Clone)]
pub struct JobContext {
    parts: Arc<Parts>,
    /// The session's context whose work this is for, if it is for one.
    context: Option<Arc<str>>,
}

struct Parts {
    id: Id,
    is_one_run: bool,
    record: Arc<Records>,
    approvals: Arc<Approvals>,
    tools: Arc<ToolDispatcher>,
    network: JobNetwork,
    audit: Option<AuditTrail>,
    /// Has the journal of applied changes.
    data: Result<Data>,
    tier_states: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

/// What a session has used of its network and packages. Paused sessions store it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobUsage {
    /// The session's id in the audit log, or nothing.
    id: String,
    requests: u64,
    bytes: u64,
    /// Stored grants do not show whether a stream was the host's.
    has_host_files: bool,
    packages: StoredPackages,
}

impl JobUsage {
    /// Returns the usage of a fork, which has used what its parent has, and gets its own id.
    #[must_use]
    pub fn forked(self) -> Self {
        Self { id: String::new(), ..self }
    }
}

impl Default for JobContext {
    /// Returns a context for rung's own programs, with no network, tools or audit log.
    fn default() -> Self {
        Self::for_one_run(&JobSettings::default(), &Config::default())
    }
}

impl JobContext {
    /// Makes a session's context, which goes on from `usage`; a new session has the default.
    ///
    /// This reads the project's manifests, before any of the session's changes can reach the host.
    pub fn new(settings: &JobSettings, config: &Config, usage: JobUsage) -> Self {
        let id = usage.id.parse().unwrap_or_else(|_| Id::random());
        let job_context = Self::with_id(id, false, settings, config, usage);
        job_context.network().read_manifests();
        job_context
    }

    /// Makes the context of a job that runs once. Its changes reach the host only when it has ended,
    /// so the project's manifests are not read until it wants a package.
    pub fn for_one_run(settings: &JobSettings, config: &Config) -> Self {
        let id = settings.id.unwrap_or_else(Id::random);
        Self::with_id(id, true, settings, config, JobUsage::default())
    }

    /// Whether this is the context of a job that runs once, and not a session's.
    pub fn is_one_run(&self) -> bool {
        self.parts.is_one_run
    }

    fn with_id(
        id: Id,
        is_one_run: bool,
        settings: &JobSettings,
        config: &Config,
        usage: JobUsage,
    ) -> Self {
        let record = Arc::<Records>::default();
        let rules = settings.policy.approval.clone();
        let approvals = Arc::new(Approvals::new(rules, settings.approver.clone(), record.clone()));
        let tools = Arc::new(ToolDispatcher::new(settings.tools.clone()));
        let hooks = NetworkHooks::new(record.clone(), approvals.clone(), tools.clone());
        let parts = Parts {
            id,
            is_one_run,
            record,
            approvals,
            tools,
            network: JobNetwork::new(settings, config, usage, hooks),
            audit: settings.audit.clone().map(|audit| AuditTrail::new(audit, id)),
            data: config.data.clone(),
            tier_states: Mutex::default(),
        };
        Self { parts: parts.into(), context: None }
    }

    /// Returns the same job context for the work of the session's context `id`. Such work has a record
    /// and replayed tool calls of its own, for as long as it has an [`AuditEntry`].
    #[must_use]
    pub fn for_context(&self, id: &str) -> Self {
        Self { parts: self.parts.clone(), context: Some(id.into()) }
    }

    /// Refuses what no tier could honour, and what the policy forbids, whatever the cache holds.
    pub fn admit(&self, settings: &JobSettings) -> Result<()> {
        settings.check()?;
        self.network().admit(&settings.packages)
    }

    /// Returns the id of the job or session in the audit log.
    pub fn id(&self) -> Id {
        self.parts.id
    }

    /// Returns the job's access to hosts and packages.
    pub fn network(&self) -> &JobNetwork {
        &self.parts.network
    }

    /// Returns what a resumed or forked session goes on from.
    pub fn usage(&self) -> JobUsage {
        JobUsage { id: self.id().to_string(), ..self.network().usage() }
    }

    /// Returns the job's one value of type `T`, in which a tier keeps what every sandbox of the job
    /// must have alike, such as its installed packages.
    pub fn tier_state<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut states = self.parts.tier_states.lock();
        if let Some(state) = states.iter().find_map(|state| state.clone().downcast().ok()) {
            return state;
        }
        let state = Arc::<T>::default();
        states.push(state.clone());
        state
    }

    /// Returns why the gateway has refused or failed to get a package since the last call, if it
    /// has. pip shows either as a missing package.
    pub fn take_package_problem(&self) -> Option<Hint> {
        self.record().last_package_denial = None;
        self.network().take_package_problem()
    }

    /// Locks the record of what has happened since the last job or cell ended.
    pub fn record(&self) -> MappedMutexGuard<'_, ActivityRecord> {
        self.parts.record.lock_for(self.context.as_deref())
    }

    /// Returns the warnings that no earlier call has returned.
    pub(crate) fn new_warnings(&self) -> Vec<String> {
        self.parts.record.new_warnings(self.context.as_deref())
    }

    /// Returns how long the job has been kept waiting for approvals, the present one included.
    pub fn waited(&self) -> Duration {
        self.parts.approvals.waited()
    }

    /// Answers the job's next tool calls from `calls`, in place of calling the tools again.
    pub fn replay_tool_calls(&self, calls: ToolCalls, new_calls: NewCalls) {
        self.start_replay(Replay { calls, new_calls, open_call: None });
    }

    pub(crate) fn start_replay(&self, replay: Replay) {
        self.tools().replay(self.context.clone(), replay);
    }

    /// Drops the recorded answers that a rerun has not used, so that calls reach the tools again.
    pub fn end_replay(&self) {
        self.tools().end_replay(self.context.as_deref());
    }

    /// Returns who makes the tool calls that come on the stream of this work's sandbox.
    pub(crate) fn caller(&self) -> Option<Caller> {
        self.context.as_deref().map(|id| Caller::Context(id.into()))
    }

    pub(crate) fn has_tools(&self) -> bool {
        self.parts.tools.has_any()
    }

    pub(crate) fn tools(&self) -> &Arc<ToolDispatcher> {
        &self.parts.tools
    }

    /// Returns what sets up the job's Linux sandbox, on an image that has the environment variables
    /// `image_env`.
    pub fn setup(&self, settings: &JobSettings, image_env: &BTreeMap<String, String>) -> Setup {
        let authority = self.network().certificate_pem().into();
        Setup { authority, trace: self.parts.audit.is_some(), ..settings.setup(image_env) }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::OnceLock;

    use super::*;

    #[test]
    fn a_resumed_session_keeps_its_id_and_a_fork_gets_its_own() {
        let settings = JobSettings { id: Some(Id(1)), ..JobSettings::default() };
        let session = |usage| JobContext::new(&settings, &Config::default(), usage);
        let first = session(JobUsage::default());
        assert_eq!(session(first.usage()).id(), first.id());
        assert_ne!(session(first.usage().forked()).id(), first.id());
    }

    #[test]
    fn a_tier_finds_its_state_again_by_type() {
        let job_context = JobContext::default();
        job_context.tier_state::<OnceLock<u8>>().set(1).unwrap();
        assert_eq!(job_context.tier_state::<OnceLock<u16>>().get(), None);
        assert_eq!(job_context.clone().tier_state::<OnceLock<u8>>().get(), Some(&1));
    }
}
