//! One of a server's sessions: whose it is, when it ends, and its turns to run.

mod copies;
mod expiry;
mod label;
mod memory;
mod pause;
mod quota;
mod resume;
mod stored;
mod turns;

use std::any::Any;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Mutex, MutexGuard};
use rung_api::{Language, Secret};
use rung_scheduler::{
    Backend, ContextStatus, Job, JobSettings, Policy, Script, SessionHandle, Slot, TierName, Work,
    blocking,
};
use serde_json::{Map, Value};

use self::expiry::Retry;
use self::label::Label;
pub use self::label::{Losses, OnTimeout, without_retention};
use self::memory::WASM_OVERHEAD;
pub use self::pause::SessionTransfer;
use self::quota::Quota;
pub(crate) use self::stored::StoredMetadata;
pub use self::turns::Admitted;
use self::turns::Turn;
use crate::admission::Reservation;
use crate::prompts::{ListenerKind, PromptSource};
use crate::{App, Error, Key, NewSession, PromptListener, Result, UseCounter, errors, token};

/// A session, live or paused.
pub struct ServerSession {
    /// The id that callers know the session by.
    pub id: String,
    /// [The id](Key::id) of the session's key.
    pub key_id: String,
    /// When the session was opened or forked.
    pub created: SystemTime,
    app: Weak<App>,
    state: Mutex<State>,
    /// Read while a cell is queued, and written by a pause, so that no cell is queued behind one.
    /// It is taken before `changing`.
    cell_gate: tokio::sync::RwLock<()>,
    /// Held while the session is paused, resumed, copied or removed.
    changing: tokio::sync::Mutex<()>,
}

struct State {
    label: Label,
    phase: Phase,
    /// Held while the session is live and has a stored copy, so that no other server resumes or
    /// removes that.
    slot: Option<Slot>,
    /// Kept in memory only, for a resume.
    secrets: Vec<Secret>,
    attached: Vec<Arc<dyn Any + Send + Sync>>,
    prompts: Option<Arc<PromptSource>>,
    began: Instant,
    last_used: Instant,
    /// In place of the policy's lifetime and idle timeout.
    deadline: Option<Instant>,
    turn: Weak<Turn>,
    /// The requests that share `turn`.
    requests: UseCounter,
    /// The streams that are open, which need no turn.
    streams: UseCounter,
    retry: Option<Retry>,
    /// Whether the server is pausing or removing the session by itself.
    is_expiring: bool,
    /// Whether a pause is being written.
    is_writing_pause: bool,
    /// See [`ServerSession::is_rolled_back`].
    is_rolled_back: bool,
    /// Whether the session is paused for another worker, and so must not resume here.
    is_handed_over: bool,
    /// Whether this server was the last to have the session live.
    is_own: bool,
}

impl State {
    fn handle(&self) -> Option<SessionHandle> {
        let Phase::Live(handle, _) = &self.phase else { return None };
        Some(handle.clone())
    }

    fn is_suspended(&self) -> bool {
        matches!(self.phase, Phase::Paused(_))
            && self.label.suspension.is_some()
            && !self.is_rolled_back
            && !self.is_handed_over
    }
}

enum Phase {
    Live(SessionHandle, Reservation),
    Paused(TierName),
    Removed,
}

impl ServerSession {
    pub(crate) async fn open(app: &Arc<App>, key: &Arc<Key>, new: NewSession) -> Result<Arc<Self>> {
        let secrets = new.settings.secrets.clone();
        let mut job = session_job(new.language, app.job(key, new.settings).await?);
        job.policy.at_home = new.at_home;
        let scheduler = app.scheduler().clone();
        scheduler.check_start(&job)?.into_result()?;
        let highest_tier = job.tier.unwrap_or(job.native);
        if new.on_timeout == OnTimeout::Pause && scheduler.has_tier(highest_tier) {
            scheduler.check_saving(highest_tier)?;
        }
        let label = Label::new(key, &job.policy, new.tools, new.on_timeout, new.notes);
        let session = Self::new(app, new_id(), label, Phase::Removed);
        session.state().secrets = secrets;
        session.configure(app, key, &mut job);
        let opened = blocking(move || scheduler.session(job, Box::pin(tokio::io::empty()))).await?;
        Quota::All.check(app.sessions.lock().values(), key, 1)?;
        let reservation = app.admission.reserve(key, WASM_OVERHEAD)?;
        session.register(app, key, Phase::Live(SessionHandle::new(opened), reservation))?;
        Ok(session)
    }

    fn new(app: &Arc<App>, id: String, label: Label, phase: Phase) -> Arc<Self> {
        let key_id = label.key.clone();
        let created = label.created;
        let state = State {
            label,
            phase,
            slot: None,
            secrets: Vec::new(),
            attached: Vec::new(),
            prompts: None,
            began: Instant::now(),
            last_used: Instant::now(),
            deadline: None,
            turn: Weak::new(),
            requests: UseCounter::default(),
            streams: UseCounter::default(),
            retry: None,
            is_expiring: false,
            is_writing_pause: false,
            is_rolled_back: false,
            is_handed_over: false,
            is_own: false,
        };
        Arc::new(Self {
            id,
            key_id,
            created,
            app: Arc::downgrade(app),
            state: state.into(),
            cell_gate: Default::default(),
            changing: Default::default(),
        })
    }

    /// Connects `job` to this session's prompts, and sets the limits that the server enforces.
    fn configure(&self, app: &App, key: &Arc<Key>, job: &mut JobSettings) {
        job.has_input = false;
        job.most_memory = app.admission.most_memory(key);
        let prompts = PromptSource::new(app.prompts.clone(), key.clone(), Some(self.id.clone()));
        let mut state = self.state();
        prompts.serve(job, state.label.tools.clone());
        // The deadline can be moved, so the server keeps it.
        job.policy.lifetime = Policy::MAX_TIME;
        state.prompts = Some(prompts);
    }

    /// Sets the session's phase and adds it to the server's list, if its key has room for that.
    fn register(self: &Arc<Self>, app: &App, key: &Key, phase: Phase) -> Result<()> {
        let mut sessions = app.sessions.lock();
        let is_paused = matches!(phase, Phase::Paused(_));
        if !is_paused {
            app.admission.check_open()?;
            Quota::Live.check(sessions.values(), key, 1)?;
        }
        let mut state = self.state();
        state.phase = phase;
        state.began = Instant::now();
        state.last_used = Instant::now();
        state.deadline = None;
        state.retry = None;
        state.label.suspension = None;
        state.is_rolled_back = false;
        state.is_handed_over = false;
        state.is_own = !is_paused;
        sessions.insert(self.id.clone(), self.clone());
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn app(&self) -> Result<Arc<App>> {
        self.app.upgrade().ok_or_else(errors::draining)
    }

    fn app_and_key(&self) -> Result<(Arc<App>, Arc<Key>)> {
        let app = self.app()?;
        let key = app.keys.with_id(&self.key_id).ok_or_else(Self::missing)?;
        Ok((app, key))
    }

    /// Returns the refusal of a request for a session that is not there.
    pub fn missing() -> Error {
        errors::not_found("there is no such session").hint("it may have expired; start a new one")
    }

    /// Returns the session's [notes](NewSession::notes).
    pub fn notes(&self) -> Map<String, Value> {
        self.state().label.notes.clone()
    }

    /// Changes the session's notes. They are stored when the session is next paused.
    pub fn edit_notes<T>(&self, edit: impl FnOnce(&mut Map<String, Value>) -> T) -> T {
        edit(&mut self.state().label.notes)
    }

    /// Returns a protocol's own state for this session, one of each type. That is not stored, and a
    /// fork has a new one.
    pub fn attached<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let all = &mut self.state().attached;
        all.iter().find_map(|attached| attached.clone().downcast().ok()).unwrap_or_else(|| {
            let new = Arc::<T>::default();
            all.push(new.clone());
            new
        })
    }

    /// Returns the policy that the session was opened with.
    pub fn policy(&self) -> Policy {
        self.state().label.policy.clone()
    }

    /// Returns the names of the session's tools.
    pub fn tools(&self) -> Vec<String> {
        self.state().label.tools.clone()
    }

    /// Returns whether the session is on disk, and takes no memory.
    pub fn is_paused(&self) -> bool {
        matches!(self.state().phase, Phase::Paused(_))
    }

    /// Returns whether the server has paused the session by itself, so that its next use
    /// [resumes](Self::resume_if_suspended) it.
    pub fn is_suspended(&self) -> bool {
        self.state().is_suspended()
    }

    /// Returns whether the session is paused, and only [`resume`](Self::resume) makes it live.
    pub fn awaits_resume(&self) -> bool {
        let state = self.state();
        matches!(state.phase, Phase::Paused(_)) && !state.is_suspended()
    }

    /// Returns whether the session is paused as an older copy, since it was live when its server
    /// died.
    pub fn is_rolled_back(&self) -> bool {
        self.state().is_rolled_back
    }

    /// Returns whether this server has had the session live, and nobody has asked for it to be
    /// kept.
    pub(crate) fn is_transient(&self) -> bool {
        let state = self.state();
        let is_kept = match state.phase {
            Phase::Paused(_) => state.label.suspension.is_none(),
            _ => state.label.on_timeout == OnTimeout::Pause,
        };
        state.is_own && !is_kept
    }

    /// Returns when the session's stored copy was made, which tells that copy from any other.
    pub fn stored_at(&self) -> Option<SystemTime> {
        self.state().label.stored
    }

    /// Returns what the session has lost. The next cell's result reports that, unless it is
    /// [taken](Self::take_losses).
    pub fn losses(&self) -> Losses {
        self.state().label.losses.clone()
    }

    /// Takes what the session has lost, for a protocol that tells its caller at once.
    pub fn take_losses(&self) -> Losses {
        std::mem::take(&mut self.state().label.losses)
    }

    /// Returns the session's Linux tier, once it has a sandbox there or must start there, or else
    /// wasm.
    pub fn tier(&self) -> TierName {
        match &self.state().phase {
            Phase::Live(handle, _) => handle.tier(),
            Phase::Paused(tier) => *tier,
            Phase::Removed => TierName::Wasm,
        }
    }

    /// Returns the session's contexts, or none if it is not live.
    pub fn contexts(&self) -> Vec<ContextStatus> {
        let handle = self.state().handle();
        handle.map(|handle| handle.contexts()).unwrap_or_default()
    }

    /// Changes what the session's timeouts do to it.
    pub fn set_on_timeout(&self, on_timeout: OnTimeout) {
        self.state().label.on_timeout = on_timeout;
    }

    /// Returns the live session, for what needs no [turn](Self::admit). This counts as a use.
    pub fn handle(&self) -> Result<SessionHandle> {
        let state = &mut *self.state();
        state.last_used = Instant::now();
        match &state.phase {
            Phase::Live(handle, _) => Ok(handle.clone()),
            Phase::Paused(_) if state.is_rolled_back => {
                Err(errors::paused(Losses::since(state.label.stored).warnings.concat())
                    .hint("resume it, to go on from there"))
            }
            Phase::Paused(_) => Err(errors::paused("the session is paused").hint("resume it")),
            Phase::Removed => Err(Self::missing()),
        }
    }

    /// Returns the time limit of a command that its caller waits for.
    pub fn command_timeout(&self, asked: Option<Duration>) -> Result<Duration> {
        let (app, key) = self.app_and_key()?;
        key.check_timeout(asked)?;
        let is_emulated = key.defaults.native == TierName::Vm && app.is_emulated();
        let backend = if is_emulated { Backend::Emulated } else { Backend::Kvm };
        Ok(asked.unwrap_or(self.policy().timeout_on(backend)))
    }

    /// Returns a listener for the session's approvals and tool calls.
    pub fn listen(&self) -> PromptListener {
        self.listen_as(ListenerKind::Other)
    }

    fn listen_as(&self, kind: ListenerKind) -> PromptListener {
        let prompts = self.state().prompts.clone();
        prompts.map_or_else(PromptListener::closed, |prompts| prompts.listen(kind))
    }
}

fn new_id() -> String {
    token()[..20].into()
}

/// Returns the job that the scheduler makes a session from, whose language is the session's own.
fn session_job(language: Language, settings: JobSettings) -> Job {
    Job::with_settings(Work::new(language, Script::inline("")), settings)
}

/// Converts a time of this process's clock to the form that outlasts it.
fn wall_time(time: Instant) -> SystemTime {
    let now = Instant::now();
    SystemTime::now() + time.saturating_duration_since(now) - now.saturating_duration_since(time)
}

/// The inverse of [`wall_time`].
fn instant(time: SystemTime) -> Instant {
    let now = Instant::now();
    match time.duration_since(SystemTime::now()) {
        Ok(ahead) => now + ahead,
        Err(behind) => now.checked_sub(behind.duration()).unwrap_or(now),
    }
}
