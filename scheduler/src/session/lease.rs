//! A session's hold on its sandbox, which ends with the session's life or after too long a wait.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rung_tiers::{Error, Policy, Result, Sandbox, Status};
use tokio::task::JoinSet;

/// Holds the sandbox between cells. It is freed on time even if nobody calls.
pub struct Lease {
    shared: Arc<Shared>,
    /// Started with the first sandbox, and ended by a drop.
    watcher: JoinSet<()>,
}

struct Shared {
    held: Mutex<Held>,
    lifetime: Duration,
    idle_timeout: Duration,
    end_of_life: Instant,
}

#[derive(Default)]
struct Held {
    sandbox: Option<Sandbox>,
    /// `None` before the first cell, and during one.
    idle_since: Option<Instant>,
    expired: Option<Expired>,
}

/// The option whose time ran out, and that time.
#[derive(Clone, Copy)]
pub struct Expired(pub &'static str, Duration);

impl Lease {
    pub fn new(&Policy { lifetime, idle_timeout, .. }: &Policy) -> Self {
        let (held, end_of_life) = (Mutex::default(), Instant::now() + lifetime);
        let shared = Arc::new(Shared { held, lifetime, idle_timeout, end_of_life });
        Self { shared, watcher: JoinSet::new() }
    }

    pub fn end_of_life(&self) -> Instant {
        self.shared.end_of_life
    }

    pub fn expired(&self) -> Option<Expired> {
        self.shared.held().expired
    }

    pub fn is_empty(&self) -> bool {
        self.shared.held().sandbox.is_none()
    }

    pub fn stay_awake(&mut self) {
        self.shared.held().idle_since = None;
    }

    /// Begins a cell, or other work on the sandbox.
    pub fn take(&mut self) -> Option<Sandbox> {
        let mut held = self.shared.held();
        held.idle_since = None;
        held.sandbox.take()
    }

    /// Ends that work.
    pub fn put(&mut self, sandbox: Option<Sandbox>) {
        let mut held = self.shared.held();
        (held.sandbox, held.idle_since) = (sandbox, Some(Instant::now()));
        if self.watcher.is_empty() {
            self.watcher.spawn(self.shared.clone().watch());
        }
    }
}

impl Drop for Lease {
    /// The watcher ends only when its runtime next runs.
    fn drop(&mut self) {
        self.take();
    }
}

impl Shared {
    /// What is held, after letting go of it if its time is up.
    fn held(&self) -> MutexGuard<'_, Held> {
        let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        if held.idle_since.is_some_and(|since| since.elapsed() >= self.idle_timeout) {
            held.expired.get_or_insert(Expired("idle-timeout", self.idle_timeout));
        } else if Instant::now() >= self.end_of_life {
            held.expired.get_or_insert(Expired("lifetime", self.lifetime));
        }
        if held.expired.is_some() {
            held.sandbox = None;
        }
        held
    }

    /// A cell never has to wake this: it can only make the wait longer.
    async fn watch(self: Arc<Self>) {
        loop {
            let since = match &*self.held() {
                Held { expired: Some(_), .. } => return,
                Held { idle_since, .. } => idle_since.unwrap_or_else(Instant::now),
            };
            tokio::time::sleep_until(self.end_of_life.min(since + self.idle_timeout).into()).await;
        }
    }
}

impl Expired {
    pub fn refuse<T>(self) -> Result<T> {
        let Self(limit, time) = self;
        Err(Error {
            status: Status::Timeout,
            message: format!("the session has ended at its {limit} of {time:?}; its files remain"),
            hint: Some(format!("raise --{limit}")),
        })
    }
}
