//! The hosts that a job may reach, and the secrets that are sent to them.

use std::collections::BTreeMap;
use std::fmt;
use std::os::unix::ffi::OsStringExt;

use rung_egress::{Rule, Secret, SecretGrant};
use serde::{Deserialize, Serialize};

use crate::{ByteSize, Error, Result};

/// What the proxy lets through. It holds no secret's value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Network {
    /// The allowlist.
    pub allow: Vec<Rule>,
    /// Each also allows its host.
    pub secrets: Vec<SecretGrant>,
    /// Requests and tunnels, refused ones too, over the job's or the session's whole life.
    pub max_requests: u64,
    /// Bytes sent and received, likewise.
    pub max_traffic: ByteSize,
}

impl Default for Network {
    fn default() -> Self {
        let (allow, secrets) = Default::default();
        Self { allow, secrets, max_requests: 10_000, max_traffic: ByteSize::mib(1024) }
    }
}

impl Network {
    /// Whether the proxy has to end TLS for some host.
    pub(crate) fn needs_authority(&self) -> bool {
        !self.secrets.is_empty() || self.allow.iter().any(Rule::needs_authority)
    }

    /// All that is allowed.
    pub(crate) fn rules(&self) -> Vec<Rule> {
        self.allow.iter().cloned().chain(self.secrets.iter().map(SecretGrant::rule)).collect()
    }
}

/// Where the values of a job's secrets come from. By default there are none.
#[derive(Clone, Default)]
pub struct Secrets {
    values: BTreeMap<String, Vec<u8>>,
    uses_env: bool,
}

impl Secrets {
    /// This process's variables. Whoever writes the policy can then send any of them anywhere.
    pub fn from_env() -> Self {
        Self { uses_env: true, ..Self::default() }
    }

    /// Gives `name` a value.
    pub fn insert(&mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) {
        self.values.insert(name.into(), value.into());
    }

    pub(crate) fn resolve(&self, grant: &SecretGrant) -> Result<Secret> {
        let name = grant.name();
        let from_env = || Some(std::env::var_os(name).filter(|_| self.uses_env)?.into_vec());
        let value = self.values.get(name).cloned().or_else(from_env).ok_or_else(|| {
            Error::denied(format!("the secret {name} has no value"))
                .hint(format!("set the variable {name} where rung runs"))
        })?;
        Secret::new(grant.clone(), &value).map_err(Error::refusal)
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.values.keys()).finish_non_exhaustive()
    }
}
