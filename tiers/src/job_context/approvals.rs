//! Deciding what a job asks for: by its policy, or else by its approver, one question at a time.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::Records;
use crate::{Approval, ApprovalMode, Approver, Question};

/// How long an approver has to answer, after which the answer is no.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(300);
/// After so many refusals a job is refused unasked, so that it cannot wear its approver down.
const MAX_REFUSALS: u32 = 10;

/// Decides one job's questions, and times its waits for the approver.
pub(super) struct Approvals {
    rules: Approval,
    approver: Option<Arc<dyn Approver>>,
    record: Arc<Records>,
    /// Locked while a question is open.
    refusals: tokio::sync::Mutex<u32>,
    clock: Mutex<WaitClock>,
}

#[derive(Default)]
struct WaitClock {
    /// The waits that are over.
    past: Duration,
    open_since: Option<Instant>,
}

/// Stops the clock when it is dropped, so also when the question is withdrawn.
struct OpenQuestion<'a>(&'a Approvals);

impl Approvals {
    pub fn new(rules: Approval, approver: Option<Arc<dyn Approver>>, record: Arc<Records>) -> Self {
        Self { rules, approver, record, refusals: 0.into(), clock: Mutex::default() }
    }

    pub fn mode(&self) -> ApprovalMode {
        self.rules.mode
    }

    /// Returns how long the job has waited for its approver, the open question included.
    pub fn waited(&self) -> Duration {
        let clock = self.clock.lock();
        clock.past + clock.open_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Returns whether the job may do what `question` asks, and records that.
    pub async fn decide(&self, question: Question) -> bool {
        let is_granted = match self.rules.answer(&question) {
            Some(answer) => answer,
            None => self.ask(&question).await,
        };
        if self.mode() != ApprovalMode::Strict {
            self.record.lock().note_answer(&question, is_granted);
        }
        is_granted
    }

    async fn ask(&self, question: &Question) -> bool {
        let Some(approver) = &self.approver else { return false };
        let mut refusals = self.refusals.lock().await;
        if *refusals >= MAX_REFUSALS && !matches!(question, Question::Apply { .. }) {
            return false;
        }
        self.clock.lock().open_since = Some(Instant::now());
        let _open = OpenQuestion(self);
        // Counted beforehand, since a job can withdraw its question by hanging up.
        *refusals += 1;
        let Ok(is_granted) = timeout(ANSWER_TIMEOUT, approver.approve(question)).await else {
            tracing::warn!(question = question.to_string(), "the approver did not answer in time");
            return false;
        };
        *refusals -= u32::from(is_granted);
        is_granted
    }
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        let past = self.0.waited();
        *self.0.clock.lock() = WaitClock { past, open_since: None };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Silent;

    #[async_trait::async_trait]
    impl Approver for Silent {
        async fn approve(&self, _: &Question) -> bool {
            std::future::pending().await
        }
    }

    #[tokio::test]
    async fn no_answer_is_a_no_and_withdrawn_questions_run_out() {
        let asking = |approver| Approvals::new(Approval::default(), approver, Arc::default());
        let question = Question::Connect("example.com".parse().unwrap());
        assert!(!asking(None).ask(&question).await);

        let approvals = asking(Some(Arc::new(Silent)));
        let moment = Duration::from_millis(2);
        for _ in 0..MAX_REFUSALS {
            assert!(timeout(moment, approvals.ask(&question)).await.is_err());
        }
        let waited = approvals.waited();
        assert!(waited >= moment);
        assert!(!approvals.ask(&question).await);
        assert_eq!(approvals.waited(), waited);
    }
}
