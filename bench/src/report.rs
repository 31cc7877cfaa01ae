//! The figures of a run.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use std::{fmt, fs};

use rung_scheduler::{Error, Result};
use serde::Serialize;

use crate::figure::{Figure, Summary, Table};
use crate::groups::Mix;
use crate::harness::CODE;
use crate::host::Host;
use crate::render::{self, Style};
use crate::targets::Target;

/// One run of the benchmark.
#[derive(Debug, Serialize)]
pub struct Report {
    job: &'static str,
    pub(crate) host: Host,
    pub(crate) versions: BTreeMap<String, String>,
    pub(crate) rounds: usize,
    /// The short run's ways of starting the job. The first is `python3`.
    pub results: Vec<Row>,
    /// The short run's other rows, and the proxy's.
    pub parts: Vec<Row>,
    pub(crate) tables: Vec<Table>,
    pub(crate) mix: Option<Mix>,
    pub(crate) targets: Vec<Target>,
}

/// One way of running the job.
#[derive(Debug, Serialize)]
pub struct Row {
    /// What was timed.
    pub name: String,
    /// What ran it, for a sandbox.
    pub backend: Option<&'static str>,
    /// How many times it was timed.
    pub samples: usize,
    /// The median time.
    pub median_ms: f64,
    /// The time that 99 in 100 did not exceed.
    pub p99_ms: f64,
    /// The row that does the same job.
    pub against: Option<String>,
    /// That row's median, divided by this one.
    pub speedup: Option<f64>,
}

impl Row {
    pub(crate) fn new(name: &str, times: impl Iterator<Item = Duration>) -> Self {
        let summary = Summary::of(times.map(|time| time.as_secs_f64() * 1e3).collect());
        let (samples, median_ms, p99_ms) = summary.map_or((0, f64::NAN, f64::NAN), |summary| {
            (summary.samples, summary.median, summary.p99)
        });
        Self {
            name: name.into(),
            backend: None,
            samples,
            median_ms,
            p99_ms,
            against: None,
            speedup: None,
        }
    }

    pub(crate) fn of(figure: &Figure) -> Option<Self> {
        let Summary { samples, median: median_ms, p99: p99_ms, .. } = figure.summary?;
        let Figure { name, backend, against, ratio, .. } = figure.clone();
        let speedup = ratio.map(f64::recip);
        Some(Self { name, backend, samples, median_ms, p99_ms, against, speedup })
    }
}

impl Report {
    pub(crate) fn new(host: Host, rounds: usize) -> Self {
        Self {
            job: CODE,
            host,
            versions: BTreeMap::new(),
            rounds,
            results: Vec::new(),
            parts: Vec::new(),
            tables: Vec::new(),
            mix: None,
            targets: Vec::new(),
        }
    }

    /// Returns what failed or gave a wrong answer, peers aside.
    pub fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for table in &self.tables {
            for row in table.rows.iter().filter(|row| row.failed) {
                faults.extend(
                    row.missing.iter().map(|why| format!("{}: {}: {why}", table.id, row.name)),
                );
            }
        }
        for job in self.mix.iter().flat_map(|mix| &mix.jobs) {
            faults.extend(job.fault.iter().map(|why| format!("mix: {}: {why}", job.title)));
        }
        faults
    }

    /// Returns the tables as Markdown.
    pub fn markdown(&self) -> String {
        render::text(self, Style::Markdown)
    }

    /// Writes `figures.json`, `tables.md` and each chart into a folder that exists.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let json = serde_json::to_string_pretty(self).map_err(Error::failed)? + "\n";
        let tables = render::text(self, Style::Illustrated);
        let texts = [("figures.json".into(), json), ("tables.md".into(), tables)];
        texts.into_iter().chain(render::charts(self)).try_for_each(|(name, text)| {
            let path = folder.join::<String>(name);
            fs::write(&path, text)
                .map_err(|error| Error::failed(format!("cannot write {}: {error}", path.display())))
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&render::text(self, Style::Terminal))
    }
}
