//! One-shot commands and shell scripts: where they run, their limits, and their effects when they climb.
//!
//! What their programs answer is compared with Linux in `shell_cases`.

mod effects;
mod limits;

use std::process::Command;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::rung::{AMPLE_TIME, Run, assert_includes, assert_says, json, rung, text};

pub fn trials() -> Vec<Trial> {
    let in_wasm = crate::trials!("wasm::shell::":
        a_command_has_its_arguments_input_status_and_usage,
        a_pinned_command_names_what_it_needs,
        python_starts_over_for_a_process_that_its_source_hides,
    );
    let climbing = crate::trials!("shell::":
        what_plainly_needs_linux_climbs_beforehand,
        a_program_that_no_tier_has_is_not_found_in_wasm,
        uname_gives_the_kernel_of_the_vm_in_wasm,
    );
    [in_wasm, climbing, effects::trials(), limits::trials()].into_iter().flatten().collect()
}

/// Returns `rung run` of a bash script, which climbs to the process tier.
fn bash(options: &[&str], script: &str) -> Command {
    let mut command = rung(["run", "--native=process", "--lang=bash", "-c", script]);
    if !options.iter().any(|option| option.starts_with("--timeout")) {
        command.arg(AMPLE_TIME);
    }
    command.args(options);
    command
}

fn result(options: &[&str], script: &str) -> Value {
    json(&bash(options, script).arg("--json").run())
}

fn a_command_has_its_arguments_input_status_and_usage() {
    let script = "echo \"$1\"; tr a-z A-Z | tee kept; echo wrong >&2; exit 3";
    let mut command = rung(["exec", "--json", "--", "sh", "-c", script, "sh", "a b"]);
    let result = json(&command.run_with_input(b"typed\n"));
    let expected = json!({
        "status": "error", "exit_code": 3, "stdout": "a b\nTYPED\n", "stderr": "wrong\n",
        "tier": "wasm", "escalation": null, "files": [{"path": "kept", "change": "created"}],
    });
    assert_includes(&result, &expected);
    for figure in ["wall_ms", "cpu_ms", "peak_memory_bytes"] {
        assert!(result["usage"][figure].as_f64().unwrap() > 0.0, "{result}");
    }
}

fn uname_gives_the_kernel_of_the_vm_in_wasm() {
    let [in_vm, in_wasm] = ["--tier=vm", "--tier=wasm"]
        .map(|tier| json(&rung(["exec", "--json", AMPLE_TIME, tier, "--", "uname", "-a"]).run()));
    assert_includes(&in_wasm, &json!({"status": "ok", "stdout": in_vm["stdout"]}));
}

fn a_pinned_command_names_what_it_needs() {
    for (script, cause) in [
        ("perl -e 1 2>/dev/null || true", "perl"),
        ("cat /proc/cpuinfo 2>/dev/null || true", "/proc"),
    ] {
        let output = bash(&["--tier=wasm"], &format!("echo before; {script}; echo after")).run();
        assert_says(&output, 125, &[cause, "may not leave its tier", "--tier auto"]);
        assert_eq!(text(&output.stdout), "before\n");
    }
}

fn python_starts_over_for_a_process_that_its_source_hides() {
    let code = "import os, time; print(time.time(), flush=True)\n\
                getattr(os, 'sys' + 'tem')('echo child')";
    let output = rung(["run", "--tier=wasm", "-c", code]).run();
    assert_says(&output, 0, &[]);
    assert_eq!(text(&output.stdout).lines().skip(1).collect::<Vec<_>>(), ["child"]);
}

fn what_plainly_needs_linux_climbs_beforehand() {
    for (options, script, reason) in [
        (&[][..], "sleep 0; perl -e 1", "perl needs Linux"),
        (&["--env=MALLOC_ARENA_MAX=1"], "true", "the variable MALLOC_ARENA_MAX needs Linux"),
    ] {
        let escalation = json!({"when": "before", "reason": reason});
        let expected = json!({"status": "ok", "tier": "process", "escalation": escalation});
        assert_includes(&result(options, script), &expected);
    }
    let script = "if false; then perl; fi; echo perl | awk 1 | egrep . || perl";
    assert_includes(&result(&[], script), &json!({"stdout": "perl\n", "tier": "wasm"}));
}

fn a_program_that_no_tier_has_is_not_found_in_wasm() {
    let run = |tier| json(&rung(["exec", "--json", AMPLE_TIME, "--tier", tier, "absent"]).run());
    let stderr = &run("process")["stderr"];
    assert_includes(&run("auto"), &json!({"exit_code": 127, "stderr": stderr, "tier": "wasm"}));
}
