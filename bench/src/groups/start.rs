//! A short job in a fresh sandbox.

use std::process::Command;

use rung_scheduler::{Job, Script, TierName, Work};

use crate::figure::Table;
use crate::peers::{self, Peer};
use crate::stage::{CODE, Stage, TIERS, UNSANDBOXED, job};
use crate::subject::Subject;
use crate::way::Way;

pub const PYTHON: &str = "python3 -c";
pub const WHOLE: &str = "rung run -c";
const NODE: &str = "node -e";
const JAVASCRIPT: &str = "console.log(1+1)";

pub async fn print(stage: &Stage<'_>) -> Table {
    compare(stage, ("start", "A fresh sandbox: print(1+1)"), CODE).await
}

pub async fn records(stage: &Stage<'_>) -> Table {
    let heading = ("job", "A fresh sandbox: a json, csv and re job");
    compare(stage, heading, include_str!("../jobs/records.py")).await
}

async fn compare(stage: &Stage<'_>, heading: (&str, &str), code: &'static str) -> Table {
    let mut subjects = vec![
        Subject::new(PYTHON, Ok(stage.host_python(code))).per_turn(5),
        Subject::new(UNSANDBOXED, stage.unsandboxed(code)).per_turn(3),
        Subject::new(WHOLE, Ok(Way::process(stage.rung(&["run", "-c", code])))).per_turn(5),
    ];
    for tier in TIERS {
        let per_turn = if tier == TierName::Wasm { 50 } else { 1 };
        subjects.push(Subject::new(tier.as_str(), stage.fresh(job(code), tier)).per_turn(per_turn));
    }
    subjects.push(
        Subject::new("bubblewrap", Ok(peers::bubblewrap(stage, code))).optional().per_turn(3),
    );
    for (peer, per_turn) in Peer::SANDBOXES.into_iter().zip([50, 20, 1]) {
        let way = peer.start(stage).await.map(|driver| Way::Peer { driver, code, fresh: true });
        subjects.push(Subject::new(peer.name(), way).optional().per_turn(per_turn));
    }
    let subjects = subjects.into_iter().map(|it| it.answering(code).against(PYTHON)).collect();
    stage.time(heading, stage.plan.rounds, subjects).await
}

/// The host's node, and rung.
pub fn javascript(stage: &Stage<'_>) -> [Subject; 2] {
    let node = |arguments: &[&str]| {
        let mut command = Command::new("node");
        // With this set, node reads every certificate as it starts, which triples its time.
        command.args(arguments).env_remove("NODE_EXTRA_CA_CERTS");
        command
    };
    stage.note_version("node", node(&["--version"]));
    let job = Job::new(Work::JavaScript(Script::inline(JAVASCRIPT)));
    [
        Subject::new(NODE, Ok(Way::process(node(&["-e", JAVASCRIPT])))).optional().per_turn(5),
        Subject::new("fresh JS sandbox", stage.fresh(job, TierName::Wasm))
            .per_turn(100)
            .against(NODE),
    ]
}
