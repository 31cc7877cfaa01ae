//! Draft.

/// Draft.
pub fn wrap(_: std::sync::Arc<rung_server::App>, rest: axum::Router) -> axum::Router {
    rest
}
