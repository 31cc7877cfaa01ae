//! Runs the scripts under `tests/cases`.
//!
//! A script opens with a comment that holds one JSON object: `options` for `rung run`, `stdin`, and
//! what the result must include. Unless it says otherwise, that is status `ok`. With `plain`, it
//! also runs without `--json`, and must not diverge when it climbs.
//!
//! A script with `# %%` lines runs as cells, and each such line can say what that cell's result must
//! include.
//!
//! | Folder | Runs |
//! |---|---|
//! | `both` | under `auto`, where it must stay in wasm, and under `--tier vm` |
//! | `wasm` | under `auto`, where it must stay in wasm |
//! | `wasm_sessions` | as `wasm` |
//! | `sessions` | under `auto`, where its last cell must run in the VM |
//! | `vm` | under `auto`, where it must end in the VM |
//!
//! What runs in the VM also runs under `--native process` and `--native gvisor`.

use std::fs;
use std::path::Path;

use libtest_mimic::Trial;
use serde_json::{Map, Value, json};

use crate::rung::{AMPLE_TIME, Run, TESTS, assert_includes, json_lines, rung, text, vm_backend};

pub fn wasm_trials() -> Vec<Trial> {
    let place = json!({"tier": "wasm", "backend": "wasmtime", "escalation": null});
    let folders = ["both", "wasm", "wasm_sessions"];
    folders.into_iter().flat_map(|folder| trials("wasm", folder, "auto", &place)).collect()
}

pub fn vm_trials() -> Vec<Trial> {
    let place = json!({"tier": "vm", "backend": vm_backend()});
    let folders = [("both", "vm"), ("vm", "auto"), ("sessions", "auto")];
    folders.into_iter().flat_map(|(folder, tier)| trials("vm", folder, tier, &place)).collect()
}

/// What the VM runs, on another tier that `auto` can climb to.
pub fn native_trials(native: &'static str, backend: &str) -> Vec<Trial> {
    let prefix = native;
    let place = json!({"tier": native, "backend": backend});
    let folders = [("both", native), ("vm", "auto"), ("sessions", "auto")];
    folders.into_iter().flat_map(|(folder, tier)| trials(prefix, folder, tier, &place)).collect()
}

fn trials(prefix: &str, folder: &str, tier: &'static str, place: &Value) -> Vec<Trial> {
    let folder = Path::new(TESTS).join("cases").join(folder);
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let trial = |path: std::path::PathBuf| {
        let name = format!("{prefix}::{}", path.file_stem().unwrap().display());
        let place = place.clone();
        crate::trial(name, move || check(&path, tier, &place))
    };
    paths.into_iter().map(trial).collect()
}

/// Runs one script under `--tier`. Its last result must include `place`.
pub fn check(path: &Path, tier: &str, place: &Value) {
    let source = fs::read_to_string(path).unwrap();
    let header = source.lines().take_while(|line| !line.starts_with("# %%"));
    let header: String = header.map_while(|line| line.strip_prefix('#')).collect();
    let mut expected: Map<_, _> = serde_json::from_str(&header).unwrap();
    let mut take = |key| expected.remove(key).unwrap_or_default();
    let options = take("options");
    let stdin = take("stdin");
    let plain = take("plain");
    let options = options.as_str().unwrap_or_default();
    let marks = source.lines().filter_map(|line| line.strip_prefix("# %%"));
    let mut cells: Vec<Map<_, _>> = marks
        .map(|mark| {
            serde_json::from_str(mark)
                .or_else(|why| if mark.is_empty() { Ok(Map::new()) } else { Err(why) })
                .unwrap()
        })
        .collect();

    let run = |format: &[&str]| {
        let mut command = rung(["run"]);
        command.args(format).args((!cells.is_empty()).then_some("--cells"));
        if !options.contains("--tier") {
            command.args(["--tier", tier]);
        }
        if let Some(native @ ("gvisor" | "process")) = place["tier"].as_str() {
            command.args(["--native", native]);
        }
        if !options.contains("--timeout") {
            command.arg(AMPLE_TIME);
        }
        command.arg(path).args(options.split_whitespace());
        command.current_dir(Path::new(TESTS).join("fixtures"));
        command.run_with_input(stdin.as_str().unwrap_or_default().as_bytes())
    };
    if plain == true {
        let output = run(&[]);
        assert!(output.status.success() && !text(&output.stderr).contains("differs"), "{output:?}");
    }
    let results = json_lines(&run(&["--json"]));
    if cells.is_empty() {
        cells.push(expected);
    }
    assert_eq!(results.len(), cells.len(), "{results:#?}");
    for (result, mut expected) in results.iter().zip(cells) {
        expected.entry("status").or_insert(json!("ok"));
        assert_includes(result, &expected.into());
    }
    assert_includes(results.last().unwrap(), place);
}
