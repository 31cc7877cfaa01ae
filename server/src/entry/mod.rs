//! One of a server's sessions: whose it is, when it ends, and its turns to run.

mod label;
mod stored;
mod turns;

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant, SystemTime};

use axum::http::StatusCode;
use rung_scheduler::{Backend, Job, Live, Policy, Script, TierName, Work};
use serde_json::{Map, Value};

use self::label::Label;
pub use self::label::{Losses, OnTimeout};
pub use self::stored::Luggage;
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
    /// Held while it is paused, resumed, copied or removed.
    changing: tokio::sync::Mutex<()>,
}

struct State {
    label: Label,
    phase: Phase,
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
    is_expiring: bool,
}

enum Phase {
    Live(Live, Hold),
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
        let label = Label::new(key, &job.policy, new.tools, new.on_timeout, new.notes);
        let entry = Self::new(app, token()[..20].into(), label, Phase::Removed);
        entry.state().secrets = secrets;
        entry.equip(app, key, &mut job);
        let hold = app.admission.hold(key, IN_WASM)?;
        let live = Live::new(app.scheduler().session(job, Box::pin(tokio::io::empty()))?);
        entry.enlist(app, key, Phase::Live(live, hold)).map(|()| entry)
    }

    fn new(app: &Arc<App>, id: String, label: Label, phase: Phase) -> Arc<Self> {
        let (key, created, now) = (label.key.clone(), label.created, Instant::now());
        let (secrets, attached, desk, deadline, turn, streams, is_expiring) = Default::default();
        let state = State {
            label,
            phase,
            secrets,
            attached,
            desk,
            began: now,
            last_used: now,
            deadline,
            turn,
            streams,
            is_expiring,
        };
        let (app, changing) = (Arc::downgrade(app), Default::default());
        Arc::new(Self { id, key, created, app, state: state.into(), changing })
    }

    /// Makes `job` this session's.
    fn equip(&self, app: &App, key: &Arc<Key>, job: &mut Job) {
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
            check_quota(sessions.values(), key, false, 1)?;
        }
        let mut state = self.state();
        (state.phase, state.deadline, state.is_expiring) = (phase, None, false);
        (state.began, state.last_used) = (Instant::now(), Instant::now());
        sessions.insert(self.id.clone(), self.clone());
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn owners(&self) -> Result<(Arc<App>, Arc<Key>), Fault> {
        let app = self.app.upgrade().ok_or_else(Fault::draining)?;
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

    /// Where it is, or will start.
    pub fn tier(&self) -> TierName {
        match &self.state().phase {
            Phase::Live(live, _) => live.tier(),
            Phase::Paused(tier) => *tier,
            Phase::Removed => TierName::Wasm,
        }
    }

    /// When it ends or is paused, unless it is used meanwhile.
    pub fn deadline(&self) -> SystemTime {
        SystemTime::now() + self.state().due().saturating_duration_since(Instant::now())
    }

    /// Fixes its deadline, whether or not it is used.
    pub fn set_deadline(&self, from_now: Duration) -> Result<(), Fault> {
        let most = self.owners()?.1.ceiling().lifetime;
        if from_now > most {
            return Err(Fault::forbidden(format!("the key's sessions last at most {most:?}")));
        }
        let mut state = self.state();
        state.deadline = Some((Instant::now() + from_now).min(state.began + most));
        Ok(())
    }

    /// Changes what its timeouts do to it.
    pub fn set_on_timeout(&self, on_timeout: OnTimeout) {
        self.state().label.on_timeout = on_timeout;
    }

    /// The session itself, for what takes no room.
    pub fn live(&self) -> Result<Live, Fault> {
        let state = &mut *self.state();
        state.last_used = Instant::now();
        match &state.phase {
            Phase::Live(live, _) => Ok(live.clone()),
            Phase::Paused(_) => {
                Err(Fault::new(StatusCode::CONFLICT, "paused", "the session is paused")
                    .hint("resume it"))
            }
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

/// Refuses `more` live or paused sessions than the key may have.
fn check_quota<'a>(
    all: impl ExactSizeIterator<Item = &'a Arc<Entry>>,
    key: &Key,
    are_paused: bool,
    more: usize,
) -> Result<(), Fault> {
    let (most, kind) =
        if are_paused { (key.quotas.paused, "paused") } else { (key.quotas.sessions, "live") };
    let counts = |entry: &&Arc<Entry>| entry.key == key.id && entry.is_paused() == are_paused;
    match all.len() + more > most && all.filter(counts).count() + more > most {
        true => Err(Fault::quota(format!("the key may have only {most} {kind} sessions"))
            .hint("remove some")),
        false => Ok(()),
    }
}
