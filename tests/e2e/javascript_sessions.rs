//! JavaScript and TypeScript sessions. Each marker in `tests/javascript/cells` has its cell's result.

mod generators;

use std::fs;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::rung::{Run, TESTS, assert_includes, assert_says, json, json_lines, rung, text};

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials!("javascript_sessions::":
        cells_share_bindings_and_outlive_errors_in_either_tier,
        a_climb_replays_the_earlier_cells,
        a_replay_that_diverges_copies_what_it_can,
        a_paused_session_keeps_its_language_and_a_fork_is_reseeded,
        the_prompt_waits_for_open_brackets,
    );
    trials.extend(generators::trials());
    trials
}

fn check(name: &str, options: &[&str]) {
    let path = format!("{TESTS}/javascript/cells/{name}");
    let source = fs::read_to_string(&path).unwrap();
    let markers = source.lines().filter_map(|line| line.strip_prefix("// %% "));
    let expected: Vec<Value> =
        markers.map(|marker| serde_json::from_str(marker).unwrap()).collect();
    let output = rung(["run", "--json", "--cells", &path]).args(options).run_with_input(b"typed");
    let results = json_lines(&output);
    assert_eq!(results.len(), expected.len(), "{}", text(&output.stderr));
    for (result, expected) in results.iter().zip(&expected) {
        assert_includes(result, expected);
    }
}

fn cells_share_bindings_and_outlive_errors_in_either_tier() {
    check("bindings.js", &["--tier=wasm", "--timeout=1s"]);
    check("bindings.js", &["--tier=process", "--timeout=4s"]);
}

fn a_climb_replays_the_earlier_cells() {
    check("replayed.ts", &["--native=process"]);
}

fn a_replay_that_diverges_copies_what_it_can() {
    check("diverged.js", &["--native=process"]);
}

fn a_paused_session_keeps_its_language_and_a_fork_is_reseeded() {
    let run = |name: &str, code: &str| {
        json(&rung(["run", "--json", "--lang=js", "--session", name, "-c", code]).run())
    };
    assert_includes(&run("js-a", "const a = 6; void Math.random()"), &json!({"status": "ok"}));
    assert_says(&rung(["session", "fork", "js-a", "js-b"]).run(), 0, &[]);
    let [own, copy] = ["js-a", "js-b"].map(|name| run(name, "console.log(a * 7); Math.random()"));
    for result in [&own, &copy] {
        assert_includes(result, &json!({"stdout": "42\n", "tier": "wasm", "value": "0.…"}));
    }
    assert_ne!(own["value"], copy["value"]);
    assert_says(&rung(["run", "--session=js-a", "-c", "a"]).run(), 125, &["--lang js"]);
    assert_says(&rung(["session", "remove", "js-a", "js-b"]).run(), 0, &[]);
}

fn the_prompt_waits_for_open_brackets() {
    let typed = b"function f(a: number) {\n\n  return `${a}}`\n}\nf(1) +\n2\n.exit\n3\n";
    assert_eq!(text(&rung(["repl", "--lang=ts"]).run_with_input(typed).stdout), "'1}2'\n");
}
