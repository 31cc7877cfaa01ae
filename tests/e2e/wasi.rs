//! WASI programs of both previews, from the text in `tests/wasi`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use libtest_mimic::Trial;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rung::{Run, TESTS, assert_includes, assert_says, json, rung, text};

pub fn trials() -> Vec<Trial> {
    crate::trials!("wasi::":
        a_program_gets_its_arguments_variables_and_input,
        both_previews_have_the_workspace_under_its_policy,
        limits_hold_and_a_trap_is_the_jobs_error,
        what_cannot_run_is_refused_with_its_cause,
        a_program_is_compiled_once_and_can_be_pruned,
    )
}

/// A folder with `tool.wasm`, and a cache of its own, so that each test compiles.
struct Tool(TempDir);

impl Tool {
    fn of_bytes(bytes: &[u8]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("tool.wasm"), bytes).unwrap();
        Self(folder)
    }

    fn new(source: &str) -> Self {
        Self::of_bytes(&wat::parse_str(source).unwrap())
    }

    fn named(name: &str) -> Self {
        Self::new(&fs::read_to_string(format!("{TESTS}/wasi/{name}.wat")).unwrap())
    }

    /// A module with these fields, which starts with `body`.
    fn module(fields: &str, body: &str) -> Self {
        Self::new(&format!("(module {fields} (func $main (export \"_start\") {body}))"))
    }

    fn put(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn get(&self, path: &str) -> Vec<u8> {
        fs::read(self.0.path().join(path)).unwrap()
    }

    fn rung(&self, line: &str) -> Command {
        let mut command = rung(line.split_whitespace());
        command.current_dir(self.0.path()).env("RUNG_HOME", self.0.path().join("cache"));
        command
    }

    fn run(&self, rest: &str) -> Value {
        json(&self.rung(&format!("run --json tool.wasm {rest}")).run())
    }
}

fn a_program_gets_its_arguments_variables_and_input() {
    for tool in ["copy", "copy-component"].map(Tool::named) {
        tool.put("data/a", "");
        let result = tool.run("--env GREETING=hé --mount data:/opt/data --audit log -- ü");
        assert_includes(&result, &json!({"status": "ok", "tier": "wasm", "files": []}));
        let words: Vec<_> = result["stdout"].as_str().unwrap().split('\0').collect();
        assert!(words.starts_with(&["tool.wasm", "ü", "HOME=/home/user"]), "{words:?}");
        assert!(words.ends_with(&["GREETING=hé", "/", "/workspace", "/tmp", "/dev", "/opt", ""]));
        assert!(!words.iter().any(|word| word.starts_with("RUNG_TEST")));
        assert!(text(&tool.get("log")).contains(r#""language":"wasi""#));

        let input: Vec<u8> = (0..=255).cycle().take(400_000).collect();
        assert!(tool.rung("run tool.wasm -- - -").run_with_input(&input).stdout == input);
        assert_eq!(tool.rung("run tool.wasm -- - 3stderr").run_with_input(b"oh").stderr, b"oh");
        let from_stdin = tool.rung("run -").run_with_input(&tool.get("tool.wasm"));
        assert!(from_stdin.stdout.starts_with(b"main.wasm\0"), "{from_stdin:?}");
        assert!(text(&tool.rung("explain tool.wasm").run().stdout).starts_with("wasm: a WASI"));
    }
    assert_includes(&Tool::named("sockets").run(""), &json!({"status": "ok"}));
}

fn both_previews_have_the_workspace_under_its_policy() {
    for (name, [missing, read_only, no_space]) in
        [("copy", [44, 69, 51]), ("copy-component", [120, 133, 123])]
    {
        let tool = Tool::named(name);
        let large = "0123456789".repeat(30_000);
        tool.put("project/large", &large);
        tool.put("project/.env", "secret");
        tool.put("project/tmp/own", "own");
        tool.put("data/a", "mounted");
        let mut copy = tool.rung("run tool.wasm --dir project --out out -- 0large 1new");
        assert_says(&copy.run(), 0, &[]);
        assert!(tool.get("out/new") == large.as_bytes());
        let mode = fs::metadata(tool.0.path().join("out/new")).unwrap().permissions().mode();
        assert_eq!(mode & 0o111, 0);
        for (rest, expected) in [
            ("--file data/a -- 0a 2scratch", json!({"status": "ok", "files": []})),
            ("--mount data:/data -- 4a -", json!({"stdout": "mounted"})),
            ("--mount data:/data -- 4a 4b", json!({"status": "error", "exit_code": read_only})),
            ("--mount data:/opt/data:rw -- 4data/a 4data/b", json!({"status": "ok"})),
            ("--mount data:/opt/data -- 4other -", json!({"exit_code": missing})),
            ("--dir project -- 0.env -", json!({"exit_code": missing, "stdout": ""})),
            ("-- 0../../etc/passwd -", json!({"exit_code": missing, "escalation": null})),
            ("--disk 1M -- 3zero 0full", json!({"status": "quota", "exit_code": no_space})),
            (
                "--dir project --max-output 1K -- 0large -",
                json!({"status": "ok", "truncated": true}),
            ),
        ] {
            assert_includes(&tool.run(rest), &expected);
        }
        assert_eq!(tool.get("data/b"), b"mounted");
        // The project's own `tmp` is not covered by rung's.
        let shown = tool.run("--dir project --mount data:/tmp/data");
        assert!(shown["stdout"].as_str().unwrap().ends_with("\0/workspace\0/dev\0/tmp/data\0"));
    }
}

fn limits_hold_and_a_trap_is_the_jobs_error() {
    let trap = |name| json!({"status": "error", "exit_code": 134, "error": {"name": name}});
    let out_of_memory = json!({"status": "out_of_memory"});
    let timeout = json!({"status": "timeout"});
    let import = |name, kind| {
        format!("(import \"wasi_snapshot_preview1\" \"{name}\" (func ${name} {kind}))")
    };
    let exit = import("proc_exit", "(param i32)") + "(memory (export \"memory\") 1)";
    let poll = import("poll_oneoff", "(param i32 i32 i32 i32) (result i32)") + &exit;
    let sleep = "(i64.store (i32.const 24) (i64.const -1))
        (drop (call $poll_oneoff (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 96)))";
    let grow = "(drop (memory.grow (i32.const 2000)))";
    for (fields, body, options, expected) in [
        (&*exit, "(call $proc_exit (i32.const 7))", "", json!({"exit_code": 7, "error": null})),
        ("", "unreachable", "", trap("UnreachableCodeReached")),
        ("", "(call $main)", "", trap("StackOverflow")),
        ("(memory 1)", "(drop (i32.load (i32.const -1)))", "", trap("MemoryOutOfBounds")),
        (&"(memory 0)".repeat(65), "", "", trap("Trap")),
        ("", "(loop (br 0))", "--timeout 100ms", timeout.clone()),
        ("(func $spin (loop (br 0))) (start $spin)", "", "--cpu-time 100ms", timeout.clone()),
        (&poll, sleep, "--timeout 100ms", timeout),
        (
            &exit,
            grow,
            "--memory 64M",
            json!({"status": "ok", "usage": {"peak_memory_bytes": 65536}}),
        ),
        (&exit, &format!("{grow} unreachable"), "--memory 64M", out_of_memory.clone()),
        (
            &exit,
            &format!("{grow} (call $proc_exit (i32.const 2))"),
            "--memory 64M",
            out_of_memory.clone(),
        ),
        ("(memory 600) (memory 600)", "", "--memory 64M", out_of_memory.clone()),
        ("(table 9000000 funcref)", "", "--memory 64M", out_of_memory),
    ] {
        assert_includes(&Tool::module(fields, body).run(options), &expected);
    }
    assert_includes(&Tool::named("handles").run(""), &trap("Trap"));
    let output = Tool::module("", "unreachable").rung("run tool.wasm").run();
    assert_says(&output, 134, &["UnreachableCodeReached", "at main"]);
}

fn what_cannot_run_is_refused_with_its_cause() {
    let unknown =
        r#"(import "rung" "climb" (func (param i32 i32))) (import "env" "\1b[2J" (func))"#;
    let sockets = fs::read_to_string(format!("{TESTS}/wasi/sockets.wat")).unwrap();
    let oversized = Tool::module("", "");
    let file = fs::File::options().write(true).open(oversized.0.path().join("tool.wasm"));
    file.unwrap().set_len(129 << 20).unwrap();
    let mistyped = r#"(import "wasi_snapshot_preview1" "fd_write" (func))"#;
    for (tool, cause) in [
        (Tool::of_bytes(b"(module)"), "not a WebAssembly binary"),
        (Tool::of_bytes(b"\0asm\x01\0\0\0\x01\x7f"), "not valid WebAssembly"),
        (oversized, "over 128M"),
        (Tool::new("(module)"), "does not export a function `_start`"),
        (Tool::new("(component)"), "does not export `wasi:cli/run`"),
        (Tool::module(unknown, ""), "does not offer: rung::climb, env::\u{fffd}[2J"),
        (Tool::module(mistyped, ""), "fd_write"),
        (
            Tool::new(&sockets.replace("wasi:sockets/tcp@", "wasi:http/tcp@")),
            "offer: wasi:http/tcp@",
        ),
        (Tool::module("(memory 1 1 shared)", ""), "threads"),
        (Tool::module("(memory i64 1)", ""), "memory64"),
    ] {
        let result = tool.run("");
        assert_eq!(result["status"], "denied", "{result}");
        assert!(result["error"]["message"].as_str().unwrap().contains(cause), "{result}");
    }
    let tool = Tool::module("", "");
    for options in ["--tier vm", "--tier process", "--pip six", "--cells"] {
        assert_includes(&tool.run(options), &json!({"status": "unsupported"}));
    }
    let slow = tool.rung("run tool.wasm").env("RUNG_COMPILE_TIMEOUT", "1ns").run();
    assert_says(&slow, 125, &["did not compile in 1ns"]);
}

fn a_program_is_compiled_once_and_can_be_pruned() {
    let tool = Tool::named("copy-component");
    let entries = || json(&tool.rung("cache --json").run())["entries"].clone();
    let without_compiling = || tool.rung("run tool.wasm").env("RUNG_COMPILE_TIMEOUT", "1ns").run();
    assert_eq!(tool.run("")["status"], "ok");
    assert_includes(&entries(), &json!([{"kind": "program", "about": "a compiled WASI program"}]));
    assert_says(&without_compiling(), 0, &[]);

    tool.put(&format!("cache/entries/{}/native", entries()[0]["name"].as_str().unwrap()), "damage");
    assert_says(&without_compiling(), 125, &["did not compile"]);
    assert_eq!(tool.run("")["status"], "ok");
    assert_says(&tool.rung("cache prune --all").run(), 0, &["removed 1 "]);
    assert_eq!(entries(), json!([]));
}
