//! Which secret may go to which host.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::hash::sha256;
use crate::net::{Rule, Target};

const MAX_NAME: usize = 128;

/// A grant of one secret to one host: `NAME@HOST[:PORT]`, where the host may be a wildcard. It
/// holds no value.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct SecretGrant {
    name: String,
    rule: Rule,
}

impl SecretGrant {
    /// Returns the name of the environment variable, on the host and in the job.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns what the job sees in place of the value. It depends on the name alone, and paused
    /// sessions hold it, so it must never change. All have one length, so none is a part of
    /// another.
    pub fn placeholder(&self) -> String {
        "rung-secret-".chars().chain(sha256(self.name.as_str()).chars().take(32)).collect()
    }

    /// Returns the rule for where the secret's value may go.
    pub fn rule(&self) -> Rule {
        self.rule.clone()
    }

    pub(crate) fn is_for(&self, target: &Target) -> bool {
        self.rule.names(target)
    }
}

impl FromStr for SecretGrant {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        // None of the text is shown, since a value may have been typed in it by mistake.
        let invalid = |problem: &str| {
            Failure::with_hint(
                format!("a secret's grant {problem}"),
                "write NAME@HOST[:PORT], such as API_KEY@api.example.com, with the value in the \
                 variable NAME",
            )
        };
        let (name, host) = text.split_once('@').ok_or_else(|| invalid("names no host"))?;
        let is_variable = name.len() <= MAX_NAME
            && name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_variable {
            return Err(invalid("does not start with a variable's name"));
        }
        let rule = Rule::parse(host).map_err(invalid)?;
        if rule.needs_authority() {
            return Err(invalid("takes no methods or path; give those in a rule for its host"));
        }
        Ok(Self { name: name.into(), rule })
    }
}

impl std::fmt::Display for SecretGrant {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}@{}", self.name, self.rule)
    }
}

impl TryFrom<String> for SecretGrant {
    type Error = Failure;

    fn try_from(text: String) -> Result<Self, Failure> {
        text.parse()
    }
}

impl From<SecretGrant> for String {
    fn from(grant: SecretGrant) -> Self {
        grant.to_string()
    }
}
