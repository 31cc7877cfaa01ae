//! A job's limits hold across all of its processes in wasm.

use std::time::Duration;

use libtest_mimic::Trial;
use rung_scheduler::{Job, Script, Status, TierName, Work};
use serde_json::json;

use super::{bash, result};
use crate::copies::{job, with_scheduler};
use crate::rung::{Run, assert_includes, assert_says};

const FORK_BOMB: &str = "bomb() { bomb | bomb & }; bomb 2>/dev/null; sleep 600";

pub fn trials() -> Vec<Trial> {
    crate::trials!("wasm::shell::":
        time_is_counted_over_all_processes,
        memory_is_counted_over_all_processes,
        processes_output_and_files_are_capped,
        runaway_commands_end_and_their_neighbours_go_on,
    )
}

fn time_is_counted_over_all_processes() {
    let spin = "sh -c 'while :; do :; done'";
    for (limit, script, hint) in [
        ("--timeout=500ms", "trap '' TERM; echo started; yes | cat >/dev/null", "raise --timeout"),
        ("--timeout=500ms", "echo started; sleep 600 | sleep 600", "raise --timeout"),
        ("--cpu-time=500ms", &format!("echo started; {spin} | {spin}"), "raise --cpu-time"),
    ] {
        let expected =
            json!({"status": "timeout", "stdout": "started\n", "hint": hint, "tier": "wasm"});
        assert_includes(&result(&[limit], script), &expected);
    }
}

/// Only Linux knows which pages are shared, so a command that passes the limit has a need.
fn memory_is_counted_over_all_processes() {
    let holder = "{ head -c 20M /dev/zero; sleep 1; } | tail -c 20M | wc -c";
    let options = ["--tier=wasm", "--memory=64M"];
    assert_includes(&result(&options, holder), &json!({"status": "ok", "stdout": "20971520\n"}));
    let many = result(&options, &format!("for _ in 1 2 3 4; do {holder} & done; wait"));
    assert_includes(&many, &json!({"status": "unsupported", "stdout": ""}));
    assert!(many["error"]["message"].as_str().unwrap().contains("memory"), "{many}");
}

fn processes_output_and_files_are_capped() {
    let script = "exec sh -c 'nest() { (nest) || exit; }; nest'";
    let hint = "the job hit its limit of 4 processes…";
    let nested = result(&["--tier=wasm", "--pids=4"], script);
    assert_includes(&nested, &json!({"status": "quota", "hint": hint}));

    let flood = result(&["--max-output=1K"], "seq 99999 | cat; seq 99999 | cat >&2");
    assert_includes(&flood, &json!({"status": "ok", "truncated": true, "tier": "wasm"}));
    for stream in ["stdout", "stderr"].map(|name| flood[name].as_str().unwrap()) {
        assert!(stream.len() <= 1024 && stream.ends_with("\n99999\n"), "{stream}");
    }
    assert_says(&bash(&["--max-output=1K"], "seq 99999").run(), 125, &["cut at 1K"]);

    let full = result(&["--disk=1M"], "yes | cat >big");
    assert_includes(&full, &json!({"status": "quota", "tier": "wasm"}));
}

/// There are more of them than workers, so each neighbour shares a thread with one.
fn runaway_commands_end_and_their_neighbours_go_on() {
    let command = |script: &str, seconds| {
        let mut job = Job::new(Work::Bash(Script::inline(script)));
        job.tier = Some(TierName::Wasm);
        job.policy.timeout = Some(Duration::from_secs(seconds));
        job.policy.pids = 16;
        job
    };
    with_scheduler(async |scheduler| {
        let count = std::thread::available_parallelism().unwrap().get();
        let runaways = [FORK_BOMB, "yes | cat | cat >/dev/null"].repeat(count);
        let runaways = runaways.into_iter().map(|script| {
            let (scheduler, job) = (scheduler.clone(), command(script, 3));
            tokio::spawn(async move { scheduler.run(&job).await.outcome })
        });
        let runaways: Vec<_> = runaways.collect();
        let python = job(TierName::Wasm, "import subprocess; subprocess.run(['echo', '3'])");
        let mut rounds = 0;
        while !runaways.iter().all(tokio::task::JoinHandle::is_finished) {
            for neighbour in [&command("seq 3 | tail -n 1", 300), &python] {
                let outcome = scheduler.run(neighbour).await.outcome;
                assert_eq!((outcome.status, &outcome.stdout[..]), (Status::Ok, &b"3\n"[..]));
            }
            rounds += 1;
        }
        assert!(rounds > 1, "the neighbours waited for the end");
        for runaway in runaways {
            assert_eq!(runaway.await.unwrap().status, Status::Timeout);
        }
    });
}
