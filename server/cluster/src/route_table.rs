//! Finds the route that a request is for, among those that every protocol has declared.

use std::collections::BTreeMap;

use axum::http::Method;
use rung_server::{Affinities, Affinity};

use crate::{Error, Result};

/// The routes of every protocol, by path.
pub struct RouteTable(matchit::Router<Affinities>);

/// What a cluster needs to know of one request.
#[derive(Debug, PartialEq, Eq)]
pub struct Route<'a> {
    pub affinity: Affinity,
    /// The route's path as it was declared, or `None` if there is no such route.
    pub template: Option<&'a str>,
    /// What the request has for the path's `{id}`, or nothing if the path has none.
    pub id: String,
}

impl RouteTable {
    pub fn new() -> Result<Self> {
        let protocols = [rung_server::affinities(), rung_e2b::affinities(), rung_mcp::affinities()];
        let mut by_path = BTreeMap::<String, Affinities>::new();
        for route in protocols.into_iter().flatten() {
            by_path.entry(route.path.clone()).or_default().push(route);
        }
        let mut router = matchit::Router::new();
        for (path, routes) in by_path {
            router.insert(path, routes).map_err(Error::failed)?;
        }
        Ok(Self(router))
    }

    /// Returns a request's route. If it has none, any worker can refuse it.
    pub fn find(&self, method: &Method, path: &str) -> Route<'_> {
        let method = if method == Method::HEAD { &Method::GET } else { method };
        let declared = self.0.at(path).ok().and_then(|found| {
            let mut routes = found.value.iter();
            let route =
                routes.find(|route| route.method.as_ref().is_none_or(|own| own == method))?;
            let id = found.params.get("id").unwrap_or_default().into();
            Some(Route { affinity: route.affinity, template: Some(&route.path), id })
        });
        declared.unwrap_or(Route {
            affinity: Affinity::AnyWorker,
            template: None,
            id: String::new(),
        })
    }
}

#[cfg(test)]
mod tests {
    use rung_server::SessionUse;

    use super::*;

    #[test]
    fn each_request_goes_where_its_route_says() {
        let table = RouteTable::new().unwrap();
        let sessions = Affinity::List { field: "sessions", needs_every_worker: true };
        for (request, affinity, id) in [
            ("POST /v1/run", Affinity::JobQueue, ""),
            ("GET /v1/run", Affinity::AnyWorker, ""),
            ("POST /v1/sessions", Affinity::NewSession, ""),
            ("GET /v1/sessions", sessions, ""),
            ("GET /v1/sessions/", Affinity::AnyWorker, ""),
            ("DELETE /v1/sessions/a", Affinity::Session(SessionUse::Removal), "a"),
            ("POST /v1/sessions/a/run", Affinity::Session(SessionUse::Cell), "a"),
            ("PUT /v1/sessions/a/files", Affinity::Session(SessionUse::Upload), "a"),
            ("PUT /v1/sessions/a/ports/80/v1/run", Affinity::Session(SessionUse::Other), "a"),
            ("POST /v1/calls/a", Affinity::PromptReply, "a"),
            ("POST /v2/sandboxes/a/connect", Affinity::Sandbox, "a"),
            ("GET /v2/sandboxes", Affinity::KeyHome, ""),
            ("DELETE /mcp", Affinity::KeyHome, ""),
            ("HEAD /healthz", Affinity::Health, ""),
            ("GET /openapi.json", Affinity::AnyWorker, ""),
        ] {
            let (method, path) = request.split_once(' ').unwrap();
            let route = table.find(&method.parse().unwrap(), path);
            assert_eq!((route.affinity, &*route.id), (affinity, id), "{request}");
        }
    }
}
