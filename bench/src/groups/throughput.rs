//! Fresh jobs a second, from clients that each wait for an answer.

use rung_scheduler::{Result, TierName};

use crate::figure::Table;
use crate::stage::{CODE, Stage, TIERS, UNSANDBOXED, job};
use crate::subject::Subject;
use crate::way::Way;

const CLIENTS: [u32; 4] = [1, 2, 4, 16];

pub async fn measure(stage: &Stage<'_>) -> Vec<Table> {
    let mut columns = CLIENTS.map(|clients| {
        let crowd = |name: &str, least: u32, way: &dyn Fn() -> Result<Way>| {
            let each = least.div_ceil(clients);
            let ways = (0..clients).map(|_| way()).collect::<Result<_>>();
            let subject = Subject::new(name, ways.map(|ways| Way::Crowd(ways, each)));
            (if clients == 1 { subject } else { subject.warm() }, each * clients)
        };
        let tiers = TIERS.map(|tier| {
            let least = match tier {
                TierName::Wasm => 256,
                TierName::Process => 4,
                _ => 2,
            };
            let (subject, jobs) = crowd(tier.as_str(), least, &|| stage.fresh(job(CODE), tier));
            (subject.rare(stage.emulates(tier)), jobs)
        });
        let bare = crowd(UNSANDBOXED, 16, &|| stage.unsandboxed(CODE));
        [bare].into_iter().chain(tiers).collect::<Vec<_>>()
    });
    let subjects = columns.iter_mut().flatten().map(|(subject, _)| subject).collect();
    stage.race("throughput", stage.plan.rounds.div_ceil(4), subjects).await;

    let table = |(clients, column): (u32, Vec<(Subject, u32)>)| {
        let rate =
            |(subject, jobs): (Subject, u32)| subject.finish_as(|ms| f64::from(jobs) * 1e3 / ms);
        let (id, title) = (format!("throughput-{clients}"), format!("{clients} at once"));
        let table = Table::ranked(&id, &title, "jobs/s", column.into_iter().map(rate).collect());
        Table { grid: Some(("throughput", "Fresh print(1+1) jobs, against concurrency")), ..table }
    };
    CLIENTS.into_iter().zip(columns).map(table).collect()
}
