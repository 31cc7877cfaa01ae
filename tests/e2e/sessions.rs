//! Notebooks, the prompt and interrupts. Scripts of cells are under `tests/cases`.

mod climbs;
mod contexts;

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::index::Server;
use crate::rung::{
    Run, TESTS, assert_includes, assert_says, finish, json_lines, lines_of, rung, signal, text,
};

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials!("sessions::":
        a_notebook_installs_and_runs_commands,
        the_prompt_shares_its_input_with_the_cells_in_either_tier,
        ctrl_c_ends_only_the_cell_in_either_tier,
        cells_run_as_they_were_saved_and_files_are_written_out,
        lost_variables_and_changed_output_are_reported,
        the_example_climbs_for_pandas_and_saves_a_chart,
        a_sandbox_that_died_between_cells_is_a_restart,
    );
    trials.extend(climbs::trials());
    trials.extend(contexts::trials());
    trials
}

fn a_notebook_installs_and_runs_commands() {
    let index = Server::package_index();
    let mut command = rung(["run", "--json", &format!("{TESTS}/fixtures/magics.ipynb")]);
    let output = command.env("RUNG_PIP_INDEX", &index.url).run();
    let expected = json!([
        {"stdout": "\n!not a command 3\n", "tier": "wasm"},
        {"value": "6", "tier": "vm", "moved": {"whole": true}},
        {"stdout": "1 user\n2 user\n", "value": "['a', 'b']"},
        {"status": "error", "error": {"name": "UsageError", "message": "Line magic function `%nonsense` not found."}},
        {"status": "ok", "files": [{"path": "made.txt", "size": 10}]},
    ]);
    assert_includes(&json_lines(&output).into(), &expected);
    assert_eq!(output.status.code(), Some(1));
}

fn the_prompt_shares_its_input_with_the_cells_in_either_tier() {
    let typed = include_bytes!("../fixtures/typed.txt");
    let output = rung(["repl"]).run_with_input(typed);
    assert_eq!(text(&output.stdout), "4\n['in wasm', 'in the VM']\n");
    assert_says(&output, 0, &["File \"<cell 4>\", line 1", "1 / 0", "ZeroDivisionError"]);
}

fn ctrl_c_ends_only_the_cell_in_either_tier() {
    for tier in ["wasm", "vm"] {
        let mut child = rung(["repl", "--tier", tier]).stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let mut lines = lines_of(&mut child);
        writeln!(stdin, "x = 7; import time").unwrap();
        for wait in ["exec('while True: pass')", "time.sleep(999)", "input()"] {
            writeln!(stdin, "try:\n  print('waiting'); {wait}\nfinally:\n  print('ended')\n")
                .unwrap();
            assert_eq!(lines.next().unwrap(), "waiting");
            std::thread::scope(|scope| {
                let (_waiting, ended) = std::sync::mpsc::channel::<()>();
                let child = &child;
                // CPython misses a signal that comes just before a blocking call, as on any host.
                scope.spawn(move || {
                    signal(child, Signal::INT);
                    while ended.recv_timeout(Duration::from_secs(10))
                        == Err(RecvTimeoutError::Timeout)
                    {
                        signal(child, Signal::INT);
                    }
                });
                assert_eq!(lines.next().unwrap(), "ended");
            });
        }
        writeln!(stdin, "x").unwrap();
        assert_eq!(lines.next().unwrap(), "7");
        drop(stdin);
        assert_says(&finish(child), 0, &["KeyboardInterrupt"]);
    }
}

fn cells_run_as_they_were_saved_and_files_are_written_out() {
    let folder = tempfile::tempdir().unwrap();
    for source in [
        &b"\xef\xbb\xbf# %%\r\nf = open('f', 'w')\r\n#%%\r\nf.write('\xc3\xa9')\r\n1 / 0"[..],
        b"# coding: latin-1\nf = open('f', 'w')\n# %%\nf.write('\xe9')\n1 / 0\n",
    ] {
        fs::write(folder.path().join("cells.py"), source).unwrap();
        let output =
            rung(["run", "--cells", "--out", "out", "cells.py"]).current_dir(&folder).run();
        assert_says(&output, 1, &["File \"/workspace/cells.py\", line 5", "1 / 0"]);
        assert_eq!(fs::read_to_string(folder.path().join("out/f")).unwrap(), "é");
    }
}

fn lost_variables_and_changed_output_are_reported() {
    let cells = "g = (n for n in [id(0)]); _ = next(g)\n# %%\nprint(id(0)); open('/etc/passwd')";
    let output = rung(["run", "--cells", "-c", cells]).run();
    assert_says(&output, 125, &["moved to the VM without g\n", "its output differs"]);
}

fn a_sandbox_that_died_between_cells_is_a_restart() {
    let mut child = rung(["repl", "--json"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut results = lines_of(&mut child).map(|line| serde_json::from_str(&line).unwrap());
    writeln!(stdin, "x = open('kept', 'w').write('text')").unwrap();
    assert_includes(&results.next().unwrap(), &json!({"status": "ok", "restarted": false}));
    for task in fs::read_dir(format!("/proc/{}/task", child.id())).unwrap() {
        let children = fs::read_to_string(task.unwrap().path().join("children")).unwrap();
        for id in children.split_whitespace() {
            kill_process(Pid::from_raw(id.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
        }
    }
    writeln!(stdin, "x\nopen('kept').read()").unwrap();
    assert_includes(&results.next().unwrap(), &json!({"restarted": true}));
    assert_includes(&results.next().unwrap(), &json!({"value": "'text'", "restarted": false}));
    drop(stdin);
    finish(child);
}

fn the_example_climbs_for_pandas_and_saves_a_chart() {
    let out = tempfile::tempdir().unwrap();
    let mut command = rung([
        "run",
        "--json",
        "--cells",
        "--file",
        "/usr/share/distro-info/debian.csv",
        "releases.py",
        "--out",
    ]);
    let cells =
        json_lines(&command.arg(out.path()).current_dir(format!("{TESTS}/../examples")).run());
    let in_wasm = json!({"status": "ok", "tier": "wasm"});
    let climbs = json!({"status": "ok", "tier": "vm", "moved": {"by": "transfer", "whole": true}});
    let draws = json!({"status": "ok", "stderr": "", "outputs": [{"image/png": "iVBOR…"}]});
    assert_includes(&cells.into(), &json!([in_wasm, in_wasm, climbs, draws]));
    assert!(fs::read(out.path().join("releases.png")).unwrap().starts_with(b"\x89PNG"));
}
