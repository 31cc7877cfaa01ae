//! Varied jobs, each run under `auto` and on one Linux tier alone.

use rung_scheduler::{Backend, Job, Outcome, Result, Script, Status, TierName, When, Work};
use serde::Serialize;

use crate::Report;
use crate::figure::{Figure, MIB, MS, Table};
use crate::harness::Harness;
use crate::subject::mark_missing;

const THEMES: [(&str, &str); 10] = [
    ("text", include_str!("../../mix/text.py")),
    ("data", include_str!("../../mix/data.py")),
    ("maths", include_str!("../../mix/maths.py")),
    ("dates", include_str!("../../mix/dates.py")),
    ("algorithms", include_str!("../../mix/algorithms.py")),
    ("files", include_str!("../../mix/files.py")),
    ("sqlite", include_str!("../../mix/sqlite.py")),
    ("science", include_str!("../../mix/science.py")),
    ("system", include_str!("../../mix/system.py")),
    ("shell", include_str!("../../mix/shell.sh")),
];

/// What became of each job.
#[derive(Debug, Serialize)]
pub struct Mix {
    pub native: &'static str,
    pub jobs: Vec<MixJob>,
}

#[derive(Debug, Serialize)]
pub struct MixJob {
    pub theme: &'static str,
    pub title: &'static str,
    pub stayed: bool,
    pub climbed: Option<(When, String)>,
    /// The time under `auto`, and then on the Linux tier alone.
    pub millis: [f64; 2],
    pub mib: [f64; 2],
    /// How it failed, or how its two answers differ.
    pub fault: Option<String>,
}

/// Returns each job's theme, title and source.
fn sources() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    THEMES.into_iter().flat_map(|(theme, text)| {
        let cells = text.split("\n# %% ").skip(1).filter_map(|cell| cell.split_once('\n'));
        cells.map(move |(title, source)| (theme, title, source))
    })
}

pub async fn measure(harness: &Harness<'_>, report: &mut Report) -> Result<Vec<Table>> {
    let native = harness.plan.native;
    let names =
        [format!("auto, climbing to {}", native.as_str()), format!("{} alone", native.as_str())];
    if let Err(error) = harness.has(native) {
        let rows =
            names.map(|name| mark_missing(Figure::new(name, None, Vec::new()), &error, true));
        return Ok(vec![Table::new("mix-total", "The mix", MS, rows.into())]);
    }
    let mut jobs = Vec::new();
    let mut backend = None;
    let count = sources().count();
    for (index, (theme, title, source)) in sources().enumerate() {
        (harness.step)(&format!("mix: job {} of {count}", index + 1));
        let script = Script::inline(source);
        let mut auto =
            Job::new(if theme == "shell" { Work::Bash(script) } else { Work::Python(script) });
        auto.packages.add_inline(source.as_bytes())?;
        auto.native = native;
        let mut alone = auto.clone();
        alone.tier = Some(native);
        // The install has a group of its own.
        if index == 0 || !auto.packages.is_empty() {
            harness.scheduler.run(&auto).await;
            harness.scheduler.run(&alone).await;
        }
        let (auto, alone) = match index % 2 {
            0 => (run(harness, &auto).await, run(harness, &alone).await),
            _ => {
                let alone = run(harness, &alone).await;
                (run(harness, &auto).await, alone)
            }
        };
        backend = backend.or(alone.0.backend);
        jobs.push(MixJob {
            theme,
            title,
            stayed: auto.0.backend == Some(Backend::Wasmtime),
            climbed: auto.0.escalation.clone().map(|climb| (climb.when, climb.reason)),
            millis: [auto.1, alone.1],
            mib: [&auto.0, &alone.0]
                .map(|outcome| outcome.usage.peak_memory as f64 / f64::from(1 << 20)),
            fault: fault(&auto.0, &alone.0),
        });
    }
    let table = |id, title: &str, unit, values: &dyn Fn(usize) -> Vec<f64>| {
        let rows = [1, 0].map(|side| Figure::new(&names[side], backend, values(side)));
        Table::ranked(id, title, unit, rows.into())
    };
    let times = |side: usize| jobs.iter().map(|job| job.millis[side]).collect::<Vec<_>>();
    let peaks = |side: usize| jobs.iter().map(|job| job.mib[side]).collect::<Vec<_>>();
    let total = |values: Vec<f64>| values.iter().sum::<f64>();
    let tables = vec![
        table("mix-total", &format!("The mix: all {count} jobs"), "s", &|side| {
            vec![total(times(side)) / 1e3]
        }),
        table("mix-time", "The mix: one job", MS, &times),
        table("mix-memory", "The mix: the sum of the jobs' own peak memory", MIB, &|side| {
            vec![total(peaks(side))]
        }),
    ];
    report.mix = Some(Mix { native: native.as_str(), jobs });
    Ok(tables)
}

/// Runs a job, and returns the outcome and its milliseconds.
async fn run(harness: &Harness<'_>, job: &Job) -> (Outcome, f64) {
    let start = std::time::Instant::now();
    let outcome = harness.scheduler.run(job).await.outcome;
    let millis = start.elapsed().as_secs_f64() * 1e3;
    if outcome.backend.map(Backend::tier) != Some(TierName::Wasm) {
        // The next job must not pay for this sandbox's end.
        tokio::time::sleep(std::time::Duration::from_millis(40)).await;
    }
    (outcome, millis)
}

fn fault(auto: &Outcome, alone: &Outcome) -> Option<String> {
    let failure = |(side, outcome): (&str, &Outcome)| {
        let why = outcome.error.as_ref().map_or("", |error| &error.message);
        (outcome.status != Status::Ok)
            .then(|| format!("{side}, {}: {why}", outcome.status.as_str()))
    };
    let failed = [("under auto", auto), ("alone", alone)].into_iter().find_map(failure);
    let differs = auto.stdout != alone.stdout || auto.stderr != alone.stderr;
    failed
        .or_else(|| differs.then(|| "the two answers differ".into()))
        .or_else(|| auto.stdout.is_empty().then(|| "it printed nothing".into()))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn the_mix_has_200_jobs_with_titles_of_their_own() {
        let titles: BTreeSet<_> = super::sources().map(|(_, title, _)| title).collect();
        assert_eq!(titles.len(), super::sources().count());
        assert!(titles.len() >= 200);
    }
}
