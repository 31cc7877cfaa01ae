//! The registries that the gateway stands in for, and what each of their paths means.

use std::sync::Arc;

use rung_store::Registries;
use url::Url;

use crate::net::Target;
use crate::package::Package;
use crate::route::Route;
use crate::{npm, pip};

/// The public registries' URLs, each with a final slash.
pub(crate) struct PublicRegistries {
    pub python_index: Url,
    pub python_files: Url,
    pub npm: Url,
    pub yarn: Url,
}

/// Where a page's links lead.
#[derive(Clone)]
pub(crate) enum Links {
    /// To the gateway's own paths.
    Gateway,
    /// To the public registry, so that a lock file with them works outside the sandbox.
    Public(Arc<PublicRegistries>),
    /// To where the upstream index has them, if that is on this URL's host.
    Upstream(Url),
}

/// One thing that a host is to an installer.
#[derive(Clone)]
pub(crate) enum Service {
    /// A simple API, below this path.
    PythonIndex(String, Links),
    /// The public index's JSON API.
    PythonReleases(Links),
    PythonFiles,
    /// Packuments, below this path.
    NpmRegistry(String, Links),
    NpmTarballs,
}

/// A host that the gateway answers for. The proxy judges any request there that is for no package.
#[derive(Clone)]
pub(crate) struct StandIn {
    pub target: Target,
    pub services: Vec<Service>,
}

impl PublicRegistries {
    pub fn parse(registries: &Registries) -> Option<Self> {
        let parse = |text: &str| Url::parse(&format!("{}/", text.trim_end_matches('/'))).ok();
        Some(Self {
            python_index: parse(&registries.python_index)?,
            python_files: parse(&registries.python_files)?,
            npm: parse(&registries.npm)?,
            yarn: parse(&registries.yarn)?,
        })
    }

    /// Returns what `target` is among the public registries.
    pub fn services(self: &Arc<Self>, target: &Target) -> Vec<Service> {
        let links = || Links::Public(self.clone());
        let mut services = Vec::new();
        if target.has(&self.python_index) {
            services.push(Service::PythonIndex(self.python_index.path().into(), links()));
            services.push(Service::PythonReleases(links()));
        }
        if target.has(&self.python_files) {
            services.push(Service::PythonFiles);
        }
        for registry in [&self.npm, &self.yarn].into_iter().filter(|url| target.has(url)) {
            services.push(Service::NpmTarballs);
            services.push(Service::NpmRegistry(registry.path().into(), links()));
        }
        services
    }
}

impl StandIn {
    /// Returns what a request for `path` from the client `user_agent` is for, if that is a package.
    pub fn route(&self, path: &str, user_agent: &str) -> Option<(Route, Links)> {
        self.services.iter().find_map(|service| service.route(path, user_agent))
    }
}

impl Service {
    fn route(&self, path: &str, user_agent: &str) -> Option<(Route, Links)> {
        Some(match self {
            Self::PythonIndex(top, links) => {
                (pip::index_route(path.strip_prefix(top)?)?, links.clone())
            }
            // The answer has only what installers read, which another program would take for all.
            Self::PythonReleases(links) => {
                ["poetry/", "pip/", "pipenv/"]
                    .iter()
                    .find(|name| user_agent.starts_with(**name))?;
                (pip::releases_route(path)?, links.clone())
            }
            Self::PythonFiles => (pip::file_route(path)?, Links::Gateway),
            Self::NpmRegistry(top, links) => {
                let name = npm::Name::parse(path.strip_prefix(top)?)?;
                (Route::Page(Package::Npm(name)), links.clone())
            }
            Self::NpmTarballs => (npm::tarball_route(path)?.ok()?, Links::Gateway),
        })
    }
}
