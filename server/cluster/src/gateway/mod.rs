//! `rung serve --cluster`. It keeps nothing that another gateway could not find in NATS, but for
//! the secrets of the jobs that it waits for.

mod calling;
mod gather;
mod jobs;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use rung_server::{Entry, Fault, Key, Keys, StoredKey, lock, read_json};
use serde::de::IgnoredAny;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::bus::{RETRY, unavailable};
use crate::pipe::Pipe;
use crate::roster::Roster;
use crate::way::Way;
use crate::{Bus, Result, SharedKeys, sweeper, tunnel};

/// Takes the requests of a cluster's clients.
pub struct Gateway {
    bus: Arc<Bus>,
    keys: Keys,
    roster: watch::Receiver<Roster>,
    /// The jobs that a key may have here, beyond those that may run.
    max_queue: usize,
    /// By key. Each clone is a job that it waits for.
    jobs: Mutex<HashMap<String, Arc<()>>>,
    /// Each clone is a request that a worker has.
    calls: Arc<()>,
    is_draining: AtomicBool,
    _chores: JoinSet<()>,
}

impl Gateway {
    /// Starts following the cluster's keys and workers.
    pub async fn start(bus: Arc<Bus>, max_queue: usize) -> rung_scheduler::Result<Arc<Self>> {
        let (roster, mut chores) = (bus.follow::<Roster>().await?, JoinSet::new());
        chores.spawn(sweeper::find_the_dead(bus.clone(), roster.clone()));
        chores.spawn(sweeper::settle_estates(bus.clone(), roster.clone(), |_, _| async { Ok(()) }));
        let (keys, (jobs, calls, is_draining)) = (Keys::given(None)?, Default::default());
        let gateway = Arc::new(Self {
            bus,
            keys,
            roster,
            max_queue,
            jobs,
            calls,
            is_draining,
            _chores: chores,
        });
        // A policy is the workers' business, and may name their files and variables.
        let bare = |mut key: StoredKey| {
            key.policy = None;
            key
        };
        SharedKeys::mirror(&gateway.bus, &gateway, |it| &it.keys, bare).await?;
        Ok(gateway)
    }

    /// Every protocol of a single server.
    pub fn routes(self: &Arc<Self>) -> Router {
        let serve = async |State(it): State<Arc<Self>>, request| it.serve(request).await;
        Router::new().fallback(serve).with_state(self.clone())
    }

    /// Takes no new jobs or sessions, and waits up to `time` for the requests that it has.
    pub async fn drain(&self, time: Duration) {
        self.is_draining.store(true, Relaxed);
        let start = Instant::now();
        let is_busy =
            || lock(&self.jobs).values().chain([&self.calls]).any(|it| Arc::strong_count(it) > 1);
        while start.elapsed() < time && is_busy() {
            tokio::time::sleep(RETRY / 10).await;
        }
    }

    fn check_open(&self) -> Result<()> {
        if self.is_draining.load(Relaxed) {
            return Err(Fault::draining());
        }
        self.roster.borrow().check_served(false)
    }

    async fn serve(self: &Arc<Self>, request: Request) -> Result<Response> {
        if let Some(id) = rung_e2b::sandbox_of(request.headers()) {
            // Its own tokens are checked there.
            return match self.call_owner(&id, None).await? {
                Some(pipe) => self.ask(pipe, request).await,
                None => self.ask(self.call_any().await?, request).await,
            };
        }
        let (uri, caller) = (request.uri().clone(), self.keys.caller(request.headers()));
        match (Way::of(request.method(), uri.path()), caller) {
            (Way::Health, _) => Ok("ok\n".into_response()),
            (Way::Readiness, _) if !self.bus.is_connected() => Err(unavailable("NATS is away")),
            (Way::Readiness, _) => self.check_open().map(|()| "ok\n".into_response()),
            // E2B's refusals have their own form.
            (Way::Any, _) | (Way::Sandbox(_) | Way::Home, Err(_)) => {
                self.ask(self.call_any().await?, request).await
            }
            (_, Err(refusal)) => Err(refusal),
            (Way::Job, Ok(key)) => self.run(&key, request).await,
            (Way::Open, Ok(key)) => self.open(&key, request).await,
            (Way::Session(id), Ok(key)) => self.ask_owner(id, &key, request).await,
            (Way::Gather(field), _) => self.gather(field, request).await,
            (Way::Metrics, _) => self.metrics(request).await,
            (Way::Reply, Ok(key)) => self.reply(&key, request).await,
            (Way::Sandbox(id), Ok(key)) => match self.call_owner(id, Some(&key)).await? {
                Some(pipe) => self.ask(pipe, request).await,
                None => self.ask(self.call_home(&key).await?, request).await,
            },
            (Way::Home, Ok(key)) => self.ask(self.call_home(&key).await?, request).await,
        }
    }

    async fn ask(&self, pipe: Pipe, request: Request) -> Result<Response> {
        tunnel::ask(pipe, request, None, self.calls.clone()).await
    }

    async fn ask_owner(&self, id: &str, key: &Key, request: Request) -> Result<Response> {
        // A paused session that no worker can take must still be removable.
        if request.method() == Method::DELETE
            && request.uri().path().strip_prefix("/v1/sessions/") == Some(id)
            && let Some(filed) = self.record(id, Some(key)).await?
            && filed.record.paused.is_some()
            && !self.bus.document::<Roster>().await?.has(&filed.record.owner)
        {
            self.bus.remove_record(id, &filed).await?;
            if self.record(id, Some(key)).await?.is_none() {
                return Ok(StatusCode::NO_CONTENT.into_response());
            }
        }
        let failure = match self.call_owner(id, Some(key)).await? {
            Some(pipe) => match self.ask(pipe, request).await {
                Ok(response) => return Ok(response),
                Err(failure) => failure,
            },
            None => Entry::missing(),
        };
        match self.bus.records.is_lost(id, &key.id).await? {
            true => Err(Fault::new(
                StatusCode::GONE,
                "lost",
                "the session's worker has gone, and its variables and files with it",
            )
            .hint(
                "start a new one; a session outlasts its worker as it was when it was last paused",
            )),
            false => Err(failure),
        }
    }

    async fn open(&self, key: &Key, request: Request) -> Result<Response> {
        let (mut head, body) = request.into_parts();
        let (IgnoredAny, json, _room) = read_json(key, body).await?;
        head.headers.remove("content-length");
        self.check_open()?;
        let mut is_native = false;
        loop {
            let pipe = self.call_with_room(is_native).await?;
            let response =
                self.ask(pipe, Request::from_parts(head.clone(), json.clone().into())).await?;
            if response.status() != StatusCode::MISDIRECTED_REQUEST || is_native {
                return Ok(response);
            }
            is_native = true;
        }
    }
}
