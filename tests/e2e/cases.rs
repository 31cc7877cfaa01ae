//! Runs the scripts under `tests/cases`.
//!
//! A script opens with a comment that holds one JSON object: `options` for `rung run`, `stdin`, and
//! what the result must include. Unless it says otherwise, that is status `ok`.
//!
//! | Folder | Runs |
//! |---|---|
//! | `both` | under `auto`, where it must stay in wasm, and under `--tier vm` |
//! | `wasm` | under `auto`, where it must stay in wasm |
//! | `vm` | under `auto`, where it must end in the VM |

use std::fs;
use std::path::Path;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::rung::{Run, TESTS, assert_includes, rung, vm_backend};

pub fn wasm_trials() -> Vec<Trial> {
    let place = json!({"tier": "wasm", "backend": "wasmtime", "escalation": null});
    ["both", "wasm"].into_iter().flat_map(|folder| trials("wasm", folder, "auto", &place)).collect()
}

pub fn vm_trials() -> Vec<Trial> {
    let place = json!({"tier": "vm", "backend": vm_backend()});
    let folders = [("both", "vm"), ("vm", "auto")];
    folders.into_iter().flat_map(|(folder, tier)| trials("vm", folder, tier, &place)).collect()
}

fn trials(prefix: &str, folder: &str, tier: &'static str, place: &Value) -> Vec<Trial> {
    let folder = Path::new(TESTS).join("cases").join(folder);
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let trial = |path: std::path::PathBuf| {
        let (name, place) = (format!("{prefix}::{}", path.file_stem().unwrap().display()), place.clone());
        Trial::test(name, move || Ok(check(&path, tier, &place)))
    };
    paths.into_iter().map(trial).collect()
}

fn check(path: &Path, tier: &str, place: &Value) {
    let source = fs::read_to_string(path).unwrap();
    let header: String = source.lines().map_while(|line| line.strip_prefix('#')).collect();
    let mut expected: serde_json::Map<_, _> = serde_json::from_str(&header).unwrap();
    let options = expected.remove("options").unwrap_or(json!(""));
    let stdin = expected.remove("stdin").unwrap_or(json!(""));
    expected.entry("status").or_insert(json!("ok"));

    let mut command = rung(["run", "--json"]);
    let options = options.as_str().unwrap();
    if !options.contains("--tier") {
        command.args(["--tier", tier]);
    }
    command.arg(path).args(options.split_whitespace()).current_dir(Path::new(TESTS).join("fixtures"));
    let result = crate::rung::json(&command.run_with_input(stdin.as_str().unwrap().as_bytes()));
    assert_includes(&result, &expected.into());
    assert_includes(&result, place);
}
