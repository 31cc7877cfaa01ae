//! Which client a session belongs to. An HTTP connection can be restored from that.

use std::sync::Arc;

use async_trait::async_trait;
use rmcp::model::{ClientCapabilities, Implementation, InitializeRequestParams, ProtocolVersion};
use rmcp::transport::streamable_http_server::session::store::{
    SessionState, SessionStore, SessionStoreError,
};
use rung_server::{App, Key, ServerSession};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// The note that has a session's owner.
pub const NOTE: &str = "mcp_owner";

/// The client that a session belongs to. Paused sessions store this in their notes.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Owner {
    /// The client of one `rung mcp`, by a name that no other process has.
    Stdio { id: String },
    /// An HTTP connection, by its `Mcp-Session-Id`.
    Http { id: String, handshake: Handshake },
    /// All of a key's clients that have no connection.
    Stateless,
}

/// What the server needs to remember of a client's `initialize`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Handshake {
    pub version: ProtocolVersion,
    /// Whether the client can put a question to its user.
    pub can_ask: bool,
}

impl Owner {
    pub fn of(session: &ServerSession) -> Option<Self> {
        serde_json::from_value(session.notes().remove(NOTE)?).ok()
    }
}

/// A key's HTTP connections that still have a session, after a silence or a restart.
pub struct Connections {
    pub app: Arc<App>,
    pub key: Arc<Key>,
}

impl Connections {
    fn sessions_of(&self, connection: &str) -> Vec<(Arc<ServerSession>, Handshake)> {
        let own = |session: Arc<ServerSession>| match Owner::of(&session)? {
            Owner::Http { id, handshake } if id == connection => Some((session, handshake)),
            _ => None,
        };
        self.app.list(&self.key).into_iter().filter_map(own).collect()
    }
}

#[async_trait]
impl SessionStore for Connections {
    async fn load(&self, id: &str) -> Result<Option<SessionState>, SessionStoreError> {
        let Some((_, handshake)) = self.sessions_of(id).pop() else { return Ok(None) };
        let capabilities = if handshake.can_ask { json!({"elicitation": {}}) } else { json!({}) };
        let capabilities: ClientCapabilities = serde_json::from_value(capabilities)?;
        let mut request = InitializeRequestParams::new(capabilities, Implementation::new("", ""));
        request.protocol_version = handshake.version;
        Ok(Some(SessionState::new(request)))
    }

    /// Does nothing: each session stores its connection, and one with no session need not be restored.
    async fn store(&self, _: &str, _: &SessionState) -> Result<(), SessionStoreError> {
        Ok(())
    }

    /// Removes the sessions of a connection that its client has closed.
    async fn delete(&self, id: &str) -> Result<(), SessionStoreError> {
        for (session, _) in self.sessions_of(id) {
            session.remove().await?;
        }
        Ok(())
    }
}
