//! What the gateway keeps for one job.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use tracing::Span;

use crate::access::{Access, Installs};
use crate::ecosystem::Ecosystem;
use crate::failure::Failure;
use crate::net::Target;
use crate::notice::Notice;
use crate::route::Route;
use crate::settings::Limits;

/// How many pages one job may have in memory, being fetched or waiting to be read.
const PAGES_AT_ONCE: usize = 8;
/// How many of those pages may be large.
const LARGE_PAGES_AT_ONCE: usize = 1;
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

pub(crate) struct JobState {
    pub access: Access,
    /// Whether the guest was told that installs are closed.
    pub was_refused: AtomicBool,
    pub last_failure: Mutex<Option<(Route, Failure)>>,
    pub served: Mutex<BTreeSet<Served>>,
    pub page_slots: Arc<Semaphore>,
    pub large_page_slots: Arc<Semaphore>,
    pub lookup_slots: Arc<Semaphore>,
    pub calls: Arc<Semaphore>,
    pub connections: Arc<Semaphore>,
    /// Has a clone for each of the guest's open connections.
    pub guest_connections: Arc<()>,
    pub hosts: Approvals<Target>,
    pub installs: Approvals<(Ecosystem, String)>,
    notified: Mutex<HashSet<Notice>>,
}

/// The hooks' answers so far, and the questions that they are being asked.
pub(crate) struct Approvals<Q>(Mutex<HashMap<Q, Arc<OnceCell<bool>>>>);

impl<Q: Eq + Hash> Approvals<Q> {
    /// Returns the answer to `question`, calling `ask` only the first time. Once too many answers
    /// are kept, a new question gets a no.
    pub async fn get<F: Future<Output = bool>>(
        &self,
        question: Q,
        ask: impl FnOnce() -> F,
    ) -> bool {
        let answer = {
            let mut answers = self.0.lock();
            if answers.len() >= MAX_REMEMBERED && !answers.contains_key(&question) {
                return false;
            }
            answers.entry(question).or_default().clone()
        };
        *answer.get_or_init(ask).await
    }
}

impl JobState {
    pub fn new(access: Access, limits: &Limits) -> Arc<Self> {
        let slots = |count: usize| Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS)));
        Arc::new(Self {
            access,
            was_refused: AtomicBool::new(false),
            last_failure: Mutex::default(),
            served: Mutex::default(),
            page_slots: slots(PAGES_AT_ONCE),
            large_page_slots: slots(LARGE_PAGES_AT_ONCE),
            lookup_slots: slots(LOOKUPS_AT_ONCE),
            calls: slots(CALLS_AT_ONCE),
            connections: slots(limits.connections),
            guest_connections: Arc::default(),
            hosts: Approvals(Mutex::default()),
            installs: Approvals(Mutex::default()),
            notified: Mutex::default(),
        })
    }

    /// Returns what the job may install at present.
    pub fn installs(&self) -> &Installs {
        match &self.access.installs {
            Installs::Closed(_) if self.access.declared_install.is_running() => &Installs::Known,
            usual => usual,
        }
    }

    /// Returns the span that the job's log lines belong in at present.
    pub fn span(&self) -> Span {
        self.access.hooks.as_ref().map_or_else(Span::none, |hooks| hooks.span())
    }

    pub fn notify(&self, notice: Notice) {
        if let Some(hooks) = &self.access.hooks {
            hooks.notice(notice);
        }
    }

    /// Sends a notice unless it is a repeat. Once too many are remembered, repeats are sent too, so
    /// that a flood hides nothing.
    pub fn notify_once(&self, notice: Notice) {
        let mut notified = self.notified.lock();
        if notified.contains(&notice) {
            return;
        }
        if notified.len() < MAX_REMEMBERED {
            notified.insert(notice.clone());
        }
        drop(notified);
        self.notify(notice);
    }

    /// Records that a file is about to be complete. If this fails, the file must not be sent.
    pub fn record(&self, file: Served, max_files: usize) -> Result<(), Failure> {
        let mut served = self.served.lock();
        if served.len() >= max_files && !served.contains(&file) {
            let cause = format!("the job has asked for over {max_files} package files");
            return Err(Failure::with_hint(cause, "install fewer packages in one job"));
        }
        if served.insert(file.clone()) {
            drop(served);
            let Served { ecosystem, package: name, file, sha256 } = file;
            self.notify(Notice::Package { ecosystem, name, file, sha256 });
        }
        Ok(())
    }
}
