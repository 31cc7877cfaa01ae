//! What a request may ask for under its key, and the settings that it then gets.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use rung_api::{
    ApprovalMode, Hint, LimitValue, PackageAccess, PolicyPatch, Secret, TierChoice, TierName,
};
use rung_scheduler::{JobSettings, Policy, Question, Rule, SecretGrant};

use crate::{Error, Key, Result, errors};

/// The entries in each list of a request's policy, and the bytes in all of them. A session keeps
/// several copies, and each package's name is compared with many.
const MAX_LIST: usize = 256;
const MAX_POLICY: usize = 128 << 10;

impl Key {
    /// Returns the settings that a request asks for, without its [template](Self::template).
    pub(crate) fn settings(&self, asked: &PolicyPatch) -> Result<JobSettings> {
        check_size(asked)?;
        let mut settings = self.defaults.clone();
        settings.tier = self.tier(asked.tier)?;
        set_network(&mut settings.policy, asked)?;
        self.add_secrets(&mut settings, &asked.secrets)?;
        settings.apply(&PolicyPatch { tier: None, allow_net: None, ..asked.clone() })?;
        settings.check()?;
        self.check(&settings.policy)?;
        Ok(settings)
    }

    /// Returns the tier that a request's job is pinned to.
    fn tier(&self, asked: Option<TierChoice>) -> Result<Option<TierName>> {
        let own = self.defaults.tier;
        let tier = match asked.and_then(TierChoice::pinned) {
            None => return Ok(own),
            Some(TierName::Wasm) => TierName::Wasm,
            // A request's `vm` means the key's Linux tier.
            Some(_) => own.filter(|own| *own != TierName::Wasm).unwrap_or(self.defaults.native),
        };
        match own {
            Some(own) if own != tier => {
                Err(errors::forbidden(format!("the key may use only the {own} tier")))
            }
            _ => Ok(Some(tier)),
        }
    }

    /// Returns the name of the template that a request's job starts from.
    pub(crate) fn template(&self, asked: &PolicyPatch) -> Option<String> {
        asked.template.as_ref().or(self.template.as_ref()).cloned()
    }

    /// Returns whether a request's job has any host, or could be granted one.
    pub(crate) fn may_use_network(&self, asked: &PolicyPatch) -> bool {
        let mut policy = self.defaults.policy.clone();
        set_network(&mut policy, asked).is_ok()
            && !(policy.network.allow.is_empty()
                && policy.network.secrets.is_empty()
                && asked.secrets.is_empty()
                && policy.approval.mode == ApprovalMode::Strict)
    }

    /// Adds each secret's value to `settings`, and its grant if that is missing.
    pub(crate) fn add_secrets(&self, settings: &mut JobSettings, secrets: &[Secret]) -> Result<()> {
        for Secret { name, host, value } in secrets {
            if self.has_secret(name) {
                return Err(secret_is_taken(name));
            }
            let grant: SecretGrant = parse_field("secrets", &format!("{name}@{host}"))?;
            if !settings.policy.network.secrets.contains(&grant) {
                settings.policy.network.secrets.push(grant);
            }
            settings.secrets.insert(name, value.as_str());
        }
        Ok(())
    }

    pub(crate) fn has_secret(&self, name: &str) -> bool {
        self.defaults.policy.network.secrets.iter().any(|grant| grant.name() == name)
    }

    /// Refuses a policy that is above the ceiling.
    pub(crate) fn check(&self, policy: &Policy) -> Result<()> {
        self.check_limits(policy)?;
        self.check_packages(policy.packages)?;
        self.check_hosts(policy)
    }

    fn check_limits(&self, policy: &Policy) -> Result<()> {
        let ceiling = &self.ceiling;
        let cpu_time = |policy: &Policy| policy.cpu_time.unwrap_or(Duration::MAX);
        self.check_timeout(policy.timeout)?;
        at_most("cpu_time", cpu_time(policy), cpu_time(&self.defaults.policy))?;
        at_most("lifetime", policy.lifetime, ceiling.lifetime)?;
        at_most("idle_timeout", policy.idle_timeout, ceiling.idle_timeout)?;
        at_most("memory", policy.memory, ceiling.memory)?;
        at_most("disk", policy.disk, ceiling.disk)?;
        at_most("max_output", policy.max_output, ceiling.max_output)?;
        at_most("pids", policy.pids, ceiling.pids)?;
        at_most("cpus", policy.cpus, ceiling.cpus)
    }

    pub(crate) fn check_timeout(&self, timeout: Option<Duration>) -> Result<()> {
        let most = self.ceiling.timeout.unwrap_or(Duration::MAX);
        at_most("timeout", timeout.unwrap_or_default(), most)
    }

    fn check_packages(&self, access: PackageAccess) -> Result<()> {
        let has_host_files = self.defaults.grants.has_host_files();
        let rank = |access: PackageAccess| match access.resolve(has_host_files) {
            PackageAccess::Deny => 0,
            PackageAccess::Declared => 1,
            PackageAccess::Known => 2,
            PackageAccess::Allow | PackageAccess::Auto => 3,
        };
        if rank(access) > rank(self.defaults.policy.packages) {
            return Err(errors::forbidden("the key may not install so freely"));
        }
        Ok(())
    }

    fn check_hosts(&self, policy: &Policy) -> Result<()> {
        let own_secrets = &self.defaults.policy.network.secrets;
        let new_secrets =
            policy.network.secrets.iter().filter(|grant| !own_secrets.contains(grant));
        // The operator's value would go to the caller's host.
        if let Some(grant) = new_secrets.clone().find(|grant| self.has_secret(grant.name())) {
            return Err(secret_is_taken(grant.name()));
        }
        let mut rules =
            policy.network.allow.iter().cloned().chain(new_secrets.map(SecretGrant::rule));
        let Some(rule) = rules.find(|rule| !self.may_reach(rule)) else { return Ok(()) };
        let hint = "the operator can add it to allow-net or ceiling-net in the key's policy";
        Err(errors::forbidden(format!("the key may not reach {rule}")).hint(Hint::operator(hint)))
    }

    fn may_reach(&self, rule: &Rule) -> bool {
        let Policy { network, approval, .. } = &self.defaults.policy;
        self.is_trusted
            || network.allow.iter().chain(&approval.ceiling_net).any(|own| own.covers(rule))
    }

    /// Returns whether a question may be put to the caller, who could otherwise grant itself
    /// anything.
    pub(crate) fn may_be_asked(&self, question: &Question) -> bool {
        let JobSettings { policy, grants, .. } = &self.defaults;
        match question {
            _ if policy.approval.mode == ApprovalMode::Ask => true,
            Question::Connect(rule) => self.may_reach(rule),
            Question::Install(..) => {
                policy.packages.resolve(grants.has_host_files()) == PackageAccess::Allow
                    || (policy.approval.mode == ApprovalMode::Auto
                        && !policy.approval.ceiling_packages.is_empty())
            }
            _ => false,
        }
    }
}

/// Refuses a request's policy whose lists are too long.
pub fn check_size(asked: &PolicyPatch) -> Result<()> {
    let lists = [&asked.pip, &asked.npm, &asked.apt].into_iter().chain(&asked.allow_net);
    let secrets =
        asked.secrets.iter().flat_map(|secret| [&secret.name, &secret.host, &secret.value]);
    let variables = asked.env.iter().flat_map(|(name, value)| [name, value]);
    let texts = lists.clone().flatten().chain(secrets).chain(variables);
    let bytes: usize = texts.map(|text| text.len() + size_of::<String>()).sum();
    let longest = lists.map(Vec::len).fold(asked.secrets.len(), usize::max);
    if longest > MAX_LIST || bytes > MAX_POLICY {
        return Err(errors::too_large(
            "a policy can have 256 entries in each list, and 128K in all",
        ));
    }
    Ok(())
}

fn secret_is_taken(name: &str) -> Error {
    errors::forbidden(format!("the secret {name} is the operator's")).hint("use another name")
}

/// Applies a request's `approve`, and its `allow_net`, which replaces the key's hosts.
fn set_network(policy: &mut Policy, asked: &PolicyPatch) -> Result<()> {
    let Policy { network, approval, .. } = policy;
    approval.mode = asked.approve.unwrap_or(approval.mode);
    let Some(rules) = &asked.allow_net else { return Ok(()) };
    network.allow =
        rules.iter().map(|rule| parse_field("allow_net", rule)).collect::<Result<_>>()?;
    // Neither a secret nor an automatic approval may open what the caller has closed.
    network.secrets.retain(|grant| network.allow.iter().any(|rule| rule.covers(&grant.rule())));
    if approval.mode == ApprovalMode::Auto {
        approval.ceiling_net.clear();
    }
    Ok(())
}

fn parse_field<T: FromStr<Err: Display>>(field: &str, text: &str) -> Result<T> {
    text.parse().map_err(|why| Error::denied(format!("{field}: {why}")))
}

fn at_most<T: PartialOrd + Into<LimitValue>>(name: &str, value: T, most: T) -> Result<()> {
    if value <= most {
        return Ok(());
    }
    let value: LimitValue = value.into();
    let most: LimitValue = most.into();
    Err(errors::forbidden(format!("{name} of {value} is over the key's ceiling of {most}")))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::{Environment, http_status};

    const POLICY: &str = r#"
        memory = "256M"
        packages = "declared"
        tier = "wasm"
        allow-net = "GET a.example/docs/*"
        ceiling-net = "*.b.example"
        secret = "TOKEN@c.example"
    "#;

    fn job(key: &Key, settings: &str) -> Result<JobSettings> {
        key.settings(&serde_json::from_str(settings).unwrap())
    }

    #[test]
    fn nothing_above_the_ceiling_is_granted() {
        let key = Key::from_policy("k", POLICY, Path::new(""), &Environment::default()).unwrap();
        for (settings, status) in [
            (r#"{"memory": "256M", "timeout": 3600, "packages": "deny", "tier": "auto"}"#, 200),
            (r#"{"allow_net": ["GET a.example/docs/x", "x.b.example"]}"#, 200),
            (r#"{"secrets": [{"name": "A", "host": "x.b.example", "value": "v"}]}"#, 200),
            (r#"{"memory": "257M"}"#, 403),
            (r#"{"timeout": "61m"}"#, 403),
            (r#"{"packages": "allow"}"#, 403),
            (r#"{"tier": "vm"}"#, 403),
            (r#"{"allow_net": ["a.example"]}"#, 403),
            (r#"{"allow_net": ["c.example"]}"#, 403),
            (r#"{"secrets": [{"name": "A", "host": "d.example", "value": "v"}]}"#, 403),
            (r#"{"secrets": [{"name": "TOKEN", "host": "x.b.example", "value": "v"}]}"#, 403),
            (r#"{"secrets": [{"name": "TOKEN", "host": "c.example", "value": "v"}]}"#, 403),
            (&serde_json::json!({"pip": vec!["a"; 257]}).to_string(), 413),
            (r#"{"allow_net": ["not a host"]}"#, 400),
            (r#"{"memory": 1}"#, 400),
        ] {
            let seen =
                job(&key, settings).map_or_else(|error| http_status(&error).as_u16(), |_| 200);
            assert_eq!(seen, status, "{settings}");
        }
        let closed = job(&key, r#"{"allow_net": []}"#).unwrap().policy.network;
        assert!(closed.allow.is_empty() && closed.secrets.is_empty());
    }

    #[test]
    fn a_caller_cannot_lift_the_limit_on_packages() {
        for (policy, status) in [("", 200), ("packages = 'known'", 403)] {
            let key =
                Key::from_policy("k", policy, Path::new(""), &Environment::default()).unwrap();
            let asked = job(&key, r#"{"packages": "allow"}"#);
            assert_eq!(asked.map_or_else(|error| http_status(&error).as_u16(), |_| 200), status);
        }
    }

    #[test]
    fn a_caller_is_asked_only_what_its_key_could_have() {
        let key = Key::from_policy("k", POLICY, Path::new(""), &Environment::default()).unwrap();
        let connect = |host: &str| key.may_be_asked(&Question::Connect(host.parse().unwrap()));
        assert_eq!(
            ["x.b.example:443", "a.example:443", "localhost:80"].map(connect),
            [true, false, false]
        );
        assert!(
            !key.may_be_asked(&Question::Install(rung_scheduler::Ecosystem::Pip, "six".into()))
        );
    }
}
