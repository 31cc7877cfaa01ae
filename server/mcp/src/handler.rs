//! The protocol's requests, and which connection each belongs to.

use std::sync::{Arc, OnceLock};

use axum::http::request::Parts;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, DiscoverResult, Implementation,
    InitializeRequestParams, InitializeResult, ListToolsResult, PaginatedRequestParams,
    ProtocolVersion, ServerCapabilities, ServerConfig,
};
use rmcp::{ErrorData, ServerHandler};
use rung_server::{App, Key};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::call::{Context, can_ask};
use crate::connection::Connection;
use crate::owner::{Handshake, Owner};
use crate::tools;

const MAX_CONNECTIONS: usize = 256;

/// What the HTTP requests of one key have in common.
pub struct Shared {
    room: Arc<Semaphore>,
    /// For protocol versions that have no handshake, and so no connections over HTTP.
    stateless: Arc<Connection>,
}

impl Shared {
    pub fn new() -> Self {
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        Self { room, stateless: Arc::new(Connection::new(Owner::Stateless)) }
    }
}

pub struct Handler {
    app: Arc<App>,
    key: Arc<Key>,
    link: Link,
}

enum Link {
    Stdio(Arc<Connection>),
    /// A handshake fills in the second.
    Http(Arc<Shared>, OnceLock<Greeted>),
}

/// An HTTP client that has made a handshake.
struct Greeted {
    handshake: Handshake,
    /// Made at its first call, which has the connection's id.
    connection: OnceLock<Arc<Connection>>,
    _permit: OwnedSemaphorePermit,
}

impl Handler {
    pub fn for_stdio(app: Arc<App>, key: Arc<Key>, connection: Arc<Connection>) -> Self {
        Self { app, key, link: Link::Stdio(connection) }
    }

    pub fn for_http(app: Arc<App>, key: Arc<Key>, shared: Arc<Shared>) -> Self {
        Self { app, key, link: Link::Http(shared, OnceLock::new()) }
    }

    fn connection(&self, head: Option<&Parts>) -> &Arc<Connection> {
        let (shared, own) = match &self.link {
            Link::Stdio(connection) => return connection,
            Link::Http(shared, own) => (shared, own),
        };
        let id = head.and_then(|head| head.headers.get("mcp-session-id")?.to_str().ok());
        let Some((own, id)) = own.get().zip(id) else { return &shared.stateless };
        own.connection.get_or_init(|| {
            let owner = Owner::Http { id: id.into(), handshake: own.handshake.clone() };
            Arc::new(Connection::new(owner))
        })
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("rung", env!("CARGO_PKG_VERSION")))
            .with_instructions(include_str!("instructions.md"))
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: Context,
    ) -> Result<InitializeResult, ErrorData> {
        let result = self.negotiate_initialize(&request)?;
        if let Link::Http(shared, own) = &self.link {
            let permit = shared.room.clone().try_acquire_owned().map_err(|_| {
                let why = format!("this key has {MAX_CONNECTIONS} MCP connections; close one");
                ErrorData::invalid_request(why, None)
            })?;
            let version = result.protocol_version.clone();
            let handshake = Handshake { version, can_ask: can_ask(&request.capabilities) };
            own.get_or_init(|| Greeted { handshake, connection: OnceLock::new(), _permit: permit });
        }
        context.peer.set_peer_info(request);
        Ok(result)
    }

    /// A client that has the choice is led to a handshake, so that it gets a session of its own.
    async fn discover(&self, context: Context) -> Result<DiscoverResult, ErrorData> {
        let mut versions = self.supported_protocol_versions().into_owned();
        if context.extensions.get::<Parts>().is_some_and(|it| it.uri.query() != Some("stateless")) {
            versions.retain(ProtocolVersion::has_initialize);
        }
        Ok(DiscoverResult::from_server_info(versions, self.get_info()))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = serde_json::from_str(tools::DESCRIPTIONS);
        let tools = tools.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        // The key's policy may have changed since the connection was made.
        let head = context.extensions.get::<Parts>();
        let latest = head.and_then(|head| head.extensions.get());
        self.connection(head).call(&self.app, latest.unwrap_or(&self.key), request, &context).await
    }
}
