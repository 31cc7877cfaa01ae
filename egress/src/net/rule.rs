//! One entry of a job's allowlist.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::path;
use super::target::{HTTP_PORT, HTTPS_PORT, Host, Target, split_port};
use crate::failure::{Failure, sanitize};
use crate::glob;

const METHODS: [&str; 8] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY"];

/// `[METHODS ]HOST[:PORT][/PATH]`, such as `example.com`, `*.example.com`, `[::1]:8080` or
/// `GET,HEAD api.example.com/repos/*`. Without a port it grants 80 and 443.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rule {
    /// The allowed methods. Empty means any.
    methods: BTreeSet<&'static str>,
    hosts: Hosts,
    port: Option<u16>,
    path: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Hosts {
    One(Host),
    /// The names that end with this, which starts with a dot.
    Below(String),
}

impl Hosts {
    fn parse(text: &str) -> Option<Self> {
        match text.strip_prefix("*.").map(Host::parse) {
            None => Host::parse(text).map(Self::One),
            Some(Some(Host::Address(_)) | None) => None,
            Some(Some(name)) => Some(Self::Below(format!(".{name}"))),
        }
    }

    fn include(&self, host: &Host) -> bool {
        match (self, host) {
            (Self::One(Host::Localhost), host) => host.is_loopback(),
            (Self::One(own), host) => own == host,
            (Self::Below(end), Host::Name(name)) => name.ends_with(end),
            (Self::Below(_), _) => false,
        }
    }
}

impl Rule {
    /// Whether this rule grants all that `other` does.
    pub fn covers(&self, other: &Rule) -> bool {
        let hosts = match (&self.hosts, &other.hosts) {
            (own, Hosts::One(host)) => own.include(host),
            (Hosts::Below(own), Hosts::Below(end)) => end.ends_with(own),
            (Hosts::One(_), Hosts::Below(_)) => false,
        };
        let ports = other.port.map_or(self.port.is_none(), |port| self.has_port(port));
        let methods = self.methods.is_empty()
            || (!other.methods.is_empty() && other.methods.is_subset(&self.methods));
        // The other path is read as text, so a star in it can only be matched by a star.
        let paths = self
            .path
            .as_ref()
            .is_none_or(|own| other.path.as_ref().is_some_and(|other| glob::matches(own, other)));
        hosts && ports && methods && paths
    }

    /// Whether the rule has methods or a path, which the proxy can see only by ending TLS.
    pub fn needs_authority(&self) -> bool {
        !self.methods.is_empty() || self.path.is_some()
    }

    /// Whether the rule's host is `localhost`, `127.0.0.1` or `::1`.
    pub fn is_loopback_name(&self) -> bool {
        matches!(
            self.hosts,
            Hosts::One(
                Host::Localhost
                    | Host::Address(
                        IpAddr::V4(Ipv4Addr::LOCALHOST) | IpAddr::V6(Ipv6Addr::LOCALHOST)
                    )
            )
        )
    }

    pub(super) fn only(target: &Target) -> Self {
        let hosts = Hosts::One(target.host.clone());
        Self { methods: BTreeSet::new(), hosts, port: Some(target.port), path: None }
    }

    fn has_port(&self, port: u16) -> bool {
        self.port.map_or(matches!(port, HTTP_PORT | HTTPS_PORT), |own| own == port)
    }

    /// Whether the rule is about the host and port of `target`.
    pub(crate) fn names(&self, target: &Target) -> bool {
        self.has_port(target.port) && self.hosts.include(&target.host)
    }

    /// Whether the rule allows a request. A `method` of `None` stands for a connection on which
    /// anything can be sent, whatever opened it.
    pub(super) fn allows(&self, method: Option<&str>, path: &str) -> bool {
        (self.methods.is_empty() || method.is_some_and(|method| self.methods.contains(method)))
            && self.path.as_ref().is_none_or(|own| path::is_plain(path) && glob::matches(own, path))
    }

    /// Parses a rule. An error completes the phrase "the rule".
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains("://") {
            return Err("has a scheme; leave out http:// or https://");
        }
        let (methods, rest) = match text.trim().rsplit_once(' ') {
            Some((methods, rest)) => {
                (methods.split(',').map(method).collect::<Result<_, _>>()?, rest)
            }
            None => (BTreeSet::new(), text.trim()),
        };
        let (place, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        if place.parse::<Ipv6Addr>().is_ok() {
            return Err("needs brackets round its IPv6 address");
        }
        let (hosts, port) = split_port(place).ok_or("has a port that is not from 1 to 65535")?;
        let hosts = Hosts::parse(hosts).ok_or("has no valid name, *.name or address")?;
        let is_mask = path.strip_prefix('/').is_some_and(|bits| bits.parse::<u8>().is_ok());
        if is_mask && port.is_none() && matches!(hosts, Hosts::One(Host::Address(_))) {
            return Err("is a range of addresses; grant each one");
        }
        if !path.is_empty() && !path::is_plain(path) {
            return Err(
                "has a path with a query, or with a part that servers read in different ways",
            );
        }
        Ok(Self { methods, hosts, port, path: (!path.is_empty()).then(|| path.into()) })
    }
}

fn method(text: &str) -> Result<&'static str, &'static str> {
    let known = METHODS.into_iter().find(|known| known.eq_ignore_ascii_case(text.trim()));
    known.ok_or("has a method other than GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS or QUERY")
}

impl FromStr for Rule {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        Self::parse(text).map_err(|problem| {
            Failure::with_hint(
                format!("the network rule `{}` {problem}", sanitize(text)),
                "write [METHODS ]HOST[:PORT][/PATH], such as *.example.com or \
                 'GET api.example.com/repos/*'",
            )
        })
    }
}

impl Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.methods.is_empty() {
            let methods = METHODS.into_iter().filter(|method| self.methods.contains(method));
            write!(formatter, "{} ", methods.collect::<Vec<_>>().join(","))?;
        }
        match &self.hosts {
            Hosts::One(host) => write!(formatter, "{host}")?,
            Hosts::Below(end) => write!(formatter, "*{end}")?,
        }
        if let Some(port) = self.port {
            write!(formatter, ":{port}")?;
        }
        formatter.write_str(self.path.as_deref().unwrap_or_default())
    }
}

impl TryFrom<String> for Rule {
    type Error = Failure;

    fn try_from(text: String) -> Result<Self, Failure> {
        text.parse()
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}
