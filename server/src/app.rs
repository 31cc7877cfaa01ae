//! What every protocol shares.

use std::collections::HashMap;
use std::io::Cursor;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use futures_util::future::join_all;
use rung_scheduler::{Data, Error, Finished, Job, Policy, Progress, Scheduler, Store};
use serde_json::{Map, Value};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::admission::{Admission, Need};
use crate::asks::{Board, Desk};
use crate::metrics::Metrics;
use crate::run::collect;
use crate::set_up::SetUp;
use crate::{Capacity, Done, Entry, Fault, Key, Keys, OnTimeout, Run, Settings, lock, warn};

/// How often deadlines and the keys' folder are looked at.
const TICK: Duration = Duration::from_millis(250);
/// How long a server that has drained takes to pause its sessions, unless its drain time is longer.
const PAUSING: Duration = Duration::from_secs(80);
/// Until [`App::set_retention`] is called.
const RETENTION: Duration = Duration::from_hours(7 * 24);
/// The sessions that the server stores by itself at once. Each takes memory meanwhile.
const WRITERS_PER_PROCESSOR: usize = 2;

/// One server's keys, sessions and scheduler.
pub struct App {
    scheduler: Scheduler,
    data: Data,
    templates: Data,
    pub(crate) keys: Keys,
    pub(crate) admission: Admission,
    pub(crate) board: Arc<Board>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) set_up: Arc<SetUp>,
    /// The key of each session that is being stored.
    pub(crate) storing: Mutex<Vec<String>>,
    /// One permit for each session that it is pausing by itself.
    pub(crate) writers: Semaphore,
    retention: Mutex<Duration>,
    pub(crate) sessions: Mutex<HashMap<String, Arc<Entry>>>,
}

/// What a session starts with.
#[derive(Debug, Clone, Default)]
pub struct NewSession {
    /// [The name](rung_scheduler::Work::named) of its language, if that is not Python.
    pub language: Option<&'static str>,
    /// Its policy.
    pub settings: Settings,
    /// The names of the caller's tools.
    pub tools: Vec<String>,
    /// See [`Policy::at_home`](rung_scheduler::Policy::at_home).
    pub at_home: bool,
    /// What its timeouts do to it.
    pub on_timeout: OnTimeout,
    /// Each protocol's own, under a key of its own. A paused session stores them.
    pub notes: Map<String, Value>,
}

impl App {
    /// Reads the keys and the paused sessions, and starts watching deadlines. It pauses sessions to `data`.
    pub fn start(
        store: Store,
        data: Data,
        templates: Data,
        keys: Keys,
        capacity: Capacity,
        progress: Arc<dyn Progress>,
    ) -> Result<Arc<Self>, Error> {
        let set_up = Arc::new(SetUp::new(progress));
        let (scheduler, admission) =
            (Scheduler::new(store, set_up.clone()), Admission::new(capacity));
        let (board, metrics, sessions) = (Arc::default(), Metrics::new().into(), Mutex::default());
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        let app = Arc::new(Self {
            scheduler,
            data,
            templates,
            keys,
            admission,
            board,
            metrics,
            set_up,
            storing: Mutex::default(),
            writers: Semaphore::new(WRITERS_PER_PROCESSOR * processors),
            retention: RETENTION.into(),
            sessions,
        });
        app.keys.refresh();
        for stored in app.data.list(Data::SESSION)? {
            if let Err(why) = Entry::load(&app, &stored.name) {
                warn(format_args!("the paused session {} is left out: {why}", stored.name));
            }
        }
        tokio::spawn(Self::keep_house(Arc::downgrade(&app)));
        Ok(app)
    }

    async fn keep_house(app: Weak<Self>) {
        while let Some(app) = app.upgrade() {
            app.keys.refresh();
            app.scheduler.tidy().await;
            app.all().iter().for_each(Entry::tend);
            drop(app);
            tokio::time::sleep(TICK).await;
        }
    }

    /// What runs its jobs.
    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    /// Whether its VMs are emulated, for want of KVM.
    pub fn is_emulated(&self) -> bool {
        static ANSWER: OnceLock<bool> = OnceLock::new();
        *ANSWER.get_or_init(|| self.scheduler.check_kvm().is_err())
    }

    /// The data folder of its paused sessions.
    pub fn data(&self) -> &Data {
        &self.data
    }

    /// The key that a request has in `Authorization: Bearer` or in `X-API-Key`.
    pub fn key(&self, headers: &HeaderMap) -> Result<Arc<Key>, Fault> {
        self.keys.caller(headers)
    }

    /// Its keys.
    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// A Python job with no source, as `settings` ask and the key allows.
    pub fn job(&self, key: &Key, settings: Settings) -> Result<Job, Fault> {
        if key.template(&settings).is_some() {
            self.scheduler.check_linux("a template needs a VM")?;
        }
        key.job(&self.templates, settings)
    }

    /// Whether a job with the usual limits would start at once.
    pub fn has_room(&self) -> bool {
        self.admission.has_room()
    }

    /// Counts an answer in its metrics.
    pub fn count_response(&self, status: u16) {
        self.metrics.count_response(status);
    }

    /// Starts a one-shot job that came from [`job`](Self::job), once there is room.
    pub async fn run(
        self: &Arc<Self>,
        key: &Arc<Key>,
        mut job: Job,
        tools: Vec<String>,
        stdin: Vec<u8>,
        collects: bool,
    ) -> Result<Run, Fault> {
        let desk = Desk::new(self.board.clone(), key.clone(), None);
        desk.serve(&mut job, tools);
        job.check()?;
        let charge = key.buffers.take(job.work.code().1.len() + stdin.len())?;
        let need = Need { cpus: job.policy.cpus.into(), memory: job.policy.memory.0 };
        let (permit, app) = (self.admission.admit(key, need).await?, self.clone());
        Ok(Run::new(desk.listen(true), charge, |teller| {
            let mut task = JoinSet::new();
            task.spawn(async move {
                let (input, mut events) =
                    (Box::pin(Cursor::new(stdin)), |event| teller.tell(event));
                let Finished { outcome, mut workspace, .. } =
                    app.scheduler.run_streaming(&job, input, &mut events).await;
                app.metrics.count_run(&outcome);
                let contents =
                    workspace.as_mut().filter(|_| collects).map(|it| collect(&job, &outcome, it));
                drop(permit);
                Done { outcome, contents }
            });
            async move {
                let lost =
                    || Done { outcome: Error::failed("the job was lost").into(), contents: None };
                task.join_next().await.and_then(Result::ok).unwrap_or_else(lost)
            }
        }))
    }

    /// A new session. Nothing starts until it is first used.
    pub async fn open(
        self: &Arc<Self>,
        key: &Arc<Key>,
        new: NewSession,
    ) -> Result<Arc<Entry>, Fault> {
        Entry::open(self, key, new)
    }

    /// One of a key's sessions. Another key's is not found.
    pub fn find(self: &Arc<Self>, key: &Key, id: &str) -> Result<Arc<Entry>, Fault> {
        // Another server on this data folder may have paused it.
        let found = self.find_unchecked(id).or_else(|| self.load(id).ok());
        found.filter(|entry| entry.key == key.id).ok_or_else(Entry::missing)
    }

    /// Lists a paused session that has come into its data folder.
    pub fn load(self: &Arc<Self>, id: &str) -> Result<Arc<Entry>, Fault> {
        Entry::load(self, id)?.ok_or_else(Entry::missing)
    }

    /// Any key's session, for a caller that checks a token of its own.
    pub fn find_unchecked(&self, id: &str) -> Option<Arc<Entry>> {
        lock(&self.sessions).get(id).cloned()
    }

    /// A key's sessions, live and paused, oldest first.
    pub fn list(&self, key: &Key) -> Vec<Arc<Entry>> {
        let mut own = self.all();
        own.retain(|entry| entry.key == key.id);
        own.sort_by(|a, b| (a.created, &a.id).cmp(&(b.created, &b.id)));
        own
    }

    /// Every key's sessions.
    pub fn all(&self) -> Vec<Arc<Entry>> {
        lock(&self.sessions).values().cloned().collect()
    }

    /// Sets how long a session that the server has paused by itself is kept, at most.
    pub fn set_retention(&self, time: Duration) {
        *lock(&self.retention) = time.min(Policy::MAX_TIME);
    }

    pub(crate) fn retention(&self) -> Duration {
        *lock(&self.retention)
    }

    /// Takes no more work, and waits up to `time` for what there is. Then it pauses all sessions, side
    /// by side, and fails if any could not be stored.
    pub async fn drain(&self, time: Duration) -> Result<(), Error> {
        self.admission.close();
        let start = Instant::now();
        while start.elapsed() < time && !self.admission.load().is_idle() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let mut pauses = JoinSet::new();
        for entry in self.all().into_iter().filter(|entry| !entry.is_paused()) {
            pauses.spawn(async move { entry.pause_for_shutdown().await });
        }
        let all_paused = async { while pauses.join_next().await.is_some() {} };
        let _ = tokio::time::timeout(PAUSING.max(time), all_paused).await;

        let ended = self.all().into_iter().filter(|entry| entry.end());
        let lost: Vec<_> = ended.map(|entry| entry.id.clone()).collect();
        if lost.is_empty() {
            return Ok(());
        }
        Err(Error::failed(format!(
            "these sessions could not be paused, and have lost all since their last pause: {}",
            lost.join(", ")
        )))
    }

    /// For a server whose one caller has gone for good. Takes no more work, and removes its sessions,
    /// but for those that the caller asked to keep.
    pub async fn remove_transient_sessions(&self) {
        self.admission.close();
        let transient = self.all().into_iter().filter(|entry| entry.is_transient());
        let remove = async |entry: Arc<Entry>| entry.remove().await.unwrap_or_else(warn);
        join_all(transient.map(remove)).await;
    }
}
