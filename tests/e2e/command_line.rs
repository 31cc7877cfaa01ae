//! Options, output and errors of the `rung` command.

mod input;
mod logs;
mod output;
mod stopping;

use std::fs;

use libtest_mimic::Trial;
use serde_json::json;

use crate::rung::{Run, assert_includes, assert_says, json, rung, text};

pub fn trials() -> Vec<Trial> {
    let own = crate::trials!("command_line::":
        output_and_status_pass_through,
        bytes_that_are_not_utf8_reach_json_whole,
        a_refusal_has_every_field,
        bad_requests_name_their_cause,
        limits_have_their_exit_statuses,
        a_script_can_come_from_stdin,
        source_files_run_as_they_were_saved,
        cells_run_with_any_line_ends,
        out_saves_changes_and_grants_stay_as_they_were,
        every_job_has_fresh_randomness,
        explain_gives_the_tier_and_why,
        doctor_tries_both_tiers,
        bench_compares_every_way_in_one_run,
        each_need_is_named_when_the_job_may_not_climb,
    );
    [own, input::trials(), logs::trials(), output::trials(), stopping::trials()]
        .into_iter()
        .flatten()
        .collect()
}

const RAW_BYTES: &str = "import os; os.write(1, b'a\\xff\\0'); os.write(2, b'b\\r'); exit(3)";

fn output_and_status_pass_through() {
    let output = rung(["run", "-c", RAW_BYTES]).run();
    assert_eq!(output.stdout, b"a\xff\0");
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(3), &b"b\r"[..]));
}

fn bytes_that_are_not_utf8_reach_json_whole() {
    let result = json(&rung(["run", "--json", "-c", RAW_BYTES]).run());
    assert_includes(
        &result,
        &json!({"stdout": "a\u{fffd}\0", "stdout_base64": "Yf8A", "exit_code": 3}),
    );
    assert_eq!(result.get("stderr_base64"), None);
}

fn a_refusal_has_every_field() {
    let fields = |arguments: &[&str]| {
        let result = json(&rung(["run", "--json"]).args(arguments).run());
        (
            result["status"].clone(),
            result.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" "),
        )
    };
    let all = "backend denied_hosts diff error escalation exit_code files hidden hint id moved \
               outputs restarted status stderr stdout tier truncated undo usage value warnings \
               weakened";
    for (arguments, status) in [
        (&["-c", "1"][..], "ok"),
        (&["missing.py"], "denied"),
        (&["--no-such-option"], "denied"),
        (&["--tier", "wasm", "--npm", "left-pad", "-c", "1"], "unsupported"),
        (&["--tier", "vm", "--require-kvm", "-c", "1"], "unsupported"),
    ] {
        assert_eq!(fields(arguments), (json!(status), all.into()), "{arguments:?}");
    }
}

fn bad_requests_name_their_cause() {
    for (arguments, phrases) in [
        ("run missing.py", &["missing.py", "No such file", "hint: "][..]),
        ("run /", &["Is a directory"]),
        ("run", &["required", "FILE"]),
        ("run -c 1 --file missing.csv", &["missing.csv", "hint: "]),
        ("run -c 1 --out /dev/null/out", &["/dev/null/out", "hint: "]),
        ("run -c 1 --timeout soon", &["soon", "such as 30s"]),
        ("run -c 1 --timeout 0", &["above zero"]),
        ("run -c 1 --memory lots", &["lots", "such as 512M"]),
        ("run -c 1 --memory 512", &["512B", "from 16M"]),
        ("run -c 1 --env NAME", &["NAME=VALUE"]),
        ("run -c 1 --tier fast", &["auto, wasm, vm"]),
        ("run -c 1 --pip=-e", &["not a requirement"]),
        ("run -c 1 --npm user/repo", &["not a requirement", "no path, URL"]),
        ("run -c 1 -r missing.txt", &["missing.txt", "No such file"]),
        ("run -c 1 --session ../up", &["cannot be the name of a session"]),
        ("session remove absent", &["no session named absent", "rung session list"]),
        ("template build t --preload a;b", &["not a module's name"]),
        ("run -c 1 --timout 1s", &["--timeout"]),
        ("run -c 1 --mount /", &["not a mount", "HOST:GUEST"]),
        ("run -c 1 --mount .:/data:rx", &["not a mount"]),
        ("run -c 1 --mount missing:/data", &["missing does not exist"]),
        ("run -c 1 --mount .:/usr/lib", &["the guest's own files", "hint: "]),
        ("run -c 1 --mount .:/a/../b", &["no `..`"]),
        ("run -c 1 --mount .:/a --mount .:/a/b", &["another granted folder"]),
        ("run -c 1 --dir . --mount .:/workspace", &["another granted folder"]),
        ("run -c 1 --dir . --mount .:/workspace/Cargo.toml/a", &["in the way"]),
        ("run -c ls --lang bash --cells", &["a bash job cannot run as a session"]),
        ("run missing.ipynb", &["missing.ipynb", "No such file"]),
        ("exec --tier wasm -- git", &["git", "--tier auto"]),
    ] {
        assert_says(&rung(arguments.split(' ')).run(), 125, phrases);
    }
}

fn limits_have_their_exit_statuses() {
    for (option, code, status, phrase) in [
        ("--timeout=100ms", "while True: pass", 124, "ran out of time after 100ms"),
        ("--memory=32M", "bytearray(1 << 26)", 137, "raise --memory"),
        ("--disk=1M", "open('f', 'wb').write(bytes(1 << 21))", 125, "(--disk)"),
        ("--max-output=1K", "print('x' * 2000)", 125, "output was cut at 1K"),
    ] {
        assert_says(&rung(["run", "--tier=wasm", option, "-c", code]).run(), status, &[phrase]);
    }
}

fn a_script_can_come_from_stdin() {
    let output = rung(["run", "-", "--", "a", "-b"]).run_with_input(b"import sys; print(sys.argv)");
    assert_eq!(text(&output.stdout), "['-', 'a', '-b']\n");
}

fn source_files_run_as_they_were_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my script.py");
    for source in [
        &b"\xef\xbb\xbfx = '\xc3\xa9'\r\nx"[..],
        b"# coding: latin-1\nx = '\xe9'\nx\n",
        b"#!/usr/bin/env python3\nif True:\n\tx = '\xc3\xa9'\n\x0c\nx\n\n",
    ] {
        fs::write(&path, source).unwrap();
        assert_includes(&json(&rung(["run", "--json"]).arg(&path).run()), &json!({"value": "'é'"}));
    }
}

fn cells_run_with_any_line_ends() {
    let source =
        "\u{feff}# %% [markdown]\n# it's words\n# %%\nprint(len('''\n'''))\n# %%\nprint(2)\n";
    for line_end in ["\n", "\r\n", "\r"] {
        let source = source.replace('\n', line_end);
        let output = rung(["run", "--cells", "-"]).run_with_input(source.as_bytes());
        assert_eq!(text(&output.stdout), "1\n2\n", "{line_end:?}");
    }
}

fn out_saves_changes_and_grants_stay_as_they_were() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir_all(at("project/src")).unwrap();
    fs::write(at("project/src/main.py"), include_str!("../fixtures/change_files.py")).unwrap();
    fs::write(at("project/old.txt"), "old").unwrap();
    fs::write(at("notes.txt"), "one ").unwrap();
    let arguments =
        "run --json --dir project --file notes.txt --out saved/here project/src/main.py";
    let output = rung(arguments.split(' ')).current_dir(&folder).run();

    let files = json!([
        {"path": "deep/er/new.txt", "change": "created", "size": 22},
        {"path": "notes.txt", "change": "modified", "size": 7},
        {"path": "old.txt", "change": "deleted", "size": 0},
        {"path": "outside", "change": "created", "size": 7},
    ]);
    assert_includes(&json(&output), &json!({"status": "ok", "files": files}));
    assert_says(&output, 0, &["did not save the link \"outside\""]);
    for (path, contents) in [
        ("saved/here/deep/er/new.txt", "/workspace/src/main.py"),
        ("saved/here/notes.txt", "one two"),
        ("notes.txt", "one "),
        ("project/old.txt", "old"),
    ] {
        assert_eq!(fs::read_to_string(at(path)).unwrap(), contents);
    }
    assert_eq!(fs::read_dir(at("saved/here")).unwrap().count(), 2);
}

fn every_job_has_fresh_randomness() {
    let code = "import os, random, secrets, tempfile, uuid\n\
                print(random.random(), os.urandom(9).hex(), secrets.token_hex(), uuid.uuid4(), tempfile.mktemp())";
    let [first, second] =
        [(); 2].map(|()| text(&rung(["run", "--tier", "wasm", "-c", code]).run().stdout));
    assert_eq!(
        first.split(' ').zip(second.split(' ')).filter(|(one, other)| one != other).count(),
        5
    );
}

fn explain_gives_the_tier_and_why() {
    let explain = |arguments: &[&str]| text(&rung(["explain"]).args(arguments).run().stdout);
    assert!(explain(&["-c", "'import socket'"]).starts_with("wasm: "));
    assert_eq!(explain(&["-c", "import socket"]), "vm: import socket needs a socket\n");
    assert_eq!(explain(&["--tier", "vm", "-c", "1"]), "vm: --tier says so\n");
    let expected = "{\"reason\":\"git needs Linux\",\"tier\":\"vm\"}\n";
    assert_eq!(explain(&["--json", "--lang", "bash", "-c", "ls; git status"]), expected);
    assert!(explain(&["--lang", "bash", "-c", "ls"]).starts_with("wasm: "));
}

fn doctor_tries_both_tiers() {
    let output = rung(["doctor"]).run();
    let findings = text(&output.stdout);
    assert_says(&output, 0, &[]);
    for phrase in ["on wasmtime", "ran bash 5.", "on emulated", "RUNG_EMULATE is set"] {
        assert!(findings.contains(phrase), "{findings}");
    }
}

fn bench_compares_every_way_in_one_run() {
    let report = json(&rung(["bench", "--json", "--rounds", "1"]).run());
    let rows = report["results"].as_array().unwrap().iter();
    let rows: Vec<_> =
        rows.map(|row| json!([row["name"], row["backend"], row["samples"]])).collect();
    let expected = json!([
        ["python3 -c", null, 10],
        ["fresh wasm sandbox", "wasmtime", 100],
        ["rung run -c", null, 10],
        ["fresh VM, from the pool", "emulated", 1],
        ["rung run --tier vm -c", null, 1],
    ]);
    assert_eq!(json!(rows), expected);
    let parts = report["parts"].as_array().unwrap().iter();
    assert_eq!(parts.filter(|row| row["name"] != "node -e").count(), 8);
}

fn each_need_is_named_when_the_job_may_not_climb() {
    for line in include_str!("../fixtures/needs.txt").lines() {
        let (code, reason) = line.split_once("  =>  ").unwrap();
        // Neither handler may see it.
        let code = format!(
            "try:\n  {code}\nexcept BaseException:\n  print('caught')\nfinally:\n  print('finally')"
        );
        let result = json(&rung(["run", "--json", "--tier", "wasm", "-c", &code]).run());
        let error = json!({"message": format!("{reason}, and the job may not leave its tier")});
        assert_includes(&result, &json!({"status": "unsupported", "stdout": "", "error": error}));
    }
}
