//! Running the binary under test.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_rung");
pub const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests");

/// The lab is as slow as emulation, and its back end gets no longer default.
pub const AMPLE_TIME: &str = "--timeout=300s";

/// Only a hang takes this long, even in the lab.
const HANG_TIMEOUT: Duration = Duration::from_secs(400);

/// The back end that VMs must run on here.
pub fn vm_backend() -> &'static str {
    let is_asked = std::env::var_os("RUNG_TEST_KVM").is_some_and(|value| value == "1");
    if rung_tests::lab::inside() || is_asked { "kvm" } else { "emulated" }
}

/// Builds the wasm tier, and the VM if a test needs it, with progress shown, so that no test has to.
pub fn set_up(needs_vm: bool) {
    let mut setup = rung(["setup"]);
    setup.env_remove("RUNG_PIP_INDEX");
    if !needs_vm {
        setup.arg("--tier=wasm");
    }
    assert!(setup.stderr(Stdio::inherit()).status().unwrap().success());
}

/// The data folder of this run's tests.
pub fn data() -> PathBuf {
    std::env::temp_dir().join(format!("rung-tests-{}", std::process::id()))
}

/// The command, with piped output and no input. It has no package index unless one is set.
pub fn rung(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.env("RUNG_EMULATE", if vm_backend() == "kvm" { "0" } else { "1" });
    command.env("RUNG_PIP_INDEX", "none:").env("RUNG_TEST_HOST_VARIABLE", "not for jobs");
    command.env("RUNG_DATA", data());
    // The cache may have the data pack, whose tests are in `tests/packs`.
    command.env("RUNG_DATA_PACK", "0");
    command
}

pub fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

/// Waits for a command's end and its output, or kills it and fails.
pub fn finish(child: Child) -> Output {
    let pid = Pid::from_child(&child);
    let (sender, output) = mpsc::channel();
    thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
    output.recv_timeout(HANG_TIMEOUT).unwrap_or_else(|_| {
        kill_process(pid, Signal::KILL).unwrap();
        panic!("rung did not end");
    })
}

/// A command's output as it comes. It ends early if a line is too long in coming.
pub fn lines_of(child: &mut Child) -> impl Iterator<Item = String> + use<> {
    let (sender, lines) = mpsc::channel();
    let stdout = BufReader::new(child.stdout.take().unwrap());
    thread::spawn(move || stdout.lines().try_for_each(|line| sender.send(line.unwrap())));
    std::iter::from_fn(move || lines.recv_timeout(HANG_TIMEOUT).ok())
}

pub trait Run {
    fn run(&mut self) -> Output;
    fn run_with_input(&mut self, input: &[u8]) -> Output;
}

impl Run for Command {
    fn run(&mut self) -> Output {
        finish(self.spawn().unwrap())
    }

    fn run_with_input(&mut self, input: &[u8]) -> Output {
        let mut child = self.stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let input = input.to_vec();
        // A job need not read all of it.
        thread::spawn(move || stdin.write_all(&input));
        finish(child)
    }
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// The one line that `--json` printed.
pub fn json(output: &Output) -> Value {
    assert_eq!(text(&output.stdout).lines().count(), 1, "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The lines that `--json` printed for a session.
pub fn json_lines(output: &Output) -> Vec<Value> {
    text(&output.stdout).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Fails unless `actual` has all that `expected` has. A string that ends in `…` is a prefix.
#[track_caller]
pub fn assert_includes(actual: &Value, expected: &Value) {
    fn includes(actual: &Value, expected: &Value) -> bool {
        match (actual, expected) {
            (Value::Object(actual), Value::Object(expected)) => expected
                .iter()
                .all(|(key, value)| actual.get(key).is_some_and(|found| includes(found, value))),
            (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
                actual.iter().zip(expected).all(|(actual, expected)| includes(actual, expected))
            }
            (Value::String(actual), Value::String(expected)) if expected.ends_with('…') => {
                actual.starts_with(expected.trim_end_matches('…'))
            }
            _ => actual == expected,
        }
    }
    let shown: String =
        format!("{actual:#}").lines().map(|line| format!("{line:.1500}\n")).collect();
    assert!(includes(actual, expected), "expected {expected:#}\nin {shown}");
}

/// Fails unless rung ended with `status` and said all of `phrases` on stderr.
#[track_caller]
pub fn assert_says(output: &Output, status: i32, phrases: &[&str]) {
    let stderr = text(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{stderr}");
    assert!(phrases.iter().all(|phrase| stderr.contains(phrase)), "{phrases:?} in {stderr}");
}
