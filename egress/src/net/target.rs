//! Hosts and ports, in one spelling each.

use std::fmt::{self, Display};
use std::net::IpAddr;

use hyper::Uri;
use rung_wire::layout::GATEWAY_PORT;
use url::Url;

pub(super) const HTTP_PORT: u16 = 80;
pub(super) const HTTPS_PORT: u16 = 443;
const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Host {
    /// A name in lower-case ASCII, without a final dot.
    Name(String),
    /// `localhost`, which stands for the loopback addresses and is never looked up.
    Localhost,
    /// An IP address. An IPv4-mapped IPv6 address is held as IPv4.
    Address(IpAddr),
}

/// Where a guest wants to go.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub host: Host,
    pub port: u16,
}

impl Host {
    /// Reads a host as a URL has it, so `0x7f.1` is an address here as it is for a resolver.
    pub fn parse(text: &str) -> Option<Self> {
        let name = match url::Host::parse(text).ok()? {
            url::Host::Ipv4(address) => return Some(Self::Address(address.into())),
            url::Host::Ipv6(address) => return Some(Self::Address(address.to_canonical())),
            url::Host::Domain(name) => name,
        };
        let name = name.strip_suffix('.').unwrap_or(&name);
        let is_label = |label: &str| {
            (1..=MAX_LABEL).contains(&label.len())
                && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
        };
        (name.len() <= MAX_NAME && name.split('.').all(is_label))
            .then(|| if name == "localhost" { Self::Localhost } else { Self::Name(name.into()) })
    }

    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(_) => false,
            Self::Localhost => true,
            Self::Address(address) => address.is_loopback(),
        }
    }

    /// Returns the host as a certificate has it, where an IPv6 address has no brackets.
    pub fn bare(&self) -> String {
        self.to_string().replace(['[', ']'], "")
    }
}

/// Splits `HOST[:PORT]`. Returns `None` if the port is invalid.
pub(super) fn split_port(text: &str) -> Option<(&str, Option<u16>)> {
    match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => {
            Some((host, Some(port.parse().ok().filter(|port| *port != 0)?)))
        }
        Some(_) => None,
        None => Some((text, None)),
    }
}

impl Target {
    /// Reads an `http` or `https` URL, or the `HOST:PORT` of a `CONNECT`.
    pub fn of(uri: &Uri) -> Option<Self> {
        let usual = match uri.scheme_str() {
            Some("http") => Some(HTTP_PORT),
            Some("https") => Some(HTTPS_PORT),
            Some(_) => return None,
            None => None,
        };
        let (host, port) = split_port(uri.authority()?.as_str())?;
        Some(Self { host: Host::parse(host)?, port: port.or(usual)? })
    }

    /// Returns the host and port of an `http` or `https` URL that has no credentials.
    pub fn of_url(url: &Url) -> Option<Self> {
        Self::of(&url.as_str().parse().ok()?)
    }

    /// Whether `url` is on this host and port.
    pub fn has(&self, url: &Url) -> bool {
        Self::of_url(url).as_ref() == Some(self)
    }

    /// Whether `HOST[:PORT]`, as in a `Host` header, means this target.
    pub fn is_called(&self, text: &str) -> bool {
        split_port(text).is_some_and(|(host, port)| {
            port.is_none_or(|port| port == self.port)
                && Host::parse(host).as_ref() == Some(&self.host)
        })
    }

    /// Whether the target is the guest's address for the gateway itself.
    pub fn is_gateway(&self) -> bool {
        self.port == GATEWAY_PORT && self.host.is_loopback()
    }

    /// Whether the target's port is one that a rule without a port grants.
    pub fn is_web(&self) -> bool {
        matches!(self.port, HTTP_PORT | HTTPS_PORT)
    }

    /// Returns the target as an operator would write it in a rule.
    pub fn short_form(&self) -> String {
        if self.is_web() { self.host.to_string() } else { self.to_string() }
    }
}

impl Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => formatter.write_str(name),
            Self::Localhost => formatter.write_str("localhost"),
            Self::Address(IpAddr::V4(address)) => write!(formatter, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(formatter, "[{address}]"),
        }
    }
}

impl Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}
