//! The machine, and the Python to compare with.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rung_scheduler::{Error, Result};
use serde::Serialize;

use crate::harness::CODE;
use crate::memory;
use crate::runner::Runner;

pub struct Python {
    pub path: PathBuf,
    version: String,
}

/// Where a run was made.
#[derive(Debug, Serialize)]
pub struct Host {
    pub rung: &'static str,
    pub processor: String,
    pub cores: usize,
    pub memory_gib: f64,
    pub kernel: String,
    pub python: String,
    pub optimised: bool,
}

/// The quicker to start of the `PATH`'s Python and the system's. A version manager's shim is
/// looked through, since it would flatter rung.
pub async fn fastest_python() -> Result<Python> {
    let mut timed = Vec::new();
    for name in ["python3", "/usr/bin/python3"] {
        let Ok(output) = Command::new(name).args(["-c", include_str!("identify.py")]).output()
        else {
            continue;
        };
        let text = String::from_utf8_lossy(&output.stdout);
        let Some((version, path)) = text.trim_end().split_once(' ') else { continue };
        let python = Python { path: path.into(), version: version.into() };
        let mut command = Command::new(&python.path);
        command.args(["-c", CODE]);
        let mut runner = Runner::process(command);
        let mut best = runner.once(b"2\n").await?.time;
        for _ in 0..5 {
            best = best.min(runner.once(b"2\n").await?.time);
        }
        timed.push((best, python));
    }
    timed.into_iter().min_by_key(|(time, _)| *time).map(|(_, python)| python).ok_or_else(|| {
        Error::failed("the benchmark compares rung with python3, which is not installed")
            .hint("sudo apt-get install python3")
    })
}

pub fn describe(python: &Python) -> Host {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let cpuinfo = read("/proc/cpuinfo");
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let kib = memory::sum(&read("/proc/meminfo"), &["MemTotal:"]).unwrap_or_default();
    Host {
        rung: env!("CARGO_PKG_VERSION"),
        memory_gib: kib / f64::from(1 << 20),
        processor: model.map_or("unknown", |(_, name)| name.trim()).into(),
        cores: std::thread::available_parallelism().map_or(1, usize::from),
        kernel: read("/proc/sys/kernel/osrelease").trim().into(),
        python: format!("{} ({})", python.version, python.path.display()),
        optimised: !cfg!(debug_assertions),
    }
}
