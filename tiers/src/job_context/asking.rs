//! Putting questions to a job's approver, one at a time and not for ever.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use crate::{Approver, Question};

const PATIENCE: Duration = Duration::from_secs(300);
/// After so many refusals a job is refused unasked, so that it cannot wear its approver down.
const MAX_REFUSALS: u32 = 10;

#[derive(Default)]
pub struct Asking {
    approver: Option<Arc<dyn Approver>>,
    /// Held while a question is open.
    refusals: tokio::sync::Mutex<u32>,
    clock: Mutex<Clock>,
}

#[derive(Default)]
struct Clock {
    past: Duration,
    open_since: Option<Instant>,
}

/// Stops the clock, even if the question is dropped.
struct Open<'a>(&'a Asking);

impl Asking {
    pub fn new(approver: Option<Arc<dyn Approver>>) -> Self {
        Self { approver, ..Self::default() }
    }

    fn clock(&self) -> MutexGuard<'_, Clock> {
        self.clock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn waited(&self) -> Duration {
        let clock = self.clock();
        clock.past + clock.open_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub async fn ask(&self, question: &Question) -> bool {
        let Some(approver) = &self.approver else { return false };
        let mut refusals = self.refusals.lock().await;
        if *refusals >= MAX_REFUSALS && !matches!(question, Question::Apply { .. }) {
            return false;
        }
        self.clock().open_since = Some(Instant::now());
        let _open = Open(self);
        // Counted beforehand, since a job can withdraw its question by hanging up.
        *refusals += 1;
        let is_granted = timeout(PATIENCE, approver.approve(question)).await.unwrap_or(false);
        *refusals -= u32::from(is_granted);
        is_granted
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let past = self.0.waited();
        *self.0.clock() = Clock { past, open_since: None };
    }
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;

    use super::*;

    struct Silent;

    impl Approver for Silent {
        fn approve(&self, _: &Question) -> Pin<Box<dyn Future<Output = bool> + Send>> {
            Box::pin(std::future::pending())
        }
    }

    #[tokio::test]
    async fn no_answer_is_a_no_and_withdrawn_questions_run_out() {
        let question = Question::Connect("example.com".parse().unwrap());
        assert!(!Asking::new(None).ask(&question).await);

        let (asking, moment) = (Asking::new(Some(Arc::new(Silent))), Duration::from_millis(2));
        for _ in 0..MAX_REFUSALS {
            assert!(timeout(moment, asking.ask(&question)).await.is_err());
        }
        let waited = asking.waited();
        assert!(waited >= moment);
        assert!(!asking.ask(&question).await);
        assert_eq!(asking.waited(), waited);
    }
}
