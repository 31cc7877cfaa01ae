//! What the `process` tier and the proxy cost, against the image's own programs run unsandboxed.

use std::path::Path;
use std::process::Command;

use rung_image::Tree;
use rung_scheduler::{Error, Result, Scheduler, Store, TierName};

use crate::download;
use crate::subject::Subject;

const COMPUTE: &str = include_str!("jobs/compute.py");
const BARE_CPU: &str = "CPU job, unsandboxed";
const DIRECT: &str = "1 GiB download, direct";

/// Each of these comes after the subject that it is compared with.
pub async fn subjects(scheduler: &Scheduler, rung: &Path) -> Result<Vec<Subject<'static>>> {
    scheduler.set_up(TierName::Process).await?;
    let tree =
        Tree::find(&Store::from_env()?)?.ok_or_else(|| Error::failed("the image is gone"))?;
    let cannot_serve = |error| Error::failed(format!("cannot serve on loopback: {error}"));
    let server = download::serve().map_err(cannot_serve)?.to_string();
    let proxy = download::proxy(server.parse()?).map_err(cannot_serve)?.to_string();

    let url = format!("http://{server}/");
    // curl fails if the file is cut short.
    let fetch = ["-sf", "-o", "/dev/null", "-w", "2\\n", &url];
    let curl = |options: &[&str]| bare(tree.root(), "curl", &[&fetch, options].concat());
    let jailed = |options: &[&str], words: &[&str]| {
        let mut command = Command::new(rung);
        command.args(options).args(words);
        command
    };
    let exec =
        ["exec", "--native=process", "--max-traffic=2G", "--allow-net", &server, "--", "curl"];
    let cpu = [
        (BARE_CPU, bare(tree.root(), "python3.13", &["-c", COMPUTE])),
        ("CPU job, process tier", jailed(&["run", "--tier=process", "-c"], &[COMPUTE])),
    ];
    let downloads = [
        (DIRECT, curl(&[])),
        ("1 GiB, proxy alone, HTTP", curl(&["--proxy", &proxy])),
        ("1 GiB, proxy alone, tunnel", curl(&["--proxy", &proxy, "--proxytunnel"])),
        ("1 GiB, proxy, from a process job", jailed(&exec, &fetch)),
    ];
    let group =
        |against| move |(name, command)| Subject::command(name, command, 1).against(against);
    Ok(cpu.map(group(BARE_CPU)).into_iter().chain(downloads.map(group(DIRECT))).collect())
}

/// One of the image's programs, with the image's own loader and libraries, and no sandbox.
fn bare(root: &Path, program: &str, arguments: &[&str]) -> Command {
    let libraries = root.join("usr/lib/x86_64-linux-gnu");
    let mut command = Command::new(libraries.join("ld-linux-x86-64.so.2"));
    command.arg("--library-path").arg(libraries).arg(root.join("usr/bin").join(program));
    command.args(arguments).env_clear().env("PYTHONHOME", root.join("usr"));
    command.env("PYTHONDONTWRITEBYTECODE", "1").env("PYTHONHASHSEED", "1");
    command
}
