//! What the gateway keeps for one job.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Semaphore;

use crate::ecosystem::Ecosystem;
use crate::failure::Failure;
use crate::route::Route;

/// How many pages one job may have in memory, being fetched or waiting to be read.
const PAGES_AT_ONCE: usize = 8;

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
    /// Why it is served nothing, if so.
    pub closed: Option<String>,
    pub was_refused: AtomicBool,
    pub last_failure: Mutex<Option<(Route, Failure)>>,
    pub served: Mutex<BTreeSet<Served>>,
    pub page_turns: Arc<Semaphore>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Job {
    pub fn new(closed: Option<String>) -> Arc<Self> {
        Arc::new(Self {
            closed,
            was_refused: AtomicBool::new(false),
            last_failure: Mutex::default(),
            served: Mutex::default(),
            page_turns: Arc::new(Semaphore::new(PAGES_AT_ONCE)),
        })
    }

    /// Notes that a file is about to be complete. One that cannot be noted must not be sent.
    pub fn record(&self, file: Served, max_files: usize) -> Result<(), Failure> {
        let mut served = lock(&self.served);
        if served.len() >= max_files && !served.contains(&file) {
            let cause = format!("the job has asked for over {max_files} package files");
            return Err(Failure::new(cause, "install fewer packages in one job"));
        }
        served.insert(file);
        Ok(())
    }
}
