//! The control plane: what a key does with its sandboxes.

mod create;
mod lifecycle;
mod list;
mod metrics;
mod network;
mod snapshots;
mod view;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::routing::{MethodRouter, any, get, post, put};
use rung_server::{Affinity, Key, Routes};

use crate::Api;
use crate::failure::{Failure, Result};
use crate::input::header;
use crate::sandbox::Sandbox;

const DEFAULT_LIFETIME_SECONDS: u64 = 300;

pub fn routes() -> Routes<Arc<Api>> {
    const BUILDS: &str = "E2B's template builds: use `rung template`, or a snapshot";
    let mut routes = Routes::new();
    for (path, handler) in [
        ("/sandboxes", post(create::create).get(list::running)),
        ("/v2/sandboxes", post(create::create).get(list::page)),
        ("/snapshots", get(snapshots::list)),
        ("/templates/{id}", refuse(BUILDS).delete(snapshots::remove)),
    ] {
        routes = routes.route(path, Affinity::KeyHome, handler);
    }
    for (path, handler) in [
        ("/sandboxes/{id}", get(lifecycle::describe).delete(lifecycle::kill)),
        ("/sandboxes/{id}/connect", post(lifecycle::connect)),
        ("/v2/sandboxes/{id}/connect", post(lifecycle::connect)),
        ("/sandboxes/{id}/resume", post(lifecycle::connect)),
        ("/sandboxes/{id}/timeout", post(lifecycle::set_timeout)),
        ("/sandboxes/{id}/pause", post(lifecycle::pause)),
        ("/sandboxes/{id}/fork", post(lifecycle::fork)),
        ("/sandboxes/{id}/metrics", get(metrics::read)),
        ("/sandboxes/{id}/network", put(network::update)),
        ("/sandboxes/{id}/snapshots", post(snapshots::take)),
    ] {
        routes = routes.route(path, Affinity::Sandbox, handler);
    }
    for (what, paths) in [
        (BUILDS, &["/templates", "/templates/{id}/{*rest}", "/v2/templates", "/v3/templates"][..]),
        (BUILDS, &["/v2/templates/{*rest}"]),
        ("volumes", &["/volumes", "/volumes/{*rest}", "/volumecontent/{*rest}"]),
        ("E2B's secrets: give the key's policy a `secret`", &["/secrets", "/secrets/{*rest}"]),
        ("a sandbox's logs", &["/sandboxes/{id}/logs", "/v2/sandboxes/{id}/logs"]),
        ("refreshes: set the timeout", &["/sandboxes/{id}/refreshes"]),
        (create::RETENTION, &["/sandboxes/{id}/paused-retention"]),
    ] {
        for path in paths {
            routes = routes.route(path, Affinity::AnyWorker, refuse(what));
        }
    }
    routes
}

fn refuse(what: &'static str) -> MethodRouter<Arc<Api>> {
    any(move |_: Caller| async move { Failure::unsupported(what) })
}

/// A client of the control plane that has sent a valid key.
struct Caller {
    api: Arc<Api>,
    key: Arc<Key>,
    /// The domain below which the client can reach its sandboxes' ports.
    domain: String,
}

impl FromRequestParts<Arc<Api>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let key = api.app.key(&parts.headers).await?;
        Ok(Self { api: api.clone(), key, domain: domain(header(&parts.headers, "host")) })
    }
}

impl Caller {
    async fn find(&self, id: &str) -> Result<Sandbox> {
        let found = self.api.app.find(&self.key, id).await.ok().and_then(Sandbox::of);
        found.ok_or_else(|| Failure::not_found(format!("sandbox {id} was not found")))
    }

    /// Returns the lifetime for a requested timeout. The SDKs send a timeout that nobody chose, so
    /// one past the key's ceiling is cut, not refused.
    fn lifetime(&self, seconds: Option<u64>) -> Duration {
        Duration::from_secs(seconds.unwrap_or(DEFAULT_LIFETIME_SECONDS))
            .min(self.key.ceiling().lifetime)
    }
}

/// Returns the domain for a `Host` header. An IP address has no subdomains, so it becomes `localhost`.
fn domain(host: Option<&str>) -> String {
    let Some(host) = host.and_then(|host| host.parse::<Authority>().ok()) else {
        return "localhost".into();
    };
    let is_address = host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let name = if is_address { "localhost" } else { host.host() };
    host.port().map_or_else(|| name.into(), |port| format!("{name}:{port}"))
}
