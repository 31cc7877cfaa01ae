//! One way of running the job, and its timings.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rung_scheduler::{
    Backend, Cell, Error, Job, Outcome, Result, Scheduler, Script, Session, TierName, Work, route,
};

use crate::{ANSWER, CODE, JAVASCRIPT, Row};

enum Way<'a> {
    /// A whole process, from spawn to exit.
    Process(Command),
    /// A call to a running scheduler, from the request to the outcome.
    Sandbox(&'a Scheduler, Job),
    /// One more cell of a session that has started.
    Cell(Box<Session>, &'static str),
    /// Choosing a tier, and no more.
    Route(Job),
}

pub struct Subject<'a> {
    name: &'static str,
    way: Way<'a>,
    per_turn: usize,
    backend: Option<Backend>,
    against: Option<&'static str>,
    times: Vec<Duration>,
}

impl<'a> Subject<'a> {
    pub fn process(
        name: &'static str,
        program: &Path,
        arguments: &[&str],
        per_turn: usize,
    ) -> Self {
        let mut command = Command::new(program);
        command.args(arguments);
        Self::command(name, command, per_turn)
    }

    pub fn command(name: &'static str, mut command: Command, per_turn: usize) -> Self {
        command.stdin(Stdio::null());
        Self::new(name, Way::Process(command), per_turn)
    }

    /// Has it compared with the subject of that name.
    pub fn against(self, other: &'static str) -> Self {
        Self { against: Some(other).filter(|other| *other != self.name), ..self }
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

    pub fn javascript(name: &'static str, scheduler: &'a Scheduler) -> Self {
        let job = Job::new(Work::JavaScript(Script::inline(JAVASCRIPT)));
        Self::new(name, Way::Sandbox(scheduler, job), 100)
    }

    /// A sandbox whose job imports a module and reads `answer.json` in `folder`.
    pub fn reader(
        name: &'static str,
        scheduler: &'a Scheduler,
        tier: TierName,
        folder: &Path,
    ) -> Result<Self> {
        let mut job = Job::new(Work::Python(Script::inline(include_str!("jobs/read_one.py"))));
        job.grants.set_dir(folder)?;
        job.tier = (tier != TierName::Wasm).then_some(tier);
        Ok(Self::new(
            name,
            Way::Sandbox(scheduler, job),
            if tier == TierName::Wasm { 100 } else { 1 },
        ))
    }

    pub fn cell(name: &'static str, scheduler: &'a Scheduler, code: &'static str) -> Result<Self> {
        let job = Job::new(Work::Python(Script::inline("")));
        let session = scheduler.session(job, Box::pin(tokio::io::empty()))?;
        Ok(Self::new(name, Way::Cell(Box::new(session), code), 100))
    }

    /// The source needs nothing of the VM, so all of it is searched.
    pub fn routing(name: &'static str) -> Self {
        let lines = include_str!("jobs/analysis.py").split_inclusive('\n');
        let source: String = lines.clone().cycle().take(lines.count() * 10).collect();
        debug_assert_eq!(source.lines().count(), 200);
        Self::new(name, Way::Route(Job::new(Work::Python(Script::inline(source)))), 100)
    }

    fn new(name: &'static str, way: Way<'a>, per_turn: usize) -> Self {
        Self { name, way, per_turn, backend: None, against: None, times: Vec::new() }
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
        // A sandbox that has answered may still be ending, and the pool refilling, which the next
        // subject must not pay for. A slow host needs longer for both, as it does for the job.
        let is_vm = self.backend.is_some_and(|backend| backend.tier() == TierName::Vm);
        let least = Duration::from_millis(if is_vm { 500 } else { 100 });
        tokio::time::sleep(least + self.times.last().copied().unwrap_or_default()).await;
        Ok(())
    }

    pub async fn once(&mut self) -> Result<Duration> {
        let name = self.name;
        let mut of_outcome = |outcome: Outcome| {
            self.backend = outcome.backend;
            let climbed = outcome.escalation.map(|escalation| escalation.reason);
            (outcome.stdout, outcome.error.map(|error| error.message).or(climbed))
        };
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
            Way::Sandbox(scheduler, job) => of_outcome(scheduler.run(job).await.outcome),
            Way::Cell(session, code) => of_outcome(session.run(&Cell::new(*code), &mut drop).await),
            Way::Route(job) => {
                let route = route(job);
                (Vec::new(), (route.tier != TierName::Wasm).then_some(route.reason))
            }
        };
        let time = start.elapsed();
        let is_silent = matches!(self.way, Way::Route(_) | Way::Cell(_, ""));
        let answer = if is_silent { b"" } else { ANSWER };
        match trouble
            .or_else(|| (stdout != answer).then(|| format!("it printed {}", stdout.escape_ascii())))
        {
            Some(trouble) => Err(Error::failed(format!("{name} gave a wrong answer: {trouble}"))),
            None => Ok(time),
        }
    }

    pub fn finish(self) -> Row {
        Row { against: self.against, ..Row::new(self.name, self.backend, self.times) }
    }
}
