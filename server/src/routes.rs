//! A router in which each route also says which of a cluster's workers must serve it.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::Method;
use axum::middleware::map_request;
use axum::routing::MethodRouter;

use crate::log;

/// Where a cluster's gateway sends a route's requests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Affinity {
    /// To any worker, since the answer depends on no state.
    AnyWorker,
    /// Nowhere: the gateway says that it is running.
    Health,
    /// Nowhere: the gateway says whether the cluster takes jobs.
    Readiness,
    /// To the queue of one-shot jobs.
    JobQueue,
    /// To a worker that has room for a new session.
    NewSession,
    /// To the worker that has the session `{id}`.
    Session(SessionUse),
    /// To the worker that has the E2B sandbox `{id}`, or else to the key's home worker.
    Sandbox,
    /// To the one worker that holds the key's E2B sandboxes and MCP connections.
    KeyHome,
    /// To every worker, and the lists in their answers are joined.
    List {
        /// The field of the answer that holds the list.
        field: &'static str,
        /// Whether the request fails if a worker does not answer.
        needs_every_worker: bool,
    },
    /// To every worker, and their metrics are joined.
    Metrics,
    /// To every worker, since one of them has the prompt that the request answers.
    PromptReply,
}

/// What a request does to its session, as far as a cluster must know.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SessionUse {
    /// Runs a cell, whose answer may go on from another worker.
    Cell,
    /// Writes a file, whose bytes are too many to keep for another worker.
    Upload,
    /// Removes the session, which must work even if no worker has it.
    Removal,
    /// Anything else.
    Other,
}

/// One route's [`Affinity`].
#[derive(Debug, Clone)]
pub struct RouteAffinity {
    /// The route's method, or `None` for every method.
    pub method: Option<Method>,
    /// The route's path, as axum takes it.
    pub path: String,
    /// Where its requests go.
    pub affinity: Affinity,
}

/// The affinities of one protocol's routes.
pub type Affinities = Vec<RouteAffinity>;

/// One protocol's routes, whose handlers have the state `S`.
pub struct Routes<S> {
    router: Router<S>,
    affinities: Affinities,
}

impl<S: Clone + Send + Sync + 'static> Default for Routes<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S: Clone + Send + Sync + 'static> Routes<S> {
    /// Starts with no routes.
    pub fn new() -> Self {
        Self { router: Router::new(), affinities: Vec::new() }
    }

    /// Adds a route whose methods all have one affinity.
    #[must_use]
    pub fn route(self, path: &str, affinity: Affinity, handler: MethodRouter<S>) -> Self {
        self.route_methods(path, &[None], affinity, handler)
    }

    /// Adds the handlers of some of a path's methods. `None` stands for every method.
    pub(crate) fn route_methods(
        mut self,
        path: &str,
        methods: &[Option<Method>],
        affinity: Affinity,
        handler: MethodRouter<S>,
    ) -> Self {
        let template = Arc::<str>::from(path);
        let record_route = map_request(move |request: Request| {
            log::set_route(&template);
            std::future::ready(request)
        });
        self.router = self.router.route(path, handler.layer(record_route));
        for method in methods {
            self.affinities.push(RouteAffinity {
                method: method.clone(),
                path: path.into(),
                affinity,
            });
        }
        self
    }

    /// Returns the router that serves the routes.
    pub fn into_router(self) -> Router<S> {
        self.router
    }

    /// Returns what a cluster needs to know of the routes.
    pub fn affinities(self) -> Affinities {
        self.affinities
    }
}
