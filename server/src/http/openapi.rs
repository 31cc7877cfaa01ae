//! The OpenAPI document, which is gathered from the routes as they are added.

use std::sync::Arc;

use axum::body::Bytes;
use axum::http::{Method, header};
use axum::routing::get;
use rung_api::http::{Failure, StreamEvent};
use utoipa::OpenApi;
use utoipa::openapi::path::Operation;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, PathItem, Ref, ResponseBuilder};
use utoipa_axum::router::UtoipaMethodRouter;

use crate::{Affinity, App, Routes};

#[derive(OpenApi)]
#[openapi(
    info(title = "rung", description = "Runs code that nobody has read: in wasm first, and in a microVM when it needs more."),
    security(("key" = [])),
    paths(super::commands::forward),
    components(schemas(Failure, StreamEvent))
)]
struct Document;

/// Routes whose handlers describe themselves.
pub struct DocumentedRoutes {
    routes: Routes<Arc<App>>,
    document: utoipa::openapi::OpenApi,
}

impl DocumentedRoutes {
    pub fn new() -> Self {
        Self { routes: Routes::new(), document: Document::openapi() }
    }

    /// Adds the handlers of one path, as `routes!` returns them.
    pub fn route(mut self, affinity: Affinity, handlers: UtoipaMethodRouter<Arc<App>>) -> Self {
        let (schemas, mut paths, handler) = handlers;
        for (path, item) in &mut paths.paths {
            let methods: Vec<_> = operations(item).map(|(method, _)| Some(method)).collect();
            self.routes = self.routes.route_methods(path, &methods, affinity, handler.clone());
        }
        self.document.paths.merge(paths);
        self.document.components.get_or_insert_default().schemas.extend(schemas);
        self
    }

    /// Returns the routes, and one more at `path` for their document.
    pub fn with_document(mut self, path: &str) -> Routes<Arc<App>> {
        self.add_common_parts();
        let json = Bytes::from(self.document.to_json().unwrap_or_default());
        let serve = async move || ([(header::CONTENT_TYPE, "application/json")], json);
        self.routes.route(path, Affinity::AnyWorker, get(serve))
    }

    /// Adds what holds for every operation.
    fn add_common_parts(&mut self) {
        let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        self.document.components.get_or_insert_default().add_security_scheme("key", scheme);
        let failure = ResponseBuilder::new()
            .description("A refusal or a fault. 429 and 503 come with Retry-After.")
            .content("application/json", Content::new(Some(Ref::from_schema_name("Failure"))))
            .build();
        for (_, operation) in self.document.paths.paths.values_mut().flat_map(operations) {
            operation.responses.responses.entry("default".into()).or_insert(failure.clone().into());
            operation.tags = None;
        }
    }
}

fn operations(item: &mut PathItem) -> impl Iterator<Item = (Method, &mut Operation)> {
    let all = [
        (Method::GET, &mut item.get),
        (Method::PUT, &mut item.put),
        (Method::POST, &mut item.post),
        (Method::PATCH, &mut item.patch),
        (Method::DELETE, &mut item.delete),
    ];
    all.into_iter().filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}
