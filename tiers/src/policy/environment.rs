//! The environment variables that a job sees.

use std::collections::BTreeMap;

use rung_egress::Rule;
use rung_wire::layout::{AUTHORITY, CERTIFICATES, ENVIRONMENT, FORMER_HOME, HOME, HOSTNAME};

use super::{MAX_WORD, Policy};
use crate::{Error, Hint, Result};

/// How each client is told of the proxy's authority where that answers for more than registries,
/// whatever the image says. node adds to its own list; the others replace it.
const TRUST: [(&str, &str); 5] = [
    ("CURL_CA_BUNDLE", CERTIFICATES),
    ("GIT_SSL_CAINFO", CERTIFICATES),
    ("NODE_EXTRA_CA_CERTS", AUTHORITY),
    ("REQUESTS_CA_BUNDLE", CERTIFICATES),
    ("SSL_CERT_FILE", CERTIFICATES),
];

pub fn check(policy: &Policy) -> Result<()> {
    for (name, value) in &policy.env {
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(Error::denied(format!("{name:?} cannot be a variable's name and value")));
        } else if name.len() + 1 + value.len() > MAX_WORD {
            let message = format!("the variable {name} is over Linux's limit of 128K");
            return Err(Error::denied(message).hint(Hint::PassValueAsFile));
        } else if policy.network.secrets.iter().any(|secret| secret.name() == name) {
            return Err(Error::denied(format!("{name} is both a variable and a secret"))
                .hint(Hint::KeepSecretOutOfEnv));
        }
    }
    Ok(())
}

/// Returns a job's variables. Later ones replace earlier ones: the standard ones, the image's, the network's, the job's own.
pub fn of(policy: &Policy, image: &BTreeMap<String, String>) -> Vec<(String, String)> {
    let owned = |&(name, value): &(&str, &str)| (name.to_owned(), value.to_owned());
    let network = &policy.network;
    let trust = TRUST.iter().filter(|_| network.needs_authority()).map(owned);
    // A rule that names a loopback address is about the host's loopback, which only the proxy reaches.
    let bypass = [("NO_PROXY", HOSTNAME), ("no_proxy", HOSTNAME)];
    let is_hosts =
        network.rules().iter().chain(&policy.approval.ceiling_net).any(Rule::is_loopback_name);
    let bypass = bypass.iter().filter(|_| is_hosts).map(owned);
    let secrets =
        network.secrets.iter().map(|grant| (grant.name().to_owned(), grant.placeholder()));

    // The image's settings and caches stay out of the working directory.
    let home = [
        ("PWD".into(), HOME.into()),
        ("XDG_CACHE_HOME".into(), format!("{FORMER_HOME}/.cache")),
        ("XDG_CONFIG_HOME".into(), format!("{FORMER_HOME}/.config")),
    ];
    let home = home.into_iter().filter(|_| policy.at_home);

    let mut all: Vec<_> = ENVIRONMENT.iter().map(owned).collect();
    let more = image.clone().into_iter().chain(home).chain(trust).chain(bypass).chain(secrets);
    for variable in more.chain(policy.env.clone()) {
        all.retain(|(name, _)| *name != variable.0);
        all.push(variable);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(policy: &Policy, wanted: &str) -> Option<String> {
        of(policy, &BTreeMap::new())
            .into_iter()
            .find(|(name, _)| name == wanted)
            .map(|(_, value)| value)
    }

    #[test]
    fn only_a_rule_that_ends_tls_brings_the_authority_to_every_client() {
        let mut policy = Policy::default();
        policy.network.allow.push("example.com".parse().unwrap());
        assert_eq!(value(&policy, "GIT_SSL_CAINFO"), None);
        policy.network.allow.push("GET example.org".parse().unwrap());
        assert_eq!(value(&policy, "GIT_SSL_CAINFO").as_deref(), Some(CERTIFICATES));
    }

    #[test]
    fn granting_the_hosts_loopback_sends_it_to_the_proxy() {
        let mut policy = Policy::default();
        assert!(value(&policy, "no_proxy").unwrap().contains("127.0.0.1"));
        policy.network.allow.push("localhost:8080".parse().unwrap());
        assert_eq!(value(&policy, "no_proxy").as_deref(), Some(HOSTNAME));
    }
}
