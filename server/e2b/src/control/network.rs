//! E2B's network settings, as rung's allowlist.

use axum::body::Body;
use axum::extract::Path;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Caller;
use crate::failure::{Failure, Result};
use crate::input::json;

pub const EVERYTHING: &str = "0.0.0.0/0";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Network {
    pub allow_public_traffic: Option<bool>,
    mask_request_host: Option<String>,
    #[serde(rename = "allow_internet_access")]
    pub allow_internet_access: Option<bool>,
    allow_out: Option<Vec<String>>,
    deny_out: Option<Vec<String>>,
    expose_localhost_ports: Option<bool>,
    egress_proxy: Option<Value>,
    https_ports: Option<Vec<u16>>,
    rules: Option<Map<String, Value>>,
}

impl Network {
    /// Returns the hosts to allow, or `None` for the key's own. An allowlist cannot leave out single
    /// addresses, so any denial denies all that is not listed.
    pub fn allowlist(&self) -> Result<Option<Vec<String>>> {
        self.check()?;
        let allowed = self.allow_out.iter().flatten().map(|destination| host(destination));
        let allowed = allowed.collect::<Result<Vec<_>>>()?;
        let denies = self.deny_out.iter().flatten().next().is_some();
        let is_closed = denies || self.allow_internet_access == Some(false);
        Ok((is_closed || !allowed.is_empty()).then_some(allowed))
    }

    fn check(&self) -> Result<()> {
        let has_rules = self.rules.as_ref().is_some_and(|rules| !rules.is_empty());
        let asked = [
            (has_rules, "network rules that add headers: give the key's policy a `secret`"),
            (self.mask_request_host.is_some(), "a host mask: a server gets `localhost:PORT`"),
            (self.egress_proxy.is_some(), "an egress proxy for one sandbox"),
            (self.https_ports.iter().flatten().next().is_some(), "ports that serve HTTPS"),
            (self.expose_localhost_ports == Some(false), "hiding a sandbox's loopback ports"),
        ];
        match asked.iter().find(|(is_asked, _)| *is_asked) {
            Some((_, what)) => Err(Failure::unsupported(what)),
            None => Ok(()),
        }
    }
}

/// Returns the host of one destination. A range is refused, since rung would read its length as a path.
fn host(destination: &str) -> Result<String> {
    match destination.split_once('/') {
        None => Ok(destination.into()),
        Some((address, "32")) if !address.contains(':') => Ok(address.into()),
        Some(_) => {
            Err(Failure::unsupported(format!("the range {destination}: list names or addresses")))
        }
    }
}

pub async fn update(caller: Caller, Path(id): Path<String>, body: Body) -> Result<StatusCode> {
    let sandbox = caller.find(&id).await?;
    if json::<Network>(body).await?.allowlist()? == sandbox.record.allow_out {
        return Ok(StatusCode::NO_CONTENT);
    }
    Err(Failure::unsupported("changing a sandbox's network: set it when you create the sandbox"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::parse;

    #[test]
    fn a_denial_never_leaves_more_open_than_was_listed() {
        let allowlist = |text: &str| parse::<Network>(text.as_bytes()).unwrap().allowlist();
        assert_eq!(allowlist("{}").unwrap(), None);
        assert_eq!(allowlist(r#"{"denyOut": ["192.0.2.1"]}"#).unwrap(), Some(vec![]));
        assert_eq!(allowlist(r#"{"allow_internet_access": false}"#).unwrap(), Some(vec![]));
        let listed = allowlist(r#"{"allowOut": ["192.0.2.1/32", "*.example.com"]}"#).unwrap();
        assert_eq!(listed.unwrap(), ["192.0.2.1", "*.example.com"]);
        assert!(allowlist(r#"{"allowOut": ["192.0.2.0/24"]}"#).is_err());
    }
}
