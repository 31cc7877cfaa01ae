//! One way of running the job, and its timings.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rung_scheduler::{Backend, Error, Job, Result, Scheduler, Script, TierName, Work};

use crate::{ANSWER, CODE, Row};

const PROCESSES_PER_TURN: usize = 10;

enum Way<'a> {
    /// A whole process, from spawn to exit.
    Process(Command),
    /// A call to a running scheduler, from the request to the outcome.
    Sandbox(&'a Scheduler, Job),
}

pub struct Subject<'a> {
    name: &'static str,
    way: Way<'a>,
    per_turn: usize,
    backend: Option<Backend>,
    times: Vec<Duration>,
}

impl<'a> Subject<'a> {
    pub fn process(name: &'static str, program: &Path, arguments: &[&str]) -> Self {
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null());
        Self::new(name, Way::Process(command), PROCESSES_PER_TURN)
    }

    pub fn sandbox(
        name: &'static str,
        scheduler: &'a Scheduler,
        tier: TierName,
        per_turn: usize,
    ) -> Self {
        let mut job = Job::new(Work::Python(Script::inline(CODE)));
        // The wasm job is routed like any other, and `once` checks where it ran.
        job.tier = (tier != TierName::Wasm).then_some(tier);
        Self::new(name, Way::Sandbox(scheduler, job), per_turn)
    }

    fn new(name: &'static str, way: Way<'a>, per_turn: usize) -> Self {
        Self { name, way, per_turn, backend: None, times: Vec::new() }
    }

    /// Fills the page cache, and starts any worker.
    pub async fn warm_up(&mut self) -> Result<()> {
        self.once().await.map(drop)
    }

    pub async fn take_turn(&mut self) -> Result<()> {
        for _ in 0..self.per_turn {
            let time = self.once().await?;
            self.times.push(time);
        }
        // A sandbox that has answered may still be ending, which the next subject must not pay for.
        tokio::time::sleep(Duration::from_millis(100)).await;
        Ok(())
    }

    pub async fn once(&mut self) -> Result<Duration> {
        let name = self.name;
        let start = Instant::now();
        let (stdout, trouble) = match &mut self.way {
            Way::Process(command) => {
                let output =
                    command.output().map_err(|error| Error::failed(format!("{name}: {error}")))?;
                (
                    output.stdout,
                    (!output.status.success())
                        .then(|| String::from_utf8_lossy(&output.stderr).into()),
                )
            }
            Way::Sandbox(scheduler, job) => {
                let outcome = scheduler.run(job).await.outcome;
                self.backend = outcome.backend;
                let climbed = outcome.escalation.map(|escalation| escalation.reason);
                (outcome.stdout, outcome.error.map(|error| error.message).or(climbed))
            }
        };
        let time = start.elapsed();
        match trouble
            .or_else(|| (stdout != ANSWER).then(|| format!("it printed {}", stdout.escape_ascii())))
        {
            Some(trouble) => Err(Error::failed(format!("{name} gave a wrong answer: {trouble}"))),
            None => Ok(time),
        }
    }

    pub fn finish(self) -> Row {
        Row::new(self.name, self.backend, self.times)
    }
}
