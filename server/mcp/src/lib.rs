//! The Model Context Protocol, on standard input and output or over HTTP.
//!
//! Each tool is a few calls to [`rung_server`], which holds the policy. A model's arguments and a
//! guest's output are both untrusted. An answer is cut to what a model can read, and says what to
//! do next.

#![forbid(unsafe_code)]

mod answer;
mod approval;
mod call;
mod connection;
mod handler;
mod hints;
mod http;
mod log;
mod owner;
mod sessions;
mod tools;

use std::sync::Arc;

use rmcp::service::ServerInitializeError;
use rung_api::{CommandHint, Error, TierName};
use rung_server::{App, Key, token};

use crate::connection::Connection;
use crate::handler::Handler;
pub use crate::http::{affinities, routes};
use crate::owner::Owner;

/// Serves one client until standard input ends.
pub async fn serve_stdio(app: Arc<App>, key: Arc<Key>) -> Result<(), Error> {
    // This starts first-time set-up, so that it may be over before the first call.
    app.set_up_progress(TierName::Wasm).await;
    let connection = Arc::new(Connection::new(Owner::Stdio { id: token() }));
    let handler = Handler::for_stdio(app, key, connection);
    match rmcp::serve_server(handler, rmcp::transport::stdio()).await {
        Ok(service) => service.waiting().await.map(drop).map_err(Error::failed),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(Error::denied(format!("the MCP handshake failed: {error}"))
            .hint(CommandHint::StartFromMcpClient)),
    }
}
