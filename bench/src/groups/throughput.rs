//! Fresh jobs a second, from clients that each wait for an answer.

use rung_scheduler::{Result, TierName};

use crate::figure::Table;
use crate::harness::{CODE, Harness, TIERS, UNSANDBOXED, job};
use crate::runner::Runner;
use crate::subject::Subject;

const CLIENTS: [u32; 4] = [1, 2, 4, 16];

pub async fn measure(harness: &Harness<'_>) -> Vec<Table> {
    let mut columns = CLIENTS.map(|clients| {
        let concurrent = |name: &str, least: u32, runner: &dyn Fn() -> Result<Runner>| {
            let each = least.div_ceil(clients);
            let runners = (0..clients).map(|_| runner()).collect::<Result<_>>();
            let subject =
                Subject::new(name, runners.map(|runners| Runner::Concurrent(runners, each)));
            (if clients == 1 { subject } else { subject.warm() }, each * clients)
        };
        let tiers = TIERS.map(|tier| {
            let least = match tier {
                TierName::Wasm => 256,
                TierName::Process => 4,
                _ => 2,
            };
            let (subject, jobs) =
                concurrent(tier.as_str(), least, &|| harness.fresh(job(CODE), tier));
            (subject.rare(harness.emulates(tier)), jobs)
        });
        let bare = concurrent(UNSANDBOXED, 16, &|| harness.unsandboxed(CODE));
        [bare].into_iter().chain(tiers).collect::<Vec<_>>()
    });
    let subjects = columns.iter_mut().flatten().map(|(subject, _)| subject).collect();
    harness.take_turns("throughput", harness.plan.rounds.div_ceil(4), subjects).await;

    let table = |(clients, column): (u32, Vec<(Subject, u32)>)| {
        let rate =
            |(subject, jobs): (Subject, u32)| subject.finish_as(|ms| f64::from(jobs) * 1e3 / ms);
        let id = format!("throughput-{clients}");
        let title = format!("{clients} at once");
        let table = Table::ranked(&id, &title, "jobs/s", column.into_iter().map(rate).collect());
        Table { grid: Some(("throughput", "Fresh print(1+1) jobs, against concurrency")), ..table }
    };
    CLIENTS.into_iter().zip(columns).map(table).collect()
}
