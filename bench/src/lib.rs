//! The benchmark behind `rung bench`: one job, started in every way, in one run.
//!
//! The ways take turns, so that a busy moment on the host falls on all of them. Every answer is
//! checked. It trusts the `python3` and `node` that it finds on the host, and the image's own Python and curl, and
//! runs them unsandboxed.

#![forbid(unsafe_code)]

mod download;
mod folders;
mod host;
mod native;
mod report;
pub mod serve;
mod subject;

use std::path::Path;

use rung_scheduler::{Result, Scheduler, TierName};

pub use report::{Report, Row};
use subject::Subject;

/// What is run.
const CODE: &str = "print(1+1)";
const JAVASCRIPT: &str = "console.log(1+1)";
const NODE: &str = "node -e";
const ANSWER: &[u8] = b"2\n";

/// What is measured beside the wasm tier.
#[derive(Debug, Clone, Copy)]
pub struct Scope {
    /// The VM.
    pub with_vm: bool,
    /// The `process` tier, and the proxy.
    pub with_native: bool,
}

/// Measures for `rounds` turns each. `rung` is this program, and `round_done` hears of each turn.
pub async fn run(
    scheduler: &Scheduler,
    rung: &Path,
    rounds: usize,
    Scope { with_vm, with_native }: Scope,
    mut round_done: impl FnMut(),
) -> Result<Report> {
    let python = host::fastest_python().await?;
    let mut subjects = vec![
        Subject::process("python3 -c", &python.path, &["-c", CODE], 10),
        Subject::sandbox("fresh wasm sandbox", scheduler, TierName::Wasm, 100),
        Subject::process("rung run -c", rung, &["run", "-c", CODE], 10),
    ];
    if with_vm {
        scheduler.keep_warm(1);
        subjects.push(Subject::sandbox("fresh VM, from the pool", scheduler, TierName::Vm, 1));
        let words = ["run", "--tier", "vm", "-c", CODE];
        subjects.push(Subject::process("rung run --tier vm -c", rung, &words, 1));
    }
    let starts = subjects.len();
    subjects.push(Subject::routing("routing 200 lines"));
    subjects.push(Subject::cell("warm cell, empty", scheduler, "")?);
    subjects.push(Subject::cell("warm cell", scheduler, CODE)?);
    let mut node = Subject::process(NODE, Path::new("node"), &["-e", JAVASCRIPT], 5);
    // A host without node gets the row with nothing to compare it with.
    subjects.extend(node.warm_up().await.is_ok().then_some(node));
    subjects.push(Subject::javascript("fresh JS sandbox", scheduler).against(NODE));
    let folders = folders::Folders::make()?;
    for tier in [TierName::Wasm].into_iter().chain(with_vm.then_some(TierName::Vm)) {
        subjects.push(Subject::reader("read from --dir of 1", scheduler, tier, &folders.small())?);
        subjects.push(Subject::reader(
            "read from --dir of 50,000",
            scheduler,
            tier,
            &folders.large(),
        )?);
    }
    if with_native {
        subjects.extend(native::subjects(scheduler, rung).await?);
    }
    for subject in &mut subjects {
        subject.warm_up().await?;
    }
    for _ in 0..rounds {
        for subject in &mut subjects {
            subject.take_turn().await?;
        }
        round_done();
    }
    let mut rows: Vec<_> = subjects.into_iter().map(Subject::finish).collect();
    let parts = rows.split_off(starts);
    Ok(Report::new(host::describe(&python), rows, parts))
}
