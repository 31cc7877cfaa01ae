//! The ways of running a job once.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use rung_scheduler::{
    Backend, Cell, Error, Job, Outcome, Result, Scheduler, Session, Status, TierName, When,
};
use tokio::sync::Mutex;

use crate::memory;
use crate::peers::Driver;
use crate::serve::{self, Server};

pub enum Runner {
    /// A whole process, from spawn to exit, with a file as its input.
    Process(Box<tokio::process::Command>, Option<PathBuf>),
    /// A call to a running scheduler, from the request to the outcome, which must end in that tier.
    Sandbox(Scheduler, Box<Job>, TierName),
    /// A request to a running server for this job, in JSON, which must stay in wasm.
    Server(Rc<Server>, String),
    /// One more cell of a session that has started.
    Cell(Rc<Mutex<Session>>, TierName, &'static str),
    /// The second of two cells of a new session, which takes it out of wasm.
    Climb(Scheduler, Box<Job>, [&'static str; 2]),
    /// Choosing a tier, and no more.
    Route(Scheduler, Box<Job>),
    /// A call that a driver makes and times.
    Peer { driver: Rc<Mutex<Driver>>, code: &'static str, fresh: bool },
    /// Clients side by side, each of which runs its job so many times.
    Concurrent(Vec<Runner>, u32),
}

/// A run that gave the right answer.
pub struct Sample {
    pub time: Duration,
    pub backend: Option<Backend>,
}

impl Runner {
    pub fn process(command: Command) -> Self {
        Self::reading(command, None)
    }

    pub fn reading(command: Command, input: Option<PathBuf>) -> Self {
        let mut command = tokio::process::Command::from(command);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.kill_on_drop(true);
        Self::Process(command.into(), input)
    }

    /// Returns a runner of `job` on `tier`. A wasm job is not pinned, so that routing is timed too.
    pub fn sandbox(scheduler: &Scheduler, mut job: Job, tier: TierName) -> Self {
        job.tier = (tier != TierName::Wasm).then_some(tier);
        Self::Sandbox(scheduler.clone(), job.into(), tier)
    }

    /// Runs the job once, and fails unless it prints `answer`.
    pub async fn once(&mut self, answer: &[u8]) -> Result<Sample> {
        let start = Instant::now();
        let (time, stdout, backend) = match self {
            Self::Process(command, input) => {
                let stdout = finish(spawn(command, input)?).await?;
                (start.elapsed(), stdout, None)
            }
            Self::Sandbox(scheduler, job, tier) => {
                let outcome = scheduler.run(job).await.outcome;
                let time = start.elapsed();
                check(&outcome, *tier)?;
                (time, outcome.stdout, outcome.backend)
            }
            Self::Server(server, job) => {
                let stdout = serve::run_in_wasm(server, job.clone()).await?;
                (start.elapsed(), stdout, Some(Backend::Wasmtime))
            }
            Self::Cell(session, tier, code) => {
                let outcome = session.lock().await.run(&Cell::new(*code), &mut drop).await;
                let time = start.elapsed();
                check(&outcome, *tier)?;
                (time, outcome.stdout, outcome.backend)
            }
            Self::Climb(scheduler, job, [first, second]) => {
                let (mut session, _) = open(scheduler, job, TierName::Wasm, first).await?;
                let start = Instant::now();
                let outcome = session.run(&Cell::new(*second), &mut drop).await;
                let time = start.elapsed();
                check(&outcome, job.native)?;
                (time, outcome.stdout, outcome.backend)
            }
            Self::Route(scheduler, job) => match scheduler.route(job) {
                route if route.tier == TierName::Wasm => (start.elapsed(), Vec::new(), None),
                route => return Err(Error::failed(route.reason)),
            },
            Self::Peer { driver, code, fresh } => {
                let (time, stdout) = driver.lock().await.run(code, *fresh).await?;
                (time, stdout.into_bytes(), None)
            }
            Self::Concurrent(clients, each) => {
                let each = *each;
                let client = async |runner: &mut Self| {
                    let mut backend = None;
                    for _ in 0..each {
                        backend = Box::pin(runner.once(answer)).await?.backend;
                    }
                    Ok::<_, Error>(backend)
                };
                let mut runs = Vec::new();
                for runner in clients {
                    runs.push(client(runner));
                }
                let backend = try_join_all(runs).await?.pop().flatten();
                return Ok(Sample { time: start.elapsed(), backend });
            }
        };
        compare(&stdout, answer).map(|()| Sample { time, backend })
    }

    /// Returns the most MiB that a process tree is seen to hold. Looking slows it.
    pub async fn peak_memory(&mut self, answer: &[u8]) -> Result<f64> {
        let Self::Process(command, input) = self else {
            return Err(Error::failed("only a whole process has a peak"));
        };
        let child = spawn(command, input)?;
        let id = child.id().unwrap_or_default();
        let mut peak = 0.0_f64;
        let mut finished = std::pin::pin!(finish(child));
        loop {
            tokio::select! {
                stdout = &mut finished => return compare(&stdout?, answer).map(|()| peak),
                () = tokio::time::sleep(Duration::from_millis(2)) => {
                    peak = peak.max(memory::of_process_tree(id));
                }
            }
        }
    }
}

/// Returns a session that has run one cell in `tier`.
pub async fn open(
    scheduler: &Scheduler,
    job: &Job,
    tier: TierName,
    cell: &str,
) -> Result<(Session, Outcome)> {
    let mut session = scheduler.session(job.clone(), Box::pin(tokio::io::empty()))?;
    let outcome = session.run(&Cell::new(cell), &mut drop).await;
    check(&outcome, tier).map(|()| (session, outcome))
}

pub fn check(outcome: &Outcome, tier: TierName) -> Result<()> {
    if outcome.status != Status::Ok {
        let message = match &outcome.error {
            Some(error) => error.message.clone(),
            None => last_line(&outcome.stderr),
        };
        return Err(match outcome.status {
            Status::Unsupported => Error::unsupported(message),
            status => Error::failed(format!("{}: {message}", status.as_str())),
        });
    }
    match (&outcome.escalation, outcome.backend.map(Backend::tier) == Some(tier)) {
        (Some(climb), false) => Err(Error::failed(format!("it left wasm: {}", climb.reason))),
        (None, false) => Err(Error::failed(format!("it did not run in {}", tier.as_str()))),
        (Some(climb), true) if climb.when == When::Before => {
            Err(Error::failed(format!("it never began in wasm: {}", climb.reason)))
        }
        _ => Ok(()),
    }
}

pub fn compare(stdout: &[u8], answer: &[u8]) -> Result<()> {
    let start = |bytes: &[u8]| bytes[..bytes.len().min(80)].escape_ascii().to_string();
    let wrong = || format!("it printed \"{}\" and not \"{}\"", start(stdout), start(answer));
    (stdout == answer).then_some(()).ok_or_else(|| Error::failed(wrong()))
}

fn spawn(
    command: &mut tokio::process::Command,
    input: &Option<PathBuf>,
) -> Result<tokio::process::Child> {
    if let Some(input) = input {
        command.stdin(File::open(input).map_err(Error::failed)?);
    }
    command.spawn().map_err(|error| {
        let program = command.as_std().get_program().display();
        Error::unsupported(format!("cannot run {program}: {error}"))
    })
}

async fn finish(child: tokio::process::Child) -> Result<Vec<u8>> {
    let output = child.wait_with_output().await.map_err(Error::failed)?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(Error::failed(format!("{}: {}", output.status, last_line(&output.stderr))))
    }
}

fn last_line(text: &[u8]) -> String {
    String::from_utf8_lossy(text).trim_end().lines().last().unwrap_or_default().into()
}
