//! Leaving wasm in mid-run, against starting where the job ends.

use rung_scheduler::TierName;

use crate::figure::Table;
use crate::stage::{Stage, TIERS, job};
use crate::subject::Subject;
use crate::way::Way;

const CLIMB: &str = include_str!("../jobs/climb.py");
const WITH_STATE: [&str; 2] =
    [include_str!("../jobs/state.py"), include_str!("../jobs/climb_with_state.py")];

pub async fn measure(stage: &Stage<'_>) -> Table {
    let mut subjects = Vec::new();
    for tier in TIERS.into_iter().filter(|tier| *tier != TierName::Wasm) {
        let (mut job, scheduler) = (Box::new(job(CLIMB)), || stage.scheduler.clone());
        job.native = tier;
        let name = |what| format!("{}, {what}", tier.as_str());
        let ways = [
            ("started there", Way::sandbox(stage.scheduler, (*job).clone(), tier)),
            ("a job climbs", Way::Sandbox(scheduler(), job.clone(), tier)),
            ("a session climbs with its state", Way::Climb(scheduler(), job, WITH_STATE)),
        ];
        for (index, (what, way)) in ways.into_iter().enumerate() {
            let subject = Subject::new(name(what), stage.has(tier).map(|()| way));
            let subject = subject.against(&name("started there"));
            // The first warms the tier for all three.
            subjects.push(if index == 0 { subject } else { subject.warm() });
        }
    }
    stage.time(("climb", "A climb from wasm"), stage.fewer_rounds(), subjects).await
}
