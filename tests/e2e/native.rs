//! The tiers `process` and `gvisor`.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use libtest_mimic::Trial;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::index::Server;
use crate::lifetime::{children, eventually, is_gone};
use crate::rung::{
    AMPLE_TIME, Run, assert_includes, assert_says, finish, json, lines_of, rung, signal, text,
};

/// The cases that map a file in the workspace, which gVisor cannot. A test below holds it to that.
const BEYOND_GVISOR: [&str; 2] =
    ["known_differences_are_closed", "a_shell_script_has_git_and_ends_before_its_children"];

macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {
        ["process", "gvisor"].into_iter().flat_map(|tier| {
            [$(crate::trial(format!("{tier}::{}", stringify!($test)), move || $test(tier))),+]
        })
    };
}

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::cases::native_trials("gvisor", "runsc");
    trials.retain(|trial| !BEYOND_GVISOR.iter().any(|name| trial.name().ends_with(name)));
    trials.extend(crate::cases::native_trials("process", "namespaces"));
    for tier in ["process", "gvisor"] {
        trials.extend(crate::containment::trials(tier));
    }
    trials.extend(on_both!(
        a_rollback_reaches_the_next_cell,
        a_listed_host_is_reached_through_the_proxy,
        a_declared_package_is_installed_once,
        pip_works_as_a_command_and_the_job_reaches_nothing_else,
        mounts_keep_their_access,
        a_command_can_have_a_terminal,
        the_agent_is_out_of_the_jobs_reach,
        memory_is_counted_over_all_processes,
        files_outside_the_workspace_are_capped,
        a_killed_rung_leaves_no_process,
        ctrl_c_ends_every_process_before_rung,
        what_only_a_vm_does_is_refused,
        doctor_tries_it_and_names_its_price,
    ));
    trials.extend(crate::trials!("native::":
        pages_that_processes_share_count_once,
        the_programs_of_a_process_job_are_audited,
        a_prompt_gives_a_cell_only_the_input_that_it_reads,
        gvisor_maps_files_only_outside_the_workspace,
    ));
    trials
}

fn shell(tier: &str, options: &[&str], script: &str) -> Command {
    let mut command = rung(["exec", "--tier", tier, AMPLE_TIME]);
    command.args(options).args(["--", "bash", "-c", script, "bash"]);
    command
}

fn python(tier: &str, options: &[&str], code: &str) -> Value {
    json(&rung(["run", "--json", "--tier", tier, AMPLE_TIME, "-c", code]).args(options).run())
}

fn a_declared_package_is_installed_once(tier: &str) {
    let index = Server::package_index();
    // What one job does to the layer is gone for the next.
    let code = "import os, rungdemo; print(rungdemo.triple(14)); os.remove(rungdemo.__file__)";
    let mut command = rung(["run", "--json", "--native", tier, "--pip", "rungdemo==1.0"]);
    command.args(["-c", code]).env("RUNG_PIP_INDEX", &index.url);
    for _ in 0..2 {
        let expected = json!({"status": "ok", "stdout": "42\n", "tier": tier, "files": []});
        assert_includes(&json(&command.run()), &expected);
    }
    assert_eq!(index.requests().len(), 2, "{:?}", index.requests());
}

fn pip_works_as_a_command_and_the_job_reaches_nothing_else(tier: &str) {
    let index = Server::package_index();
    let mut command = shell(tier, &[], include_str!("../fixtures/reach.sh"));
    let output = command.arg(&index.url).env("RUNG_PIP_INDEX", &index.url).run();
    let expected = "installed 1.0\ninterfaces lo\ndirect 000\nproxied 403\nother path 404\n";
    assert_eq!(text(&output.stdout), expected, "{}", text(&output.stderr));
    assert_eq!(index.requests().len(), 2, "{:?}", index.requests());
}

fn mounts_keep_their_access(tier: &str) {
    let [fixed, open] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    fs::write(fixed.path().join("a"), "text").unwrap();
    let mounts = [
        format!("--mount={}:/data", fixed.path().display()),
        format!("--mount={}:/workspace/out:rw", open.path().display()),
    ];
    let script = "cat /data/a >out/b; echo >/data/a || echo refused; [ -e \"$1\" ] || echo unseen";
    let output = shell(tier, &[&mounts[0], &mounts[1]], script).arg(fixed.path()).run();
    assert_eq!(text(&output.stdout), "refused\nunseen\n", "{output:?}");
    for path in [fixed.path().join("a"), open.path().join("b")] {
        assert_eq!(fs::read_to_string(path).unwrap(), "text");
    }
}

fn a_command_can_have_a_terminal(tier: &str) {
    let script = "read -r line; stty size; echo \"$line $TERM $(hostname)\" >&2; exit 3";
    let output = shell(tier, &["--tty"], script).run_with_input(b"typed\n");
    assert_eq!(text(&output.stdout), "typed\r\n24 80\r\ntyped xterm-256color rung\r\n");
    assert_says(&output, 3, &[]);
}

fn the_agent_is_out_of_the_jobs_reach(tier: &str) {
    let result = python(tier, &[], include_str!("../fixtures/meet_the_agent.py"));
    assert_includes(&result, &json!({"status": "ok", "stdout": "still served\n"}));
}

fn memory_is_counted_over_all_processes(tier: &str) {
    let forks = "import os, time; os.fork(); os.fork(); a = b'x' * (40 << 20); time.sleep(200)";
    let file = "import time\nwith open('/dev/shm/a', 'wb') as file:\n  \
                for _ in range(120): file.write(bytes(1 << 20))\ntime.sleep(200)";
    for code in [forks, file] {
        let result = python(tier, &["--memory=100M"], code);
        assert_includes(&result, &json!({"status": "out_of_memory"}));
    }
}

fn pages_that_processes_share_count_once() {
    let code = "import os, time; a = b'x' * (60 << 20); os.fork(); os.fork(); time.sleep(1)";
    assert_includes(&python("process", &["--memory=100M"], code), &json!({"status": "ok"}));
}

fn files_outside_the_workspace_are_capped(tier: &str) {
    for (megabytes, status) in [(15, "ok"), (25, "quota")] {
        let script = format!("head -c {megabytes}M /dev/zero >/tmp/a");
        let result = json(&shell(tier, &["--json", "--disk=20M"], &script).run());
        assert_includes(&result, &json!({"status": status}));
    }
}

/// rung with a busy job, and all the processes below it.
fn busy(tier: &str) -> (Child, Vec<u32>) {
    // Some process is always waiting for the workspace.
    let script = "for n in 1 2; do while :; do echo >>$n; done & done; echo started; sleep 1000";
    let mut child = shell(tier, &[], script).stdin(Stdio::piped()).spawn().unwrap();
    assert_eq!(lines_of(&mut child).next().as_deref(), Some("started"));
    let mut all = children(child.id());
    let mut next = 0;
    while let Some(&process) = all.get(next) {
        all.extend(children(process));
        next += 1;
    }
    assert!(all.len() >= 5, "{all:?}");
    (child, all)
}

fn ctrl_c_ends_every_process_before_rung(tier: &str) {
    let (child, all) = busy(tier);
    signal(&child, Signal::INT);
    assert_says(&finish(child), 130, &["interrupted"]);
    assert!(all.iter().all(|process| !Path::new(&format!("/proc/{process}")).exists()));
}

fn a_killed_rung_leaves_no_process(tier: &str) {
    let (child, all) = busy(tier);
    signal(&child, Signal::KILL);
    finish(child);
    eventually(|| all.iter().copied().all(is_gone));
}

fn what_only_a_vm_does_is_refused(tier: &str) {
    for (option, what) in [("--apt=jq", "install Debian"), ("--session=a", "pause or fork")] {
        let message = format!("the {tier} tier cannot {what}…");
        let expected = json!({
            "status": "unsupported", "stdout": "",
            "error": {"message": message}, "hint": "the vm tier can…",
        });
        assert_includes(&python(tier, &[option], "print(1)"), &expected);
    }
}

fn a_rollback_reaches_the_next_cell(tier: &str) {
    let cells = [
        "open('a', 'w').write('old')",
        "%checkpoint",
        "open('a', 'w').write('longer'); open('b', 'w').close()",
        "%rollback",
        "import os; print(open('a').read(), os.path.getsize('a'), os.path.exists('b'))",
    ];
    let source: String = cells.iter().map(|cell| format!("# %%\n{cell}\n")).collect();
    let output = rung(["run", "--cells", "--tier", tier, "-c", &source]).run();
    assert_eq!(text(&output.stdout), "old 3 False\n", "{output:?}");
}

fn a_listed_host_is_reached_through_the_proxy(tier: &str) {
    let server = Server::start(|_| Some(b"reached".into()));
    let allow = format!("--allow-net={}", server.url.trim_start_matches("http://"));
    let output = shell(tier, &[&allow], "curl -s --noproxy '' \"$1\"").arg(&server.url).run();
    assert_eq!(text(&output.stdout), "reached", "{output:?}");
}

fn the_programs_of_a_process_job_are_audited() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let audit = format!("--audit={}", log.path().display());
    let output = shell("process", &[&audit], "/bin/echo $((6 * 7))th | cat").run();
    assert_eq!(text(&output.stdout), "42th\n", "{output:?}");
    assert!(fs::read_to_string(&log).unwrap().contains("42th"));
}

fn doctor_tries_it_and_names_its_price(tier: &str) {
    let home = tempfile::tempdir().unwrap();
    let report = json(&rung(["doctor", "--json"]).env("RUNG_HOME", home.path()).run());
    let finding =
        report["findings"].as_array().unwrap().iter().find(|finding| finding["check"] == tier);
    let expected = json!({"level": "ok", "detail": "this host allows it…", "gives_up": "…"});
    assert_includes(finding.unwrap(), &expected);
}

fn a_prompt_gives_a_cell_only_the_input_that_it_reads() {
    let typed = b"import time; time.sleep(0.2)\nname = input()\nAda\nname * 2\n";
    let output = rung(["repl", "--tier", "process"]).run_with_input(typed);
    assert_eq!(text(&output.stdout), "'AdaAda'\n", "{output:?}");
}

fn gvisor_maps_files_only_outside_the_workspace() {
    let script = "for to in /tmp/true ./true; do cp /bin/true $to && $to && echo $to ran; done";
    for (tier, ran) in [("gvisor", 1), ("process", 2)] {
        let output = shell(tier, &[], script).run();
        assert_eq!(text(&output.stdout).matches("ran").count(), ran, "{output:?}");
    }
}
