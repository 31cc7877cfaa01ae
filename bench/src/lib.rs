//! The benchmark behind `rung bench`: the same jobs on every tier and every peer, in one run.
//!
//! The subjects take turns, so that a busy moment on the host falls on all of them. Every answer is
//! checked. It trusts the host's `python3`, `node` and `bwrap`, the peers' packages, and the image's
//! own Python and curl, and runs them unsandboxed.

#![forbid(unsafe_code)]

mod download;
mod figure;
mod folders;
mod groups;
mod harness;
mod host;
mod image;
mod memory;
mod peers;
mod plan;
mod render;
mod report;
mod runner;
pub mod serve;
mod subject;
mod targets;

use std::path::Path;

use rung_scheduler::{Result, Scheduler};

pub use plan::{Group, Plan};
pub use report::{Report, Row};

/// Runs the benchmark. `rung` is this program, and `step` hears of each step.
pub async fn run(
    scheduler: &Scheduler,
    rung: &Path,
    plan: &Plan,
    step: &dyn Fn(&str),
) -> Result<Report> {
    let harness = harness::Harness::set_up(scheduler, rung, plan, step).await?;
    let mut report = Report::new(host::describe(&harness.python), plan.rounds);
    groups::measure(&harness, &mut report).await?;
    report.versions = harness.versions.take();
    report.targets = targets::judge(&report.tables);
    Ok(report)
}
