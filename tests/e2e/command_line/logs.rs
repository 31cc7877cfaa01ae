//! `RUNG_LOG`, and the id that ties a result to its lines.

use libtest_mimic::Trial;
use serde_json::Value;

use crate::rung::{Run, assert_says, json, rung, text};

pub fn trials() -> Vec<Trial> {
    crate::trials!("wasm::logs::":
        a_results_id_finds_its_lines,
        a_log_has_nothing_of_the_jobs_own,
        a_bad_setting_is_refused,
    )
}

fn a_results_id_finds_its_lines() {
    let mut command = rung(["run", "--json", "--tier=wasm", "-c", "__import__('os').fork()"]);
    let output = command.env("RUNG_LOG", "debug").env("RUNG_LOG_FORMAT", "json").run();
    let id = &json(&output)["id"];
    let log = text(&output.stderr);
    let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(id.is_string() && events.iter().any(|event| event["spans"][0]["id"] == *id), "{log}");
}

fn a_log_has_nothing_of_the_jobs_own() {
    let options = ["--env=NAME=private-value", "--secret=TOKEN@example.com"];
    let mut command = rung(["run", "--json", "-c", "print('private-source')"]);
    let output = command.args(options).env("TOKEN", "private-token").env("RUNG_LOG", "trace").run();
    assert_eq!(json(&output)["status"], "ok");
    let log = text(&output.stderr);
    assert!(!log.is_empty() && !log.contains("private-"), "{log}");
}

fn a_bad_setting_is_refused() {
    let output = rung(["run", "-c", ""]).env("RUNG_LOG", "verbose").run();
    assert_says(&output, 125, &["RUNG_LOG is \"verbose\"", "hint: set it to a level"]);
}
