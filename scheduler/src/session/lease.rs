//! A session's time: its lifetime and its idle timeout, at whose end its sandboxes are freed.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use rung_tiers::{Error, Hint, Limit, Policy, Status};
use tokio::task::JoinSet;
use tracing::debug;

use super::turn::Sandboxes;

/// Keeps a session's clocks. Its sandboxes are freed on time even if nobody calls.
pub(super) struct Lease {
    clocks: Arc<Clocks>,
    /// Has the task that frees the sandboxes, from the first idle moment on.
    watcher: Mutex<JoinSet<()>>,
    can_idle: bool,
}

struct Clocks {
    state: Mutex<State>,
    lifetime: Duration,
    idle_timeout: Duration,
    end_of_life: Instant,
}

#[derive(Clone, Copy)]
enum State {
    /// Before the first cell, and during each.
    Awake,
    Idle {
        since: Instant,
    },
    Expired(Expired),
}

/// The limit whose time ran out.
#[derive(Clone, Copy)]
pub(super) struct Expired {
    pub limit: Limit,
    time: Duration,
}

impl Lease {
    pub fn new(policy: &Policy) -> Self {
        let clocks = Clocks {
            state: Mutex::new(State::Awake),
            lifetime: policy.lifetime,
            idle_timeout: policy.idle_timeout,
            end_of_life: Instant::now() + policy.lifetime,
        };
        Self { clocks: clocks.into(), watcher: Mutex::default(), can_idle: true }
    }

    pub fn end_of_life(&self) -> Instant {
        self.clocks.end_of_life
    }

    pub fn expired(&self) -> Option<Expired> {
        match *self.clocks.state() {
            State::Expired(expired) => Some(expired),
            State::Awake | State::Idle { .. } => None,
        }
    }

    /// Stops the idle clock, unless the session has expired.
    pub fn stay_awake(&self) {
        self.clocks.set(State::Awake);
    }

    /// Stops the idle clock, and keeps the sandboxes until the session is next idle, expired or not.
    pub fn hold_sandboxes(&self) {
        self.stay_awake();
        *self.watcher.lock() = JoinSet::new();
    }

    /// Leaves it to the session's owner to end the session.
    pub fn never_idle(&mut self) {
        self.hold_sandboxes();
        self.can_idle = false;
    }

    pub fn start_idling(&self, sandboxes: Weak<tokio::sync::Mutex<Sandboxes>>) {
        if !self.can_idle {
            return;
        }
        self.clocks.set(State::Idle { since: Instant::now() });
        let mut watcher = self.watcher.lock();
        if watcher.is_empty() {
            let clocks = self.clocks.clone();
            watcher.spawn(async move {
                let expired = clocks.expiry().await;
                debug!(limit = expired.limit.as_str(), "a session has expired");
                if let Some(sandboxes) = sandboxes.upgrade() {
                    sandboxes.lock().await.clear();
                }
            });
        }
    }
}

impl Clocks {
    /// Returns the state, after noting whether time is up.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        match *state {
            State::Expired(_) => {}
            State::Idle { since } if since.elapsed() >= self.idle_timeout => {
                let time = self.idle_timeout;
                *state = State::Expired(Expired { limit: Limit::IdleTimeout, time });
            }
            _ if Instant::now() >= self.end_of_life => {
                *state = State::Expired(Expired { limit: Limit::Lifetime, time: self.lifetime });
            }
            State::Awake | State::Idle { .. } => {}
        }
        state
    }

    fn set(&self, new: State) {
        let mut state = self.state();
        if !matches!(*state, State::Expired(_)) {
            *state = new;
        }
    }

    /// Waits until the session has expired. A cell need not wake this: it only makes the wait longer.
    async fn expiry(&self) -> Expired {
        loop {
            let since = match *self.state() {
                State::Expired(expired) => return expired,
                State::Idle { since } => since,
                State::Awake => Instant::now(),
            };
            tokio::time::sleep_until(self.end_of_life.min(since + self.idle_timeout).into()).await;
        }
    }
}

impl From<Expired> for Error {
    fn from(Expired { limit, time }: Expired) -> Self {
        let message = format!("the session has ended at its {limit} of {time:?}; its files remain");
        Self::new(Status::Timeout, message).hint(Hint::raise(limit))
    }
}
