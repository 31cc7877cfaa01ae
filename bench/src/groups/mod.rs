//! What each group runs.

mod basics;
mod climb;
mod mix;
mod packages;
mod proxy;
mod scaling;
mod sessions;
mod shell;
mod start;
mod throughput;
mod work;

use rung_scheduler::{Error, Result};

pub use self::mix::Mix;
pub use self::scaling::DIMENSIONS;
pub use self::shell::{BASH, SERVER};
use crate::harness::Harness;
use crate::{Group, Report, memory};

pub async fn measure(harness: &Harness<'_>, report: &mut Report) -> Result<()> {
    let wants = |group| harness.plan.groups.contains(&group);
    let wants_idle = wants(Group::Memory) || wants(Group::Scaling);
    if wants_idle && !memory::is_measurable() {
        return Err(Error::unsupported("this kernel does not list a process's children")
            .hint("leave out the groups memory and scaling"));
    }
    // First, so that no session lands in memory that another group has left.
    let idle = if wants_idle { sessions::measure(harness).await } else { Vec::new() };
    for (_, group) in Group::NAMED.into_iter().filter(|(_, group)| wants(*group)) {
        // Elsewhere a pool would refill during another subject's turn.
        let is_pooled = matches!(
            group,
            Group::Basics | Group::Start | Group::Job | Group::Climb | Group::Chart
        );
        harness.scheduler.keep_warm(is_pooled.into());
        let tables = match group {
            Group::Basics => basics::measure(harness, report).await?,
            Group::Proxy => proxy::measure(harness, report).await?,
            Group::Start => vec![start::print(harness).await],
            Group::Job => vec![start::records(harness).await],
            Group::Cell => vec![work::cell(harness).await],
            Group::Cpu => work::cpu(harness).await,
            Group::Io => work::io(harness).await,
            Group::Climb => vec![climb::measure(harness).await],
            Group::Install => vec![packages::install(harness).await],
            Group::Chart => vec![packages::chart(harness).await?],
            Group::Frames => work::frames(harness).await,
            Group::Memory => vec![sessions::each(&idle)],
            Group::Throughput => throughput::measure(harness).await,
            Group::Scaling => scaling::measure(harness, &idle).await?,
            Group::Libraries => vec![packages::libraries(harness).await],
            Group::Shell => shell::measure(harness).await?,
            Group::Mix => mix::measure(harness, report).await?,
        };
        report.tables.extend(tables);
    }
    Ok(())
}
