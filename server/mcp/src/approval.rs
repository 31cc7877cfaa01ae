//! A job's question, on its way to the user.
//!
//! A session has one open at a time, and it stays open when the program that asked is killed. So
//! one that a call leaves unanswered is put again in the next, which may be waiting behind it.

use std::sync::{Arc, Mutex, Weak};

use rung_scheduler::Question;
use rung_server::{Ask, Entry, Subject};

use crate::lock;

pub struct Approval {
    pub question: Question,
    ask: Weak<Ask>,
    left_over: Arc<LeftOver>,
}

/// Weak, so that it goes when the job stops waiting.
#[derive(Default)]
struct LeftOver(Mutex<Weak<Ask>>);

impl Approval {
    pub fn of(entry: &Entry, ask: &Arc<Ask>) -> Option<Self> {
        let Subject::Approval(question) = &ask.subject else { return None };
        Some(Self {
            question: question.clone(),
            ask: Arc::downgrade(ask),
            left_over: entry.attached(),
        })
    }

    /// What an earlier call left unanswered.
    pub fn left_over(entry: &Entry) -> Option<Arc<Ask>> {
        std::mem::take(&mut *lock(&entry.attached::<LeftOver>().0)).upgrade()
    }

    pub fn answer(mut self, is_allowed: bool) {
        if let Some(ask) = std::mem::take(&mut self.ask).upgrade() {
            ask.allow(is_allowed);
        }
    }
}

impl Drop for Approval {
    fn drop(&mut self) {
        if self.ask.strong_count() > 0 {
            *lock(&self.left_over.0) = self.ask.clone();
        }
    }
}
