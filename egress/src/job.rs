//! What the gateway keeps for one job.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{OnceCell, Semaphore};

use crate::access::Access;
use crate::ecosystem::Ecosystem;
use crate::failure::Failure;
use crate::net::Target;
use crate::notice::Notice;
use crate::route::Route;
use crate::settings::Limits;

/// How many pages one job may have in memory, being fetched or waiting to be read.
const PAGES_AT_ONCE: usize = 8;
/// How many threads one job may keep waiting for the resolver.
const LOOKUPS_AT_ONCE: usize = 8;
/// How many calls to tools one job may have under way.
const CALLS_AT_ONCE: usize = 8;
/// How many notices, and how many answers of each kind, are remembered for one job.
const MAX_REMEMBERED: usize = 16_384;

/// A package's file that a guest was sent whole.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Served {
    /// The kind of package.
    pub ecosystem: Ecosystem,
    /// The package's name, which for pip is in its normal form.
    pub package: String,
    /// The file's name.
    pub file: String,
    /// The hash of the bytes that were sent, in lower-case hex.
    pub sha256: String,
}

pub(crate) struct Job {
    pub access: Access,
    /// Whether the guest was told that installs are closed.
    pub was_refused: AtomicBool,
    pub last_failure: Mutex<Option<(Route, Failure)>>,
    pub served: Mutex<BTreeSet<Served>>,
    pub page_turns: Arc<Semaphore>,
    pub lookup_turns: Arc<Semaphore>,
    pub calls: Arc<Semaphore>,
    pub connections: Arc<Semaphore>,
    pub hosts: Answers<Target>,
    pub installs: Answers<(Ecosystem, String)>,
    told: Mutex<HashSet<Notice>>,
}

/// What the overseer has said, or is being asked.
pub(crate) struct Answers<Q>(Mutex<HashMap<Q, Arc<OnceCell<bool>>>>);

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<Q: Eq + Hash> Answers<Q> {
    /// Asks unless someone has. A question that cannot be remembered gets a no.
    pub async fn get<F: Future<Output = bool>>(
        &self,
        question: Q,
        ask: impl FnOnce() -> F,
    ) -> bool {
        let answer = {
            let mut answers = lock(&self.0);
            if answers.len() >= MAX_REMEMBERED && !answers.contains_key(&question) {
                return false;
            }
            answers.entry(question).or_default().clone()
        };
        *answer.get_or_init(ask).await
    }
}

impl Job {
    pub fn new(access: Access, limits: &Limits) -> Arc<Self> {
        let turns = |count: usize| Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS)));
        Arc::new(Self {
            access,
            was_refused: AtomicBool::new(false),
            last_failure: Mutex::default(),
            served: Mutex::default(),
            page_turns: turns(PAGES_AT_ONCE),
            lookup_turns: turns(LOOKUPS_AT_ONCE),
            calls: turns(CALLS_AT_ONCE),
            connections: turns(limits.connections),
            hosts: Answers(Mutex::default()),
            installs: Answers(Mutex::default()),
            told: Mutex::default(),
        })
    }

    pub fn tell(&self, notice: Notice) {
        if let Some(overseer) = &self.access.overseer {
            overseer.notice(notice);
        }
    }

    /// Leaves out repeats. With its memory full it repeats itself, so that a flood hides nothing.
    pub fn tell_once(&self, notice: Notice) {
        let mut told = lock(&self.told);
        if told.contains(&notice) {
            return;
        }
        if told.len() < MAX_REMEMBERED {
            told.insert(notice.clone());
        }
        drop(told);
        self.tell(notice);
    }

    /// Notes that a file is about to be complete. One that cannot be noted must not be sent.
    pub fn record(&self, file: Served, max_files: usize) -> Result<(), Failure> {
        let mut served = lock(&self.served);
        if served.len() >= max_files && !served.contains(&file) {
            let cause = format!("the job has asked for over {max_files} package files");
            return Err(Failure::new(cause, "install fewer packages in one job"));
        }
        if served.insert(file.clone()) {
            drop(served);
            let Served { ecosystem, package: name, file, sha256 } = file;
            self.tell(Notice::Package { ecosystem, name, file, sha256 });
        }
        Ok(())
    }
}
