//! Reviewing and undoing a job's commit.

use std::fs;
use std::process::{Command, Output};

use libtest_mimic::Trial;

use super::Host;
use crate::rung::{AMPLE_TIME, Run, assert_says, json, text};

const COMMIT: &str = "echo job >> code.txt; git add -A\n\
                      git -c user.name=a -c user.email=a@example.invalid commit -qm job\n";

pub fn trials() -> Vec<Trial> {
    crate::trials!("undo::git::":
        a_commit_leaves_out_the_script_and_granted_files,
        a_new_repository_leaves_out_the_script,
        only_staged_work_in_the_index_stops_an_undo,
        the_hint_names_later_records_that_changed_the_file,
        a_diff_shows_gits_files_last,
    )
}

impl Host {
    fn with_repository() -> Self {
        let host = Self(tempfile::tempdir().unwrap());
        fs::create_dir(host.mounted()).unwrap();
        for name in ["code.txt", "tracked.sh"] {
            fs::write(host.mounted().join(name), "1\n").unwrap();
        }
        for words in ["init -b main", "add .", "commit -m start"] {
            host.git(words);
        }
        host
    }

    fn git(&self, words: &str) -> String {
        let mut command = Command::new("git");
        command.args(["-c", "user.name=a", "-c", "user.email=a@example.invalid"]);
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        let output = command.args(words.split(' ')).current_dir(self.mounted()).output().unwrap();
        assert!(output.status.success(), "{words}: {}", text(&output.stderr));
        text(&output.stdout)
    }

    /// Runs a script that lies outside the repository.
    fn run_script(&self, name: &str, script: &str, options: &[&str]) -> Output {
        fs::write(self.0.path().join(name), script).unwrap();
        let arguments = ["run", AMPLE_TIME, "--tier=process", "--mount=mounted:/workspace:rw"];
        let output = self.rung(&arguments).args(options).arg(name).run();
        assert_says(&output, 0, &[]);
        output
    }
}

fn a_commit_leaves_out_the_script_and_granted_files() {
    let host = Host::with_repository();
    let exclude = host.mounted().join(".git/info/exclude");
    let mut rules = fs::read_to_string(&exclude).unwrap();
    fs::write(host.0.path().join("data [1].csv"), "1").unwrap();
    for (name, rule) in [("job.sh", ""), ("tracked.sh", ""), ("job.sh", "*.log\n")] {
        let edit = if rule.is_empty() { "" } else { "echo '*.log' >> .git/info/exclude\n" };
        host.run_script(name, &format!("{edit}{COMMIT}"), &["--file=data [1].csv"]);
        rules += rule;
        assert_eq!(host.git("diff --name-status HEAD~ HEAD"), "M\tcode.txt\n", "{name}");
        assert_eq!(host.git("status --short"), "");
        assert_eq!(host.git("ls-files -t"), "H code.txt\nH tracked.sh\n");
        assert_eq!(fs::read_to_string(&exclude).unwrap(), rules);
    }
}

fn a_new_repository_leaves_out_the_script() {
    let host = Host::with_repository();
    fs::remove_dir_all(host.mounted().join(".git")).unwrap();
    host.run_script("job.sh", &format!("git init -q; {COMMIT}"), &[]);
    assert_eq!(host.git("ls-files") + &host.git("status --short"), "code.txt\ntracked.sh\n");
    let rules = fs::read_to_string(host.mounted().join(".git/info/exclude")).unwrap();
    assert!(!rules.contains("job"), "{rules}");
}

fn only_staged_work_in_the_index_stops_an_undo() {
    let host = Host::with_repository();
    let index = || fs::read(host.mounted().join(".git/index")).unwrap();
    host.run_script("job.sh", COMMIT, &[]);
    let jobs = index();
    host.git("status");
    assert!(index() != jobs);
    assert_says(&host.rung(&["undo"]).run(), 0, &["undid"]);
    assert_eq!(host.git("log --format=%s") + &host.git("status --short"), "start\n");

    host.run_script("job.sh", COMMIT, &[]);
    host.git("rm --cached tracked.sh");
    host.git("status");
    let refused = host.rung(&["undo"]).run();
    assert_says(&refused, 125, &[".git/index", "--force"]);
    assert!(!text(&refused.stderr).contains("later records"));
}

fn the_hint_names_later_records_that_changed_the_file() {
    let host = Host::with_repository();
    let first = json(&host.run_script("job.sh", COMMIT, &["--json"]));
    host.run_script("job.sh", COMMIT, &[]);
    let undo = ["undo", first["undo"].as_str().unwrap()];
    assert_says(&host.rung(&undo).run(), 125, &["undo later records first"]);
}

fn a_diff_shows_gits_files_last() {
    let host = Host::with_repository();
    let output = host.run_script("job.sh", &format!("mkdir empty; {COMMIT}"), &["--diff"]);
    let diff = text(&output.stderr);
    let (own, _) = diff.split_once(".git/").unwrap();
    assert!(own.contains("+job\n") && own.contains("# empty: folder created"), "{diff}");
}
