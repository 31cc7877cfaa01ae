//! Deciding which hosts the gateway answers for.
//!
//! An installer writes the address that it was given to its lock file, so it is left to use its own.
//! None of that reaches the host that it names: a request there is only a route to a package.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{HeaderMap, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT};
use rung_wire::layout::NPM_PROXY;
use url::Url;

use super::Gateway;
use crate::access::Installs;
use crate::ecosystem::Ecosystem;
use crate::failure::run_blocking;
use crate::location::address;
use crate::net::Target;
use crate::registry::{Links, PublicRegistries, Service, StandIn};

impl Gateway {
    /// Returns how the gateway answers for `target`, if it does. `headers` are those for the proxy.
    pub(super) async fn stand_in(&self, target: Target, headers: &HeaderMap) -> Option<StandIn> {
        let access = &self.job.access;
        let is_npm = is_from_npm(headers) || may_be_from_debians_npm(headers);
        let public = self.public_registries().await;
        let mut services = public.map(|public| public.services(&target)).unwrap_or_default();
        if access.grants(&target) {
            // A grant must not turn npm away from the host's registry, which may have private names.
            let is_closed = matches!(self.job.installs(), Installs::Closed(_));
            if !is_npm || is_closed || access.has_secret_for(&target) {
                return None;
            }
        } else if services.is_empty() {
            services = self.project_services(&target).await;
            // A lock file that was made with another registry has its tarballs' hashes.
            services.extend(is_npm.then_some(Service::NpmTarballs));
        }
        (!services.is_empty()).then_some(StandIn { target, services })
    }

    /// Returns the links for a request to the gateway's own address. The clients of npm's registry
    /// copy them into their lock files, but for pnpm, which leaves out only its own registry's.
    pub(super) async fn links_for(&self, headers: &HeaderMap) -> Links {
        let user_agent = headers.get(USER_AGENT).map(HeaderValue::as_bytes).unwrap_or_default();
        if ["npm/", "yarn/1.", "Bun/"].iter().any(|name| user_agent.starts_with(name.as_bytes()))
            && let Some(public) = self.public_registries().await
        {
            return Links::Public(public.clone());
        }
        Links::Gateway
    }

    /// Returns the public registries, once set-up has recorded them.
    pub(super) async fn public_registries(&self) -> Option<&Arc<PublicRegistries>> {
        let find = || async {
            let find = self.shared.settings.find_registries.clone();
            let found = run_blocking(move || Ok(find())).await.ok().flatten();
            found.as_ref().and_then(PublicRegistries::parse).map(Arc::new).ok_or(())
        };
        self.shared.public_registries.get_or_try_init(find).await.ok()
    }

    /// Returns the Python indexes on `target` that both the project and the host name.
    async fn project_services(&self, target: &Target) -> Vec<Service> {
        let indexes = &self.job.access.known.load_manifests().await.indexes;
        let of_python = indexes.iter().filter(|index| index.ecosystem == Ecosystem::Pip);
        let mut services = Vec::new();
        for named in of_python.filter_map(|index| index.address.as_ref()) {
            if !target.has(named) {
                continue;
            }
            let Ok(upstream) = self.upstream(Ecosystem::Pip).await else { break };
            let location = &upstream.location;
            if !self.is_the_hosts(Ecosystem::Pip, named, location, None).await {
                continue;
            }
            // Another index's links could have a token in their path, which the project does not know.
            let is_only_one =
                location.sources.is_empty() && address(&location.server.url) == *named;
            let links = if is_only_one { Links::Upstream(named.clone()) } else { Links::Gateway };
            let path = format!("{}/", named.path().trim_end_matches('/'));
            services.extend([Service::PythonFiles, Service::PythonIndex(path, links)]);
        }
        services
    }
}

/// Whether a tunnel is asked for as Debian's npm does, which drops the proxy's user name. Another
/// program that asks so gains nothing: the proxy judges all that it asks for beside packages.
fn may_be_from_debians_npm(headers: &HeaderMap) -> bool {
    headers.get("proxy-connection").is_some_and(|value| value == "close")
        && !headers.contains_key(USER_AGENT)
}

/// Whether a request came by way of [`NPM_PROXY`]. Any program may say so, which grants it nothing.
fn is_from_npm(headers: &HeaderMap) -> bool {
    let Some(value) = headers.get(PROXY_AUTHORIZATION) else { return false };
    let Ok(proxy) = Url::parse(NPM_PROXY) else { return false };
    let pair = format!("{}:{}", proxy.username(), proxy.password().unwrap_or_default());
    *value == format!("Basic {}", BASE64_STANDARD.encode(pair))
}
