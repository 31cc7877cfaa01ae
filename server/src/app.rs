//! What every protocol shares.

use std::collections::HashMap;
use std::io::Cursor;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use rung_api::{ErrorCode, Language, PolicyPatch};
use rung_scheduler::{
    ByteSize, Config, Data, Finished, Job, JobSettings, Placed, Policy, Progress, Scheduler, Store,
    Template, blocking,
};
use serde_json::{Map, Value};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::admission::{Admission, Resources};
use crate::metrics::Metrics;
use crate::prompts::{ListenerKind, PendingPrompts, PromptSource};
use crate::run::{EventSender, collect};
use crate::session::StoredMetadata;
use crate::set_up::SetUp;
use crate::{
    Capacity, Error, Key, Keys, OnTimeout, RequestId, Result, Run, RunEnd, ServerSession, log,
};

/// How often deadlines and the keys' folder are looked at.
const HOUSEKEEPING_INTERVAL: Duration = Duration::from_millis(250);
/// How long a server that has drained takes to pause its sessions, unless its drain time is longer.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(80);
/// The retention until [`App::set_retention`] is called.
const DEFAULT_RETENTION: Duration = Duration::from_hours(7 * 24);
/// The sessions that the server pauses by itself at once. Each takes memory meanwhile.
const PAUSES_PER_PROCESSOR: usize = 2;

/// One server's keys, sessions and scheduler.
pub struct App {
    scheduler: Scheduler,
    data: Data,
    pub(crate) keys: Arc<Keys>,
    pub(crate) admission: Admission,
    pub(crate) prompts: Arc<PendingPrompts>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) set_up: Arc<SetUp>,
    /// The key's id, for each session that is being paused on request.
    pub(crate) pausing: Mutex<Vec<String>>,
    /// One permit for each session that the server is pausing by itself.
    pub(crate) pause_permits: Semaphore,
    retention: Mutex<Duration>,
    pub(crate) sessions: Mutex<HashMap<String, Arc<ServerSession>>>,
}

/// What a session starts with.
#[derive(Debug, Clone, Default)]
pub struct NewSession {
    /// The language of cells that name none.
    pub language: Language,
    /// The policy that the caller asks for.
    pub settings: PolicyPatch,
    /// The names of the caller's tools.
    pub tools: Vec<String>,
    /// See [`Policy::at_home`](rung_scheduler::Policy::at_home).
    pub at_home: bool,
    /// What the session's timeouts do to it.
    pub on_timeout: OnTimeout,
    /// Each protocol's own notes, under a name of its own. A paused session stores them.
    pub notes: Map<String, Value>,
}

/// A one-shot job, with what the server adds to it.
pub(crate) struct OneShot {
    pub job: Job,
    /// The names of the caller's tools.
    pub tools: Vec<String>,
    pub stdin: Vec<u8>,
    /// Whether the contents of the files that the job writes are wanted.
    pub collects: bool,
}

impl App {
    /// Reads the keys and the paused sessions, and starts watching deadlines. Sessions are paused
    /// to `data`. It blocks, so call it before serving.
    pub fn start(
        store: Store,
        config: Arc<Config>,
        data: Data,
        keys: Keys,
        capacity: Capacity,
        progress: Arc<dyn Progress>,
    ) -> Result<Arc<Self>> {
        let set_up = Arc::new(SetUp::new(progress));
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        let app = Arc::new(Self {
            scheduler: Scheduler::new(store, config, set_up.clone()),
            data,
            keys: Arc::new(keys),
            admission: Admission::new(capacity),
            prompts: Arc::default(),
            metrics: Arc::new(Metrics::new()),
            set_up,
            pausing: Mutex::default(),
            pause_permits: Semaphore::new(PAUSES_PER_PROCESSOR * processors),
            retention: DEFAULT_RETENTION.into(),
            sessions: Mutex::default(),
        });
        app.keys.refresh();
        for stored in app.data.list(Data::SESSION)? {
            match StoredMetadata::read(&app.data, &stored.name) {
                Ok(Some(metadata)) => {
                    drop(ServerSession::list_paused(&app, &stored.name, metadata))
                }
                Ok(None) => {}
                Err(error) => tracing::warn!(
                    session = stored.name,
                    error = error.message,
                    "a paused session is left out"
                ),
            }
        }
        tokio::spawn(Self::watch_keys(Arc::downgrade(&app.keys)));
        tokio::spawn(Self::watch_deadlines(Arc::downgrade(&app)));
        Ok(app)
    }

    async fn watch_keys(keys: Weak<Keys>) {
        while let Some(keys) = keys.upgrade() {
            // A panic there is logged by the panic hook.
            let _ = tokio::task::spawn_blocking(move || keys.refresh()).await;
            tokio::time::sleep(HOUSEKEEPING_INTERVAL).await;
        }
    }

    async fn watch_deadlines(app: Weak<Self>) {
        while let Some(app) = app.upgrade() {
            app.scheduler.tidy().await;
            for session in app.sessions() {
                session.check_expiry();
            }
            drop(app);
            tokio::time::sleep(HOUSEKEEPING_INTERVAL).await;
        }
    }

    /// Returns the scheduler that runs the server's jobs.
    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    /// Returns whether the server's VMs are emulated, for want of KVM.
    pub fn is_emulated(&self) -> bool {
        static ANSWER: OnceLock<bool> = OnceLock::new();
        *ANSWER.get_or_init(|| self.scheduler.check_kvm().is_err())
    }

    /// Returns the data folder that holds the server's paused sessions.
    pub fn data(&self) -> &Data {
        &self.data
    }

    /// Returns the key that a request has in `Authorization: Bearer` or in `X-API-Key`.
    pub async fn key(&self, headers: &HeaderMap) -> Result<Arc<Key>> {
        self.keys.caller(headers).await
    }

    /// Returns the server's keys.
    pub fn keys(&self) -> &Arc<Keys> {
        &self.keys
    }

    /// Returns the settings that a request asks for, if its key allows them.
    pub async fn job(&self, key: &Key, asked: PolicyPatch) -> Result<JobSettings> {
        let Some(name) = key.template(&asked) else { return key.settings(&asked) };
        self.scheduler.check_linux("a template needs a VM")?.into_result()?;
        let mut settings = key.settings(&asked)?;
        let data = self.scheduler.config().data()?.clone();
        settings.template = Some(blocking(move || Template::open(&data, &name)).await?);
        Ok(settings)
    }

    /// Returns `wanted`, or less if `key` may not have that. The server's memory and the key's quota
    /// must hold it twice, for a session's VM and for its contexts in wasm.
    pub fn affordable_memory(&self, key: &Key, wanted: ByteSize) -> ByteSize {
        let half = ByteSize::mib((self.admission.all_memory(key).0 / 2) >> 20);
        wanted.min(half).min(key.ceiling().memory)
    }

    /// Returns whether a job with the usual limits would start at once.
    pub fn has_room(&self) -> bool {
        self.admission.has_room()
    }

    /// Counts an answer in the server's metrics.
    pub fn count_response(&self, status: u16) {
        self.metrics.count_response(status);
    }

    /// Starts a one-shot job whose settings came from [`job`](Self::job), once there is room.
    pub(crate) async fn run(self: &Arc<Self>, key: &Arc<Key>, mut new: OneShot) -> Result<Run> {
        let prompts = PromptSource::new(self.prompts.clone(), key.clone(), None);
        let job = &mut new.job;
        prompts.serve(job, std::mem::take(&mut new.tools));
        job.id = RequestId::current().map(|id| id.0);
        job.check()?;
        let charge = key.buffers.take(job.work.code().1.len() + new.stdin.len())?;
        let resources = Resources { cpus: job.policy.cpus.into(), memory: job.policy.memory.0 };
        let permit = self.admission.admit(key, resources).await?;
        let app = self.clone();
        Ok(Run::new(prompts.listen(ListenerKind::Cell), charge, |events| {
            let work = async move {
                let _permit = permit;
                app.run_admitted(new, events).await
            };
            // Dropping the set ends the job.
            let mut task = JoinSet::new();
            task.spawn(work.in_current_span());
            async move {
                let ended = task.join_next().await.and_then(Result::ok);
                ended.unwrap_or_else(|| Placed::Here(Error::failed("the job was lost").into()))
            }
        }))
    }

    async fn run_admitted(&self, new: OneShot, events: EventSender) -> Placed<RunEnd> {
        let OneShot { mut job, stdin, collects, .. } = new;
        job.has_input = !stdin.is_empty();
        let input = Box::pin(Cursor::new(stdin));
        let mut send = |event| events.send(event);
        let Finished { outcome, workspace, .. } =
            match self.scheduler.run_or_hand_over(&job, input, &mut send).await {
                Placed::Here(finished) => finished,
                Placed::HandedOver(handover) => {
                    self.metrics.count_handover();
                    return Placed::HandedOver(handover);
                }
            };
        self.metrics.count_run(&outcome);
        let Some(mut workspace) = workspace.filter(|_| collects) else {
            return Placed::Here(RunEnd { outcome, contents: None });
        };
        let limit = job.policy.max_output;
        let collected = blocking(move || {
            let contents = Some(collect(&outcome, &mut workspace, limit));
            Ok(RunEnd { outcome, contents })
        });
        Placed::Here(collected.await.unwrap_or_else(RunEnd::from))
    }

    /// Opens a session. Nothing starts until it is first used.
    pub async fn open(
        self: &Arc<Self>,
        key: &Arc<Key>,
        new: NewSession,
    ) -> Result<Arc<ServerSession>> {
        let session = ServerSession::open(self, key, new).await?;
        log::set_session(&session.id);
        Ok(session)
    }

    /// Returns one of a key's sessions. Another key's is not found.
    pub async fn find(self: &Arc<Self>, key: &Key, id: &str) -> Result<Arc<ServerSession>> {
        let log_unless_absent = |error: &Error| {
            if error.code == ErrorCode::Failed {
                tracing::warn!(error = error.message, "cannot read a paused session");
            }
        };
        let found = match self.session(id) {
            Some(session) => Some(session),
            // Another server on this data folder may have paused it.
            None => self.load(id).await.inspect_err(log_unless_absent).ok(),
        };
        let own = found.filter(|session| session.key_id == key.id);
        own.inspect(|session| log::set_session(&session.id)).ok_or_else(ServerSession::missing)
    }

    /// Returns any key's session, for a request whose protocol checks a token of its own.
    pub fn find_unchecked(&self, id: &str) -> Option<Arc<ServerSession>> {
        self.session(id).inspect(|session| log::set_session(&session.id))
    }

    /// Returns any key's session, for the server's own use.
    pub fn session(&self, id: &str) -> Option<Arc<ServerSession>> {
        self.sessions.lock().get(id).cloned()
    }

    /// Lists a paused session that has come into the server's data folder.
    pub async fn load(self: &Arc<Self>, id: &str) -> Result<Arc<ServerSession>> {
        let metadata = StoredMetadata::load(self, id).await?;
        Ok(ServerSession::list_paused(self, id, metadata))
    }

    /// Returns a key's sessions, live and paused, oldest first.
    pub fn list(&self, key: &Key) -> Vec<Arc<ServerSession>> {
        let mut own = self.sessions();
        own.retain(|session| session.key_id == key.id);
        own.sort_by(|a, b| (a.created, &a.id).cmp(&(b.created, &b.id)));
        own
    }

    /// Returns every key's sessions.
    pub fn sessions(&self) -> Vec<Arc<ServerSession>> {
        self.sessions.lock().values().cloned().collect()
    }

    /// Sets how long a session that the server has paused by itself is kept, at most.
    pub fn set_retention(&self, time: Duration) {
        *self.retention.lock() = time.min(Policy::MAX_TIME);
    }

    pub(crate) fn retention(&self) -> Duration {
        *self.retention.lock()
    }

    /// Takes no more work, and waits up to `time` for what there is. Then it pauses all sessions,
    /// side by side, and fails if any could not be paused.
    pub async fn drain(&self, time: Duration) -> Result<()> {
        self.admission.close();
        let start = Instant::now();
        while start.elapsed() < time && !self.admission.load().is_idle() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let mut pauses = JoinSet::new();
        for session in self.sessions().into_iter().filter(|session| !session.is_paused()) {
            pauses.spawn(async move { session.pause_for_shutdown().await });
        }
        let all_paused = async { while pauses.join_next().await.is_some() {} };
        let _ = tokio::time::timeout(PAUSE_TIMEOUT.max(time), all_paused).await;

        let ended = self.sessions().into_iter().filter(|session| session.end());
        let lost: Vec<_> = ended.map(|session| session.id.clone()).collect();
        if lost.is_empty() {
            return Ok(());
        }
        Err(Error::failed(format!(
            "these sessions could not be paused, and have lost all since their last pause: {}",
            lost.join(", ")
        )))
    }

    /// Takes no more work, and removes all sessions but those that the caller asked to keep. It is
    /// for a server whose one caller has gone for good.
    pub async fn remove_transient_sessions(&self) {
        self.admission.close();
        let transient = self.sessions().into_iter().filter(|session| session.is_transient());
        let remove = async |session: Arc<ServerSession>| {
            if let Err(error) = session.remove().await {
                tracing::warn!(
                    session = %session.id,
                    error = error.message,
                    "cannot remove the session"
                );
            }
        };
        join_all(transient.map(remove)).await;
    }
}
