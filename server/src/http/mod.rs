//! The HTTP API. Each handler's attribute is its entry in the OpenAPI document.

mod asks;
mod commands;
mod events;
mod extract;
mod files;
pub mod hints;
mod jobs;
mod result;
mod service;
mod sessions;

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, StatusCode, Uri, header};
use axum::routing::{any, get};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use self::events::{KEEPALIVE, lines};
pub use self::extract::{MAX_JSON, read_json};
pub use self::jobs::NewRun;
use crate::fault::Failure;
use crate::{App, Fault};

type Result<T> = std::result::Result<T, Fault>;

#[derive(OpenApi)]
#[openapi(
    info(title = "rung", description = "Runs code that nobody has read: in wasm first, and in a microVM when it needs more."),
    security(("key" = [])),
    components(schemas(Failure, events::Line))
)]
struct Document;

/// rung's own routes.
pub fn routes(app: Arc<App>) -> Router {
    let (router, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(jobs::run))
        .routes(routes!(sessions::open, sessions::list))
        .routes(routes!(sessions::show, sessions::remove))
        .routes(routes!(jobs::run_cell))
        .routes(routes!(sessions::interrupt))
        .routes(routes!(sessions::restart))
        .routes(routes!(sessions::pause))
        .routes(routes!(sessions::resume))
        .routes(routes!(sessions::fork))
        .routes(routes!(files::read, files::write, files::remove))
        .routes(routes!(files::stat))
        .routes(routes!(files::list))
        .routes(routes!(files::make_folder))
        .routes(routes!(files::rename))
        .routes(routes!(commands::start, commands::list))
        .routes(routes!(commands::output))
        .routes(routes!(commands::input))
        .routes(routes!(commands::signal))
        .routes(routes!(commands::resize))
        .routes(routes!(asks::approvals))
        .routes(routes!(asks::approve))
        .routes(routes!(asks::calls))
        .routes(routes!(asks::reply))
        .routes(routes!(service::health))
        .routes(routes!(service::readiness))
        .routes(routes!(service::metrics))
        .merge(OpenApiRouter::with_openapi(commands::Ports::openapi()))
        .split_for_parts();
    complete(&mut document);
    let document = axum::body::Bytes::from(document.to_json().unwrap_or_default());
    router
        .route(
            "/openapi.json",
            get(async move || ([(header::CONTENT_TYPE, "application/json")], document)),
        )
        .route("/v1/sessions/{id}/ports/{port}", any(commands::forward))
        .route("/v1/sessions/{id}/ports/{port}/", any(commands::forward))
        .route("/v1/sessions/{id}/ports/{port}/{*path}", any(commands::forward))
        .method_not_allowed_fallback(async |method: Method| {
            Fault::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "invalid",
                format!("this path takes no {method}"),
            )
        })
        .fallback(async |uri: Uri| {
            Fault::not_found(format!("there is no route {:.200}", uri.path()))
                .hint("/openapi.json lists them")
        })
        .with_state(app)
}

/// Adds what holds for every operation.
fn complete(document: &mut utoipa::openapi::OpenApi) {
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("key", scheme);
    let failure = ResponseBuilder::new()
        .description("A refusal or a fault. 429 and 503 come with Retry-After.")
        .content("application/json", Content::new(Some(Ref::from_schema_name("Failure"))))
        .build();
    for item in document.paths.paths.values_mut() {
        for operation in
            [&mut item.get, &mut item.put, &mut item.post, &mut item.delete].into_iter().flatten()
        {
            operation.responses.responses.entry("default".into()).or_insert(failure.clone().into());
            operation.tags = None;
        }
    }
}
