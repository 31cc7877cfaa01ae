//! What the operator has set.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rung_store::Registries;

use crate::ecosystem::Ecosystem;

type Resolver = dyn Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync;
type FindRegistries = dyn Fn() -> Option<Registries> + Send + Sync;

fn system_resolver(name: &str) -> io::Result<Vec<IpAddr>> {
    Ok((name, 0).to_socket_addrs()?.map(|found| found.ip()).collect())
}

/// The environment variables from which a gateway finds its servers, and its limits.
#[derive(Clone)]
pub struct Settings {
    /// The environment variables. The host's tools are run with these too.
    pub(crate) variables: BTreeMap<OsString, OsString>,
    pub(crate) cache_folder: Option<PathBuf>,
    pub(crate) resolver: Arc<Resolver>,
    pub(crate) find_registries: Arc<FindRegistries>,
    /// Bounds on sizes and times.
    pub limits: Limits,
}

/// Bounds on what a guest or a server can make the gateway hold or wait for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// The largest size of one package's page, both compressed and not.
    pub page_bytes: usize,
    /// The largest size of one package file.
    pub file_bytes: u64,
    /// How many different package files one job may have.
    pub files: usize,
    /// The most bytes of memory for cached pages. A page that was dropped is fetched again.
    pub remembered_bytes: usize,
    /// How long a server may stay silent.
    pub index_silence: Duration,
    /// How long one page may take in all.
    pub page_time: Duration,
    /// How long a guest may take to send a request's headers.
    pub guest_silence: Duration,
    /// How long one guest connection may last, downloads included.
    pub connection_time: Duration,
    /// How many connections the proxy keeps open for one job.
    pub connections: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            page_bytes: 256 << 20,
            file_bytes: 8 << 30,
            files: 100_000,
            remembered_bytes: 64 << 20,
            index_silence: Duration::from_secs(60),
            page_time: Duration::from_secs(180),
            guest_silence: Duration::from_secs(120),
            connection_time: Duration::from_secs(3600),
            connections: 256,
        }
    }
}

impl Settings {
    /// Returns settings with this process's environment variables.
    pub fn from_env() -> Self {
        Self::from_vars(std::env::vars_os())
    }

    /// Returns settings with only these environment variables, such as `[("RUNG_PIP_INDEX", url)]`.
    pub fn from_vars(
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        let resolver = Arc::new(system_resolver);
        Self {
            variables: variables.collect(),
            cache_folder: None,
            resolver,
            find_registries: Arc::new(|| None),
            limits: Limits::default(),
        }
    }

    /// Has the proxy look names up with `resolver`, which may block, and not with the system's.
    pub fn resolve_with(
        self,
        resolver: impl Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync + 'static,
    ) -> Self {
        Self { resolver: Arc::new(resolver), ..self }
    }

    /// Takes the public registries' addresses from `find`, which may block, and is called until it
    /// has them. The gateway answers in their place, and uses them where the host has no pip or npm.
    pub fn find_registries_with(
        self,
        find: impl Fn() -> Option<Registries> + Send + Sync + 'static,
    ) -> Self {
        Self { find_registries: Arc::new(find), ..self }
    }

    /// Keeps what the host's tools say in `folder`, without credentials, so that a later process
    /// need not ask again until they, their files or their variables change. The folder is made
    /// when first needed. It must be the user's alone, since it decides where packages come from.
    pub fn remember_in(self, folder: PathBuf) -> Self {
        Self { cache_folder: Some(folder), ..self }
    }

    /// Whether the operator lets jobs use the credentials of the host's tool.
    pub(crate) fn opted_in(&self, ecosystem: Ecosystem) -> bool {
        self.get(ecosystem.terms().opt_in).is_some_and(|value| value == "1")
    }

    pub(crate) fn expand_home(&self, path: impl AsRef<Path>) -> PathBuf {
        match (path.as_ref().strip_prefix("~"), self.get("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => path.as_ref().into(),
        }
    }

    /// Returns an environment variable, unless it is unset or empty.
    pub(crate) fn get(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str).filter(|v| !v.is_empty())
    }

    /// Returns an environment variable such as `no_proxy`, which may also be spelt in capitals.
    pub(crate) fn either_case(&self, name: &str) -> Option<String> {
        self.text(name).or_else(|| self.text(&name.to_uppercase()))
    }

    pub(crate) fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.to_string_lossy().into_owned())
    }
}

impl std::fmt::Debug for Settings {
    /// Leaves out the variables, which may hold secrets.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Settings").field("limits", &self.limits).finish_non_exhaustive()
    }
}
