//! The figures, as JSON and as a table.

use std::fmt;
use std::time::Duration;

use rung_scheduler::Backend;
use serde::Serialize;

use crate::CODE;
use crate::host::Host;

/// One run of the benchmark.
#[derive(Debug, Serialize)]
pub struct Report {
    job: &'static str,
    host: Host,
    /// The first is `python3`.
    pub results: Vec<Row>,
    /// Other things that a job or a session waits for.
    pub parts: Vec<Row>,
}

/// One way of running the job.
#[derive(Debug, Serialize)]
pub struct Row {
    /// What was timed.
    pub name: &'static str,
    /// What ran it, for a sandbox.
    pub backend: Option<&'static str>,
    /// How many times.
    pub samples: usize,
    /// The median time.
    pub median_ms: f64,
    /// The time that 99 in 100 did not exceed.
    pub p99_ms: f64,
    /// The row that does the same job, if that is not `python3`.
    pub against: Option<&'static str>,
    /// The median of the row that does the same job, divided by this one.
    pub speedup: Option<f64>,
}

impl Row {
    pub(crate) fn new(
        name: &'static str,
        backend: Option<Backend>,
        mut times: Vec<Duration>,
    ) -> Self {
        times.sort();
        let percentile = |percent: usize| {
            let rank = (times.len() * percent).div_ceil(100);
            times.get(rank.saturating_sub(1)).map_or(f64::NAN, |time| time.as_secs_f64() * 1e3)
        };
        let (median_ms, p99_ms) = (percentile(50), percentile(99));
        Self {
            name,
            backend: backend.map(Backend::as_str),
            samples: times.len(),
            median_ms,
            p99_ms,
            against: None,
            speedup: None,
        }
    }
}

impl Report {
    pub(crate) fn new(host: Host, mut results: Vec<Row>, mut parts: Vec<Row>) -> Self {
        let baseline = results.first().map_or(f64::NAN, |python| python.median_ms);
        results.iter_mut().for_each(|row| row.speedup = Some(baseline / row.median_ms));
        let medians: Vec<_> = parts.iter().map(|row| (row.name, row.median_ms)).collect();
        for row in &mut parts {
            let other = medians.iter().find(|(name, _)| row.against == Some(name));
            row.speedup = other.map(|(_, median)| median / row.median_ms);
        }
        Self { job: CODE, host, results, parts }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Host { processor, cores, kernel, python, optimised } = &self.host;
        writeln!(f, "{} on {cores} cores of {processor}, Linux {kernel}", self.job)?;
        writeln!(f, "against Python {python}\n")?;
        writeln!(
            f,
            "{:<38}{:>12}{:>12}{:>9}  against python3",
            "", "median ms", "p99 ms", "samples"
        )?;
        for (index, row) in self.results.iter().chain(&self.parts).enumerate() {
            if index == self.results.len() {
                writeln!(f)?;
            }
            let name =
                row.backend.map_or(row.name.into(), |backend| format!("{} ({backend})", row.name));
            write!(f, "{name:<38}{:>12.3}{:>12.3}{:>9}", row.median_ms, row.p99_ms, row.samples)?;
            match row.speedup.filter(|_| index > 0) {
                None => writeln!(f)?,
                Some(ratio @ 10.0..) if row.against.is_some() => {
                    writeln!(
                        f,
                        "  {ratio:.1} times faster than {:?}",
                        row.against.unwrap_or_default()
                    )?;
                }
                Some(ratio) if row.against.is_some() => {
                    writeln!(
                        f,
                        "  {:.2} times the time of {:?}",
                        1.0 / ratio,
                        row.against.unwrap_or_default()
                    )?;
                }
                Some(ratio @ 1.0..) => writeln!(f, "  {ratio:.1} times faster")?,
                Some(ratio) => writeln!(f, "  {:.1} times slower", 1.0 / ratio)?,
            }
        }
        if self.results.iter().any(|row| row.backend == Some(Backend::Emulated.as_str())) {
            writeln!(f, "\nThe VM ran on software emulation. Its figures say nothing about KVM.")?;
        }
        if !optimised {
            writeln!(f, "\nThis is a debug build. Measure a release build.")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let row = |count| Row::new("", None, (1..=count).rev().map(Duration::from_secs).collect());
        for (count, median, p99) in [(1, 1e3, 1e3), (3, 2e3, 3e3), (200, 100e3, 198e3)] {
            assert_eq!((row(count).median_ms, row(count).p99_ms), (median, p99));
        }
    }
}
