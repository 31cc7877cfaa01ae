//! JavaScript and TypeScript: the programs of `tests/javascript` against node, and the limits.

use std::fs;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use libtest_mimic::Trial;
use rung_scheduler::{
    Job, Scheduler, Script, TierName, ToolCall, ToolHandler, ToolResult, Tools, Work,
};
use serde_json::{Value, json};

use crate::rung::{AMPLE_TIME, Run, TESTS, assert_includes, assert_says, json, rung, text};

pub fn trials() -> Vec<Trial> {
    crate::trials!("javascript::":
        everyday_programs_print_what_node_prints,
        a_rerun_in_the_vm_repeats_no_effect,
        a_snippet_is_what_node_makes_of_it,
        a_plain_error_ends_in_wasm_as_it_does_on_node,
        a_tool_is_called_once_across_a_climb,
        limits_hold_in_wasm,
        bad_typescript_is_refused_with_its_cause,
    )
}

fn folder() -> String {
    format!("{TESTS}/javascript")
}

fn run_program(name: &str, options: &[&str]) -> Value {
    let input = fs::read(format!("{}/input.txt", folder())).unwrap();
    let mut command = rung(["run", "--json", AMPLE_TIME, "--dir", "."]);
    json(&command.current_dir(folder()).args(options).arg(name).run_with_input(&input))
}

fn run_snippet(code: &str, options: &[&str]) -> Value {
    json(&rung(["run", "--json", "--lang=js", "-c", code]).args(options).run())
}

fn everyday_programs_print_what_node_prints() {
    let names = |kind: &str| -> Vec<String> {
        let entries = fs::read_dir(format!("{}/{kind}", folder())).unwrap();
        entries.map(|entry| format!("{kind}/{}", entry.unwrap().file_name().display())).collect()
    };
    let all = [names("stay"), names("climb")].concat();
    assert!(names("stay").len() >= 40);
    let mut on_node = rung(["run", "--json", "--tier=process", AMPLE_TIME, "--dir", "."]);
    on_node.args(["answers.cjs", "--"]).args(all.iter().filter(|name| !name.ends_with(".ts")));
    let answers = json(&on_node.current_dir(folder()).run());
    assert_includes(&answers, &json!({"status": "ok", "stderr": ""}));
    let answers: Value = serde_json::from_str(answers["stdout"].as_str().unwrap()).unwrap();

    for name in &all {
        let result = run_program(name, &["--native=process"]);
        let tier = if name.starts_with("stay") { "wasm" } else { "process" };
        assert_eq!(result["tier"], tier, "{name}: {}", result["escalation"]);
        // node cannot strip types, so these are also held to what their author expects.
        let expected = match name.strip_suffix(".ts") {
            Some(stem) => {
                let stem = stem.split_once('/').unwrap().1;
                let stdout = fs::read_to_string(format!("{}/expected/{stem}.txt", folder()));
                let expected = json!({"exit_code": 0, "stdout": stdout.unwrap(), "stderr": ""});
                assert_includes(&run_program(name, &["--tier=process"]), &expected);
                expected
            }
            None => answers[name].clone(),
        };
        assert_ne!(expected["stdout"], "", "{name}");
        for key in ["exit_code", "stdout", "stderr"] {
            assert_eq!(result[key], expected[key], "{name}: {key}");
        }
    }
}

fn a_rerun_in_the_vm_repeats_no_effect() {
    let mut command = rung(["run", AMPLE_TIME, "rerun.js"]);
    let output = command.current_dir(folder()).run_with_input(b"typed");
    let stdout = text(&output.stdout);
    let stderr = text(&output.stderr);
    // Had a reading differed, its line would be there twice.
    assert_eq!(stdout.lines().count(), 6, "{stdout}{stderr}");
    assert!(stdout.ends_with(" typed\nonce true\nfinally\n"), "{stdout}{stderr}");
}

fn a_snippet_is_what_node_makes_of_it() {
    for (code, stdout) in [
        ("console.log(process.argv, __filename, path.sep)", "[ '/usr/bin/node', '-a' ] [eval] /\n"),
        ("var url = 1; const fs = 2; console.log(url + fs, this === globalThis)", "3 true\n"),
        ("console.log(crypto.randomBytes(2).length)", "2\n"),
        (
            "import c from 'crypto'; console.log(await c.randomUUID().length, typeof module)",
            "36 function\n",
        ),
        ("class Map {}; console.log(structuredClone([1]))", "[ 1 ]\n"),
        ("-console.log(1)", "1\n"),
        ("console.log(await 1, typeof exports)", "1 undefined\n"),
    ] {
        for tier in ["--tier=wasm", "--tier=process"] {
            let result = run_snippet(code, &[tier, "--", "-a"]);
            assert_includes(&result, &json!({"status": "ok", "stdout": stdout, "stderr": ""}));
        }
    }
    let flood = run_snippet("console.log('a'.repeat(1e6)); process.exit()", &["--tier=process"]);
    assert_eq!(flood["stdout"].as_str().unwrap().len(), 1_000_001);
    let thrown = "console.log(1); [].missing()";
    let climbed = run_snippet(thrown, &["--native=process"]);
    let on_node = run_snippet(thrown, &["--tier=process"]);
    assert_includes(
        &climbed,
        &json!({"exit_code": 1, "stdout": "1\n", "stderr": on_node["stderr"]}),
    );
    let zoned = run_snippet("", &["--tier=wasm", "--env=TZ=Asia/Tokyo"]);
    assert_includes(
        &zoned,
        &json!({"status": "unsupported", "error": {"message": "the variable TZ…"}}),
    );
}

fn a_plain_error_ends_in_wasm_as_it_does_on_node() {
    for (code, name, message) in [
        ("class Own extends RangeError {};\nthrow new Own('a')", "RangeError", "a"),
        ("\nsetTimeout(() => absent)", "ReferenceError", "absent is not defined"),
        ("await 1;\n[][0].a", "TypeError", "Cannot read properties of undefined (reading 'a')"),
        ("\nassert.deepStrictEqual([1], [2])", "AssertionError", "Expected values to be stri…"),
        ("\n(async () => fs.readFileSync('a'))()", "Error", "ENOENT: no such file or directory…"),
    ] {
        let error = json!({"name": name, "message": message});
        for tier in ["--tier=wasm", "--tier=process"] {
            let result = run_snippet(code, &[tier]);
            assert_includes(&result, &json!({"status": "error", "exit_code": 1, "error": error}));
            let stderr = result["stderr"].as_str().unwrap();
            assert!(stderr.contains(message.trim_end_matches('…')), "{stderr}");
            assert!(tier != "--tier=wasm" || stderr.starts_with("[eval]:2\n"), "{stderr}");
        }
    }
    let printed = run_snippet("console.error(new Error('a', { cause: 1 }))", &["--tier=wasm"]);
    assert_eq!(printed["stderr"], "Error: a\n    at [eval]:1 {\n  [cause]: 1\n}\n");
}

struct Counter(AtomicU32);

impl ToolHandler for Counter {
    fn call(&self, call: ToolCall) -> Pin<Box<dyn Future<Output = ToolResult> + Send + '_>> {
        let count = self.0.fetch_add(1, Relaxed) + 1;
        let value = serde_json::value::to_raw_value(&count).unwrap();
        Box::pin(async move { if call.args.get() == "[]" { Ok(value) } else { Err("no".into()) } })
    }
}

fn a_tool_is_called_once_across_a_climb() {
    let code = "console.log(await count(), await count('é').catch(String)); \
        Intl; console.log(await count())";
    let mut job = Job::new(Work::JavaScript(Script::inline(code)));
    job.tools = Some(Tools { names: vec!["count".into()], handler: Arc::new(Counter(0.into())) });
    job.native = TierName::Process;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let outcome = runtime.block_on(async {
        let scheduler = Scheduler::from_env().unwrap();
        let outcome = scheduler.run(&job).await.outcome;
        scheduler.shut_down().await;
        outcome
    });
    let expected =
        json!({"stdout": "1 ToolError: count: no\n3\n", "escalation": {"when": "during"}});
    assert_includes(&json!(outcome.to_result(ToString::to_string)), &expected);
}

fn limits_hold_in_wasm() {
    for (code, option, status) in [
        ("for (;;) try { for (;;); } catch {}", "--timeout=300ms", "timeout"),
        ("setInterval(() => {}, 1e6)", "--timeout=300ms", "timeout"),
        ("/(a+)+$/.test('a'.repeat(99) + 'b')", "--timeout=300ms", "timeout"),
        (
            "for (const all = []; ; ) try { all.push(Buffer.alloc(1e5)) } catch {}",
            "--memory=32M",
            "out_of_memory",
        ),
        (
            "try { fs.writeFileSync('a', Buffer.alloc(2e6)) } catch { process.exit(1) }",
            "--disk=1M",
            "quota",
        ),
        ("try { fs.readFileSync('/etc/passwd') } catch {}", "--disk=1M", "unsupported"),
        ("try { fetch } finally { process.exit(0) }", "--disk=1M", "unsupported"),
    ] {
        let result = run_snippet(code, &["--tier=wasm", option]);
        assert_eq!(result["status"], status, "{code}: {result}");
    }
    let busy = run_snippet("for (;;);", &["--native=process", "--timeout=2s"]);
    let reason = "a long computation needs node's compiler";
    assert_includes(&busy, &json!({"status": "timeout", "escalation": {"reason": reason}}));
}

fn bad_typescript_is_refused_with_its_cause() {
    for (code, status, phrase) in [
        ("\nlet a: = 1".to_owned(), 1, "TypeScript: line 2: "),
        ("namespace A { export const b = 1 }".into(), 1, "a namespace that holds values"),
        ("[".repeat(4 << 20), 125, "too deeply nested"),
    ] {
        let output = rung(["run", "--lang=ts", "-"]).run_with_input(code.as_bytes());
        assert_says(&output, status, &[phrase]);
    }
}
