//! Changes to a policy, as the command's options, a policy file or a request ask for them.

mod request;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::request::{Access, Approve, Tier, read};
pub use self::request::{Secret, Size, Time};
use crate::{ByteSize, TierName};

/// Settings that change a policy. Each is named as in a policy file, and one that is left out stays
/// as it was: in a request, that is the key's own.
// `Deserialize` and the schema are a request's `policy`. The fields that they skip are those that
// only the operator may set, so a request that names one is refused.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Policy)]
pub struct PolicyPatch {
    /// Where to run. A named tier never climbs.
    #[serde(default, deserialize_with = "read::<Tier, _, _>")]
    #[schema(value_type = Option<Tier>)]
    pub tier: Option<TierChoice>,
    /// The wall time of the job, or of each cell and foreground command.
    #[serde(default, deserialize_with = "read::<Time, _, _>")]
    #[schema(value_type = Option<Time>)]
    pub timeout: Option<Duration>,
    /// The processor time of the job, or of each cell and foreground command.
    #[serde(default, deserialize_with = "read::<Time, _, _>")]
    #[schema(value_type = Option<Time>)]
    pub cpu_time: Option<Duration>,
    /// How long a session lasts, from when it is started or resumed.
    #[serde(default, deserialize_with = "read::<Time, _, _>")]
    #[schema(value_type = Option<Time>)]
    pub lifetime: Option<Duration>,
    /// How long a session waits for its next request.
    #[serde(default, deserialize_with = "read::<Time, _, _>")]
    #[schema(value_type = Option<Time>)]
    pub idle_timeout: Option<Duration>,
    /// The job's own memory.
    #[serde(default, deserialize_with = "read::<Size, _, _>")]
    #[schema(value_type = Option<Size>)]
    pub memory: Option<ByteSize>,
    /// What the job may write to files.
    #[serde(default, deserialize_with = "read::<Size, _, _>")]
    #[schema(value_type = Option<Size>)]
    pub disk: Option<ByteSize>,
    /// What is kept of each output stream.
    #[serde(default, deserialize_with = "read::<Size, _, _>")]
    #[schema(value_type = Option<Size>)]
    pub max_output: Option<ByteSize>,
    /// The job's processes and threads.
    pub pids: Option<u32>,
    /// The processors of the job's VM.
    pub cpus: Option<u8>,
    /// The job's environment variables.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Python packages to install first.
    #[serde(default)]
    pub pip: Vec<String>,
    /// npm packages to install first.
    #[serde(default)]
    pub npm: Vec<String>,
    /// Debian packages to install first.
    #[serde(default)]
    pub apt: Vec<String>,
    /// The name of a template to start from.
    pub template: Option<String>,
    /// What the job may install.
    #[serde(default, deserialize_with = "read::<Access, _, _>")]
    #[schema(value_type = Option<Access>)]
    pub packages: Option<PackageAccess>,
    /// The hosts that the job may reach. In a request, they replace those that the key grants.
    pub allow_net: Option<Vec<String>>,
    /// Values that the job never sees, and that are sent for it.
    #[serde(default)]
    pub secrets: Vec<Secret>,
    /// Whether a new host or package is refused, or put to the caller.
    #[serde(default, deserialize_with = "read::<Approve, _, _>")]
    #[schema(value_type = Option<Approve>)]
    pub approve: Option<ApprovalMode>,

    /// The Linux tier that work climbs to.
    #[serde(skip)]
    pub native: Option<TierName>,
    /// Whether to refuse emulation where there is no KVM.
    #[serde(skip)]
    pub require_kvm: Option<bool>,
    /// The files, folders and links that the job may make.
    #[serde(skip)]
    pub inodes: Option<u64>,
    /// The descriptors of each of the job's processes.
    #[serde(skip)]
    pub open_files: Option<u32>,
    /// Secrets whose values are the operator's environment variables, each as `NAME@HOST`.
    #[serde(skip)]
    pub secret_grants: Vec<String>,
    /// The requests and tunnels through the proxy.
    #[serde(skip)]
    pub max_requests: Option<u64>,
    /// The bytes through the proxy.
    #[serde(skip)]
    pub max_traffic: Option<ByteSize>,
    /// Patterns of the only packages that are served.
    #[serde(skip)]
    pub allow_package: Vec<String>,
    /// Patterns of packages that are never served.
    #[serde(skip)]
    pub deny_package: Vec<String>,
    /// The age below which a release is left out.
    #[serde(skip)]
    pub min_release_age: Option<Duration>,
    /// The hosts that approval may grant.
    #[serde(skip)]
    pub ceiling_net: Vec<String>,
    /// Patterns of the packages that approval may grant.
    #[serde(skip)]
    pub ceiling_package: Vec<String>,
}

impl PolicyPatch {
    /// Returns this patch followed by `later`, whose lists add to these and whose other settings
    /// replace these.
    #[must_use]
    pub fn followed_by(mut self, later: Self) -> Self {
        self.env.extend(later.env);
        Self {
            tier: later.tier.or(self.tier),
            timeout: later.timeout.or(self.timeout),
            cpu_time: later.cpu_time.or(self.cpu_time),
            lifetime: later.lifetime.or(self.lifetime),
            idle_timeout: later.idle_timeout.or(self.idle_timeout),
            memory: later.memory.or(self.memory),
            disk: later.disk.or(self.disk),
            max_output: later.max_output.or(self.max_output),
            pids: later.pids.or(self.pids),
            cpus: later.cpus.or(self.cpus),
            env: self.env,
            pip: joined(self.pip, later.pip),
            npm: joined(self.npm, later.npm),
            apt: joined(self.apt, later.apt),
            template: later.template.or(self.template),
            packages: later.packages.or(self.packages),
            allow_net: self.allow_net.into_iter().chain(later.allow_net).reduce(joined),
            secrets: joined(self.secrets, later.secrets),
            approve: later.approve.or(self.approve),
            native: later.native.or(self.native),
            require_kvm: later.require_kvm.or(self.require_kvm),
            inodes: later.inodes.or(self.inodes),
            open_files: later.open_files.or(self.open_files),
            secret_grants: joined(self.secret_grants, later.secret_grants),
            max_requests: later.max_requests.or(self.max_requests),
            max_traffic: later.max_traffic.or(self.max_traffic),
            allow_package: joined(self.allow_package, later.allow_package),
            deny_package: joined(self.deny_package, later.deny_package),
            min_release_age: later.min_release_age.or(self.min_release_age),
            ceiling_net: joined(self.ceiling_net, later.ceiling_net),
            ceiling_package: joined(self.ceiling_package, later.ceiling_package),
        }
    }
}

fn joined<T>(mut first: Vec<T>, second: Vec<T>) -> Vec<T> {
    first.extend(second);
    first
}

/// Where a job runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TierChoice {
    /// On the cheapest tier, and from there on whichever the job needs.
    Auto,
    /// Only on this tier.
    Pinned(TierName),
}

impl TierChoice {
    /// Returns the tier that the job is pinned to.
    pub fn pinned(self) -> Option<TierName> {
        match self {
            Self::Auto => None,
            Self::Pinned(tier) => Some(tier),
        }
    }
}

/// What the package gateway serves to a job. Paused sessions store this name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PackageAccess {
    /// [`Known`](Self::Known) if the job is granted any of the host's files, else [`Allow`](Self::Allow).
    #[default]
    Auto,
    /// The declared packages, and whatever the job installs by itself.
    Allow,
    /// The declared packages, well-known ones, those that the project's manifests named before the
    /// job ran, and what all these depend on.
    Known,
    /// Only the declared packages.
    Declared,
    /// Nothing.
    Deny,
}

impl PackageAccess {
    /// Returns the access of a job that has the host's files, or has none. It is never `Auto`.
    #[must_use]
    pub fn resolve(self, has_host_files: bool) -> Self {
        match self {
            Self::Auto if has_host_files => Self::Known,
            Self::Auto => Self::Allow,
            other => other,
        }
    }
}

/// Who decides when a job wants more than it was granted. Paused sessions store this name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ApprovalMode {
    /// The job has what it was granted, and never more.
    #[default]
    Strict,
    /// The job's approver decides.
    Ask,
    /// All that is under the ceiling is granted.
    Auto,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_request_takes_numbers_or_text() {
        let asked = json!({"timeout": 1.5, "memory": "1G", "disk": null, "tier": "vm"});
        let expected = PolicyPatch {
            timeout: Some(Duration::from_millis(1500)),
            memory: Some(ByteSize::mib(1024)),
            tier: Some(TierChoice::Pinned(TierName::Vm)),
            ..PolicyPatch::default()
        };
        assert_eq!(serde_json::from_value::<PolicyPatch>(asked).unwrap(), expected);
    }

    #[test]
    fn a_request_cannot_set_what_is_the_operators() {
        for asked in [
            json!({"native": "process"}),
            json!({"tier": "process"}),
            json!({"approve": "auto"}),
            json!({"packages": "auto"}),
            json!({"inodes": 1}),
            json!({"secret_grants": ["HOME@example.com"]}),
            json!({"ceiling_net": ["example.com"]}),
        ] {
            assert!(serde_json::from_value::<PolicyPatch>(asked.clone()).is_err(), "{asked}");
        }
    }

    #[test]
    fn a_later_patch_adds_to_lists_and_replaces_the_rest() {
        let patch = |value| serde_json::from_value::<PolicyPatch>(value).unwrap();
        let first = patch(json!({"pids": 1, "cpus": 2, "allow_net": ["a"], "env": {"A": "1"}}));
        let later = patch(json!({"pids": 3, "allow_net": ["b"], "env": {"A": "2"}}));
        let both = patch(json!({"pids": 3, "cpus": 2, "allow_net": ["a", "b"], "env": {"A": "2"}}));
        assert_eq!(first.followed_by(later), both);
    }
}
