//! What the `process` tier and the proxy cost, against the image's own programs run unsandboxed.

use rung_scheduler::{Error, Result, TierName};

use crate::figure::Table;
use crate::harness::Harness;
use crate::runner::Runner;
use crate::subject::Subject;
use crate::{Report, Row, download};

const COMPUTE: &str = include_str!("../jobs/compute.py");
const BARE_CPU: &str = "CPU job, unsandboxed";
const DIRECT: &str = "1 GiB download, direct";

pub async fn measure(harness: &Harness<'_>, report: &mut Report) -> Result<Vec<Table>> {
    let cannot_serve = |error| Error::failed(format!("cannot serve on loopback: {error}"));
    let server = download::serve().map_err(cannot_serve)?.to_string();
    let settings = harness.scheduler.config().egress.clone();
    let proxy = download::proxy(server.parse()?, settings).map_err(cannot_serve)?.to_string();

    let url = format!("http://{server}/");
    // curl fails if the file is cut short.
    let fetch = ["-sf", "-o", "/dev/null", "-w", "2\\n", &url];
    let curl = |options: &[&str]| {
        harness.image.clone().map(|image| image.command("curl", &[&fetch, options].concat()))
    };
    let jailed = |options: &[&str], words: &[&str]| {
        harness.has(TierName::Process).map(|()| harness.rung(&[options, words].concat()))
    };
    let exec =
        ["exec", "--native=process", "--max-traffic=2G", "--allow-net", &server, "--", "curl"];
    let rows = [
        (BARE_CPU, BARE_CPU, harness.bare(&["-c", COMPUTE])),
        ("CPU job, process tier", BARE_CPU, jailed(&["run", "--tier=process", "-c"], &[COMPUTE])),
        (DIRECT, DIRECT, curl(&[])),
        ("1 GiB, proxy alone, HTTP", DIRECT, curl(&["--proxy", &proxy])),
        ("1 GiB, proxy alone, tunnel", DIRECT, curl(&["--proxy", &proxy, "--proxytunnel"])),
        ("1 GiB, proxy, from a process job", DIRECT, jailed(&exec, &fetch)),
    ];
    let subjects = rows.map(|(name, other, command)| {
        Subject::new(name, command.map(Runner::process)).against(other)
    });
    let heading = ("proxy", "The process tier and the proxy, as whole processes");
    let table = harness.time(heading, harness.plan.rounds, subjects.into()).await;
    report.parts.extend(table.rows.iter().filter_map(Row::of));
    Ok(vec![table])
}
