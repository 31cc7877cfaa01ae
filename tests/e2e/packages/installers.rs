//! The real installers, with no settings, against the host's own indexes.

use libtest_mimic::Trial;

use super::requirements::Projects;
use crate::rung::{AMPLE_TIME, Run, assert_says, rung, text};

const SCRIPT: &str = include_str!("../../fixtures/installers.sh");

pub fn trials() -> Vec<Trial> {
    crate::trials!("packages::installers::":
        pythons_installers_work_and_keep_their_locks,
        nodes_installers_work_and_keep_their_locks,
        a_locks_git_and_url_entries_need_only_their_host,
        a_host_needs_neither_pip_nor_npm,
        sudo_apt_get_finds_packages_and_security_updates,
    )
}

fn assert_all_work(declared: &[&str], installers: &[&str]) {
    let mut command = rung(["exec", "--native", "process", "--memory", "2G", AMPLE_TIME]);
    command.args(declared).args(["--", "bash", "-c", SCRIPT, "bash"]).args(installers);
    let output = command.env_remove("RUNG_PIP_INDEX").run();
    let expected: String = installers.iter().map(|name| format!("{name} ok\n")).collect();
    assert_eq!(text(&output.stdout), expected, "{}", text(&output.stderr));
}

fn pythons_installers_work_and_keep_their_locks() {
    let declared = ["--pip=poetry==2.5.4", "--pip=pipenv==2026.14.2"];
    assert_all_work(&declared, &["uv_pip", "uv", "poetry", "pipenv"]);
}

fn nodes_installers_work_and_keep_their_locks() {
    let declared = [
        "--npm=yarn@1.22.22",
        "--npm=@yarnpkg/cli-dist@4.19.0",
        "--npm=pnpm@9.15.9",
        "--npm=bun@1.5.0",
    ];
    let installers = ["npm", "npm_from_another_registry", "npx", "yarn", "berry", "pnpm", "bun"];
    assert_all_work(&declared, &installers);
}

fn a_locks_git_and_url_entries_need_only_their_host() {
    let projects = Projects::serve();
    let script = include_str!("../../fixtures/locked_urls.sh");
    let mut command = rung(["exec", "--native", "process", AMPLE_TIME]);
    command.args(["--allow-net", projects.server.address(), "--", "bash", "-c", script, "bash"]);
    let output = command.arg(&projects.server.url).run();
    assert_eq!(text(&output.stdout), "from_git from_url\n".repeat(2), "{}", text(&output.stderr));
}

fn a_host_needs_neither_pip_nor_npm() {
    let empty = tempfile::tempdir().unwrap();
    let script = "pip download -q --no-deps tomli && ls tomli-* && npm view --silent ms name";
    let mut command = rung(["exec", "--native", "process", AMPLE_TIME, "--", "sh", "-c", script]);
    let output = command.env_remove("RUNG_PIP_INDEX").env("PATH", empty.path()).run();
    assert_says(&output, 0, &[]);
    assert!(text(&output.stdout).ends_with(".whl\nms\n"), "{output:?}");
}

fn sudo_apt_get_finds_packages_and_security_updates() {
    let script = "sudo apt-get -qq update && sudo apt-get -qq install hello >&2 && hello && \
                  ls /var/lib/apt/lists | grep -c security.*Packages";
    let output = rung(["exec", "--timeout=900s", "--", "sh", "-c", script]).run();
    assert_eq!(text(&output.stdout), "Hello, world!\n1\n", "{}", text(&output.stderr));
}
