//! First-time set-up, in tasks of its own, so that no request's end calls it off.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rung_scheduler::{Progress, TierName, blocking};
use tokio::sync::watch;

use crate::{App, Error, Result};

/// The state of each tier's set-up. It notes each step, and passes it on to be shown.
pub struct SetUp {
    shown: Arc<dyn Progress>,
    step: Mutex<String>,
    builds: tokio::sync::Mutex<HashMap<TierName, Build>>,
}

/// One tier's set-up.
#[derive(Clone)]
struct Build {
    began: Instant,
    /// `None` until the set-up has ended.
    result: watch::Receiver<Option<Result<()>>>,
}

impl SetUp {
    pub fn new(shown: Arc<dyn Progress>) -> Self {
        Self { shown, step: "starting".to_owned().into(), builds: Default::default() }
    }
}

impl Progress for SetUp {
    fn step(&self, title: &str, step: &str) {
        *self.step.lock() = format!("{title}: {step}");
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
    pub async fn ready(&self, tier: TierName) -> Result<()> {
        let Some(mut build) = self.running_build(tier).await else { return Ok(()) };
        let ended = build.result.wait_for(Option::is_some).await;
        let result = ended.ok().and_then(|result| result.clone());
        result.unwrap_or_else(|| Err(Error::failed("set-up was called off")))
    }

    /// Starts `tier`'s set-up, and returns how far it has got. Returns `None` once it is over.
    pub async fn set_up_progress(&self, tier: TierName) -> Option<String> {
        let seconds = self.running_build(tier).await?.began.elapsed().as_secs();
        Some(format!("{} ({seconds} s so far)", self.set_up.step.lock()))
    }

    /// Returns `tier`'s set-up, which this starts if need be, or `None` if the tier is ready.
    async fn running_build(&self, tier: TierName) -> Option<Build> {
        let mut builds = self.set_up.builds.lock().await;
        if let Some(build) = builds.get(&tier) {
            match &*build.result.borrow() {
                None => return Some(build.clone()),
                Some(Ok(())) => return None,
                Some(Err(_)) => {}
            }
        }
        let (ended, result) = watch::channel(None);
        let build = Build { began: Instant::now(), result };
        let scheduler = self.scheduler().clone();
        let is_set_up = blocking(move || scheduler.is_set_up(tier)).await.unwrap_or(false);
        builds.insert(tier, build.clone());
        if is_set_up {
            ended.send_replace(Some(Ok(())));
            return None;
        }
        let scheduler = self.scheduler().clone();
        tokio::spawn(async move {
            let result = scheduler.set_up(tier).await;
            if let Err(error) = &result {
                tracing::error!(%tier, error = error.message, "set-up failed");
            }
            ended.send_replace(Some(result));
        });
        Some(build)
    }
}
