//! Ten times the input, output, files or sessions. But for sessions, each is a whole process.

use std::fs;

use rung_scheduler::{Error, Result, TierName};

use super::sessions::Idle;
use crate::figure::{Figure, MIB, MS, Table};
use crate::harness::{Harness, TIERS, UNSANDBOXED};
use crate::runner::Runner;
use crate::subject::Subject;

/// Each row's name is the place, one of these, and the size.
pub const DIMENSIONS: [&str; 4] = ["input", "output", "files", "sessions"];
const SCALE: &str = include_str!("../jobs/scale.py");
const MEBIBYTE: usize = 1 << 20;

pub async fn measure(harness: &Harness<'_>, idle: &[Idle]) -> Result<Vec<Table>> {
    let mut subjects = Vec::new();
    for (dimension, full, unit) in [("input", 5, " MiB"), ("output", 5, " MiB"), ("files", 200, "")]
    {
        for tier in [None].into_iter().chain(TIERS.map(Some)) {
            let is_emulated = tier.is_some_and(|tier| harness.emulates(tier));
            let small = if is_emulated || tier == Some(TierName::Gvisor) { full / 5 } else { full };
            let place = tier.map_or(UNSANDBOXED, TierName::as_str);
            let name = |size| format!("{place}, {dimension}, {size}{unit}");
            for size in [small, small * 10] {
                let subject = subject(harness, name(size), tier, dimension, size)?;
                let subject = subject.against(&name(small)).warm().emulated(is_emulated);
                subjects.push(subject.rare(is_emulated));
            }
        }
    }
    (harness.step)("scaling: memory");
    let mut peaks = Vec::new();
    for subject in &mut subjects {
        peaks.push(subject.measure_memory().await);
    }
    harness
        .take_turns("scaling", harness.plan.rounds.div_ceil(4), subjects.iter_mut().collect())
        .await;
    let mut times: Vec<_> = subjects.into_iter().map(Subject::finish).collect();
    for Idle { counts, millis, mib } in idle {
        times.extend(sessions(*counts, millis));
        peaks.extend(sessions(*counts, mib));
    }
    Ok(vec![
        Table::new("scaling-time", "Ten times as much: time", MS, times),
        Table::new("scaling-memory", "Ten times as much: peak memory", MIB, peaks),
    ])
}

fn subject(
    harness: &Harness<'_>,
    name: String,
    tier: Option<TierName>,
    dimension: &str,
    size: usize,
) -> Result<Subject> {
    let lines = || [&[b'x'; 63][..], b"\n"].concat().repeat(size * MEBIBYTE / 64);
    let mut input = None;
    let mut answer = format!("{size}\n").into_bytes();
    if dimension == "output" {
        answer = lines();
    } else if dimension == "input" {
        let path = harness.scratch.path().join(format!("input-{size}"));
        fs::write(&path, lines())
            .map_err(|error| Error::failed(format!("cannot write {}: {error}", path.display())))?;
        input = Some(path);
    }
    let size = size.to_string();
    let command = match tier {
        None => harness.bare(&["-c", SCALE, dimension, &size]),
        Some(tier) => harness.has(tier).map(|()| {
            let options = ["run", "--max-output=64M", "--timeout=10m", "--tier", tier.as_str()];
            harness.rung(&[&options[..], &["-c", SCALE, "--", dimension, &size]].concat())
        }),
    };
    Ok(Subject::new(name, command.map(|command| Runner::reading(command, input))).printing(answer))
}

fn sessions(counts: [u32; 2], [few, many]: &[Figure; 2]) -> [Figure; 2] {
    let [small, large] = counts.map(|count| format!("{}, sessions, {count}", few.name));
    [
        Figure { name: small.clone(), ..few.clone() },
        Figure { name: large, against: Some(small), ..many.clone() },
    ]
}
