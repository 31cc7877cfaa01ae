//! The hosts that a job may reach, and the secrets that are sent to them.

use std::collections::BTreeMap;
use std::fmt;
use std::os::unix::ffi::OsStringExt;

use rung_egress::{Rule, Secret, SecretGrant};
use serde::{Deserialize, Serialize};

use super::refusal;
use crate::{ByteSize, Error, Hint, Result};

/// What the proxy lets through. It holds no secret's value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Network {
    /// The allowlist.
    pub allow: Vec<Rule>,
    /// The secrets that are sent for the job. Each also allows its host.
    pub secrets: Vec<SecretGrant>,
    /// Requests and tunnels, refused ones too, over the job's or the session's whole life.
    pub max_requests: u64,
    /// Bytes sent and received, over the job's or the session's whole life.
    pub max_traffic: ByteSize,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            allow: Vec::new(),
            secrets: Vec::new(),
            max_requests: 10_000,
            max_traffic: ByteSize::mib(1024),
        }
    }
}

impl Network {
    /// Whether the proxy has to end TLS for some host.
    pub(crate) fn needs_authority(&self) -> bool {
        !self.secrets.is_empty() || self.allow.iter().any(Rule::needs_authority)
    }

    /// Returns the allowlist, with the secrets' hosts.
    pub(crate) fn rules(&self) -> Vec<Rule> {
        self.allow.iter().cloned().chain(self.secrets.iter().map(SecretGrant::rule)).collect()
    }
}

/// The values that a job's secrets can have. By default there are none.
#[derive(Clone, Default)]
pub struct Secrets {
    values: BTreeMap<String, Vec<u8>>,
}

impl Secrets {
    /// Takes this process's environment variables as they are now. Whoever writes the policy can
    /// then send any of them anywhere.
    pub fn from_env() -> Self {
        let variables = std::env::vars_os();
        let values = variables
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_vec())));
        Self { values: values.collect() }
    }

    /// Sets the value of the secret `name`.
    pub fn insert(&mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) {
        self.values.insert(name.into(), value.into());
    }

    pub(crate) fn resolve(&self, grant: &SecretGrant) -> Result<Secret> {
        let name = grant.name();
        let value = self.values.get(name).ok_or_else(|| {
            Error::denied(format!("the secret {name} has no value"))
                .hint(Hint::operator(format!("set the variable {name} where rung runs")))
        })?;
        Secret::new(grant.clone(), value).map_err(refusal)
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}
