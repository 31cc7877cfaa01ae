//! Where an ecosystem's packages come from, and how to get there.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::ecosystem::Ecosystem;
use crate::failure::Failure;
use crate::hash::sha256;

/// In place of a proxy's address: use none, whatever the variables say.
pub(crate) const DIRECT: &str = "DIRECT";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Location {
    pub server: Server,
    /// npm scopes that have a registry of their own, such as `@corp`.
    pub scopes: BTreeMap<String, Server>,
    pub access: Transit,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Server {
    /// Its path ends with a slash, and it has no user or password.
    pub url: Url,
    pub credentials: Credentials,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Credentials {
    None,
    /// The host has some, but the operator has not opted in.
    Withheld,
    /// The value of an `Authorization` header.
    #[serde(skip)]
    Header(String),
}

/// What a tool's own settings add to the variables.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Transit {
    pub proxies: Vec<ProxyRule>,
    /// Hosts to reach directly, written as in `NO_PROXY`.
    pub direct: Vec<String>,
    /// Each with the name of its setting.
    pub authorities: Vec<(String, Roots)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ProxyRule {
    /// The scheme of the requests that it is for.
    pub scheme: String,
    /// The one host that it is for, if not all.
    pub host: Option<String>,
    pub address: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Roots {
    Path(PathBuf),
    Pem(String),
}

pub(crate) fn strip_credentials(url: &mut Url) {
    // These fail only for a URL that cannot have credentials.
    let _ = (url.set_username(""), url.set_password(None));
}

impl Credentials {
    pub fn basic(user: &[u8], password: &[u8]) -> Self {
        Self::Header(format!("Basic {}", BASE64_STANDARD.encode([user, b":", password].concat())))
    }

    pub fn only_if(self, allowed: bool) -> Self {
        if allowed || self == Self::None { self } else { Self::Withheld }
    }
}

impl Server {
    /// Reads the value of a `setting`. A user and password in it are used only if `allowed`.
    pub fn parse(
        ecosystem: Ecosystem,
        setting: &str,
        text: &str,
        allowed: bool,
    ) -> Result<Self, Failure> {
        // The text is not shown: where it does not parse, nobody can tell which part is a password.
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| {
            Failure::new(format!("{setting} is not an http or https URL"), ecosystem.set_address())
        })?;
        let decode = |text| percent_decode_str(text).collect::<Vec<u8>>();
        let credentials = match (url.username(), url.password()) {
            ("", None) => Credentials::None,
            (user, password) => Credentials::basic(&decode(user), &decode(password.unwrap_or(""))),
        };
        strip_credentials(&mut url);
        url.set_fragment(None);
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        Ok(Self { url, credentials: credentials.only_if(allowed) })
    }

    /// The address of a path below this server's, which must be built from validated names.
    pub fn below(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", self.url.path()));
        url
    }

    /// Tells it from other servers, without its secrets. A query may be a token.
    pub fn source(&self) -> String {
        let mut url = self.url.clone();
        url.set_query(self.url.query().map(sha256).as_deref());
        match self.credentials {
            Credentials::Header(_) => format!("{url} (with credentials)"),
            Credentials::None | Credentials::Withheld => url.into(),
        }
    }
}

impl Transit {
    /// Through one proxy for every request, if there is one.
    pub fn through(proxy: Option<String>) -> Self {
        let rule = |scheme: &str| {
            Some(ProxyRule { scheme: scheme.into(), host: None, address: proxy.clone()? })
        };
        Self {
            proxies: ["http", "https"].into_iter().filter_map(rule).collect(),
            ..Self::default()
        }
    }
}

impl Location {
    pub fn new(server: Server, access: Transit) -> Self {
        Self { server, scopes: BTreeMap::new(), access }
    }

    pub fn source(&self) -> String {
        let scopes = self.scopes.iter().map(|(scope, own)| format!(", {scope}: {}", own.source()));
        self.server.source() + &scopes.collect::<String>()
    }

    pub fn holds_secrets(&self) -> bool {
        let secret = |server: &Server| {
            matches!(server.credentials, Credentials::Header(_)) || server.url.query().is_some()
        };
        secret(&self.server)
            || self.scopes.values().any(secret)
            || self.access.proxies.iter().any(|proxy| proxy.address.contains('@'))
    }
}
