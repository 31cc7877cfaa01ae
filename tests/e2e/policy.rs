//! Policy files, secrets, approvals, review, the audit log, and a session's limits.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::index::Server;
use crate::rung::{
    AMPLE_TIME, BINARY, Run, TESTS, assert_includes, assert_says, json, json_lines, rung, text,
};

pub fn trials() -> Vec<Trial> {
    crate::trials!("policy::":
        options_add_to_a_policy_file,
        each_client_sends_a_secret_that_the_job_never_sees,
        auto_grants_only_what_is_under_the_ceiling,
        a_question_on_the_terminal_decides_an_apply,
        a_host_edit_during_the_job_stops_the_apply,
        a_diff_is_a_patch_and_a_dry_run_changes_nothing,
        an_idle_session_ends_and_keeps_its_files,
        a_session_ends_with_its_life,
        a_job_cannot_replace_its_policy_or_its_log,
        nothing_is_applied_without_its_line_in_the_log,
        a_resumed_session_refuses_another_policy_or_folder,
    )
}

pub fn vm_trials() -> Vec<Trial> {
    crate::trials!("vm::policy::":
        the_audit_log_tells_what_a_job_did,
        files_roll_back_to_a_checkpoint_across_a_climb,
    )
}

fn options_add_to_a_policy_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.toml");
    fs::write(folder.path().join("near"), "found").unwrap();
    fs::write(&path, "\u{feff}file = ['near']\r\ntier = 'vm'\r\nenv = {A = 'a', B = 'b'}").unwrap();
    let code = "import os; os.environ['A'] + os.environ['B'] + open('near').read()";
    let mut command = rung(["run", "--json", "--tier", "auto", "--env", "B=c", "-c", code]);
    command.arg("--policy").arg(&path);
    assert_includes(&json(&command.run()), &json!({"value": "'acfound'", "tier": "wasm"}));

    fs::write(&path, "pids = 9\nallow-nett = []").unwrap();
    let message = format!("{}, line 2: unknown key \"allow-nett\"", path.display());
    let expected = json!({"status": "denied", "error": {"message": message}});
    assert_includes(&json(&command.run()), &expected);
}

fn each_client_sends_a_secret_that_the_job_never_sees() {
    const SECRET: &str = "the-real-value-4711";
    let folder = tempfile::tempdir().unwrap();
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let [certificate, key, log] = ["cert", "key", "log"].map(|name| folder.path().join(name));
    fs::write(&certificate, made.cert.pem()).unwrap();
    fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    let mut server = Command::new("python3");
    server.arg(format!("{TESTS}/fixtures/serve_tls.py")).args([&certificate, &key]);
    let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut heard = BufReader::new(server.stdout.take().unwrap()).lines().map(Result::unwrap);
    let host = format!("localhost:{}", heard.next().unwrap());

    let mut command = rung(["run", AMPLE_TIME, "--secret", &format!("TOKEN@{host}"), "--audit"]);
    command.arg(&log).arg(format!("{TESTS}/fixtures/clients.sh"));
    command.args(["--", &format!("https://{host}")]).env("SSL_CERT_FILE", &certificate);
    assert_says(&command.run(), 125, &["the secret TOKEN has no value"]);
    let output = command.env("TOKEN", SECRET).run();
    server.wait().unwrap();

    let stdout = text(&output.stdout);
    let placeholder = stdout.lines().next_back().unwrap_or_default();
    let denial =
        "fetch failed: rung denied denied.example; --allow-net denied.example would grant it";
    let expected = [placeholder, placeholder, placeholder, placeholder, denial, placeholder];
    assert_eq!(Vec::from_iter(stdout.lines()), expected, "{}", text(&output.stderr));
    let paths =
        ["/curl", "/urllib", "/requests", "/node", "/git/info/refs?service=git-upload-pack"];
    assert_eq!(Vec::from_iter(heard.take(5)), paths.map(|path| format!("{path} Bearer {SECRET}")));
    let log = fs::read_to_string(log).unwrap();
    assert!(log.contains("TOKEN@localhost") && !(log + &stdout).contains(SECRET));
}

fn auto_grants_only_what_is_under_the_ceiling() {
    // An address that the guest does not take for its own.
    let [under, above] = [(); 2].map(|()| Server::start_on("127.0.0.2", |_| Some(b"hello".into())));
    let script = format!("curl -sf {}; curl -sf {}", under.url, above.url);
    for (mode, stdout) in [("auto", "hello"), ("strict", "")] {
        let mut command = rung(["exec", "--json", "--approve", mode, "--ceiling-net"]);
        let result = json(&command.args([under.address(), "--", "sh", "-c", &script]).run());
        assert_includes(&result, &json!({"status": "error", "stdout": stdout}));
    }
    assert_eq!((under.requests().len(), above.requests().len()), (1, 0));
}

fn a_question_on_the_terminal_decides_an_apply() {
    let folder = tempfile::tempdir().unwrap();
    let code = r"open('scratch', 'w').write('\n' * 99); open('/m/new', 'w').write('\x1b[2Jtext\n')";
    for (answer, status) in [("none", 125), ("", 125), ("y", 0)] {
        let mut command = Command::new("python3");
        command
            .arg(format!("{TESTS}/fixtures/answer.py"))
            .args([answer, BINARY, "run", "-c", code]);
        command.args(["--approve", "ask", "--mount", ".:/m:rw"]).current_dir(&folder);
        let output = command.env("RUNG_DATA", crate::rung::data()).stdout(Stdio::piped()).run();
        let screen = text(&output.stdout);
        assert_eq!(output.status.code(), Some(status), "{screen}");
        assert_eq!(folder.path().join("new").exists(), status == 0);
        assert_eq!(screen.contains(r"+\u{1b}[2Jtext"), answer != "none", "{screen}");
        assert_eq!(screen.contains("its files are in"), status != 0, "{screen}");
    }
}

fn a_host_edit_during_the_job_stops_the_apply() {
    let folder = tempfile::tempdir().unwrap();
    let note = folder.path().join("note");
    fs::write(&note, "old").unwrap();
    let code = "open('/m/note', 'a').write(' job'); print(flush=True); open(0).read()";
    let mut command = rung(["run", "--mount", ".:/m:rw", "-c", code]);
    let mut child = command.current_dir(&folder).stdin(Stdio::piped()).spawn().unwrap();
    let mut lines = crate::rung::lines_of(&mut child);
    lines.next().unwrap();
    fs::write(&note, "the user's").unwrap();
    let output = crate::rung::finish(child);
    assert_says(&output, 125, &["note", "its files are in"]);
    assert_eq!(fs::read_to_string(note).unwrap(), "the user's");
}

fn a_diff_is_a_patch_and_a_dry_run_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let note = folder.path().join("note");
    fs::write(&note, "one\n").unwrap();
    let mut command = rung(["run", "--mount", ".:/workspace:rw", "--dry-run", "--diff=patch"]);
    command.args(["-c", "open('note', 'a').write('two\\n')"]).current_dir(&folder);
    assert_says(&command.run(), 0, &[]);
    assert_eq!(fs::read_to_string(&note).unwrap(), "one\n");
    let applied = Command::new("git").args(["apply", "patch"]).current_dir(&folder).status();
    assert!(applied.unwrap().success());
    assert_eq!(fs::read_to_string(&note).unwrap(), "one\ntwo\n");
}

fn an_idle_session_ends_and_keeps_its_files() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = rung(["repl", "--json", "--idle-timeout", "1s", "--out", "."]);
    let mut child = command.current_dir(&folder).stdin(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut lines = crate::rung::lines_of(&mut child);
    let mut cell = |code: &str| {
        std::io::Write::write_all(&mut stdin, format!("{code}\n").as_bytes()).unwrap();
        serde_json::from_str::<Value>(&lines.next().unwrap()).unwrap()
    };
    assert_includes(&cell("open('kept', 'w').close()"), &json!({"status": "ok"}));
    std::thread::sleep(std::time::Duration::from_millis(1100));
    assert_includes(&cell("1"), &json!({"status": "timeout", "hint": "raise --idle-timeout"}));
    assert_eq!(crate::rung::finish(child).status.code(), Some(124));
    assert!(folder.path().join("kept").exists());
}

fn a_session_ends_with_its_life() {
    let source = "# %%\nimport time; time.sleep(600)\n# %%\n1";
    let output =
        rung(["run", "--json", "--cells", AMPLE_TIME, "--lifetime=1s", "-c", source]).run();
    assert_includes(&json(&output), &json!({"status": "timeout", "hint": "raise --lifetime"}));
}

fn a_job_cannot_replace_its_policy_or_its_log() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    fs::write(folder.path().join("p[1].toml"), "audit = 'log'").unwrap();
    for grant in ["--out=.", "--mount=.:/workspace:rw"] {
        for name in ["p[1].toml", "log"] {
            let code = format!("open({name:?}, 'w').write('forged')");
            let mut command = rung(["run", "--policy=p[1].toml", grant, "-c", &code]);
            assert_says(&command.current_dir(&folder).run(), 125, &[name, "hidden"]);
        }
    }
    assert_eq!((&*read("p[1].toml"), read("log").lines().count()), ("audit = 'log'", 6));
}

fn nothing_is_applied_without_its_line_in_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let mut command =
        rung(["run", "--audit=/dev/full", "--mount=.:/m:rw", "-c", "open('/m/a', 'w')"]);
    assert_says(&command.current_dir(&folder).run(), 125, &["audit log", "its files are in"]);
    assert!(!folder.path().join("a").exists());
}

fn a_resumed_session_refuses_another_policy_or_folder() {
    let [home, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let run = |folder: &tempfile::TempDir, words: &[&str]| {
        rung(["run", "--session=policy"]).args(words).current_dir(folder).run()
    };
    let first = ["--approve=auto", "--mount=.:/m:rw", "-c", "%checkpoint first"];
    assert_says(&run(&home, &first), 0, &[]);
    assert_says(&run(&elsewhere, &first), 125, &["other grants"]);
    assert_says(&run(&home, &["--approve=strict", "-c", "1"]), 125, &["other grants"]);
    assert_says(&run(&home, &["--dry-run", "-c", "1"]), 125, &["--dry-run"]);
    assert_says(&run(&elsewhere, &["-c", "%rollback first"]), 0, &[]);
}

fn the_audit_log_tells_what_a_job_did() {
    let server = Server::start(|_| Some(Vec::new()));
    let folder = tempfile::tempdir().unwrap();
    let code = format!(
        "open('a\\x1b\\n', 'w'); print('x' * 99)\n\
         getattr(__import__('os'), 'sys' + 'tem')('curl -s {} http://denied.example')",
        server.url
    );
    let mut command = rung(["run", AMPLE_TIME, "--audit=log", "--max-output=9", "-c", &code]);
    command.args(["--allow-net", server.address()]).current_dir(&folder);
    assert_says(&command.run(), 125, &["denied the job denied.example:80", "cut at 9"]);
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    let line: Value = serde_json::from_str(&log).unwrap();
    let expected = json!({
        "version": 1, "event": "job", "language": "python", "status": "quota", "tier": "vm",
        "escalation": {"when": "during"}, "limits_hit": ["max-output"],
        "hosts_allowed": [server.address()], "hosts_denied": {"denied.example:80": 1},
        "files": [{"path": "a\x1b\n", "change": "created"}],
    });
    assert_includes(&line, &expected);
    let curl = json!(["/usr/bin/curl", "-s", server.url, "http://denied.example"]);
    assert_eq!(line["programs"].as_array().unwrap().last(), Some(&curl));
    let hash = Command::new("sha256sum").stdout(Stdio::piped()).run_with_input(code.as_bytes());
    assert_eq!(line["code_sha256"], text(&hash.stdout)[..64]);
}

fn files_roll_back_to_a_checkpoint_across_a_climb() {
    let spoil = "open('a', 'w').write('much longer'); open('b', 'w'); look()";
    let cells = [
        "import os; look = lambda: (os.listdir(), open('a').read(), os.stat('a').st_size)",
        "open('a', 'w').write('one')",
        "%checkpoint",
        spoil,
        "%rollback",
        "look()",
        &format!("import socket; {spoil}"),
        "%rollback",
        "look()",
        "%rollback other",
    ];
    let source: String = cells.map(|cell| format!("# %%\n{cell}\n")).concat();
    let results = json_lines(&rung(["run", "--json", "--cells", AMPLE_TIME, "-c", &source]).run());
    for (cell, tier) in [(5, "wasm"), (8, "vm")] {
        assert_includes(&results[cell], &json!({"value": "(['a'], 'one', 3)", "tier": tier}));
    }
    assert_includes(&results[9], &json!({"status": "denied"}));
}
