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
mod host;
mod image;
mod memory;
mod peers;
mod plan;
mod report;
pub mod serve;
mod show;
mod stage;
mod subject;
mod targets;
mod way;

use std::path::Path;

use rung_scheduler::{Result, Scheduler};

pub use plan::{Group, Plan};
pub use report::{Report, Row};

/// Measures. `rung` is this program, and `step` hears of each step.
pub async fn run(
    scheduler: &Scheduler,
    rung: &Path,
    plan: &Plan,
    step: &dyn Fn(&str),
) -> Result<Report> {
    let stage = stage::Stage::set(scheduler, rung, plan, step).await?;
    let mut report = Report::new(host::describe(&stage.python), plan.rounds);
    groups::measure(&stage, &mut report).await?;
    report.versions = stage.versions.take();
    report.targets = targets::judge(&report.tables);
    Ok(report)
}
