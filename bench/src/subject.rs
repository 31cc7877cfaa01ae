//! One way of running a job, its turns and its timings.

use std::time::Duration;

use rung_scheduler::{Backend, Error, Result, Status, TierName};

use crate::figure::Figure;
use crate::runner::Runner;

/// A subject whose run takes longer has three turns, or one round in three if that is more.
const SLOW: Duration = Duration::from_secs(1);
/// A subject whose run takes longer than this has one round in nine.
const VERY_SLOW: Duration = Duration::from_secs(10);

pub struct Subject {
    /// What is known before any run.
    figure: Figure,
    runner: Result<Runner>,
    answer: Vec<u8>,
    per_turn: usize,
    is_optional: bool,
    needs_warming: bool,
    is_rare: bool,
    rest: Duration,
    backend: Option<Backend>,
    times: Vec<Duration>,
}

impl Subject {
    /// Returns a subject whose job prints 2. Without a runner, it is shown as missing.
    pub fn new(name: impl Into<String>, runner: Result<Runner>) -> Self {
        Self {
            figure: Figure { name: name.into(), ..Figure::default() },
            runner,
            answer: b"2\n".into(),
            per_turn: 1,
            is_optional: false,
            needs_warming: true,
            is_rare: false,
            rest: Duration::ZERO,
            backend: None,
            times: Vec::new(),
        }
    }

    pub fn printing(self, answer: impl Into<Vec<u8>>) -> Self {
        Self { answer: answer.into(), ..self }
    }

    /// Takes the expected output from the last line of `source`, `# Prints ANSWER`.
    pub fn answering(self, source: &str) -> Self {
        match source.rsplit_once("# Prints ") {
            Some((_, answer)) => self.printing(answer),
            None => self,
        }
    }

    pub fn per_turn(self, per_turn: usize) -> Self {
        Self { per_turn, ..self }
    }

    /// Compares this subject with the one named `other`.
    pub fn against(mut self, other: &str) -> Self {
        self.figure.against = (other != self.figure.name).then(|| other.into());
        self
    }

    /// Marks the subject as one whose failure is no fault of rung's.
    pub fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// Skips the subject's warm-up, so that its first run counts.
    pub fn warm(self) -> Self {
        Self { needs_warming: false, ..self }
    }

    /// Labels the subject as emulated, where the outcome does not tell.
    pub fn emulated(mut self, emulated: bool) -> Self {
        self.figure.emulated = emulated;
        self
    }

    /// Limits the subject to the turns of a very slow one.
    pub fn rare(self, is_rare: bool) -> Self {
        Self { is_rare, ..self }
    }

    /// Lengthens the pause after each of the subject's turns.
    pub fn resting(self, rest: Duration) -> Self {
        Self { rest, ..self }
    }

    /// Returns the subject's peak memory, in a run that is not timed.
    pub async fn measure_memory(&mut self) -> Figure {
        let peak = match &mut self.runner {
            Ok(runner) => runner.peak_memory(&self.answer).await,
            Err(error) => Err(error.clone()),
        };
        match peak {
            Ok(peak) => self.figure.with(vec![peak]),
            Err(error) => mark_missing(self.figure.clone(), &error, self.is_optional),
        }
    }

    /// Fills the page cache, and starts any worker.
    pub async fn warm_up(&mut self) {
        if self.needs_warming
            && let Some(time) = self.once().await
        {
            self.cool_down(time).await;
        }
    }

    pub async fn take_turn(&mut self, round: usize, rounds: usize) {
        let turns = match self.times.iter().min() {
            Some(time) if self.is_rare || *time > VERY_SLOW => (rounds / 9).max(1),
            Some(time) if *time > SLOW => (rounds / 3).max(3),
            _ => rounds,
        };
        if self.times.len() / self.per_turn * rounds > round * turns {
            return;
        }
        for _ in 0..self.per_turn {
            let Some(time) = self.once().await else { return };
            self.times.push(time);
        }
        self.cool_down(self.times.last().copied().unwrap_or_default()).await;
    }

    /// A sandbox that has answered may still be ending, and a pool refilling, which the next subject
    /// must not pay for. A slow host needs longer for both, as it does for the job.
    async fn cool_down(&self, last: Duration) {
        let is_vm = self.backend.is_some_and(|backend| backend.tier() == TierName::Vm);
        let millis = match &self.runner {
            Ok(Runner::Cell(..) | Runner::Route(..) | Runner::Peer { fresh: false, .. }) => 5,
            _ if is_vm => 400,
            _ => 40,
        };
        let least = Duration::from_millis(millis);
        tokio::time::sleep(self.rest + least + last.min(least * 2)).await;
    }

    async fn once(&mut self) -> Option<Duration> {
        match self.runner.as_mut().ok()?.once(&self.answer).await {
            Ok(sample) => {
                self.backend = sample.backend;
                Some(sample.time)
            }
            Err(error) => {
                self.runner = Err(error);
                None
            }
        }
    }

    /// Returns the subject's figure, with each time in milliseconds converted by `value`.
    pub fn finish_as(self, value: impl Fn(f64) -> f64) -> Figure {
        if let Err(error) = &self.runner {
            return mark_missing(self.figure, error, self.is_optional);
        }
        let values = self.times.iter().map(|time| value(time.as_secs_f64() * 1e3)).collect();
        let Figure { name, against, emulated, .. } = self.figure;
        let figure = Figure::new(name, self.backend, values);
        Figure { against, emulated: emulated || figure.emulated, ..figure }
    }

    pub fn finish(self) -> Figure {
        self.finish_as(|millis| millis)
    }
}

/// Returns `figure`, marked as missing because of `error`.
pub fn mark_missing(figure: Figure, error: &Error, is_optional: bool) -> Figure {
    let failed = !is_optional && error.status != Status::Unsupported;
    Figure { summary: None, missing: Some(error.message.clone()), failed, ..figure }
}
