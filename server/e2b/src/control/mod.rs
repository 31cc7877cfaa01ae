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

use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::routing::{MethodRouter, any, get, post, put};
use rung_server::Key;

use crate::Api;
use crate::failure::{Failure, Result};
use crate::input::header;
use crate::sandbox::Sandbox;

const DEFAULT_LIFE: u64 = 300;

pub fn routes() -> Router<Arc<Api>> {
    const BUILDS: &str = "E2B's template builds: use `rung template`, or a snapshot";
    let mut router = Router::new()
        .route("/sandboxes", post(create::create).get(list::running))
        .route("/v2/sandboxes", post(create::create).get(list::page))
        .route("/sandboxes/{id}", get(lifecycle::describe).delete(lifecycle::kill))
        .route("/sandboxes/{id}/connect", post(lifecycle::connect))
        .route("/v2/sandboxes/{id}/connect", post(lifecycle::connect))
        .route("/sandboxes/{id}/resume", post(lifecycle::connect))
        .route("/sandboxes/{id}/timeout", post(lifecycle::set_timeout))
        .route("/sandboxes/{id}/pause", post(lifecycle::pause))
        .route("/sandboxes/{id}/fork", post(lifecycle::fork))
        .route("/sandboxes/{id}/metrics", get(metrics::read))
        .route("/sandboxes/{id}/network", put(network::update))
        .route("/sandboxes/{id}/snapshots", post(snapshots::take))
        .route("/snapshots", get(snapshots::list))
        .route("/templates/{id}", refuse(BUILDS).delete(snapshots::remove));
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
            router = router.route(path, refuse(what));
        }
    }
    router
}

fn refuse(what: &'static str) -> MethodRouter<Arc<Api>> {
    any(move |_: Caller| async move { Failure::unsupported(what) })
}

/// A client that has shown a key.
struct Caller {
    api: Arc<Api>,
    key: Arc<Key>,
    /// The name below which it can reach its sandboxes' ports.
    domain: String,
}

impl FromRequestParts<Arc<Api>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let key = api.app.key(&parts.headers)?;
        Ok(Self { api: api.clone(), key, domain: domain(header(&parts.headers, "host")) })
    }
}

impl Caller {
    fn find(&self, id: &str) -> Result<Sandbox> {
        let found = self.api.app.find(&self.key, id).ok().and_then(Sandbox::of);
        found.ok_or_else(|| Failure::not_found(format!("sandbox {id} was not found")))
    }

    /// The SDKs send a timeout that nobody chose, so one past the key's ceiling is cut, not refused.
    fn life(&self, seconds: Option<u64>) -> Duration {
        Duration::from_secs(seconds.unwrap_or(DEFAULT_LIFE)).min(self.key.ceiling().lifetime)
    }
}

/// An address has no names below it, and `localhost` has.
fn domain(host: Option<&str>) -> String {
    let Some(host) = host.and_then(|host| host.parse::<Authority>().ok()) else {
        return "localhost".into();
    };
    let is_address = host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let name = if is_address { "localhost" } else { host.host() };
    host.port().map_or_else(|| name.into(), |port| format!("{name}:{port}"))
}
