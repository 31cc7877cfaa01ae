//! `rung serve` under load, with the client on the same host. Every answer is checked.

mod server;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::StatusCode;
use rung_scheduler::{Error, Result};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

pub use self::server::Footprint;
pub(crate) use self::server::Server;
use crate::Row;
use crate::host::{self, Host};

const JOB: &str = r#"{"code": "print(1+1)"}"#;
/// The load that is promised, in jobs a second.
const LOAD: u32 = 1000;
const CONNECTIONS: u32 = 16;
/// Twice what the server queues. Past that the client falls behind, and reports its real rate.
const MAX_IN_FLIGHT: usize = 512;
const SESSIONS: u32 = 2000;
/// The parts of the long run, after each of which the footprint is taken.
const PARTS: u32 = 10;

/// The figures of one run under load.
#[derive(Debug, Serialize)]
pub struct Report {
    host: Host,
    /// The fresh wasm jobs of the long run.
    pub jobs: u32,
    /// Their rate, from 16 connections that each wait for an answer.
    pub jobs_per_second: f64,
    /// After each tenth of them.
    pub footprints: Vec<Footprint>,
    /// At half of the promised load.
    pub half_load: Offered,
    /// At ten times that load.
    pub overload: Offered,
    /// How many sessions were kept idle.
    pub sessions: u32,
    /// What each added to the footprint.
    pub mib_per_session: f64,
}

/// Jobs that were sent on a schedule, whether or not earlier ones had been answered.
#[derive(Debug, Serialize)]
pub struct Offered {
    /// The rate at which they were really sent.
    pub per_second: f64,
    /// Those that ran, each timed from when it was due.
    pub served: Row,
    /// Those that got 429 with `Retry-After`.
    pub shed: usize,
}

/// Measures, with `jobs` in the long run. `rung` is this program, and `step` hears of each step.
pub async fn run(rung: &Path, jobs: u32, mut step: impl FnMut(&str)) -> Result<Report> {
    let host = host::describe(&host::fastest_python().await?);
    let server = Arc::new(Server::start(rung).await?);
    let each = jobs.div_ceil(PARTS * CONNECTIONS);
    saturate(&server, each.min(50)).await?;

    let mut footprints = Vec::new();
    let mut time = Duration::ZERO;
    for leg in 1..=PARTS {
        step(&format!("fresh jobs, part {leg} of {PARTS}"));
        time += saturate(&server, each).await?;
        footprints.push(server.footprint());
    }
    let jobs = each * PARTS * CONNECTIONS;
    step("half load");
    let half_load = offer(&server, LOAD / 2, (jobs / 20).min(10 * LOAD)).await?;
    step("overload");
    let overload = offer(&server, 10 * LOAD, (jobs / 4).min(50 * LOAD)).await?;
    server.disconnect();

    step("idle sessions");
    // A new server, so that no session lands in memory that the jobs have left.
    let server = Server::start(rung).await?;
    let sessions = SESSIONS.min(jobs / 4);
    let mib_per_session = idle(&server, sessions).await?;
    let jobs_per_second = f64::from(jobs) / time.as_secs_f64();
    Ok(Report {
        host,
        jobs,
        jobs_per_second,
        footprints,
        half_load,
        overload,
        sessions,
        mib_per_session,
    })
}

/// Returns what a job printed, which must have succeeded in wasm.
pub(crate) async fn run_in_wasm(server: &Server, job: String) -> Result<Vec<u8>> {
    let response = server.post("/v1/run", job).await?;
    let result: serde_json::Value = serde_json::from_slice(response.body()).unwrap_or_default();
    match result["stdout"].as_str() {
        Some(stdout) if result["status"] == "ok" && result["tier"] == "wasm" => Ok(stdout.into()),
        _ => Err(Error::failed(format!("the server answered {response:?}"))),
    }
}

/// Returns whether the code ran in wasm and printed 2, rather than being shed.
async fn ask(server: &Server, path: &str, body: &'static str) -> Result<bool> {
    #[derive(Deserialize)]
    struct Answer {
        stdout: String,
        tier: String,
    }
    let response = server.post(path, body).await?;
    match serde_json::from_slice(response.body()) {
        Ok(Answer { stdout, tier }) if stdout == "2\n" && tier == "wasm" => Ok(true),
        _ if response.status() == StatusCode::TOO_MANY_REQUESTS
            && response.headers().contains_key("retry-after") =>
        {
            Ok(false)
        }
        _ => Err(Error::failed(format!("the server answered {response:?}"))),
    }
}

async fn run_unshed(server: &Server, path: &str, body: &'static str) -> Result<()> {
    let has_run = ask(server, path, body).await?;
    has_run.then_some(()).ok_or_else(|| Error::failed("the server shed a job below its capacity"))
}

async fn saturate(server: &Arc<Server>, each: u32) -> Result<Duration> {
    let start = Instant::now();
    let mut clients = JoinSet::new();
    for server in (0..CONNECTIONS).map(|_| server.clone()) {
        clients.spawn(async move {
            for _ in 0..each {
                run_unshed(&server, "/v1/run", JOB).await?;
            }
            Ok(())
        });
    }
    clients.join_all().await.into_iter().collect::<Result<()>>().map(|()| start.elapsed())
}

async fn offer(server: &Arc<Server>, rate: u32, count: u32) -> Result<Offered> {
    let start = Instant::now();
    let mut requests = JoinSet::new();
    let mut times = Vec::new();
    for index in 0..count {
        let due = start + Duration::from_secs(index.into()) / rate;
        let server = server.clone();
        tokio::time::sleep_until(due.into()).await;
        while requests.len() >= MAX_IN_FLIGHT {
            times.extend(requests.join_next().await.transpose().map_err(Error::failed)?);
        }
        requests
            .spawn(async move { Ok(ask(&server, "/v1/run", JOB).await?.then(|| due.elapsed())) });
    }
    let per_second = f64::from(count) / start.elapsed().as_secs_f64();
    times.extend(requests.join_all().await);
    let times: Vec<_> = times.into_iter().collect::<Result<_>>()?;
    let shed = times.iter().filter(|time| time.is_none()).count();
    let served = Row::new("fresh wasm job over HTTP", times.into_iter().flatten());
    Ok(Offered { per_second, served, shed })
}

/// Returns the MiB that each session holds after a cell, and checks that each kept its state.
async fn idle(server: &Server, count: u32) -> Result<f64> {
    run_unshed(server, "/v1/run", JOB).await?;
    let before = server.footprint();
    let mut paths = Vec::new();
    for _ in 0..count {
        let response = server.post("/v1/sessions", "{}").await?;
        let session: serde_json::Value =
            serde_json::from_slice(response.body()).unwrap_or_default();
        let id = session["id"]
            .as_str()
            .ok_or_else(|| Error::failed(format!("the server answered {response:?}")))?;
        let path = format!("/v1/sessions/{id}/run");
        run_unshed(server, &path, r#"{"code": "one = 1\nprint(one + 1)"}"#).await?;
        paths.push(path);
    }
    let added = server.footprint().memory_mib - before.memory_mib;
    for path in paths {
        run_unshed(server, &path, r#"{"code": "print(one * 2)"}"#).await?;
    }
    Ok(added / f64::from(count))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Host { processor, cores, kernel, optimised, .. } = &self.host;
        writeln!(f, "rung serve and its client on {cores} cores of {processor}, Linux {kernel}\n")?;
        writeln!(f, "{} fresh wasm jobs: {:.0} a second", self.jobs, self.jobs_per_second)?;
        for (when, footprint) in
            [("a tenth", self.footprints.first()), ("all", self.footprints.last())]
        {
            let Some(Footprint { memory_mib, descriptors, processes }) = footprint else {
                continue;
            };
            writeln!(
                f,
                "  after {when}: {memory_mib:.1} MiB, {descriptors} descriptors, {processes} processes"
            )?;
        }
        for Offered { per_second, served: Row { samples, median_ms, p99_ms, .. }, shed } in
            [&self.half_load, &self.overload]
        {
            writeln!(
                f,
                "{per_second:.0} offered a second: {samples} served (median {median_ms:.2} ms, p99 {p99_ms:.2} ms), {shed} shed"
            )?;
        }
        writeln!(f, "{} idle sessions: {:.2} MiB each", self.sessions, self.mib_per_session)?;
        if !optimised {
            writeln!(f, "\nThis is a debug build. Measure a release build.")?;
        }
        Ok(())
    }
}
