//! Streamable HTTP, at `/mcp`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::response::Response;
use axum::routing::any;
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rung_server::{Affinities, Affinity, App, HttpError, Key, Routes, read_body};

use crate::handler::{Handler, Shared};
use crate::owner::Connections;

const MAX_BODY: usize = 16 << 20;
/// How long a connection stays in memory with no request and no open stream. Its sessions are then
/// paused, and its next request restores it.
const CONNECTION_IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const ORIGINS: [&str; 3] = ["http://localhost:*", "http://127.0.0.1:*", "http://[::1]:*"];

type Service = StreamableHttpService<Handler, LocalSessionManager>;

struct Endpoint {
    app: Arc<App>,
    /// A service for each key, so that one key's connection ids mean nothing to another.
    services: Mutex<HashMap<String, Service>>,
}

impl Drop for Endpoint {
    /// Each connection's task holds the server, whose children end only when it is dropped.
    fn drop(&mut self) {
        for service in self.services.lock().values() {
            service.config.cancellation_token.cancel();
        }
    }
}

/// Serves `/mcp`, to those who have a key.
pub fn routes(app: Arc<App>) -> Router {
    let endpoint = Arc::new(Endpoint { app, services: Mutex::default() });
    route_table().into_router().with_state(endpoint)
}

/// Returns which of a cluster's workers must serve `/mcp`.
pub fn affinities() -> Affinities {
    route_table().affinities()
}

fn route_table() -> Routes<Arc<Endpoint>> {
    Routes::new().route("/mcp", Affinity::KeyHome, any(serve))
}

async fn serve(
    State(endpoint): State<Arc<Endpoint>>,
    request: Request,
) -> Result<Response, HttpError> {
    let (mut head, body) = request.into_parts();
    let key = endpoint.app.key(&head.headers).await?;
    let body = Body::from(read_body(body, MAX_BODY).await?);
    let service = endpoint
        .services
        .lock()
        .entry(key.id.clone())
        .or_insert_with(|| service(endpoint.app.clone(), key.clone()))
        .clone();
    head.extensions.insert(key);
    let is_closing = head.method == Method::DELETE;
    let mut response = service.handle(Request::from_parts(head, body)).await.map(Body::new);
    // The official Python client warns that a 202 is a failure.
    if is_closing && response.status() == StatusCode::ACCEPTED {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    Ok(response)
}

fn service(app: Arc<App>, key: Arc<Key>) -> Service {
    let mut connections = LocalSessionManager::default();
    connections.session_config.keep_alive = Some(CONNECTION_IDLE_TIMEOUT);
    // A page that rebinds its name to this server is stopped by its origin, and has no key. So any
    // `Host` will do, and a server can be reached by a name that it does not know.
    let mut config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_allowed_origins(ORIGINS)
        .with_max_request_body_bytes(MAX_BODY);
    config.session_store = Some(Arc::new(Connections { app: app.clone(), key: key.clone() }));
    let shared = Arc::new(Shared::new());
    let handler = move || Ok(Handler::for_http(app.clone(), key.clone(), shared.clone()));
    Service::new(handler, Arc::new(connections), config)
}
