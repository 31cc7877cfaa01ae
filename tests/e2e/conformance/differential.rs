//! Runs the scripts under `tests/differential` in wasm and on Linux, where they must print the same.

use std::fs;

use libtest_mimic::Trial;

use crate::rung::{AMPLE_TIME, Run, TESTS, rung, text};

/// The script that takes a folder, a seed and a number of operations.
const RANDOM_FILES: &str = "random_files";
/// For each seed. `RUNG_TEST_OPERATIONS` sets another number.
const OPERATIONS: usize = 1000;
/// `RUNG_TEST_SEEDS` sets another number.
const SEEDS: usize = 2;

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for entry in fs::read_dir(format!("{TESTS}/differential")).unwrap() {
        let name = entry.unwrap().path().file_stem().unwrap().display().to_string();
        if name != RANDOM_FILES {
            trials.push(crate::trial(format!("differential::{name}"), move || {
                assert_same(&printed("wasm", &name, &[]), &printed("process", &name, &[]));
            }));
        }
    }
    for seed in 0..setting("RUNG_TEST_SEEDS", SEEDS) {
        let name = format!("differential::{RANDOM_FILES}::{seed}");
        trials.push(crate::trial(name, move || random_file_operations_agree(seed)));
    }
    trials
}

fn setting(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |number| number.parse().unwrap())
}

fn random_file_operations_agree(seed: usize) {
    let operations = setting("RUNG_TEST_OPERATIONS", OPERATIONS);
    let run = |tier, folder| {
        printed(tier, RANDOM_FILES, &[folder, &seed.to_string(), &operations.to_string()])
    };
    // On Linux `/tmp` is the kernel's own file system. The two paths have one length.
    let linux = run("process", "/tmp/on-linux");
    assert!(linux.lines().count() > operations, "{linux}");
    assert_same(&run("wasm", "/workspace/at"), &linux);
}

fn printed(tier: &str, name: &str, arguments: &[&str]) -> String {
    let script = format!("{TESTS}/differential/{name}.py");
    let output = rung(["run", AMPLE_TIME, "--tier", tier, &script, "--"]).args(arguments).run();
    assert!(output.status.success(), "{tier}: {}", text(&output.stderr));
    text(&output.stdout)
}

/// Shows the first line that differs, after those that led to it.
fn assert_same(wasm: &str, linux: &str) {
    let linux: Vec<_> = linux.lines().collect();
    for (index, (in_wasm, on_linux)) in wasm.lines().zip(&linux).enumerate() {
        let before = &linux[index.saturating_sub(20)..index];
        assert_eq!(in_wasm, *on_linux, "wasm is on the left, after\n{}", before.join("\n"));
    }
    assert!(!linux.is_empty());
    assert_eq!(wasm.lines().count(), linux.len());
}
