//! What the command prints, compared with the files in `snapshots/`.
//!
//! After a change that is meant, run these with `INSTA_UPDATE=always`, and review the diff.

use std::fs;

use libtest_mimic::Trial;

use crate::rung::{Run, rung, text};

/// Each snapshot's name, and the commands whose output it holds.
const SNAPSHOTS: &[(&str, &[&[&str]])] = &[
    ("help", &[&["--help"]]),
    ("help_run", &[&["run", "--help"]]),
    ("help_serve", &[&["serve", "--help"]]),
    (
        "bad_options",
        &[
            &["run", "--memory", "lots", "-c", ""],
            &["run", "--memory", "1K", "-c", ""],
            &["run", "--lang", "cobol", "-c", ""],
            &["run", "--mount", "data", "-c", ""],
            &["run", "--policy", "typo.toml", "-c", ""],
            &["run", "--pip", "six", "--packages", "deny", "-c", ""],
            &["run", "--cells", "--lang", "bash", "-c", "true"],
        ],
    ),
    (
        "missing_things",
        &[
            &["run", "missing.py"],
            &["run", "--file", "missing.csv", "-c", ""],
            &["run", "--file", "data", "-c", ""],
            &["run", "--template", "missing", "-c", ""],
            &["run", "--secret", "RUNG_TEST_UNSET@example.com", "-c", ""],
        ],
    ),
    (
        "failed_jobs",
        &[
            &["run", "-c", "1 / 0"],
            &["run", "--timeout", "200ms", "-c", "import time; time.sleep(60)"],
            &["run", "--tier", "wasm", "--memory", "32M", "-c", "bytearray(1 << 30)"],
            &["run", "--disk", "1K", "-c", "open('big', 'wb', 0).write(bytes(1 << 20))"],
            &["run", "--tier", "wasm", "-c", "import os; os.fork()"],
        ],
    ),
    (
        "json",
        &[
            &["run", "--json", "-c", "print('hi'); open('a.txt', 'w').write('abc')"],
            &["run", "--json", "-c", "raise ValueError('no')"],
            &["run", "--json", "--cells", "-c", "x = 1\n# %%\nx + 1"],
            &["run", "--json", "--memory", "1K", "-c", ""],
            &["run", "--json", "--no-such-option", "-c", ""],
        ],
    ),
    (
        "explain",
        &[
            &["explain", "-c", "print(1 + 1)"],
            &["explain", "-c", "import pandas"],
            &["explain", "--tier", "wasm", "-c", "import socket"],
            &["explain", "--pip", "rich", "-c", "import rich"],
            &["explain", "--lang", "js", "-c", "require('child_process')"],
            &["explain", "--json", "--lang", "bash", "-c", "ls"],
        ],
    ),
];

/// Patterns of what differs between runs or hosts, and what replaces each.
const FILTERS: [(&str, &str); 3] = [
    (r#""id":"[0-9a-f]{16}""#, r#""id":"[ID]""#),
    (r#""(cpu_ms|wall_ms|peak_memory_bytes)":[0-9.]+"#, r#""$1":[NUMBER]"#),
    (r#""weakened":\[[^\]]*\]"#, r#""weakened":[LAYERS]"#),
];

pub fn trials() -> Vec<Trial> {
    let trial = |&(name, commands)| {
        crate::trial(format!("wasm::snapshots::{name}"), move || compare(name, commands))
    };
    SNAPSHOTS.iter().map(trial).collect()
}

fn compare(name: &str, commands: &[&[&str]]) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("data")).unwrap();
    fs::write(folder.path().join("typo.toml"), "timeout = 5\nmemroy = \"1G\"\n").unwrap();

    let mut transcript = String::new();
    for arguments in commands {
        let mut command = rung(*arguments);
        let output =
            command.current_dir(&folder).env_remove("COLUMNS").env_remove("RUNG_LOG").run();
        let words: Vec<_> = arguments.iter().map(|word| quoted(word)).collect();
        transcript += &format!("$ rung {}\n", words.join(" "));
        for (stream, bytes) in [("stdout", &output.stdout), ("stderr", &output.stderr)] {
            let content = without_host_notes(&text(bytes));
            if !content.is_empty() {
                transcript += &format!("--- {stream}\n{content}");
            }
        }
        transcript += &format!("--- {}\n\n", output.status);
    }
    insta::with_settings!({
        filters => FILTERS.to_vec(),
        omit_expression => true,
        prepend_module_to_snapshot => false,
    }, {
        insta::assert_snapshot!(name, transcript);
    });
}

/// Drops the lines about what this host's jail lacks.
fn without_host_notes(output: &str) -> String {
    let lines = output.split_inclusive('\n');
    lines.filter(|line| !line.starts_with("rung: the jail was weakened: ")).collect()
}

fn quoted(word: &str) -> String {
    if word.is_empty() || word.contains([' ', '(']) { format!("{word:?}") } else { word.into() }
}
