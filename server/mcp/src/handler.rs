//! The protocol's requests, and which connection each belongs to.

use std::sync::{Arc, OnceLock};

use axum::http::request::Parts;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, DiscoverResult, Implementation,
    InitializeRequestParams, InitializeResult, ListToolsResult, PaginatedRequestParams,
    ProtocolVersion, ServerCapabilities, ServerConfig,
};
use rmcp::{ErrorData, ServerHandler};
use rung_server::{App, Key, RequestId};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::call::{Context, can_ask};
use crate::connection::Connection;
use crate::owner::{Handshake, Owner};
use crate::tools;

const MAX_CONNECTIONS: usize = 256;

/// What the HTTP requests of one key have in common.
pub struct Shared {
    permits: Arc<Semaphore>,
    /// The one connection of all clients whose protocol version has no handshake.
    stateless: Arc<Connection>,
}

impl Shared {
    pub fn new() -> Self {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        Self { permits, stateless: Arc::new(Connection::new(Owner::Stateless)) }
    }
}

pub struct Handler {
    app: Arc<App>,
    key: Arc<Key>,
    transport: Transport,
}

enum Transport {
    Stdio(Arc<Connection>),
    Http {
        shared: Arc<Shared>,
        /// Set by the client's handshake.
        client: OnceLock<HttpClient>,
    },
}

/// An HTTP client that has made a handshake.
struct HttpClient {
    handshake: Handshake,
    /// Made at the client's first call, which has the connection's id.
    connection: OnceLock<Arc<Connection>>,
    _permit: OwnedSemaphorePermit,
}

impl Handler {
    pub fn for_stdio(app: Arc<App>, key: Arc<Key>, connection: Arc<Connection>) -> Self {
        Self { app, key, transport: Transport::Stdio(connection) }
    }

    pub fn for_http(app: Arc<App>, key: Arc<Key>, shared: Arc<Shared>) -> Self {
        Self { app, key, transport: Transport::Http { shared, client: OnceLock::new() } }
    }

    /// Returns a request's key, whose policy may have changed since the connection was made.
    fn key<'a>(&'a self, head: Option<&'a Parts>) -> &'a Arc<Key> {
        head.and_then(|head| head.extensions.get()).unwrap_or(&self.key)
    }

    fn connection(&self, head: Option<&Parts>) -> &Arc<Connection> {
        let (shared, client) = match &self.transport {
            Transport::Stdio(connection) => return connection,
            Transport::Http { shared, client } => (shared, client),
        };
        let id = head.and_then(|head| head.headers.get("mcp-session-id")?.to_str().ok());
        let Some((client, id)) = client.get().zip(id) else { return &shared.stateless };
        client.connection.get_or_init(|| {
            let owner = Owner::Http { id: id.into(), handshake: client.handshake.clone() };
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
        if let Transport::Http { shared, client } = &self.transport {
            let permit = shared.permits.clone().try_acquire_owned().map_err(|_| {
                let why = format!("this key has {MAX_CONNECTIONS} MCP connections; close one");
                ErrorData::invalid_request(why, None)
            })?;
            let version = result.protocol_version.clone();
            let handshake = Handshake { version, can_ask: can_ask(&request.capabilities) };
            client.get_or_init(|| HttpClient {
                handshake,
                connection: OnceLock::new(),
                _permit: permit,
            });
        }
        context.peer.set_peer_info(request);
        Ok(result)
    }

    /// Lists the protocol versions. Over HTTP only those with a handshake are offered, so that a
    /// client gets a session of its own.
    async fn discover(&self, context: Context) -> Result<DiscoverResult, ErrorData> {
        let mut versions = self.supported_protocol_versions().into_owned();
        if context
            .extensions
            .get::<Parts>()
            .is_some_and(|head| head.uri.query() != Some("stateless"))
        {
            versions.retain(ProtocolVersion::has_initialize);
        }
        Ok(DiscoverResult::from_server_info(versions, self.get_info()))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let key = self.key(context.extensions.get::<Parts>());
        let tools = serde_json::from_str(&tools::descriptions::for_key(key));
        let tools = tools.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let head = context.extensions.get::<Parts>();
        let key = self.key(head);
        // Over HTTP a call is logged under its request's id.
        let id = head.and_then(|head| head.extensions.get::<RequestId>());
        let id = id.copied().unwrap_or_else(RequestId::new);
        id.scope(self.connection(head).call(id, &self.app, key, request, &context)).await
    }
}
