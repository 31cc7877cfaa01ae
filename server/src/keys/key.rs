//! One key: what its jobs get unless they ask for something else, and its quotas.

use std::path::Path;
use std::time::Duration;

use rung_scheduler::{Audit, ByteSize, JobSettings, Policy, PolicyFile, TierName};
use serde::{Deserialize, Serialize};

use super::Environment;
use crate::buffers::Buffers;
use crate::{Error, Result};

const HOUR: Duration = Duration::from_secs(60 * 60);

/// Who is calling, and what they may have.
pub struct Key {
    /// The id that the key's sessions are kept under. It outlasts a rotation, and no later key has
    /// it.
    pub id: String,
    /// How much the key may have at once.
    pub quotas: Quotas,
    /// What a job gets unless its request says otherwise.
    pub(crate) defaults: JobSettings,
    pub(super) template: Option<String>,
    pub(super) ceiling: Policy,
    /// Whether the key may ask for any host, as the operator can.
    pub(super) is_trusted: bool,
    pub(crate) buffers: Buffers,
}

/// How much one key may have at once. Keys store it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Quotas {
    /// Jobs, and sessions that are at work. More wait in the queue.
    pub running: usize,
    /// Live sessions.
    pub sessions: usize,
    /// Paused sessions.
    pub paused: usize,
    /// What the key's jobs and sessions may take of the server's memory.
    pub memory: Option<ByteSize>,
}

impl Default for Quotas {
    fn default() -> Self {
        Self { running: 256, sessions: 4096, paused: 1024, memory: None }
    }
}

/// Returns the ceiling on each limit that a key's policy does not name.
fn usual_ceiling() -> Policy {
    let mut policy = Policy::default();
    policy.timeout = Some(HOUR);
    policy.lifetime = 7 * 24 * HOUR;
    policy.idle_timeout = 24 * HOUR;
    policy.memory = ByteSize::mib(4 << 10);
    policy.disk = ByteSize::mib(8 << 10);
    policy.max_output = ByteSize::mib(64);
    policy.pids = 1024;
    policy.cpus = 4;
    policy
}

impl Key {
    /// Makes a key whose jobs start from `defaults`, and may ask for no other hosts and no longer a
    /// timeout.
    pub fn new(id: &str, mut defaults: JobSettings) -> Self {
        let mut ceiling = usual_ceiling();
        let own = &defaults.policy;
        ceiling.timeout = own.timeout.or(ceiling.timeout);
        ceiling.memory = own.memory.max(ceiling.memory);
        ceiling.disk = own.disk.max(ceiling.disk);
        ceiling.pids = own.pids.max(ceiling.pids);
        ceiling.cpus = own.cpus.max(ceiling.cpus);
        ceiling.max_output = own.max_output.max(ceiling.max_output);
        ceiling.lifetime = own.lifetime.max(ceiling.lifetime);
        ceiling.idle_timeout = own.idle_timeout.max(ceiling.idle_timeout);
        defaults.tenant = id.into();
        defaults.wants_value = true;
        defaults.wants_outputs = true;
        Self {
            id: id.into(),
            quotas: Quotas::default(),
            defaults,
            template: None,
            ceiling,
            is_trusted: false,
            buffers: Buffers::default(),
        }
    }

    /// Returns this key with no ceiling but rung's own.
    #[must_use]
    pub fn trusted(mut self) -> Self {
        let ceiling = &mut self.ceiling;
        ceiling.timeout = Some(Policy::MAX_TIME);
        ceiling.lifetime = Policy::MAX_TIME;
        ceiling.idle_timeout = Policy::MAX_TIME;
        ceiling.memory = ByteSize(u64::MAX);
        ceiling.disk = ByteSize(u64::MAX);
        ceiling.max_output = ByteSize(u64::MAX);
        ceiling.pids = u32::MAX;
        ceiling.cpus = u8::MAX;
        self.is_trusted = true;
        self
    }

    /// Makes a key from the `text` of a policy file in `folder`. A limit that the file names is
    /// both the default and the ceiling. The values of its secrets come from `environment`.
    pub fn from_policy(
        id: &str,
        text: &str,
        folder: &Path,
        environment: &Environment,
    ) -> Result<Self> {
        let file = PolicyFile::parse(text, folder)?;
        if !file.files.is_empty() || !file.mounts.is_empty() || file.dir.or(file.out).is_some() {
            return Err(Error::denied("a key's policy cannot have file, dir, mount or out")
                .hint("a caller uploads its own files"));
        }
        let mut defaults = JobSettings::default();
        defaults.apply(&file.patch)?;
        for grant in &defaults.policy.network.secrets {
            if let Some(value) = environment.secret(grant.name()) {
                defaults.secrets.insert(grant.name(), value.to_vec());
            }
        }
        let audit_log = file.audit.or_else(|| environment.audit_log());
        defaults.audit = audit_log.as_deref().map(Audit::open).transpose()?;
        let mut ceiling = usual_ceiling();
        ceiling.apply(&file.patch)?;
        Ok(Self { ceiling, template: file.patch.template, ..Self::new(id, defaults) })
    }

    /// Returns what a job gets of each limit unless its request says otherwise.
    pub fn default_policy(&self) -> &Policy {
        &self.defaults.policy
    }

    /// Returns the highest tier that the key's work can reach.
    pub fn top_tier(&self) -> TierName {
        self.defaults.tier.unwrap_or(self.defaults.native)
    }

    /// Returns whether the key's work starts from a template, and not from rung's own image.
    pub fn has_template(&self) -> bool {
        self.template.is_some() || self.defaults.template.is_some()
    }

    /// Returns the most that the key may ask for each limit.
    pub fn ceiling(&self) -> &Policy {
        &self.ceiling
    }
}
