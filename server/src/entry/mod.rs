//! One of a server's sessions: whose it is, when it ends, and its turns to run.

mod copies;
mod expiry;
mod label;
mod pause;
mod quota;
mod resume;
mod turns;

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant, SystemTime};

use rung_scheduler::{Backend, Job, Policy, Script, SessionHandle, Slot, TierName, Work};
use serde_json::{Map, Value};

use self::expiry::Retry;
use self::label::Label;
pub use self::label::{Losses, OnTimeout, without_retention};
pub use self::pause::SessionTransfer;
use self::quota::Quota;
pub use self::turns::{Admitted, InUse};
use self::turns::{IN_WASM, Turn};
use crate::admission::Hold;
use crate::asks::Desk;
use crate::{App, Fault, Key, Listener, NewSession, Secret, lock, token};

/// A session, live or paused.
pub struct Entry {
    /// What callers know it by.
    pub id: String,
    /// [The id](Key::id) of its key.
    pub key: String,
    /// When it was opened or forked.
    pub created: SystemTime,
    app: Weak<App>,
    state: Mutex<State>,
    /// Read while a cell is queued, and written by a pause, so that no cell is queued behind one. It
    /// is taken before `changing`.
    cell_gate: tokio::sync::RwLock<()>,
    /// Held while it is paused, resumed, copied or removed.
    changing: tokio::sync::Mutex<()>,
}

struct State {
    label: Label,
    phase: Phase,
    /// Held while it is live and has a stored copy, so that no other server resumes or removes that.
    slot: Option<Slot>,
    /// Kept in memory only, for a resume.
    secrets: Vec<Secret>,
    attached: Vec<Arc<dyn Any + Send + Sync>>,
    desk: Option<Arc<Desk>>,
    began: Instant,
    last_used: Instant,
    /// In place of the policy's lifetime and idle timeout.
    deadline: Option<Instant>,
    turn: Weak<Turn>,
    /// Each clone is a stream that is open.
    streams: Arc<()>,
    retry: Option<Retry>,
    /// Whether the server is pausing or removing it by itself.
    is_tended: bool,
    /// Whether its pause is being written.
    is_storing: bool,
    /// See [`Entry::is_rolled_back`].
    is_rolled_back: bool,
    /// Whether it is paused for another worker, and so must not wake here.
    has_departed: bool,
    /// Whether this server was the last to have it live.
    is_own: bool,
}

impl State {
    fn live(&self) -> Option<SessionHandle> {
        let Phase::SessionHandle(live, _) = &self.phase else { return None };
        Some(live.clone())
    }

    fn is_suspended(&self) -> bool {
        matches!(self.phase, Phase::Paused(_))
            && self.label.suspension.is_some()
            && !self.is_rolled_back
            && !self.has_departed
    }
}

enum Phase {
    SessionHandle(SessionHandle, Hold),
    Paused(TierName),
    Removed,
}

impl Entry {
    pub(crate) fn open(
        app: &Arc<App>,
        key: &Arc<Key>,
        new: NewSession,
    ) -> Result<Arc<Self>, Fault> {
        let secrets = new.settings.secrets.clone();
        let mut job = app.job(key, new.settings)?;
        job.policy.at_home = new.at_home;
        if let Some(language) = new.language {
            job.work = Work::named(language, Script::inline(""))?;
        }
        app.scheduler().check_start(&job)?;
        if new.on_timeout == OnTimeout::Pause {
            job.tier.unwrap_or(job.native).check_saving()?;
        }
        Quota::All.check(lock(&app.sessions).values(), key, 1)?;
        let label = Label::new(key, &job.policy, new.tools, new.on_timeout, new.notes);
        let entry = Self::new(app, token()[..20].into(), label, Phase::Removed);
        entry.state().secrets = secrets;
        entry.equip(app, key, &mut job);
        let hold = app.admission.hold(key, IN_WASM)?;
        let live = SessionHandle::new(app.scheduler().session(job, Box::pin(tokio::io::empty()))?);
        entry.enlist(app, key, Phase::SessionHandle(live, hold)).map(|()| entry)
    }

    fn new(app: &Arc<App>, id: String, label: Label, phase: Phase) -> Arc<Self> {
        let key = label.key.clone();
        let created = label.created;
        let state = State {
            label,
            phase,
            slot: None,
            secrets: Vec::new(),
            attached: Vec::new(),
            desk: None,
            began: Instant::now(),
            last_used: Instant::now(),
            deadline: None,
            turn: Weak::new(),
            streams: Arc::default(),
            retry: None,
            is_tended: false,
            is_storing: false,
            is_rolled_back: false,
            has_departed: false,
            is_own: false,
        };
        Arc::new(Self {
            id,
            key,
            created,
            app: Arc::downgrade(app),
            state: state.into(),
            cell_gate: Default::default(),
            changing: Default::default(),
        })
    }

    /// Makes `job` this session's.
    fn equip(&self, app: &App, key: &Arc<Key>, job: &mut Job) {
        job.most_memory = app.admission.most_memory(key);
        let desk = Desk::new(app.board.clone(), key.clone(), Some(self.id.clone()));
        let mut state = self.state();
        desk.serve(job, state.label.tools.clone());
        // Its deadline can be moved, and is kept here.
        job.policy.lifetime = Policy::MAX_TIME;
        state.desk = Some(desk);
    }

    /// Gives it a phase and a place in the list, if its key has room for that.
    fn enlist(self: &Arc<Self>, app: &App, key: &Key, phase: Phase) -> Result<(), Fault> {
        let mut sessions = lock(&app.sessions);
        let is_paused = matches!(phase, Phase::Paused(_));
        if !is_paused {
            app.admission.check_open()?;
            Quota::SessionHandle.check(sessions.values(), key, 1)?;
        }
        let mut state = self.state();
        state.phase = phase;
        state.began = Instant::now();
        state.last_used = Instant::now();
        state.deadline = None;
        state.retry = None;
        state.label.suspension = None;
        state.is_rolled_back = false;
        state.has_departed = false;
        state.is_own = !is_paused;
        sessions.insert(self.id.clone(), self.clone());
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn app(&self) -> Result<Arc<App>, Fault> {
        self.app.upgrade().ok_or_else(Fault::draining)
    }

    fn owners(&self) -> Result<(Arc<App>, Arc<Key>), Fault> {
        let app = self.app()?;
        let key = app.keys.with_id(&self.key).ok_or_else(Self::missing)?;
        Ok((app, key))
    }

    /// The refusal of a request for a session that is not there.
    pub fn missing() -> Fault {
        Fault::not_found("there is no such session").hint("it may have expired; start a new one")
    }

    /// See [`NewSession::notes`].
    pub fn notes(&self) -> Map<String, Value> {
        self.state().label.notes.clone()
    }

    /// Changes its notes. They are stored when it is next paused.
    pub fn edit_notes<T>(&self, edit: impl FnOnce(&mut Map<String, Value>) -> T) -> T {
        edit(&mut self.state().label.notes)
    }

    /// A protocol's own state, one of each type. It is not stored, and a fork has a new one.
    pub fn attached<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let all = &mut self.state().attached;
        all.iter().find_map(|it| it.clone().downcast().ok()).unwrap_or_else(|| {
            let new = Arc::<T>::default();
            all.push(new.clone());
            new
        })
    }

    /// What it was opened with.
    pub fn policy(&self) -> Policy {
        self.state().label.policy.clone()
    }

    /// The names of its tools.
    pub fn tools(&self) -> Vec<String> {
        self.state().label.tools.clone()
    }

    /// Whether it is stored, and takes no memory.
    pub fn is_paused(&self) -> bool {
        matches!(self.state().phase, Phase::Paused(_))
    }

    /// Whether the server has paused it by itself, and its next use [wakes](Self::wake) it.
    pub fn is_suspended(&self) -> bool {
        self.state().is_suspended()
    }

    /// Whether it is paused, and only [`resume`](Self::resume) makes it live.
    pub fn awaits_resume(&self) -> bool {
        let state = self.state();
        matches!(state.phase, Phase::Paused(_)) && !state.is_suspended()
    }

    /// Whether it is paused as an older copy, since it was live when its server died.
    pub fn is_rolled_back(&self) -> bool {
        self.state().is_rolled_back
    }

    /// Whether this server has had it live, and nobody has asked for it to be kept.
    pub(crate) fn is_transient(&self) -> bool {
        let state = self.state();
        let is_kept = match state.phase {
            Phase::Paused(_) => state.label.suspension.is_none(),
            _ => state.label.on_timeout == OnTimeout::Pause,
        };
        state.is_own && !is_kept
    }

    /// When its stored copy was made, which tells that copy from any other.
    pub fn stored_at(&self) -> Option<SystemTime> {
        self.state().label.stored
    }

    /// What it has lost. The next cell's result reports that, unless it is [taken](Self::take_losses).
    pub fn losses(&self) -> Losses {
        self.state().label.losses.clone()
    }

    /// What it has lost, for a protocol that tells its caller at once.
    pub fn take_losses(&self) -> Losses {
        std::mem::take(&mut self.state().label.losses)
    }

    /// Where it is, or will start.
    pub fn tier(&self) -> TierName {
        match &self.state().phase {
            Phase::SessionHandle(live, _) => live.tier(),
            Phase::Paused(tier) => *tier,
            Phase::Removed => TierName::Wasm,
        }
    }

    /// Changes what its timeouts do to it.
    pub fn set_on_timeout(&self, on_timeout: OnTimeout) {
        self.state().label.on_timeout = on_timeout;
    }

    /// The session itself, for what takes no room.
    pub fn live(&self) -> Result<SessionHandle, Fault> {
        let state = &mut *self.state();
        state.last_used = Instant::now();
        match &state.phase {
            Phase::SessionHandle(live, _) => Ok(live.clone()),
            Phase::Paused(_) if state.is_rolled_back => {
                Err(Fault::paused(Losses::since(state.label.stored).warnings.concat())
                    .hint("resume it, to go on from there"))
            }
            Phase::Paused(_) => Err(Fault::paused("the session is paused").hint("resume it")),
            Phase::Removed => Err(Self::missing()),
        }
    }

    /// The time limit of a command that its caller waits for.
    pub fn time_for_command(&self, asked: Option<Duration>) -> Result<Duration, Fault> {
        let (app, key) = self.owners()?;
        key.check_timeout(asked)?;
        let is_emulated = key.base().native == TierName::Vm && app.is_emulated();
        let backend = if is_emulated { Backend::Emulated } else { Backend::Kvm };
        Ok(asked.unwrap_or(self.policy().timeout_on(backend)))
    }

    /// Hears of its approvals and its calls to tools.
    pub fn listen(&self) -> Listener {
        self.state().desk.as_ref().map_or_else(Listener::deaf, |desk| desk.listen(false))
    }
}

/// A time of this process's clock, in the form that outlasts it.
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
