//! A job's question, on its way to the user.
//!
//! A session has one open at a time, and it stays open when the program that asked is killed. So
//! one that a call leaves unanswered is put again in the next, which may be waiting behind it.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rung_scheduler::Question;
use rung_server::{Prompt, PromptSubject, ServerSession};

pub struct Approval {
    pub question: Question,
    prompt: Weak<Prompt>,
    unanswered: Arc<Unanswered>,
}

/// The prompt that a call left unanswered. It is weak, so that it goes when the job stops waiting.
#[derive(Default)]
struct Unanswered(Mutex<Weak<Prompt>>);

impl Approval {
    pub fn of(session: &ServerSession, prompt: &Arc<Prompt>) -> Option<Self> {
        let PromptSubject::Approval(question) = &prompt.subject else { return None };
        Some(Self {
            question: question.clone(),
            prompt: Arc::downgrade(prompt),
            unanswered: session.attached(),
        })
    }

    /// Takes the prompt that an earlier call left unanswered.
    pub fn unanswered(session: &ServerSession) -> Option<Arc<Prompt>> {
        std::mem::take(&mut *session.attached::<Unanswered>().0.lock()).upgrade()
    }

    pub fn answer(mut self, is_allowed: bool) {
        if let Some(prompt) = std::mem::take(&mut self.prompt).upgrade() {
            prompt.allow(is_allowed);
        }
    }
}

impl Drop for Approval {
    fn drop(&mut self) {
        if self.prompt.upgrade().is_some() {
            *self.unanswered.0.lock() = self.prompt.clone();
        }
    }
}
