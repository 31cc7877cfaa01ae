//! A job's git in a repository of the host's.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::rung::{AMPLE_TIME, Run, assert_says, rung, text};

const REMOTE: &str = "https://me:token@example.invalid/r.git";

fn git(folder: &Path, words: &str) -> String {
    let mut command = Command::new("git");
    command.args(["-c", "user.name=a", "-c", "user.email=a@example.invalid"]);
    command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    let output = command.args(words.split(' ')).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{words}: {}", text(&output.stderr));
    text(&output.stdout)
}

pub fn a_jobs_commits_arrive_without_its_hooks_and_keep_hidden_files() {
    let folder = tempfile::tempdir().unwrap();
    let host = folder.path();
    for name in ["code.txt", ".env.test", "fixture.pem"] {
        fs::write(host.join(name), "1\n").unwrap();
    }
    for words in
        ["init -b main", "add .", "commit -m start", &format!("remote add origin {REMOTE}")]
    {
        git(host, words);
    }
    let run = |options: &[&str], script: &str| {
        let mut command = rung(["exec", AMPLE_TIME, "--tier=process", "--mount=.:/workspace:rw"]);
        command.args(options).args(["--", "sh", "-c", script]).current_dir(host).run()
    };

    let output = run(&[], include_str!("commit.sh"));
    assert_says(&output, 0, &[".git/config", ".git/hooks/pre-commit", "--allow-git-settings"]);
    let seen =
        " M code.txt\n.git\ncode.txt\nnew.txt\nhttps://masked-by-rung@example.invalid/r.git\n";
    assert_eq!(text(&output.stdout), seen);
    assert_eq!(git(host, "diff --name-status HEAD~2 HEAD"), "M\tcode.txt\nA\tnew.txt\n");
    assert_eq!(git(host, "diff --name-status stash^ stash"), "M\tcode.txt\n");
    assert_eq!(git(host, "status --short --branch"), "## topic...main [ahead 1]\n?? inner/\n");
    assert!(!git(host, "ls-files -t").contains("S "));
    assert_eq!(git(&host.join("inner"), "log --format=%s"), "inner\n");
    git(host, "fsck");
    git(host, "commit --allow-empty -m host");
    assert!(!host.join("ran").exists() && !git(host, "config --list").contains("pager"));

    assert_says(&run(&["--allow-git-settings"], "git config core.pager job"), 0, &[]);
    assert_eq!(git(host, "config core.pager"), "job\n");
    assert_eq!(git(host, "config remote.origin.url").trim(), REMOTE);
}
