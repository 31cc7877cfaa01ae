//! A short job in a fresh sandbox.

use std::process::Command;

use rung_scheduler::{Job, Script, TierName, Work};

use crate::figure::Table;
use crate::harness::{CODE, Harness, TIERS, UNSANDBOXED, job};
use crate::peers::{self, Peer};
use crate::runner::Runner;
use crate::subject::Subject;

pub const PYTHON: &str = "python3 -c";
pub const WHOLE: &str = "rung run -c";
const NODE: &str = "node -e";
const JAVASCRIPT: &str = "console.log(1+1)";

pub async fn print(harness: &Harness<'_>) -> Table {
    compare(harness, ("start", "A fresh sandbox: print(1+1)"), CODE).await
}

pub async fn records(harness: &Harness<'_>) -> Table {
    let heading = ("job", "A fresh sandbox: a json, csv and re job");
    compare(harness, heading, include_str!("../jobs/records.py")).await
}

async fn compare(harness: &Harness<'_>, heading: (&str, &str), code: &'static str) -> Table {
    let mut subjects = vec![
        Subject::new(PYTHON, Ok(harness.host_python(code))).per_turn(5),
        Subject::new(UNSANDBOXED, harness.unsandboxed(code)).per_turn(3),
        Subject::new(WHOLE, Ok(Runner::process(harness.rung(&["run", "-c", code])))).per_turn(5),
    ];
    for tier in TIERS {
        let per_turn = if tier == TierName::Wasm { 50 } else { 1 };
        subjects
            .push(Subject::new(tier.as_str(), harness.fresh(job(code), tier)).per_turn(per_turn));
    }
    subjects.push(
        Subject::new("bubblewrap", Ok(peers::bubblewrap(harness, code))).optional().per_turn(3),
    );
    for (peer, per_turn) in Peer::SANDBOXES.into_iter().zip([50, 20, 1]) {
        let runner =
            peer.start(harness).await.map(|driver| Runner::Peer { driver, code, fresh: true });
        subjects.push(Subject::new(peer.name(), runner).optional().per_turn(per_turn));
    }
    let subjects =
        subjects.into_iter().map(|subject| subject.answering(code).against(PYTHON)).collect();
    harness.time(heading, harness.plan.rounds, subjects).await
}

/// Returns the subjects that run JavaScript: the host's node, and rung.
pub fn javascript(harness: &Harness<'_>) -> [Subject; 2] {
    let node = |arguments: &[&str]| {
        let mut command = Command::new("node");
        // With this set, node reads every certificate as it starts, which triples its time.
        command.args(arguments).env_remove("NODE_EXTRA_CA_CERTS");
        command
    };
    harness.note_version("node", node(&["--version"]));
    let job = Job::new(Work::JavaScript(Script::inline(JAVASCRIPT)));
    [
        Subject::new(NODE, Ok(Runner::process(node(&["-e", JAVASCRIPT])))).optional().per_turn(5),
        Subject::new("fresh JS sandbox", harness.fresh(job, TierName::Wasm))
            .per_turn(100)
            .against(NODE),
    ]
}
