//! Health checks and metrics.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use rung_api::{ErrorCode, TierName};

use super::Result;
use super::extract::Caller;
use crate::{App, Error, METRICS_TYPE};

/// Whether the server is running
#[utoipa::path(get, path = "/healthz", security(()),
    responses((status = OK, description = "It is.", body = String)))]
pub async fn health() -> &'static str {
    "ok\n"
}

/// Whether the server takes jobs
///
/// It does not during first-time set-up of the wasm tier, or while it drains.
#[utoipa::path(get, path = "/readyz", security(()),
    responses((status = OK, description = "It does.", body = String)))]
pub async fn readiness(State(app): State<Arc<App>>) -> Result<&'static str> {
    app.admission.check_open()?;
    match app.set_up_progress(TierName::Wasm).await {
        Some(step) => Err(Error::new(ErrorCode::SettingUp, step).into()),
        None => Ok("ok\n"),
    }
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", responses((status = OK, description = "Of all keys together.",
    body = String, content_type = "application/openmetrics-text")))]
pub async fn metrics(State(app): State<Arc<App>>, _: Caller) -> impl IntoResponse {
    let states = app
        .sessions()
        .into_iter()
        .map(|session| if session.is_paused() { "paused" } else { session.tier().as_str() });
    let text = app.metrics.render(&app.admission.load(), &states.collect::<Vec<_>>());
    ([(header::CONTENT_TYPE, METRICS_TYPE)], text)
}
