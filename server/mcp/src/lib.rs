//! Draft.

use std::sync::Arc;

/// Draft.
pub fn routes(_: Arc<rung_server::App>) -> axum::Router {
    axum::Router::new()
}

/// Draft.
pub async fn serve_stdio(
    _: Arc<rung_server::App>,
    _: Arc<rung_server::Key>,
) -> rung_scheduler::Result<()> {
    Err(rung_scheduler::Error::unsupported("MCP is not built yet"))
}
