//! Leaving wasm in mid-run, against starting where the job ends.

use rung_scheduler::TierName;

use crate::figure::Table;
use crate::harness::{Harness, TIERS, job};
use crate::runner::Runner;
use crate::subject::Subject;

const CLIMB: &str = include_str!("../jobs/climb.py");
const WITH_STATE: [&str; 2] =
    [include_str!("../jobs/state.py"), include_str!("../jobs/climb_with_state.py")];

pub async fn measure(harness: &Harness<'_>) -> Table {
    let mut subjects = Vec::new();
    for tier in TIERS.into_iter().filter(|tier| *tier != TierName::Wasm) {
        let mut job = Box::new(job(CLIMB));
        let scheduler = || harness.scheduler.clone();
        job.native = tier;
        let name = |what| format!("{}, {what}", tier.as_str());
        let runners = [
            ("started there", Runner::sandbox(harness.scheduler, (*job).clone(), tier)),
            ("a job climbs", Runner::Sandbox(scheduler(), job.clone(), tier)),
            ("a session climbs with its state", Runner::Climb(scheduler(), job, WITH_STATE)),
        ];
        for (index, (what, runner)) in runners.into_iter().enumerate() {
            let subject = Subject::new(name(what), harness.has(tier).map(|()| runner));
            let subject = subject.against(&name("started there"));
            // The first warms the tier for all three.
            subjects.push(if index == 0 { subject } else { subject.warm() });
        }
    }
    harness.time(("climb", "A climb from wasm"), harness.fewer_rounds(), subjects).await
}
