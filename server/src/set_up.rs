//! First-time set-up, in tasks of its own, so that no request's end calls it off.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use rung_scheduler::{Error, Progress, TierName};
use tokio::sync::watch;

use crate::{App, lock};

type Outcome = watch::Receiver<Option<Result<(), Error>>>;

/// Hears of each step, and passes it on.
pub struct SetUp {
    shown: Arc<dyn Progress>,
    step: Mutex<String>,
    builds: Mutex<Vec<(TierName, Instant, Outcome)>>,
}

impl SetUp {
    pub fn new(shown: Arc<dyn Progress>) -> Self {
        Self { shown, step: "starting".to_owned().into(), builds: Mutex::default() }
    }
}

impl Progress for SetUp {
    fn step(&self, title: &str, step: &str) {
        *lock(&self.step) = format!("{title}: {step}");
        self.shown.step(title, step);
    }

    fn done(&self, title: &str) {
        self.shown.done(title);
    }

    fn cancelled(&self) -> bool {
        self.shown.cancelled()
    }
}

impl App {
    /// Waits until `tier` is set up. If that has failed before, it is tried again.
    pub async fn ready(&self, tier: TierName) -> Result<(), Error> {
        let Some((_, mut outcome)) = self.building(tier) else { return Ok(()) };
        let ended = outcome.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        ended.unwrap_or_else(|| Err(Error::failed("set-up was called off")))
    }

    /// How far `tier`'s set-up has got, unless it is over. This starts it.
    pub fn set_up_progress(&self, tier: TierName) -> Option<String> {
        let (began, _) = self.building(tier)?;
        Some(format!("{} ({} s so far)", lock(&self.set_up.step), began.elapsed().as_secs()))
    }

    fn building(&self, tier: TierName) -> Option<(Instant, Outcome)> {
        let mut builds = lock(&self.set_up.builds);
        builds.retain(|(.., outcome)| !matches!(*outcome.borrow(), Some(Err(_))));
        if let Some((_, began, outcome)) = builds.iter().find(|it| it.0 == tier) {
            return outcome.borrow().is_none().then(|| (*began, outcome.clone()));
        } else if self.scheduler().is_set_up(tier).unwrap_or(false) {
            builds.push((tier, Instant::now(), watch::channel(Some(Ok(()))).1));
            return None;
        }
        let ((ended, outcome), scheduler) = (watch::channel(None), self.scheduler().clone());
        tokio::spawn(async move { ended.send(Some(scheduler.set_up(tier).await)) });
        builds.push((tier, Instant::now(), outcome.clone()));
        Some((Instant::now(), outcome))
    }
}
