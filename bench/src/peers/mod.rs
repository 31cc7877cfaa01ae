//! Other sandboxes, each behind a driver that times calls from inside its own process.
//!
//! A driver first writes `{"version"}`. It then answers each line `{"code", "fresh"}` with
//! `{"seconds", "stdout"}` or `{"error"}`.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use rung_scheduler::{Error, Result};
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::sync::Mutex;

use crate::harness::{Harness, UNSANDBOXED};
use crate::runner::Runner;

const DRIVERS: [(&str, &str); 5] = [
    ("driving.py", include_str!("driving.py")),
    ("drive_python.py", include_str!("drive_python.py")),
    ("drive_monty.py", include_str!("drive_monty.py")),
    ("drive_eryx.py", include_str!("drive_eryx.py")),
    ("drive_pyodide.mjs", include_str!("drive_pyodide.mjs")),
];
const REPLY_TIMEOUT: Duration = Duration::from_secs(180);

/// An interpreter or a sandbox that is timed through a driver.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    /// The distribution's Python.
    System,
    /// The image's Python.
    Unsandboxed,
    Monty,
    Eryx,
    Pyodide,
}

/// A peer's driver process, which ends when this value is dropped.
pub struct Driver {
    process: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    version: String,
    seconds: f64,
    stdout: String,
    error: Option<String>,
}

impl Peer {
    pub const SANDBOXES: [Self; 3] = [Self::Monty, Self::Eryx, Self::Pyodide];

    pub const fn name(self) -> &'static str {
        match self {
            Self::System => "system python3",
            Self::Unsandboxed => UNSANDBOXED,
            Self::Monty => "Monty",
            Self::Eryx => "pyeryx",
            Self::Pyodide => "Pyodide",
        }
    }

    fn command(self, harness: &Harness<'_>) -> Result<Command> {
        let in_python = |driver, package: &str| {
            let packages = installed(harness, &format!("python/{package}"))?.with_file_name("");
            let mut command = harness.bare(&[driver])?;
            command.env("MONTY_BIN", packages.join("bin/monty")).env("PYTHONPATH", packages);
            Ok(command)
        };
        match self {
            Self::System => {
                let mut command = Command::new("/usr/bin/python3");
                command.arg("drive_python.py");
                Ok(command)
            }
            Self::Unsandboxed => harness.bare(&["drive_python.py"]),
            Self::Monty => in_python("drive_monty.py", "pydantic_monty"),
            Self::Eryx => in_python("drive_eryx.py", "eryx"),
            Self::Pyodide => {
                let mut command = Command::new("node");
                command.arg("drive_pyodide.mjs");
                command.arg(installed(harness, "node_modules/pyodide/pyodide.mjs")?);
                Ok(command)
            }
        }
    }

    pub async fn start(self, harness: &Harness<'_>) -> Result<Rc<Mutex<Driver>>> {
        let mut command = tokio::process::Command::from(self.command(harness)?);
        for (name, source) in DRIVERS {
            fs::write(harness.scratch.path().join(name), source).map_err(Error::failed)?;
        }
        command.current_dir(harness.scratch.path()).kill_on_drop(true);
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = spawned.map_err(|error| {
            let program = command.as_std().get_program().display();
            Error::unsupported(format!("cannot run {program}: {error}"))
        })?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (requests, replies) = pipes.ok_or_else(|| Error::failed("a driver has no pipes"))?;
        let mut driver = Driver { process, requests, replies: BufReader::new(replies) };
        let version = driver.reply().await?.version;
        if self != Self::Unsandboxed {
            harness.versions.borrow_mut().insert(self.name().into(), version);
        }
        Ok(Rc::new(Mutex::new(driver)))
    }
}

impl Driver {
    /// Runs `code` in a new sandbox, or else in the one that stays. Returns the time and the output.
    pub async fn run(&mut self, code: &str, fresh: bool) -> Result<(Duration, String)> {
        let request = format!("{}\n", json!({ "code": code, "fresh": fresh }));
        let sent = self.requests.write_all(request.as_bytes()).await;
        sent.map_err(|_| Error::failed("its driver has ended"))?;
        let Reply { seconds, stdout, .. } = self.reply().await?;
        Ok((Duration::try_from_secs_f64(seconds).map_err(Error::failed)?, stdout))
    }

    async fn reply(&mut self) -> Result<Reply> {
        let mut line = String::new();
        if tokio::time::timeout(REPLY_TIMEOUT, self.replies.read_line(&mut line)).await.is_err() {
            // A late answer must not be taken for the next one.
            let _ = self.process.kill().await;
            return Err(Error::failed("its driver gave no answer in 3 minutes"));
        }
        match serde_json::from_str(&line) {
            Ok(Reply { error: Some(why), .. }) => {
                Err(Error::failed(format!("cannot run it: {why}")))
            }
            Ok(reply) => Ok(reply),
            Err(_) => Err(Error::failed("its driver has ended")),
        }
    }
}

/// Returns a runner of the host's Python in new namespaces, with the system read-only.
pub fn bubblewrap(harness: &Harness<'_>, code: &str) -> Runner {
    let program = installed(harness, "bubblewrap/usr/bin/bwrap").unwrap_or_else(|_| "bwrap".into());
    let mut version = Command::new(&program);
    version.arg("--version");
    harness.note_version("bubblewrap", version);
    let mut command = Command::new(program);
    command.args(["--unshare-all", "--die-with-parent", "--ro-bind", "/", "/"]);
    command.args(["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--chdir", "/tmp"]);
    command.arg(&harness.python.path).args(["-c", code]);
    Runner::process(command)
}

fn installed(harness: &Harness<'_>, path: &str) -> Result<PathBuf> {
    let folder =
        harness.plan.peers.as_ref().ok_or_else(|| Error::unsupported("no --peers given"))?;
    fs::canonicalize(folder.join(path))
        .map_err(|_| Error::unsupported(format!("the peers' folder has no {path}")))
}
