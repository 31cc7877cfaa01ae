//! What each group runs.

mod basics;
mod climb;
mod mix;
mod packages;
mod proxy;
mod scaling;
mod sessions;
mod start;
mod throughput;
mod work;

use rung_scheduler::{Error, Result};

pub use self::mix::Mix;
pub use self::scaling::DIMENSIONS;
use crate::stage::Stage;
use crate::{Group, Report, memory};

pub async fn measure(stage: &Stage<'_>, report: &mut Report) -> Result<()> {
    let wants = |group| stage.plan.groups.contains(&group);
    // First, so that no session lands in memory that another group has left.
    let idle = match wants(Group::Memory) || wants(Group::Scaling) {
        true if !memory::is_measurable() => {
            return Err(Error::unsupported("this kernel does not list a process's children")
                .hint("leave out the groups memory and scaling"));
        }
        true => sessions::measure(stage).await,
        false => Vec::new(),
    };
    for (_, group) in Group::NAMED.into_iter().filter(|(_, group)| wants(*group)) {
        // Elsewhere a pool would refill during another subject's turn.
        let is_pooled = matches!(
            group,
            Group::Basics | Group::Start | Group::Job | Group::Climb | Group::Chart
        );
        stage.scheduler.keep_warm(is_pooled.into());
        let tables = match group {
            Group::Basics => basics::measure(stage, report).await?,
            Group::Proxy => proxy::measure(stage, report).await?,
            Group::Start => vec![start::print(stage).await],
            Group::Job => vec![start::records(stage).await],
            Group::Cell => vec![work::cell(stage).await],
            Group::Cpu => work::cpu(stage).await,
            Group::Io => work::io(stage).await,
            Group::Climb => vec![climb::measure(stage).await],
            Group::Install => vec![packages::install(stage).await],
            Group::Chart => vec![packages::chart(stage).await?],
            Group::Memory => vec![sessions::each(&idle)],
            Group::Throughput => throughput::measure(stage).await,
            Group::Scaling => scaling::measure(stage, &idle).await?,
            Group::Libraries => vec![packages::libraries(stage).await],
            Group::Mix => mix::measure(stage, report).await?,
        };
        report.tables.extend(tables);
    }
    Ok(())
}
