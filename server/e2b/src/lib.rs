//! The API that E2B's SDKs speak, over rung's server.
//!
//! One port serves E2B's three services. The control plane takes rung's keys. A request that names
//! a sandbox, in a header or its host, goes to that sandbox's envd, its interpreter or one of its
//! ports, and is checked against the sandbox's own tokens. All of it runs on the host, which trusts
//! neither the client nor the guest.

#![forbid(unsafe_code)]

mod access;
mod control;
mod envd;
mod failure;
mod hints;
mod input;
mod interpreter;
mod ports;
mod record;
mod response_stream;
mod sandbox;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use rung_server::{Affinities, App};

use crate::access::{KnownSandboxes, Target};

const ENVD_PORT: u16 = 49983;
const INTERPRETER_PORT: u16 = 49999;

struct Api {
    app: Arc<App>,
    known: KnownSandboxes,
}

/// Adds E2B's API to `rest`, which gets every request that is not E2B's.
pub fn wrap(app: Arc<App>, rest: Router) -> Router {
    let api = Arc::new(Api { app, known: KnownSandboxes::default() });
    rest.merge(control::routes().into_router().with_state(api.clone()))
        .layer(from_fn_with_state(api, route_to_sandbox))
}

/// Returns which of a cluster's workers must serve each route of the control plane.
pub fn affinities() -> Affinities {
    control::routes().affinities()
}

/// Returns the id of the sandbox that a request is for, if it names one in a header or its host.
pub fn sandbox_of(headers: &HeaderMap) -> Option<String> {
    Target::of(headers).ok().flatten().map(|target| target.id)
}

async fn route_to_sandbox(State(api): State<Arc<Api>>, request: Request, next: Next) -> Response {
    let Target { id, port } = match Target::of(request.headers()) {
        Ok(Some(target)) => target,
        Ok(None) if envd::is_signed(request.uri()) => {
            return Box::pin(envd::serve(&api, None, request)).await;
        }
        Ok(None) => return next.run(request).await,
        Err(failure) => return failure.into_response(),
    };
    // Boxed, so that the requests which only pass through do not carry their size.
    match port {
        ENVD_PORT => Box::pin(envd::serve(&api, Some(&id), request)).await,
        INTERPRETER_PORT => Box::pin(interpreter::serve(&api, &id, request)).await.into_response(),
        _ => Box::pin(ports::serve(&api, &id, port, request)).await.into_response(),
    }
}
