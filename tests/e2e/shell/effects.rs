//! A command that climbs midway has its effects once.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::{bash, result};
use crate::rung::{Run, assert_includes, assert_says, finish, lines_of, rung, text};

/// Runs a program that only Linux has, in a way that no scan sees.
const CLIMB: &str = "hidden=perl; $hidden -e 1";

pub fn trials() -> Vec<Trial> {
    crate::trials!("shell::":
        files_and_input_are_used_once,
        output_that_varies_comes_only_from_the_rerun,
        output_streams_while_the_command_waits,
        a_python_job_shows_its_childs_output_once,
        the_audit_log_lists_each_program_once,
    )
}

fn files_and_input_are_used_once() {
    let script = format!("read -r first; echo \"$first\" >>log; mkdir made; {CLIMB}; cat log -");
    let output = bash(&["--json"], &script).run_with_input(b"one\ntwo\n");
    let climbed = crate::rung::json(&output);
    let expected = json!({
        "status": "ok", "stdout": "one\ntwo\n", "stderr": "", "escalation": {"when": "during"},
    });
    assert_includes(&climbed, &expected);
    assert!(climbed["escalation"]["reason"].as_str().unwrap().contains("perl"), "{climbed}");

    let script = format!("mktemp -p .; {CLIMB}");
    assert_eq!(result(&[], &script)["files"].as_array().unwrap().len(), 1);
}

fn output_that_varies_comes_only_from_the_rerun() {
    let listing = "$(mkdir /tmp/d; touch /tmp/d/{b,a,c}; find /tmp/d | paste -s)";
    for value in
        [listing, "$(date +%N)", "$(mktemp)", "$RANDOM$RANDOM", "$$", "$(seq 99999 | shuf -n 1)"]
    {
        let script = format!("a={value}; echo $a; echo $a >&2; sleep 0.3; {CLIMB}; echo $a");
        let output = bash(&[], &script).run();
        assert_says(&output, 0, &[]);
        let stdout = text(&output.stdout);
        let line = stdout.split_inclusive('\n').next().unwrap();
        assert_eq!(stdout, line.repeat(2));
        assert_eq!(text(&output.stderr).matches(line).count(), 1, "{output:?}");
    }
}

/// The first line must come while the script waits for its input.
fn output_streams_while_the_command_waits() {
    for (first, then, tier) in [
        ("echo 1", "true", "wasm"),
        ("echo 1", CLIMB, "process"),
        ("date +%N", "true", "process"),
        ("date +%N", CLIMB, "process"),
    ] {
        let log = tempfile::NamedTempFile::new().unwrap();
        let script = format!("a=$({first}); echo $a; read -r line; {then}; echo $a $line");
        let mut command = bash(&[], &script);
        let mut child =
            command.arg("--audit").arg(log.path()).stdin(Stdio::piped()).spawn().unwrap();
        let mut lines = lines_of(&mut child);
        let value = lines.next().unwrap();
        child.stdin.take().unwrap().write_all(b"typed\n").unwrap();
        assert_eq!(lines.collect::<Vec<_>>(), [format!("{value} typed")], "{script}");
        assert_says(&finish(child), 0, &[]);
        let line: Value = serde_json::from_slice(&fs::read(log).unwrap()).unwrap();
        assert_eq!(line["tier"], tier, "{script}");
    }
}

fn a_python_job_shows_its_childs_output_once() {
    let code = "import subprocess, time\nnow = subprocess.check_output(['date', '+%N'], text=True)\n\
                print(now, end='', flush=True); time.sleep(0.3); __import__('ctypes'); print(now, end='')";
    let output = rung(["run", "--native=process", "-c", code]).run();
    assert_says(&output, 0, &[]);
    let stdout = text(&output.stdout);
    assert_eq!(stdout, stdout.split_inclusive('\n').next().unwrap().repeat(2));
}

fn the_audit_log_lists_each_program_once() {
    for (then, last, tier) in
        [("seq 2", "/usr/bin/seq", "wasm"), (CLIMB, "/usr/bin/perl", "process")]
    {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = bash(&[], &format!("touch a; cat a; {then}; true"));
        assert_says(&command.arg("--audit").arg(log.path()).run(), 0, &[]);
        let line: Value = serde_json::from_slice(&fs::read(log).unwrap()).unwrap();
        let programs = line["programs"].as_array().unwrap();
        let paths: Vec<_> = programs.iter().map(|words| &words[0]).collect();
        assert_eq!(paths, ["/usr/bin/bash", "/usr/bin/touch", "/usr/bin/cat", last]);
        assert_eq!((&programs[2][1], &line["tier"]), (&json!("a"), &json!(tier)));
    }
}
