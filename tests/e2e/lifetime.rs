//! When rung ends, and what it leaves behind.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::Duration;

use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process};

use crate::rung::{Run, assert_says, finish, rung, signal, text};

pub fn trials() -> Vec<Trial> {
    crate::trials!("lifetime::":
        ctrl_c_leaves_no_worker,
        a_killed_rung_leaves_no_worker,
        a_crashed_worker_fails_its_job,
        rung_ends_with_a_wasm_job_though_stdin_is_open,
        rung_ends_when_its_reader_does,
        a_command_can_have_a_terminal,
    )
}

pub fn vm_trials() -> Vec<Trial> {
    crate::trials!("vm::lifetime::":
        ctrl_c_leaves_no_vm,
        a_killed_rung_leaves_no_vm,
        a_crashed_vm_fails_its_job,
        rung_ends_with_a_vm_job_though_stdin_is_open,
    )
}

/// rung, once its job has streamed a first line, and its one child process.
fn running(tier: &str, rest: &str) -> (Child, u32) {
    let code = format!("print('started')\n{rest}");
    let mut command = rung(["run", "--tier", tier, "--timeout", "1h", "-c", &code]);
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "started\n");
    let [helper] = children(child.id())[..] else { panic!("not one child") };
    (child, helper)
}

/// A live process's parent.
fn parent(process: u32) -> Option<u32> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z").and(fields.next())?.parse().ok()
}

pub fn children(of: u32) -> Vec<u32> {
    let all = fs::read_dir("/proc").unwrap();
    let ids = all.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    ids.filter(|process| parent(*process) == Some(of)).collect()
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let mut tries = 0..6000;
    while !holds() {
        assert!(tries.next().is_some(), "it never happened");
        sleep(Duration::from_millis(10));
    }
}

pub fn is_gone(process: u32) -> bool {
    parent(process).is_none()
}

fn ctrl_c(tier: &str) {
    let (child, helper) = running(tier, "while True: pass");
    signal(&child, Signal::INT);
    assert_says(&finish(child), 130, &["interrupted"]);
    assert!(is_gone(helper));
}

fn killed(tier: &str) {
    let (child, helper) = running(tier, "while True: pass");
    signal(&child, Signal::KILL);
    finish(child);
    eventually(|| is_gone(helper));
}

fn stdin_open(tier: &str) {
    let (mut child, helper) = running(tier, "import time; time.sleep(2)");
    let _held_open = child.stdin.take();
    assert_says(&finish(child), 0, &[]);
    assert!(is_gone(helper));
}

fn ctrl_c_leaves_no_worker() {
    ctrl_c("wasm");
}

fn ctrl_c_leaves_no_vm() {
    ctrl_c("vm");
}

fn a_killed_rung_leaves_no_worker() {
    killed("wasm");
}

fn a_killed_rung_leaves_no_vm() {
    killed("vm");
}

fn rung_ends_with_a_wasm_job_though_stdin_is_open() {
    stdin_open("wasm");
}

fn rung_ends_with_a_vm_job_though_stdin_is_open() {
    stdin_open("vm");
}

fn crashed(tier: &str, title: &str) {
    let (child, helper) = running(tier, "while True: pass");
    if rung_tests::lab::inside() {
        // The lab delegates a cgroup. The machine has 920 MiB, for the job and a stack, and the
        // monitor 256 more.
        let cgroup = fs::read_to_string(format!("/proc/{helper}/cgroup")).unwrap();
        let folder = format!("/sys/fs/cgroup{}", cgroup.trim().trim_start_matches("0::"));
        let limit = fs::read_to_string(folder + "/memory.max").unwrap();
        assert_eq!(limit, format!("{}\n", 1176 << 20));
    }
    kill_process(Pid::from_raw(helper.cast_signed()).unwrap(), Signal::KILL).unwrap();
    assert_says(&finish(child), 125, &[&format!("{title} stopped unexpectedly"), "SIGKILL"]);
}

fn a_crashed_worker_fails_its_job() {
    crashed("wasm", "the wasm worker");
}

fn a_crashed_vm_fails_its_job() {
    crashed("vm", "VM");
}

fn a_command_can_have_a_terminal() {
    let script = "read -r line; stty size; echo \"$line $TERM\" >&2; cat; exit 3";
    let output = rung(["exec", "--tty", "--", "sh", "-c", script]).run_with_input(b"typed\n");
    assert_eq!(text(&output.stdout), "typed\r\n24 80\r\ntyped xterm-256color\r\n");
    assert_says(&output, 3, &[]);
}

fn rung_ends_when_its_reader_does() {
    let (mut child, _) = running("wasm", "import time\nwhile True: time.sleep(0.01); print()");
    drop(child.stdout.take());
    let output = finish(child);
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(141), &b""[..]));
}
