//! Where an ecosystem's packages come from, and how to get there.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::ecosystem::Ecosystem;
use crate::failure::{Failure, origin};
use crate::hash::sha256;

/// The proxy address that means to use no proxy, whatever the environment variables say.
pub(crate) const DIRECT: &str = "DIRECT";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Location {
    pub server: Server,
    /// npm scopes that have a registry of their own, such as `@corp`.
    pub scopes: BTreeMap<String, Server>,
    /// All the places where pip looks, the best rank first. This is empty if there is only the
    /// index.
    pub sources: Vec<Source>,
    /// pip's default index, for which `server` stands. pipenv names it in every project.
    pub public: Option<Url>,
    /// The mirror of Debian's security updates.
    pub security: Option<Server>,
    #[serde(rename = "access")]
    pub network: NetworkSettings,
}

/// One of several places where pip looks for packages.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Source {
    pub rank: Rank,
    pub place: Place,
}

/// A source's priority. A name that may be private is taken from the first rank that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Rank {
    /// A source that the operator has said is theirs.
    Private,
    Folder,
    /// A source that may be private, or a mirror of the public index.
    Configured,
    /// pip's default index.
    Public,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Place {
    Index(Server),
    /// One page that links to the files of many projects. Its path need not end with a slash.
    Links(Server),
    Folder(PathBuf),
}

impl Place {
    pub fn server(&self) -> Option<&Server> {
        match self {
            Self::Index(server) | Self::Links(server) => Some(server),
            Self::Folder(_) => None,
        }
    }

    /// Returns the place's name for a message that a guest may see.
    pub fn describe(&self) -> String {
        self.server().map_or("a find-links folder".into(), |server| origin(&server.url))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Server {
    /// The server's URL. Its path ends with a slash, and it has no user or password.
    pub url: Url,
    pub credentials: Credentials,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Credentials {
    None,
    /// The host has credentials, but the operator has not opted in to their use.
    Withheld,
    /// The value of an `Authorization` header.
    #[serde(skip)]
    Header(String),
}

/// The proxies and certificate authorities that a tool's own settings add to the environment's.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct NetworkSettings {
    pub proxies: Vec<ProxyRule>,
    /// Hosts to reach directly, written as in `NO_PROXY`.
    pub direct: Vec<String>,
    /// Further certificate authorities, each with the name of its setting.
    pub authorities: Vec<(String, Roots)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ProxyRule {
    /// The scheme of the requests that the proxy is for.
    pub scheme: String,
    /// The one host that the proxy is for, or `None` for all.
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
    let _ = url.set_username("");
    let _ = url.set_password(None);
}

/// Returns a server's URL as it is compared with another's: with no credentials, query or final
/// slash.
pub(crate) fn address(url: &Url) -> Url {
    let mut address = url.clone();
    strip_credentials(&mut address);
    address.set_query(None);
    address.set_fragment(None);
    address.set_path(url.path().trim_end_matches('/'));
    address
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

    /// Returns the address of a path below this server's, which must be built from validated names.
    pub fn below(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", self.url.path()));
        url
    }

    pub fn has_secret(&self) -> bool {
        matches!(self.credentials, Credentials::Header(_)) || self.url.query().is_some()
    }

    /// Returns a text that tells the server from others, without its secrets. A query may be a
    /// token, so it is hashed.
    pub fn source(&self) -> String {
        let mut url = self.url.clone();
        url.set_query(self.url.query().map(sha256).as_deref());
        match self.credentials {
            Credentials::Header(_) => format!("{url} (with credentials)"),
            Credentials::None | Credentials::Withheld => url.into(),
        }
    }
}

impl NetworkSettings {
    /// Returns settings that send every request through `proxy`, if there is one.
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
    pub fn new(server: Server, network: NetworkSettings) -> Self {
        Self {
            server,
            scopes: BTreeMap::new(),
            sources: Vec::new(),
            public: None,
            security: None,
            network,
        }
    }

    pub fn source(&self) -> String {
        let scopes = self.scopes.iter().map(|(scope, own)| format!(", {scope}: {}", own.source()));
        let sources = self.sources.iter().map(|Source { rank, place }| match place {
            Place::Index(server) | Place::Links(server) => {
                format!(", {rank:?}: {}", server.source())
            }
            Place::Folder(path) => format!(", {rank:?}: {}", path.display()),
        });
        self.server.source() + &scopes.chain(sources).collect::<String>()
    }

    pub fn servers(&self) -> impl Iterator<Item = &Server> {
        let sources = self.sources.iter().filter_map(|source| source.place.server());
        [&self.server].into_iter().chain(&self.security).chain(self.scopes.values()).chain(sources)
    }

    pub fn holds_secrets(&self) -> bool {
        self.servers().any(Server::has_secret)
            || self.network.proxies.iter().any(|proxy| proxy.address.contains('@'))
    }
}
