//! `rung serve --cluster`. A gateway keeps nothing that another could not find in NATS, but for
//! the secrets of the jobs that it waits for.

mod connect;
mod gather;
mod jobs;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use rung_api::ErrorCode;
use rung_server::{
    Affinity, HttpError, Key, Keys, ServerSession, SessionUse, StoredKey, UseCounter, errors, log,
    read_json,
};
use serde::de::IgnoredAny;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::bus::unavailable;
use crate::pipe::Pipe;
use crate::roster::Roster;
use crate::route_table::RouteTable;
use crate::{Bus, Error, Result, SharedKeys, recovery, tunnel};

/// How often a gateway that is draining looks whether its requests are over.
const DRAIN_INTERVAL: Duration = Duration::from_millis(20);

/// Takes the requests of a cluster's clients.
pub struct Gateway {
    bus: Arc<Bus>,
    keys: Arc<Keys>,
    roster: watch::Receiver<Roster>,
    route_table: RouteTable,
    /// The jobs that a key may have here, beyond those that may run.
    max_queue: usize,
    /// By key, the jobs that this gateway waits for.
    jobs: Mutex<HashMap<String, UseCounter>>,
    /// The requests that a worker is answering.
    requests: UseCounter,
    is_draining: AtomicBool,
    _tasks: JoinSet<()>,
}

impl Gateway {
    /// Starts following the cluster's keys and workers.
    pub async fn start(bus: Arc<Bus>, max_queue: usize) -> Result<Arc<Self>> {
        let roster = bus.follow::<Roster>().await?;
        let mut tasks = JoinSet::new();
        let adopt_none = |_, _| async { Ok(()) };
        tasks.spawn(recovery::detect_dead_workers(bus.clone(), roster.clone()));
        tasks.spawn(recovery::recover_orphaned_sessions(bus.clone(), roster.clone(), adopt_none));
        let gateway = Arc::new(Self {
            bus,
            keys: Arc::default(),
            roster,
            route_table: RouteTable::new()?,
            max_queue,
            jobs: Mutex::default(),
            requests: UseCounter::default(),
            is_draining: AtomicBool::new(false),
            _tasks: tasks,
        });
        // A policy is the workers' business, and may name their files and variables.
        let bare = |mut key: StoredKey| {
            key.policy = None;
            key
        };
        SharedKeys::mirror(&gateway.bus, &gateway.keys, bare).await?;
        Ok(gateway)
    }

    /// Returns a router with every protocol of a single server.
    pub fn routes(self: &Arc<Self>) -> Router {
        let serve = async |State(gateway): State<Arc<Self>>, request| {
            gateway.serve(request).await.map_err(HttpError)
        };
        Router::new().fallback(serve).with_state(self.clone())
    }

    /// Takes no new jobs or sessions, and waits up to `time` for the requests that are under way.
    pub async fn drain(&self, time: Duration) {
        self.is_draining.store(true, Relaxed);
        let start = Instant::now();
        while start.elapsed() < time && self.is_busy() {
            tokio::time::sleep(DRAIN_INTERVAL).await;
        }
    }

    fn is_busy(&self) -> bool {
        self.requests.count() > 0 || self.jobs.lock().values().any(|jobs| jobs.count() > 0)
    }

    fn check_open(&self) -> Result<()> {
        if self.is_draining.load(Relaxed) {
            return Err(errors::draining());
        }
        self.roster.borrow().check_served(false)
    }

    async fn serve(&self, request: Request) -> Result<Response> {
        if let Some(id) = rung_e2b::sandbox_of(request.headers()) {
            // The sandbox's own tokens are checked by its worker, whose line names the route.
            return match self.call_owner(&id, None).await? {
                Some(pipe) => self.send(pipe, request).await,
                None => self.send(self.call_any().await?, request).await,
            };
        }
        let route = self.route_table.find(request.method(), request.uri().path());
        if let Some(template) = route.template {
            log::set_route(template);
        }
        let caller = self.keys.caller(request.headers()).await;
        match (route.affinity, caller) {
            (Affinity::Health, _) => Ok("ok\n".into_response()),
            (Affinity::Readiness, _) if !self.bus.is_connected() => {
                Err(unavailable("NATS is away"))
            }
            (Affinity::Readiness, _) => self.check_open().map(|()| "ok\n".into_response()),
            // E2B's refusals have their own form.
            (Affinity::AnyWorker, _) | (Affinity::Sandbox | Affinity::KeyHome, Err(_)) => {
                self.send(self.call_any().await?, request).await
            }
            (_, Err(refusal)) => Err(refusal),
            (Affinity::JobQueue, Ok(key)) => self.run(&key, request).await,
            (Affinity::NewSession, Ok(key)) => self.open(&key, request).await,
            (Affinity::Session(session_use), Ok(key)) => {
                if session_use == SessionUse::Removal && self.remove_orphan(&route.id, &key).await?
                {
                    return Ok(StatusCode::NO_CONTENT.into_response());
                }
                self.send_to_owner(&route.id, &key, request).await
            }
            (Affinity::List { field, needs_every_worker }, Ok(_)) => {
                self.list(field, needs_every_worker, request).await
            }
            (Affinity::Metrics, Ok(_)) => self.metrics(request).await,
            (Affinity::PromptReply, Ok(key)) => self.reply(&key, request).await,
            (Affinity::Sandbox, Ok(key)) => match self.call_owner(&route.id, Some(&key)).await? {
                Some(pipe) => self.send(pipe, request).await,
                None => self.send(self.call_home(&key).await?, request).await,
            },
            (Affinity::KeyHome, Ok(key)) => self.send(self.call_home(&key).await?, request).await,
        }
    }

    async fn send(&self, pipe: Pipe, request: Request) -> Result<Response> {
        tunnel::send_request(pipe, request, None, self.requests.enter()).await
    }

    /// Removes a paused session that no worker has, and returns whether it is gone.
    async fn remove_orphan(&self, id: &str, key: &Key) -> Result<bool> {
        let Some(versioned) = self.record(id, Some(key)).await? else { return Ok(false) };
        if versioned.record.paused.is_none()
            || self.bus.document::<Roster>().await?.has(&versioned.record.owner)
        {
            return Ok(false);
        }
        self.bus.remove_record(id, &versioned).await?;
        Ok(self.record(id, Some(key)).await?.is_none())
    }

    async fn send_to_owner(&self, id: &str, key: &Key, request: Request) -> Result<Response> {
        let failure = match self.call_owner(id, Some(key)).await? {
            Some(pipe) => match self.send(pipe, request).await {
                Ok(response) => return Ok(response),
                Err(failure) => failure,
            },
            None => ServerSession::missing(),
        };
        if !self.bus.records.is_lost(id, &key.id).await? {
            return Err(failure);
        }
        let message = "the session's worker has gone, and its variables and files with it";
        let hint =
            "start a new one; a session outlasts its worker as it was when it was last paused";
        Err(Error::new(ErrorCode::Lost, message).hint(hint))
    }

    /// Opens a session on a worker with room, and on one with a VM if the first says that it needs
    /// that.
    async fn open(&self, key: &Key, request: Request) -> Result<Response> {
        let (mut head, body) = request.into_parts();
        let (IgnoredAny, json, _charge) = read_json(key, body).await?;
        head.headers.remove("content-length");
        self.check_open()?;
        let mut needs_linux = false;
        loop {
            let pipe = self.call_with_room(needs_linux).await?;
            let response =
                self.send(pipe, Request::from_parts(head.clone(), json.clone().into())).await?;
            if response.status() != StatusCode::MISDIRECTED_REQUEST || needs_linux {
                return Ok(response);
            }
            needs_linux = true;
        }
    }
}
