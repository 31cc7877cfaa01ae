//! Work in an interpreter that has started, so that no subject's start is in its time.

use std::rc::Rc;

use rung_scheduler::{Result, Session, TierName};
use tokio::sync::Mutex;

use crate::figure::{Figure, MS, Table};
use crate::harness::{CODE, Harness, TIERS};
use crate::peers::{Driver, Peer};
use crate::runner::Runner;
use crate::subject::Subject;

const PROGRAMS: [(&str, &str); 8] = [
    ("calls", include_str!("../jobs/cpu/calls.py")),
    ("floats", include_str!("../jobs/cpu/floats.py")),
    ("sieve", include_str!("../jobs/cpu/sieve.py")),
    ("words", include_str!("../jobs/cpu/words.py")),
    ("objects", include_str!("../jobs/cpu/objects.py")),
    ("graph", include_str!("../jobs/cpu/graph.py")),
    ("bigints", include_str!("../jobs/cpu/bigints.py")),
    ("generators", include_str!("../jobs/cpu/generators.py")),
];

const MAKE_FRAMES: &str = include_str!("../jobs/frames/make.py");
const FRAME_WORK: [(&str, &str); 3] = [
    ("groupby", include_str!("../jobs/frames/groupby.py")),
    ("merge", include_str!("../jobs/frames/merge.py")),
    ("sort", include_str!("../jobs/frames/sort.py")),
];

enum Interpreter {
    Tier(TierName, Result<Rc<Mutex<Session>>>),
    Peer(Peer, Result<Rc<Mutex<Driver>>>),
}

impl Interpreter {
    async fn start(harness: &Harness<'_>, first: &[Peer], last: &[Peer]) -> Vec<Self> {
        (harness.step)("starting interpreters");
        let mut all = Vec::new();
        for peer in first.iter().chain(last) {
            all.push(Self::Peer(*peer, peer.start(harness).await));
        }
        for (index, tier) in TIERS.into_iter().enumerate() {
            all.insert(first.len() + index, Self::Tier(tier, harness.session(tier).await));
        }
        all
    }

    fn subject(&self, code: &'static str) -> Subject {
        let subject = match self {
            Self::Tier(tier, session) => Subject::new(
                tier.as_str(),
                session.clone().map(|session| Runner::Cell(session, *tier, code)),
            ),
            Self::Peer(peer, driver) => {
                let runner =
                    driver.clone().map(|driver| Runner::Peer { driver, code, fresh: false });
                let subject = Subject::new(peer.name(), runner);
                if Peer::SANDBOXES.contains(peer) { subject.optional() } else { subject }
            }
        };
        subject.answering(code)
    }

    fn is_emulated(&self, harness: &Harness<'_>) -> bool {
        matches!(self, Self::Tier(tier, _) if harness.emulates(*tier))
    }
}

pub async fn cell(harness: &Harness<'_>) -> Table {
    let all = Interpreter::start(harness, &[Peer::Unsandboxed], &Peer::SANDBOXES).await;
    let subjects = all
        .iter()
        .map(|interpreter| interpreter.subject(CODE).per_turn(30).against("wasm"))
        .collect();
    harness.time(("cell", "A warm cell: print(1+1)"), harness.plan.rounds, subjects).await
}

pub async fn cpu(harness: &Harness<'_>) -> Vec<Table> {
    let all =
        Interpreter::start(harness, &[Peer::System, Peer::Unsandboxed], &Peer::SANDBOXES).await;
    let results = take_turns(harness, "cpu", &all, &PROGRAMS.map(|(_, code)| code)).await;
    let table = |((name, _), rows): ((&str, _), _)| Table {
        grid: Some(("cpu-programs", "CPU work, by program")),
        ..Table::ranked(&format!("cpu-{name}"), name, MS, rows)
    };
    let programs: Vec<_> = PROGRAMS.into_iter().zip(results).map(table).collect();
    let means = (0..all.len()).map(|index| geometric_mean(&programs, index)).collect();
    let title = format!("CPU work: the geometric mean of {} programs", programs.len());
    [Table::ranked("cpu", &title, MS, means)].into_iter().chain(programs).collect()
}

/// Returns a subject's mean. It is missing unless every program ran, or it could not be compared.
fn geometric_mean(programs: &[Table], index: usize) -> Figure {
    let rows: Vec<_> = programs.iter().map(|table| &table.rows[index]).collect();
    let logs: Vec<_> = rows.iter().filter_map(|row| row.median()).map(f64::ln).collect();
    match rows.iter().find(|row| row.summary.is_none()) {
        None => rows[0].with(vec![(logs.iter().sum::<f64>() / logs.len() as f64).exp()]),
        Some(row) if logs.is_empty() => (*row).clone(),
        Some(row) => {
            let missing = Some(format!("it ran {} of the {}", logs.len(), rows.len()));
            Figure { missing, ..(*row).clone() }
        }
    }
}

pub async fn io(harness: &Harness<'_>) -> Vec<Table> {
    let all = Interpreter::start(harness, &[Peer::Unsandboxed], &[]).await;
    let codes = [include_str!("../jobs/syscalls.py"), include_str!("../jobs/files.py")];
    let headings = [
        ("syscalls", "30,000 system calls"),
        ("files", "File I/O: 200 small files, and one of 8 MiB"),
    ];
    let results = headings.into_iter().zip(take_turns(harness, "io", &all, &codes).await);
    results.map(|((id, title), rows)| Table::ranked(id, title, MS, rows)).collect()
}

pub async fn frames(harness: &Harness<'_>) -> Vec<Table> {
    let session = harness.has_data_pack().and(harness.session(TierName::Wasm).await);
    let all = [
        Interpreter::Peer(Peer::Unsandboxed, Peer::Unsandboxed.start(harness).await),
        Interpreter::Tier(TierName::Wasm, session),
    ];
    for interpreter in &all {
        interpreter.subject(MAKE_FRAMES).warm_up().await;
    }
    let results = take_turns(harness, "frames", &all, &FRAME_WORK.map(|(_, code)| code)).await;
    let table = |((name, _), rows): ((&str, _), _)| Table {
        grid: Some(("frames", "pandas on a million rows")),
        ..Table::ranked(&format!("frames-{name}"), name, MS, rows)
    };
    FRAME_WORK.into_iter().zip(results).map(table).collect()
}

/// Returns the figures of each code.
async fn take_turns(
    harness: &Harness<'_>,
    title: &str,
    all: &[Interpreter],
    codes: &[&'static str],
) -> Vec<Vec<Figure>> {
    let subjects = |code: &&'static str| {
        all.iter()
            .map(|interpreter| {
                interpreter.subject(code).warm().rare(interpreter.is_emulated(harness))
            })
            .collect()
    };
    let mut subjects: Vec<Vec<_>> = codes.iter().map(subjects).collect();
    harness
        .take_turns(title, harness.fewer_rounds(), subjects.iter_mut().flatten().collect())
        .await;
    subjects.into_iter().map(|row| row.into_iter().map(Subject::finish).collect()).collect()
}
