//! The short run.

use std::path::Path;

use rung_scheduler::{Result, TierName};

use super::start::{PYTHON, WHOLE, javascript};
use crate::figure::{MS, Table};
use crate::folders::Folders;
use crate::harness::{CODE, Harness, job};
use crate::runner::Runner;
use crate::subject::Subject;
use crate::{Report, Row};

pub async fn measure(harness: &Harness<'_>, report: &mut Report) -> Result<Vec<Table>> {
    let whole = |words: &[&str]| Ok(Runner::process(harness.rung(words)));
    let mut starts = vec![
        Subject::new(PYTHON, Ok(harness.host_python(CODE))).per_turn(10),
        Subject::new("fresh wasm sandbox", harness.fresh(job(CODE), TierName::Wasm)).per_turn(100),
        Subject::new(WHOLE, whole(&["run", "-c", CODE])).per_turn(10),
    ];
    let with_vm = !harness.plan.left_out.contains(&TierName::Vm);
    if with_vm {
        starts
            .push(Subject::new("fresh VM, from the pool", harness.fresh(job(CODE), TierName::Vm)));
        let runner =
            harness.has(TierName::Vm).and_then(|()| whole(&["run", "--tier=vm", "-c", CODE]));
        starts.push(
            Subject::new("rung run --tier vm -c", runner).emulated(harness.emulates(TierName::Vm)),
        );
    }

    let mut parts = vec![routing(harness)];
    for (name, code, answer) in [("warm cell, empty", "", ""), ("warm cell", CODE, "2\n")] {
        let runner = harness
            .session(TierName::Wasm)
            .await
            .map(|session| Runner::Cell(session, TierName::Wasm, code));
        parts.push(Subject::new(name, runner).printing(answer).per_turn(100));
    }
    parts.extend(javascript(harness));
    let folders = Folders::make()?;
    for tier in [TierName::Wasm].into_iter().chain(with_vm.then_some(TierName::Vm)) {
        parts.push(reader(harness, "read from --dir of 1", tier, &folders.small())?);
        parts.push(reader(harness, "read from --dir of 50,000", tier, &folders.large())?);
    }

    harness
        .take_turns("basics", harness.plan.rounds, starts.iter_mut().chain(&mut parts).collect())
        .await;
    let finish = |subjects: Vec<Subject>| subjects.into_iter().map(Subject::finish).collect();
    let starts = Table::ranked("basics", "print(1+1)", MS, finish(starts));
    let parts = Table::new("parts", "What else a job or a session waits for", MS, finish(parts));
    report.results.extend(starts.rows.iter().filter_map(Row::of));
    report.parts.extend(parts.rows.iter().filter_map(Row::of));
    Ok(vec![starts, parts])
}

/// The source needs nothing of the VM, so all of it is searched.
fn routing(harness: &Harness<'_>) -> Subject {
    let source = include_str!("../jobs/analysis.py").repeat(10);
    debug_assert_eq!(source.lines().count(), 200);
    Subject::new(
        "routing 200 lines",
        Ok(Runner::Route(harness.scheduler.clone(), job(&source).into())),
    )
    .printing("")
    .per_turn(100)
}

/// A sandbox whose job imports a module and reads `answer.json` in `folder`.
fn reader(harness: &Harness<'_>, name: &str, tier: TierName, folder: &Path) -> Result<Subject> {
    let mut job = job(include_str!("../jobs/read_one.py"));
    job.grants.set_dir(folder)?;
    let per_turn = if tier == TierName::Wasm { 100 } else { 1 };
    Ok(Subject::new(name, harness.fresh(job, tier)).per_turn(per_turn))
}
