//! The kinds of package that the gateway serves.

use serde::{Deserialize, Serialize};

/// A package manager, and the servers that it installs from.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Ecosystem {
    /// Python packages, from an index.
    Pip,
    /// JavaScript packages, from a registry.
    Npm,
    /// Debian packages, from a mirror.
    Apt,
}

/// What an ecosystem's server and settings are called.
pub(crate) struct Terms {
    pub server: &'static str,
    /// The environment variable that names the server.
    pub address: &'static str,
    /// The environment variable that opts in to the host's credentials.
    pub opt_in: &'static str,
    /// The environment variable that lists the servers which the host's server mirrors. apt has
    /// none, since no project names its servers.
    pub mirror_of: &'static str,
    /// Where an operator would name a certificate authority.
    pub authority: &'static str,
    /// Where an operator would name a proxy.
    pub proxy: &'static str,
    /// The environment variables that name certificate authorities.
    pub authority_variables: &'static [&'static str],
}

impl Ecosystem {
    pub(crate) const ALL: [Self; 3] = [Self::Pip, Self::Npm, Self::Apt];

    /// Returns the package manager's name: `pip`, `npm` or `apt`.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub(crate) fn terms(self) -> Terms {
        match self {
            Self::Pip => Terms {
                server: "package index",
                address: "RUNG_PIP_INDEX",
                opt_in: "RUNG_PIP_CREDENTIALS",
                mirror_of: "RUNG_PIP_MIRROR_OF",
                authority: "PIP_CERT",
                proxy: "PIP_PROXY",
                authority_variables: &["PIP_CERT", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"],
            },
            Self::Npm => Terms {
                server: "registry",
                address: "RUNG_NPM_REGISTRY",
                opt_in: "RUNG_NPM_CREDENTIALS",
                mirror_of: "RUNG_NPM_MIRROR_OF",
                authority: "npm's cafile",
                proxy: "npm's https-proxy",
                authority_variables: &["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"],
            },
            Self::Apt => Terms {
                server: "Debian mirror",
                address: "RUNG_DEBIAN_MIRROR",
                opt_in: "RUNG_DEBIAN_CREDENTIALS",
                mirror_of: "",
                authority: "apt's Acquire::https::CaInfo",
                proxy: "apt's Acquire::http::Proxy",
                authority_variables: &["SSL_CERT_FILE"],
            },
        }
    }

    /// Returns the advice to name the server directly, which avoids any trouble with the host's own
    /// settings.
    pub(crate) fn set_address(self) -> String {
        let Terms { address, server, .. } = self.terms();
        format!("set {address} to the URL of a {server}")
    }
}
