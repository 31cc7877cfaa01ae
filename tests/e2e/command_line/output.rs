//! Streamed output: whole, at the reader's pace, and once.

use std::fs;
use std::io::Read;

use libtest_mimic::Trial;
use serde_json::json;

use crate::rung::{AMPLE_TIME, Run, assert_includes, assert_says, finish, json, rung, text};

pub fn trials() -> Vec<Trial> {
    crate::trials!("command_line::output::":
        a_long_stream_is_whole_and_has_no_repeats_after_a_climb,
        a_reader_that_stalls_holds_up_the_job_but_not_its_deadline,
        only_a_limit_that_was_asked_for_cuts_a_stream,
        a_rerun_may_differ_in_addresses_and_rounding,
        a_rerun_that_contradicts_the_stream_fails,
    )
}

/// A statement that needs Linux, and that the source does not give away.
const CLIMB: &str = "__import__('sub' + 'process').run(['perl', '-e', '1'])";
/// Tells the tiers apart by an address, which in wasm has 32 bits.
const TELL_TIER: &str = "import sys; in_wasm = len(repr(object()).split()[-1]) < 12";

fn a_long_stream_is_whole_and_has_no_repeats_after_a_climb() {
    let rows = |range: &str| format!("for i in {range}: print(i, 'x' * 9999, sep=',')");
    let code = format!("{}\n{CLIMB}\n{}", rows("range(1800)"), rows("range(1800, 2000)"));
    let output = rung(["run", AMPLE_TIME, "--native=process", "-v", "-c", &code]).run();
    assert_says(&output, 0, &["it climbed because"]);
    let expected: String = (0..2000).map(|row| format!("{row},{}\n", "x".repeat(9999))).collect();
    assert!(output.stdout == expected.as_bytes(), "{} bytes", output.stdout.len());
}

fn a_reader_that_stalls_holds_up_the_job_but_not_its_deadline() {
    let folder = tempfile::tempdir().unwrap();
    let code = "import os\nopen('begun', 'w')\nwhile True: os.write(1, bytes(1 << 20))";
    let mut command = rung(["run", "--tier=wasm", "--timeout=3s", "--out=.", "-c", code]);
    let mut child = command.current_dir(&folder).spawn().unwrap();
    crate::lifetime::eventually(|| folder.path().join("begun").exists());
    let mut stdout = Vec::new();
    child.stdout.take().unwrap().read_to_end(&mut stdout).unwrap();
    assert_says(&finish(child), 124, &["ran out of time"]);
    assert!(stdout.len() < 40 << 20, "{} bytes waited", stdout.len());
}

fn only_a_limit_that_was_asked_for_cuts_a_stream() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("policy.toml"), "max-output = '16M'").unwrap();
    let run = |options: &[&str]| {
        let mut command = rung(["run", AMPLE_TIME, "-c", "print('x' * (17 << 20))"]);
        command.args(options).current_dir(&folder).run()
    };
    assert_says(&run(&["--policy=policy.toml"]), 125, &["output was cut at 16M"]);
    assert_eq!(run(&["--cells"]).stdout.len(), (17 << 20) + 1);
    let result = json(&run(&["--json", "--max-output=1K"]));
    assert_includes(&result, &json!({"status": "ok", "truncated": true}));
}

fn a_rerun_may_differ_in_addresses_and_rounding() {
    let code = format!(
        "{TELL_TIER}\nif not in_wasm: print('a warning', file=sys.stderr)\n\
         print('log', file=sys.stderr)\nprint(object(), 0.1 + 0.2 if in_wasm else 0.3)\n\
         {CLIMB}\nprint('end')"
    );
    let output = rung(["run", AMPLE_TIME, "--native=process", "-c", &code]).run();
    assert_says(&output, 0, &["log\n", "a warning\n"]);
    assert_eq!(text(&output.stderr).matches("log").count(), 1);
    let stdout = text(&output.stdout);
    assert!(stdout.ends_with("> 0.30000000000000004\nend\n"), "{stdout}");
    assert_eq!(stdout.lines().count(), 2);
}

fn a_rerun_that_contradicts_the_stream_fails() {
    let code = format!("{TELL_TIER}\nprint(in_wasm)\n{CLIMB}");
    let run = |options: &[&str]| {
        rung(["run", AMPLE_TIME, "--native=process", "-c", &code]).args(options).run()
    };
    for options in [&[][..], &["--cells"]] {
        assert_says(&run(options), 125, &["did not repeat the output", "--tier vm"]);
    }
    assert_includes(&json(&run(&["--json"])), &json!({"status": "ok", "stdout": "False\n"}));
}
