//! The HTTP API. Each handler's attribute is its entry in the OpenAPI document.

mod answer;
mod commands;
mod error;
mod events;
mod extract;
mod files;
mod hints;
mod jobs;
mod openapi;
mod prompts;
mod service;
mod sessions;

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::any;
use utoipa_axum::routes;

pub use self::answer::{HandoverSignal, RunAnswer, run_result};
pub use self::error::{HttpError, error_body, http_status};
pub use self::events::{KEEPALIVE_INTERVAL, event_line, ndjson};
pub use self::extract::{MAX_JSON, read_json};
pub use self::jobs::{may_have_effects, start_run};
use self::openapi::DocumentedRoutes;
use crate::{Affinities, Affinity, App, Error, Routes, SessionUse, errors};

type Result<T, E = HttpError> = std::result::Result<T, E>;

/// Every route of the API, with where a cluster sends it.
fn api() -> Routes<Arc<App>> {
    const SESSION: Affinity = Affinity::Session(SessionUse::Other);
    // Prompts are polled for, so one silent worker must not hold up the others'.
    let prompt_list = |field| Affinity::List { field, needs_every_worker: false };
    DocumentedRoutes::new()
        .route(Affinity::JobQueue, routes!(jobs::run))
        .route(Affinity::NewSession, routes!(sessions::open))
        .route(
            Affinity::List { field: "sessions", needs_every_worker: true },
            routes!(sessions::list),
        )
        .route(SESSION, routes!(sessions::show))
        .route(Affinity::Session(SessionUse::Removal), routes!(sessions::remove))
        .route(Affinity::Session(SessionUse::Cell), routes!(jobs::run_cell))
        .route(SESSION, routes!(sessions::interrupt))
        .route(SESSION, routes!(sessions::restart))
        .route(SESSION, routes!(sessions::remove_context))
        .route(SESSION, routes!(sessions::pause))
        .route(SESSION, routes!(sessions::resume))
        .route(SESSION, routes!(sessions::fork))
        .route(SESSION, routes!(files::read, files::remove))
        .route(Affinity::Session(SessionUse::Upload), routes!(files::write))
        .route(SESSION, routes!(files::stat))
        .route(SESSION, routes!(files::list))
        .route(SESSION, routes!(files::make_folder))
        .route(SESSION, routes!(files::rename))
        .route(SESSION, routes!(commands::start, commands::list))
        .route(SESSION, routes!(commands::output))
        .route(SESSION, routes!(commands::input))
        .route(SESSION, routes!(commands::signal))
        .route(SESSION, routes!(commands::resize))
        .route(prompt_list("approvals"), routes!(prompts::approvals))
        .route(Affinity::PromptReply, routes!(prompts::approve))
        .route(prompt_list("calls"), routes!(prompts::calls))
        .route(Affinity::PromptReply, routes!(prompts::reply))
        .route(Affinity::Health, routes!(service::health))
        .route(Affinity::Readiness, routes!(service::readiness))
        .route(Affinity::Metrics, routes!(service::metrics))
        .with_document("/openapi.json")
        // The document has these as one route, since it cannot say "any method" or "with slashes".
        .route("/v1/sessions/{id}/ports/{port}", SESSION, any(commands::forward))
        .route("/v1/sessions/{id}/ports/{port}/", SESSION, any(commands::forward))
        .route("/v1/sessions/{id}/ports/{port}/{*path}", SESSION, any(commands::forward))
}

/// Returns the router of rung's own API.
pub fn routes(app: Arc<App>) -> Router {
    let wrong_method = async |method: Method| {
        let error = Error::denied(format!("this path takes no {method}"));
        (StatusCode::METHOD_NOT_ALLOWED, HttpError(error))
    };
    let wrong_path = async |uri: Uri| {
        let error = errors::not_found(format!("there is no route {:.200}", uri.path()));
        HttpError(error.hint("/openapi.json lists them"))
    };
    api()
        .into_router()
        .method_not_allowed_fallback(wrong_method)
        .fallback(wrong_path)
        .with_state(app)
}

/// Returns where a cluster sends each route of rung's own API.
pub fn affinities() -> Affinities {
    api().affinities()
}
